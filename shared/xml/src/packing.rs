//! Tells an archive by its first bytes.

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Packing {
    Zip,
    Gzip,
}

impl Packing {
    /// In base64, as those bytes begin.
    pub const BASE64_STARTS: [&str; 2] = ["UEs", "H4s"];

    pub fn of(bytes: &[u8]) -> Option<Self> {
        match bytes {
            // A file's header, the end of an empty archive, or the mark of one that might have had several volumes.
            [b'P', b'K', 3, 4, ..] | [b'P', b'K', 5, 6, ..] | [b'P', b'K', 7, 8, ..] => Some(Self::Zip),
            [0x1f, 0x8b, ..] => Some(Self::Gzip),
            _ => None,
        }
    }
}
