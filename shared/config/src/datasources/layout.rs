//! Finds the rows and the ids' column in a spreadsheet's export.

use std::collections::BTreeSet;

use super::ids::{is_metering_point, looks_like_id};
use crate::sheet::{self, Row, SAMPLE_ROWS, is_scientific};

const HEADINGS: [&str; 3] = ["datasourceid", "datasource", "datasources"];

pub(super) fn rows(text: &str, delimiter: u8) -> impl Iterator<Item = Row> {
    sheet::rows(text, delimiter, clean)
}

/// Drops the marks that keep a spreadsheet from reading an id as a number.
fn clean(cell: &str) -> String {
    let cell = cell.strip_prefix("=\"").unwrap_or(cell);
    cell.trim_matches(['"', '\'']).trim().to_owned()
}

/// The delimiter that sets the heading apart, or else an id in the most rows.
pub(super) fn delimiter_of(text: &str) -> u8 {
    let score = |delimiter: &u8| {
        let sample: Vec<Row> = rows(text, *delimiter).take(SAMPLE_ROWS).collect();
        let rows_with =
            |is_it: fn(&str) -> bool| sample.iter().filter(|row| row.cells.iter().any(|cell| is_it(cell))).count();
        (rows_with(is_heading) > 0, rows_with(looks_like_id))
    };
    sheet::best_delimiter(score)
}

#[derive(Clone, Copy)]
pub(super) struct IdColumn {
    pub rows_above: usize,
    pub column: usize,
}

pub(super) fn locate(sample: &[Row]) -> Option<IdColumn> {
    for heading in HEADINGS {
        for (index, row) in sample.iter().enumerate() {
            if let Some(column) = row.cells.iter().position(|cell| simplified(cell) == heading) {
                let ids_above =
                    sample[..index].iter().flat_map(|row| row.cells.get(column)).any(|cell| is_metering_point(cell));
                return Some(IdColumn { rows_above: if ids_above { 0 } else { index + 1 }, column });
            }
        }
    }
    let is_any_id = |cell: &str| is_metering_point(cell) || is_scientific(cell);
    for is_id in [&is_any_id as &dyn Fn(&str) -> bool, &looks_like_id] {
        let Some(first) = sample.iter().position(|row| row.cells.iter().any(|cell| is_id(cell))) else { continue };
        let columns_of =
            |row: &Row| (0..row.cells.len()).filter(|&column| is_id(&row.cells[column])).collect::<Vec<_>>();
        let columns: BTreeSet<usize> = sample.iter().flat_map(columns_of).collect();
        if columns.len() > 1 {
            return None;
        }
        let column = *columns.first()?;
        // A damaged first id is not a title.
        let is_data = |row: &Row| {
            row.cells
                .get(column)
                .is_some_and(|cell| cell.starts_with(|c: char| c.is_ascii_digit()) && looks_like_id(cell))
        };
        let rows_above = sample.iter().position(is_data).map_or(first, |index| index.min(first));
        return Some(IdColumn { rows_above, column });
    }
    None
}

pub(super) fn simplified(cell: &str) -> String {
    cell.chars().filter(char::is_ascii_alphanumeric).collect::<String>().to_ascii_lowercase()
}

pub(super) fn is_heading(cell: &str) -> bool {
    !cell.starts_with(|c: char| c.is_ascii_digit()) && HEADINGS.contains(&simplified(cell).as_str())
}
