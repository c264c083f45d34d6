//! Reads one row of a datasource file.

use gridpost_domain::{DatasourceId, Interval, NamespaceId, shorten};
use jiff::Timestamp;

use super::dates::{AS_ISO, DateConventions, Order, is_blank, looks_like_date, may_be_date};
use super::ids::{fault_in, is_metering_point, looks_like_id, rounding_in};
use super::layout::simplified;
use crate::report::Location;
use crate::sheet::{CLOSE_IT, Fault, OPEN_QUOTE, Row, is_null};

/// 1 January 1971. An earlier end is some system's way of writing no date, such as 1900-01-01 or 1970-01-01.
const EARLIEST_END: Timestamp = Timestamp::constant(365 * 24 * 3600, 0);

pub(super) struct Columns<'a> {
    pub id: usize,
    valid_from: Option<usize>,
    valid_to: Option<usize>,
    namespace: Option<usize>,
    order: Order,
    calendar: &'a DateConventions,
}

impl<'a> Columns<'a> {
    /// `sample` holds the header, if there is one.
    pub fn find(id: usize, sample: &[Row], calendar: &'a DateConventions, place: &Location<'_>) -> Self {
        let column = |headings: &[&str]| {
            let is_it = |cell: &String| headings.iter().any(|heading| simplified(cell) == simplified(heading));
            let cells = sample.iter().flat_map(|row| row.cells.iter().enumerate());
            let mut columns = cells.filter(|(_, cell)| is_it(cell)).map(|(column, _)| column);
            let first = columns.next()?;
            if columns.any(|other| other != first) {
                place.error(format!("two columns have the heading `{}`", headings[0]), "remove or rename one");
            }
            Some(first)
        };
        Self {
            id,
            valid_from: column(&["valid_from"]),
            valid_to: column(&["valid_to"]),
            namespace: column(&["namespace", "namespace_id"]),
            order: Order::default(),
            calendar,
        }
    }

    pub fn has_dates(&self) -> bool {
        self.valid_from.is_some() || self.valid_to.is_some()
    }

    /// With both of our headings there, whoever made the file has said which dates count.
    pub fn has_both_dates(&self) -> bool {
        self.valid_from.is_some() && self.valid_to.is_some()
    }

    pub fn is_read(&self, column: usize) -> bool {
        [Some(self.id), self.valid_from, self.valid_to, self.namespace].contains(&Some(column))
    }

    pub fn learn_order(&mut self, row: &Row) {
        for column in [self.valid_from, self.valid_to].into_iter().flatten() {
            self.order.learn(row.cell(column), row.number);
        }
    }

    /// `None` for a row that is about no datasource.
    pub fn read(&self, row: &Row) -> Result<Option<Entry>, Fault> {
        if row.has_open_quote || self.has_swallowed_rows(row) {
            return Err((OPEN_QUOTE.to_owned(), CLOSE_IT));
        }
        let cell = |column: Option<usize>| column.map_or("", |column| row.cell(column));
        let id = row.cell(self.id);
        let from = cell(self.valid_from);
        let to = cell(self.valid_to);
        if id.is_empty() || is_null(id) {
            return if row.cells.iter().any(|cell| is_metering_point(cell)) {
                Err(("its id is in another column".to_owned(), "move it"))
            } else if [from, to].into_iter().any(|cell| looks_like_date(cell) || may_be_date(cell)) {
                Err(("it has dates and no id, as under a merged cell".to_owned(), "give each row its id"))
            } else {
                Ok(None)
            };
        }
        if let Some(fault) = fault_in(id, row.cells.get(self.id + 1)).or_else(|| rounding_in(id)) {
            return Err(fault);
        }
        let namespace = match cell(self.namespace) {
            "" => None,
            name => Some(name.parse::<NamespaceId>().map_err(|error| (error.to_string(), "correct it"))?),
        };
        Ok(Some(Entry { namespace, id: id.into(), valid: self.interval(from, to)?, row: row.number }))
    }

    fn interval(&self, from: &str, to: &str) -> Result<Interval, Fault> {
        let valid = Interval {
            valid_from: self
                .order
                .read_start(from, self.calendar)
                .map_err(|it| (format!("valid_from {it}"), AS_ISO))?,
            valid_to: self.order.read_end(to, self.calendar).map_err(|it| (format!("valid_to {it}"), AS_ISO))?,
        };
        if valid.end() < EARLIEST_END {
            let problem = format!("valid_to `{}` lies before any reading, and may stand for no date", shorten(to, 40));
            return Err((problem, "leave the cell empty if the datasource has no end, or else remove the row"));
        }
        if valid.is_empty() || !is_blank(from) && valid.valid_from.is_none() {
            let problem = format!("it is never valid, from `{}` to `{}`", shorten(from, 40), shorten(to, 40));
            let remedy = match self.calendar.includes_last_day {
                Some(true) => "correct its dates",
                _ => "make `valid_to` the first day on which it no longer counts, or set `valid_to_is_included`",
            };
            return Err((problem, remedy));
        }
        Ok(valid)
    }

    /// Whether a line within one of its cells has an id where a row would have it.
    fn has_swallowed_rows(&self, row: &Row) -> bool {
        let own_length = row.cell(self.id).lines().next().map_or(0, str::len);
        row.further_lines().any(|line| {
            let mut cells = line.split([',', ';', '|', '\t']).map(str::trim);
            cells.clone().any(is_metering_point)
                || cells.nth(self.id).is_some_and(|cell| looks_like_id(cell) && cell.len() == own_length)
        })
    }
}

pub(crate) struct Entry {
    /// As its row names it, and once the file is read, whose it is.
    pub namespace: Option<NamespaceId>,
    pub id: DatasourceId,
    pub valid: Interval,
    pub row: u64,
}

impl Entry {
    pub fn key(&self) -> (&Option<NamespaceId>, &str, Interval) {
        (&self.namespace, &self.id, self.valid)
    }
}
