//! What to do about AWS's refusals.

use gridpost_domain::cause_chain;

use crate::exit::Misuse;

const EXPIRED: [&str; 4] =
    ["ExpiredToken", "token included in the request is expired", "token has expired", "loading credentials"];

pub fn advice(error: &anyhow::Error) -> Option<&'static str> {
    let causes = cause_chain(error.as_ref());
    if error.is::<Misuse>() {
        None
    } else if EXPIRED.iter().any(|mark| causes.contains(mark)) {
        Some(
            "Your AWS credentials have expired. Sign in again; if they are in environment variables, start gridpost anew.",
        )
    } else if !causes.contains("AccessDenied") {
        None
    } else if causes.contains("not all was erased") {
        Some("Erasing takes the stack's eraser policy, beside the operator's.")
    } else if causes.contains("could not write the ledger") {
        Some("Your AWS credentials may only read. Changing anything takes the stack's operator policy.")
    } else {
        Some("Your AWS credentials do not allow this. See which of the stack's policies they have.")
    }
}
