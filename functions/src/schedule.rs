//! `poll`, `sweep` and `expire`, which the schedules invoke.

use std::collections::BTreeMap;

use gridpost_config::MappingFunction;
use gridpost_hub::{PollLine, PollRequest, Polled, poll_with_helpers};
use gridpost_ledger::until;
use gridpost_operator::health::Backlog;
use gridpost_operator::{Attention, count_yesterday, expire};
use gridpost_pipeline::audit::Heartbeat;
use gridpost_pipeline::sweep::sweep;
use gridpost_runtime::Invocation;
use gridpost_runtime::ports::{CallError, Failure};
use jiff::Timestamp;
use lambda_runtime::Error;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::App;
use crate::metrics::Metric;

/// The metrics count no further than this in each shard of the index, so that a backlog costs little to watch.
const COUNTED_PER_SHARD: usize = 500;

#[derive(Serialize, Deserialize)]
struct PollResponse {
    polls: Vec<PollLine>,
}

impl App {
    pub(crate) async fn poll(&self, event: Value, own_arn: String, deadline: Timestamp) -> Result<Value, Error> {
        let request = if event.is_object() { serde_json::from_value(event)? } else { Default::default() };
        let invocation = Invocation::begin(&self.services, deadline).await?;
        let itself = MappingFunction { arn: own_arn, parameters: BTreeMap::new() };
        let ask = async |share: &PollRequest| {
            let event = json!(share).to_string().into_bytes();
            let reply = self.services.functions.invoke(&itself, event, invocation.working_time()).await?;
            let reply = serde_json::from_slice(&reply).map(|PollResponse { polls }| polls);
            reply.map_err(|error| CallError::new(Failure::Permanent, error.to_string()))
        };
        let Polled { here: mut lines, by_helpers } = poll_with_helpers(&invocation, &request, ask).await;
        let mut metrics = vec![
            (Metric::MessagesFetched, lines.iter().map(|line| line.fetched as f64).sum()),
            (Metric::PollErrors, lines.iter().map(|line| line.errors.len() as f64).sum()),
        ];
        if let Some(expiry) = lines.iter().filter_map(|line| line.certificate_expires_at).min() {
            metrics
                .push((Metric::CertificateDaysLeft, expiry.duration_since(invocation.now()).as_secs_f64() / 86_400.0));
        }
        self.publish(&metrics);
        lines.extend(by_helpers);
        lines.sort_by_key(|line| (line.connection_id.clone(), line.namespace_id.clone()));
        Ok(json!(PollResponse { polls: lines }))
    }

    pub(crate) async fn expire(&self, deadline: Timestamp) -> Result<Value, Error> {
        let tally = expire(&Invocation::begin(&self.services, deadline).await?).await?;
        for held in &tally.held {
            tracing::warn!(message_id = %held.message_id, obstacle = ?held.obstacle, "readings stay past `keep_for`");
        }
        Ok(serde_json::to_value(tally)?)
    }

    /// Health goes first, since it is needed most when there is too much to sweep. Neither's failure stops the other.
    pub(crate) async fn sweep(&self, deadline: Timestamp) -> Result<Value, Error> {
        let invocation = Invocation::begin(&self.services, deadline).await?;
        let time_for_health = until(invocation.now(), deadline) / 3;
        let health = tokio::time::timeout(time_for_health, self.publish_health(&invocation)).await;
        let report = sweep(&invocation).await?;
        self.publish(&[(Metric::RingsRepeated, report.rung as f64)]);
        health.map_err(|_| "the health metrics took too long to read")??;
        self.publish(&[(Metric::Sweeps, 1.0)]);
        self.publish_completeness(&invocation).await?;
        Ok(serde_json::to_value(report)?)
    }

    /// It goes last, and has the time that is left. A day that could not be counted raises the alarm too.
    async fn publish_completeness(&self, invocation: &Invocation<'_>) -> Result<(), Error> {
        let counts = count_yesterday(invocation).await?;
        for (watch, count) in &counts {
            if let Some(count) = count.as_ref().filter(|count| count.points > 0) {
                let dimensions =
                    [("Namespace", watch.namespace.as_str()), ("MessageType", watch.message_type.as_str())];
                self.publish_for(&dimensions, &[(Metric::CompleteShare, count.share())]);
            }
        }
        if !counts.is_empty() {
            let incomplete =
                counts.iter().filter(|(watch, count)| count.as_ref().is_none_or(|it| watch.is_alarming(it)));
            self.publish(&[(Metric::IncompleteDays, incomplete.count() as f64)]);
        }
        Ok(())
    }

    async fn publish_health(&self, invocation: &Invocation<'_>) -> Result<(), Error> {
        let attention = Attention::read(&invocation.store, invocation.config(), COUNTED_PER_SHARD).await?;
        let (health, gauges) = (&attention.health, attention.gauges());
        let total = |count: fn(&Backlog) -> usize| health.namespaces.values().map(count).sum::<usize>() as f64;
        self.publish(&[
            (Metric::FailedMessages, gauges.failed_messages as f64),
            (Metric::UnheardRejections, gauges.unheard_rejections as f64),
            (Metric::OldestUnfinishedSeconds, gauges.oldest_message_seconds as f64),
            (Metric::OldestAcknowledgementSeconds, gauges.oldest_acknowledgement_seconds as f64),
            (Metric::PollOverdueSeconds, gauges.poll_overdue_seconds as f64),
            (Metric::OtherConcerns, gauges.other_concerns as f64),
            (Metric::RefusedMessages, health.newly_refused as f64),
            (Metric::UnfinishedMessages, total(|it| it.queued + it.holding + it.waiting + it.failed)),
            (Metric::AwaitingMessages, total(|it| it.awaiting)),
            (Metric::FailedAcknowledgements, total(|it| it.acknowledgements_failed)),
            (Metric::ReceiversDown, health.receivers.iter().filter(|it| it.down_since.is_some()).count() as f64),
        ]);
        Ok(Heartbeat::send(&invocation.store).await?)
    }
}
