//! The id of a datasource, which is mostly a metering point.

use std::borrow::Borrow;
use std::fmt;
use std::ops::Deref;

use serde::{Deserialize, Serialize};

/// Any text will do, because a document may name a datasource that no namespace could list.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct DatasourceId(String);

impl DatasourceId {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl From<String> for DatasourceId {
    fn from(text: String) -> Self {
        Self(text)
    }
}

impl From<&str> for DatasourceId {
    fn from(text: &str) -> Self {
        Self(text.to_owned())
    }
}

impl Deref for DatasourceId {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl AsRef<str> for DatasourceId {
    fn as_ref(&self) -> &str {
        &self.0
    }
}

impl Borrow<str> for DatasourceId {
    fn borrow(&self) -> &str {
        &self.0
    }
}

impl PartialEq<&str> for DatasourceId {
    fn eq(&self, other: &&str) -> bool {
        self.0 == *other
    }
}

impl fmt::Display for DatasourceId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl fmt::Debug for DatasourceId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
