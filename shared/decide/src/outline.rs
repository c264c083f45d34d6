//! What a document has of each of its points, for the index.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;

use gridpost_config::TypeMatch;
use gridpost_config::datasources::MAX_ID_BYTES;
use gridpost_domain::limits::MAX_POINTS_IN_A_SERIES;
use gridpost_domain::{DatasourceId, MessageId, digest_parts, sha256_hex};
use gridpost_ledger::{Consignment, Outline, PointEntry, Run};
use gridpost_market::{Reading, SeriesLabels, Subjects};
use gridpost_xml::{Tree, XPaths};
use jiff::Timestamp;

use crate::classify::{series_options, subject_paths};
use crate::record::Content;

/// For one point in one message. With more, each set of labels gets one rough run, so that an entry stays small.
const MAX_RUNS: usize = 40;
/// Past this, runs that differ in their labels share one too.
const MAX_LABEL_SETS: usize = 1000;

/// The readings of each point, a period or a series at a time.
pub type ByPoint<'c> = BTreeMap<DatasourceId, Vec<Cow<'c, [Reading]>>>;

pub(crate) fn readings_by_point<'c>(tree: &Tree<'_>, found: TypeMatch<'_>, content: &'c Content) -> ByPoint<'c> {
    let known = content.datasources.iter().filter(|id| id.len() <= MAX_ID_BYTES);
    let mut by_point = ByPoint::from_iter(known.map(|id| (id.clone(), Vec::new())));
    for series in content.readings.chunk_by(|one, next| Arc::ptr_eq(&one.labels, &next.labels)) {
        let point = match content.datasources.as_slice() {
            [only] => Some(only),
            _ => series[0].labels.datasource.as_ref(),
        };
        match point.and_then(|point| by_point.get_mut(point)) {
            Some(own) => own.push(Cow::Borrowed(series)),
            None => return by_position(tree, found, by_point),
        }
    }
    by_point
}

/// For series that do not name their point as their format does. They are about the datasources that stand with them.
fn by_position<'c>(tree: &Tree<'_>, found: TypeMatch<'_>, mut by_point: ByPoint<'c>) -> ByPoint<'c> {
    for readings in by_point.values_mut() {
        readings.clear();
    }
    let xpaths = &XPaths::new(&found.version.xml_namespaces);
    let (Some(paths), Ok(Some(options))) = (subject_paths(found, xpaths), series_options(found)) else {
        return by_point;
    };
    let Ok(subjects) = Subjects::read(tree, &paths) else { return by_point };
    for (points, readings) in subjects.readings(&options, &found.version.series, xpaths).unwrap_or_default() {
        for point in points.iter().take(MAX_POINTS_IN_A_SERIES) {
            if let Some(own) = by_point.get_mut(point) {
                own.push(Cow::Owned(readings.clone()));
            }
        }
    }
    by_point
}

pub(crate) fn outlines_of(tree: &Tree<'_>, found: TypeMatch<'_>, content: &Content) -> Vec<Outline> {
    let has_identity = found.version.identity.is_some();
    let fingerprint = (has_identity && content.readings.is_empty()).then(|| short_digest(&[&tree.fingerprint()]));
    let outline = |(point, all): (DatasourceId, Vec<Cow<'_, [Reading]>>)| {
        let values = if has_identity { fingerprint.clone().or_else(|| Some(digest_of_values(&all))) } else { None };
        Outline { point, runs: runs_of(&all), values }
    };
    readings_by_point(tree, found, content).into_iter().map(outline).collect()
}

fn short_digest(parts: &[&str]) -> String {
    digest_parts(parts)[..12].to_owned()
}

/// All that a reading is known by, but for its type, point and interval.
pub fn digest_of_labels(labels: &SeriesLabels) -> String {
    let fixed = [&labels.product, &labels.direction, &labels.unit, &labels.business_type];
    let mut parts = Vec::from_iter(fixed.map(|label| label.as_deref().unwrap_or_default()));
    for (name, value) in &labels.fields {
        parts.extend(value.iter().flat_map(|value| [name.as_str(), value]));
    }
    short_digest(&parts)
}

fn digest_of_values(all: &[Cow<'_, [Reading]>]) -> String {
    let mut bytes = Vec::new();
    for readings in all.iter().filter(|readings| !readings.is_empty()) {
        bytes.extend(digest_of_labels(&readings[0].labels).bytes());
        for Reading { start, end, quantity, quality, .. } in readings.iter() {
            bytes.extend([start, end].into_iter().flat_map(|time| time.as_second().to_be_bytes()));
            for text in [quantity, quality] {
                bytes.extend(text.as_deref().unwrap_or_default().bytes().chain([0]));
            }
        }
    }
    sha256_hex(&bytes)[..16].to_owned()
}

fn runs_of(all: &[Cow<'_, [Reading]>]) -> Vec<Run> {
    let length = |reading: &Reading| reading.end.duration_since(reading.start);
    let mut runs = Vec::new();
    for readings in all.iter().filter(|readings| !readings.is_empty()) {
        let labels = digest_of_labels(&readings[0].labels);
        for even in readings.chunk_by(|one, next| one.end == next.start && length(one) == length(next)) {
            let end = even[even.len() - 1].end;
            runs.push(Run {
                labels: labels.clone(),
                start: even[0].start,
                end,
                readings: even.len() as u32,
                is_rough: false,
            });
        }
    }
    runs.sort_by(|one, other| (&one.labels, one.start).cmp(&(&other.labels, other.start)));
    join(&mut runs, |earlier, later| earlier.end == later.start && earlier.replaces(later));
    if runs.len() > MAX_RUNS {
        for run in &mut runs {
            run.is_rough = true;
        }
        join(&mut runs, |earlier, later| earlier.labels == later.labels);
    }
    if runs.len() > MAX_LABEL_SETS {
        join(&mut runs, |_, _| true);
        runs[0].labels = Run::ANY_LABELS.to_owned();
    }
    runs
}

fn join(runs: &mut Vec<Run>, belong_together: impl Fn(&Run, &Run) -> bool) {
    runs.dedup_by(|later, earlier| {
        let is_joined = belong_together(earlier, later);
        if is_joined {
            earlier.start = earlier.start.min(later.start);
            earlier.end = earlier.end.max(later.end);
            earlier.readings += later.readings;
        }
        is_joined
    });
}

/// The entries of an accepted message.
pub fn entries_of(
    id: MessageId,
    received_at: Timestamp,
    consignment: &Consignment,
    mut outlines: Vec<Outline>,
) -> Vec<PointEntry> {
    if let Some(key) = &consignment.rank.key
        && outlines.iter().all(|outline| outline.runs.is_empty())
    {
        let start = Timestamp::UNIX_EPOCH;
        let end = Timestamp::constant(1, 0);
        let runs = vec![Run { labels: String::new(), start, end, readings: 1, is_rough: false }];
        let of_key = |datasource: &str, values| Outline {
            point: PointEntry::point_of_key(key, datasource),
            runs: runs.clone(),
            values,
        };
        let of_keys = Vec::from_iter(outlines.iter().map(|outline| of_key(&outline.point, outline.values.clone())));
        outlines.extend(if of_keys.is_empty() { vec![of_key("", None)] } else { of_keys });
    }
    outlines.into_iter().map(|outline| PointEntry::routed(outline, id, received_at, consignment.clone())).collect()
}
