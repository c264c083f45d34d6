//! The items that answer an operator's questions. Each is a write of its own, which can be repeated.

use futures::{StreamExt, TryStreamExt};
use gridpost_ledger::{Arrival, Draft, Message, Result, SearchEntry, SearchKeys};

use crate::store::Store;

const PARALLEL_WRITES: usize = 32;

impl Store {
    /// `message` is as it was before it got these keys.
    pub async fn enter_keys(&self, message: &Message, keys: &SearchKeys) -> Result<()> {
        self.write_each(keys.new_for(message), |term, draft| SearchEntry::write(draft, message, term)).await
    }

    pub async fn enter_arrivals(&self, arrivals: &[Arrival]) -> Result<()> {
        self.write_each(arrivals.iter(), |arrival, draft| arrival.write(draft)).await
    }

    async fn write_each<T>(&self, all: impl Iterator<Item = T>, write: impl Fn(&T, &mut Draft)) -> Result<()> {
        let forgetful = Self { recent: None, ..self.clone() };
        let write_one = async |one: T| {
            let command = |draft: &mut Draft| {
                write(&one, draft);
                Ok(())
            };
            forgetful.apply(command).await
        };
        futures::stream::iter(all).map(write_one).buffer_unordered(PARALLEL_WRITES).try_collect().await
    }
}
