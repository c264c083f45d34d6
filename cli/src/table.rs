//! A table that fits its terminal, and never breaks an id.

use comfy_table::{ColumnConstraint, ContentArrangement, Width};
use console::measure_text_width;
use gridpost_domain::{MessageId, printable};
use gridpost_operator::ShortId;

const GAP: usize = 2;
/// A column that is no wider than a time is never wrapped.
const NARROW: usize = 20;
/// A word that is longer than a whole id may be broken.
const LONGEST_WORD: usize = 36;

pub struct Table {
    columns: Vec<Column>,
}

struct Column {
    heading: String,
    cells: Vec<String>,
}

impl Column {
    fn texts(&self) -> impl Iterator<Item = &String> {
        self.cells.iter().chain([&self.heading])
    }

    fn width(&self) -> usize {
        self.texts().map(|text| measure_text_width(text)).max().unwrap_or(0)
    }

    /// When it is wrapped at its spaces.
    fn least_width(&self) -> usize {
        let longest_word = self.texts().flat_map(|text| text.split(' ')).map(measure_text_width).max().unwrap_or(0);
        longest_word.clamp(NARROW, LONGEST_WORD).min(self.width())
    }
}

impl Table {
    pub fn new<const N: usize>(header: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> Self {
        let mut columns = Vec::from(header.map(|heading| Column { heading: heading.to_owned(), cells: Vec::new() }));
        for row in rows {
            for (column, cell) in columns.iter_mut().zip(row) {
                column.cells.push(printable(&cell));
            }
        }
        Self { columns }
    }

    pub fn whole(&self) -> String {
        self.laid_out().trim_fmt()
    }

    /// It goes only as far as it must: it shortens our ids, leaves out spare columns, wraps, or gives each row a block.
    pub fn fitted(mut self, width: usize, spare: &[&str]) -> String {
        if self.width_by(Column::width) > width {
            self.shorten_ids();
        }
        let mut left_out = Vec::new();
        for heading in spare {
            if self.width_by(Column::width) > width {
                self.columns.retain(|column| column.heading != *heading);
                left_out.push(*heading);
            }
        }
        let table =
            if self.width_by(Column::least_width) <= width { self.wrapped(width) } else { self.in_blocks(width) };
        if left_out.is_empty() {
            return table;
        }
        format!("{table}\nNo room for {}; --json has all.", left_out.join(", "))
    }

    fn width_by(&self, width_of: fn(&Column) -> usize) -> usize {
        self.columns.iter().map(|column| width_of(column) + GAP).sum::<usize>() - GAP
    }

    /// Other columns may hold a hub's id, which looks the same and cannot be typed in short.
    fn shorten_ids(&mut self) {
        let ours = ["MESSAGE", "MESSAGES", "BLOCKED BY", "PART", "BRANCH", "IN FILE"];
        let short = |word: &str| match word.parse::<MessageId>() {
            Ok(_) => word[..ShortId::CHARS].to_owned(),
            Err(_) => word.to_owned(),
        };
        for column in self.columns.iter_mut().filter(|column| ours.contains(&column.heading.as_str())) {
            for cell in &mut column.cells {
                *cell = Vec::from_iter(cell.split(' ').map(short)).join(" ");
            }
        }
    }

    fn rows(&self) -> impl Iterator<Item = Vec<&String>> {
        (0..self.columns[0].cells.len()).map(|row| self.columns.iter().map(|column| &column.cells[row]).collect())
    }

    fn laid_out(&self) -> comfy_table::Table {
        let mut table = comfy_table::Table::new();
        table.load_preset(comfy_table::presets::NOTHING).set_header(self.columns.iter().map(|it| &it.heading));
        table.add_rows(self.rows());
        for column in table.column_iter_mut() {
            column.set_padding((0, GAP as u16));
        }
        table
    }

    fn wrapped(&self, width: usize) -> String {
        let mut table = self.laid_out();
        let mut room = width - self.width_by(Column::least_width);
        // The last column is the one with the prose, as a rule.
        for (index, column) in self.columns.iter().enumerate().rev() {
            let extra = room.min(column.width() - column.least_width());
            room -= extra;
            let fixed = Width::Fixed((column.least_width() + extra + GAP) as u16);
            table.column_mut(index).expect("it was made of these").set_constraint(ColumnConstraint::Absolute(fixed));
        }
        table.trim_fmt()
    }

    fn in_blocks(&self, width: usize) -> String {
        let mut table = comfy_table::Table::new();
        table.load_preset(comfy_table::presets::NOTHING);
        table.set_content_arrangement(ContentArrangement::Dynamic).set_width(width as u16);
        for row in self.rows() {
            table.add_rows(self.columns.iter().zip(row).map(|(column, cell)| [&column.heading, cell]));
            table.add_row([" "]);
        }
        table.trim_fmt()
    }
}

pub fn labelled(label: &str, text: &str, width: u16) -> String {
    let mut table = comfy_table::Table::new();
    table.load_preset(comfy_table::presets::NOTHING).add_row([label, text].into_iter().filter(|it| !it.is_empty()));
    table.set_content_arrangement(ContentArrangement::Dynamic).set_width(width);
    for column in table.column_iter_mut() {
        column.set_padding((0, 0));
    }
    table.set_constraints((!label.is_empty()).then_some(ColumnConstraint::ContentWidth)).trim_fmt()
}

#[cfg(test)]
mod tests {
    use super::*;

    const ID: &str = "15c169df-51a6-4f0c-8d5b-2f6d0a1c9e11";

    fn fitted(width: usize) -> String {
        let row = [ID, ID, "EOIO", "the receiver has refused 871687120000100025 for good"].map(str::to_owned);
        Table::new(["MESSAGE", "HUB ID", "QOS", "WHY"], [row]).fitted(width, &["QOS"])
    }

    #[test]
    fn it_fits_every_width_and_keeps_each_id_whole() {
        for width in 50..150 {
            let text = fitted(width);
            assert!(text.lines().all(|line| line.len() <= width), "{width}:\n{text}");
            assert!(text.contains(ID) && text.contains("871687120000100025"), "{width}:\n{text}");
        }
    }

    #[test]
    fn it_gives_up_no_more_than_it_must() {
        assert_eq!([150, 110].map(|width| fitted(width).matches(ID).count()), [2, 1]);
        assert!(fitted(110).contains("EOIO") && fitted(100).ends_with("No room for QOS; --json has all."));
    }
}
