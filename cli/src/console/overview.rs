use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::Result;
use gridpost_config::Config;
use gridpost_domain::{ConnectionId, NamespaceId};
use gridpost_operator::health::{Backlog, Health};
use gridpost_operator::{Candidates, Filter};
use serde_json::{Value, json};

use super::Console;
use super::chart::Traffic;
use super::form::FormFields;
use super::page::{Response, refreshing};
use crate::attention::Status;

/// Each with the minutes in one of its bars. The second is the default.
const PERIODS: [(&str, u64); 3] = [("1 hour", 1), ("24 hours", 24), ("7 days", 168)];
/// Of each of a namespace's four shards, unless the operator asks for all.
const COUNTED_ENTRIES: usize = 2500;

/// Those in which another namespace polls for this one, each with that other.
fn mailboxes_with<'c>(config: &'c Config, owner: &NamespaceId) -> BTreeSet<(&'c ConnectionId, &'c NamespaceId)> {
    let mut mailboxes = BTreeSet::new();
    for schedule in &config.schedules {
        for polled in &schedule.namespaces {
            if polled.owners.contains(owner) || polled.fallback.as_ref().is_some_and(|it| it.namespace == *owner) {
                mailboxes.insert((&schedule.connection, &polled.namespace));
            }
        }
    }
    mailboxes
}

impl Console {
    pub(super) async fn overview(&self, query: &FormFields) -> Result<Response> {
        let chosen = PERIODS.into_iter().find(|(name, _)| query.get("period").is_some_and(|wanted| wanted == name));
        let store = self.stack.store();
        let (period, minutes) = chosen.unwrap_or(PERIODS[1]);
        let traffic = Traffic::ending_at(store.now(), Duration::from_secs(60 * minutes));
        let limit = if query.contains_key("all") { usize::MAX } else { COUNTED_ENTRIES };
        let recent = Filter { since: Some(traffic.start), ..Filter::default() };
        let (attention, recent) = futures::join!(Status::read(&self.stack), Candidates::read(store, &recent, limit));
        let Status { health, concerns, notes, .. } = attention?;
        let config = &self.stack.settings().await?.config;
        let mut recent = recent?.by_namespace();

        let mut namespaces = Vec::from_iter(&health.namespaces);
        namespaces.sort_by_key(|(_, backlog)| {
            backlog.failed + backlog.refused + backlog.unheard + backlog.acknowledgements_failed == 0
        });
        let card = |(id, backlog): (&NamespaceId, &Backlog)| {
            let (entries, horizon) = recent.remove(id).unwrap_or_default();
            let polls = Vec::from_iter(health.polls.iter().filter(|poll| poll.namespace_id == *id));
            let through = mailboxes_with(config, id);
            json!({ "id": id, "backlog": backlog, "polls": polls, "through": through, "chart": traffic.chart(&entries, horizon) })
        };
        let values = json!({
            "attention": concerns,
            "notes": notes,
            "namespaces": namespaces.into_iter().map(card).collect::<Value>(),
            "period": period,
            "periods": PERIODS.map(|(name, _)| name),
        });
        Ok(refreshing(self.show("overview.html", values)?, 60))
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
