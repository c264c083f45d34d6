//! What senders and operators did. With what the peers saw, it is all that the judge goes by.

use std::collections::{BTreeMap, BTreeSet};

use gridpost_config::Compiled;
use gridpost_domain::{DatasourceId, MessageId, NamespaceId, Pair, Qos, Tenure};
use gridpost_operator::Erasure;
use jiff::Timestamp;

use crate::between;
use crate::books::{Book, Slot};
use crate::features::Features;

#[derive(Default)]
pub struct Story {
    pub features: Features,
    /// By serial number, which is the order in which they were sent.
    pub documents: Vec<Sent>,
    pub eras: Vec<Era>,
    pub acts: Vec<Act>,
    /// Each that was begun.
    pub erasures: Vec<Erasure>,
    /// What happened between these two moments was in no table and no audit after a restore.
    pub forgotten: Option<(Timestamp, Timestamp)>,
    /// What `gridpost readings` gave each tenant in the end.
    pub readings: BTreeMap<&'static str, Book>,
}

#[derive(Debug, Clone)]
pub struct Sent {
    pub serial: usize,
    /// As `gridpost messages` or a receipt gives it.
    pub id: MessageId,
    /// The message that it came zipped in.
    pub archive: Option<MessageId>,
    pub source: Source,
    /// Who polled or submitted it.
    pub namespace: &'static str,
    pub text: String,
    pub at: Timestamp,
    /// When a submitter got its first response.
    pub answered_at: Option<Timestamp>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Source {
    Hub {
        mailbox: String,
    },
    Folder,
    /// With each response that the submitter got.
    Submitter(Vec<Response>),
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Response {
    Taken,
    /// What the receiver said to a best-effort call.
    Reply(String),
    Refused(String),
}

/// One published configuration.
pub struct Era {
    /// When `apply` reported that the next one is in force.
    pub until: Option<Timestamp>,
    pub datasources: BTreeMap<NamespaceId, BTreeSet<DatasourceId>>,
    pub dates: BTreeMap<NamespaceId, BTreeMap<DatasourceId, Tenure>>,
    pub pairs: Vec<Pair>,
    pub max_attempts: u32,
    pub has_pause: bool,
    pub has_second_version: bool,
    pub has_both_connections: bool,
    pub stores_records: bool,
}

/// Something that an operator did, and was told was done.
#[derive(Debug, Clone)]
pub struct Act {
    pub at: Timestamp,
    /// An original or a replay, never a branch.
    pub of: MessageId,
    /// Where the message was going, if it had been routed.
    pub pair: Option<Pair>,
    pub deed: Deed,
    /// The text of its payload, as `show --payload` gives it.
    pub payload: String,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Deed {
    Retried,
    Settled(NamespaceId),
    Cancelled {
        reject: bool,
    },
    /// Before this document was unpacked from it.
    CancelledItsArchive,
    GaveUpAcknowledgement,
    Replayed {
        as_id: MessageId,
        to: Option<Pair>,
    },
}

impl Sent {
    pub fn root(&self) -> &str {
        self.text[1..].split([' ', '>']).next().unwrap()
    }

    pub fn qos(&self) -> Qos {
        match self.root() {
            "Quick" => Qos::BestEffort,
            "Plain" => Qos::ExactlyOnce,
            _ => Qos::ExactlyOnceInOrder,
        }
    }

    pub fn points(&self) -> Vec<&str> {
        self.text.split("<datasource>").skip(1).map(|rest| rest.split_once('<').unwrap().0).collect()
    }

    pub fn queue(&self) -> &str {
        between(&self.text, "<queue>", "<").unwrap()
    }

    pub fn is_valid(&self) -> bool {
        !self.text.contains("invalid")
    }

    /// Or from a folder.
    pub fn is_from_hub(&self) -> bool {
        !matches!(self.source, Source::Submitter(_))
    }

    pub fn is_to_be_acknowledged(&self) -> bool {
        matches!(self.source, Source::Hub { .. })
    }
}

impl Era {
    pub(crate) fn of(Compiled { config, datasources, dates, .. }: &Compiled) -> Self {
        Self {
            until: None,
            datasources: datasources.clone(),
            dates: dates.clone(),
            pairs: config.pairs().collect(),
            max_attempts: config.receivers.values().map(|it| it.retry.max_attempts).min().unwrap(),
            has_pause: config.receivers.values().any(|it| !it.enabled),
            has_second_version: config.config_sets["notes"].message_types["Ordered"].versions.len() > 1,
            has_both_connections: config.connections.contains_key("second"),
            stores_records: config
                .config_sets
                .values()
                .flat_map(|it| it.message_types.values())
                .all(|it| it.store_record),
        }
    }

    fn has(&self, namespace: &str, point: &str) -> bool {
        self.datasources.get(namespace).is_some_and(|points| points.contains(point))
    }

    pub fn holder_at(&self, point: &str, time: Timestamp) -> Option<&str> {
        let is_dated_out = |name: &str| {
            let tenure = self.dates.get(name).and_then(|dates| dates.get(point));
            tenure.is_some_and(|tenure| tenure.at(time).is_none())
        };
        self.datasources.keys().map(NamespaceId::as_str).find(|name| self.has(name, point) && !is_dated_out(name))
    }

    /// Whether the namespace can be given the document with no point in it that only another has.
    pub fn is_harmless_for(&self, namespace: &str, document: &Sent) -> bool {
        let is_harmless = |point| self.has(namespace, point) || !["a", "b", "c"].iter().any(|it| self.has(it, point));
        document.points().into_iter().all(is_harmless)
    }

    /// `docs/ownership.md`, for the fixture: only what `a` polls falls back, to `b`.
    pub fn owner_of(&self, document: &Sent) -> Option<&'static str> {
        let own = document.points().iter().filter(|point| self.has(document.namespace, point)).count();
        let falls_back = own == 0 && document.namespace == "a" && document.is_from_hub();
        if own == document.points().len() {
            Some(document.namespace)
        } else {
            (falls_back && self.is_harmless_for("b", document)).then_some("b")
        }
    }
}

impl Story {
    /// The configurations that a document may be handled under: none that had ended when it was sent.
    pub fn eras_of(&self, document: &Sent) -> impl Iterator<Item = &Era> {
        self.eras.iter().filter(|era| era.until.is_none_or(|until| until >= document.at))
    }

    /// Those that were in force at some moment between these two.
    pub fn eras_between(&self, from: Timestamp, to: Timestamp) -> impl Iterator<Item = &Era> {
        let begun = self.eras.partition_point(|era| era.until.is_some_and(|until| until <= to)) + 1;
        // An `apply` takes effect a moment before it reports that.
        self.eras.iter().take(begun + 1).filter(move |era| era.until.is_none_or(|until| until >= from))
    }

    /// Whether one of its points has had different owners since it was sent.
    pub fn has_moved(&self, document: &Sent) -> bool {
        let owners = |era: &Era, point: &str| ["a", "b", "c"].map(|namespace| era.has(namespace, point));
        let differs = |point: &str| BTreeSet::from_iter(self.eras_of(document).map(|it| owners(it, point))).len() > 1;
        document.points().into_iter().any(differs)
    }

    /// When the configuration that stays came into force.
    pub fn last_change(&self) -> Option<Timestamp> {
        self.eras.iter().rev().find_map(|era| era.until)
    }

    pub fn is_forgotten(&self, at: Timestamp) -> bool {
        self.forgotten.is_some_and(|(from, to)| (from..=to).contains(&at))
    }

    pub fn may_be_erased(&self, slot: &Slot) -> bool {
        self.erasures.iter().any(|erasure| slot.is_asked_for_by(erasure))
    }

    pub fn stores_records(&self) -> bool {
        self.eras.iter().all(|era| era.stores_records)
    }

    /// The pairs that its routes name.
    pub fn pairs_of(&self, document: &Sent) -> BTreeSet<&Pair> {
        let letters = between(&document.text, "<to>", "<").unwrap();
        let pairs = self.eras.iter().flat_map(|era| &era.pairs);
        pairs.filter(|pair| letters.contains(&pair.interface.as_str()[..1])).collect()
    }

    pub fn is_routable(&self, document: &Sent) -> bool {
        let pairs = self.pairs_of(document).len();
        pairs == 1 || pairs > 1 && document.qos() != Qos::BestEffort
    }
}
