use std::time::Duration;

use gridpost_ledger::{Summary, until};
use gridpost_operator::Kind;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::axes::{TimeAxis, ValueAxis};

const BARS: u32 = 60;
/// So that one failure among thousands can be seen, and clicked.
const LEAST_HEIGHT: f64 = 4.0;

/// Messages over time, in bars that stay the same from one look to the next.
pub struct Traffic {
    pub start: Timestamp,
    bar: Duration,
}

impl Traffic {
    pub fn ending_at(now: Timestamp, bar: Duration) -> Self {
        let into_bar = until(Timestamp::UNIX_EPOCH, now).as_millis() % bar.as_millis();
        Self { start: now - Duration::from_millis(into_bar as u64) - bar * (BARS - 1), bar }
    }

    /// Each bar counts the rows of the list that it links to. Those that begin at or before `horizon` are left out.
    pub fn chart(&self, entries: &[Summary], horizon: Option<Timestamp>) -> Value {
        let mut counts = [[0u32; 2]; BARS as usize];
        for entry in entries {
            let index = (until(self.start, entry.received_at).as_secs() / self.bar.as_secs()) as usize;
            for (count, kind) in counts.get_mut(index).into_iter().flatten().zip([Kind::Received, Kind::InTrouble]) {
                *count += u32::from(kind.includes(entry));
            }
        }
        let time = TimeAxis { start: self.start, end: self.start + self.bar * BARS };
        let bars = counts.into_iter().zip(0..).map(|(counts, index)| (self.start + self.bar * index, counts));
        let bars = Vec::from_iter(bars.filter(|(from, _)| Some(*from) > horizon));
        let peak = bars.iter().flat_map(|(_, counts)| *counts).max().unwrap_or(0);
        let values = ValueAxis::spanning(0.0, peak.into(), 1.0);
        let drawn = bars.iter().map(|(from, counts)| {
            let [received, in_trouble] = counts.map(|it| json!({ "count": it, "y": values.y(it.into()).min(100.0 - LEAST_HEIGHT) }));
            json!({ "from": from, "until": *from + self.bar, "x": time.x(*from), "received": received, "in_trouble": in_trouble })
        });
        let received = entries.iter().filter(|entry| Kind::Received.includes(entry));
        json!({
            "bars": drawn.collect::<Value>(),
            "documents": received.clone().filter(|entry| !entry.is_part).count(),
            "parts": received.filter(|entry| entry.is_part).count(),
            "uncounted_width": horizon.map(|_| bars.first().map_or(100.0, |(from, _)| time.x(*from))),
            "x_ticks": time.ticks(),
            "y_ticks": values.ticks(),
        })
    }
}
