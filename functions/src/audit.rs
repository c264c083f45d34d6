//! `audit`, which reads the ledger's stream. Any failure to write fails the whole batch, which then comes again.

use gridpost_domain::cause_chain;
use gridpost_ledger::{Entity, Handover, Message, StorageError, decode};
use gridpost_operator::history::Revision;
use gridpost_pipeline::audit::{self, Heartbeat, MessageChange};
use lambda_runtime::Error;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::App;
use crate::metrics::Metric;

fn message_in(image: &Value) -> gridpost_ledger::Result<Option<Message>> {
    entity_in(image, Message::is_key)
}

fn namespace_events_in(image: &Value) -> gridpost_ledger::Result<Vec<Handover>> {
    let handover = entity_in(image, |key| key.starts_with(Handover::PREFIX))?;
    let revision: Option<Revision> = entity_in(image, |key| key == Revision::PARTITION)?;
    Ok(revision.iter().flat_map(Revision::events).chain(handover).collect())
}

fn entity_in<T: Entity>(image: &Value, is_key: fn(&str) -> bool) -> gridpost_ledger::Result<Option<T>> {
    if !image["pk"]["S"].as_str().is_some_and(is_key) {
        return Ok(None);
    }
    let image =
        serde_dynamo::Item::deserialize(image).map_err(|error| StorageError::unreadable("a stream record", error))?;
    decode(&gridpost_aws::item_from(image)?).map(Some)
}

impl App {
    pub(crate) async fn audit(&self, event: Value) -> Result<Value, Error> {
        let mut changes = Vec::new();
        let mut handovers = Vec::new();
        let mut skipped = 0.0;
        let mut heartbeats = 0.0;
        for record in event["Records"].as_array().ok_or("this is not a DynamoDB stream event")? {
            let images = &record["dynamodb"];
            let partition = images["Keys"]["pk"]["S"].as_str().unwrap_or_default();
            heartbeats += f64::from(partition == Heartbeat::PARTITION);
            // As in `events/audit.json`: with no images, it stands for all that the ledger has of the message.
            if images["StreamViewType"] == "KEYS_ONLY" && Message::is_key(partition) {
                let messages = self.services.store.all_in(partition.to_owned()).await?;
                changes.extend(messages.into_iter().map(|after| MessageChange { before: None, after }));
            }
            match namespace_events_in(&images["NewImage"])
                .map(|it| handovers.extend(it))
                .and_then(|()| message_in(&images["NewImage"]))
            {
                Ok(Some(after)) => {
                    changes.push(MessageChange { before: message_in(&images["OldImage"]).ok().flatten(), after })
                }
                Ok(None) => {}
                // Failing on it would stop the audit of every other message for a day.
                Err(error) => {
                    tracing::error!(error = cause_chain(&error), "skipped a change; run `gridpost audit --rebuild`");
                    skipped += 1.0;
                }
            }
        }
        let bucket = self.services.audit.as_ref();
        let written = audit::write(&self.services.store, bucket, &changes).await?
            + audit::write_handovers(bucket, handovers).await?;
        if written > 0 || skipped > 0.0 {
            self.publish(&[(Metric::AuditItems, written as f64), (Metric::AuditItemsSkipped, skipped)]);
        }
        if heartbeats > 0.0 {
            self.publish(&[(Metric::AuditHeartbeats, heartbeats)]);
        }
        Ok(json!({ "written": written }))
    }
}
