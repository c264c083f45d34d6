//! Who has a document's datasources, among all namespaces, and when.

use std::collections::{BTreeMap, BTreeSet};

use gridpost_config::Config;
use gridpost_domain::{Calendar, DatasourceId, Interval, MessageTypeName, NamespaceId, Tenure, shorten};
use gridpost_ledger::MAX_LISTED_DATASOURCES;
use jiff::tz::TimeZone;

const NAMED_IDS: usize = 3;

#[derive(Debug, Default)]
pub struct Owners(BTreeMap<DatasourceId, BTreeMap<NamespaceId, Tenure>>);

impl FromIterator<(DatasourceId, NamespaceId, Tenure)> for Owners {
    fn from_iter<I: IntoIterator<Item = (DatasourceId, NamespaceId, Tenure)>>(holdings: I) -> Self {
        let mut owners = Self::default();
        for (id, namespace, tenure) in holdings {
            owners.0.entry(id).or_default().insert(namespace, tenure);
        }
        owners
    }
}

impl Owners {
    /// See [`Calendar::align`].
    pub(crate) fn aligned_to(mut self, calendar: &Calendar, dates_zone: &TimeZone) -> Self {
        for tenure in self.0.values_mut().flat_map(BTreeMap::values_mut) {
            *tenure = calendar.align(std::mem::replace(tenure, Tenure::NEVER), dates_zone);
        }
        self
    }

    /// As the last check sees them for this type, whose day may not begin at midnight.
    pub fn for_type(self, config: &Config, namespace: &NamespaceId, message_type: &MessageTypeName) -> Self {
        let settings = config.config_set_of(namespace).and_then(|set| set.message_types.get(message_type));
        match settings.and_then(|it| it.calendar().ok()).filter(|calendar| !calendar.starts_at_midnight()) {
            Some(calendar) => self.aligned_to(&calendar, &config.time_zone()),
            None => self,
        }
    }

    pub fn of(&self, id: &str) -> impl Iterator<Item = (&NamespaceId, &Tenure)> {
        self.0.get(id).into_iter().flatten()
    }

    pub fn always_has(&self, namespace: &NamespaceId, id: &str) -> bool {
        self.0.get(id).and_then(|holders| holders.get(namespace)).is_some_and(Tenure::is_always)
    }

    /// Whether it has any of them, at any time.
    pub(crate) fn includes(&self, namespace: &NamespaceId) -> bool {
        self.0.values().any(|holders| holders.contains_key(namespace))
    }

    /// Whether any of them is, at some time, only another's.
    pub(crate) fn has_others_than(&self, namespace: &NamespaceId) -> bool {
        self.0.keys().any(|id| self.only_anothers(namespace, id, Interval::ALWAYS).is_some())
    }

    /// A namespace that has the point at some moment within `time` at which this one does not, with its interval.
    pub fn only_anothers(&self, namespace: &NamespaceId, id: &str, time: Interval) -> Option<(&NamespaceId, Interval)> {
        let holders = self.0.get(id)?;
        let mut others = holders.iter().filter(|(holder, _)| *holder != namespace).peekable();
        others.peek()?;
        let mut uncovered = Tenure::from(time);
        for own in holders.get(namespace).into_iter().flat_map(Tenure::intervals) {
            uncovered.cut_out(*own);
        }
        others.find_map(|(holder, tenure)| Some((holder, tenure.at(tenure.overlap(&uncovered)?.start())?)))
    }

    pub(crate) fn has_dates(&self) -> bool {
        self.0.values().flat_map(BTreeMap::values).any(|tenure| !tenure.is_always())
    }

    /// Names the others that have a datasource which this namespace has not, whenever it was measured.
    pub fn strangers_to(&self, namespace: &NamespaceId) -> Option<String> {
        let mut foreign: BTreeMap<&NamespaceId, Vec<&str>> = BTreeMap::new();
        for (id, holders) in self.0.iter().filter(|(_, holders)| !holders.contains_key(namespace)) {
            for (owner, _) in holders.iter().filter(|(_, tenure)| tenure.is_always()) {
                foreign.entry(owner).or_default().push(id);
            }
        }
        let strangers = Vec::from_iter(foreign.iter().map(|(owner, ids)| format!("{owner} has {}", some_of(ids))));
        (!strangers.is_empty()).then(|| strangers.join("; "))
    }

    /// A message lists only its first datasources, and `retry --as` must find every owner by those.
    pub(crate) fn bring_forward(&self, datasources: &mut [DatasourceId]) {
        if datasources.len() > MAX_LISTED_DATASOURCES {
            let mut seen = BTreeSet::new();
            datasources.sort_by_cached_key(|id| self.of(id).filter(|(owner, _)| seen.insert(*owner)).count() == 0);
        }
    }
}

/// The first few, and the number of the rest.
pub(crate) fn some_of(ids: &[impl AsRef<str>]) -> String {
    let named = Vec::from_iter(ids.iter().take(NAMED_IDS).map(|id| shorten(id.as_ref(), 40))).join(", ");
    if ids.len() > NAMED_IDS { format!("{named} and {} more", ids.len() - NAMED_IDS) } else { named }
}
