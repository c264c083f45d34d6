//! The geometry of the two charts. The templates draw them as SVG.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::time::Duration;

use gridpost_domain::State;
use gridpost_pipeline::ledger::Summary;
use gridpost_pipeline::until;
use gridpost_xml::Reading;
use jiff::Timestamp;
use serde_json::{Value, json};

const BARS: usize = 60;
const BAR_HEIGHT: f64 = 60.0;
const PLOT_WIDTH: f64 = 1000.0;
const PLOT_HEIGHT: f64 = 200.0;
/// As many as the stylesheet has colours.
const MAX_LINES: usize = 6;

/// Messages over time, in bars that stay the same from one look to the next.
pub(super) struct Traffic {
    pub start: Timestamp,
    bar: Duration,
}

impl Traffic {
    pub fn ending_at(now: Timestamp, bar: Duration) -> Self {
        let into_bar = until(Timestamp::UNIX_EPOCH, now).as_millis() % bar.as_millis();
        Self { start: now - Duration::from_millis(into_bar as u64) - bar * (BARS as u32 - 1), bar }
    }

    pub fn chart(&self, messages: &[&Summary]) -> Value {
        let mut counts = [(0u32, 0u32); BARS];
        for message in messages {
            let index = (until(self.start, message.received_at).as_secs() / self.bar.as_secs()) as usize;
            let (all, bad) = &mut counts[index.min(BARS - 1)];
            *all += 1;
            *bad += u32::from(matches!(message.state, State::Failed | State::Rejected | State::Refused));
        }
        let peak = counts.iter().map(|(all, _)| *all).max().unwrap_or(0);
        let height = |count: u32| (BAR_HEIGHT * f64::from(count) / f64::from(peak.max(1))).ceil();
        let bars = counts.iter().zip(0..).map(|((all, bad), index)| {
            let (from, until) = (self.start + self.bar * index, self.start + self.bar * (index + 1));
            json!({ "from": from, "until": until, "all": all, "bad": bad, "height": height(*all), "bad_height": height(*bad) })
        });
        json!({ "start": self.start, "peak": peak, "bars": bars.collect::<Value>() })
    }
}

/// One stepped line for each series and direction. `None` if no reading has a number.
pub(super) fn plot(readings: &[Reading]) -> Option<Value> {
    let mut lines: BTreeMap<String, Vec<(&Reading, f64)>> = BTreeMap::new();
    for reading in readings {
        let number = reading.quantity.as_ref().and_then(|text| text.parse().ok());
        let Some(number) = number.filter(|number: &f64| number.is_finite()) else { continue };
        let labels = &reading.labels;
        let name = [&labels.series, &labels.direction, &labels.unit].into_iter().flatten().cloned();
        lines.entry(name.collect::<Vec<_>>().join(" · ")).or_default().push((reading, number));
    }
    let points = || lines.values().take(MAX_LINES).flatten();
    let (start, end) = (points().map(|(it, _)| it.start).min()?, points().map(|(it, _)| it.end).max()?);
    let (low, high) = points().fold((0f64, 0f64), |(low, high), (_, number)| (low.min(*number), high.max(*number)));
    let x = |time| PLOT_WIDTH * until(start, time).as_secs_f64() / until(start, end).as_secs_f64();
    let y = |number: f64| if high > low { PLOT_HEIGHT * (high - number) / (high - low) } else { PLOT_HEIGHT };
    let drawn = lines.iter().take(MAX_LINES).map(|(name, points)| {
        let (mut path, mut pen) = (String::new(), None);
        for (reading, number) in points {
            // A gap in the readings stays a gap.
            let step = if pen == Some(reading.start) { "V".to_owned() } else { format!("M{:.1} ", x(reading.start)) };
            let _ = write!(path, "{step}{:.1}H{:.1}", y(*number), x(reading.end));
            pen = Some(reading.end);
        }
        json!({ "name": name, "path": path })
    });
    Some(json!({
        "lines": drawn.collect::<Value>(),
        "left_out": lines.len().saturating_sub(MAX_LINES),
        "count": readings.len(),
        "start": start,
        "end": end,
        "low": low,
        "high": high,
    }))
}
