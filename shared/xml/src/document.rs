use std::borrow::Cow;

use gridpost_domain::limits::MAX_MESSAGE_BYTES;
use gridpost_domain::{Code, Problem};
use memchr::memmem;

use crate::embedded::Embedded;
use crate::mime::Multipart;
use crate::outline::{Candidate, find_document, line_at};
use crate::soap::Addressing;
use crate::{Payload, Tree, decode};

/// Of a MIME package, in which the envelope may follow its attachments.
pub(crate) const PACKAGE_START_BYTES: usize = 2 * 1024 * 1024;

impl<'a> Payload<'a> {
    pub(crate) fn text(&self) -> Result<Cow<'a, str>, Problem> {
        if self.bytes.len() > MAX_MESSAGE_BYTES {
            return Err(Self::too_large());
        } else if self.is_bare_archive() {
            return Err(Problem::new(Code::BadArchive, "it is an archive, and no document"));
        }
        match Multipart::of(self) {
            Some(multipart) => multipart.envelope(self.bytes).map(Cow::Owned),
            None => decode(self.bytes, self.content_type),
        }
    }

    /// As much of the start as can be read, for a payload that may be broken or far too large.
    pub fn lenient_start(&self) -> Cow<'a, str> {
        let Some(multipart) = Multipart::of(self) else { return self.plain_start() };
        let package = multipart.open(&self.bytes[..self.bytes.len().min(PACKAGE_START_BYTES)]);
        let package = package.or_else(|_| multipart.open(self.bytes));
        package.map(|package| package.with_attachments().unwrap_or(package.root)).unwrap_or_default().into()
    }
}

/// The business document, cut out of its envelope so that it stands alone.
#[derive(Debug)]
pub struct Unwrapped<'a> {
    text: Cow<'a, str>,
    /// The same with CDATA sections as plain text, because XPath must see one text node where the parser makes three.
    without_cdata: Option<String>,
    lines_before: usize,
    addressing: Addressing,
}

/// One that outlives its payload.
pub type Document = Unwrapped<'static>;

impl Document {
    pub fn extract(payload: Payload<'_>) -> Result<Self, Problem> {
        Unwrapped::of(payload).map(Unwrapped::into_document)
    }
}

impl<'a> Unwrapped<'a> {
    /// Enforces the limits and checks the envelope. [`Self::parse`] checks the document itself.
    pub fn of(payload: Payload<'a>) -> Result<Self, Problem> {
        let source = payload.text()?;
        if let Some(found) = find_document(&source, payload.wrapper)? {
            return Self::cut_out(&source, &found);
        }
        let addressing = Addressing::read(&Tree::parse(&source, 0)?);
        let mut embedded = Embedded::all_in(&source, payload.wrapper);
        drop(source);
        if embedded.len() > 1 {
            return Err(Problem::new(Code::NotWellFormed, "a second document follows the first"));
        }
        let source = embedded.pop().ok_or_else(no_document)?.into_text()?;
        let found = find_document(&source, None)?.ok_or_else(no_document)?;
        Ok(Self { addressing, ..Self::cut_out(&source.into(), &found)? })
    }

    fn cut_out(source: &Cow<'a, str>, found: &Candidate) -> Result<Self, Problem> {
        let before = &source[..found.span.start];
        let after = &source[found.span.end..];
        let line_breaks = "\n".repeat(line_at(&source[found.span.clone()], usize::MAX) - 1);
        let surroundings = format!("{before}<document{line_breaks}/>{after}");
        let addressing = Addressing::read(&Tree::parse(&surroundings, 0)?);
        let declarations = declarations_for(source, found);
        let copy = |cdata| stand_alone(source, found, &declarations, cdata);
        Ok(Self {
            text: match source {
                Cow::Borrowed(source) if declarations.is_empty() => source[found.span.clone()].into(),
                _ => copy(&[]).into(),
            },
            without_cdata: (!found.cdata.is_empty()).then(|| copy(&found.cdata)),
            lines_before: line_at(before, usize::MAX) - 1,
            addressing,
        })
    }

    pub fn into_document(self) -> Document {
        let Self { text, without_cdata, lines_before, addressing } = self;
        Document { text: text.into_owned().into(), without_cdata, lines_before, addressing }
    }

    pub fn parse(&self) -> Result<Tree<'_>, Problem> {
        Tree::parse(self.without_cdata.as_deref().unwrap_or(&self.text), self.lines_before)
    }

    /// The root element as it was sent, with no XML declaration.
    pub fn element(&self) -> &str {
        &self.text
    }

    /// A complete UTF-8 file.
    pub fn to_file(&self) -> Vec<u8> {
        ["<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n", &self.text].concat().into_bytes()
    }

    pub fn addressing(&self) -> &Addressing {
        &self.addressing
    }
}

fn no_document() -> Problem {
    Problem::new(Code::NotWellFormed, "there is no XML document in it")
}

/// What the document uses of its envelope's XML namespaces, as attributes.
fn declarations_for(source: &str, found: &Candidate) -> String {
    // Searching for each of a great many prefixes would take quadratic time; an unused one does no harm.
    let keep_all = found.inherited.len() > 32;
    // A prefix may be used in a value only, as in `xsi:type="p:Kind"`, so look for it in all the text.
    let is_used =
        |prefix| memmem::find(source[found.span.clone()].as_bytes(), format!("{prefix}:").as_bytes()).is_some();
    let used = found.inherited.iter().filter(|(name, _)| keep_all || name.strip_prefix("xmlns:").is_none_or(is_used));
    used.map(|(name, uri)| format!(" {name}=\"{}\"", uri.replace('"', "&quot;"))).collect()
}

fn stand_alone(source: &str, found: &Candidate, declarations: &str, cdata: &[std::ops::Range<usize>]) -> String {
    let mut text = String::with_capacity(found.span.len() + declarations.len());
    text.push_str(&source[found.span.start..found.name_end]);
    text.push_str(declarations);
    let mut copied = found.name_end;
    for section in cdata {
        text.push_str(&source[copied..section.start]);
        let content = &source[section.start + "<![CDATA[".len()..section.end - "]]>".len()];
        text.push_str(&content.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace(']', "&#93;"));
        copied = section.end;
    }
    text.push_str(&source[copied..found.span.end]);
    text
}
