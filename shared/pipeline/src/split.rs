//! Carries out the decision to split: each part's payload, then the part, and last the original's end.

use futures::{StreamExt, TryStreamExt};
use gridpost_decide::{Parts, WrittenPart};
use gridpost_ledger::commands::{self, Claimed, PARTS_PER_TRANSACTION, PartsAdded, Want};
use gridpost_ledger::{Message, NewPart, Provenance, Result, Splitting, Stamp, StorageError, keys};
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
            let written = parts.write(*index, planned).map_err(unreadable)?;
            store_part(invocation, original, (&splitting.plan_key, splitting.config_version), written).await
        });
        let stored: Vec<NewPart> = stored.buffered(PARALLEL_WRITES).try_collect().await?;
        if invocation.admit_parts(claimed, &stored).await? == PartsAdded::ClaimLost {
            return Ok(());
        }
    }
    invocation.store.apply(|transaction| commands::finish_split(transaction, config, claimed)).await
}

/// `plan` is the key of the plan, and the version of the configuration that made it.
pub async fn store_part(
    invocation: &Invocation<'_>,
    original: &Message,
    (plan_key, config_version): (&str, u64),
    WrittenPart { part, bytes }: WrittenPart,
) -> Result<NewPart> {
    let provenance = Provenance::Part {
        of: original.id(),
        document: original.rank().document,
        plan_key: plan_key.to_owned(),
        queue_name: part.queue_name.clone(),
    };
    let payload =
        Blob::new(bytes, "application/xml").stamped(Stamp { at: invocation.now(), config_version, provenance });
    if part.rejection.is_some() {
        enter_unaccepted(invocation, &original.part(&part), &payload, &part.datasources).await?;
    }
    invocation.services.data.create(&keys::part(original.id().part(part.index)), payload).await?;
    Ok(part)
}
