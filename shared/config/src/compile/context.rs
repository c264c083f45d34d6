use std::cell::RefCell;
use std::collections::BTreeMap;

use jiff::Timestamp;
use secrecy::SecretString;

use super::folder::Folder;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    /// Certificates and secrets are not looked at.
    Route,
    /// A missing environment variable is a warning.
    Check,
    Apply,
}

pub struct Options<'a> {
    pub purpose: Purpose,
    pub now: Timestamp,
    pub environment: &'a dyn Fn(&str) -> Option<String>,
}

/// What every part of the compiler reads from and adds to.
pub(super) struct Context<'a> {
    pub folder: Folder<'a>,
    pub options: &'a Options<'a>,
    pub secrets: RefCell<BTreeMap<String, SecretString>>,
    /// `None` for a schema that did not compile, so that it is reported once.
    pub schemas: RefCell<BTreeMap<String, Option<gridpost_xml::Schema>>>,
}

/// The things of one kind, by name. One that is there but broken is `None`: references to it are not dangling.
pub(super) type Declared<K, V> = BTreeMap<K, Option<V>>;

pub(super) fn intact<K: Ord, V>(declared: Declared<K, V>) -> BTreeMap<K, V> {
    declared.into_iter().filter_map(|(name, value)| Some((name, value?))).collect()
}
