//! The rows of a CSV file, however a spreadsheet saved it.

use gridpost_domain::{decode_text, has_valid_check_digit};

use crate::report::Location;

/// Title rows and the header lie within this many rows.
pub(crate) const SAMPLE_ROWS: usize = 50;

#[derive(Clone)]
pub(crate) struct Row {
    pub number: u64,
    pub cells: Vec<String>,
    /// A quote in it is not closed where a cell ends, so it has swallowed what follows.
    pub has_open_quote: bool,
}

impl Row {
    pub fn cell(&self, column: usize) -> &str {
        self.cells.get(column).map_or("", String::as_str)
    }

    /// The lines of its cells, but for each cell's first. Two stray quotes make one cell of the rows between them.
    pub fn further_lines(&self) -> impl Iterator<Item = &str> {
        self.cells.iter().flat_map(|cell| cell.lines().skip(1))
    }
}

/// What is wrong with a row, and the remedy.
pub(crate) type Fault = (String, &'static str);

pub(crate) const OPEN_QUOTE: &str = "a quote (\") opens here and does not close, so the rows after it would be lost";
pub(crate) const CLOSE_IT: &str = "remove that quote, or put the whole cell in quotes and write the quote twice";

pub(crate) fn text_of(bytes: &[u8], place: &Location<'_>) -> Option<String> {
    if bytes.starts_with(b"PK\x03\x04") || bytes.starts_with(b"\xd0\xcf\x11\xe0") {
        return place.refuse("this is a workbook, not a CSV file", "save it as CSV");
    }
    Some(decode_text(bytes).replace("\r\n", "\n").replace('\r', "\n"))
}

/// Without blank rows and comments. `clean` gets each cell without its padding.
pub(crate) fn rows(text: &str, delimiter: u8, clean: fn(&str) -> String) -> impl Iterator<Item = Row> {
    let mut reader =
        csv::ReaderBuilder::new().has_headers(false).flexible(true).delimiter(delimiter).from_reader(text.as_bytes());
    let is_padding = |c: char| c.is_whitespace() || "\u{feff}\u{200b}\u{1a}".contains(c);
    let mut record = csv::StringRecord::new();
    let rows = std::iter::from_fn(move || {
        let start = reader.position().clone();
        reader.read_record(&mut record).ok().filter(|is_read| *is_read)?;
        let source = &text.as_bytes()[start.byte() as usize..reader.position().byte() as usize];
        // A record's position lies before the blank lines that the reader passed over to reach it.
        let blank_lines = source.iter().take_while(|&&byte| byte == b'\n').count();
        Some(Row {
            number: start.line() + blank_lines as u64,
            cells: record.iter().map(|cell| clean(cell.trim_matches(is_padding))).collect(),
            has_open_quote: has_open_quote(&source[blank_lines..], delimiter),
        })
    });
    rows.filter(|row| {
        let is_comment = row.cells.first().is_some_and(|cell| cell.starts_with("# ") || cell.starts_with("sep="));
        row.has_open_quote || !is_comment && row.cells.iter().any(|cell| !cell.is_empty())
    })
}

/// The `csv` crate takes any quoting. This finds a cell that runs to the file's end, or to a quote in a later row.
fn has_open_quote(mut record: &[u8], delimiter: u8) -> bool {
    loop {
        if let Some(quoted) = record.strip_prefix(b"\"") {
            let Some(end) = closing_quote(quoted) else { return true };
            record = &quoted[end + 1..];
            let ends_its_cell = record.first().is_none_or(|next| [delimiter, b'\n'].contains(next));
            if quoted[..end].contains(&b'\n') && !ends_its_cell {
                return true;
            }
        }
        let Some(cell_end) = record.iter().position(|byte| *byte == delimiter) else { return false };
        record = &record[cell_end + 1..];
    }
}

fn closing_quote(text: &[u8]) -> Option<usize> {
    let mut searched = 0;
    loop {
        let quote = searched + text[searched..].iter().position(|byte| *byte == b'"')?;
        if text.get(quote + 1) != Some(&b'"') {
            return Some(quote);
        }
        searched = quote + 2;
    }
}

/// What a database writes for an empty cell.
pub(crate) fn is_null(cell: &str) -> bool {
    ["null", "(null)", "<null>", "\\n"].iter().any(|null| cell.eq_ignore_ascii_case(null))
}

/// What a spreadsheet shows for a formula that has failed, in any of its languages, or for a column that is too narrow.
pub(crate) fn is_error_value(cell: &str) -> bool {
    let Some(name) = cell.strip_prefix('#') else { return false };
    let is_not_available = ["N/A", "N/B", "NV", "N/D", "I/T", "SAKNAS", "PUUTTUU"].contains(&name);
    let is_named_error = name.ends_with(['!', '?']) && !name.contains(char::is_lowercase) && name.len() > 3;
    is_not_available || is_named_error || name.len() > 2 && name.bytes().all(|byte| byte == b'#')
}

/// A spreadsheet keeps 15 digits of a number.
pub(crate) fn is_rounded(cell: &str) -> bool {
    let is_point = cell.len() == 18 && cell.bytes().all(|byte| byte.is_ascii_digit());
    is_point && cell.ends_with("000") && !has_valid_check_digit(cell)
}

pub(crate) fn best_delimiter<Score: Ord>(score: impl Fn(&u8) -> Score) -> u8 {
    // On a tie the last wins, and `;` keeps `8,7E+17` in one piece.
    b"|\t,;".iter().copied().max_by_key(score).unwrap_or(b',')
}

pub(crate) fn is_scientific(cell: &str) -> bool {
    let Some((mantissa, exponent)) = cell.split_once(['E', 'e']) else { return false };
    (exponent.starts_with('+') || mantissa.contains(['.', ','])) && cell.replace(',', ".").parse::<f64>().is_ok()
}
