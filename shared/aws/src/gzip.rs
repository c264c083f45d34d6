//! Objects are gzipped on their way into a bucket, and plain again on their way out.

use std::io::{self, Read};

use flate2::Compression;
use flate2::bufread::GzDecoder;
use flate2::write::GzEncoder;
use gridpost_runtime::ports::WriteContent;

/// An object's `Content-Encoding`. That or its name says that it is gzipped, never its bytes: a sender's may be too.
pub(crate) const ENCODING: &str = "gzip";
pub(crate) const MOST_RESERVED_BYTES: u32 = 1 << 28;

pub(crate) fn compress(write: WriteContent<'_>) -> io::Result<Vec<u8>> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
    write(&mut encoder)?;
    encoder.finish()
}

/// Fails unless the length and the checksum at its end are right.
pub(crate) fn decompress(gzipped: &[u8]) -> io::Result<Vec<u8>> {
    let plain_size = gzipped.last_chunk().map_or(0, |size| u32::from_le_bytes(*size));
    let mut plain = Vec::with_capacity(plain_size.min(MOST_RESERVED_BYTES) as usize);
    GzDecoder::new(gzipped).read_to_end(&mut plain)?;
    Ok(plain)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_damaged_object_is_an_error_and_never_other_bytes() {
        let gzipped = compress(&|writer| writer.write_all(b"<quantity>1.250</quantity>")).unwrap();
        assert_eq!(decompress(&gzipped).unwrap(), b"<quantity>1.250</quantity>");
        assert!((0..gzipped.len()).all(|length| decompress(&gzipped[..length]).is_err()));
        let mut altered = gzipped;
        altered[22] ^= 1;
        assert!(decompress(&altered).is_err());
    }
}
