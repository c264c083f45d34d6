//! `gridpost readings`: the current value of each reading that a namespace owned, by point and time.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use futures::StreamExt;
use gridpost_config::Config;
use gridpost_decide::{EnteredDocument, Holding, Overlay, Owners, digest_of_labels};
use gridpost_domain::{DatasourceId, Interval, MessageId, MessageTypeName, NamespaceId, Tenure};
use gridpost_ledger::{Consignment, PointEntry, Result, Run, StorageError};
use gridpost_market::{Reading, SeriesLabels};
use gridpost_runtime::datasources::Datasources;
use gridpost_runtime::settings::Settings;
use gridpost_runtime::{PARALLEL_POINTS, PointHistory, Services};
use serde::Serialize;

use crate::spool::Spool;

const PARALLEL_DOCUMENTS: usize = 4;

pub struct ReadingsQuery<'a> {
    pub namespace: &'a NamespaceId,
    /// A reading counts if it starts within this.
    pub span: Interval,
    pub datasource: Option<&'a DatasourceId>,
    pub message_type: Option<&'a MessageTypeName>,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct CurrentReading {
    #[serde(flatten)]
    pub reading: Reading,
    pub message_type: MessageTypeName,
    pub message_id: MessageId,
}

/// A message that may have the current value of some of one point's readings.
struct Source {
    id: MessageId,
    consignment: Consignment,
    is_resend: bool,
    /// In which its readings are the namespace's.
    owned: Tenure,
}

impl ReadingsQuery<'_> {
    /// Visits each point that has readings. Returns the keys of the payloads that are gone, whose readings are left out.
    pub async fn run(
        &self,
        services: &Services,
        settings: &Settings,
        mut visit: impl FnMut(Vec<CurrentReading>),
    ) -> Result<BTreeSet<String>> {
        let store = &services.store;
        let points = match self.datasource {
            Some(point) => vec![point.clone()],
            None => {
                Datasources { store, namespace: self.namespace }.list(settings.version).await?.into_keys().collect()
            }
        };
        let mut spool = Spool::new();
        let mut missing = BTreeSet::new();
        for (number, batch) in points.chunks(PARALLEL_POINTS).enumerate() {
            let owners = settings.owner_index().owners(store, &settings.config, batch).await?;
            let find = async |point| {
                Result::Ok(self.sources_in(&settings.config, &owners, store.point_history(point, self.span).await?))
            };
            let sources = futures::future::try_join_all(batch.iter().map(find)).await?;
            let mut unread =
                BTreeMap::from_iter(sources.iter().flatten().map(|source| (source.id, &source.consignment)));
            unread.retain(|id, consignment| !spool.has(*id) && !missing.contains(&consignment.payload_key));
            missing.extend(self.spool_all(services, unread, &points[number * PARALLEL_POINTS..], &mut spool).await?);
            for (point, sources) in batch.iter().zip(&sources) {
                let current = current_among(point, sources, &mut spool).map_err(spool_error)?;
                if !current.is_empty() {
                    visit(current);
                }
            }
        }
        Ok(missing)
    }

    /// The highest rank first. It leaves out those that newer ones replace wholly.
    fn sources_in(
        &self,
        config: &Config,
        owners: &Owners,
        PointHistory { entries, void }: PointHistory,
    ) -> Vec<Source> {
        let mut by_type = BTreeMap::<MessageTypeName, Vec<(Source, Vec<Run>)>>::new();
        for PointEntry { point, message_id, routed, .. } in
            entries.into_iter().filter(|entry| !void.contains(&entry.message_id))
        {
            let Some(routed) =
                routed.filter(|it| self.message_type.is_none_or(|name| *name == it.consignment.message_type))
            else {
                continue;
            };
            let Some(owned) = Holding::of(config, owners, &point, &routed).rightful.remove(self.namespace) else {
                continue;
            };
            let runs = routed.runs.iter().flat_map(|run| run.cut_to(&owned)).collect();
            let source =
                Source { id: message_id, consignment: routed.consignment, is_resend: routed.cut_from.is_some(), owned };
            by_type.entry(source.consignment.message_type.clone()).or_default().push((source, runs));
        }
        let mut sources = Vec::new();
        for mut all in by_type.into_values() {
            // Of one document, the namespace's first message is the one to name.
            all.sort_by_cached_key(|(source, _)| {
                (
                    Reverse(source.consignment.rank.clone()),
                    source.consignment.namespace != *self.namespace,
                    source.is_resend,
                )
            });
            let mut overlay = Overlay::on(all.iter().flat_map(|(_, runs)| runs.clone()));
            all.retain(|(source, runs)| !overlay.add(source.id, runs).is_never());
            sources.extend(all.into_iter().map(|(source, _)| source));
        }
        sources
    }

    /// `points` are those that are still to come. Returns the keys of the payloads that are gone.
    async fn spool_all(
        &self,
        services: &Services,
        unread: BTreeMap<MessageId, &Consignment>,
        points: &[DatasourceId],
        spool: &mut Spool,
    ) -> Result<Vec<String>> {
        let fetch = |(id, consignment)| async move { (id, consignment, services.entered_payload(consignment).await) };
        let mut payloads = futures::stream::iter(unread).map(fetch).buffered(PARALLEL_DOCUMENTS);
        let mut missing = Vec::new();
        while let Some((id, consignment, payload)) = payloads.next().await {
            if payload.as_ref().is_err_and(StorageError::is_erased) {
                continue;
            } else if payload.as_ref().is_err_and(StorageError::is_missing) {
                missing.push(consignment.payload_key.clone());
                continue;
            }
            let payload = payload?;
            let spool_points = async |document: &EnteredDocument<'_>| {
                let content = document.content().map_err(|problem| payload.unreadable(problem))?;
                for (point, all) in document.readings_by_point(&content) {
                    if points.binary_search(&point).is_ok() {
                        let wanted =
                            all.iter().flat_map(|series| series.iter()).filter(|it| self.span.contains(it.start));
                        spool.put(id, &point, wanted).map_err(spool_error)?;
                    }
                }
                Ok(())
            };
            payload.read(spool_points).await?;
        }
        Ok(missing)
    }
}

fn spool_error(error: std::io::Error) -> StorageError {
    StorageError::unavailable("keep readings in a temporary file", error)
}

fn current_among(point: &DatasourceId, sources: &[Source], spool: &mut Spool) -> std::io::Result<Vec<CurrentReading>> {
    let mut current = BTreeMap::new();
    let mut taken = BTreeMap::new();
    // From the lowest rank up. Within one message the last value counts, as it does at a receiver.
    for Source { id, consignment, owned, .. } in sources.iter().rev() {
        if !taken.contains_key(id) {
            taken.insert(*id, spool.take(*id, point)?);
        }
        for series in taken[id].chunk_by(|one, next| Arc::ptr_eq(&one.labels, &next.labels)) {
            let labels = Arc::new(SeriesLabels { datasource: Some(point.clone()), ..(*series[0].labels).clone() });
            let digest = digest_of_labels(&labels);
            for reading in series.iter().filter(|it| owned.at(it.start).is_some_and(|own| it.end <= own.end())) {
                let reading = Reading { labels: labels.clone(), ..reading.clone() };
                let key = (reading.start, reading.end, &consignment.message_type, digest.clone());
                current.insert(
                    key,
                    CurrentReading { reading, message_type: consignment.message_type.clone(), message_id: *id },
                );
            }
        }
    }
    Ok(current.into_values().collect())
}
