use std::time::Duration;

use anyhow::Result;
use gridpost_domain::NamespaceId;
use gridpost_operator::health::{Backlog, Health};
use gridpost_operator::{Candidates, Filter};
use serde_json::{Value, json};

use super::Console;
use super::chart::Traffic;
use super::form::FormFields;
use super::page::Response;
use crate::attention::Attention;

/// Each with the minutes in one of its bars. The second is the default.
const PERIODS: [(&str, u64); 3] = [("1 hour", 1), ("24 hours", 24), ("7 days", 168)];
/// Of each of a namespace's four shards, unless the operator asks for all.
const COUNTED_ENTRIES: usize = 2500;

impl Console {
    pub(super) async fn overview(&self, query: &FormFields) -> Result<Response> {
        let chosen = PERIODS.into_iter().find(|(name, _)| query.get("period").is_some_and(|wanted| wanted == name));
        let store = self.stack.store();
        let (period, minutes) = chosen.unwrap_or(PERIODS[1]);
        let traffic = Traffic::ending_at(store.now(), Duration::from_secs(60 * minutes));
        let limit = if query.contains_key("all") { usize::MAX } else { COUNTED_ENTRIES };
        let recent = Filter { since: Some(traffic.start), ..Filter::default() };
        let (attention, recent) = futures::join!(Attention::read(&self.stack), Candidates::read(store, &recent, limit));
        let Attention { health, concerns, .. } = attention?;
        let mut recent = recent?.by_namespace();

        let mut namespaces = Vec::from_iter(&health.namespaces);
        namespaces.sort_by_key(|(_, backlog)| {
            backlog.failed + backlog.refused + backlog.unheard + backlog.acknowledgements_failed == 0
        });
        let card = |(id, backlog): (&NamespaceId, &Backlog)| {
            let (entries, horizon) = recent.remove(id).unwrap_or_default();
            let polls = Vec::from_iter(health.polls.iter().filter(|poll| poll.namespace_id == *id));
            json!({ "id": id, "backlog": backlog, "polls": polls, "chart": traffic.chart(&entries, horizon) })
        };
        let values = json!({
            "attention": concerns,
            "namespaces": namespaces.into_iter().map(card).collect::<Value>(),
            "period": period,
            "periods": PERIODS.map(|(name, _)| name),
        });
        self.show("overview.html", values)
    }

    pub(super) async fn hubs(&self) -> Result<Response> {
        let config = &self.stack.settings().await?.config;
        let Health { polls, hubs_down, untaken_files, .. } = Health::read(self.stack.store(), config, 1).await?;
        let hubs = config.connections.iter().map(|(id, connection)| {
            let polls = Vec::from_iter(polls.iter().filter(|poll| poll.connection_id == *id));
            let folder = connection.protocol.folder().map(|folder| {
                let untaken = Vec::from_iter(untaken_files.iter().filter(|file| file.connection_id == *id));
                json!({ "address": folder.place.address(), "settings": folder, "untaken": untaken })
            });
            let ean = connection.protocol.hub().map(|hub| &hub.receiver_ean);
            json!({ "id": id, "ean": ean, "folder": folder, "polls": polls, "down_since": hubs_down.get(id) })
        });
        self.show("hubs.html", json!({ "hubs": hubs.collect::<Value>() }))
    }
}
