//! A folder to hand over, with a `SHA256SUMS` of all that is written to it.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::{Component, Path};

use sha2::{Digest, Sha256};

use crate::exit::Misuse;

pub struct SummedFolder<'a> {
    root: &'a Path,
    sums: RefCell<BTreeMap<String, Sha256>>,
}

impl<'a> SummedFolder<'a> {
    pub fn new(root: &'a Path) -> Result<Self, Misuse> {
        if root.read_dir().is_ok_and(|mut entries| entries.next().is_some()) {
            return Err(Misuse(format!("{} is not empty; name a new folder", root.display())));
        }
        Ok(Self { root, sums: RefCell::default() })
    }

    /// Adds to the end of a file, which it makes if need be.
    pub fn append(&self, name: &str, bytes: &[u8]) -> io::Result<()> {
        if !Path::new(name).components().all(|part| matches!(part, Component::Normal(_))) {
            return Err(io::Error::other(format!("{name:?} would lie outside the folder")));
        }
        let path = self.root.join(name);
        std::fs::create_dir_all(path.parent().unwrap_or(self.root))?;
        std::fs::File::options().create(true).append(true).open(path)?.write_all(bytes)?;
        self.sums.borrow_mut().entry(name.to_owned()).or_default().update(bytes);
        Ok(())
    }

    pub fn append_lines(&self, name: &str, values: &[impl serde::Serialize]) -> io::Result<()> {
        let lines = values.iter().map(|value| serde_json::to_string(value).expect("only text keys") + "\n");
        self.append(name, String::from_iter(lines).as_bytes())
    }

    /// Writes `SHA256SUMS`, so a folder that has one is whole. Returns each file's hash.
    pub fn seal(self) -> io::Result<BTreeMap<String, String>> {
        let sums = self.sums.into_inner().into_iter();
        let hashes = BTreeMap::from_iter(sums.map(|(name, sum)| (name, format!("{:x}", sum.finalize()))));
        let lines = hashes.iter().map(|(name, hash)| format!("{hash}  {name}\n"));
        std::fs::write(self.root.join("SHA256SUMS"), String::from_iter(lines))?;
        Ok(hashes)
    }
}
