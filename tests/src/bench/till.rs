//! Carries waves of messages, and prices their requests as us-east-1 does.

use super::meter::{Stored, Usage};
use super::rig::{Chain, METERS, Rig, SMALL};

pub const WAVE: usize = 100;
/// Lambda gives a whole processor at this size, and a share of one below it.
const GB_FOR_A_PROCESSOR: f64 = 1769.0 / 1024.0;

/// Dollars for a million times some usage.
pub struct Charges {
    pub requests: [(&'static str, f64); 6],
    /// Invocations and CPU time, with no waiting.
    pub lambda: f64,
}

impl Charges {
    pub fn of(usage: &Usage, invocations: usize, cpu_ms: f64) -> Self {
        let requests = [
            ("S3 puts", usage.s3_puts * 5.0),
            ("S3 gets", usage.s3_gets * 0.4),
            ("table writes", usage.table_writes * 0.625),
            ("index writes", usage.index_writes * 0.625),
            ("table reads", usage.reads * 0.125),
            ("SQS", usage.sqs_requests * 0.5),
        ];
        Self { requests, lambda: invocations as f64 * 0.2 + cpu_ms / 1000.0 * GB_FOR_A_PROCESSOR * 13.3 }
    }

    pub fn for_requests(&self) -> f64 {
        self.requests.iter().map(|(_, dollars)| dollars).sum()
    }

    fn divided_by(self, count: usize) -> Self {
        let requests = self.requests.map(|(part, dollars)| (part, dollars / count as f64));
        Self { requests, lambda: self.lambda / count as f64 }
    }
}

/// For each message of a wave.
pub struct Receipt {
    pub charges: Charges,
    pub stored: Stored,
}

pub struct Till<'a> {
    pub rig: &'a Rig,
    pub chain: Chain,
    pub largest_item: usize,
    next_meter: usize,
}

impl<'a> Till<'a> {
    pub fn new(rig: &'a Rig) -> Self {
        Self { rig, chain: rig.chain(), largest_item: 0, next_meter: 0 }
    }

    /// Each message is for the next point. With a count of 0, it is for a poll that finds none.
    pub fn wave(&mut self, count: usize) -> Receipt {
        let first = self.next_meter;
        self.next_meter += count;
        self.wave_for(Vec::from_iter((first..self.next_meter).map(|number| number % METERS)))
    }

    pub fn wave_for(&mut self, meters: Vec<usize>) -> Receipt {
        let Self { rig, chain, .. } = self;
        let count = meters.len().max(1);
        let (cpu_before, stored_before, ..) = (chain.cpu_ms(), rig.stored(), rig.usage(), rig.invocations.take());
        rig.wave(chain, meters, SMALL);
        let usage = rig.usage();
        self.largest_item = usage.largest_message_item.max(self.largest_item);
        let charges = Charges::of(&usage, rig.invocations.take(), chain.cpu_ms() - cpu_before);
        Receipt { charges: charges.divided_by(count), stored: rig.stored().growth_since(&stored_before, count) }
    }
}
