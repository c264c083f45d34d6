//! The built-in type `gridpost.stand-in`. Its payload says why its file cannot be taken, and it fails with that.

use gridpost_domain::{Code, Problem};
use gridpost_ledger::Findings;
use gridpost_ledger::commands::Decision;

use crate::case::Case;
use crate::outcome::{Outcome, Product};

pub fn stand_in_payload(problem: &Problem) -> Vec<u8> {
    serde_json::to_vec(problem).expect("a problem has only text keys")
}

impl Case<'_> {
    pub(crate) fn decide_stand_in(&self) -> Outcome {
        let problem = serde_json::from_slice(self.payload.bytes)
            .unwrap_or_else(|_| Problem::new(Code::FetchFailed, "its file cannot be taken"));
        Outcome { findings: Findings::default(), decision: Decision::Fail(problem), product: Product::Nothing }
    }
}
