//! Documents hold a day of many points, and `readings` gives many days of one point. So each document is read once,
//! and its readings wait in a temporary file until their point has its turn.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Seek, SeekFrom, Write};
use std::ops::Range;
use std::sync::Arc;

use gridpost_domain::{DatasourceId, MessageId};
use gridpost_market::{Reading, SeriesLabels};
use jiff::Timestamp;
use smol_str::SmolStr;
use tempfile::SpooledTempFile;

const BYTES_IN_MEMORY: usize = 8 << 20;

/// A reading without its labels: start, end, quantity and quality.
type Value = (Timestamp, Timestamp, Option<SmolStr>, Option<SmolStr>);
type Series = (Arc<SeriesLabels>, Vec<Value>);

/// Points must be put and taken in their order.
pub(crate) struct Spool {
    file: SpooledTempFile,
    length: u64,
    /// What is still to be taken of each message.
    rest: BTreeMap<MessageId, Range<u64>>,
}

impl Spool {
    pub fn new() -> Self {
        Self { file: tempfile::spooled_tempfile(BYTES_IN_MEMORY), length: 0, rest: BTreeMap::new() }
    }

    pub fn has(&self, id: MessageId) -> bool {
        self.rest.contains_key(&id)
    }

    /// All of one message's points come before any of the next message's.
    pub fn put<'r>(
        &mut self,
        id: MessageId,
        point: &DatasourceId,
        readings: impl Iterator<Item = &'r Reading>,
    ) -> std::io::Result<()> {
        let mut all: Vec<Series> = Vec::new();
        for Reading { labels, start, end, quantity, quality } in readings {
            let value = (*start, *end, quantity.clone(), quality.clone());
            match all.last_mut() {
                Some((last, values)) if Arc::ptr_eq(last, labels) => values.push(value),
                _ => all.push((labels.clone(), vec![value])),
            }
        }
        let mut line = serde_json::to_vec(&(point, all))?;
        line.push(b'\n');
        if self.rest.is_empty() {
            self.length = 0;
        }
        self.file.seek(SeekFrom::Start(self.length))?;
        self.file.write_all(&line)?;
        let start = self.length;
        self.length += line.len() as u64;
        self.rest.entry(id).or_insert(start..start).end = self.length;
        Ok(())
    }

    pub fn take(&mut self, id: MessageId, point: &DatasourceId) -> std::io::Result<Vec<Reading>> {
        let Some(mut rest) = self.rest.remove(&id) else { return Ok(Vec::new()) };
        self.file.seek(SeekFrom::Start(rest.start))?;
        let mut reader = BufReader::new(&mut self.file);
        let mut readings = Vec::new();
        let mut line = String::new();
        while !rest.is_empty() && readings.is_empty() {
            line.clear();
            let length = reader.read_line(&mut line)? as u64;
            let (own, all): (DatasourceId, Vec<Series>) = serde_json::from_str(&line)?;
            if own > *point {
                break;
            }
            rest.start += length;
            for (labels, values) in all.into_iter().filter(|_| own == *point) {
                let reading =
                    |(start, end, quantity, quality)| Reading { labels: labels.clone(), start, end, quantity, quality };
                readings.extend(values.into_iter().map(reading));
            }
        }
        if !rest.is_empty() {
            self.rest.insert(id, rest);
        }
        Ok(readings)
    }
}
