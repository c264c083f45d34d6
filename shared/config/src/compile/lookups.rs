//! The value tables in `lookups/`.

use std::collections::BTreeMap;

use gridpost_domain::shorten;
use gridpost_template::ValueTable;

use super::context::{Context, Declared};
use crate::report::{Location, MAX_FINDINGS};
use crate::sheet;
use crate::sheet::{CLOSE_IT, Fault, OPEN_QUOTE, Row, SAMPLE_ROWS, is_error_value, is_rounded, is_scientific};

/// A first row with one of these for a key is a header. Any other may be a pair, and is kept as one.
const KEY_HEADINGS: [&str; 10] = ["key", "code", "from", "source", "name", "id", "unit", "sleutel", "van", "eenheid"];
const REMARK_HEADINGS: [&str; 7] = ["remark", "comment", "note", "opmerking", "toelichting", "bemerkung", "kommentar"];
const TWO_COLUMNS: &str = "give it a header and two columns: the key, and its value";

pub(super) fn read_all(context: &Context<'_>) -> Declared<String, ValueTable> {
    let read_file = |(name, path): (String, String)| {
        let place = context.folder.place(&path);
        let text = context.folder.library_file(&path, &place).and_then(|bytes| sheet::text_of(&bytes, &place));
        (name, text.and_then(|text| read(&text, &place)))
    };
    context.folder.list("lookups", "csv").into_iter().map(read_file).collect()
}

/// Drops the marks that keep a spreadsheet from reading a code as a number. Other quotes are part of the text.
fn clean(cell: &str) -> String {
    let quoted = cell.trim_start_matches('=').strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
    let marked = cell.strip_prefix('\'').filter(|rest| rest.starts_with(|c: char| c.is_ascii_digit()));
    quoted.filter(|inner| !inner.contains('"')).or(marked).unwrap_or(cell).to_owned()
}

fn filled_columns(row: &Row) -> Vec<usize> {
    (0..row.cells.len()).filter(|column| !row.cell(*column).is_empty()).collect()
}

/// As the first row with two cells shows it.
struct Layout {
    key: usize,
    value: usize,
    /// Any further columns are for remarks.
    width: usize,
    delimiter: char,
}

impl Layout {
    fn pair<'r>(&self, row: &'r Row) -> Result<(&'r str, &'r str), Fault> {
        let key = row.cell(self.key);
        let value = row.cell(self.value);
        let filled = filled_columns(row);
        let is_row = |line: &str| line.matches(self.delimiter).count() >= self.value;
        if row.has_open_quote || row.further_lines().any(is_row) {
            return Err((OPEN_QUOTE.to_owned(), CLOSE_IT));
        } else if key.is_empty() || row.cells.len() <= self.value {
            return Err(("it lacks a key or a value".to_owned(), "complete the row, or remove it"));
        } else if filled.iter().any(|column| *column >= self.width || *column < self.value && *column != self.key) {
            let remedy = "put quotes around a value that holds the delimiter, or give its remark's column a heading";
            return Err(("it has more than two cells".to_owned(), remedy));
        }
        for cell in [key, value] {
            let shown = shorten(cell, 40);
            if is_scientific(cell) || is_rounded(cell) {
                let problem = format!("`{shown}` is a code that a spreadsheet turned into a number");
                return Err((problem, "format the column as text, enter it again, and export it anew"));
            } else if is_error_value(cell) {
                let problem = format!("`{shown}` is a spreadsheet's error, and no value");
                return Err((problem, "mend the cell's formula, and export it anew"));
            }
        }
        Ok((key, value))
    }
}

fn read(text: &str, place: &Location<'_>) -> Option<ValueTable> {
    let rows = |delimiter: u8| sheet::rows(text, delimiter, clean);
    let count = |delimiter: &u8| rows(*delimiter).take(SAMPLE_ROWS).filter(|row| filled_columns(row).len() > 1).count();
    let delimiter = sheet::best_delimiter(count);
    let rows = Vec::from_iter(rows(delimiter));
    let at = |row: &Row| place.key(&format!("row {}", row.number));
    if let Some(row) = rows.iter().find(|row| row.has_open_quote) {
        return at(row).refuse(OPEN_QUOTE, CLOSE_IT);
    }
    let (titles, rows) = rows.split_at(rows.iter().take_while(|row| filled_columns(row).len() < 2).count());
    let Some((first, others)) = rows.split_first() else { return place.refuse("it has no two columns", TWO_COLUMNS) };
    if others.is_empty() {
        return place.refuse("it has a header and no rows, as after an export that failed", TWO_COLUMNS);
    }
    let columns = filled_columns(first);
    let layout = Layout { key: columns[0], value: columns[1], width: first.cells.len(), delimiter: delimiter.into() };
    let second_heading = first.cell(layout.value).to_lowercase();
    if columns.len() > 2 && REMARK_HEADINGS.iter().any(|heading| second_heading.starts_with(heading)) {
        return at(first).refuse("its second column is for remarks", "put the key first, and its value second");
    }

    let is_header = KEY_HEADINGS.iter().any(|heading| first.cell(layout.key).eq_ignore_ascii_case(heading));
    let mut table = BTreeMap::<String, (String, u64)>::new();
    let mut faults = Vec::new();
    for row in rows.iter().filter(|row| !is_header || row.cells != first.cells) {
        match layout.pair(row) {
            Err(fault) => faults.push((at(row), fault)),
            Ok((key, value)) => {
                let (earlier, number) = table.entry(key.to_owned()).or_insert((value.to_owned(), row.number));
                if earlier != value {
                    let problem = format!("row {number} gives `{}` another value", shorten(key, 40));
                    faults.push((at(row), (problem, "remove one of them")));
                }
            }
        }
    }
    // Where there is no header, what looks like a title may be a key whose value is empty.
    if !is_header {
        for row in titles {
            if let Ok((key, value)) = layout.pair(row) {
                table.entry(key.to_owned()).or_insert((value.to_owned(), row.number));
            }
        }
    }
    for (place, (problem, remedy)) in faults.iter().take(MAX_FINDINGS) {
        place.error(problem, remedy);
    }
    if faults.len() > MAX_FINDINGS {
        place.error(format!("{} more rows have such faults", faults.len() - MAX_FINDINGS), "mend them the same way");
    }
    Some(table.into_iter().map(|(key, (value, _))| (key, value)).collect())
}
