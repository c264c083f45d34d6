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

pub(super) fn parsed<T: FromStr<Err: Display>>(fields: &FormFields, name: &str) -> Result<Option<T>, Misuse> {
    fields.get(name).map(|text| text.parse().map_err(|error| Misuse(format!("{name}: {error}")))).transpose()
}
