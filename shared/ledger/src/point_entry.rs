//! The index by point. A message has one entry under each of its datasources, which lasts as long as its payload.
//!
//! What must hold:
//! - An entry is written before its message can be delivered, and then the entries around it are read. So of two
//!   messages with one reading, at least one knows of the other.
//! - An entry holds no value. It says where the payload is, and so needs nothing from its message's item.
//! - Neither a stretch of measured time nor one of reception takes reading a point's whole history.
//!
//! For the last, the sort key is a section and the end of the entry's span. Each section bounds what the key leaves out.

use gridpost_domain::{
    DatasourceId, Interval, MessageId, MessageTypeName, NamespaceId, Pair, Qos, QueueName, Tenure, digest_parts,
};
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use crate::item::{Entity, Key, is_default};
use crate::message::Message;
use crate::rank::Rank;
use crate::run::Run;
use crate::tenancy::Choice;

/// The longest span in the first two sections, and how far from its end a timely entry was received.
const WEEK: SignedDuration = SignedDuration::from_hours(8 * 24);
const CLOCK_MARGIN: SignedDuration = SignedDuration::from_hours(1);
const LATE: char = 'l';
const TIMELY: char = 't';
/// Long spans, and what came long before its time. They run backwards, so that the newest adjoin the newest timely ones.
const UNBOUNDED: char = 'u';
/// No datasource begins with a space.
const OF_KEY: &str = " key ";
const LAST_MILLISECOND: i64 = 999_999_999_999_999;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct PointEntry {
    pub point: DatasourceId,
    pub message_id: MessageId,
    pub received_at: Timestamp,
    /// Of its readings. With none, it is the moment of reception.
    pub span: Interval,
    /// `None` for a message that was not accepted, which is entered only to be found.
    #[serde(default, skip_serializing_if = "is_default")]
    pub routed: Option<Routed>,
    /// Set for such a message, so that erasure finds it too.
    #[serde(default, skip_serializing_if = "is_default")]
    pub unaccepted: Option<Whereabouts>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) keep_until: Option<Timestamp>,
}

/// Where a message and its payload lie.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Whereabouts {
    pub namespace: NamespaceId,
    pub polled: NamespaceId,
    /// The message that its document first came as.
    pub document: MessageId,
    pub payload_key: String,
    pub config_version: u64,
}

/// What a namespace was given of one point, in one message.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Routed {
    #[serde(flatten)]
    pub consignment: Consignment,
    pub runs: Vec<Run>,
    /// A digest of its values, if its type has `identity`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub values: Option<String>,
    /// The time that `reassign` has taken from the namespace.
    #[serde(default = "never", skip_serializing_if = "Tenure::is_never")]
    pub lost: Tenure,
    /// The part of that for which no withdrawal has been made yet.
    #[serde(default = "never", skip_serializing_if = "Tenure::is_never")]
    pub untold: Tenure,
    /// For a resend: the message that it was cut from, and to which time.
    #[serde(default, skip_serializing_if = "is_default")]
    pub cut_from: Option<(MessageId, Interval)>,
}

/// What all the entries of one message have in common.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Consignment {
    pub namespace: NamespaceId,
    pub message_type: MessageTypeName,
    pub rank: Rank,
    pub qos: Qos,
    #[serde(default, skip_serializing_if = "is_default")]
    pub queue_name: Option<QueueName>,
    pub pairs: Vec<Pair>,
    pub payload_key: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub wrapper: Option<String>,
    /// The configuration under which its payload can be read again.
    pub config_version: u64,
    #[serde(default, skip_serializing_if = "is_default")]
    pub basis: Basis,
}

/// Why a namespace got a message.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Basis {
    #[default]
    LookedUp,
    Chosen,
    Forced,
}

/// What a document has of one point.
#[derive(Debug, Clone, PartialEq)]
pub struct Outline {
    pub point: DatasourceId,
    pub runs: Vec<Run>,
    pub values: Option<String>,
}

fn never() -> Tenure {
    Tenure::NEVER
}

impl Whereabouts {
    pub fn of(message: &Message) -> Self {
        Self {
            namespace: message.namespace().clone(),
            polled: message.polled().0.clone(),
            document: message.rank().document,
            payload_key: message.payload_key(),
            config_version: message.config_version(),
        }
    }
}

impl Basis {
    pub fn of(message: &Message) -> Self {
        match message.choice() {
            None => Self::LookedUp,
            Some(choice) if choice.is_forced => Self::Forced,
            Some(_) => Self::Chosen,
        }
    }

    pub fn as_choice_of(self, namespace: &NamespaceId) -> Option<Choice> {
        (self != Self::LookedUp).then(|| Choice { namespace: namespace.clone(), is_forced: self == Self::Forced })
    }
}

impl Consignment {
    pub fn of(message: &Message, pairs: Vec<Pair>, config_version: u64) -> Self {
        Self {
            namespace: message.namespace().clone(),
            message_type: message.message_type().clone(),
            rank: message.rank(),
            qos: message.qos(),
            queue_name: message.queue_name().cloned(),
            pairs,
            payload_key: message.payload_key(),
            wrapper: message.wrapper().map(str::to_owned),
            config_version,
            basis: Basis::of(message),
        }
    }

    /// The queue name of a resend or a withdrawal, which is ordered whatever its readings came as.
    pub fn queue_for_sequels(&self) -> QueueName {
        self.queue_name.clone().unwrap_or_else(|| (&self.message_type).into())
    }

    /// Whether the promise says which of the two must land last.
    pub fn competes_with(&self, other: &Self) -> bool {
        let is_covered = match (self.qos, other.qos) {
            (Qos::BestEffort, _) | (_, Qos::BestEffort) => false,
            (Qos::ExactlyOnce, Qos::ExactlyOnce) => self.rank.shares_key_with(&other.rank),
            (Qos::ExactlyOnceInOrder, _) | (_, Qos::ExactlyOnceInOrder) => true,
        };
        is_covered && self.namespace == other.namespace && self.message_type == other.message_type
    }

    /// Whether the promise says that it must land after the other.
    pub fn outranks(&self, other: &Self) -> bool {
        self.competes_with(other) && self.rank > other.rank
    }
}

impl Routed {
    /// The time in which it has readings.
    pub fn time(&self) -> Tenure {
        self.runs.iter().map(Run::span).collect()
    }

    /// What its namespace still has.
    pub fn kept(&self) -> Vec<Run> {
        self.runs.iter().flat_map(|run| run.cut_to(&run.time().without(&self.lost))).collect()
    }

    pub fn meets(&self, other: &Self) -> bool {
        self.runs.iter().any(|own| other.runs.iter().any(|run| own.meets(run)))
    }
}

impl PointEntry {
    /// Stands for the points of a message that were not read, or are too many.
    pub fn any_point() -> DatasourceId {
        DatasourceId::default()
    }

    /// A document with no readings is one value under its business key. This is the point that stands for that.
    pub fn point_of_key(key: &str, datasource: &str) -> DatasourceId {
        format!("{OF_KEY}{}", digest_parts(&[key, datasource])).into()
    }

    pub fn has_runs(&self) -> bool {
        self.routed.as_ref().is_some_and(|routed| !routed.runs.is_empty())
    }

    pub fn is_of_key(&self) -> bool {
        self.point.starts_with(OF_KEY)
    }

    fn unrouted(point: DatasourceId, message_id: MessageId, received_at: Timestamp) -> Self {
        let span = Interval::instant(received_at);
        Self { point, message_id, received_at, span, routed: None, unaccepted: None, keep_until: None }
    }

    /// `measured` is the time of its readings, if it has any that can be read.
    pub fn unaccepted(
        point: DatasourceId,
        (message_id, received_at): (MessageId, Timestamp),
        whereabouts: Whereabouts,
        measured: Option<Interval>,
    ) -> Self {
        let entry = Self::unrouted(point, message_id, received_at);
        Self { span: measured.unwrap_or(entry.span), unaccepted: Some(whereabouts), ..entry }
    }

    /// What is left of it when its payload has readings of its point only within `left`. That is `None` where the
    /// payload no longer has the point, and so is the result.
    pub fn after_erasure(&self, left: Option<&Tenure>) -> Option<Self> {
        let left = left?;
        let mut entry = self.clone();
        if let Some(routed) = entry.routed.as_mut().filter(|routed| !routed.runs.is_empty()) {
            routed.runs = routed.runs.iter().flat_map(|run| run.cut_to(left)).collect();
            routed.values = None;
            entry.span = routed.time().span()?;
        } else if let Some(span) = left.span() {
            entry.span = span;
        }
        Some(entry)
    }

    pub fn whereabouts(&self) -> Option<Whereabouts> {
        let Some(Routed { consignment, .. }) = &self.routed else { return self.unaccepted.clone() };
        Some(Whereabouts {
            namespace: consignment.namespace.clone(),
            polled: consignment.namespace.clone(),
            document: consignment.rank.document,
            payload_key: consignment.payload_key.clone(),
            config_version: consignment.config_version,
        })
    }

    pub fn routed(outline: Outline, message_id: MessageId, received_at: Timestamp, consignment: Consignment) -> Self {
        let Outline { point, runs, values } = outline;
        let routed = Routed { consignment, runs, values, lost: Tenure::NEVER, untold: Tenure::NEVER, cut_from: None };
        let unrouted = Self::unrouted(point, message_id, received_at);
        Self { span: routed.time().span().unwrap_or(unrouted.span), routed: Some(routed), ..unrouted }
    }

    /// The entry of a resend that is cut from this entry's message.
    pub fn cut_for(&self, resend: &Message, consignment: &Consignment, window: Interval) -> Option<Self> {
        let runs = self.routed.as_ref()?.runs.iter().flat_map(|run| run.cut_to(&window.into())).collect();
        let outline = Outline { point: self.point.clone(), runs, values: None };
        let mut entry = Self::routed(outline, resend.id(), resend.received_at(), consignment.clone());
        entry.routed.as_mut()?.cut_from = Some((self.message_id, window));
        Some(entry)
    }

    pub fn partition(point: &DatasourceId) -> String {
        format!("point#{point}")
    }

    pub fn point_in(key: &Key) -> DatasourceId {
        key.partition.split_once('#').unwrap_or_default().1.into()
    }

    /// The sort keys of all entries whose span may overlap this one, as first and last.
    pub fn keys_around(span: Interval, now: Timestamp) -> Vec<(String, String)> {
        let unbounded = (UNBOUNDED.to_string(), format!("{}~", key_in(UNBOUNDED, span.start())));
        if span.start() > now - WEEK + CLOCK_MARGIN {
            return vec![(key_in(TIMELY, span.start()), unbounded.1)];
        }
        let ends = (span.start(), shifted(span.end(), WEEK));
        vec![keys_between(LATE, ends), keys_between(TIMELY, ends), unbounded]
    }

    /// The same for all that may have been received within this time.
    pub fn keys_received(time: Interval) -> Vec<(String, String)> {
        let late = keys_between(LATE, (Timestamp::MIN, time.end()));
        let timely = keys_between(TIMELY, (shifted(time.start(), -WEEK), shifted(time.end(), WEEK)));
        vec![late, timely, (UNBOUNDED.to_string(), format!("{UNBOUNDED}~"))]
    }

    fn section(&self) -> char {
        let delay = self.received_at.duration_since(self.span.end());
        if self.span.end().duration_since(self.span.start()) > WEEK || delay < -WEEK {
            UNBOUNDED
        } else if delay > WEEK {
            LATE
        } else {
            TIMELY
        }
    }
}

fn shifted(time: Timestamp, by: SignedDuration) -> Timestamp {
    time.checked_add(by).unwrap_or(time)
}

fn key_in(section: char, end: Timestamp) -> String {
    let millisecond = end.as_millisecond().max(0);
    format!("{section}{:015}", if section == UNBOUNDED { LAST_MILLISECOND - millisecond } else { millisecond })
}

fn keys_between(section: char, (first_end, last_end): (Timestamp, Timestamp)) -> (String, String) {
    (key_in(section, first_end), format!("{}~", key_in(section, last_end)))
}

impl Entity for PointEntry {
    fn key(&self) -> Key {
        let sort = format!("{}#{}", key_in(self.section(), self.span.end()), self.message_id);
        Key { partition: Self::partition(&self.point), sort }
    }

    fn expires_at(&self) -> Option<Timestamp> {
        self.keep_until
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::*;

    #[test]
    fn every_entry_is_found_by_its_span_and_by_its_reception() {
        let day = |number: i64| Timestamp::UNIX_EPOCH + SignedDuration::from_hours(24 * (1000 + number));
        let id = new_message("m", EO).id;
        let days = [-400, -31, -9, -8, -7, -1, 0, 1, 8, 9, 40];
        let spans = days.iter().flat_map(|start| days.map(|end| Interval::between(day(*start), day(end))));
        let spans = Vec::from_iter(spans.filter(|span| !span.is_empty()));
        for (span, received) in spans.iter().flat_map(|span| [-20, -1, 0].map(|received| (*span, day(received)))) {
            let sort = PointEntry { span, ..PointEntry::unrouted("p".into(), id, received) }.key().sort;
            let is_among =
                |keys: Vec<(String, String)>| keys.iter().any(|(first, last)| (first..=last).contains(&&sort));
            assert!(is_among(PointEntry::keys_received(Interval::instant(received))), "{span} {received}");
            for asked in spans.iter().filter(|asked| asked.overlap(span).is_some()) {
                assert!(is_among(PointEntry::keys_around(*asked, day(0))), "{span} {received} {asked}");
            }
        }
    }
}
