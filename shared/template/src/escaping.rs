//! Keeps a value text in each kind of output.

use std::borrow::Cow;

use minijinja::{Error, ErrorKind, Value};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A spreadsheet splits at the one that its user's locale has, whichever the file means.
pub(crate) const CSV_DELIMITERS: [char; 4] = [',', ';', '\t', '|'];

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Escaping {
    Xml,
    /// `{{ value }}` writes a whole JSON value, quotes included.
    Json,
    /// `{{ value }}` writes a whole cell.
    Csv,
    Text,
}

pub(crate) fn text_of(value: &Value) -> String {
    if value.is_none() { String::new() } else { value.to_string() }
}

impl Escaping {
    pub(crate) fn apply(self, value: &Value) -> Result<String, Error> {
        let text = text_of(value);
        Ok(match self {
            _ if value.is_safe() => text,
            Self::Xml => gridpost_xml::escape(&text),
            Self::Json => serde_json::to_string(value)
                .map_err(|error| Error::new(ErrorKind::BadSerialization, "not a JSON value").with_source(error))?,
            Self::Csv if text.contains(CSV_DELIMITERS) || text.contains(['"', '\r', '\n']) => {
                format!("\"{}\"", defuse_formula(&text).replace('"', "\"\""))
            }
            Self::Csv => defuse_formula(&text).into_owned(),
            Self::Text => text,
        })
    }
}

/// Keeps a spreadsheet from running a cell as a formula, also if it splits the cell at another delimiter.
/// Signed numbers stay numbers.
pub fn defuse_formula(cell: &str) -> Cow<'_, str> {
    let is_separator = |c: char| CSV_DELIMITERS.contains(&c) || c == '\r' || c == '\n';
    if !cell.contains(['=', '+', '-', '@', '\t', '\r', '\n']) || is_number(cell) {
        return cell.into();
    }
    let mut defused = String::from(if cell.starts_with(['\t', '\r', '\n']) { "'" } else { "" });
    for piece in cell.split_inclusive(is_separator) {
        if piece.trim_start_matches(|c: char| c.is_whitespace() || c == '"').starts_with(['=', '+', '-', '@']) {
            defused.push('\'');
        }
        defused.push_str(piece);
    }
    defused.into()
}

/// Also with a decimal comma, or with its thousands set apart.
fn is_number(cell: &str) -> bool {
    let digits = cell.strip_prefix(['-', '+']).unwrap_or(cell);
    let is_group = |group: &str| !group.is_empty() && group.bytes().all(|byte| byte.is_ascii_digit());
    digits.split(['.', ',', ' ', '\u{a0}', '\u{202f}']).all(is_group)
        || cell.replacen(',', ".", 1).parse::<f64>().is_ok_and(f64::is_finite)
}
