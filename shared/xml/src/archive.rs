//! Zip and gzip: bare, or in base64 in a SOAP envelope.
//!
//! What must hold:
//! - What an archive says of its own sizes only lets it be refused sooner. The limits count the bytes that come out.
//! - An archive that has been opened is whole, so no file of a damaged one becomes a message.
//! - A file's name is only text. Nothing here or elsewhere makes a path of it.

use std::io::{self, Cursor, Read, Write};

use flate2::read::MultiGzDecoder;
use gridpost_domain::limits::{MAX_MESSAGE_BYTES, MAX_PACKED_FILES, MAX_UNPACKED_BYTES};
use gridpost_domain::{Code, Problem, shorten};
use memchr::memmem;
use zip::result::ZipError;
use zip::{SUPPORTED_COMPRESSION_METHODS, ZipArchive};

use crate::embedded::Embedded;
use crate::packing::Packing;
use crate::soap::Addressing;
use crate::{Payload, Tree};

/// Each file, folder and `__MACOSX` twin has one. They are counted before the library makes a list of them all.
const DIRECTORY_RECORD: &[u8] = b"PK\x01\x02";
const MAX_DIRECTORY_RECORDS: usize = 4 * MAX_PACKED_FILES;
const MAX_NAME_CHARS: usize = 120;
const NAME_IN_GZIP: &str = "(gzipped)";
const TAR_MARK: (usize, &[u8]) = (257, b"ustar");
const START_BYTES: u64 = 512;

pub struct Archive {
    container: Container,
    /// In the order of their names.
    files: Vec<PackedFile>,
    addressing: Addressing,
}

enum Container {
    Zip(ZipArchive<Cursor<Vec<u8>>>),
    Gzip(Vec<u8>),
}

struct PackedFile {
    name: String,
    /// In the zip's directory.
    position: usize,
}

impl Payload<'_> {
    /// It looks only at the start, so the archive may be damaged.
    pub fn is_archive(&self) -> bool {
        if self.is_bare_archive() {
            return true;
        }
        let start = self.lenient_start();
        let may_hold_one = Packing::BASE64_STARTS.iter().any(|mark| start.contains(mark));
        may_hold_one && Embedded::all_in(&start, self.wrapper).iter().any(|it| matches!(it, Embedded::Archive(_)))
    }

    /// Whether it is a bare archive that may have been cut off on its way. An envelope shows that by its own end.
    pub fn is_damaged_archive(&self) -> bool {
        self.is_bare_archive() && Archive::open(*self).is_err_and(|it| it.code == Code::NotWellFormed)
    }

    pub fn is_bare_archive(&self) -> bool {
        Packing::of(self.bytes).is_some()
    }

    /// For a file that holds it.
    pub fn extension(&self) -> &'static str {
        match Packing::of(self.bytes) {
            Some(Packing::Zip) => "zip",
            Some(Packing::Gzip) => "gz",
            None => "xml",
        }
    }
}

impl Archive {
    /// Unpacks it all once, and keeps none of that. A damaged archive is `not_well_formed`.
    pub fn open(payload: Payload<'_>) -> Result<Self, Problem> {
        let (bytes, addressing) = packed_bytes(payload)?;
        let (container, files) = match Packing::of(&bytes) {
            Some(Packing::Zip) => open_zip(bytes)?,
            Some(Packing::Gzip) => {
                (Container::Gzip(bytes), vec![PackedFile { name: NAME_IN_GZIP.to_owned(), position: 0 }])
            }
            None => return Err(damaged("it is neither zip nor gzip")),
        };
        let mut archive = Self { container, files, addressing };
        let mut total = 0;
        for index in 0..archive.files.len() {
            total += archive.unpack(index, &mut io::sink())?;
            if total > MAX_UNPACKED_BYTES as u64 {
                return Err(too_large_in_all());
            }
        }
        Ok(archive)
    }

    /// At least one.
    pub fn file_count(&self) -> usize {
        self.files.len()
    }

    /// Shortened, if it is long.
    pub fn name_of(&self, index: usize) -> String {
        shorten(&self.files[index].name, MAX_NAME_CHARS)
    }

    pub fn read(&mut self, index: usize) -> Result<Vec<u8>, Problem> {
        let mut bytes = Vec::new();
        self.unpack(index, &mut bytes)?;
        Ok(bytes)
    }

    /// That of the envelope which it came in.
    pub fn addressing(&self) -> &Addressing {
        &self.addressing
    }

    /// Returns the file's size.
    fn unpack(&mut self, index: usize, target: &mut impl Write) -> Result<u64, Problem> {
        let name = self.name_of(index);
        let source: Box<dyn Read> = match &mut self.container {
            Container::Zip(zip) => Box::new(zip.by_index(self.files[index].position).map_err(|it| refusal(&name, it))?),
            Container::Gzip(bytes) => Box::new(MultiGzDecoder::new(&bytes[..])),
        };
        let unreadable = |error: io::Error| damaged(format!("{name}: {error}"));
        let mut source = source.take(MAX_MESSAGE_BYTES as u64 + 1);
        let mut start = Vec::new();
        source.by_ref().take(START_BYTES).read_to_end(&mut start).map_err(unreadable)?;
        if Packing::of(&start).is_some() || start.get(TAR_MARK.0..).is_some_and(|it| it.starts_with(TAR_MARK.1)) {
            return Err(unusable(format!("{name} is an archive too; pack the documents themselves, with zip")));
        }
        let size = io::copy(&mut start.chain(source), target).map_err(unreadable)?;
        if size > MAX_MESSAGE_BYTES as u64 {
            return Err(too_large(&name));
        }
        Ok(size)
    }
}

fn packed_bytes(payload: Payload<'_>) -> Result<(Vec<u8>, Addressing), Problem> {
    if payload.bytes.len() > MAX_MESSAGE_BYTES {
        return Err(Payload::too_large());
    }
    if payload.is_bare_archive() {
        return Ok((payload.bytes.to_vec(), Addressing::default()));
    }
    let envelope = payload.text()?;
    let addressing = Addressing::read(&Tree::parse(&envelope, 0)?);
    match &Embedded::all_in(&envelope, payload.wrapper)[..] {
        [Embedded::Archive(base64)] => Ok((Embedded::bytes_of(base64)?, addressing)),
        _ => Err(unusable("its envelope holds a second document or archive")),
    }
}

fn open_zip(bytes: Vec<u8>) -> Result<(Container, Vec<PackedFile>), Problem> {
    if memmem::find_iter(&bytes, DIRECTORY_RECORD).nth(MAX_DIRECTORY_RECORDS).is_some() {
        return Err(too_many_files());
    }
    let zip = ZipArchive::new(Cursor::new(bytes)).map_err(|error| refusal("its directory", error))?;
    if zip.has_duplicate_names() {
        return Err(unusable("two of its files have the same name"));
    }
    let mut files = Vec::new();
    let mut declared_total = 0;
    for position in 0..zip.len() {
        let entry = zip.by_index_data(position).map_err(damaged)?;
        let name = entry.name().map_err(damaged)?.into_owned();
        let shown = shorten(&name, MAX_NAME_CHARS);
        if is_passed_over(&name) {
            continue;
        } else if entry.encrypted() {
            return Err(unusable(format!("{shown} is encrypted; pack it with no password")));
        } else if !SUPPORTED_COMPRESSION_METHODS.contains(&entry.compression()) {
            return Err(unusable(format!("{shown} is compressed in an unusual way; pack it with Deflate")));
        } else if entry.size() > MAX_MESSAGE_BYTES as u64 {
            return Err(too_large(&shown));
        }
        declared_total += entry.size();
        files.push(PackedFile { name, position });
    }
    if files.is_empty() {
        return Err(unusable("it holds no file"));
    } else if files.len() > MAX_PACKED_FILES {
        return Err(too_many_files());
    } else if declared_total > MAX_UNPACKED_BYTES as u64 {
        return Err(too_large_in_all());
    }
    files.sort_by(|one, other| one.name.cmp(&other.name));
    Ok((Container::Zip(zip), files))
}

/// Folders, and what macOS and Windows add to them. Some programs on Windows write backslashes.
fn is_passed_over(name: &str) -> bool {
    let mut segments = name.rsplit(['/', '\\']);
    let last = segments.next().unwrap_or_default();
    ["", ".DS_Store", "Thumbs.db", "desktop.ini"].contains(&last)
        || last.starts_with("._")
        || segments.any(|folder| folder == "__MACOSX")
}

fn refusal(subject: &str, error: ZipError) -> Problem {
    match error {
        ZipError::UnsupportedArchive(reason) => unusable(format!("{subject}: {reason}")),
        other => damaged(format!("{subject}: {other}")),
    }
}

fn damaged(reason: impl std::fmt::Display) -> Problem {
    Problem::new(Code::NotWellFormed, format!("the archive is damaged or cut off: {reason}"))
}

fn unusable(reason: impl std::fmt::Display) -> Problem {
    Problem::new(Code::BadArchive, format!("the archive cannot be unpacked: {reason}"))
}

fn too_large(name: &str) -> Problem {
    let limit = MAX_MESSAGE_BYTES >> 20;
    Problem::new(Code::TooLarge, format!("{name} in the archive is larger than the limit of {limit} MiB"))
}

fn too_large_in_all() -> Problem {
    let limit = MAX_UNPACKED_BYTES >> 20;
    Problem::new(Code::TooLarge, format!("the archive's files are larger than the limit of {limit} MiB together"))
}

fn too_many_files() -> Problem {
    Problem::new(Code::TooLarge, format!("the archive has more than {MAX_PACKED_FILES} files"))
}
