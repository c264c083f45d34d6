//! Who has a document's datasources, among all namespaces. This costs a look-up in each, so it is kept for doubts.

use std::collections::{BTreeMap, BTreeSet};

use futures::{StreamExt, TryStreamExt};
use gridpost_config::Config;
use gridpost_domain::{NamespaceId, shorten};
use gridpost_ledger::{Message, Result};

const PARALLEL_LOOKUPS: usize = 8;

/// No list is empty.
#[derive(Default)]
pub struct Owners(BTreeMap<NamespaceId, Vec<String>>);

impl Owners {
    pub async fn read(config: &Config, known_to: impl AsyncFn(&NamespaceId) -> Result<Vec<String>>) -> Result<Self> {
        let look_up = async |namespace: &NamespaceId| known_to(namespace).await.map(|ids| (namespace.clone(), ids));
        let lookups = futures::stream::iter(config.namespaces.keys()).map(look_up).buffered(PARALLEL_LOOKUPS);
        let mut owners: BTreeMap<_, Vec<String>> = lookups.try_collect().await?;
        owners.retain(|_, ids| !ids.is_empty());
        Ok(Self(owners))
    }

    pub fn includes(&self, namespace: &NamespaceId) -> bool {
        self.0.contains_key(namespace)
    }

    /// Names the others that have a datasource which this namespace has not, if there are any.
    pub fn strangers_to(&self, namespace: &NamespaceId) -> Option<String> {
        let own: BTreeSet<&String> = self.0.get(namespace).into_iter().flatten().collect();
        let describe = |(owner, ids): (&NamespaceId, &Vec<String>)| {
            let mut foreign = ids.iter().filter(|id| !own.contains(id));
            let first = shorten(foreign.next()?, 40);
            Some(match foreign.count() {
                0 => format!("{owner} has {first}"),
                more => format!("{owner} has {first} and {more} more"),
            })
        };
        let strangers: Vec<String> = self.0.iter().filter_map(describe).collect();
        (!strangers.is_empty()).then(|| strangers.join("; "))
    }

    /// A message lists only its first datasources, and `retry --as` must find every owner by those.
    pub(crate) fn bring_forward(&self, datasources: &mut [String]) {
        if datasources.len() > Message::MAX_LISTED_DATASOURCES {
            let firsts: BTreeSet<&String> = self.0.values().filter_map(|ids| ids.first()).collect();
            datasources.sort_by_key(|id| !firsts.contains(id));
        }
    }
}
