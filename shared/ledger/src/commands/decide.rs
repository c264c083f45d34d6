//! `process` has come to a verdict. It is stored once, before anything is done about it.

use std::time::Duration;

use gridpost_domain::{Code, ElementName, NamespaceId, Problem, ResolvedNamespace, Rules, Target};

use super::claim::Claimed;
use crate::acknowledgement::{Receipt, is_unheard, owe, owe_receipt};
use crate::answer::HubAnswer;
use crate::arrival::Arrival;
use crate::classification::Classification;
use crate::draft::{Applied, Draft};
use crate::error::StorageError;
use crate::event::Happened;
use crate::identity::{Identity, Precedent, register};
use crate::inbound::{Prospect, take_turn};
use crate::message::{Decision, Division, Message};
use crate::moves::{carry_on, finish};
use crate::phase::{Ending, Phase, Task};
use crate::search::SearchKeys;
use crate::work::{Reason, Status, Tally, Work, until};

/// How long an answer waits for the call that will make its id known.
const ANSWER_PATIENCE: Duration = Duration::from_secs(5 * 60);
const ANSWER_PAUSES: (Duration, Duration) = (Duration::from_secs(2), Duration::from_secs(60));

/// What was learned on the way, however far it got.
#[derive(Debug, Default)]
pub struct Findings {
    pub root: Option<ElementName>,
    /// Set where the message came in under a type that does not claim its root.
    pub reclassified: Option<Classification>,
    pub datasources: Vec<String>,
    /// With the reason, in words.
    pub resolved: Option<(ResolvedNamespace, String)>,
    /// It is not resolved, and holds what the polled tenant may not see.
    pub is_shared: bool,
    /// It is unknown only because its points' dates do not cover it.
    pub has_lapsed: bool,
    /// The edition of the owners that it was held against.
    pub owners_edition: u64,
    pub validated_against: Option<String>,
    /// Its type has `split`, and it is not known to stay whole.
    pub may_split: bool,
    /// Only of a document that is accepted or split, and whose type has an `identity`.
    pub identities: Vec<Identity>,
    pub is_answer: bool,
    /// For a hub's answer: what it says of each message that it settles, with that one's namespace.
    pub answers: Vec<(NamespaceId, HubAnswer)>,
    pub keys: SearchKeys,
    /// Only of a document that is accepted, and whose type has `expect`.
    pub arrivals: Vec<Arrival>,
    /// It is accepted, and neither its type nor its receivers want a record.
    pub skips_record: bool,
}

impl Findings {
    pub(crate) fn is_resolved_to(&self, namespace: &NamespaceId) -> bool {
        self.resolved.as_ref().is_some_and(|(resolved, _)| resolved.0 == *namespace)
    }

    /// The one that the verdict's own transaction settles, and that the message is linked to.
    pub fn main_answer(&self, verdict: &Verdict<'_>) -> Option<usize> {
        let own = self.answers.iter().position(|(sender, _)| self.is_resolved_to(sender));
        own.filter(|_| matches!(verdict, Verdict::Accepted(_)))
    }
}

pub enum Verdict<'a> {
    Accepted(&'a [Target]),
    Split { plan_key: &'a str, parts: usize, rejection: Option<&'a Problem> },
    Rejected(&'a Problem),
    Error(&'a Problem),
}

/// Returns the message if it is accepted or to be split, and still held by this claim, and so has more to do.
pub fn decide(
    draft: &mut Draft,
    (rules, config_version): (&impl Rules, u64),
    claimed: &Claimed,
    (findings, verdict): (&Findings, &Verdict<'_>),
) -> Applied<Option<Message>> {
    let Some((mut message, task, work)) = claimed.held(draft)? else { return Ok(None) };
    let Task::Decide(_) = task else { return Ok(Some(message)) };
    // Looked up again, since another answer may have settled it meanwhile.
    let answer = findings.main_answer(verdict).map(|index| &findings.answers[index].1);
    let subject = answer.map(|answer| answer.subject(draft, &message)).transpose()?.flatten();
    let subject =
        subject.filter(|it| it.resolved.as_ref() == findings.resolved.as_ref().map(|(namespace, _)| namespace));
    if let Some(work) = pause(draft, &message, work.tally, verdict, answer.is_some() && subject.is_none()) {
        message.enter(Phase::Active(task, work));
        draft.save(&message);
        return Ok(None);
    }
    take_facts(&mut message, findings, config_version);
    let is_its_turn = match verdict {
        Verdict::Accepted(_) => take_turn(draft, rules, &mut message, Prospect::Accepted)?,
        Verdict::Error(_) if findings.has_lapsed => take_turn(draft, rules, &mut message, Prospect::Lapsed)?,
        Verdict::Error(_) if !findings.may_split => take_turn(draft, rules, &mut message, Prospect::Failing)?,
        Verdict::Error(_) | Verdict::Split { .. } | Verdict::Rejected(_) => true,
    };
    if !is_its_turn {
        draft.save(&message);
        return Ok(None);
    }
    note_findings(draft, &mut message, findings, config_version);
    let place = message.place.clone();
    let root = || findings.root.clone().ok_or_else(|| StorageError::unreadable("the verdict", "it has no root"));
    let receipt = match *verdict {
        Verdict::Split { plan_key, rejection, .. } => Receipt::for_parts(rejection, plan_key),
        _ => Receipt::default(),
    };
    match (&register(draft, &mut message, &findings.identities, &receipt)?, verdict) {
        (Some(Precedent::Copy { of, receipt }), _) => {
            message.duplicate_of = Some(*of);
            message.note(draft.now, Happened::Duplicate { duplicate_of: *of });
            owe_receipt(draft, rules, &mut message, findings.root.as_ref(), receipt.clone());
            let problem = Problem::new(Code::Duplicate, format!("it is a copy of message {of}, and is not delivered"));
            finish(draft, &mut message, Ending::Duplicate(problem))?;
        }
        (Some(Precedent::Refusal(problem)), _) | (None, &Verdict::Rejected(problem)) => {
            message.note(draft.now, Happened::Rejected(problem.clone()));
            owe(draft, rules, &mut message, findings.root.as_ref(), Some(problem));
            message.is_unheard = is_unheard(rules, &message, findings.root.as_ref());
            finish(draft, &mut message, Ending::Rejected(problem.clone()))?;
        }
        (None, &Verdict::Accepted(targets)) => {
            if let Some((answer, subject)) = answer.zip(subject) {
                message.answer_to = Some(subject.id);
                message.note(draft.now, Happened::Matched { answer_to: subject.id });
                answer.settle(draft, &message, subject, true)?;
            }
            message.checked = Some(findings.owners_edition);
            let decision = Decision { config_version, root: root()?, targets: targets.to_vec(), branches_made: 0 };
            message.enter(Phase::Active(Task::CarryOut(place, decision), work));
        }
        (None, &Verdict::Split { plan_key, parts, rejection }) => {
            let (plan_key, rejection) = (plan_key.to_owned(), rejection.cloned());
            let division = Division { config_version, root: root()?, plan_key, parts, parts_made: 0, rejection };
            message.enter(Phase::Active(Task::Split(place, division), work));
        }
        (None, &Verdict::Error(problem)) => {
            let failed = Work { status: Status::Failed(problem.clone()), ..work };
            carry_on(draft, &mut message, Task::Decide(place), failed)?;
        }
    }
    draft.save(&message);
    Ok(message.is_routed().then_some(message))
}

/// For an answer that matches nothing yet.
fn pause(draft: &Draft, message: &Message, tally: Tally, verdict: &Verdict<'_>, has_lost_match: bool) -> Option<Work> {
    let waited = until(message.received_at, draft.now);
    let is_patient = waited < ANSWER_PATIENCE && message.hub().is_some();
    let problem = match *verdict {
        Verdict::Error(problem) if problem.code == Code::UnmatchedAnswer && is_patient => problem.clone(),
        _ if has_lost_match => Problem::new(Code::UnmatchedAnswer, "its match has changed"),
        _ => return None,
    };
    let at = draft.now + (waited / 2).clamp(ANSWER_PAUSES.0, ANSWER_PAUSES.1);
    Some(Work::due_at(tally, draft.now, at, Reason::Setback(problem)))
}

fn take_facts(message: &mut Message, findings: &Findings, config_version: u64) {
    if let Some(classification) = &findings.reclassified {
        classification.apply_to(message);
    }
    // A verdict that stops at the signature has read none.
    if findings.keys != SearchKeys::default() {
        findings.keys.apply_to(message);
    }
    message.list_datasources(&findings.datasources);
    message.resolved = findings.resolved.as_ref().map(|(namespace, _)| namespace.clone());
    message.is_shared = findings.is_shared;
    message.config_version = config_version;
    message.lacks_record = findings.skips_record;
}

fn note_findings(draft: &Draft, message: &mut Message, findings: &Findings, config_version: u64) {
    message.release_audit();
    if let Some((_, reason)) = &findings.resolved {
        message.note(draft.now, Happened::NamespaceResolved { reason: reason.clone() });
    }
    if let Some(schema) = findings.validated_against.clone() {
        message.note(draft.now, Happened::Validated { schema, config_version });
    }
}

#[cfg(test)]
mod tests {
    use gridpost_domain::State;

    use super::*;
    use crate::testing::*;

    #[test]
    fn a_rejection_is_answered_and_frees_the_lane_and_an_error_does_neither() {
        let invalid = problem(Code::SchemaInvalid);
        for (verdict, state, is_answered, next_state) in [
            (Verdict::Rejected(&invalid), State::Rejected, true, State::Queued),
            (Verdict::Error(&invalid), State::Failed, false, State::Holding),
        ] {
            let mut table = Table::default();
            let (id, next) = (table.admitted("m", EOIO), table.admitted("next", EOIO));
            let claimed = table.claim(id).unwrap();
            assert!(table.decide(&claimed, verdict).is_none());
            assert_eq!((table.standing(id).0, table.standing(next).0), (state, next_state));
            assert_eq!(table.ack(id).and_then(|ack| ack.rejection), is_answered.then(|| invalid.clone()));
        }
    }

    #[test]
    fn a_stored_verdict_stands() {
        let mut table = Table::default();
        let claimed = table.accepted("m", EO, &["billing"]);
        let message = table.decide(&claimed, Verdict::Rejected(&problem(Code::SchemaInvalid))).unwrap();
        assert!(message.is_routed() && table.effects.writes.is_empty());
        assert_eq!(message.audited_under.unwrap().as_str(), "b");
    }
}
