//! Writes a record as `Record::to_json` does, but without holding it whole, and with a series' labels escaped once.

use std::io::{self, BufWriter, Write};
use std::sync::Arc;

use gridpost_market::Reading;

use crate::record::Record;

const BUFFER_BYTES: usize = 64 * 1024;
const END: &[u8] = b"]}";

pub struct RecordWriter {
    /// Its readings are taken out.
    head: Record,
    readings: Vec<Reading>,
}

impl RecordWriter {
    pub fn new(mut record: Record) -> Self {
        let readings = std::mem::take(&mut record.readings);
        Self { head: record, readings }
    }

    pub fn write(&self, writer: &mut dyn Write) -> io::Result<()> {
        let head = self.head.to_json();
        if self.readings.is_empty() {
            return writer.write_all(&head);
        }
        // Only a withdrawal has a key after `readings`, and it has no readings.
        let mut writer = BufWriter::with_capacity(BUFFER_BYTES, writer);
        writer.write_all(&head[..head.len() - END.len()])?;
        let mut separator: &[u8] = b"";
        for series in self.readings.chunk_by(|one, next| Arc::ptr_eq(&one.labels, &next.labels)) {
            let mut labels = serde_json::to_vec(&series[0].labels)?;
            labels.pop();
            for Reading { start, end, quantity, quality, .. } in series {
                writer.write_all(separator)?;
                writer.write_all(&labels)?;
                write!(writer, r#","start":"{start}","end":"{end}","quantity":"#)?;
                serde_json::to_writer(&mut writer, quantity)?;
                writer.write_all(br#","quality":"#)?;
                serde_json::to_writer(&mut writer, quality)?;
                writer.write_all(b"}")?;
                separator = b",";
            }
        }
        writer.write_all(END)?;
        writer.into_inner().map(drop).map_err(io::IntoInnerError::into_error)
    }
}
