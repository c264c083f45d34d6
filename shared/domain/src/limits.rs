//! The published limits on one message.

pub const MAX_MESSAGE_BYTES: usize = 64 * 1024 * 1024;
pub const MAX_DEPTH: usize = 128;
/// On an element and its ancestors together. The parser compares each with all the others.
pub const MAX_ATTRIBUTES: usize = 1024;
pub const MAX_PAIRS: usize = 200;
pub const MAX_PARTS: usize = 10_000;
/// In one archive. A lane orders them by four digits.
pub const MAX_PACKED_FILES: usize = 10_000;
/// Of all the files in one archive.
pub const MAX_UNPACKED_BYTES: usize = 1024 * 1024 * 1024;
/// Each part repeats what surrounds the series. This is for all those copies together.
pub const MAX_REPEATED_BYTES: usize = 256 * 1024 * 1024;
/// For one datasource in one namespace.
pub const MAX_INTERVALS: usize = 200;
pub const MAX_QUEUE_NAME_CHARS: usize = 128;
/// For a message or a part of up to 32 MiB; see [`max_readings`].
pub const MAX_READINGS: usize = 600_000;
/// The validator looks it up again for each element that is in it.
pub const MAX_XML_NAMESPACE_BYTES: usize = 512;
pub const MAX_MIME_PARTS: usize = 10_000;
/// A longer one is dropped. MTOM's names a boundary and a first part.
pub const MAX_CONTENT_TYPE_BYTES: usize = 600;
/// A series' labels are written out again for each of its readings.
pub const MAX_LABEL_BYTES: usize = 256;
pub const MAX_RECORD_BYTES: usize = 160 * 1024 * 1024;
/// Of one message type. Each may add a reason to a ledger item.
pub const MAX_RULES: usize = 100;
/// Past these, a rejection lists only the first reason of each further code.
pub const MAX_REASONS: usize = 20;
/// In an acknowledgement that accepts the rest.
pub const MAX_NAMED_SERIES: usize = 1000;
/// Lambda's, for what a mapping function is sent and for what it returns.
pub const MAX_FUNCTION_BYTES: usize = 6 * 1024 * 1024;
/// For one value table, or one file that templates may include. Every function loads them.
pub const MAX_LIBRARY_FILE_BYTES: usize = 4 * 1024 * 1024;
/// Of a field that the ledger keeps. The record has all of it.
pub const MAX_FIELD_CHARS: usize = 256;
/// A message that is not accepted, and has more, has one entry for them all, which every search for a datasource reads.
pub const MAX_SEARCHED_DATASOURCES: usize = 2000;
/// Of one message, for `expect`: the days, and the days of all its series together.
pub const MAX_COUNTED_DAYS: (usize, usize) = (400, 600_000);

/// More than a document of this many bytes can spell out; only a repeating curve can ask for more.
pub fn max_readings(bytes: usize) -> usize {
    MAX_READINGS.max(bytes / 56)
}

pub fn max_record_bytes(bytes: usize) -> usize {
    MAX_RECORD_BYTES.max(5 * bytes)
}

/// For all the expressions that read one document of this many bytes. A step is a move from one node to the next.
pub fn max_xpath_steps(bytes: usize) -> usize {
    30_000_000 + 10 * bytes
}

/// What one expression may have selected at any one time, copies included.
pub fn max_xpath_nodes(bytes: usize) -> usize {
    1_000_000 + bytes / 8
}

/// The points for which one series counts. Nearly every series is about one.
pub const MAX_POINTS_IN_A_SERIES: usize = 10;

/// A collected file is made in one invocation, which reads the record of each of its messages.
pub const MAX_MESSAGES_IN_A_FILE: u32 = 25_000;
/// About 100 MB, and within a spreadsheet's rows.
pub const MAX_READINGS_IN_CSV: usize = 500_000;
pub const MAX_READINGS_IN_PARQUET: usize = 2_500_000;
/// A withdrawal goes into a file of each type in one transaction, with up to four writes for each.
pub const MAX_COLLECTED_TYPES: usize = 20;

/// Two functions' clocks differ by less than this.
pub const MAX_CLOCK_SKEW: std::time::Duration = std::time::Duration::from_secs(5);
