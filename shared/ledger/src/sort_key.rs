//! The sort keys of the index: an optional section, a time, and then the id.

use jiff::Timestamp;

use crate::item::IndexEntry;

/// Begins each partition of the shelf of due work.
pub(crate) const DUE: &str = "due#";

pub fn sortable(time: Timestamp) -> String {
    format!("{:015}", time.as_millisecond().max(0))
}

/// The section with no name comes first. It has all the entries of format 1.
pub fn start_of(section: &str) -> String {
    if section.is_empty() { String::new() } else { format!("~{section}#") }
}

pub fn end_of(section: &str) -> String {
    format!("{}~", start_of(section))
}

/// The section of a sort key, and the rest, which begins with its time.
pub fn split(sort: &str) -> (&str, &str) {
    sort.strip_prefix('~').and_then(|rest| rest.split_once('#')).unwrap_or(("", sort))
}

/// A move in the index costs two writes. So a due item keeps a spot that only makes `sweep` look early, and not yet.
pub(crate) fn in_old_spot(new: IndexEntry, old: Option<&IndexEntry>, now: Timestamp) -> IndexEntry {
    let Some(old) = old else { return new };
    let (section, _) = split(&new.key.sort);
    let earliest = format!("{}{}", start_of(section), sortable(now));
    let is_on_due_shelf = old.key.partition.starts_with(DUE) && old.key.partition == new.key.partition;
    if is_on_due_shelf && earliest <= old.key.sort && old.key.sort < new.key.sort {
        return IndexEntry { key: old.key.clone(), ..new };
    }
    new
}
