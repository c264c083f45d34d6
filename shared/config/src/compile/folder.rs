use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::sync::Arc;

use gridpost_domain::decode_text;
use gridpost_domain::limits::MAX_LIBRARY_FILE_BYTES;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::Value;
use x509_parser::prelude::{FromDer, X509Certificate};

use super::environment::Environment;
use super::{environment, json, shape};
use crate::Severity;
use crate::report::{Location, Report, suggest};

pub(super) const SERVICE_FILE: &str = "service.toml";
pub(super) struct Folder<'a> {
    root: PathBuf,
    report: &'a Report,
    pub environment: Environment,
    files_read: RefCell<BTreeMap<String, Arc<[u8]>>>,
}

impl<'a> Folder<'a> {
    pub fn new(root: &Path, report: &'a Report) -> Self {
        Self { root: root.to_owned(), report, environment: Environment::default(), files_read: RefCell::default() }
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    pub fn place(&self, path: &str) -> Location<'a> {
        self.report.file(path)
    }

    pub fn has(&self, path: &str) -> bool {
        self.root.join(path).is_file()
    }

    /// What a directory holds, in order, but for hidden files, an office program's locks, and notes.
    pub fn names_in(&self, directory: &str) -> Vec<String> {
        let entries = match std::fs::read_dir(self.root.join(directory)) {
            Ok(entries) => entries,
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => return Vec::new(),
            Err(error) => {
                self.place(directory).error(format!("cannot be read: {error}"), "make it a readable folder");
                return Vec::new();
            }
        };
        let mut names: Vec<String> =
            entries.flatten().map(|entry| entry.file_name().to_string_lossy().into()).collect();
        names.retain(|name| !name.starts_with(['.', '~']) && !name.ends_with(".md"));
        names.sort();
        names
    }

    /// The files of one kind in a directory, by the name before their extension.
    pub fn list<Name: FromStr<Err: Display>>(&self, directory: &str, extension: &str) -> Vec<(Name, String)> {
        self.list_reporting(directory, extension, Severity::Warning)
    }

    /// As `list`, for a directory from which a file can be missing without any other error.
    pub fn list_strictly<Name: FromStr<Err: Display>>(&self, directory: &str, extension: &str) -> Vec<(Name, String)> {
        self.list_reporting(directory, extension, Severity::Error)
    }

    /// `severity` is for a file with another ending. One that lies beside its own export or original is only a warning.
    fn list_reporting<Name: FromStr<Err: Display>>(
        &self,
        directory: &str,
        extension: &str,
        severity: Severity,
    ) -> Vec<(Name, String)> {
        let names = self.names_in(directory);
        let mut found = Vec::new();
        let stem_of = |name: &'_ String| {
            let (stem, ending) = name.rsplit_once('.')?;
            ending.eq_ignore_ascii_case(extension).then(|| stem.to_owned())
        };
        for name in &names {
            let path = format!("{directory}/{name}");
            let place = self.place(&path);
            match stem_of(name).map(|stem| stem.parse()) {
                Some(Ok(name)) => found.push((name, path)),
                Some(Err(error)) => place.error(error, "rename the file"),
                None => {
                    let is_spare = names.iter().filter_map(stem_of).any(|stem| name.starts_with(&format!("{stem}.")));
                    let remedy = format!("save it as a .{extension} file, or remove it");
                    place.add(if is_spare { Severity::Warning } else { severity }, "this file is not read", remedy);
                }
            }
        }
        found
    }

    /// Reads a file, or reports at `named_at` why not.
    pub fn bytes(&self, path: &str, named_at: &Location<'_>) -> Option<Vec<u8>> {
        self.read(path, named_at).inspect(|bytes| self.note_read(path, bytes))
    }

    /// As `bytes`, for a file that may hold a key.
    pub fn credential(&self, path: &str, named_at: &Location<'_>) -> Option<Vec<u8>> {
        let bytes = self.read(path, named_at)?;
        if is_public(&bytes) {
            self.note_read(path, &bytes);
        }
        Some(bytes)
    }

    fn note_read(&self, path: &str, bytes: &[u8]) {
        self.files_read.borrow_mut().insert(path.replace('\\', "/").trim_start_matches("./").to_owned(), bytes.into());
    }

    pub fn take_files_read(&self) -> BTreeMap<String, Arc<[u8]>> {
        self.files_read.take()
    }

    fn read(&self, path: &str, named_at: &Location<'_>) -> Option<Vec<u8>> {
        match std::fs::read(self.root.join(path.replace('\\', "/"))) {
            Ok(bytes) => Some(bytes),
            Err(error) => named_at.refuse(
                format!("cannot read {path}: {error}"),
                "add the file, or correct the path; it is relative to the configuration folder",
            ),
        }
    }

    /// As `bytes`, for a file that becomes part of the configuration itself.
    pub fn library_file(&self, path: &str, named_at: &Location<'_>) -> Option<Vec<u8>> {
        if std::fs::metadata(self.root.join(path)).is_ok_and(|file| file.len() > MAX_LIBRARY_FILE_BYTES as u64) {
            let problem = format!("{path} is larger than the limit of {} MiB", MAX_LIBRARY_FILE_BYTES >> 20);
            return named_at.refuse(problem, "divide it, or map with a function");
        }
        self.bytes(path, named_at)
    }

    /// The paths of the files in a directory and below it.
    pub fn files_below(&self, directory: &str) -> Vec<String> {
        let mut files = Vec::new();
        for entry in std::fs::read_dir(self.root.join(directory)).into_iter().flatten().flatten() {
            let path = format!("{directory}/{}", entry.file_name().to_string_lossy());
            match entry.file_type() {
                _ if entry.file_name().to_string_lossy().starts_with(['.', '~']) => {}
                Ok(kind) if kind.is_dir() => files.extend(self.files_below(&path)),
                _ => files.extend(self.has(&path).then_some(path)),
            }
        }
        files
    }

    pub fn text(&self, path: &str, named_at: &Location<'_>) -> Option<String> {
        Some(decode_text(&self.bytes(path, named_at)?).replace("\r\n", "\n"))
    }

    pub fn json<T: DeserializeOwned + JsonSchema>(&self, path: &str) -> Option<(T, Location<'a>)> {
        Some((shape::read(self.json_value(path)?, &self.place(path))?, self.place(path)))
    }

    pub fn json_value(&self, path: &str) -> Option<serde_json::Value> {
        let place = self.place(path);
        let text = self.text(path, &place)?;
        match json::parse(&text) {
            Ok(value) => Some(self.filled_in(value, &place)),
            Err(error) => {
                let place = place.key(&format!("line {}", error.line()));
                let line = unquoted(&text, error.line());
                if ["//", "/*", "#"].iter().any(|opening| line.contains(opening)) {
                    return place
                        .refuse("JSON has no comments", "remove the comment, or make it a \"description\" key");
                }
                let remedy = "correct it; JSON has straight double quotes, and no comma after the last item";
                refuse_line(&place, &line, format!("not valid JSON: {error}"), remedy)
            }
        }
    }

    pub fn toml<T: DeserializeOwned + JsonSchema>(&self, path: &str) -> Option<(T, Location<'a>)> {
        let place = self.place(path);
        Some((shape::read(self.filled_in(self.toml_as_written(path)?, &place), &place)?, place))
    }

    fn filled_in(&self, mut value: serde_json::Value, place: &Location<'_>) -> serde_json::Value {
        self.environment.fill_in(&mut value, place);
        value
    }

    pub fn toml_as_written(&self, path: &str) -> Option<serde_json::Value> {
        let place = self.place(path);
        let text = self.text(path, &place)?;
        match toml::from_str(&text) {
            Ok(value) => Some(value),
            Err(error) => {
                let offset = error.span().map_or(0, |span| span.start);
                let number = 1 + text.bytes().take(offset).filter(|&byte| byte == b'\n').count();
                let place = place.key(&format!("line {number}"));
                let line = unquoted(&text, number);
                let remedy = "correct it; text goes in straight double quotes, and paths use /";
                let before_comment = line.split('#').next().unwrap_or_default();
                refuse_line(&place, before_comment, format!("not valid TOML: {}", error.message()), remedy)
            }
        }
    }
}

/// A line without what stands in double quotes.
fn unquoted(text: &str, number: usize) -> String {
    let line = text.lines().nth(number.saturating_sub(1)).unwrap_or_default();
    line.replace("\\\\", "").replace("\\\"", "").split('"').step_by(2).collect()
}

/// A parser's own words are no help with a character that cannot be seen.
fn refuse_line<T>(place: &Location<'_>, line: &str, problem: String, remedy: &str) -> Option<T> {
    let is_unseen = |c: &char| !c.is_ascii() && c.is_whitespace() || matches!(c, '\u{200b}'..='\u{200f}' | '\u{feff}');
    let Some(unseen) = line.chars().find(is_unseen) else { return place.refuse(problem, remedy) };
    let name = if unseen == '\u{a0}' { "a no-break space" } else { "an invisible character" };
    place.refuse(
        format!("this line holds {name} (U+{:04X})", u32::from(unseen)),
        "type its spaces anew, as plain spaces",
    )
}

impl Folder<'_> {
    /// Picks the values that the files read after this are filled in with. `None` after an error.
    pub fn pick_environment(&mut self, name: Option<&str>) -> Option<()> {
        let files: BTreeMap<String, String> = self.list(environment::DIRECTORY, "toml").into_iter().collect();
        self.environment.names = files.keys().cloned().collect();
        let Some(name) = name else { return Some(()) };
        let Some(path) = files.get(name) else {
            let remedy =
                suggest(name, files.keys().map(String::as_str), &format!("add {}/{name}.toml", environment::DIRECTORY));
            return self.place(environment::DIRECTORY).refuse(format!("there is no environment `{name}`"), remedy);
        };
        for (key, value) in self.toml_as_written(path)?.as_object().into_iter().flatten() {
            let text = match value {
                Value::String(text) => text.clone(),
                Value::Number(number) if !number.is_f64() => number.to_string(),
                _ => {
                    return self
                        .place(path)
                        .key(key)
                        .refuse("this is not text", "write it as name = \"value\", in no block");
                }
            };
            self.environment.values.insert(key.clone(), text);
        }
        self.environment.path = Some(path.clone());
        Some(())
    }
}

/// Nothing but certificates. A bundle with its key, or a PKCS#12 file, is not.
fn is_public(bytes: &[u8]) -> bool {
    let text = decode_text(bytes);
    match pem::parse_many(text.as_bytes()) {
        // The parser passes over a block that is damaged.
        _ if text.contains("PRIVATE KEY") => false,
        Ok(blocks) if !blocks.is_empty() => blocks.iter().all(|block| block.tag() == "CERTIFICATE"),
        _ => X509Certificate::from_der(bytes).is_ok_and(|(rest, _)| rest.is_empty()),
    }
}
