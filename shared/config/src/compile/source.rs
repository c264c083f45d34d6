//! The files that `apply` keeps with a version. They are picked by name, so that a stray secret is never among them.

use std::collections::BTreeMap;
use std::sync::Arc;

use gridpost_domain::decode_text;
use gridpost_domain::limits::MAX_LIBRARY_FILE_BYTES;
use secrecy::ExposeSecret;

use super::context::Context;

/// What a folder was compiled from.
#[derive(Debug, Clone, Default)]
pub struct FolderSource {
    /// By path.
    pub files: BTreeMap<String, Arc<[u8]>>,
    pub environment: Option<String>,
    /// The only one that the environment may be applied to.
    pub stack: Option<String>,
}

/// The directories whose files belong to a configuration whether it reads them or not, with their endings.
const COMPANIONS: [(&str, &[&str]); 5] = [
    ("environments", &[".toml"]),
    ("json-schemas", &[".json"]),
    ("schemas", &[".xsd"]),
    ("templates", &[".j2"]),
    ("tests", &[".toml", ".xml", ".json", ".csv", ".txt"]),
];

pub(super) fn files(context: &Context<'_>) -> BTreeMap<String, Arc<[u8]>> {
    let folder = &context.folder;
    let secrets = context.secrets.borrow();
    let mut files = folder.take_files_read();
    for schema in context.schemas.borrow().values().flatten() {
        files.extend(schema.files().clone());
    }
    let is_harmless = |bytes: &Vec<u8>| {
        let text = decode_text(bytes);
        let mut values = secrets.values().map(ExposeSecret::expose_secret);
        !text.contains("PRIVATE KEY") && !values.any(|secret| !secret.is_empty() && text.contains(secret))
    };
    let companions = COMPANIONS.iter().flat_map(|(directory, endings)| {
        folder.files_below(directory).into_iter().filter(|path| endings.iter().any(|it| path.ends_with(it)))
    });
    for path in companions.chain(["README.md", ".gitignore", "sample.xml"].map(String::from)) {
        let file = folder.root().join(&path);
        if !files.contains_key(&path) && file.metadata().is_ok_and(|it| it.len() <= MAX_LIBRARY_FILE_BYTES as u64) {
            files.extend(std::fs::read(file).ok().filter(is_harmless).map(|bytes| (path, bytes.into())));
        }
    }
    files
}
