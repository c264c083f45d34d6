//! A delivery to an interface that collects: the message goes into the file that is open, or opens one.

use std::collections::BTreeSet;

use gridpost_domain::limits::MAX_MESSAGES_IN_A_FILE;
use gridpost_domain::{MessageTypeName, Pair};
use jiff::Timestamp;

use super::claim::{Claimed, Held};
use super::report::note_taken;
use crate::collected_file::{CollectedFile, Membership, WrittenFile};
use crate::collecting::{Member, MemberEntry, OpenFile, Tray};
use crate::event::Happened;
use crate::message::Message;
use crate::moves::send_out;
use crate::phase::{Outbound, Phase, Task, Via};
use crate::transaction::{Applied, Transaction};
use crate::work::{Park, Tally};

/// What a message's history gives as the receiver's reply.
pub const COLLECTED: &str = "collected";

pub struct Collecting<'a> {
    pub member: &'a Member,
    /// Its own, or for a withdrawal all that are routed to the interface.
    pub types: BTreeSet<&'a MessageTypeName>,
    /// For a file that is opened now.
    pub next_cutoff: &'a dyn Fn(Timestamp) -> Timestamp,
    pub most_readings: usize,
    pub sequence_offset: u64,
}

pub fn collect(transaction: &mut Transaction, claimed: &Claimed, collecting: &Collecting<'_>) -> Applied<()> {
    let Some(Held { mut message, task: Task::Send(_, outbound), work }) = claimed.held(transaction)? else {
        return Ok(());
    };
    let mut tray = Tray::read(transaction, message.namespace(), &outbound.pair)?;
    let mut types = BTreeSet::from_iter(collecting.types.iter().copied().cloned());
    if message.is_withdrawal() {
        types.extend(tray.open.keys().cloned());
    }
    let mut files = Vec::new();
    for message_type in types {
        let has_room = |open: &OpenFile| {
            transaction.now < open.file.due_at
                && open.messages < MAX_MESSAGES_IN_A_FILE
                && open.readings + collecting.member.readings <= collecting.most_readings
        };
        let mut open = match tray.open.remove(&message_type).flatten().filter(has_room) {
            Some(open) => open,
            None => open_file(transaction, &message, &outbound.pair, &message_type, collecting)?,
        };
        let membership = Membership { file: open.file.clone(), position: open.messages };
        transaction.overwrite(&MemberEntry::new(&membership, collecting.member.clone()));
        files.push(membership);
        open.messages += 1;
        open.readings += collecting.member.readings;
        tray.open.insert(message_type, Some(open));
    }
    transaction.put(&tray);
    message.note(transaction.now, Happened::Collected { files });
    note_taken(transaction, &mut message, outbound, work.tally, COLLECTED)?;
    transaction.save(&message);
    Ok(())
}

fn open_file(
    transaction: &mut Transaction,
    first: &Message,
    pair: &Pair,
    message_type: &MessageTypeName,
    collecting: &Collecting<'_>,
) -> Applied<OpenFile> {
    let now = transaction.now;
    // After a restore, the same message may open a file with other content.
    let file_id = first.id.sequel(&format!("file of {message_type} {}", transaction.random));
    let due_at = (collecting.next_cutoff)(now);
    let mut file = CollectedFile { file_id, message_type: message_type.clone(), due_at, number: 0 };
    let mut message = Message::collecting(first, pair, &file, now);
    let outbound = Outbound { pair: pair.clone(), via: Via::ReceiverQueue };
    send_out(transaction, &mut message, None, outbound.clone())?;
    file.number = collecting.sequence_offset + message.sequence().unwrap_or_default();
    let place = message.place().cloned();
    let phase = match message.phase {
        Phase::Active(..) => {
            let park = Park { tally: Tally::default(), problem: file.reason_to_wait(), not_before: file.goes_at() };
            Phase::Parked(place, outbound, park)
        }
        behind => behind,
    };
    transaction.save(&Message { phase, ..Message::collecting(first, pair, &file, now) });
    Ok(OpenFile { file, messages: 0, readings: 0 })
}

/// In the transaction that reports the file as delivered.
pub fn note_written(transaction: &mut Transaction, claimed: &Claimed, written: &WrittenFile) -> Applied<()> {
    if let Some(Held { mut message, .. }) = claimed.held(transaction)? {
        message.note(transaction.now, Happened::Written(written.clone()));
        transaction.save(&message);
    }
    Ok(())
}

/// For `recover`. The owners may have changed in the time that is lost, so the member counts as unchecked.
pub fn collect_again(transaction: &mut Transaction, message: &Message, membership: &Membership) -> Applied<()> {
    transaction.overwrite(&MemberEntry::new(membership, Member::of(message, 0, 0)));
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::*;

    #[test]
    fn a_message_that_does_not_fit_opens_a_further_file_for_the_same_time() {
        let mut ledger = TestLedger::default();
        let due_at = ledger.now + LEASE * 60;
        let places = ["first", "second", "third"].map(|hub_id| {
            let id = ledger.routed(hub_id, EO);
            let claimed = ledger.claim(id).unwrap();
            let collecting = Collecting {
                member: &Member::of(&claimed.message, 40, 0),
                types: BTreeSet::from([claimed.message.message_type()]),
                next_cutoff: &|_| due_at,
                most_readings: 100,
                sequence_offset: 0,
            };
            ledger.apply(|transaction, _| collect(transaction, &claimed, &collecting));
            let place = ledger.message(id).history().iter().find_map(|event| match &event.happened {
                Happened::Collected { files } => Some((files[0].file.number, files[0].position, files[0].file.due_at)),
                _ => None,
            });
            place.unwrap()
        });
        assert_eq!(places, [(1, 0, due_at), (1, 1, due_at), (2, 0, due_at)]);
    }
}
