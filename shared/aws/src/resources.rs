use std::time::Duration;

use gridpost_domain::{ReceiverId, digest_parts};
use gridpost_ledger::Queue;

const MAX_QUEUE_NAME_LENGTH: usize = 80;

/// The names in one deployed stack.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Resources {
    pub stack: String,
    pub table: String,
    pub data_bucket: String,
    pub audit_bucket: String,
    pub inbound_queue_url: String,
    pub retention: Duration,
    /// `None` is for ever.
    pub payload_retention: Option<Duration>,
}

impl Resources {
    /// From a number of days as the template's parameters give it, where 0 is for ever.
    pub fn retention_of(days: u64) -> Option<Duration> {
        (days > 0).then(|| Duration::from_secs(days * 24 * 3600))
    }

    pub fn receiver_queue_name(&self, receiver: &ReceiverId) -> String {
        let plain = format!("{}-receiver-{receiver}", self.stack);
        let room = MAX_QUEUE_NAME_LENGTH - ".fifo".len();
        if plain.len() <= room && !plain.contains('.') {
            return format!("{plain}.fifo");
        }
        let start: String = plain.replace('.', "_").chars().take(room - 13).collect();
        format!("{start}-{}.fifo", &digest_parts(&[receiver.as_str()])[..12])
    }

    pub fn queue_url(&self, queue: &Queue) -> String {
        let (account_url, _) = self.inbound_queue_url.rsplit_once('/').unwrap_or_default();
        match queue {
            Queue::Inbound => self.inbound_queue_url.clone(),
            Queue::Acknowledgements => format!("{account_url}/{}-acknowledgements.fifo", self.stack),
            Queue::Receiver(receiver) => format!("{account_url}/{}", self.receiver_queue_name(receiver)),
        }
    }
}
