//! `process`, `deliver` and `ack`, which each read a queue.

use aws_lambda_events::sqs::SqsEvent;
use gridpost_ledger::Queue;
use gridpost_pipeline::worker::{BatchOutcome, QueueMessage, handle_batch};
use gridpost_runtime::Invocation;
use jiff::Timestamp;
use lambda_runtime::Error;
use serde_json::{Value, json};

use crate::metrics::Metric;
use crate::{App, Function};

impl App {
    pub(crate) async fn handle_queue(&self, event: Value, deadline: Timestamp) -> Result<Value, Error> {
        let records = serde_json::from_value::<SqsEvent>(event)?.records;
        let invocation = Invocation::begin(&self.services, deadline).await?;
        let source = records.first().and_then(|record| record.event_source_arn.as_deref()?.rsplit(':').next());
        let queue = match self.function {
            Function::Process => Some(Queue::Inbound),
            Function::Ack => Some(Queue::Acknowledgements),
            _ => {
                let mut receivers = invocation.config().receivers.keys();
                receivers
                    .find(|id| Some(self.resources.receiver_queue_name(id).as_str()) == source)
                    .cloned()
                    .map(Queue::Receiver)
            }
        };

        let batch = records.into_iter().map(|record| QueueMessage {
            is_first_receipt: record.attributes.get("ApproximateReceiveCount").is_some_and(|count| count == "1"),
            group: record.attributes.get("MessageGroupId").cloned(),
            id: record.message_id.unwrap_or_default(),
            receipt: record.receipt_handle.unwrap_or_default(),
            body: record.body.unwrap_or_default(),
        });
        // The rings for a receiver that was just removed are dropped; `sweep` sees to their messages.
        let BatchOutcome { kept, set_aside } = match queue {
            Some(queue) => handle_batch(&invocation, &queue, &batch.collect::<Vec<_>>()).await,
            None => BatchOutcome::default(),
        };
        if set_aside > 0 {
            self.publish(&[(Metric::RingsSetAside, set_aside as f64)]);
        }
        Ok(json!({ "batchItemFailures": kept.iter().map(|id| json!({ "itemIdentifier": id })).collect::<Vec<_>>() }))
    }
}
