//! An answer settles what we sent, whatever becomes of the answer itself.

use gridpost_domain::NamespaceId;

use super::decide::Findings;
use crate::answer::HubAnswer;
use crate::draft::{Applied, Draft};
use crate::message::Message;

/// For each of the findings' answers that [`super::decide`] leaves alone. One document may hold any number.
pub fn settle(
    draft: &mut Draft,
    carrier: &Message,
    findings: &Findings,
    (sender, answer): &(NamespaceId, HubAnswer),
) -> Applied<()> {
    let Some(subject) = answer.subject(draft, carrier)?.filter(|it| it.namespace() == sender) else { return Ok(()) };
    answer.settle(draft, carrier, subject, findings.is_resolved_to(sender))
}
