//! Reads a list of datasources and their dates as it comes out of a spreadsheet or SAP.
//!
//! These files decide who sees whose data, so every doubt about one is an error.

mod columns;
mod dates;
mod gaps;
mod ids;
mod layout;
mod printed;
mod unused;

use std::collections::BTreeMap;

use gridpost_domain::limits::MAX_INTERVALS;
use gridpost_domain::{DatasourceId, NamespaceId, Tenure};

use self::columns::Columns;
pub(crate) use self::columns::Entry;
pub use self::dates::{DateConventions, read_date, read_time};
pub use self::gaps::SAY_WHAT_ENDS_MEAN;
use self::ids::is_metering_point;
pub use self::ids::{MAX_ID_BYTES, fault_in, rounding_in};
use self::layout::{IdColumn, delimiter_of, is_heading, locate};
use self::unused::UnusedColumns;
use crate::report::{Location, MAX_FINDINGS, Report};
use crate::sheet::{CLOSE_IT, Fault, OPEN_QUOTE, Row, SAMPLE_ROWS};
use crate::{Finding, sheet};

/// What a file holds. Where it has errors, that is only what could be read.
pub struct DatasourceSheet {
    pub tenures: BTreeMap<NamespaceId, BTreeMap<DatasourceId, Tenure>>,
    pub findings: Vec<Finding>,
}

/// With a `namespace`, every row must be that one's. Without, the file's column `namespace` says whose each row is.
pub fn read(file: &str, bytes: &[u8], namespace: Option<&NamespaceId>, calendar: &DateConventions) -> DatasourceSheet {
    let report = Report::default();
    let entries = read_entries(&report.file(file), bytes, namespace, calendar);
    let mut tenures = BTreeMap::new();
    for own in entries.chunk_by(|left, right| left.namespace == right.namespace) {
        tenures.extend(own[0].namespace.clone().map(|namespace| (namespace, tenures_of(own).collect())));
    }
    DatasourceSheet { tenures, findings: report.into_findings() }
}

/// For the entries of one namespace.
pub(crate) fn tenures_of(entries: &[Entry]) -> impl Iterator<Item = (DatasourceId, Tenure)> {
    entries.chunk_by(|left, right| left.id == right.id).map(|own| {
        let mut tenure = Tenure::NEVER;
        for entry in own {
            tenure.put(entry.valid);
        }
        (own[0].id.clone(), tenure)
    })
}

/// By namespace, id and time, each once.
pub(crate) fn read_entries(
    place: &Location<'_>,
    bytes: &[u8],
    namespace: Option<&NamespaceId>,
    calendar: &DateConventions,
) -> Vec<Entry> {
    let Some(text) = sheet::text_of(bytes, place) else { return Vec::new() };
    let printed = printed::rows(&text);
    let delimiter = delimiter_of(&text);
    let rows = || -> Box<dyn Iterator<Item = Row>> {
        match &printed {
            Some(rows) => Box::new(rows.iter().cloned()),
            None => Box::new(layout::rows(&text, delimiter)),
        }
    };
    let sample: Vec<Row> = rows().take(SAMPLE_ROWS).collect();
    let Some(IdColumn { rows_above: skipped, column: id_column }) = find_ids(&sample, place) else { return Vec::new() };
    let data = || rows().skip(skipped).filter(|row| row.has_open_quote || !is_heading(row.cell(id_column)));
    let mut columns = Columns::find(id_column, &sample, calendar, place);
    if columns.has_dates() {
        for row in data() {
            columns.learn_order(&row);
        }
    }

    let mut entries = Vec::new();
    let mut faults = Vec::new();
    let mut unused = UnusedColumns::default();
    for row in data() {
        match columns.read(&row).and_then(|entry| entry.map(|entry| assigned(entry, namespace)).transpose()) {
            Ok(None) => continue,
            Ok(Some(entry)) => entries.push(entry),
            Err(fault) => faults.push((row.number, fault)),
        }
        if !columns.has_both_dates() {
            for it in (0..row.cells.len()).filter(|column| !columns.is_read(*column)) {
                unused.note(&row, it);
            }
        }
    }
    unused.refuse_dates(sample[..skipped].last(), place);
    faults.extend(cut_short(&entries, &text));
    entries.sort_by(|left, right| left.key().cmp(&right.key()));
    entries.dedup_by(|later, earlier| later.key() == earlier.key());
    let of_one_id = |left: &Entry, right: &Entry| left.id == right.id && left.namespace == right.namespace;
    let overlaps = Vec::from_iter(entries.chunk_by(of_one_id).filter_map(fault_among));
    if !overlaps.is_empty() {
        // They would only be compared with those of other files, and reported again.
        entries.clear();
    }
    faults.extend(overlaps);
    report(&faults, place);
    entries
}

fn find_ids(sample: &[Row], place: &Location<'_>) -> Option<IdColumn> {
    if sample.is_empty() {
        return place.refuse("the file is empty, as after an export that failed", "export it again");
    }
    let found = locate(sample);
    let above_ids = &sample[..found.map_or(sample.len(), |ids| ids.rows_above)];
    if let Some(row) = above_ids.iter().find(|row| row.has_open_quote) {
        return place.key(&format!("row {}", row.number)).refuse(OPEN_QUOTE, CLOSE_IT);
    }
    found.or_else(|| {
        place.refuse("it is not clear which column holds the ids", "give that column the heading `datasource_id`")
    })
}

fn assigned(entry: Entry, wanted: Option<&NamespaceId>) -> Result<Entry, Fault> {
    match (&entry.namespace, wanted) {
        (Some(named), Some(wanted)) if named != wanted => Err((
            format!("this row is marked as {named}'s, and would go to {wanted}"),
            "keep each namespace's rows in a file of its own, or import the file without --namespace",
        )),
        (None, None) => Err((
            "this row names no namespace".to_owned(),
            "fill in a column with the heading `namespace`, or pass --namespace",
        )),
        (None, Some(wanted)) => Ok(Entry { namespace: Some(wanted.clone()), ..entry }),
        (Some(_), _) => Ok(entry),
    }
}

/// For a file that ends in the middle of an id. The entries are in the file's order.
fn cut_short(entries: &[Entry], text: &str) -> Option<(u64, Fault)> {
    let (last, others) = entries.split_last()?;
    let is_stump =
        text.ends_with(last.id.as_str()) && last.id.bytes().all(|byte| byte.is_ascii_digit()) && last.id.len() < 18;
    if !is_stump || others.is_empty() || !others.iter().all(|entry| is_metering_point(&entry.id)) {
        return None;
    }
    let problem = format!("the file ends with `{}`, as if it was cut off in the middle of an id", last.id);
    Some((last.row, (problem, "export it again; if that id is whole, end its line")))
}

/// For the rows of one id.
fn fault_among(entries: &[Entry]) -> Option<(u64, Fault)> {
    if let Some(Entry { id, row, .. }) = entries.get(MAX_INTERVALS) {
        return Some((*row, (format!("{id} has more than {MAX_INTERVALS} rows"), "join those that follow each other")));
    }
    entries.iter().zip(&entries[1..]).find_map(|(left, right)| {
        let overlap = left.valid.overlap(right.valid)?;
        let problem = format!("it overlaps row {}: both have {} {overlap}", left.row.min(right.row), left.id);
        Some((left.row.max(right.row), (problem, "correct the dates of one")))
    })
}

fn report(faults: &[(u64, Fault)], place: &Location<'_>) {
    for (row, (problem, remedy)) in faults.iter().take(MAX_FINDINGS) {
        place.key(&format!("row {row}")).error(problem, remedy);
    }
    if faults.len() > MAX_FINDINGS {
        place.error(format!("{} more rows have such faults", faults.len() - MAX_FINDINGS), "mend them the same way");
    }
}
