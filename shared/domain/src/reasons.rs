//! Why a document is rejected, in the market's codes.

use serde::{Deserialize, Serialize};

use crate::limits::{MAX_REASONS, MAX_RULES};
use crate::problem::RejectReason;
use crate::{Code, Problem};

/// However many faults are found, it keeps the first few, and the first of every code.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reasons {
    kept: Vec<RejectReason>,
    found: usize,
}

impl Reasons {
    /// `describe` is called only for a reason that is kept.
    pub fn add(&mut self, code: &str, describe: impl FnOnce() -> RejectReason) {
        self.found += 1;
        // A hub's answer can make up codes without end.
        let has_room_for_a_code = self.kept.len() < MAX_REASONS + MAX_RULES;
        if self.kept.len() < MAX_REASONS || has_room_for_a_code && self.kept.iter().all(|kept| kept.code != code) {
            self.kept.push(describe());
        }
    }

    pub fn merge(&mut self, other: &Self) {
        for reason in &other.kept {
            self.add(&reason.code, || reason.clone());
        }
        self.found += other.found - other.kept.len();
    }

    pub fn without_values(&self) -> Self {
        Self { kept: self.kept.iter().map(RejectReason::without_values).collect(), found: self.found }
    }

    pub fn is_empty(&self) -> bool {
        self.found == 0
    }

    pub fn kept(&self) -> &[RejectReason] {
        &self.kept
    }

    /// `None` if nothing was found.
    pub fn into_problem(self, code: Code) -> Option<Problem> {
        let first = &self.kept.first()?.text;
        let detail = if self.found == 1 { first.clone() } else { format!("{} faults; the first: {first}", self.found) };
        Some(Problem { reasons: self.kept, ..Problem::new(code, detail) })
    }
}

impl<'a> FromIterator<&'a Reasons> for Reasons {
    fn from_iter<I: IntoIterator<Item = &'a Self>>(all: I) -> Self {
        let mut merged = Self::default();
        for reasons in all {
            merged.merge(reasons);
        }
        merged
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::problem::RejectReason;

    #[test]
    fn thousands_of_faults_keep_every_code_and_their_count() {
        let mut own = Reasons::default();
        for code in std::iter::repeat_n("686", 5000).chain(["671", "671"]) {
            own.add(code, || RejectReason::new(code, &"x".repeat(300), None));
        }
        let problem = Reasons::from_iter([&own, &own]).into_problem(Code::RuleFailed).unwrap();
        assert!(problem.detail.starts_with("10004 faults"));
        let last = &problem.reasons[MAX_REASONS..];
        assert_eq!((last.len(), last[0].code.as_str(), last[0].text.chars().count()), (1, "671", 200));
    }
}
