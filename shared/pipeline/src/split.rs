//! Carries out the decision to split: each part's payload, then the part, and last the original's end.

use futures::{StreamExt, TryStreamExt};
use gridpost_decide::Parts;
use gridpost_ledger::commands::{self, Claimed, NewPart, PARTS_PER_TRANSACTION, Want};
use gridpost_ledger::{Division, Message, Result, StorageError, keys};
use gridpost_runtime::ports::Blob;
use gridpost_runtime::settings::Settings;
use gridpost_runtime::{Invocation, as_payload};
use gridpost_xml::Document;

use crate::process::enter_unaccepted;

const PARALLEL_WRITES: usize = 16;
/// Past this share of its time, an invocation leaves the remaining parts to the next.
const WORKING_PERCENT: i32 = 60;

pub(crate) async fn carry_out(
    invocation: &Invocation<'_>,
    claimed: &Claimed,
    (original, division): (&Message, &Division),
    payload: Blob,
) -> Result<()> {
    let unreadable = |problem| StorageError::unreadable("the payload", problem);
    let (config, data) = (invocation.config(), &invocation.services.data);
    let plan = invocation.services.plan(&division.plan_key).await?;
    let deciding = Settings::load(&invocation.store, division.config_version).await?;
    let document = Document::extract(as_payload(&payload, original.wrapper())).map_err(unreadable)?;
    drop(payload);
    let tree = document.parse().map_err(unreadable)?;
    let parts = Parts::of(&deciding.config, original, &plan, &tree).map_err(unreadable)?;

    let remaining = Vec::from_iter(plan.parts.iter().enumerate().skip(division.parts_made));
    for (number, batch) in remaining.chunks(PARTS_PER_TRANSACTION).enumerate() {
        if number > 0 && !invocation.is_within(WORKING_PERCENT) {
            return invocation.store.apply(|draft| commands::give_back(draft, claimed, Want::Time)).await;
        }
        let stored = futures::stream::iter(batch).map(async |(index, planned)| {
            let (part, bytes) = parts.write(*index, planned).map_err(unreadable)?;
            let (message, payload) =
                (Message { search_digest: None, ..part.of(original) }, Blob::new(bytes, "application/xml"));
            invocation.store.enter_keys(&message, &part.keys).await?;
            if part.rejection.is_some() {
                enter_unaccepted(invocation, &message, &payload).await?;
            }
            data.create(&keys::part(planned.message_id), payload).await.map(|_| part)
        });
        let stored: Vec<NewPart> = stored.buffered(PARALLEL_WRITES).try_collect().await?;
        if !invocation.store.ringing_all().apply(|draft| commands::add_parts(draft, config, claimed, &stored)).await? {
            return Ok(());
        }
    }
    invocation.store.apply(|draft| commands::finish_split(draft, config, claimed)).await
}
