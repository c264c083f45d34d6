//! DynamoDB charges each write by the kilobyte. Deflated against a dictionary, a message's item fits in one.

use std::cell::RefCell;
use std::io::{self, Read};

use flate2::bufread::ZlibDecoder;
use flate2::{Compress, Compression, Decompress, FlushCompress, Status};

/// Stored items depend on every byte of it. Another dictionary needs another attribute than `packed`.
const DICTIONARY: &[u8] = include_bytes!("dictionary.txt");
/// Shorter bodies stay plain JSON, because packing them would save no write unit.
const SHORTEST_PACKED_BYTES: usize = 500;

thread_local! {
    /// Making one costs more than using it.
    static COMPRESSOR: RefCell<Compress> = RefCell::new(Compress::new(Compression::new(6), false));
}

/// Raw deflate, or `None` if the body is better left as it is.
pub(crate) fn pack(body: &str) -> Option<Vec<u8>> {
    if body.len() < SHORTEST_PACKED_BYTES {
        return None;
    }
    COMPRESSOR.with_borrow_mut(|compressor| {
        compressor.reset();
        compressor.set_dictionary(DICTIONARY).ok()?;
        let mut packed = Vec::with_capacity(body.len());
        let status = compressor.compress_vec(body.as_bytes(), &mut packed, FlushCompress::Finish).ok()?;
        (status == Status::StreamEnd).then_some(packed)
    })
}

pub(crate) fn unpack(packed: &[u8]) -> io::Result<String> {
    let mut decompressor = Decompress::new(false);
    let mut body = String::new();
    decompressor.set_dictionary(DICTIONARY)?;
    ZlibDecoder::new_with_decompress(packed, decompressor).read_to_string(&mut body)?;
    Ok(body)
}
