//! The whole monthly bill at the end of year 5, from the counted requests and bytes of the example's EOIO type.

use std::path::Path;

use gridpost_support::template::RESOURCES;
use serde_json::{Value, json};

use super::Figure;
use super::rig::Rig;
use super::till::{Charges, Receipt, Till, WAVE};

const DAYS_IN_A_MONTH: f64 = 365.0 / 12.0;
const MINUTES_IN_A_MONTH: f64 = DAYS_IN_A_MONTH * 24.0 * 60.0;
const DAYS_KEPT: f64 = 5.0 * 365.0;
const GB: f64 = (1 << 30) as f64;

/// Dollars a month, in us-east-1. Storage is by the GB.
mod price {
    pub const S3: f64 = 0.023;
    pub const TABLE: f64 = 0.25;
    pub const BACKUP: f64 = 0.20;
    pub const METRIC: f64 = 0.30;
    pub const ALARM: f64 = 0.10;
    pub const SECRET: f64 = 0.40;
    /// For its empty receives.
    pub const QUEUE: f64 = 0.32;
}

struct User {
    name: &'static str,
    messages_a_day: f64,
    /// Each has a mailbox, and two secrets for it.
    tenants: f64,
    /// Each has a queue and a secret.
    receivers: f64,
    share_alone: f64,
    /// For a million messages, on paper: with 200 ms of waiting for a hub and 100 ms for a receiver, and the logs.
    lambda_dollars: f64,
    most_dollars: f64,
}

const USERS: [User; 3] = [
    User {
        name: "small",
        messages_a_day: 1e3,
        tenants: 1.0,
        receivers: 2.0,
        share_alone: 1.0,
        lambda_dollars: 26.0,
        most_dollars: 15.0,
    },
    User {
        name: "middle",
        messages_a_day: 50e3,
        tenants: 5.0,
        receivers: 5.0,
        share_alone: 0.25,
        lambda_dollars: 7.0,
        most_dollars: 145.0,
    },
    User {
        name: "large",
        messages_a_day: 3e6,
        tenants: 20.0,
        receivers: 20.0,
        share_alone: 0.05,
        lambda_dollars: 4.45,
        most_dollars: 7000.0,
    },
];

struct Measured {
    in_wave: Receipt,
    /// It includes the poll that found it.
    alone: Receipt,
    idle_poll: Charges,
    idle_sweep: Charges,
}

impl Measured {
    fn on(till: &mut Till<'_>) -> Self {
        // A point's first message also makes its queue, which later ones do not.
        till.wave_for(Vec::from_iter(0..WAVE));
        let in_wave = till.wave_for(Vec::from_iter(0..WAVE));
        let alone = till.wave_for(vec![0]);
        let idle_poll = till.wave(0).charges;
        let sweep = till.rig.function("sweep");
        sweep.invoke(&json!({}));
        let (cpu_before, _) = (sweep.cpu_ms(), till.rig.usage());
        sweep.invoke(&json!({}));
        let idle_sweep = Charges::of(&till.rig.usage(), 1, sweep.cpu_ms() - cpu_before);
        Self { in_wave, alone, idle_poll, idle_sweep }
    }
}

fn object_bytes(receipt: &Receipt) -> f64 {
    receipt.stored.object_bytes.values().sum()
}

impl User {
    fn bill(&self, measured: &Measured) -> [(&'static str, f64); 5] {
        let Measured { in_wave, alone, idle_poll, .. } = measured;
        let blend = |in_wave: f64, alone: f64| in_wave * (1.0 - self.share_alone) + alone * self.share_alone;
        let millions = self.messages_a_day * DAYS_IN_A_MONTH / 1e6;
        let requests = blend(in_wave.charges.for_requests(), alone.charges.for_requests() - idle_poll.for_requests());

        let stored = &in_wave.stored;
        let table_gb = self.messages_a_day * (stored.lasting_bytes * DAYS_KEPT + stored.item_byte_days) / GB;
        let index_gb = self.messages_a_day * stored.index_byte_days / GB;
        let s3_gb = self.messages_a_day * DAYS_KEPT * blend(object_bytes(in_wave), object_bytes(alone)) / GB;
        [
            ("metrics, alarms, secrets and idling", self.fixed_costs(measured)),
            ("requests", millions * requests),
            ("Lambda and logs, on paper", millions * self.lambda_dollars),
            ("the table and its backups", table_gb * (price::TABLE + price::BACKUP) + index_gb * price::TABLE),
            ("S3's storage", s3_gb * price::S3),
        ]
    }

    fn fixed_costs(&self, Measured { idle_poll, idle_sweep, .. }: &Measured) -> f64 {
        let is_alarm = |resource: &&Value| resource["Type"] == "AWS::CloudWatch::Alarm";
        let alarms = Vec::from_iter(RESOURCES.as_object().unwrap().values().filter(is_alarm));
        let metrics = alarms.iter().filter(|alarm| alarm["Properties"]["Namespace"] == "gridpost").count();
        let each_minute = |charges: &Charges| (charges.for_requests() + charges.lambda) * MINUTES_IN_A_MONTH / 1e6;
        let watching = alarms.len() as f64 * price::ALARM + metrics as f64 * price::METRIC;
        let secrets = (2.0 * self.tenants + self.receivers) * price::SECRET;
        let queues = (2.0 + self.receivers) * price::QUEUE;
        watching + secrets + queues + self.tenants * each_minute(idle_poll) + each_minute(idle_sweep)
    }
}

pub fn run(binary: &Path) -> Vec<Figure> {
    let rig = Rig::start(binary);
    for key in ["identity", "search", "expect"] {
        rig.restore_on_type(key);
    }
    rig.use_qos("EOIO");
    let mut till = Till::new(&rig);
    let measured = Measured::on(&mut till);

    let mut figures = Vec::new();
    for (name, receipt) in [("in a wave", &measured.in_wave), ("alone", &measured.alone)] {
        figures.push(Figure::new(format!("Bytes in S3 for 40 KB, {name}"), [object_bytes(receipt)]).at_most(8000.0));
        let folders = receipt.stored.object_bytes.iter().filter(|(_, bytes)| **bytes > 0.0);
        figures.extend(folders.map(|(folder, bytes)| Figure::new(format!("  {name}: {folder}"), [*bytes])));
    }
    let Receipt { charges, stored } = &measured.in_wave;
    let retention_days = rig.resources.retention.as_secs_f64() / 86_400.0;
    figures.extend([
        Figure::new("Bytes in the table that last", [stored.lasting_bytes]),
        Figure::new(
            "Bytes in it that expire, as if all with the message",
            [(stored.item_byte_days + stored.index_byte_days) / retention_days],
        ),
        Figure::new("Bytes in its largest message item", [till.largest_item as f64]).at_most(1024.0),
        Figure::new("$ per million in requests, the example's type", [charges.for_requests()]),
    ]);
    for user @ User { name, .. } in &USERS {
        let bill = user.bill(&measured);
        let total = bill.iter().map(|(_, dollars)| dollars).sum();
        figures.push(Figure::new(format!("$ a month in year 5, {name}"), [total]).at_most(user.most_dollars));
        figures.extend(bill.map(|(part, dollars)| Figure::new(format!("  {name}: {part}"), [dollars])));
    }
    figures
}
