//! Whose a datasource is, and handing it over.

use std::collections::BTreeMap;

use gridpost_config::Config;
use gridpost_config::datasources::MAX_ID_BYTES;
use gridpost_decide::Owners;
use gridpost_domain::{DatasourceId, Interval, MessageId, NamespaceId, Tenure};
use gridpost_ledger::{Applied, Doubts, Event, Handover, Happened, Result, StorageError, Transaction};

use super::items::{Datasource, Edit, Holders, edit, time_in_doubt};
use crate::pointer::Pointer;
use crate::store::Store;

/// The owners of all datasources, in one version of the configuration.
#[derive(Debug, Clone, Copy)]
pub struct OwnerIndex {
    pub version: u64,
    pub is_built: bool,
}

impl From<&Pointer> for OwnerIndex {
    fn from(pointer: &Pointer) -> Self {
        Self { version: pointer.version, is_built: pointer.knows_owners() }
    }
}

impl OwnerIndex {
    fn must_be_built(self) -> Result<()> {
        if self.is_built { Ok(()) } else { Err(StorageError::not_migrated("the list of datasources")) }
    }

    /// For distinct ids, among the namespaces of this configuration.
    pub async fn owners(self, store: &Store, config: &Config, ids: &[DatasourceId]) -> Result<Owners> {
        self.must_be_built()?;
        let keys = Vec::from_iter(ids.iter().filter(|id| id.len() <= MAX_ID_BYTES).map(Holders::key_of));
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

impl OwnerIndex {
    /// As `owners`, in the order of the ids, and with those who had them before.
    pub async fn holdings(self, store: &Store, config: &Config, ids: &[DatasourceId]) -> Result<Vec<Holdings>> {
        self.must_be_built()?;
        let keys = Vec::from_iter(ids.iter().map(Holders::key_of));
        let mut all = Vec::new();
        for holders in store.get_many::<Holders>(&keys).await? {
            let mut holdings = Holdings::default();
            for held in holders.into_iter().flat_map(|holders| holders.all) {
                match held.tenure_in(self.version).cloned() {
                    Some(tenure) if config.namespaces.contains_key(&held.namespace) => {
                        holdings.current.insert(held.namespace, tenure);
                    }
                    _ if held.from_version <= self.version => {
                        holdings.former.insert(held.namespace, held.valid);
                    }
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
    pub id: &'a DatasourceId,
    pub from: &'a NamespaceId,
    pub to: &'a NamespaceId,
    pub valid: Interval,
    pub operator: &'a str,
    pub version: u64,
}

impl Switch<'_> {
    /// Both namespaces change, and both get their audit item, or neither.
    pub fn apply(&self, transaction: &mut Transaction) -> Applied<()> {
        let &Self { id, valid, .. } = self;
        for (namespace, gained) in [(self.from, false), (self.to, true)] {
            let stored: Option<Datasource> = transaction.get(Datasource::key_of(namespace, id))?;
            let mut tenure = stored.and_then(|it| it.tenure_in(self.version).cloned()).unwrap_or(Tenure::NEVER);
            if !gained && tenure.at(valid.start()).is_none() {
                return Ok(());
            }
            tenure.cut_out(valid);
            if gained {
                tenure.put(valid);
            }
            edit(transaction, namespace, &[Edit::at_once(namespace, id, tenure)])?;
            let operator = self.operator.to_owned();
            let datasource_id = id.to_owned();
            let happened = Happened::DatasourceMoved { operator, datasource_id, gained, valid };
            let event = Event { number: 1 + u32::from(gained), at: transaction.now, happened };
            transaction.put(&Handover {
                id: MessageId::from_move(id, transaction.now),
                namespace: namespace.clone(),
                event,
            });
        }
        Doubts::note(transaction, time_in_doubt(&Tenure::NEVER, &valid.into()).map(|time| (id.clone(), time)));
        Pointer::note_new_owners(transaction)
    }
}
