//! Changes to the datasources of namespaces that have no file. The caller holds the apply lock.

use std::collections::{BTreeMap, BTreeSet};

use gridpost_config::Config;
use gridpost_decide::Owners;
use gridpost_domain::{DatasourceId, Interval, NamespaceId, Tenure};
use gridpost_ledger::Result;
use gridpost_runtime::datasources::{Holdings, OwnerIndex, Switch};
use gridpost_runtime::{Pace, Pointer, Store};
use jiff::Timestamp;

use crate::review::{IDS_PER_READ, ObjectionKind, Objections, Review};

/// Dates by namespace and id.
type Tenures = BTreeMap<NamespaceId, BTreeMap<DatasourceId, Tenure>>;

/// What a command would do.
pub struct PlannedOwners {
    /// Only what changes, with all the dates that it then has.
    pub wanted: Tenures,
    pub objections: Objections,
}

pub struct Ownership<'a> {
    pub store: &'a Store,
    pub config: &'a Config,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Moved {
    From(NamespaceId, Interval),
    Already,
    Refused(String),
}

impl Ownership<'_> {
    /// Each owner's intervals, oldest first.
    pub async fn who(&self, id: &DatasourceId) -> Result<Vec<(Interval, NamespaceId)>> {
        let owners = self.owners(&[id.to_owned()]).await?;
        let all = owners.of(id).flat_map(|(owner, tenure)| tenure.intervals().iter().map(|it| (*it, owner.clone())));
        let mut all = Vec::from_iter(all);
        all.sort();
        Ok(all)
    }

    /// Each new interval replaces those of its namespace and id that it overlaps.
    pub async fn plan_adding(&self, new: &Tenures, may_rewrite: bool) -> Result<PlannedOwners> {
        let mut review = Review::new(self.config, self.store.now(), may_rewrite);
        let mut wanted = Tenures::new();
        let ids = Vec::from_iter(BTreeSet::from_iter(new.values().flat_map(BTreeMap::keys)).into_iter().cloned());
        for page in ids.chunks(IDS_PER_READ) {
            for (id, before) in page.iter().zip(self.holdings(page).await?) {
                let mut after = before.current.clone();
                for (namespace, added) in new.iter().filter_map(|(namespace, own)| Some((namespace, own.get(id)?))) {
                    let had = before.current.get(namespace);
                    let mut tenure = had.cloned().unwrap_or(Tenure::NEVER);
                    for interval in added.intervals() {
                        tenure.put(*interval);
                    }
                    if had.is_some_and(|had| only_loses_open_start(had, &tenure)) {
                        review.object(ObjectionKind::PastDropped, format!("{namespace} would lose the past of {id}"));
                    }
                    if had != Some(&tenure) {
                        wanted.entry(namespace.clone()).or_default().insert(id.clone(), tenure.clone());
                    }
                    after.insert(namespace.clone(), tenure);
                }
                if after != before.current {
                    review.point(id, &before, &after);
                }
            }
        }
        Ok(PlannedOwners { wanted, objections: review.objections })
    }

    /// The namespace is to have these ids no longer during `gap`.
    pub async fn plan_removing(
        &self,
        namespace: &NamespaceId,
        ids: &[DatasourceId],
        gap: Interval,
        may_rewrite: bool,
    ) -> Result<PlannedOwners> {
        let mut review = Review::new(self.config, self.store.now(), may_rewrite);
        let mut left = BTreeMap::new();
        for (id, mut holdings) in ids.iter().zip(self.holdings(ids).await?) {
            let Some(had) = holdings.current.remove(namespace) else { continue };
            if had.start().is_some_and(|first| gap.contains(first) && first < self.store.now()) {
                review.object(ObjectionKind::PastDropped, format!("{namespace} would lose the past of {id}"));
            }
            let mut tenure = had.clone();
            tenure.cut_out(gap);
            if tenure != had {
                left.insert(id.clone(), tenure);
            }
        }
        Ok(PlannedOwners { wanted: Tenures::from([(namespace.clone(), left)]), objections: review.objections })
    }

    /// Hands over the rest of the interval that `from` lies in, so that a later switch stays as it is.
    pub async fn switch(&self, id: &DatasourceId, to: &NamespaceId, from: Timestamp, operator: &str) -> Result<Moved> {
        let mut holders = self.who(id).await?;
        holders.retain(|(interval, _)| interval.contains(from));
        let rivals = self.config.rivals_of(to);
        let has_it = holders.iter().any(|(_, owner)| owner == to);
        // Namespaces of other mailboxes may share the point, and keep it.
        if has_it || holders.iter().any(|(_, owner)| rivals.contains(owner)) {
            holders.retain(|(_, owner)| rivals.contains(owner));
        }
        let (interval, owner) = match holders.as_slice() {
            [] if has_it => return Ok(Moved::Already),
            [] => return Ok(Moved::Refused(format!("nobody has {id} at {from}; use `gridpost datasources add`"))),
            [only] => only,
            all => {
                let names = Vec::from_iter(all.iter().map(|(_, owner)| owner.as_str())).join(" and ");
                return Ok(Moved::Refused(format!("{names} each have {id} at {from}; use `remove` and `add`")));
            }
        };
        if let Some(reason) = [owner, to].into_iter().find_map(|namespace| self.objection_to_changing(namespace)) {
            return Ok(Moved::Refused(reason));
        }
        let valid = Interval { valid_from: Some(from), ..*interval };
        let version = Pointer::read(self.store).await?.version;
        let switch = Switch { id, from: owner, to, valid, operator, version };
        self.store.apply(|transaction| switch.apply(transaction)).await?;
        Ok(Moved::From(owner.clone(), valid))
    }

    pub fn objection_to_changing(&self, namespace: &NamespaceId) -> Option<String> {
        self.config.namespaces.get(namespace)?.has_datasource_file.then(|| {
            format!(
                "datasources/{namespace}.csv, or `has_datasources` in service.toml, gives this namespace's datasources, \
                 so the next apply would undo this; edit that, or remove it and apply"
            )
        })
    }

    async fn owners(&self, ids: &[DatasourceId]) -> Result<Owners> {
        let read =
            async || OwnerIndex::from(&Pointer::read(self.store).await?).owners(self.store, self.config, ids).await;
        Pace::default().patiently(read).await
    }

    async fn holdings(&self, ids: &[DatasourceId]) -> Result<Vec<Holdings>> {
        let read =
            async || OwnerIndex::from(&Pointer::read(self.store).await?).holdings(self.store, self.config, ids).await;
        Pace::default().patiently(read).await
    }
}

/// Such a change is no switch and no end. It only says that the namespace never had the time before.
fn only_loses_open_start(had: &Tenure, has: &Tenure) -> bool {
    let has_open_start = |tenure: &Tenure| tenure.start() == Some(Timestamp::MIN);
    has_open_start(had) && !has_open_start(has) && has.intervals().iter().all(|interval| interval.valid_to.is_none())
}
