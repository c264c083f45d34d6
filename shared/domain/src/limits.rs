//! The published limits on one message.

pub const MAX_MESSAGE_BYTES: usize = 32 * 1024 * 1024;
pub const MAX_DEPTH: usize = 128;
/// On an element and its ancestors together. The parser compares each with all the others.
pub const MAX_ATTRIBUTES: usize = 1024;
pub const MAX_PAIRS: usize = 200;
pub const MAX_QUEUE_NAME_CHARS: usize = 128;
/// More than a message of the largest size can spell out; only a repeating curve can ask for more.
pub const MAX_READINGS: usize = 600_000;
