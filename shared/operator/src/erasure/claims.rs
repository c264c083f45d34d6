//! What of a family is the namespace's to erase.
//!
//! Readings that were routed are whose the index and the owners say. All others go by the owners alone, and where a
//! point has none, by who holds the document.

use std::collections::BTreeSet;

use gridpost_decide::{Extent, Holding, Reassignment, Removal};
use gridpost_domain::{DatasourceId, Interval, NamespaceId, Tenure};
use gridpost_ledger::{PointEntry, Result, Routed};
use gridpost_runtime::Landing;

use super::family::{Family, points_in};
use super::request::{Held, Obstacle};

#[derive(Default)]
pub(super) struct Claims {
    pub removal: Removal,
    pub held: BTreeSet<Held>,
}

/// The time of one point that is the namespace's, and the time that is some other's. They may overlap.
struct Shares {
    own: Tenure,
    others: Tenure,
}

impl Shares {
    fn of<'a>(namespace: &NamespaceId, all: impl Iterator<Item = (&'a NamespaceId, &'a Tenure)>) -> Self {
        let mut shares = Self { own: Tenure::NEVER, others: Tenure::NEVER };
        for (holder, time) in all {
            let share = if holder == namespace { &mut shares.own } else { &mut shares.others };
            *share = share.with(time);
        }
        shares
    }
}

impl Claims {
    pub async fn of(family: &Family<'_>) -> Result<Self> {
        let mut claims = Self::default();
        for point in family.points.keys() {
            let mut extent = claims.extent_of(family, point);
            for (held, time) in obstacles_to(family, point, &extent.time).await? {
                extent.time = extent.time.without(&time);
                extent.protected = extent.protected.with(&time);
                claims.held.insert(held);
            }
            claims.removal.insert(point.clone(), extent);
        }
        Ok(claims)
    }

    fn extent_of(&mut self, family: &Family<'_>, point: &DatasourceId) -> Extent {
        let own = &family.erasure.namespace;
        let asked = family.erasure.time();
        let routed = Vec::from_iter(family.entries_of(point).filter_map(|entry| entry.routed.as_ref()));
        let holding_of = |routed: &&Routed| Holding::of(&family.current.config, &family.owners, point, routed);
        let holdings = Vec::from_iter(routed.iter().map(holding_of));
        let given = Shares::of(own, holdings.iter().flat_map(|holding| &holding.rightful));
        let owned = Shares::of(own, family.owners.of(point));

        let mut takers = BTreeSet::from_iter(routed.iter().map(|routed| &routed.consignment.namespace));
        if point.is_empty() {
            takers = takers_of_series_with_no_point(family);
        }
        let is_holder =
            takers.contains(own) || family.holder() == Some(own) && (takers.is_empty() || !point.is_empty());
        let by_owners = if is_holder {
            Tenure::default().without(&owned.others.without(&owned.own))
        } else {
            owned.own.without(&owned.others)
        };
        let time = given.own.with(&by_owners).without(&given.others).within(&asked);

        let is_old = family.erasure.span().contains(family.received_at());
        let is_only_taker = if takers.is_empty() { !by_owners.is_never() } else { takers == BTreeSet::from([own]) };
        let is_undated = !routed.is_empty() && routed.iter().all(|routed| routed.runs.is_empty());
        let is_contested = given.own.within(&given.others).overlap(&asked).is_some()
            || is_old && (is_undated || point.is_empty()) && takers.contains(own) && !is_only_taker;
        if is_contested {
            self.held.insert(Held::of(family.root, Obstacle::Inseparable));
        }
        let time = if point.is_empty() && !is_only_taker { Tenure::NEVER } else { time };
        let protected = given.others.with(&Tenure::default().without(&asked));
        Extent { time, protected, takes_undated: is_old && is_only_taker }
    }
}

/// The index has no entries for those. A plan says whose they are, or else where the messages lie.
fn takers_of_series_with_no_point<'f>(family: &'f Family<'_>) -> BTreeSet<&'f NamespaceId> {
    let members = family.members.values().filter(|member| !member.is_answer && !member.is_archive);
    let parts = Vec::from_iter(members.clone().flat_map(|member| &member.plans).flat_map(|(.., plan)| &plan.parts));
    let mut takers = BTreeSet::new();
    if parts.is_empty() {
        takers.extend(members.filter_map(|member| member.namespace.as_ref()));
    }
    let has_none = |part: &&&_| points_in(part).contains(&PointEntry::any_point());
    takers.extend(parts.iter().filter(has_none).filter_map(|part| part.namespace_id.as_ref()));
    takers.remove(NamespaceId::shared());
    takers
}

/// What stands against erasing some of this time yet.
async fn obstacles_to(family: &Family<'_>, point: &DatasourceId, time: &Tenure) -> Result<Vec<(Held, Tenure)>> {
    let store = &family.services.store;
    let is_member = |entry: &PointEntry| family.members.contains_key(&entry.message_id);
    let entries = Vec::from_iter(family.points[point].iter().filter(|entry| entry.has_runs()).cloned());
    let void = store.void_among(entries.iter().map(|entry| entry.message_id)).await?;
    let mut obstacles = Vec::new();

    let plan = Reassignment::plan(&family.current.config, &family.owners, &entries, &void, Interval::ALWAYS);
    let gifts = plan.gifts.iter().map(|gift| (gift.entry, &gift.time));
    for (entry, time) in plan.withdrawals.iter().map(|(entry, time)| (*entry, time)).chain(gifts) {
        if is_member(entry) {
            obstacles.push((Held::of(entry.message_id, Obstacle::ToBeReassigned), time.clone()));
        }
    }

    // If an older value is still to land, this family's must be there to follow it.
    let own = Vec::from_iter(family.entries_of(point).filter_map(|entry| entry.routed.as_ref()));
    for (entry, other) in entries.iter().filter(|it| !is_member(it)).filter_map(|it| Some((it, it.routed.as_ref()?))) {
        let is_older = own.iter().any(|own| own.consignment.outranks(&other.consignment) && own.meets(other));
        for pair in other.consignment.pairs.iter().filter(|_| is_older) {
            if matches!(store.landing_of(entry.message_id, pair).await?, Landing::ToCome | Landing::Possible) {
                obstacles.push((Held::of(entry.message_id, Obstacle::Unfinished), other.time()));
            }
        }
    }
    obstacles.retain(|(_, held)| held.overlap(time).is_some());
    Ok(obstacles)
}
