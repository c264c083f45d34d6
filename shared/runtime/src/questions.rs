//! The items that answer an operator's questions. Each is a write of its own, which can be repeated.

use futures::{StreamExt, TryStreamExt};
use gridpost_domain::MessageId;
use gridpost_ledger::{Arrival, Message, Result, SearchEntry, SearchKeys, Term, Transaction};
use jiff::Timestamp;

use crate::store::Store;

const PARALLEL_WRITES: usize = 32;

impl Store {
    /// For a message that the ledger has already.
    pub async fn enter_keys(&self, message: &Message, keys: &SearchKeys) -> Result<()> {
        if message.is_found_by(keys) {
            return Ok(());
        }
        self.enter_first_keys(message.id(), message.received_at(), keys).await
    }

    pub(crate) async fn enter_first_keys(
        &self,
        id: MessageId,
        received_at: Timestamp,
        keys: &SearchKeys,
    ) -> Result<()> {
        let write =
            |term: &&Term, transaction: &mut Transaction| SearchEntry::write(transaction, id, received_at, term);
        self.write_each(keys.terms.iter(), write).await
    }

    /// A hub's id in small letters or in capitals needs no entry, since a search tries both.
    pub async fn enter_hub_id(&self, message: &Message) -> Result<()> {
        let is_mixed = |id: &&str| id.contains(char::is_lowercase) && id.contains(char::is_uppercase);
        let id = message.hub().filter(|hub| hub.file.is_none()).map(|hub| hub.hub_id.as_str());
        let terms = id.filter(is_mixed).map(|id| Term::new(Term::HUB_ID, id)).into_iter();
        self.write_each(terms, |term, it| SearchEntry::write(it, message.id(), message.received_at(), term)).await
    }

    pub async fn enter_arrivals(&self, arrivals: &[Arrival]) -> Result<()> {
        self.write_each(arrivals.iter(), |arrival, transaction| arrival.write(transaction)).await
    }

    async fn write_each<T>(&self, all: impl Iterator<Item = T>, write: impl Fn(&T, &mut Transaction)) -> Result<()> {
        let forgetful = self.forgetting();
        let write_one = async |one: T| {
            let command = |transaction: &mut Transaction| {
                write(&one, transaction);
                Ok(())
            };
            forgetful.apply(command).await
        };
        futures::stream::iter(all).map(write_one).buffer_unordered(PARALLEL_WRITES).try_collect().await
    }
}
