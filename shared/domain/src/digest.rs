use sha2::{Digest, Sha256};

pub fn sha256_hex(bytes: &[u8]) -> String {
    hex::encode(Sha256::digest(bytes))
}

/// Hashes length-prefixed parts, so that `["ab", "c"]` and `["a", "bc"]` differ.
pub(crate) fn hash_parts(parts: &[&str]) -> [u8; 32] {
    let mut hasher = Sha256::new();
    for part in parts {
        hasher.update((part.len() as u64).to_be_bytes());
        hasher.update(part.as_bytes());
    }
    hasher.finalize().into()
}

/// A 32-character name for a list of texts that is safe in any key.
pub fn digest_parts(parts: &[&str]) -> String {
    hex::encode(&hash_parts(parts)[..16])
}

/// Spreads texts evenly over `0..shards`. Stored keys depend on it, so it may never change.
pub fn shard_of(text: &str, shards: u32) -> u32 {
    let [a, b, c, d, ..] = hash_parts(&[text]);
    u32::from_be_bytes([a, b, c, d]) % shards.max(1)
}
