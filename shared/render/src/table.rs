//! The rows of a file that has the readings of one message or of many.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use gridpost_decide::record::{Record, Withdrawn};
use gridpost_domain::{DatasourceId, MessageId, NamespaceId};
use gridpost_ledger::Rank;
use gridpost_market::{Reading, SeriesLabels};
use jiff::Timestamp;

/// What a reader is left with who takes some messages in turn.
pub struct Table {
    namespace: NamespaceId,
    /// Those of the type's `series_fields`.
    further_columns: BTreeSet<String>,
    messages: Vec<Origin>,
    withdrawals: Vec<Held>,
    by_point: BTreeMap<Option<DatasourceId>, Vec<Held>>,
}

/// The message that a row is from.
pub(crate) struct Origin {
    pub message_id: MessageId,
    pub received_at: Timestamp,
    rank: Rank,
}

struct Held {
    reading: Reading,
    /// Its place in `messages`.
    message: usize,
}

#[derive(Clone, Copy)]
pub(crate) struct Row<'a> {
    /// Of a withdrawal, it has only the point and the time.
    pub reading: &'a Reading,
    pub origin: &'a Origin,
    pub is_withdrawn: bool,
}

impl Table {
    pub fn new(namespace: &NamespaceId, further_columns: BTreeSet<String>) -> Self {
        let (messages, withdrawals, by_point) = Default::default();
        Self { namespace: namespace.clone(), further_columns, messages, withdrawals, by_point }
    }

    /// For the next message, in the order in which they have landed.
    pub fn add(&mut self, record: Record, rank: Rank) {
        let message = self.messages.len();
        self.messages.push(Origin { message_id: record.message_id, received_at: record.received_at, rank });
        for withdrawn in record.withdrawn {
            self.withdraw(withdrawn, message);
        }
        for series in record.readings.chunk_by(|one, next| one.labels == next.labels) {
            // From JSON, each reading has a copy of its own.
            let labels = &series[0].labels;
            self.further_columns.extend(labels.fields.keys().cloned());
            let held =
                |reading: &Reading| Held { reading: Reading { labels: labels.clone(), ..reading.clone() }, message };
            self.by_point.entry(labels.datasource.clone()).or_default().extend(series.iter().map(held));
        }
    }

    fn withdraw(&mut self, Withdrawn { datasource, start, end }: Withdrawn, message: usize) {
        let datasource = Some(datasource);
        if let Some(held) = self.by_point.get_mut(&datasource) {
            held.retain(|Held { reading, .. }| reading.end <= start || end <= reading.start);
        }
        let labels = Arc::new(SeriesLabels { datasource, ..SeriesLabels::default() });
        self.withdrawals.push(Held { reading: Reading { labels, start, end, quantity: None, quality: None }, message });
    }

    pub fn points(&self) -> Vec<DatasourceId> {
        self.by_point.keys().flatten().cloned().collect()
    }

    /// Each with the id of its record.
    pub fn readings_of(&self, point: &DatasourceId) -> impl Iterator<Item = (MessageId, &Reading)> {
        let held = self.by_point.get(&Some(point.clone())).into_iter().flatten();
        held.map(|held| (self.messages[held.message].message_id, &held.reading))
    }

    pub fn leave_out(&mut self, point: &DatasourceId, is_unwanted: impl Fn(MessageId, &Reading) -> bool) {
        if let Some(held) = self.by_point.get_mut(&Some(point.clone())) {
            held.retain(|held| !is_unwanted(self.messages[held.message].message_id, &held.reading));
        }
    }

    pub(crate) fn namespace(&self) -> &NamespaceId {
        &self.namespace
    }

    pub(crate) fn further_columns(&self) -> BTreeSet<&String> {
        self.further_columns.iter().collect()
    }

    /// First the withdrawals, which are about earlier files. Then each reading as the newest message has it.
    pub(crate) fn rows(&self) -> impl Iterator<Item = Row<'_>> {
        let row = |is_withdrawn| {
            move |held| {
                let Held { reading, message }: &Held = held;
                Row { reading, origin: &self.messages[*message], is_withdrawn }
            }
        };
        let readings = self.by_point.values().flat_map(|held| self.newest_among(held));
        self.withdrawals.iter().map(row(true)).chain(readings.map(row(false)))
    }

    /// Two series of one message are never taken for each other, however alike they are.
    fn newest_among<'t>(&'t self, held: &'t [Held]) -> Vec<&'t Held> {
        let mut sorted = Vec::from_iter(held);
        sorted.sort_by(|one, other| key_of(&one.reading).cmp(&key_of(&other.reading)));
        let mut newest = Vec::with_capacity(sorted.len());
        for rivals in sorted.chunk_by(|one, next| key_of(&one.reading) == key_of(&next.reading)) {
            let winner = rivals.iter().map(|it| it.message).max_by_key(|it| (&self.messages[*it].rank, *it));
            newest.extend(rivals.iter().filter(|held| Some(held.message) == winner));
        }
        newest
    }
}

/// What a reading is known by. With no point, only its series tells it from another's.
fn key_of(reading: &Reading) -> impl Ord + '_ {
    let SeriesLabels { series, datasource, unit, product, business_type, direction, fields } = &*reading.labels;
    let series = series.as_ref().filter(|_| datasource.is_none());
    (series, product, direction, unit, business_type, fields, reading.start, reading.end)
}
