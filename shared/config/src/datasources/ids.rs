//! What an id looks like, and what a spreadsheet makes of one.

use crate::sheet::{is_rounded, is_scientific};

pub const MAX_ID_BYTES: usize = 256;
const AS_TEXT: &str = "format the column as text, enter the ids again from their source, and export it anew";

/// What is wrong with one id, and the remedy. `next_cell` reveals a decimal comma that was taken for a delimiter.
pub fn fault_in(id: &str, next_cell: Option<&String>) -> Option<(String, &'static str)> {
    let is_split = id.len() == 1 && next_cell.is_some_and(|cell| is_scientific(cell) || is_digits(cell, 3));
    let shown = if is_split { format!("{id},{}", next_cell.map_or("", String::as_str)) } else { id.to_owned() };
    let shown = gridpost_domain::shorten(&shown, 60);
    let digits = id.bytes().filter(u8::is_ascii_digit).count();
    if is_split || is_scientific(id) {
        let problem = format!("`{shown}` is an id that a spreadsheet turned into a number (scientific notation)");
        Some((format!("{problem}, and its last digits are lost"), AS_TEXT))
    } else if digits >= 13 && digits < id.len() && id.chars().all(|c| c.is_ascii_digit() || ".,' \u{a0}".contains(c)) {
        Some((format!("`{shown}` is an id that a spreadsheet formatted as a number"), AS_TEXT))
    } else if id.len() > MAX_ID_BYTES || id.contains(|c: char| c.is_whitespace() || c.is_control() || "#;".contains(c))
    {
        Some((format!("`{}` is not a datasource id", shown.escape_debug()), "remove the row, or correct the id"))
    } else if ["total", "totaal", "sum"].contains(&id.trim_end_matches(':').to_lowercase().as_str()) {
        Some((format!("`{shown}` is a totals row, not a datasource id"), "remove the row"))
    } else {
        None
    }
}

/// Apart from [`fault_in`], because such an id may be stored already, and must then be removable.
pub fn rounding_in(id: &str) -> Option<(String, &'static str)> {
    let cause = "ends in 000 and fails its check digit, as when a spreadsheet keeps only 15 digits";
    is_rounded(id).then(|| (format!("`{id}` {cause}"), AS_TEXT))
}

pub(super) fn looks_like_id(cell: &str) -> bool {
    is_scientific(cell)
        || cell.contains(|c: char| c.is_ascii_digit()) && cell.chars().all(|c| c.is_alphanumeric() || "-_.".contains(c))
}

fn is_digits(cell: &str, count: usize) -> bool {
    cell.len() == count && cell.bytes().all(|byte| byte.is_ascii_digit())
}

pub(super) fn is_metering_point(cell: &str) -> bool {
    is_digits(cell, 18)
}
