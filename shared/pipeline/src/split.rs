//! Carries out the decision to split: each part's payload, then the part, and last the original's end.

use futures::{StreamExt, TryStreamExt};
use gridpost_decide::{Parts, WrittenPart};
use gridpost_ledger::commands::{self, Claimed, PARTS_PER_TRANSACTION, PartsAdded, Want};
use gridpost_ledger::{Message, NewPart, Result, Splitting, StorageError, keys};
use gridpost_runtime::ports::Blob;
use gridpost_runtime::settings::Settings;
use gridpost_runtime::{Invocation, as_payload};
use gridpost_xml::Document;

use crate::unaccepted::enter_unaccepted;

const PARALLEL_WRITES: usize = 16;

pub(crate) async fn carry_out(
    invocation: &Invocation<'_>,
    claimed: &Claimed,
    original: &Message,
    splitting: &Splitting,
    payload: Blob,
) -> Result<()> {
    let unreadable = |problem| StorageError::unreadable("the payload", problem);
    let config = invocation.config();
    let data = &invocation.services.data;
    let plan = invocation.services.plan(&splitting.plan_key).await?;
    let deciding = Settings::load(&invocation.store, splitting.config_version).await?;
    let document = Document::extract(as_payload(&payload, original.wrapper())).map_err(unreadable)?;
    drop(payload);
    let tree = document.parse().map_err(unreadable)?;
    let parts = Parts::of(&deciding.config, original, &plan, &tree).map_err(unreadable)?;

    let remaining = Vec::from_iter(plan.parts.iter().enumerate().skip(splitting.parts_made));
    for (number, batch) in remaining.chunks(PARTS_PER_TRANSACTION).enumerate() {
        if number > 0 && !invocation.has_time_for_more() {
            return invocation.store.apply(|transaction| commands::give_back(transaction, claimed, Want::Time)).await;
        }
        let stored = futures::stream::iter(batch).map(async |(index, planned)| {
            let WrittenPart { part, bytes } = parts.write(*index, planned).map_err(unreadable)?;
            let payload = Blob::new(bytes, "application/xml");
            if part.rejection.is_some() {
                enter_unaccepted(invocation, &original.part(&part), &payload, &part.datasources).await?;
            }
            data.create(&keys::part(planned.message_id), payload).await.map(|_| part)
        });
        let stored: Vec<NewPart> = stored.buffered(PARALLEL_WRITES).try_collect().await?;
        if invocation.admit_parts(claimed, &stored).await? == PartsAdded::ClaimLost {
            return Ok(());
        }
    }
    invocation.store.apply(|transaction| commands::finish_split(transaction, config, claimed)).await
}
