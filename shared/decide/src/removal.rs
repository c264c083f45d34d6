//! Writes a document again without the readings that are to go, and with all others.

use std::collections::{BTreeMap, BTreeSet};

use gridpost_config::datasources::MAX_ID_BYTES;
use gridpost_domain::{DatasourceId, Interval, Tenure, without_values};
use gridpost_ledger::PointEntry;
use gridpost_market::{Reach, Subject, point_numbers};
use gridpost_xml::{Payload, decode, rewrite_texts};

use crate::classify::calendar_of;
use crate::erasable::{ReadDocument, Reader};
use crate::last_check::mentions_in;

/// In an answer, the elements whose names end so hold no measured value.
const NAMES_OF_IDS: [&str; 9] =
    ["code", "id", "position", "number", "type", "digestvalue", "signaturevalue", "certificate", "token"];

/// What is to go of one point.
#[derive(Debug, Clone, PartialEq)]
pub struct Extent {
    pub time: Tenure,
    /// Never goes. Any other time goes too, if a series cannot be cut where `time` ends.
    pub protected: Tenure,
    /// Whether what has no time goes.
    pub takes_undated: bool,
}

pub type Removal = BTreeMap<DatasourceId, Extent>;

#[derive(Debug, Default, PartialEq)]
pub enum Remains {
    #[default]
    All,
    Some(Vec<u8>),
    Nothing,
}

#[derive(Debug, Default)]
pub struct Cutout {
    pub remains: Remains,
    /// What has gone of each point. That is no time for what had none.
    pub gone: BTreeMap<DatasourceId, Tenure>,
    /// Points of which something stays, because it cannot be taken from what must.
    pub inseparable: BTreeSet<DatasourceId>,
}

enum Fate {
    Stays,
    Goes,
    /// To these stretches, each of which is a series of its own.
    IsCut(Tenure),
    IsInseparable,
}

impl Reader<'_> {
    /// `None` for what is no document of a known type.
    pub fn without(self, payload: Payload<'_>, removal: &Removal) -> Option<Cutout> {
        self.read(payload, |document| document.without(removal))
    }
}

impl Cutout {
    /// What cannot be read has no readings for anybody. So it goes whole, if it names a point of which anything goes.
    pub fn of_unreadable(payload: Payload<'_>, removal: &Removal) -> Self {
        let text = text_of(payload);
        let goes = |(point, extent): &(&DatasourceId, &Extent)| {
            (extent.takes_undated || !extent.time.is_never()) && text.contains(point.as_str())
        };
        let gone = BTreeMap::from_iter(removal.iter().filter(goes).map(|(point, _)| (point.clone(), Tenure::NEVER)));
        Self { remains: if gone.is_empty() { Remains::All } else { Remains::Nothing }, gone, ..Self::default() }
    }

    /// Any of these may be a point's id, of whatever form. Others are values, so they are only for looking up.
    pub fn words_in_unreadable(payload: Payload<'_>) -> BTreeSet<DatasourceId> {
        let text = text_of(payload);
        let words = text.split(|it: char| !it.is_alphanumeric() && !"-_".contains(it));
        words
            .filter(|word| word.len() <= MAX_ID_BYTES && word.contains(char::is_alphabetic))
            .map(DatasourceId::from)
            .collect()
    }

    /// The points that such a payload may be about.
    pub fn points_in_unreadable(payload: Payload<'_>) -> BTreeSet<DatasourceId> {
        point_numbers(&text_of(payload)).map(DatasourceId::from).chain([PointEntry::any_point()]).collect()
    }
}

fn text_of(payload: Payload<'_>) -> String {
    decode(payload.bytes, payload.content_type).unwrap_or_else(|_| String::from_utf8_lossy(payload.bytes)).into_owned()
}

impl ReadDocument<'_> {
    fn without(mut self, removal: &Removal) -> Cutout {
        let mut cutout = Cutout::default();
        let mut pieces = Vec::new();
        for (index, series) in self.series.iter().enumerate() {
            let time = Tenure::from_iter(series.times.iter().copied());
            let gone = match self.fate_of(index, series, removal) {
                Fate::Goes => time,
                Fate::IsCut(kept) => {
                    pieces.extend(kept.intervals().iter().map(|window| (index, *window)));
                    time.without(&kept)
                }
                fate => {
                    if matches!(fate, Fate::IsInseparable) {
                        cutout.inseparable.extend(series.datasources.iter().cloned());
                    }
                    pieces.push((index, Interval::ALWAYS));
                    continue;
                }
            };
            for point in &series.datasources {
                let all = cutout.gone.entry(point.clone()).or_insert(Tenure::NEVER);
                *all = all.with(&gone);
            }
        }
        if cutout.gone.is_empty() {
            return cutout;
        }
        if pieces.is_empty() {
            return Cutout { remains: Remains::Nothing, ..cutout };
        }
        match self.write(pieces, &cutout.gone) {
            Some(text) => Cutout { remains: Remains::Some(text.into_bytes()), ..cutout },
            None => {
                Cutout { inseparable: cutout.gone.into_keys().chain(cutout.inseparable).collect(), ..Cutout::default() }
            }
        }
    }

    fn fate_of(&self, index: usize, series: &Subject, removal: &Removal) -> Fate {
        let extents = Vec::from_iter(series.datasources.iter().filter_map(|point| removal.get(point)));
        let has_only_such_points = extents.len() == series.datasources.len();
        if series.times.is_empty() {
            return match extents.iter().filter(|extent| extent.takes_undated).count() {
                0 => Fate::Stays,
                count if count == series.datasources.len() => Fate::Goes,
                _ => Fate::IsInseparable,
            };
        }
        let time = Tenure::from_iter(series.times.iter().copied());
        let meets = |other: &Tenure| self.aligned(other).overlap(&time).is_some();
        let Some(first) = extents.iter().find(|extent| meets(&extent.time)) else { return Fate::Stays };
        let going = self.aligned(&first.time);
        let kept = Tenure::default().without(&going);
        let are_alike = has_only_such_points && extents.iter().all(|extent| extent.time == first.time);
        let can_be_cut =
            |window: &Interval| self.excerpts.as_ref().is_some_and(|it| it.has_piece(index, *window).is_ok());
        if are_alike && time.without(&going).is_never() {
            Fate::Goes
        } else if are_alike && kept.intervals().iter().all(can_be_cut) {
            Fate::IsCut(kept)
        } else if has_only_such_points && !extents.iter().any(|extent| meets(&extent.protected)) {
            Fate::Goes
        } else {
            Fate::IsInseparable
        }
    }

    /// A gas day begins hours after its date.
    fn aligned(&self, time: &Tenure) -> Tenure {
        calendar_of(self.found).map_or(time.clone(), |calendar| calendar.align(time.clone(), &self.config.time_zone()))
    }

    /// A total outside the series would give away what has gone, and so goes too. `None` if it cannot.
    fn write(&mut self, pieces: Vec<(usize, Interval)>, gone: &BTreeMap<DatasourceId, Tenure>) -> Option<String> {
        let excerpts = self.excerpts.as_mut()?;
        let points = Vec::from_iter(self.series.iter().flat_map(|series| series.datasources.iter().cloned()));
        let mentions = mentions_in(self.config, self.tree, Some(self.found), self.xpaths, &points);
        let staying = BTreeSet::from_iter(pieces.iter().flat_map(|(index, _)| &self.series[*index].datasources));
        let has_gone = |id: &str| gone.get_key_value(id).is_some_and(|(point, _)| !staying.contains(point));
        excerpts.leave_out(&excerpts.what_to_leave_out(&mentions, &has_gone, Reach::Narrow).ok()?);
        excerpts.write(pieces).ok()
    }
}

/// Only its reasons' texts may quote a value. `None` if it is not well-formed.
pub fn acknowledgement_without_values(xml: &str) -> Option<String> {
    rewrite_texts(xml, |name, text| (name == "text").then(|| without_values(text)))
}

/// A hub may quote a value anywhere in its answer. `None` if it is not well-formed.
pub fn answer_without_values(payload: Payload<'_>) -> Option<String> {
    rewrite_texts(&text_of(payload), |name, text| {
        let name = name.to_lowercase();
        let is_id = NAMES_OF_IDS.iter().any(|ending| name.ends_with(ending));
        (!is_id).then(|| without_values(text))
    })
}
