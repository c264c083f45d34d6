//! A hub's answer finds the message that it is about, and settles it.
//!
//! What must hold:
//! - An answer never settles another tenant's message. Where two tenants' messages fit, it settles neither.
//! - One answer settles at most one message, however often the hub sends it. Its fingerprint is kept for that.
//! - An answer may come before the reply to the call that it is about. So it settles a message whoever holds the lease.
//! - A refusal is never lost: that of one series outweighs an earlier yes to another.
//!
//! Ids are not unique, since revisions share one and a retry sends it again. So the search starts from all the messages
//! that were sent under the ids that the answer quotes, and narrows them down.

use std::collections::BTreeSet;

use gridpost_domain::{ConnectionId, HubVerdict, NamespaceId, Quoted, Reasons, State};

use crate::event::{Event, Happened, Step};
use crate::expectation::{CorrelationKey, Expectation, SentDocument};
use crate::identity::stop_counting;
use crate::message::Message;
use crate::moves::finish;
use crate::phase::Ending;
use crate::trail::Trail;
use crate::transaction::{Applied, Transaction};

#[derive(Debug, Clone, PartialEq)]
pub struct HubAnswer {
    pub correlation_id: Option<String>,
    pub reference: Option<String>,
    pub quoted: Quoted,
    pub revision: Option<String>,
    /// The namespaces that have the EAN which it is addressed to.
    pub addressees: Vec<NamespaceId>,
    pub fingerprint: String,
    pub verdict: HubVerdict,
    /// It says no in so many words, and does not merely fail to say yes.
    pub is_plain_refusal: bool,
    pub reasons: Reasons,
    /// It refuses the document for being one that the hub already had.
    pub says_repeated: bool,
}

#[derive(Debug, Clone, PartialEq)]
pub struct MatchedAnswer {
    /// The namespace of the message that it is about.
    pub sender: NamespaceId,
    pub answer: HubAnswer,
}

/// Whether the history of the message that is settled may lead to the answer's payload.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum AnswerPayload {
    Shown,
    /// It may hold something of another tenant's.
    Withheld,
}

impl HubAnswer {
    /// `None` where there is no such message, or it is not yet clear which. `carrier` is the message that it came as.
    pub fn subject(&self, transaction: &Transaction, carrier: &Message) -> Applied<Option<Message>> {
        let Some(hub) = carrier.hub() else { return Ok(None) };
        let correlated = self.by_correlation_id(transaction, &hub.connection)?;
        let documents = self.documents_that_fit(transaction, &hub.connection, correlated.as_ref())?;
        transaction.prefetch(documents.iter().map(|document| Message::key_of(document.message_id)))?;
        let mut candidates = Vec::new();
        for document in &documents {
            candidates.extend(transaction.get::<Message>(Message::key_of(document.message_id))?);
        }
        if let Some(answered) = candidates.iter().find(|candidate| is_answered_by(candidate, carrier)) {
            return Ok(Some(answered.clone()));
        }
        // Two tenants on one connection may each have a document of that name, and so may one that we did not send.
        if (correlated.is_none() || candidates.len() > 1) && !self.addressees.is_empty() {
            candidates.retain(|candidate| self.addressees.contains(candidate.namespace()));
        }
        // One that the hub turned away at the door is not what it has judged.
        if candidates.iter().any(Message::may_have_arrived) {
            candidates.retain(Message::may_have_arrived);
        }
        let has_strange_id = self.correlation_id.is_some() && correlated.is_none();
        // The call that is under way may yet bring that id.
        let is_any_under_way = candidates.iter().any(|candidate| candidate.phase.is_running(transaction.now));
        if has_strange_id && candidates.len() > 1 && is_any_under_way {
            return Ok(None);
        }
        let tenants: BTreeSet<&NamespaceId> = candidates.iter().map(Message::namespace).collect();
        if tenants.len() > 1 {
            return Ok(None);
        }
        Ok(likeliest(&candidates, has_strange_id).cloned())
    }

    fn by_correlation_id(&self, transaction: &Transaction, connection: &ConnectionId) -> Applied<Option<Expectation>> {
        let Some(id) = &self.correlation_id else { return Ok(None) };
        let expectation = Expectation::read(transaction, connection, CorrelationKey::Correlation(id))?;
        Ok(if expectation.sent.is_empty() { None } else { Some(expectation) })
    }

    fn by_reference(&self, transaction: &Transaction, connection: &ConnectionId) -> Applied<Option<Expectation>> {
        let Some(id) = self.reference.as_deref() else { return Ok(None) };
        let keys: &[CorrelationKey<'_>] = match self.quoted {
            Quoted::Document => &[CorrelationKey::Reference(id)],
            Quoted::Series => &[CorrelationKey::Series(id), CorrelationKey::Reference(id)],
            Quoted::Either => &[CorrelationKey::Reference(id), CorrelationKey::Series(id)],
        };
        for key in keys {
            let expectation = Expectation::read(transaction, connection, *key)?;
            if !expectation.sent.is_empty() {
                return Ok(Some(expectation));
            }
        }
        Ok(None)
    }

    /// Oldest first. Where the correlation id and the reference disagree, the correlation id counts.
    fn documents_that_fit(
        &self,
        transaction: &Transaction,
        connection: &ConnectionId,
        correlated: Option<&Expectation>,
    ) -> Applied<Vec<SentDocument>> {
        let referenced = self.by_reference(transaction, connection)?;
        let mut documents = referenced.map(|expectation| expectation.sent).unwrap_or_default();
        if let Some(quoted) = &self.revision {
            documents.retain(|document| document.revision.as_ref().is_none_or(|own| is_same_revision(own, quoted)));
        }
        if let Some(correlated) = correlated {
            documents.retain(|document| correlated.has(document.message_id));
            if documents.is_empty() {
                documents.clone_from(&correlated.sent);
            }
        }
        match documents.iter().find(|document| document.answered_by.as_ref() == Some(&self.fingerprint)) {
            Some(settled_by_this) => Ok(vec![settled_by_this.clone()]),
            None => Ok(documents),
        }
    }

    /// The first verdict stands, unless it was a yes and this refuses one of the series. Later ones are only noted.
    pub(crate) fn settle(
        &self,
        transaction: &mut Transaction,
        carrier: &Message,
        mut subject: Message,
        payload: AnswerPayload,
    ) -> Applied<()> {
        Trail::change(transaction, subject.id, |trail| trail.add_answer(carrier.id))?;
        if is_answered_by(&subject, carrier) {
            // After a restore, the history may be all that is left of that.
            if subject.sent().is_some_and(|sent| sent.answer_id == Some(carrier.id)) {
                self.keep_fingerprint(transaction, carrier, &subject)?;
            }
            return Ok(());
        }
        let mut sent = subject.sent.take().unwrap_or_default();
        let is_verdict = !(self.says_repeated && sent.is_repeated);
        let refuses_a_series = self.quoted == Quoted::Series && self.verdict == HubVerdict::Refused;
        let is_open = sent.answer_id.is_none() || refuses_a_series;
        let is_on_its_way = subject.step() == Step::Deliver && !subject.state().is_final();
        let settles = is_verdict && is_open && (is_on_its_way || subject.state() == State::Delivered);
        let answered = Happened::Answered {
            answer_id: carrier.id,
            payload_key: if payload == AnswerPayload::Shown { carrier.payload_key() } else { String::new() },
            answer: self.verdict,
            reasons: self.reasons.kept().to_vec(),
            settles,
        };
        subject.note(transaction.now, answered);
        if settles {
            sent.answer = Some(self.verdict);
            sent.answer_id = Some(carrier.id);
            if self.verdict == HubVerdict::Refused {
                stop_counting(transaction, &subject)?;
            }
            finish(transaction, &mut subject, Ending::by_verdict(self.verdict, self.reasons.kept()))?;
            self.keep_fingerprint(transaction, carrier, &subject)?;
        }
        subject.sent = Some(sent);
        transaction.save(&subject);
        Ok(())
    }

    fn keep_fingerprint(&self, transaction: &mut Transaction, carrier: &Message, subject: &Message) -> Applied<()> {
        if let Some(hub) = carrier.hub()
            && let Some(mut expectation) = self.by_reference(transaction, &hub.connection)?
            && let Some(document) = expectation.sent.iter_mut().find(|document| document.message_id == subject.id)
        {
            document.answered_by = Some(self.fingerprint.clone());
            transaction.put(&expectation);
        }
        Ok(())
    }
}

/// Among one tenant's messages, oldest first. `has_strange_id` says that no reply has given the answer's correlation id.
fn likeliest(candidates: &[Message], has_strange_id: bool) -> Option<&Message> {
    let has_no_answer = |message: &&Message| message.sent().is_some_and(|sent| sent.answer_id.is_none());
    let open: Vec<&Message> = candidates.iter().filter(has_no_answer).collect();
    if has_strange_id && let Some(message) = open.iter().find(|message| has_lost_a_reply(message)) {
        return Some(message);
    }
    let still_waiting = open.iter().find(|message| !message.state().is_final());
    still_waiting.or(open.last()).copied().or(candidates.last())
}

fn is_answered_by(subject: &Message, carrier: &Message) -> bool {
    let is_its =
        |event: &Event| matches!(event.happened, Happened::Answered { answer_id, .. } if answer_id == carrier.id);
    subject.history.iter().any(is_its)
}

fn has_lost_a_reply(message: &Message) -> bool {
    message.sent().is_some_and(|sent| sent.is_repeated || !sent.was_taken)
}

fn is_same_revision(one: &str, other: &str) -> bool {
    one.trim_start_matches('0') == other.trim_start_matches('0')
}
