//! Reads what `gridpost datasources list` prints, as text or as JSON.

use serde::Deserialize;

use crate::sheet::Row;

const HEADER: [&str; 4] = ["datasource_id", "valid_from", "valid_to", "namespace_id"];

#[derive(Default, Deserialize)]
struct Line {
    datasource_id: String,
    valid_from: Option<String>,
    valid_to: Option<String>,
    namespace_id: Option<String>,
}

/// As the rows of a sheet, with a header. `None` for any other text, and for bare ids, which are a sheet as they stand.
pub(super) fn rows(text: &str) -> Option<Vec<Row>> {
    let is_json = text.trim_start().starts_with('{');
    if !is_json && !text.contains(" from ") && !text.contains(" until ") {
        return None;
    }
    let mut rows = vec![Row { number: 0, cells: HEADER.map(str::to_owned).to_vec(), has_open_quote: false }];
    for (number, line) in (1..).zip(text.lines()).filter(|(_, line)| !line.trim().is_empty()) {
        let line = if is_json { serde_json::from_str(line).ok()? } else { read_words(line)? };
        let cells = [Some(line.datasource_id), line.valid_from, line.valid_to, line.namespace_id];
        rows.push(Row { number, cells: cells.map(Option::unwrap_or_default).to_vec(), has_open_quote: false });
    }
    Some(rows)
}

fn read_words(line: &str) -> Option<Line> {
    let (id, from, to) = match Vec::from_iter(line.split_whitespace())[..] {
        [id] => (id, None, None),
        [id, "from", from] => (id, Some(from), None),
        [id, "until", to] => (id, None, Some(to)),
        [id, "from", from, "until", to] => (id, Some(from), Some(to)),
        _ => return None,
    };
    if id.contains([',', ';', '|']) {
        return None;
    }
    let valid_from = from.map(str::to_owned);
    let valid_to = to.map(str::to_owned);
    Some(Line { datasource_id: id.to_owned(), valid_from, valid_to, ..Line::default() })
}
