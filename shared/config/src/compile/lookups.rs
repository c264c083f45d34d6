//! The value tables in `lookups/`.

use std::collections::BTreeMap;

use gridpost_domain::shorten;

use super::context::{Context, Declared};
use crate::datasources::MAX_FINDINGS;
use crate::report::Place;
use crate::sheet::{self, Row, SAMPLE_ROWS, is_scientific};
use crate::template::Table;

pub(super) fn read_all(context: &Context<'_>) -> Declared<String, Table> {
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

fn read(text: &str, place: &Place<'_>) -> Option<Table> {
    let rows = |delimiter: u8| sheet::rows(text, delimiter, clean);
    let count = |delimiter: &u8| rows(*delimiter).take(SAMPLE_ROWS).filter(|row| filled_columns(row).len() > 1).count();
    let mut rows = rows(sheet::best_delimiter(count)).skip_while(|row| filled_columns(row).len() < 2);
    let remedy = "give it a header and two columns: the key, and its value";
    let Some(header) = rows.next() else { return place.refuse("it has no header with two columns", remedy) };
    let at = |row: &Row| place.key(&format!("row {}", row.number));
    let columns = filled_columns(&header);
    let &[key_column, value_column] = columns.as_slice() else {
        return at(&header).refuse(format!("its header has {} columns", columns.len()), remedy);
    };
    if columns.iter().any(|column| !header.cell(*column).contains(char::is_alphabetic)) {
        return at(&header).refuse("its first row holds numbers, and is no header", remedy);
    }
    let (mut table, mut faults) = (BTreeMap::<String, (String, u64)>::new(), Vec::new());
    for row in rows.filter(|row| row.cells != header.cells) {
        let (key, value) = (row.cell(key_column), row.cell(value_column));
        let fault = if key.is_empty() || row.cells.len() <= value_column {
            ("it lacks a key or a value".to_owned(), "complete the row, or remove it")
        } else if filled_columns(&row).iter().any(|column| !columns.contains(column)) {
            ("it has more than two cells".to_owned(), "put quotes around a value that holds the delimiter")
        } else if let Some(number) = [key, value].into_iter().find(|cell| is_scientific(cell)) {
            let problem = format!("`{}` is a code that a spreadsheet turned into a number", shorten(number, 40));
            (problem, "format the column as text, enter it again, and export it anew")
        } else {
            match table.entry(key.to_owned()).or_insert((value.to_owned(), row.number)) {
                (earlier, _) if earlier == value => continue,
                (_, number) => {
                    (format!("row {number} gives `{}` another value", shorten(key, 40)), "remove one of them")
                }
            }
        };
        faults.push((at(&row), fault));
    }
    faults.iter().take(MAX_FINDINGS).for_each(|(place, (problem, remedy))| place.error(problem, remedy));
    if faults.len() > MAX_FINDINGS {
        place.error(format!("{} more rows have such faults", faults.len() - MAX_FINDINGS), "mend them the same way");
    } else if table.is_empty() && faults.is_empty() {
        place.warning("it has a header and no rows, so no key is found in it", "add its rows");
    }
    Some(table.into_iter().map(|(key, (value, _))| (key, value)).collect())
}
