//! Takes measured values out of a text that may quote a document, for the places from which nothing is erased.

use std::sync::LazyLock;

use regex_lite::{Captures, Regex};

use crate::{Problem, RejectReason};

/// What has digits, and is known to be no value.
const KEPT: [&str; 7] = [
    r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}",
    r"\d{4}-\d\d-\d\d(?:T\d\d:\d\d(?::\d\d(?:\.\d+)?)?(?:Z|[+-]\d\d:\d\d)?)?",
    // A party's or a point's number.
    r"\d{13,}\b",
    r"\b(?:line|column|position|version|HTTP) \d+",
    r"\b\d+ (?:series|faults|more|intervals|decimals|parts|bytes|MiB)\b",
    // A code such as TEN-100243, and any word that begins with a letter.
    r"\b[A-Z]+-\d+",
    r"[A-Za-z_]\w*",
];

/// Whatever else begins with a digit counts as a number, since a value that is rejected need not be a proper one.
const NUMBER: &str = r"\d(?:[\w.,]*\w)?";

/// Each number becomes `#`.
pub fn without_values(text: &str) -> String {
    static PATTERN: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(&format!("({})|{NUMBER}", KEPT.join("|"))).expect("a valid pattern"));
    PATTERN.replace_all(text, |found: &Captures<'_>| found.get(1).map_or("#", |kept| kept.as_str()).to_owned()).into()
}

impl RejectReason {
    pub fn without_values(&self) -> Self {
        Self { text: without_values(&self.text), ..self.clone() }
    }
}

impl Problem {
    pub fn without_values(&self) -> Self {
        let reasons = self.reasons.iter().map(RejectReason::without_values).collect();
        Self { code: self.code, detail: without_values(&self.detail), reasons }
    }
}

#[cfg(test)]
mod tests {
    use super::without_values;

    #[test]
    fn a_value_goes_however_it_is_quoted() {
        for (text, masked) in [
            ("quantity -12.345 at position 3 is negative", "quantity -# at position 3 is negative"),
            ("line 7: '12,5x' is no xs:decimal", "line 7: '#' is no xs:decimal"),
            (r#"HTTP 400: {"quantity":"0.1234567890123456"}"#, r##"HTTP 400: {"quantity":"#"}"##),
            ("<quantity>1.5E3</quantity> is over 40kWh.", "<quantity>#</quantity> is over #."),
            ("871687120000020019;2026-03-01T00:00+01:00;7", "871687120000020019;2026-03-01T00:00+01:00;#"),
        ] {
            assert_eq!(without_values(text), masked);
            assert_eq!(without_values(masked), masked);
        }
    }

    #[test]
    fn ids_codes_times_and_counts_stay() {
        for text in [
            "version 10 was accepted (message 05df8a1c-9942-5c17-b423-556b3f28d612)",
            "TEN-100243 A02 for enrx_org_004 at 2026-03-29T01:00:00.5Z, with PT15M",
            "3 faults; the rest is accepted, but not 2 series",
        ] {
            assert_eq!(without_values(text), text);
        }
    }
}
