//! Reads a list of datasources and their dates as it comes out of a spreadsheet.

mod dates;
mod ids;
mod layout;

use std::collections::{BTreeMap, BTreeSet};

use gridpost_domain::limits::MAX_INTERVALS;
use gridpost_domain::{Interval, Tenure, has_valid_check_digit, shorten};
use jiff::tz::TimeZone;

pub use self::dates::read_date;
use self::dates::{AS_ISO, Order, looks_like_date};
use self::ids::{AS_TEXT, is_metering_point};
pub use self::ids::{MAX_ID_BYTES, fault_in};
use self::layout::{delimiter_of, is_heading, locate, rows, simplified};
use crate::report::{Place, Report};
use crate::sheet::{self, Row, SAMPLE_ROWS};
use crate::{Config, Finding};

pub(crate) const MAX_FINDINGS: usize = 25;
const DATE_HEADINGS: [&str; 2] = ["valid_from", "valid_to"];

pub(crate) struct Entry {
    pub id: String,
    pub valid: Interval,
    pub row: u64,
}

/// A row, what is wrong with it, and the remedy.
type Fault = (u64, String, &'static str);

/// The ids in a file, with whatever is wrong with it.
pub fn read(file: &str, bytes: &[u8]) -> (BTreeSet<String>, Vec<Finding>) {
    let (tenures, findings) = read_dated(file, bytes, &Config::default().time_zone());
    (tenures.into_keys().collect(), findings)
}

pub fn read_dated(file: &str, bytes: &[u8], time_zone: &TimeZone) -> (BTreeMap<String, Tenure>, Vec<Finding>) {
    let report = Report::default();
    let entries = read_entries(&report.file(file), bytes, time_zone);
    (tenures_of(&entries).collect(), report.into_findings())
}

pub(crate) fn tenures_of(entries: &[Entry]) -> impl Iterator<Item = (String, Tenure)> {
    entries.chunk_by(|left, right| left.id == right.id).map(|own| {
        let mut tenure = Tenure::NEVER;
        own.iter().for_each(|entry| tenure.put(entry.valid));
        (own[0].id.clone(), tenure)
    })
}

/// By id and time, each once.
pub(crate) fn read_entries(place: &Place<'_>, bytes: &[u8], time_zone: &TimeZone) -> Vec<Entry> {
    let mut entries = Vec::new();
    let Some(text) = sheet::text_of(bytes, place) else { return entries };
    let delimiter = delimiter_of(&text);
    let sample: Vec<Row> = rows(&text, delimiter).take(SAMPLE_ROWS).collect();
    if sample.is_empty() {
        place
            .error("the file is empty, as after an export that failed", "export it again; for no ids, keep the header");
        return entries;
    }
    let Some((skipped, column)) = locate(&sample) else {
        place.error("it is not clear which column holds the ids", "give that column the heading `datasource_id`");
        return entries;
    };
    let data = || rows(&text, delimiter).skip(skipped).filter(|row| !is_heading(row.cell(column)));
    let mut columns = Columns { id: column, dates: date_columns(&sample, place), order: Order::default(), time_zone };
    if columns.dates != [None; 2] {
        for row in data() {
            columns.dates.iter().flatten().for_each(|column| columns.order.learn(row.cell(*column), row.number));
        }
    }
    let (mut faults, mut unused_dates) = (Vec::new(), BTreeSet::new());
    for row in data() {
        match columns.read(&row) {
            Ok(entry) => entries.extend(entry),
            Err((problem, remedy)) => faults.push((row.number, problem, remedy)),
        }
        let others = (0..row.cells.len()).filter(|it| *it != column && !columns.dates.contains(&Some(*it)));
        unused_dates.extend(others.filter(|other| !row.cell(column).is_empty() && looks_like_date(row.cell(*other))));
    }
    warn_of_rounding(&entries, place);
    warn_of_unused_dates(&unused_dates, sample[..skipped].last(), place);
    entries.sort_by(|left, right| (&left.id, left.valid).cmp(&(&right.id, right.valid)));
    entries.dedup_by(|later, earlier| (&later.id, later.valid) == (&earlier.id, earlier.valid));
    let count = faults.len();
    faults.extend(entries.chunk_by(|left, right| left.id == right.id).filter_map(fault_among));
    if entries.is_empty() && faults.is_empty() {
        let problem = "it has a header and no ids, so the namespace has NO datasources, and `apply` removes any it had";
        place.warning(problem, "add its ids, unless its messages are meant to fall back or fail");
    } else if faults.len() > count {
        // They would only be compared with those of other files, and reported again.
        entries.clear();
    }
    for (row, problem, remedy) in faults.iter().take(MAX_FINDINGS) {
        place.key(&format!("row {row}")).error(problem, remedy);
    }
    if faults.len() > MAX_FINDINGS {
        place.error(format!("{} more rows have such faults", faults.len() - MAX_FINDINGS), "mend them the same way");
    }
    entries
}

struct Columns<'a> {
    id: usize,
    dates: [Option<usize>; 2],
    order: Order,
    time_zone: &'a TimeZone,
}

impl Columns<'_> {
    fn read(&self, row: &Row) -> Result<Option<Entry>, (String, &'static str)> {
        let (id, [from, to]) = (row.cell(self.id), self.dates.map(|column| column.map_or("", |it| row.cell(it))));
        if id.is_empty() && row.cells.iter().any(|cell| is_metering_point(cell)) {
            return Err(("its id is in another column".to_owned(), "move it"));
        } else if id.is_empty() && (looks_like_date(from) || looks_like_date(to)) {
            return Err(("it has dates and no id, as under a merged cell".to_owned(), "give each row its id"));
        } else if id.is_empty() {
            return Ok(None);
        }
        fault_in(id, row.cells.get(self.id + 1)).map_or(Ok(()), Err)?;
        let read = |name, cell| self.order.read(cell, self.time_zone).map_err(|it| (format!("{name} {it}"), AS_ISO));
        let valid = Interval { valid_from: read("valid_from", from)?, valid_to: read("valid_to", to)? };
        if valid.is_empty() || !from.is_empty() && valid.valid_from.is_none() {
            let problem = format!("it is never valid, from `{}` to `{}`", shorten(from, 40), shorten(to, 40));
            return Err((problem, "make `valid_to` the first day on which it no longer counts"));
        }
        Ok(Some(Entry { id: id.to_owned(), valid, row: row.number }))
    }
}

fn date_columns(sample: &[Row], place: &Place<'_>) -> [Option<usize>; 2] {
    DATE_HEADINGS.map(|heading| {
        let cells = sample.iter().flat_map(|row| row.cells.iter().enumerate());
        let mut columns = cells.filter(|(_, cell)| simplified(cell) == simplified(heading)).map(|(column, _)| column);
        let first = columns.next()?;
        if columns.any(|other| other != first) {
            place.error(format!("two columns have the heading `{heading}`"), "remove or rename one");
        }
        Some(first)
    })
}

/// For the rows of one id.
fn fault_among(entries: &[Entry]) -> Option<Fault> {
    if let Some(Entry { id, row, .. }) = entries.get(MAX_INTERVALS) {
        return Some((*row, format!("{id} has more than {MAX_INTERVALS} rows"), "join those that follow each other"));
    }
    entries.iter().zip(&entries[1..]).find_map(|(left, right)| {
        let (overlap, first, last) =
            (left.valid.overlap(right.valid)?, left.row.min(right.row), left.row.max(right.row));
        Some((last, format!("it overlaps row {first}: both have {} {overlap}", left.id), "correct the dates of one"))
    })
}

fn warn_of_rounding(entries: &[Entry], place: &Place<'_>) {
    let is_rounded =
        |it: &&Entry| is_metering_point(&it.id) && it.id.ends_with("000") && !has_valid_check_digit(&it.id);
    if let Some(first) = entries.iter().find(is_rounded) {
        let count = entries.iter().filter(is_rounded).count();
        let problem =
            format!("{count} id(s) end in 000 and fail their check digit, as when a spreadsheet keeps only 15 digits");
        place.key(&format!("row {}", first.row)).warning(problem, AS_TEXT);
    }
}

fn warn_of_unused_dates(columns: &BTreeSet<usize>, header: Option<&Row>, place: &Place<'_>) {
    for column in columns.iter().take(MAX_FINDINGS) {
        let heading = header.map(|row| row.cell(*column)).filter(|heading| !heading.is_empty());
        let name = heading.map_or((column + 1).to_string(), |heading| format!("`{}`", shorten(heading, 40)));
        place.warning(
            format!("column {name} holds dates, which are not used"),
            "if they say when a datasource counts, give it the heading `valid_from` or `valid_to`",
        );
    }
}
