//! `retry`, `cancel` and `replay`.

use gridpost_config::Config;
use gridpost_domain::{MessageId, NamespaceId, Pair};
use gridpost_ledger::commands::{self, Cancellation, Mended, ReplayOrder, Replayed, Retry};
use gridpost_ledger::{Choice, Message, Result};
use gridpost_runtime::datasources::Edition;
use gridpost_runtime::settings::Pointer;
use gridpost_runtime::{Store, Transaction};

pub struct Operator<'a> {
    pub store: &'a Store,
    pub config: &'a Config,
    /// Who they are, for the audit.
    pub name: &'a str,
}

impl Operator<'_> {
    pub async fn retry(&self, id: MessageId, settle: Option<&NamespaceId>) -> Result<Mended> {
        self.retry_with(id, settle.map(|namespace| Choice { namespace, is_forced: false })).await
    }

    /// As `retry`, even if that gives the namespace datasources of others.
    pub async fn retry_by_force(&self, id: MessageId, namespace: &NamespaceId) -> Result<Mended> {
        self.retry_with(id, Some(Choice { namespace, is_forced: true })).await
    }

    async fn retry_with(&self, id: MessageId, choice: Option<Choice<'_>>) -> Result<Mended> {
        let (store, pointer) = (self.store, Pointer::read(self.store).await?);
        let config_version = pointer.version;
        let retry = async |transaction: &mut Transaction<'_>| {
            let message: Option<Message> = transaction.get(Message::key_of(id)).await?;
            // `process` asks again with all the datasources and their times, which may not even have been read yet.
            if let Some((choice, message)) =
                choice.zip(message).filter(|(it, message)| it.is_in_doubt(message, transaction.now))
            {
                let owners = Edition::from(&pointer).owners(store, self.config, &message.datasources);
                if let Some(strangers) = owners.await?.strangers_to(choice.namespace) {
                    return Ok(Mended::Refused(format!(
                        "{strangers}; add --force to give {} their data",
                        choice.namespace
                    )));
                }
            }
            transaction
                .apply(|draft| commands::retry(draft, &Retry { id, operator: self.name, config_version, choice }))
                .await
        };
        store.transact(retry).await
    }

    pub async fn cancel(&self, id: MessageId, cancellation: &Cancellation) -> Result<Mended> {
        self.store.apply(|draft| commands::cancel(draft, self.config, self.name, id, cancellation)).await
    }

    pub async fn cancel_acknowledgement(&self, id: MessageId, reason: Option<&str>) -> Result<Mended> {
        self.store.apply(|draft| commands::cancel_acknowledgement(draft, self.name, id, reason)).await
    }

    pub fn objection_to_replaying(&self, message: &Message, to: Option<&Pair>) -> Option<String> {
        commands::objection_to_replaying(self.config, message, to)
    }

    pub async fn replay(&self, id: MessageId, to: Option<&Pair>, run: &str) -> Result<Replayed> {
        let order =
            ReplayOrder { id, to, run, operator: self.name, config_version: Pointer::read(self.store).await?.version };
        self.store.apply(|draft| commands::replay(draft, self.config, &order)).await
    }
}
