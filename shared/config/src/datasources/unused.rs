//! Finds dates in columns that are not read. They may well say when a point changes hands.

use std::collections::BTreeMap;

use gridpost_domain::shorten;

use super::dates::{is_blank, looks_like_date, may_be_date};
use crate::report::{Location, MAX_FINDINGS};
use crate::sheet::Row;

#[derive(Default)]
struct Column {
    /// The first cell that is a date or may be one, and its row.
    example: Option<(String, u64)>,
    has_certain_date: bool,
    has_other_numbers: bool,
}

#[derive(Default)]
pub(super) struct UnusedColumns(BTreeMap<usize, Column>);

impl UnusedColumns {
    pub fn note(&mut self, row: &Row, index: usize) {
        let cell = row.cell(index);
        if is_blank(cell) || !cell.contains(|c: char| c.is_ascii_digit()) {
            return;
        }
        let column = self.0.entry(index).or_default();
        if column.has_certain_date {
            return;
        }
        if looks_like_date(cell) {
            column.has_certain_date = true;
            column.example = Some((cell.to_owned(), row.number));
        } else if may_be_date(cell) {
            column.example.get_or_insert_with(|| (cell.to_owned(), row.number));
        } else {
            column.has_other_numbers = true;
        }
    }

    pub fn refuse_dates(&self, header: Option<&Row>, place: &Location<'_>) {
        let of_dates = self.0.iter().filter(|(_, column)| column.has_certain_date || !column.has_other_numbers);
        for (index, column) in of_dates.take(MAX_FINDINGS) {
            let Some((cell, row)) = &column.example else { continue };
            let heading = header.map(|header| header.cell(*index)).filter(|heading| !heading.is_empty());
            let name = heading.map_or((index + 1).to_string(), |heading| format!("`{}`", shorten(heading, 40)));
            place.error(
                format!("column {name} holds dates, such as `{}` in row {row}, which are not used", shorten(cell, 40)),
                "if they say when a datasource counts, give the column the heading `valid_from` or `valid_to`; \
                 if not, add both of those headings, and leave their columns empty",
            );
        }
    }
}
