//! A hub's answer finds the message that it is about, and settles it.

use std::collections::BTreeSet;

use gridpost_domain::{AnswerState, Code, ConnectionId, NamespaceId, Problem, Reasons, State};

use crate::draft::{Applied, Draft};
use crate::event::Happened;
use crate::message::{Message, Stage};
use crate::moves::finish;
use crate::phase::Ending;
use crate::sent::{Clue, Expectation};

#[derive(Debug, Clone, PartialEq)]
pub struct HubAnswer {
    pub correlation_id: Option<String>,
    pub reference: Option<String>,
    /// The namespaces that have the EAN which it is addressed to.
    pub addressees: Vec<NamespaceId>,
    pub fingerprint: String,
    pub verdict: AnswerState,
    pub reasons: Reasons,
    /// It refuses the document for being one that the hub already had.
    pub says_repeated: bool,
}

impl HubAnswer {
    fn by_reference(&self, draft: &Draft, connection: &ConnectionId) -> Applied<Option<Expectation>> {
        self.reference.as_deref().map(|id| Expectation::read(draft, connection, Clue::Reference(id))).transpose()
    }

    /// `None` where there is no such message, or it is not yet clear which. `answer` is the message that it came as.
    pub fn subject(&self, draft: &Draft, answer: &Message) -> Applied<Option<Message>> {
        let Some(connection) = answer.hub().map(|hub| &hub.connection) else { return Ok(None) };
        let correlated =
            self.correlation_id.as_deref().map(|id| Expectation::read(draft, connection, Clue::Correlation(id)));
        let correlated = correlated.transpose()?.filter(|it| !it.sent.is_empty());
        let mut namesakes = self.by_reference(draft, connection)?.map(|it| it.sent).unwrap_or_default();
        if let Some(correlated) = &correlated {
            namesakes.retain(|it| correlated.has(it.message_id));
            if namesakes.is_empty() {
                namesakes.clone_from(&correlated.sent);
            }
        }
        if let Some(settled) = namesakes.iter().find(|it| it.answered_by.as_ref() == Some(&self.fingerprint)) {
            namesakes = vec![settled.clone()];
        }
        draft.prefetch(namesakes.iter().map(|it| Message::key_of(it.message_id)))?;
        let mut candidates = Vec::new();
        for namesake in &namesakes {
            candidates.extend(draft.get::<Message>(Message::key_of(namesake.message_id))?);
        }
        if correlated.is_none() || candidates.len() > 1 {
            self.keep_addressed(&mut candidates, &answer.polled.0);
        }
        // One that the hub turned away at the door is not what it has judged.
        let may_have_arrived =
            |it: &Message| it.job.attempts > it.job.refusals || it.sent.as_ref().is_some_and(|it| it.was_taken);
        if candidates.iter().any(may_have_arrived) {
            candidates.retain(may_have_arrived);
        }
        let has_strange_id = self.correlation_id.is_some() && correlated.is_none();
        // The call that is under way may yet bring that id.
        let is_early =
            has_strange_id && candidates.len() > 1 && candidates.iter().any(|it| it.job.is_running(draft.now));
        if is_early || BTreeSet::from_iter(candidates.iter().map(Message::namespace)).len() > 1 {
            return Ok(None);
        }
        let open = || candidates.iter().filter(|it| it.sent.as_ref().is_some_and(|sent| sent.answer_id.is_none()));
        let has_lost_a_reply = |it: &&Message| it.sent.as_ref().is_some_and(|sent| sent.is_repeated || !sent.was_taken);
        let likeliest = open().find(|it| has_strange_id && has_lost_a_reply(it));
        let waiting = open().find(|it| !it.state.is_final());
        Ok(likeliest.or(waiting).or(open().next_back()).or(candidates.last()).cloned())
    }

    /// Two tenants on one connection may each have a document of that name.
    fn keep_addressed(&self, candidates: &mut Vec<Message>, polled: &NamespaceId) {
        let is_addressed = |it: &Message| self.addressees.contains(it.namespace());
        let is_to_a_tenant = !self.addressees.is_empty() && !self.addressees.contains(polled);
        if is_to_a_tenant || candidates.iter().any(is_addressed) {
            candidates.retain(is_addressed);
        }
    }

    /// The first verdict stands. Later ones are only noted.
    pub(crate) fn settle(&self, draft: &mut Draft, answer: &mut Message, mut subject: Message) -> Applied<()> {
        answer.answer_to = Some(subject.id);
        answer.note(draft.now, Happened::Matched { answer_to: subject.id });
        let mut sent = subject.sent.take().unwrap_or_default();
        let is_verdict = !(self.says_repeated && sent.is_repeated);
        let is_on_its_way = matches!(subject.stage, Stage::Deliver(_) | Stage::Await(_));
        let settles = is_verdict && sent.answer_id.is_none() && (is_on_its_way || subject.state == State::Delivered);
        let (answer_id, payload_key, reasons) = (answer.id, answer.payload_key(), self.reasons.kept().to_vec());
        subject.note(draft.now, Happened::Answered { answer_id, payload_key, answer: self.verdict, reasons, settles });
        if settles {
            (sent.answer, sent.answer_id) = (Some(self.verdict), Some(answer.id));
            finish(draft, &mut subject, self.ending())?;
            let connection = answer.hub().map(|hub| &hub.connection);
            if let Some(mut expectation) = connection.map(|it| self.by_reference(draft, it)).transpose()?.flatten()
                && let Some(own) = expectation.sent.iter_mut().find(|it| it.message_id == subject.id)
            {
                own.answered_by = Some(self.fingerprint.clone());
                draft.put(&expectation);
            }
        }
        subject.sent = Some(sent);
        draft.save(&subject);
        Ok(())
    }

    fn ending(&self) -> Ending {
        let reasons = self.reasons.kept().to_vec();
        let words = Vec::from_iter(reasons.iter().map(|it| format!("{} {}", it.code, it.text).trim().to_owned()));
        let detail = if words.is_empty() { "the hub gave no reason".to_owned() } else { words.join("; ") };
        match self.verdict {
            AnswerState::Accepted => Ending::Delivered,
            AnswerState::Refused => Ending::Refused(Problem { reasons, ..Problem::new(Code::HubRefused, detail) }),
        }
    }
}
