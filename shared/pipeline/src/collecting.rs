//! Puts a message in the file that its interface is collecting.

use std::collections::BTreeSet;

use gridpost_config::{Format, Interface};
use gridpost_domain::limits::{MAX_READINGS_IN_CSV, MAX_READINGS_IN_PARQUET};
use gridpost_domain::{Cutoff, Pair};
use gridpost_ledger::commands::{self, COLLECTED, Claimed, Collecting};
use gridpost_ledger::{Member, Message, Result};
use gridpost_render::{Sources, objection_to_collecting};
use gridpost_runtime::Invocation;
use gridpost_runtime::ports::Reply;

use crate::mapping::Unprepared;
use crate::preparing::{checked_payload, record_of};

/// Looking up a point's owners takes a file about as long as writing this many readings.
const READINGS_FOR_A_POINT: usize = 24;

/// Whatever is wrong with one message fails it here, and not the file with all the others.
pub(crate) async fn member_for(
    invocation: &Invocation<'_>,
    message: &Message,
    interface: &Interface,
) -> Result<Member, Unprepared> {
    checked_payload(invocation, message, interface).await?;
    let sources = Sources { payload: None, record: record_of(invocation, message).await? };
    let record = sources.record().map_err(Unprepared::for_good)?;
    if let Some(objection) = objection_to_collecting(interface, &record) {
        return Err(Unprepared::for_good(objection));
    }
    let readings = record.readings.len().max(READINGS_FOR_A_POINT * record.datasources.len());
    Ok(Member::of(message, readings, invocation.settings.owners_edition))
}

pub(crate) async fn put_in_file(
    invocation: &Invocation<'_>,
    claimed: &Claimed,
    (pair, interface): (&Pair, &Interface),
    cutoff: Cutoff,
    member: &Member,
) -> Result<Reply> {
    let (config, message) = (invocation.config(), &claimed.message);
    let collecting = Collecting {
        member,
        types: if message.is_withdrawal() {
            config.types_routed_to(message.namespace(), pair)
        } else {
            BTreeSet::from([message.message_type()])
        },
        next_cutoff: &|now| cutoff.next_after(now, &config.time_zone()),
        most_readings: if interface.format == Format::Parquet { MAX_READINGS_IN_PARQUET } else { MAX_READINGS_IN_CSV },
        sequence_offset: invocation.settings.sequence_offset,
    };
    invocation.record(|transaction| commands::collect(transaction, claimed, &collecting)).await?;
    Ok(Reply::summarised(COLLECTED.to_owned()))
}
