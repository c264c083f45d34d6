//! The rows of a CSV file, however a spreadsheet saved it.

use crate::report::Place;
use crate::text;

/// Title rows and the header lie within this many rows.
pub(crate) const SAMPLE_ROWS: usize = 50;

pub(crate) struct Row {
    pub number: u64,
    pub cells: Vec<String>,
}

impl Row {
    pub fn cell(&self, column: usize) -> &str {
        self.cells.get(column).map_or("", String::as_str)
    }
}

pub(crate) fn text_of(bytes: &[u8], place: &Place<'_>) -> Option<String> {
    if bytes.starts_with(b"PK\x03\x04") || bytes.starts_with(b"\xd0\xcf\x11\xe0") {
        return place.refuse("this is a workbook, not a CSV file", "save it as CSV");
    }
    Some(text::decode(bytes).replace("\r\n", "\n").replace('\r', "\n"))
}

/// Without blank rows and comments. `clean` gets each cell without its padding.
pub(crate) fn rows(text: &str, delimiter: u8, clean: fn(&str) -> String) -> impl Iterator<Item = Row> {
    let reader =
        csv::ReaderBuilder::new().has_headers(false).flexible(true).delimiter(delimiter).from_reader(text.as_bytes());
    let is_padding = |c: char| c.is_whitespace() || "\u{feff}\u{200b}\u{1a}".contains(c);
    let rows = reader.into_records().map_while(Result::ok).map(move |record| {
        // A record's position lies before the blank lines that the reader passed over to reach it.
        let (line, offset) = record.position().map_or((0, 0), |position| (position.line(), position.byte() as usize));
        let blank_lines = text.as_bytes()[offset..].iter().take_while(|&&byte| byte == b'\n').count() as u64;
        Row {
            number: line + blank_lines,
            cells: record.iter().map(|cell| clean(cell.trim_matches(is_padding))).collect(),
        }
    });
    rows.filter(|row| {
        let is_comment = row.cells.first().is_some_and(|cell| cell.starts_with("# ") || cell.starts_with("sep="));
        !is_comment && row.cells.iter().any(|cell| !cell.is_empty())
    })
}

pub(crate) fn best_delimiter<Score: Ord>(score: impl Fn(&u8) -> Score) -> u8 {
    // On a tie the last wins, and `;` keeps `8,7E+17` in one piece.
    b"|\t,;".iter().copied().max_by_key(score).unwrap_or(b',')
}

pub(crate) fn is_scientific(cell: &str) -> bool {
    let Some((mantissa, exponent)) = cell.split_once(['E', 'e']) else { return false };
    (exponent.starts_with('+') || mantissa.contains(['.', ','])) && cell.replace(',', ".").parse::<f64>().is_ok()
}
