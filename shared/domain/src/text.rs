use std::borrow::Cow;

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};

/// Reads a text file as an editor or a spreadsheet saved it: UTF-8, UTF-16 or the Windows code page.
pub fn decode_text(bytes: &[u8]) -> Cow<'_, str> {
    let encoding = match bytes {
        [1..=255, 0, ..] => UTF_16LE,
        [0, 1..=255, ..] => UTF_16BE,
        _ if Encoding::utf8_valid_up_to(bytes) == bytes.len() => UTF_8,
        _ => WINDOWS_1252,
    };
    // A byte order mark overrides the guess.
    encoding.decode(bytes).0
}
