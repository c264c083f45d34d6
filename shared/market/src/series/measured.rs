//! What each period has a value for. It reads what it can of a document that is not valid.

use std::sync::Arc;

use gridpost_domain::Interval;

use super::period::Period;
use super::reading::{A03, Reading, SeriesFormat, SeriesLabels, SeriesOptions};

/// CIM's quality "not available".
const NOT_AVAILABLE: &str = "A02";

#[derive(Clone)]
pub struct Measured {
    pub labels: Arc<SeriesLabels>,
    pub period: Interval,
    /// The seconds in its first step.
    pub step: Option<i64>,
    /// In order, with neighbours joined.
    pub spans: Vec<Interval>,
}

impl Reading {
    pub fn has_value(&self) -> bool {
        self.quantity.is_some() && self.quality.as_deref() != Some(NOT_AVAILABLE)
    }
}

impl Period<'_> {
    /// `None` if nobody can tell when it was.
    pub fn measured(&self, options: &SeriesOptions<'_>) -> Option<Measured> {
        let first_slot = self.grid(&options.calendar).ok().and_then(|grid| grid.slot(1));
        let mut readings = Vec::new();
        let mut spans = Vec::<Interval>::new();
        if self.expand(options, A03::Blocks, &mut readings).is_err() {
            readings.clear();
        }
        for reading in readings.iter().filter(|reading| reading.quantity.is_some() && !self.is_filler(reading)) {
            match spans.last_mut().filter(|last| last.end() == reading.start) {
                Some(last) => last.valid_to = Some(reading.end),
                None => spans.push(Interval::between(reading.start, reading.end)),
            }
        }
        Some(Measured {
            labels: self.labels.clone(),
            period: self.bounds(&options.calendar)?,
            step: first_slot.map(|(start, end)| end.duration_since(start).as_secs().max(1)),
            spans,
        })
    }

    /// A schema that demands a number gets a zero where there is none.
    fn is_filler(&self, reading: &Reading) -> bool {
        self.format == SeriesFormat::Cim && reading.quality.as_deref() == Some(NOT_AVAILABLE)
    }
}
