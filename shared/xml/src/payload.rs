use std::borrow::Cow;

use gridpost_domain::limits::MAX_MESSAGE_BYTES;
use gridpost_domain::{Code, Problem};

use crate::decode;

const START_BYTES: usize = 256 * 1024;

/// Bytes as they were received: a SOAP envelope, perhaps in a MIME package, or a bare document.
#[derive(Debug, Clone, Copy)]
pub struct Payload<'a> {
    pub bytes: &'a [u8],
    /// The HTTP content type that came with them.
    pub content_type: Option<&'a str>,
    /// The element that wraps the document, where it is not the protocol's usual one.
    pub wrapper: Option<&'a str>,
}

impl<'a> Payload<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { bytes, content_type: None, wrapper: None }
    }

    pub(crate) fn too_large() -> Problem {
        Problem::new(Code::TooLarge, format!("the message is larger than the limit of {} MiB", MAX_MESSAGE_BYTES >> 20))
    }

    pub(crate) fn plain_start(&self) -> Cow<'a, str> {
        let start = &self.bytes[..self.bytes.len().min(START_BYTES)];
        decode(start, self.content_type).unwrap_or_else(|_| encoding_rs::UTF_8.decode(start).0)
    }
}
