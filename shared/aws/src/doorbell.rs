use std::collections::BTreeMap;
use std::time::Duration;

use async_trait::async_trait;
use aws_sdk_sqs::Client;
use aws_sdk_sqs::error::BuildError;
use aws_sdk_sqs::types::{MessageAttributeValue, QueueAttributeName, SendMessageBatchRequestEntry};
use gridpost_ledger::{Queue, Result, Ringing, StorageError, Track};
use gridpost_runtime::ports::Doorbell;
use uuid::Uuid;

use crate::Resources;
use crate::errors::unavailable;

const ENTRIES_PER_BATCH: usize = 10;

pub struct Queues {
    client: Client,
    resources: Resources,
}

pub(crate) fn text_attribute(value: &str) -> Result<MessageAttributeValue, BuildError> {
    MessageAttributeValue::builder().data_type("String").string_value(value).build()
}

fn entry(ringing: &Ringing) -> Result<SendMessageBatchRequestEntry, BuildError> {
    let id = Uuid::new_v4().to_string();
    let body = serde_json::to_string(&ringing.ring).map_err(BuildError::other)?;
    let mut entry = SendMessageBatchRequestEntry::builder().message_body(body);
    for (name, value) in &ringing.attributes {
        entry = entry.message_attributes(*name, text_attribute(value)?);
    }
    let group = ringing.track.as_ref().map_or(id.clone(), Track::group);
    entry.message_group_id(group).message_deduplication_id(&id).id(id).build()
}

impl Queues {
    pub fn new(client: Client, resources: Resources) -> Self {
        Self { client, resources }
    }

    async fn send_batch(&self, queue: &Queue, rings: &[&Ringing]) -> Result<()> {
        let entries =
            rings.iter().map(|ringing| entry(ringing)).collect::<Result<_, _>>().map_err(unavailable("ring"))?;
        let request =
            self.client.send_message_batch().queue_url(self.resources.queue_url(queue)).set_entries(Some(entries));
        match request.send().await.map_err(unavailable("ring"))?.failed.first() {
            Some(failed) => Err(StorageError::unavailable("ring", failed.code.clone())),
            None => Ok(()),
        }
    }
}

#[async_trait(?Send)]
impl Doorbell for Queues {
    async fn ring(&self, rings: &[Ringing]) -> Result<()> {
        let mut by_queue: BTreeMap<&Queue, Vec<&Ringing>> = BTreeMap::new();
        for ringing in rings {
            by_queue.entry(&ringing.queue).or_default().push(ringing);
        }
        let batches = by_queue
            .iter()
            .flat_map(|(queue, rings)| rings.chunks(ENTRIES_PER_BATCH).map(|batch| self.send_batch(queue, batch)));
        futures::future::join_all(batches).await.into_iter().collect()
    }

    async fn postpone(&self, queue: &Queue, receipt: &str, wait: Duration) -> Result<()> {
        let request = self.client.change_message_visibility().queue_url(self.resources.queue_url(queue));
        let request = request.receipt_handle(receipt).visibility_timeout(wait.as_secs_f64().ceil() as i32);
        request.send().await.map(drop).map_err(unavailable("postpone a ring"))
    }

    async fn backlog(&self, queue: &Queue) -> Result<u64> {
        let name = QueueAttributeName::ApproximateNumberOfMessages;
        let request = self.client.get_queue_attributes().queue_url(self.resources.queue_url(queue));
        let reply = request.attribute_names(name.clone()).send().await.map_err(unavailable("read a queue's depth"))?;
        Ok(reply.attributes.and_then(|attributes| attributes.get(&name)?.parse().ok()).unwrap_or(0))
    }
}
