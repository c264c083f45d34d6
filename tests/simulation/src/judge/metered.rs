//! What became of each document with readings, as far as senders, receivers and operators can tell.

use std::collections::BTreeSet;

use gridpost_domain::Code;
use gridpost_ledger::Happened;
use gridpost_pipeline::audit::AuditItem;
use jiff::Timestamp;

use crate::books::{Booking, Slot, bookings_in};
use crate::features::MeterSetting;
use crate::story::{Act, Deed, Sent};
use crate::twin::{ReceiverCall, State, first_landings};
use crate::{between, meters};

/// One sending. Copies have the same value.
pub(super) struct Sending<'a> {
    pub sent: &'a Sent,
    pub key: &'a str,
    pub version: u32,
    pub bookings: Vec<Booking>,
    /// The code under which the audit admits that it was not taken as a whole.
    pub turned_down: Option<Code>,
    pub is_replayed: bool,
    /// Gridpost had it by then.
    arrived_by: Timestamp,
}

/// A call that a receiver took, and did not know yet.
pub(super) struct Landing<'a> {
    pub call: &'a ReceiverCall,
    pub bookings: Vec<Booking>,
}

pub(super) struct Metered<'a> {
    pub state: &'a State,
    pub setting: MeterSetting,
    pub sendings: Vec<Sending<'a>>,
    pub landings: Vec<Landing<'a>>,
    /// In a message that an operator cancelled, or in a part that was rejected for an unknown point.
    pub given_up: BTreeSet<Booking>,
}

impl<'a> Metered<'a> {
    pub fn read(state: &'a State, setting: MeterSetting, audit: &[AuditItem]) -> Self {
        let documents = state.story.documents.iter().filter(|sent| sent.root() == meters::TYPE);
        let sendings: Vec<Sending<'_>> = documents.map(|sent| Sending::read(state, sent, audit)).collect();
        let landing = |call: &'a ReceiverCall| Landing { call, bookings: bookings_in(&call.text()) };
        let landings = first_landings(state, meters::TYPE).into_iter().map(landing).collect();
        let mut given_up = BTreeSet::new();
        for act in
            state.story.acts.iter().filter(|act| matches!(act.deed, Deed::Cancelled { .. } | Deed::CancelledItsArchive))
        {
            if act.payload.contains("<Metered ") {
                given_up.extend(bookings_in(&act.payload));
            } else if let Some(sent) = state.story.documents.iter().find(|sent| sent.id == act.of) {
                given_up.extend(bookings_in(if sent.root() == meters::TYPE { &sent.text } else { "" }));
            }
        }
        for item in audit.iter().filter(|item| item.part_of.is_some()) {
            if matches!(&item.event.happened, Happened::Rejected(problem) if problem.code == Code::UnknownDatasource) {
                let part = &state.data[&gridpost_ledger::keys::part(item.message_id)];
                given_up.extend(bookings_in(&String::from_utf8_lossy(&part.bytes)));
                // Nothing shows any more which readings it had.
                if part.marks.erasure.is_some() {
                    let sent = sendings.iter().flat_map(|sending| &sending.bookings);
                    given_up.extend(sent.filter(|booking| state.story.may_be_erased(&booking.slot)).cloned());
                }
            }
        }
        Self { state, setting, sendings, landings, given_up }
    }

    pub fn has_landed(&self, booking: &Booking) -> bool {
        self.landings.iter().any(|landing| landing.bookings.contains(booking))
    }

    /// Whether nobody sent it, a rule forbids it, or it was another's when it went.
    pub fn is_astray(&self, call: &ReceiverCall, booking: &Booking) -> bool {
        let is_sent = self.sendings.iter().any(|sending| sending.bookings.contains(booking));
        let mut eras = self.state.story.eras_between(self.state.lives[call.life].began_at, call.at);
        let Slot { point, start, .. } = &booking.slot;
        let is_its_own = eras.any(|era| era.holder_at(point, *start).is_none_or(|holder| holder == call.namespace()));
        !is_sent || booking.is_broken || !is_its_own
    }

    /// Whether the promises cover this reading of this sending.
    pub fn counts(&self, sending: &Sending<'_>, booking: &Booking) -> bool {
        sending.turned_down.is_none() && !booking.is_broken && !self.given_up.contains(booking)
    }

    pub fn final_owner(&self, slot: &Slot) -> &str {
        self.state.story.eras.last().unwrap().holder_at(&slot.point, slot.start).unwrap()
    }

    /// Whether one namespace has had the point in that hour throughout the storm.
    pub fn is_settled(&self, slot: &Slot) -> bool {
        let owner = Some(self.final_owner(slot));
        self.state.story.eras[1..].iter().all(|era| era.holder_at(&slot.point, slot.start) == owner)
    }

    /// Whether no clock's error and no race could have made it otherwise.
    pub fn arrived_before(&self, one: &Sending<'_>, other: &Sending<'_>) -> bool {
        if one.sent.is_from_hub() && other.sent.is_from_hub() {
            return one.sent.serial < other.sent.serial;
        }
        one.arrived_by + 2 * self.state.skew < other.sent.at
    }
}

impl<'a> Sending<'a> {
    fn read(state: &State, sent: &'a Sent, audit: &[AuditItem]) -> Self {
        let mut own_items = audit.iter().filter(|item| item.message_id == sent.id);
        let turned_down = own_items.find_map(|item| match &item.event.happened {
            Happened::Rejected(problem) => Some(problem.code),
            Happened::Duplicate { .. } => Some(Code::Duplicate),
            Happened::Superseded { .. } => Some(Code::Superseded),
            _ => None,
        });
        let first_get = state.gets.iter().find(|get| get.message_id == sent.id).map(|get| get.at);
        let is_its_replay = |act: &Act| act.of == sent.id && matches!(act.deed, Deed::Replayed { .. });
        Self {
            sent,
            key: between(&sent.text, "key='", "'").unwrap(),
            version: between(&sent.text, "version='", "'").unwrap().parse().unwrap(),
            bookings: bookings_in(&sent.text),
            turned_down,
            is_replayed: state.story.acts.iter().any(is_its_replay),
            arrived_by: first_get.or(sent.answered_at).unwrap_or(Timestamp::MAX - state.skew * 2),
        }
    }

    pub fn value(&self) -> u32 {
        self.bookings[0].value
    }
}
