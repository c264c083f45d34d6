//! `retry`, `cancel` and `replay`.

use gridpost_config::Config;
use gridpost_domain::{MessageId, Pair, State};
use gridpost_ledger::commands::{Cancellation, Mended, ReplayOrder, Replayed, Retry};
use gridpost_ledger::{Choice, Message, Result, commands};
use gridpost_runtime::datasources::OwnerIndex;
use gridpost_runtime::{OpenTransaction, Pointer, Store};

use crate::filter::Filter;

pub struct Operator<'a> {
    pub store: &'a Store,
    pub config: &'a Config,
    /// Who they are, for the audit.
    pub name: &'a str,
}

impl Operator<'_> {
    /// A choice that is not forced is refused if it would give its namespace the datasources of others.
    pub async fn retry(&self, id: MessageId, choice: Option<&Choice>) -> Result<Mended> {
        let pointer = Pointer::read(self.store).await?;
        let order = Retry { id, operator: self.name, config_version: pointer.version, choice };
        let retry = async |open: &mut OpenTransaction<'_>| {
            let message: Option<Message> = open.get(Message::key_of(id)).await?;
            // `process` asks again with all the datasources and their times, which may not even have been read yet.
            if let (Some(choice), Some(message)) = (choice, message)
                && choice.is_in_doubt(&message, open.now)
            {
                let owners = OwnerIndex::from(&pointer).owners(self.store, self.config, message.datasources()).await?;
                if let Some(strangers) = owners.strangers_to(&choice.namespace) {
                    let namespace = &choice.namespace;
                    return Ok(Mended::Refused(format!("{strangers}; add --force to give {namespace} their data")));
                }
            }
            open.apply(|transaction| commands::retry(transaction, &order)).await
        };
        self.store.transact(retry).await
    }

    pub async fn cancel(&self, id: MessageId, cancellation: &Cancellation) -> Result<Mended> {
        self.store.apply(|transaction| commands::cancel(transaction, self.config, self.name, id, cancellation)).await
    }

    pub async fn cancel_acknowledgement(&self, id: MessageId, reason: Option<&str>) -> Result<Mended> {
        self.store.apply(|transaction| commands::cancel_acknowledgement(transaction, self.name, id, reason)).await
    }

    pub fn objection_to_replaying(&self, message: &Message, to: Option<&Pair>) -> Option<String> {
        commands::objection_to_replaying(self.config, message, to)
    }

    /// Whether a replay by this filter takes the message. Otherwise a new receiver would get what no other has had.
    pub async fn is_to_be_replayed(&self, filter: &Filter, message: &Message) -> Result<bool> {
        let names_copies = filter.code.is_some() || message.state() != State::Stored;
        let is_named = names_copies && (filter.state.is_some() || filter.code.is_some() || filter.kind.is_some());
        let has_counted = match message.state() {
            State::Delivered => true,
            State::Stored => message.problem().is_none(),
            State::Branched => self.store.void_among([message.id()].into_iter()).await?.is_empty(),
            _ => false,
        };
        let is_of_kind = !message.message_type().is_built_in() || filter.message_type.is_some();
        // A replay of a replay would send the same data once more, and so would one of a split message beside its parts.
        let is_repeat = message.replay().is_some() || message.state() == State::Split && filter.state.is_none();
        Ok(message.state().is_final() && (has_counted || is_named) && is_of_kind && !is_repeat)
    }

    pub async fn replay(&self, id: MessageId, to: Option<&Pair>, run: &str) -> Result<Replayed> {
        let order =
            ReplayOrder { id, to, run, operator: self.name, config_version: Pointer::read(self.store).await?.version };
        self.store.apply(|transaction| commands::replay(transaction, self.config, &order)).await
    }
}
