//! Whose a datasource is, and handing it over.

use std::collections::BTreeMap;

use gridpost_config::Config;
use gridpost_config::datasources::MAX_ID_BYTES;
use gridpost_decide::Owners;
use gridpost_domain::{Interval, MessageId, NamespaceId, Tenure};
use gridpost_ledger::{Applied, Draft, Event, Handover, Happened, Result};

use super::Datasources;
use super::items::{Datasource, Edit, Holders, edit};
use crate::settings::Pointer;
use crate::store::Store;

/// A version of the datasources, and how they can be read.
#[derive(Debug, Clone, Copy)]
pub struct Edition {
    pub version: u64,
    pub has_owner_index: bool,
}

impl From<&Pointer> for Edition {
    fn from(pointer: &Pointer) -> Self {
        Self { version: pointer.version, has_owner_index: pointer.has_owner_index }
    }
}

impl Edition {
    /// For distinct ids, among the namespaces of this configuration.
    pub async fn owners(self, store: &Store, config: &Config, ids: &[String]) -> Result<Owners> {
        if !self.has_owner_index {
            let held_by =
                async |namespace: &NamespaceId| Datasources { store, namespace }.held(ids, self.version).await;
            return Owners::read(config, held_by).await;
        }
        let keys = Vec::from_iter(ids.iter().filter(|id| id.len() <= MAX_ID_BYTES).map(|id| Holders::key_of(id)));
        let held = store.get_many::<Holders>(&keys).await?.into_iter().flatten().flat_map(|holders| holders.all);
        let held = held.filter(|it| config.namespaces.contains_key(&it.namespace));
        Ok(held
            .filter_map(|it| it.tenure_in(self.version).cloned().map(|valid| (it.id, it.namespace, valid)))
            .collect())
    }
}

/// Who has one datasource.
#[derive(Default)]
pub struct Holdings {
    pub current: BTreeMap<NamespaceId, Tenure>,
    /// Those whose file has dropped it, or that have been removed.
    pub former: BTreeMap<NamespaceId, Tenure>,
}

impl Edition {
    /// As `owners`, in the order of the ids, and with those who had them before.
    pub async fn holdings(self, store: &Store, config: &Config, ids: &[String]) -> Result<Vec<Holdings>> {
        if !self.has_owner_index {
            let owners = self.owners(store, config, ids).await?;
            let current = |id: &String| owners.of(id).map(|(owner, tenure)| (owner.clone(), tenure.clone())).collect();
            return Ok(ids.iter().map(|id| Holdings { current: current(id), ..Holdings::default() }).collect());
        }
        let keys = Vec::from_iter(ids.iter().map(|id| Holders::key_of(id)));
        let mut all = Vec::new();
        for holders in store.get_many::<Holders>(&keys).await? {
            let mut holdings = Holdings::default();
            for held in holders.into_iter().flat_map(|holders| holders.all) {
                match held.tenure_in(self.version).cloned() {
                    Some(tenure) if config.namespaces.contains_key(&held.namespace) => {
                        holdings.current.insert(held.namespace, tenure);
                    }
                    _ if held.from_version <= self.version => drop(holdings.former.insert(held.namespace, held.valid)),
                    // An `apply` that was cut short has left it.
                    _ => {}
                }
            }
            all.push(holdings);
        }
        Ok(all)
    }
}

pub struct Switch<'a> {
    pub id: &'a str,
    pub from: &'a NamespaceId,
    pub to: &'a NamespaceId,
    pub valid: Interval,
    pub operator: &'a str,
    pub version: u64,
}

impl Switch<'_> {
    /// Both namespaces change, and both get their audit item, or neither.
    pub fn apply(&self, draft: &mut Draft) -> Applied<()> {
        let &Self { id, valid, .. } = self;
        for (namespace, gained) in [(self.from, false), (self.to, true)] {
            let stored: Option<Datasource> = draft.get(Datasource::key_of(namespace, id))?;
            let mut tenure = stored.and_then(|it| it.tenure_in(self.version).cloned()).unwrap_or(Tenure::NEVER);
            if !gained && tenure.at(valid.start()).is_none() {
                return Ok(());
            }
            tenure.cut_out(valid);
            if gained {
                tenure.put(valid);
            }
            edit(draft, namespace, &[Edit::at_once(namespace, id, tenure)])?;
            let (operator, datasource_id) = (self.operator.to_owned(), id.to_owned());
            let happened = Happened::DatasourceMoved { operator, datasource_id, gained, valid };
            let event = Event { number: 1 + u32::from(gained), at: draft.now, happened };
            draft.put(&Handover { id: MessageId::from_move(id, draft.now), namespace: namespace.clone(), event });
        }
        Pointer::note_new_owners(draft)
    }
}
