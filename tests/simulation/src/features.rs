//! What a seed switches on.

use fastrand::Rng;
use gridpost_config::{ProtocolName, SplitBy};
use gridpost_domain::{OnUnknownDatasource, Qos};

use crate::chance::pick;

#[derive(Debug, Clone, Copy, Default)]
pub struct Features {
    /// Documents with no readings, in every QoS. Nearly all that can go wrong at a hub goes wrong with these.
    pub notes: Option<Notes>,
    /// Copies and versions of a note, in this QoS.
    pub versions: Option<Qos>,
    pub meters: Option<MeterSetting>,
    pub sending: Option<ExchangeSetting>,
    /// The table is put back to a moment of the storm.
    pub has_restore: bool,
    /// Readings are erased during the storm, and after it.
    pub has_erasures: bool,
    /// Notes and readings for `a` then come as files.
    pub folder: Option<FolderSetting>,
    /// Some of them come zipped.
    pub has_archives: bool,
    /// Of the receiver `one`.
    pub terms: ReceiverTerms,
}

#[derive(Debug, Clone, Copy, Default)]
pub struct ReceiverTerms {
    pub rate: Option<&'static str>,
    /// By its own clock, on which a run begins at 09:00.
    pub closed: &'static [&'static str],
    pub is_one_at_a_time: bool,
}

#[derive(Debug, Clone, Copy)]
pub struct FolderSetting {
    pub is_sftp: bool,
    pub has_markers: bool,
    pub after: Afterwards,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Afterwards {
    Delete,
    Move,
    Keep,
}

#[derive(Debug, Clone, Copy)]
pub struct Notes {
    /// Some go to more pairs than one transaction makes branches for.
    pub is_wide: bool,
    pub is_crowded: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Queues {
    One,
    ForEachPoint,
    /// Each document names its own.
    AsStated,
}

#[derive(Debug, Clone, Copy)]
pub struct MeterSetting {
    pub qos: Qos,
    pub split: Option<SplitBy>,
    pub queues: Queues,
    pub has_identity: bool,
    /// A series that is marked as broken is rejected.
    pub has_rules: bool,
    pub on_unknown: OnUnknownDatasource,
    /// `a` then takes the points that nobody has.
    pub has_fallback: bool,
    /// They go to `one/y` as JSON, besides `one/x` as XML.
    pub is_branched: bool,
    /// They go to `one/files` too, in a file that is due after this many minutes at most.
    pub collected_every: Option<u32>,
}

#[derive(Debug, Clone, Copy)]
pub struct ExchangeSetting {
    pub protocol: ProtocolName,
    pub accepts_silence: bool,
}

impl Features {
    pub(crate) fn choose(random: &mut Rng) -> Self {
        let notes = Notes { is_wide: random.u8(..50) == 0, is_crowded: random.u16(..150) == 0 };
        let qos = pick(random, &[Qos::ExactlyOnce, Qos::ExactlyOnce, Qos::ExactlyOnceInOrder]);
        let sending = ExchangeSetting {
            protocol: pick(random, &[ProtocolName::MmcHub, ProtocolName::Datahub]),
            accepts_silence: random.bool(),
        };
        let folder = FolderSetting {
            is_sftp: random.bool(),
            has_markers: random.u8(..4) == 0,
            after: pick(random, &[Afterwards::Delete, Afterwards::Move, Afterwards::Keep]),
        };
        let mut features = Self {
            notes: random.bool().then_some(notes),
            versions: (random.u8(..8) == 0).then_some(qos),
            meters: random.bool().then(|| choose_meters(random)),
            sending: (random.u8(..7) == 0).then_some(sending),
            has_restore: random.u8(..4) == 0,
            has_erasures: random.u8(..3) == 0,
            folder: (random.u8(..4) == 0).then_some(folder),
            has_archives: random.u8(..4) == 0,
            terms: if random.u8(..4) == 0 { choose_terms(random) } else { ReceiverTerms::default() },
        };
        if features.meters.is_none() && features.versions.is_none() && features.sending.is_none() {
            features.notes = Some(notes);
        }
        if features.notes.is_some_and(|notes| notes.is_crowded || notes.is_wide) {
            features.terms.rate = features.terms.rate.and(Some("5/s"));
        }
        // Their judge goes by acknowledgements. Readings have versions too.
        if features.versions.is_some() {
            features.folder = None;
        }
        features
    }
}

fn choose_terms(random: &mut Rng) -> ReceiverTerms {
    ReceiverTerms {
        rate: pick(random, &[None, Some("1/s"), Some("5/s"), Some("4/m"), Some("20/m")]),
        closed: pick(random, &[&[], &["09:02-09:03"], &["08:00-09:01", "09:04-09:20"]]),
        is_one_at_a_time: random.u8(..3) == 0,
    }
}

fn choose_meters(random: &mut Rng) -> MeterSetting {
    let ordered = Qos::ExactlyOnceInOrder;
    let qos = pick(random, &[ordered, ordered, ordered, ordered, Qos::ExactlyOnce, Qos::ExactlyOnce, Qos::BestEffort]);
    MeterSetting {
        qos,
        split: pick(random, &[None, Some(SplitBy::Namespace), Some(SplitBy::Namespace), Some(SplitBy::Datasource)]),
        queues: pick(random, &[Queues::One, Queues::ForEachPoint, Queues::AsStated]),
        has_identity: random.u8(..3) > 0,
        has_rules: random.bool(),
        on_unknown: pick(
            random,
            &[OnUnknownDatasource::Error, OnUnknownDatasource::Error, OnUnknownDatasource::Reject],
        ),
        has_fallback: random.u8(..5) == 0,
        is_branched: qos != Qos::BestEffort && random.u8(..3) == 0,
        collected_every: pick(random, &[None, None, None, Some(1), Some(5)]).filter(|_| qos != Qos::BestEffort),
    }
}
