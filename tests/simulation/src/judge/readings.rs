//! Every receiver ends on the right value.

use std::cmp::Ordering;
use std::collections::BTreeMap;

use gridpost_domain::{Code, Qos};

use super::metered::{Metered, Sending};
use crate::books::{Book, Booking};
use crate::collected::book_of_files;
use crate::meters::{FILES, TENANTS};
use crate::model_receiver::book_of;
use crate::story::{Act, Deed};

pub(super) fn broken_promises(metered: &Metered<'_>) -> Vec<String> {
    let mut broken = wrong_values(metered, &metered.state.story.readings, "gridpost readings");
    for interface in metered.setting.interfaces() {
        let books = BTreeMap::from(TENANTS.map(|tenant| (tenant, book_of(metered.state, tenant, interface))));
        broken.extend(wrong_values(metered, &books, interface));
    }
    // A file that is cancelled is outside the promise, with all that is in it.
    let is_of_file = |act: &Act| metered.state.messages[&act.of].collected_file().is_some();
    let mut cancellations = metered.state.story.acts.iter().filter(|act| matches!(act.deed, Deed::Cancelled { .. }));
    if metered.setting.collected_every.is_some() && !cancellations.any(is_of_file) {
        let books = BTreeMap::from(TENANTS.map(|tenant| (tenant, book_of_files(metered.state, tenant))));
        broken.extend(wrong_values(metered, &books, FILES));
    }
    broken
}

fn wrong_values(metered: &Metered<'_>, books: &BTreeMap<&str, Book>, place: &str) -> Vec<String> {
    let mut broken = Vec::new();
    for (tenant, book) in books {
        for slot in
            book.keys().filter(|slot| metered.final_owner(slot) != *tenant && !metered.state.story.may_be_erased(slot))
        {
            broken.push(format!("a receiver kept another's reading: {tenant} has {slot:?} at {place}"));
        }
    }
    for sending in &metered.sendings {
        for booking in sending.bookings.iter().filter(|booking| is_promised(metered, sending, booking)) {
            let slot = &booking.slot;
            match books[metered.final_owner(slot)].get(slot) {
                None => broken.push(format!("an owner ended without a reading: {booking:?} at {place}")),
                Some(held) if outranks(metered, sending, *held) => {
                    broken.push(format!("a receiver ended on an old value: {held} for {booking:?} at {place}"));
                }
                Some(_) => {}
            }
        }
    }
    broken
}

/// A delivery that was cancelled is outside the promise, once any receiver has had its value. So is what is erased.
fn is_promised(metered: &Metered<'_>, sending: &Sending<'_>, booking: &Booking) -> bool {
    // A value may have gone into a file, and been left out of that for a newer one.
    let may_have_landed = |other: &Booking| metered.has_landed(other) || metered.setting.collected_every.is_some();
    let was_cut_short = |other: &Booking| other.slot == booking.slot && may_have_landed(other);
    metered.counts(sending, booking)
        && !metered.given_up.iter().any(was_cut_short)
        && !metered.state.story.may_be_erased(&booking.slot)
}

/// Whether the sending is newer than the document with this value, in whichever order gridpost took them.
fn outranks(metered: &Metered<'_>, sending: &Sending<'_>, held: u32) -> bool {
    let old = metered.sendings.iter().find(|other| other.value() == held).unwrap();
    let share_a_key = metered.setting.has_identity && old.key == sending.key;
    let is_covered = match metered.setting.qos {
        Qos::ExactlyOnceInOrder => true,
        Qos::ExactlyOnce => share_a_key,
        Qos::BestEffort => false,
    };
    if held == sending.value() || !is_covered {
        return false;
    }
    // A key counts among what one namespace polled or submitted.
    let mut of_both = metered.sendings.iter().filter(|other| [held, sending.value()].contains(&other.value()));
    if share_a_key && old.version != sending.version {
        return sending.version > old.version && of_both.all(|other| other.sent.namespace == sending.sent.namespace);
    }
    // A document may rank as late as a lower version of it, and as early as a higher one.
    let latest_for_old = placing(metered, old, Ordering::Less);
    let earliest_for_new = placing(metered, sending, Ordering::Greater);
    latest_for_old.iter().all(|one| earliest_for_new.iter().all(|other| metered.arrived_before(one, other)))
}

/// The sendings whose arrival may give this document its rank: its copies, and its versions on one side of it.
fn placing<'m>(metered: &'m Metered<'m>, document: &Sending<'_>, side: Ordering) -> Vec<&'m Sending<'m>> {
    let may_place_it = |other: &&Sending<'_>| {
        let is_version = metered.setting.has_identity && other.key == document.key;
        let is_akin = other.value() == document.value() || is_version && other.version.cmp(&document.version) == side;
        let may_be_accepted =
            other.turned_down.is_none() || other.is_replayed && other.turned_down != Some(Code::Duplicate);
        is_akin && may_be_accepted
    };
    metered.sendings.iter().filter(may_place_it).collect()
}
