//! Bounds how many attempts run side by side, by the memory that they take.

use gridpost_domain::limits::MAX_MESSAGE_BYTES;
use gridpost_ledger::{Message, Work};
use tokio::sync::{Semaphore, SemaphorePermit};

/// A parsed document takes about ten times its size in memory, and a record that is rendered about three times.
const PAYLOAD_BYTES_PER_SLOT: usize = 2 * 1024 * 1024;
const RECORD_BYTES_PER_SLOT: usize = 8 * 1024 * 1024;

pub struct Slots {
    semaphore: Semaphore,
    count: u32,
}

fn slots_for(message: &Message, record_size: usize) -> usize {
    // A small archive can hold a document of any size, and a collected file can take as much.
    let is_unbounded = message.is_archive() || message.collected_file().is_some();
    let payload_size = if is_unbounded { MAX_MESSAGE_BYTES } else { message.payload().map_or(0, |it| it.size) };
    1 + (payload_size / PAYLOAD_BYTES_PER_SLOT).max(record_size / RECORD_BYTES_PER_SLOT)
}

impl Slots {
    pub fn new(count: u32) -> Self {
        Self { semaphore: Semaphore::new(count as usize), count }
    }

    /// Whether what was taken for this message is too little for a record of this size.
    pub fn are_too_few(message: &Message, record_size: usize) -> bool {
        slots_for(message, record_size) > slots_for(message, message.record_size())
    }

    /// Whether it is too small to end a worker by the memory that it takes.
    pub fn is_light(message: &Message) -> bool {
        slots_for(message, message.record_size()) == 1
    }

    /// Work whose last worker died runs alone, so that a poison message takes no other down with it.
    pub async fn take(&self, work: &Work, message: Option<&Message>) -> SemaphorePermit<'_> {
        let is_suspect = work.lease().is_some();
        let by_size = message.map_or(1, |message| slots_for(message, message.record_size()));
        let wanted = if is_suspect { self.count } else { by_size.min(self.count as usize) as u32 };
        self.semaphore.acquire_many(wanted).await.expect("the semaphore is never closed")
    }
}
