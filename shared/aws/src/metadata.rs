//! An object's marks, as S3's user metadata: JSON, percent-encoded where a header needs that.

use std::collections::HashMap;

use gridpost_runtime::ports::Marks;
use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, utf8_percent_encode};
use serde::Serialize;
use serde::de::DeserializeOwned;

const STAMP: &str = "gridpost-stamp";
const ERASURE: &str = "gridpost-erasure";
const NOT_IN_HEADERS: &AsciiSet = &CONTROLS.add(b'%').add(b' ');
/// S3 allows 2 KB for all, and an erasure's mark must find room later. Only ids of absurd length need more.
const MAX_STAMP_BYTES: usize = 1400;

pub(crate) fn of(Marks { stamp, erasure }: &Marks) -> HashMap<String, String> {
    let stamp = stamp.as_ref().map(encode).filter(|text| text.len() <= MAX_STAMP_BYTES);
    let all = [(STAMP, stamp), (ERASURE, erasure.as_ref().map(encode))];
    all.into_iter().filter_map(|(name, text)| Some((name.to_owned(), text?))).collect()
}

pub(crate) fn marks_in(metadata: Option<&HashMap<String, String>>) -> serde_json::Result<Marks> {
    let text_of = |name| metadata.and_then(|all| all.get(name));
    Ok(Marks { stamp: decode(text_of(STAMP))?, erasure: decode(text_of(ERASURE))? })
}

fn encode(value: &impl Serialize) -> String {
    utf8_percent_encode(&serde_json::to_string(value).expect("it has only text keys"), NOT_IN_HEADERS).to_string()
}

fn decode<T: DeserializeOwned>(text: Option<&String>) -> serde_json::Result<Option<T>> {
    text.map(|text| serde_json::from_slice(&Vec::from_iter(percent_decode_str(text)))).transpose()
}
