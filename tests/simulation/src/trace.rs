//! A hash of all that a run stores, rings and delivers. It is the same on every machine and with every compiler.

use sha2::{Digest, Sha256};

#[derive(Clone, Default)]
pub struct Trace(Sha256);

impl Trace {
    pub fn add(&mut self, bytes: impl AsRef<[u8]>) {
        let bytes = bytes.as_ref();
        self.0.update((bytes.len() as u64).to_be_bytes());
        self.0.update(bytes);
    }

    pub fn finish(self) -> String {
        format!("{:x}", self.0.finalize())
    }
}
