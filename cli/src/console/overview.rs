use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::Result;
use gridpost_domain::NamespaceId;
use gridpost_pipeline::health::Health;
use gridpost_pipeline::ledger::Summary;
use gridpost_pipeline::operator::{Filter, summaries};
use serde_json::{Value, json};

use super::chart::Traffic;
use super::page::Response;
use super::{Console, Fields};
use crate::commands::status::attention;

/// Each with the minutes in one of its bars. The second is the default.
const PERIODS: [(&str, u64); 3] = [("1 hour", 1), ("24 hours", 24), ("7 days", 168)];

impl Console {
    pub(super) async fn overview(&self, query: &Fields) -> Result<Response> {
        let (store, settings) = (self.stack.store(), self.stack.settings().await?);
        let chosen = PERIODS.into_iter().find(|(name, _)| query.get("period").is_some_and(|wanted| wanted == name));
        let (period, minutes) = chosen.unwrap_or(PERIODS[1]);
        let traffic = Traffic::ending_at(store.now(), Duration::from_secs(60 * minutes));
        let recent = Filter { since: Some(traffic.start), ..Filter::default() };
        let (health, recent) =
            futures::try_join!(Health::read(store, &settings.config, usize::MAX), summaries(store, &recent))?;

        let mut originals: BTreeMap<&NamespaceId, Vec<&Summary>> = BTreeMap::new();
        for summary in recent.iter().filter(|summary| !summary.is_branch) {
            originals.entry(&summary.namespace).or_default().push(summary);
        }
        let mut namespaces: Vec<_> = health.namespaces.iter().collect();
        namespaces.sort_by_key(|(_, backlog)| backlog.failed + backlog.refused + backlog.acknowledgements_failed == 0);
        let cards = namespaces.into_iter().map(|(id, backlog)| {
            let own = originals.get(id).map_or(&[][..], Vec::as_slice);
            let polls: Vec<_> = health.polls.iter().filter(|poll| poll.namespace_id == *id).collect();
            json!({ "id": id, "backlog": backlog, "polls": polls, "received": own.len(), "chart": traffic.chart(own) })
        });
        let values = json!({
            "attention": attention(&health),
            "namespaces": cards.collect::<Value>(),
            "period": period,
            "periods": PERIODS.map(|(name, _)| name),
        });
        self.show("overview.html", values)
    }
}
