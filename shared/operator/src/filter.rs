//! Which messages an operator means: first by their entries in the index, and then by the messages themselves.

use gridpost_decide::datasources_again;
use gridpost_domain::{AckState, Code, DatasourceId, MessageTypeName, NamespaceId, ReceiverId, State};
use gridpost_ledger::{Message, Result, Shelf, Summary, Term};
use gridpost_runtime::{Pointer, Services, as_payload};
use jiff::Timestamp;

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Filter {
    pub namespace: Option<NamespaceId>,
    pub state: Option<State>,
    pub code: Option<Code>,
    pub message_type: Option<MessageTypeName>,
    pub receiver: Option<ReceiverId>,
    pub datasource: Option<DatasourceId>,
    pub ack: Option<AckState>,
    pub since: Option<Timestamp>,
    pub until: Option<Timestamp>,
    /// Leaves out what is finished and owes nothing.
    pub only_open: bool,
    /// Each of these searchable fields has exactly this value.
    pub fields: Vec<Term>,
    /// Any of them has this value, in any case.
    pub key: Option<String>,
    /// As [`crate::QueueReport::queue_id`].
    pub queue: Option<String>,
    pub kind: Option<Kind>,
}

/// The sets that the console counts, and links to.
#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::EnumString, strum::VariantNames)]
#[strum(serialize_all = "kebab-case")]
pub enum Kind {
    /// No branch or replay, and nothing that gridpost has made itself.
    Received,
    /// Failed, rejected or refused.
    InTrouble,
    /// Its acknowledgement is pending, or has failed and is not given up.
    OwesAck,
    /// Rejected without a word to the sender, and neither replayed nor dismissed.
    Unheard,
}

impl Kind {
    pub fn includes(self, summary: &Summary) -> bool {
        match self {
            Self::Received => {
                let is_made =
                    [MessageTypeName::withdrawal(), MessageTypeName::collected()].contains(&&summary.message_type);
                !summary.is_branch && !summary.is_replay && !is_made
            }
            Self::InTrouble => matches!(summary.state, State::Failed | State::Rejected | State::Refused),
            Self::OwesAck => summary.is_acknowledgement(),
            Self::Unheard => summary.is_unheard,
        }
    }
}

/// `None` where they are too many to list, or may not have been read yet.
fn datasources_in(summary: &Summary) -> Option<&Vec<DatasourceId>> {
    summary.datasources.as_ref().filter(|ids| !ids.is_empty() || summary.state.is_final())
}

pub(crate) fn fits<T: PartialEq>(wanted: &Option<T>, actual: Option<&T>) -> bool {
    wanted.is_none() || wanted.as_ref() == actual
}

impl Filter {
    /// Each that matches then has an acknowledgement's entry in the index.
    pub(crate) fn wants_acknowledgements(&self) -> bool {
        self.ack == Some(AckState::Pending) || self.kind == Some(Kind::OwesAck)
    }

    /// Whether an entry that may match does, unless the index lags.
    pub(crate) fn is_settled_by(&self, summary: &Summary) -> bool {
        let asks_of_message = self.state.is_some() || self.code.is_some() || self.receiver.is_some();
        self.ack.is_none()
            && !(summary.is_acknowledgement() && asks_of_message)
            && (self.datasource.is_none() || datasources_in(summary).is_some())
    }

    pub(crate) fn may_match(&self, summary: &Summary) -> bool {
        // An acknowledgement's entry stands for its message, whose own state is not known from here.
        let own_facts_fit = summary.is_acknowledgement()
            || fits(&self.state, Some(&summary.state))
                && fits(&self.code, summary.code.as_ref())
                && fits(&self.receiver, summary.receiver.as_ref());
        own_facts_fit
            && fits(&self.namespace, Some(&summary.namespace))
            && fits(&self.message_type, Some(&summary.message_type))
            && self.kind.is_none_or(|kind| kind == Kind::OwesAck || kind.includes(summary))
            && self.datasource.as_ref().zip(datasources_in(summary)).is_none_or(|(wanted, ids)| ids.contains(wanted))
            && self.since.is_none_or(|since| summary.received_at >= since)
            && self.until.is_none_or(|until| summary.received_at < until)
    }

    pub(crate) async fn matches(&self, services: &Services, message: &Message, entry: &Summary) -> Result<bool> {
        let fits_now = fits(&self.namespace, Some(message.namespace()))
            && fits(&self.state, Some(&message.state()))
            && fits(&self.code, message.problem().map(|problem| &problem.code))
            && fits(&self.receiver, message.pair().map(|pair| &pair.receiver))
            && fits(&self.ack, message.ack_state().as_ref())
            && match self.kind {
                Some(Kind::OwesAck) => message.owes_ack(),
                Some(Kind::InTrouble) => Kind::InTrouble.includes(&Summary::of(message)),
                Some(Kind::Unheard) => message.is_unheard(),
                Some(Kind::Received) | None => true,
            };
        if !fits_now {
            return Ok(false);
        }
        let is_unlisted = |id: &&DatasourceId| {
            !message.datasources().iter().chain(entry.datasources.iter().flatten()).any(|it| it == *id)
        };
        let Some(wanted) = self.datasource.as_ref().filter(is_unlisted) else {
            return Ok(true);
        };
        let is_unread = message.datasources().is_empty() && message.resolved().is_none();
        if message.payload().is_none() || !is_unread && message.datasource_count() == Some(message.datasources().len())
        {
            return Ok(false);
        }
        let Some(blob) = services.data.get(&message.payload_key()).await? else { return Ok(false) };
        let settings = services.settings.current(&services.store, services.secrets.as_ref()).await?;
        let all = datasources_again(&settings.config, message, as_payload(&blob, message.wrapper()));
        Ok(all.is_ok_and(|all| all.contains(wanted)))
    }

    /// In the order in which messages move, so that one that moves meanwhile is met again further on.
    pub(crate) fn shelves(&self, pointer: &Pointer) -> Vec<Shelf> {
        if self.kind == Some(Kind::Unheard) {
            return vec![Shelf::Unheard];
        }
        let mut shelves = Vec::new();
        let only_open = self.only_open || self.wants_acknowledgements();
        if self.wants_acknowledgements() {
            shelves.extend([Shelf::Due, Shelf::Failed, Shelf::ParkedAcknowledgements]);
        } else if self.state == Some(State::Failed) {
            shelves.push(Shelf::Failed);
        } else if only_open || !self.state.is_some_and(State::is_final) {
            shelves.extend([Shelf::Held, Shelf::Due, Shelf::Awaiting, Shelf::Failed]);
            shelves
                .extend(Shelf::all_parked(pointer.receivers_ever.iter().filter(|id| fits(&self.receiver, Some(id)))));
        } else if self.state != Some(State::Refused) {
            // A finished message lies there until its acknowledgement has had an attempt.
            shelves.push(Shelf::Due);
        }
        shelves.extend((!only_open && fits(&self.state, Some(&State::Rejected))).then_some(Shelf::Unheard));
        if !only_open && self.state.is_none_or(|state| state.is_final() && state != State::Refused) {
            let namespaces = pointer.namespaces_with_messages().filter(|id| fits(&self.namespace, Some(id)));
            shelves.extend(namespaces.cloned().map(Shelf::Finished));
        }
        shelves.extend((!only_open && fits(&self.state, Some(&State::Refused))).then_some(Shelf::Refused));
        shelves
    }
}
