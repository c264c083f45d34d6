//! The reader of collected files, who takes them in the order of their names.

use std::collections::BTreeMap;

use jiff::Timestamp;

use crate::books::{Book, Booking, Slot};
use crate::twin::{ReceiverCall, State};

pub enum Row {
    Reading(Booking),
    Withdrawn { point: String, time: std::ops::Range<Timestamp> },
}

impl ReceiverCall {
    pub fn file_name(&self) -> &str {
        &self.headers["Gridpost-File-Name"]
    }

    /// Of a collected file. No cell of the simulation's needs quotes.
    pub fn rows(&self) -> Vec<Row> {
        let text = self.text();
        let mut lines = text.lines().map(|line| line.split(','));
        let header = lines.next().unwrap();
        let row = |cells| {
            let cell = BTreeMap::<&str, &str>::from_iter(header.clone().zip(cells));
            let (point, start) = (cell["datasource"].to_owned(), cell["start"].parse().unwrap());
            assert_eq!(cell["namespace_id"], self.namespace());
            if cell["withdrawn"] == "true" {
                return Row::Withdrawn { point, time: start..cell["end"].parse().unwrap() };
            }
            let slot = Slot { point, direction: cell["direction"].to_owned(), start };
            Row::Reading(Booking { slot, value: cell["quantity"].parse().unwrap(), is_broken: false })
        };
        lines.map(row).collect()
    }

    pub fn readings(&self) -> Vec<Booking> {
        let reading_in = |row| if let Row::Reading(booking) = row { Some(booking) } else { None };
        self.rows().into_iter().filter_map(reading_in).collect()
    }
}

/// Each as it first landed.
pub fn files_of<'s>(state: &'s State, namespace: &str) -> BTreeMap<&'s str, &'s ReceiverCall> {
    let mut files = BTreeMap::new();
    for call in state.files.iter().filter(|call| call.landed_at.is_some() && call.namespace() == namespace) {
        files.entry(call.file_name()).or_insert(call);
    }
    files
}

pub fn book_of_files(state: &State, namespace: &str) -> Book {
    let mut book = Book::new();
    for row in files_of(state, namespace).into_values().flat_map(ReceiverCall::rows) {
        match row {
            Row::Reading(booking) => drop(book.insert(booking.slot, booking.value)),
            Row::Withdrawn { point, time } => book.retain(|slot, _| slot.point != point || !time.contains(&slot.start)),
        }
    }
    book
}
