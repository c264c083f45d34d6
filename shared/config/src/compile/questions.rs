//! `search` and `expect`: what an operator wants to be able to ask about a type.

use std::collections::BTreeSet;

use jiff::civil::Time;
use schemars::JsonSchema;
use serde::Deserialize;

use super::shape::{List, items};
use crate::report::{Location, suggest};
use crate::{Expected, TypeVersion};

const DATASOURCE: &str = "datasource";

#[derive(Deserialize, JsonSchema)]
pub(super) struct ExpectKeys {
    /// a time of day such as "09:00"
    #[schemars(required)]
    daily_by: Option<String>,
    /// a share from 0 to 1, such as 0.99
    alarm_below: Option<f64>,
}

/// `version` has all else that it inherits.
pub(super) fn read_search(names: List<String>, version: &TypeVersion, section: &Location<'_>) -> BTreeSet<String> {
    let mut search = BTreeSet::new();
    for (name, place) in items(names, section.key("search")) {
        match (name == DATASOURCE, version.fields.contains_key(&name)) {
            (true, true) => place.error("a field is named `datasource` too", "give that field another name"),
            (true, false) if version.datasource.is_none() => section.demand(DATASOURCE, "an XPath: `search` names it"),
            (false, false) if !section.is_faulty(&format!("fields.{name}")) => {
                let known = version.fields.keys().map(String::as_str).chain([DATASOURCE]);
                place.error(format!("there is no field `{name}`"), suggest(&name, known, "add it to `fields`"));
            }
            _ if name.contains('=') => place.error("`--field` cannot name a field that has a `=`", "rename the field"),
            _ => {
                search.insert(name);
            }
        }
    }
    search
}

pub(super) fn read_expect(keys: ExpectKeys, first: &TypeVersion, entry: &Location<'_>) -> Option<Expected> {
    if first.datasource.is_none() {
        entry.demand(DATASOURCE, "an XPath: `expect` goes by the point of each series");
    }
    if first.time_series.is_none() {
        entry.demand("time_series", "\"nedu\" or \"cim\": `expect` counts readings");
    }
    let alarm_below = keys.alarm_below.unwrap_or(1.0);
    if !(0.0..=1.0).contains(&alarm_below) {
        let remedy = "set it to a share from 0 to 1; 99% is 0.99";
        entry.key("expect.alarm_below").error(format!("{alarm_below} is out of range"), remedy);
    }
    Some(Expected { daily_by: time_of_day(&keys.daily_by?, &entry.key("expect.daily_by"))?, alarm_below })
}

pub(super) fn time_of_day(text: &str, place: &Location<'_>) -> Option<Time> {
    Time::strptime("%H:%M", text).or_else(|_| Time::strptime("%H:%M:%S", text)).ok().or_else(|| {
        place.refuse(format!("{text:?} is not a time of day"), "write it as \"09:00\"; it is in the type's `time_zone`")
    })
}
