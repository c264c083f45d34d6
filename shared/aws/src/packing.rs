//! DynamoDB charges each write by the kilobyte. Deflated against a dictionary, a message's item fits in one.
//! The entries that last for years take a third of their size.

use std::cell::RefCell;
use std::io::{self, Read};

use flate2::bufread::ZlibDecoder;
use flate2::{Compress, Compression, Decompress, FlushCompress, Status};
use gridpost_ledger::Key;
use gridpost_runtime::Pointer;

const FIRST_DICTIONARY: &str = include_str!("dictionary.txt");
/// Stored items depend on every byte of it. Deflate counts back from its end, so it can grow, but only at its start.
const DICTIONARY: &str = concat!(include_str!("dictionary-3.txt"), include_str!("dictionary.txt"));
/// Shorter bodies stay plain JSON, which anyone can read in the table.
const SHORTEST_PACKED_BYTES: usize = 300;

thread_local! {
    /// Making one costs more than using it.
    static COMPRESSOR: RefCell<Compress> = RefCell::new(Compress::new(Compression::new(6), false));
}

/// Raw deflate, or `None` if the body is better left as it is.
pub(crate) fn pack(key: &Key, body: &str) -> Option<Vec<u8>> {
    if body.len() < SHORTEST_PACKED_BYTES {
        return None;
    }
    // An earlier release must be able to unpack the pointer, to say that its format is too new.
    let dictionary = if *key == Pointer::only_key() { FIRST_DICTIONARY } else { DICTIONARY };
    COMPRESSOR.with_borrow_mut(|compressor| {
        compressor.reset();
        compressor.set_dictionary(dictionary.as_bytes()).ok()?;
        let mut packed = Vec::with_capacity(body.len());
        let status = compressor.compress_vec(body.as_bytes(), &mut packed, FlushCompress::Finish).ok()?;
        (status == Status::StreamEnd).then_some(packed)
    })
}

pub(crate) fn unpack(packed: &[u8]) -> io::Result<String> {
    let mut decompressor = Decompress::new(false);
    let mut body = String::new();
    decompressor.set_dictionary(DICTIONARY.as_bytes())?;
    ZlibDecoder::new_with_decompress(packed, decompressor).read_to_string(&mut body)?;
    Ok(body)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_pointer_is_packed_as_earlier_releases_packed_everything() {
        let body = DICTIONARY.replace('\n', " ");
        let packed = pack(&Pointer::only_key(), &body).unwrap();
        let mut earlier = Decompress::new(false);
        let mut unpacked = String::new();
        earlier.set_dictionary(FIRST_DICTIONARY.as_bytes()).unwrap();
        ZlibDecoder::new_with_decompress(&packed[..], earlier).read_to_string(&mut unpacked).unwrap();
        assert_eq!([unpacked, unpack(&packed).unwrap()], [body.clone(), body]);
    }
}
