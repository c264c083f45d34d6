//! The fields of a query or a form.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::str::FromStr;

use anyhow::Result;

use crate::exit::Misuse;

/// The filled fields of a query or a form.
pub(super) type FormFields = BTreeMap<String, String>;

pub(super) fn fields_in(encoded: &[u8]) -> FormFields {
    let pairs = url::form_urlencoded::parse(encoded).map(|(name, value)| (name.into_owned(), value.trim().to_owned()));
    pairs.filter(|(_, value)| !value.is_empty()).collect()
}

/// A page with these of the fields as its query.
pub(super) fn page_with(page: &str, fields: &FormFields, names: &[&str]) -> String {
    let kept = fields.iter().filter(|(name, _)| names.contains(&name.as_str()));
    match url::form_urlencoded::Serializer::new(String::new()).extend_pairs(kept).finish().as_str() {
        "" => page.to_owned(),
        query => format!("{page}?{query}"),
    }
}

pub(super) fn parsed<T: FromStr<Err: Display>>(fields: &FormFields, name: &str) -> Result<Option<T>, Misuse> {
    fields.get(name).map(|text| text.parse().map_err(|error| Misuse(format!("{name}: {error}")))).transpose()
}
