//! `process` has come to a decision. It is stored once, before anything is done about it.

use std::time::Duration;

use gridpost_domain::{Code, ElementName, LedgerConfig, Problem, State, Target};

use super::claim::{Claimed, Held};
use super::enter::enter_unread;
use crate::acknowledgement::Receipt;
use crate::answer::{AnswerPayload, HubAnswer, MatchedAnswer};
use crate::classification::SearchKeys;
use crate::document::{ListedDatasources, RecordForm};
use crate::event::Happened;
use crate::findings::{Findings, Placement};
use crate::identity::{Precedent, register};
use crate::inbound::{Prospect, Standing, move_on};
use crate::item::Entity;
use crate::message::Message;
use crate::moves::{carry_on, finish, finish_as_needless};
use crate::owing::{owe, would_be_unheard};
use crate::phase::{Ending, Needless, Phase, Routing, Splitting, Task};
use crate::register::BusinessKey;
use crate::submission::RoutedSubmission;
use crate::transaction::{Applied, Transaction};
use crate::work::{Reason, Work, until};

/// How long an answer waits for the call that will make its id known.
const ANSWER_PATIENCE: Duration = Duration::from_secs(5 * 60);
/// How long a file may take to be written.
const FILE_PATIENCE: Duration = Duration::from_secs(5 * 60);
const SHORTEST_PAUSE: Duration = Duration::from_secs(2);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

#[derive(Debug)]
pub enum Decision {
    Accept(Acceptance),
    /// Its parts are each decided in their turn.
    Split(SplitOrder),
    /// It is a whole archive. Each attempt finds that again, and goes on with the files that are left.
    Unpack,
    /// Final, and the sender's to mend.
    Reject(Problem),
    /// Ours or the operator's to mend.
    Fail(Problem),
}

#[derive(Debug, Clone)]
pub struct Acceptance {
    pub root: ElementName,
    /// None means "store and acknowledge only".
    pub targets: Vec<Target>,
    /// Only where its type has an `identity`.
    pub business_keys: Vec<BusinessKey>,
    /// Neither its type nor its receivers want a record.
    pub skips_record: bool,
    /// The edition of the owners that it was held against.
    pub owners_edition: u64,
}

#[derive(Debug, Clone)]
pub struct SplitOrder {
    pub root: ElementName,
    /// Where the bucket has the plan.
    pub plan_key: String,
    pub parts: usize,
    /// Set if any part is rejected.
    pub rejection: Option<Problem>,
    pub business_keys: Vec<BusinessKey>,
}

#[derive(Debug)]
pub enum Decided {
    /// It is accepted, or to be split or unpacked, and this claim still holds it.
    ToCarryOut(Box<Message>),
    /// As decided, or because another version of its document came first.
    Rejected,
    Duplicate,
    Failed,
    /// It is to be decided again: after the messages before it, or after a pause.
    Deferred,
    ClaimLost,
}

impl Findings {
    /// The answers that [`decide`] leaves alone. It settles only the one that the message itself is linked to.
    pub fn other_answers(&self, decision: &Decision) -> impl Iterator<Item = &MatchedAnswer> {
        let own = self.own_answer(decision);
        self.answers.iter().filter(move |matched| own.is_none_or(|own| !std::ptr::eq(own, *matched)))
    }

    fn own_answer(&self, decision: &Decision) -> Option<&MatchedAnswer> {
        let Decision::Accept(_) = decision else { return None };
        self.answers.iter().find(|matched| self.placement.is_resolved_to(&matched.sender))
    }
}

/// An answer settles what we sent, whatever becomes of its `carrier`. One document may hold any number of them.
pub fn settle(
    transaction: &mut Transaction,
    carrier: &Message,
    placement: &Placement,
    matched: &MatchedAnswer,
) -> Applied<()> {
    let MatchedAnswer { sender, answer } = matched;
    let payload = if placement.is_resolved_to(sender) { AnswerPayload::Shown } else { AnswerPayload::Withheld };
    match answer.subject(transaction, carrier)? {
        Some(subject) if subject.namespace() == sender => answer.settle(transaction, carrier, subject, payload),
        _ => Ok(()),
    }
}

/// `config_version` is that of `config`.
pub fn decide(
    transaction: &mut Transaction,
    config: &impl LedgerConfig,
    config_version: u64,
    claimed: &Claimed,
    findings: &Findings,
    decision: &Decision,
) -> Applied<Decided> {
    let Some(Held { mut message, task, work }) = claimed.held(transaction)? else {
        // That may be this command's own commit, whose reply was lost.
        let stored: Option<Message> = transaction.get(claimed.message.key())?;
        let is_rejected = stored.is_some_and(|stored| stored.state() == State::Rejected);
        return Ok(if is_rejected { Decided::Rejected } else { Decided::ClaimLost });
    };
    let Task::Decide(_) = task else { return Ok(Decided::ToCarryOut(Box::new(message))) };

    let answering = look_up_subject_again(transaction, &message, findings, decision)?;
    if let Some(problem) = reason_to_pause(transaction, &message, decision, &answering) {
        let waited = until(message.received_at(), transaction.now);
        let at = transaction.now + (waited / 2).clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
        let paused = Work::due_at(work.tally, transaction.now, at, Reason::FailedAttempt(problem));
        message.phase = Phase::Active(task, paused);
        transaction.save(&message);
        return Ok(Decided::Deferred);
    }
    take_findings(&mut message, findings, decision, config_version);
    if let Some(prospect) = prospect_of(findings, decision)
        && move_on(transaction, config, &mut message, prospect)? == Standing::Behind
    {
        transaction.save(&message);
        return Ok(Decided::Deferred);
    }
    note_findings(transaction, &mut message, findings, config_version);

    let mut deciding = Deciding { transaction, config, message, work, root: findings.root.as_ref() };
    let decided = match decision {
        Decision::Accept(acceptance) => deciding.accept(acceptance, answering)?,
        Decision::Split(order) => deciding.split(order)?,
        Decision::Unpack => deciding.go_on_to(task),
        Decision::Reject(problem) => deciding.reject(problem.clone())?,
        Decision::Fail(problem) => deciding.fail(problem.clone())?,
    };
    deciding.transaction.save(&deciding.message);
    Ok(decided)
}

/// Whether the message is an answer that its own acceptance settles something with.
enum Answering<'a> {
    Nothing,
    Subject(&'a HubAnswer, Box<Message>),
    /// Another answer has settled that message since the decision was made.
    LostMatch,
}

fn look_up_subject_again<'a>(
    transaction: &Transaction,
    message: &Message,
    findings: &'a Findings,
    decision: &Decision,
) -> Applied<Answering<'a>> {
    let Some(MatchedAnswer { answer, .. }) = findings.own_answer(decision) else { return Ok(Answering::Nothing) };
    Ok(match answer.subject(transaction, message)? {
        Some(subject) if subject.resolved() == findings.placement.namespace() => {
            Answering::Subject(answer, Box::new(subject))
        }
        _ => Answering::LostMatch,
    })
}

/// For an answer that matches nothing yet, and a file that is not ready yet.
fn reason_to_pause(
    transaction: &Transaction,
    message: &Message,
    decision: &Decision,
    answering: &Answering<'_>,
) -> Option<Problem> {
    let waited = until(message.received_at(), transaction.now);
    let is_patient = waited < ANSWER_PATIENCE && message.hub().is_some();
    match (decision, answering) {
        (Decision::Fail(problem), _) if problem.code == Code::UnmatchedAnswer && is_patient => Some(problem.clone()),
        (Decision::Fail(problem), _) if problem.code == Code::FileNotReady && waited < FILE_PATIENCE => {
            Some(problem.clone())
        }
        (_, Answering::LostMatch) => Some(Problem::new(Code::UnmatchedAnswer, "its match has changed")),
        _ => None,
    }
}

/// `None` for a decision that counts wherever the message stands.
fn prospect_of(findings: &Findings, decision: &Decision) -> Option<Prospect> {
    let is_stray = matches!(findings.placement, Placement::Unresolved { is_stray: true, .. });
    match decision {
        Decision::Accept(_) => Some(Prospect::Accepted),
        Decision::Fail(_) if is_stray => Some(Prospect::Stray),
        Decision::Fail(_) if !findings.may_split => Some(Prospect::Failing),
        Decision::Fail(_) | Decision::Split(_) | Decision::Unpack | Decision::Reject(_) => None,
    }
}

fn take_findings(message: &mut Message, findings: &Findings, decision: &Decision, config_version: u64) {
    if let Some(classification) = &findings.reclassified {
        message.document.classify(classification);
    }
    // A decision that stops at the signature has read none.
    if findings.keys != SearchKeys::default() {
        message.document.set_keys(&findings.keys);
    }
    message.document.datasources = ListedDatasources::of(&findings.datasources);
    message.document.record = match decision {
        Decision::Accept(acceptance) if acceptance.skips_record => RecordForm::Skipped,
        Decision::Accept(_) => RecordForm::Gzipped,
        Decision::Split(_) | Decision::Unpack | Decision::Reject(_) | Decision::Fail(_) => RecordForm::Plain,
    };
    message.tenancy.resolved = findings.placement.namespace().cloned();
    message.tenancy.is_shared = findings.placement.is_shared();
    message.config_version = config_version;
}

fn note_findings(transaction: &Transaction, message: &mut Message, findings: &Findings, config_version: u64) {
    message.release_audit();
    if let Placement::Resolved { reason, .. } = &findings.placement {
        message.note(transaction.now, Happened::NamespaceResolved { reason: reason.clone() });
    }
    if let Some(schema) = findings.validated_against.clone() {
        message.note(transaction.now, Happened::Validated { schema, config_version });
    }
}

/// A message whose turn it is, with the work of the claim that decides it.
struct Deciding<'a, C> {
    transaction: &'a mut Transaction,
    config: &'a C,
    message: Message,
    work: Work,
    root: Option<&'a ElementName>,
}

impl<C: LedgerConfig> Deciding<'_, C> {
    fn accept(&mut self, acceptance: &Acceptance, answering: Answering<'_>) -> Applied<Decided> {
        let receipt = Receipt::default();
        if let Some(precedent) = register(self.transaction, &mut self.message, &acceptance.business_keys, &receipt)? {
            return self.yield_to(precedent);
        }
        if let Answering::Subject(answer, subject) = answering {
            self.message.links.answer_to = Some(subject.id);
            self.message.note(self.transaction.now, Happened::Matched { answer_to: subject.id });
            answer.settle(self.transaction, &self.message, *subject, AnswerPayload::Shown)?;
        }
        if acceptance.skips_record && self.message.hub().is_none() && !self.message.is_excerpt() {
            RoutedSubmission::note(self.transaction, self.message.id);
        }
        self.message.tenancy.checked_under = Some(acceptance.owners_edition);
        let routing = Routing {
            config_version: self.message.config_version,
            root: acceptance.root.clone(),
            targets: acceptance.targets.clone(),
            branches_made: 0,
            points_entered: 0,
        };
        Ok(self.go_on_to(Task::CarryOut(self.message.place().cloned(), routing)))
    }

    fn split(&mut self, order: &SplitOrder) -> Applied<Decided> {
        let receipt = Receipt::for_parts(order.rejection.as_ref(), &order.plan_key);
        if let Some(precedent) = register(self.transaction, &mut self.message, &order.business_keys, &receipt)? {
            return self.yield_to(precedent);
        }
        let splitting = Splitting {
            config_version: self.message.config_version,
            root: order.root.clone(),
            plan_key: order.plan_key.clone(),
            parts: order.parts,
            parts_made: 0,
            rejection: order.rejection.clone(),
        };
        Ok(self.go_on_to(Task::Split(self.message.place().cloned(), splitting)))
    }

    fn go_on_to(&mut self, task: Task) -> Decided {
        self.message.phase = Phase::Active(task, self.work.clone());
        Decided::ToCarryOut(Box::new(self.message.clone()))
    }

    fn yield_to(&mut self, precedent: Precedent) -> Applied<Decided> {
        // Its points are entered only after this commit, and the function may die before that.
        enter_unread(self.transaction, &self.message)?;
        let (of, receipt) = match precedent {
            Precedent::Copy { of, receipt } => (of, receipt),
            Precedent::Refusal(problem) => return self.reject(problem),
        };

        owe(self.transaction, self.config, &mut self.message, self.root, receipt);
        finish_as_needless(self.transaction, &mut self.message, Needless::CopyOf(of))?;
        Ok(Decided::Duplicate)
    }

    fn reject(&mut self, problem: Problem) -> Applied<Decided> {
        self.message.note(self.transaction.now, Happened::Rejected(problem.clone()));
        owe(self.transaction, self.config, &mut self.message, self.root, Receipt::negative(problem.clone()));
        let is_unheard = would_be_unheard(self.config, &self.message, self.root);
        finish(self.transaction, &mut self.message, Ending::Rejected { problem, is_unheard })?;
        Ok(Decided::Rejected)
    }

    fn fail(&mut self, problem: Problem) -> Applied<Decided> {
        let task = Task::Decide(self.message.place().cloned());
        carry_on(self.transaction, &mut self.message, task, Work::failed(self.work.tally, problem))?;
        Ok(Decided::Failed)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::*;

    #[test]
    fn a_rejection_is_acknowledged_and_frees_the_lane() {
        let mut ledger = TestLedger::default();
        let [id, next] = ["m", "next"].map(|hub_id| ledger.admitted(hub_id, EOIO));
        let claimed = ledger.claim(id).unwrap();
        assert!(matches!(ledger.decide(&claimed, Decision::Reject(problem(Code::SchemaInvalid))), Decided::Rejected));
        assert_eq!([id, next].map(|id| ledger.standing(id).0), [State::Rejected, State::Queued]);
        assert_eq!(ledger.ack(id).unwrap().receipt.rejection, Some(problem(Code::SchemaInvalid)));
    }

    #[test]
    fn a_failure_is_not_acknowledged_and_holds_the_lane() {
        let mut ledger = TestLedger::default();
        let [id, next] = ["m", "next"].map(|hub_id| ledger.admitted(hub_id, EOIO));
        let claimed = ledger.claim(id).unwrap();
        assert!(matches!(ledger.decide(&claimed, Decision::Fail(problem(Code::NoReceiver))), Decided::Failed));
        assert_eq!([id, next].map(|id| ledger.standing(id).0), [State::Failed, State::Holding]);
        assert_eq!(ledger.ack(id), None);
    }

    #[test]
    fn a_rejection_that_meets_its_own_commit_still_says_so() {
        let mut ledger = TestLedger::default();
        let id = ledger.admitted("m", EO);
        let claimed = ledger.claim(id).unwrap();
        ledger.decide(&claimed, Decision::Reject(problem(Code::SchemaInvalid)));
        assert!(matches!(ledger.decide(&claimed, accept(&[])), Decided::Rejected) && ledger.effects.writes.is_empty());
    }

    #[test]
    fn a_stored_decision_stands() {
        let mut ledger = TestLedger::default();
        let claimed = ledger.accepted("m", EO, &["billing"]);
        let decided = ledger.decide(&claimed, Decision::Reject(problem(Code::SchemaInvalid)));
        let Decided::ToCarryOut(message) = decided else { panic!("{decided:?}") };
        assert!(message.phase.is_routed() && ledger.effects.writes.is_empty());
        assert_eq!(message.audited_under().unwrap().as_str(), "b");
    }
}
