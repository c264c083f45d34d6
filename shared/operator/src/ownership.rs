//! Changes to the datasources of namespaces that have no file. The caller holds the apply lock.

use std::collections::BTreeMap;

use gridpost_config::Config;
use gridpost_decide::Owners;
use gridpost_domain::limits::MAX_INTERVALS;
use gridpost_domain::{Interval, NamespaceId, Tenure};
use gridpost_ledger::Result;
use gridpost_runtime::datasources::{Edition, Switch};
use gridpost_runtime::settings::Pointer;
use gridpost_runtime::{Pace, Store};
use jiff::Timestamp;

const IDS_PER_READ: usize = 1000;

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
    pub async fn who(&self, id: &str) -> Result<Vec<(Interval, NamespaceId)>> {
        let owners = self.owners(&[id.to_owned()]).await?;
        let all = owners.of(id).flat_map(|(owner, tenure)| tenure.intervals().iter().map(|it| (*it, owner.clone())));
        let mut all = Vec::from_iter(all);
        all.sort();
        Ok(all)
    }

    /// Turns the dates to add into those that the namespace then has. Returns why it cannot have them, if so.
    pub async fn add_to(&self, namespace: &NamespaceId, new: &mut BTreeMap<String, Tenure>) -> Result<Vec<String>> {
        let (rivals, mut objections) = (self.config.rivals_of(namespace), Vec::new());
        let is_in_doubt = |tenure: &Tenure| !rivals.is_empty() || !tenure.is_always();
        let mut all = Vec::from_iter(new.iter_mut().filter(|(_, tenure)| is_in_doubt(tenure)));
        for page in all.chunks_mut(IDS_PER_READ) {
            let owners = self.owners(&Vec::from_iter(page.iter().map(|(id, _)| (*id).clone()))).await?;
            for (id, added) in page {
                for (owner, theirs) in owners.of(id).filter(|(owner, _)| rivals.contains(owner)) {
                    let objection = |when| format!("{owner}, behind the same mailbox, has {id} {when}");
                    objections.extend(theirs.overlap(added).map(objection));
                }
                let mut tenure = tenure_of(&owners, id, namespace);
                added.intervals().iter().for_each(|interval| tenure.put(*interval));
                if tenure.intervals().len() > MAX_INTERVALS {
                    objections.push(format!("{id} would have more than {MAX_INTERVALS} intervals"));
                }
                **added = tenure;
            }
        }
        Ok(objections)
    }

    /// What the namespace has left of each without this interval.
    pub async fn without(
        &self,
        namespace: &NamespaceId,
        ids: &[String],
        gap: Interval,
    ) -> Result<BTreeMap<String, Tenure>> {
        let owners = self.owners(ids).await?;
        let mut left = BTreeMap::from_iter(ids.iter().map(|id| (id.clone(), tenure_of(&owners, id, namespace))));
        left.values_mut().for_each(|tenure| tenure.cut_out(gap));
        Ok(left)
    }

    /// Hands over the rest of the interval that `from` lies in, so that a later switch stays as it is.
    pub async fn switch(&self, id: &str, to: &NamespaceId, from: Timestamp, operator: &str) -> Result<Moved> {
        let mut holders = self.who(id).await?;
        holders.retain(|(interval, _)| interval.contains(from));
        let (rivals, has_it) = (self.config.rivals_of(to), holders.iter().any(|(_, owner)| owner == to));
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
        let (valid, version) =
            (Interval { valid_from: Some(from), ..*interval }, Pointer::read(self.store).await?.version);
        let switch = Switch { id, from: owner, to, valid, operator, version };
        self.store.apply(|draft| switch.apply(draft)).await?;
        Ok(Moved::From(owner.clone(), valid))
    }

    pub fn objection_to_changing(&self, namespace: &NamespaceId) -> Option<String> {
        self.config.namespaces.get(namespace)?.has_datasource_file.then(|| {
            format!(
                "datasources/{namespace}.csv holds this namespace's datasources, so the next apply would undo this; \
                 edit that file, or remove it and apply"
            )
        })
    }

    async fn owners(&self, ids: &[String]) -> Result<Owners> {
        let read = async || Edition::from(&Pointer::read(self.store).await?).owners(self.store, self.config, ids).await;
        Pace::default().patiently(read).await
    }
}

fn tenure_of(owners: &Owners, id: &str, namespace: &NamespaceId) -> Tenure {
    owners.of(id).find(|(owner, _)| *owner == namespace).map_or(Tenure::NEVER, |(_, tenure)| tenure.clone())
}
