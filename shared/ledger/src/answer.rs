//! A hub's answer finds the message that it is about, and settles it.

use std::collections::BTreeSet;

use gridpost_domain::{AnswerState, Code, ConnectionId, NamespaceId, Problem, Quoted, Reasons, State};

use crate::draft::{Applied, Draft};
use crate::event::{Event, Happened};
use crate::identity::withdraw_refused;
use crate::message::{Message, Stage};
use crate::moves::finish;
use crate::phase::Ending;
use crate::sent::{Clue, Expectation};

#[derive(Debug, Clone, PartialEq)]
pub struct HubAnswer {
    pub correlation_id: Option<String>,
    pub reference: Option<String>,
    pub quoted: Quoted,
    pub revision: Option<String>,
    /// The namespaces that have the EAN which it is addressed to.
    pub addressees: Vec<NamespaceId>,
    pub fingerprint: String,
    pub verdict: AnswerState,
    /// It says no in so many words, and does not merely fail to say yes.
    pub is_plain_refusal: bool,
    pub reasons: Reasons,
    /// It refuses the document for being one that the hub already had.
    pub says_repeated: bool,
}

impl HubAnswer {
    fn by_reference(&self, draft: &Draft, connection: &ConnectionId) -> Applied<Option<Expectation>> {
        let Some(id) = self.reference.as_deref() else { return Ok(None) };
        let clues: &[Clue<'_>] = match self.quoted {
            Quoted::Document => &[Clue::Reference(id)],
            Quoted::Series => &[Clue::Series(id), Clue::Reference(id)],
            Quoted::Either => &[Clue::Reference(id), Clue::Series(id)],
        };
        for clue in clues {
            let expectation = Expectation::read(draft, connection, *clue)?;
            if !expectation.sent.is_empty() {
                return Ok(Some(expectation));
            }
        }
        Ok(None)
    }

    /// `None` where there is no such message, or it is not yet clear which. `answer` is the message that it came as.
    pub fn subject(&self, draft: &Draft, answer: &Message) -> Applied<Option<Message>> {
        let Some(connection) = answer.hub().map(|hub| &hub.connection) else { return Ok(None) };
        let correlated =
            self.correlation_id.as_deref().map(|id| Expectation::read(draft, connection, Clue::Correlation(id)));
        let correlated = correlated.transpose()?.filter(|it| !it.sent.is_empty());
        let mut namesakes = self.by_reference(draft, connection)?.map(|it| it.sent).unwrap_or_default();
        namesakes.retain(|it| {
            it.revision.as_ref().zip(self.revision.as_ref()).is_none_or(|(own, quoted)| is_same_revision(own, quoted))
        });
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
        // Two tenants on one connection may each have a document of that name, and so may one that we did not send.
        if (correlated.is_none() || candidates.len() > 1) && !self.addressees.is_empty() {
            candidates.retain(|it| self.addressees.contains(it.namespace()));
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

    /// The first verdict stands, unless it was a yes and this refuses one of the series. Later ones are only noted.
    ///
    /// The subject's history leads to the answer's payload only if that `is_its_own`, and holds nothing of another's.
    pub(crate) fn settle(
        &self,
        draft: &mut Draft,
        answer: &Message,
        mut subject: Message,
        is_its_own: bool,
    ) -> Applied<()> {
        let is_noted =
            |event: &Event| matches!(event.happened, Happened::Answered { answer_id, .. } if answer_id == answer.id);
        if subject.history.iter().any(is_noted) {
            return Ok(());
        }
        let mut sent = subject.sent.take().unwrap_or_default();
        let is_verdict = !(self.says_repeated && sent.is_repeated);
        let is_on_its_way = matches!(subject.stage, Stage::Deliver(_) | Stage::Await(_));
        let refuses_a_series = self.quoted == Quoted::Series && self.verdict == AnswerState::Refused;
        let is_open = sent.answer_id.is_none() || refuses_a_series;
        let settles = is_verdict && is_open && (is_on_its_way || subject.state == State::Delivered);
        let payload_key = if is_its_own { answer.payload_key() } else { String::new() };
        let (answer_id, reasons) = (answer.id, self.reasons.kept().to_vec());
        subject.note(draft.now, Happened::Answered { answer_id, payload_key, answer: self.verdict, reasons, settles });
        if settles {
            (sent.answer, sent.answer_id) = (Some(self.verdict), Some(answer.id));
            if self.verdict == AnswerState::Refused {
                withdraw_refused(draft, &mut subject)?;
            }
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

fn is_same_revision(one: &str, other: &str) -> bool {
    one.trim_start_matches('0') == other.trim_start_matches('0')
}
