use jiff::Timestamp;
use serde_json::{Value, json};

const MOST_VALUE_STEPS: f64 = 4.0;
const MOST_TIME_STEPS: i64 = 6;
const DAY: i64 = 24 * 60;
/// In minutes.
const TIME_STEPS: [i64; 13] = [1, 5, 10, 15, 30, 60, 120, 240, 360, 720, DAY, 2 * DAY, 7 * DAY];

pub(super) fn rounded(percent: f64) -> f64 {
    (percent * 100.0).round() / 100.0
}

/// From one round number to another, with zero among them.
pub(super) struct ValueAxis {
    step: f64,
    lowest: i32,
    highest: i32,
}

impl ValueAxis {
    pub fn spanning(low: f64, high: f64, smallest_step: f64) -> Self {
        let low = low.min(0.0);
        let high = high.max(0.0);
        let least =
            if high > low { (high / MOST_VALUE_STEPS - low / MOST_VALUE_STEPS).max(smallest_step) } else { 1.0 };
        let magnitude = 10f64.powf(least.log10().floor());
        let step =
            [1.0, 2.0, 5.0].map(|it| it * magnitude).into_iter().find(|it| *it >= least).unwrap_or(10.0 * magnitude);
        let lowest = (low / step).floor() as i32;
        Self { step, lowest, highest: ((high / step).ceil() as i32).max(lowest + 1) }
    }

    pub fn y(&self, value: f64) -> f64 {
        rounded(100.0 * (f64::from(self.highest) - value / self.step) / f64::from(self.highest - self.lowest))
    }

    pub fn ticks(&self) -> Value {
        let decimals = (-self.step.log10().floor()).max(0.0) as usize;
        let tick = |number| {
            let value = f64::from(number) * self.step;
            let label =
                if self.step >= 1e6 && number != 0 { format!("{value:e}") } else { format!("{value:.decimals$}") };
            json!({ "at": self.y(value), "label": label })
        };
        (self.lowest..=self.highest).map(tick).collect()
    }
}

pub(super) struct TimeAxis {
    pub start: Timestamp,
    pub end: Timestamp,
}

impl TimeAxis {
    pub fn x(&self, time: Timestamp) -> f64 {
        rounded(100.0 * time.duration_since(self.start).div_duration_f64(self.end.duration_since(self.start)))
    }

    /// At round times in UTC. Midnight gives its date.
    pub fn ticks(&self) -> Value {
        let first = self.start.as_second();
        let last = self.end.as_second();
        let least = (last - first) / 60 / MOST_TIME_STEPS;
        let step = 60 * TIME_STEPS.into_iter().find(|step| *step >= least).unwrap_or((least / DAY + 1) * DAY);
        let seconds = ((first + step - 1).div_euclid(step)..=last.div_euclid(step)).map(|number| number * step);
        let tick = |time: Timestamp| {
            let format = match time.as_second() % (60 * DAY) {
                0 if step > 60 * 60 * DAY => "%b %Y",
                0 => "%-d %b",
                _ => "%H:%M",
            };
            json!({ "at": self.x(time), "label": time.strftime(format).to_string() })
        };
        seconds.flat_map(Timestamp::from_second).map(tick).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn labels(ticks: Value) -> String {
        Vec::from_iter(ticks.as_array().unwrap().iter().map(|tick| tick["label"].as_str().unwrap())).join(" ")
    }

    #[test]
    fn values_get_round_ticks_that_span_them_and_zero() {
        let ticks = |low, high, smallest| labels(ValueAxis::spanning(low, high, smallest).ticks());
        assert_eq!(ticks(0.25, 1.02, 0.001), "0.0 0.5 1.0 1.5");
        assert_eq!(ticks(-30.0, 95.0, 0.001), "-50 0 50 100");
        assert_eq!([ticks(0.0, 0.0, 0.001), ticks(0.0, 2.0, 1.0)], ["0 1", "0 1 2"]);
        assert_eq!(ValueAxis::spanning(-30.0, 95.0, 1.0).y(25.0), 50.0);
    }

    #[test]
    fn times_get_round_ticks_and_midnight_its_date() {
        let [start, end] = ["2026-03-28T23:00Z", "2026-03-29T22:00Z"].map(|it| it.parse().unwrap());
        assert_eq!(labels(TimeAxis { start, end }.ticks()), "29 Mar 04:00 08:00 12:00 16:00 20:00");
    }
}
