//! One streaming pass that enforces the limits and finds the business document, before any tree is built.

use std::ops::Range;

use gridpost_domain::limits::{MAX_ATTRIBUTES, MAX_DEPTH, MAX_XML_NAMESPACE_BYTES};
use gridpost_domain::{Code, Problem};
use quick_xml::Reader;
use quick_xml::escape::resolve_predefined_entity;
use quick_xml::events::{BytesRef, BytesStart, Event};

use crate::soap::ENVELOPE_NAMESPACES;

const WRAPPERS: [&str; 2] = ["GetResponse", "getMessageResponse"];

/// An `xmlns` attribute as written: its name, and its value still escaped.
pub(crate) type NamespaceDeclaration = (String, String);

/// An element that may be the business document.
pub(crate) struct Candidate {
    pub span: Range<usize>,
    pub name_end: usize,
    /// What its ancestors declare and it does not.
    pub inherited: Vec<NamespaceDeclaration>,
    pub cdata: Vec<Range<usize>>,
    is_wrapped: bool,
    has_children: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum ElementRole {
    Envelope,
    Body,
    Wrapper,
    Candidate,
    Other,
}

struct Open {
    role: ElementRole,
    declarations_before: usize,
    /// Its own and its ancestors'.
    attributes: usize,
}

struct Outline<'a> {
    custom_wrapper: Option<&'a str>,
    open: Vec<Open>,
    declarations: Vec<NamespaceDeclaration>,
    current: Option<(Candidate, usize)>,
    found: Vec<Candidate>,
}

/// Finds the document: the root, or in an envelope the one element in Body or in the get reply's wrapper.
pub(crate) fn find_document(text: &str, custom_wrapper: Option<&str>) -> Result<Option<Candidate>, Problem> {
    if text.starts_with("<\0") || text.starts_with("\0<") {
        return Err(Problem::new(Code::NotWellFormed, "it is UTF-16, with no byte order mark or charset that says so"));
    }
    match text.trim_start().chars().next() {
        Some('<') => {}
        Some('{' | '[') => return Err(Problem::new(Code::NotWellFormed, "it is JSON; send the document as XML")),
        _ => {
            return Err(Problem::new(
                Code::NotWellFormed,
                "there is no XML document in it: it does not begin with `<`",
            ));
        }
    }
    let mut outline =
        Outline { custom_wrapper, open: Vec::new(), declarations: Vec::new(), current: None, found: Vec::new() };
    let mut reader = Reader::from_str(text);
    // Indentation would be two in five of all events.
    reader.config_mut().trim_text_start = true;
    loop {
        let start = text.len() - text.as_bytes()[reader.buffer_position() as usize..].trim_ascii_start().len();
        let event = reader.read_event().map_err(|error| malformed(text, start, &error.to_string()))?;
        let end = reader.buffer_position() as usize;
        match event {
            Event::Start(tag) => outline.enter(&tag, text, start)?,
            Event::Empty(tag) => {
                outline.enter(&tag, text, start)?;
                outline.leave(end);
            }
            Event::End(_) => outline.leave(end),
            Event::CData(_) => {
                if let Some((candidate, _)) = &mut outline.current {
                    candidate.cdata.push(start..end);
                }
            }
            Event::Decl(_) if start > 0 && text[..start].trim().is_empty() => {
                return Err(malformed(
                    text,
                    start,
                    "nothing may come before `<?xml`; remove the blank lines or spaces",
                ));
            }
            Event::DocType(_) => {
                let detail = format!("line {}: a document type declaration is not allowed", line_at(text, start));
                return Err(Problem::new(Code::DtdForbidden, detail));
            }
            Event::Eof if outline.open.is_empty() => break,
            Event::Eof => return Err(malformed(text, start, "the text ends inside an element")),
            _ => {}
        }
        if let [_, second] = outline.found.as_slice() {
            return Err(malformed(text, second.span.start, "a second document follows the first"));
        }
    }
    Ok(outline.found.pop())
}

impl Outline<'_> {
    fn enter(&mut self, tag: &BytesStart<'_>, text: &str, start: usize) -> Result<(), Problem> {
        let depth = self.open.len() + 1 - self.current.as_ref().map_or(0, |(_, above)| *above);
        if depth > MAX_DEPTH {
            let detail = format!("line {}: elements nest more than {MAX_DEPTH} deep", line_at(text, start));
            return Err(Problem::new(Code::TooDeep, detail));
        }
        let own_attributes = match tag.attributes_raw() {
            "" => 0,
            _ => tag.attributes().with_checks(false).take(MAX_ATTRIBUTES + 1).count(),
        };
        let attributes = own_attributes + self.open.last().map_or(0, |parent| parent.attributes);
        if attributes > MAX_ATTRIBUTES {
            let line = line_at(text, start);
            let detail =
                format!("line {line}: an element and its ancestors have more than {MAX_ATTRIBUTES} attributes");
            return Err(Problem::new(Code::TooLarge, detail));
        }
        if tag.len() > MAX_XML_NAMESPACE_BYTES && has_long_declaration(tag) {
            let line = line_at(text, start);
            let detail = format!("line {line}: an XML namespace is longer than {MAX_XML_NAMESPACE_BYTES} bytes");
            return Err(Problem::new(Code::TooLarge, detail));
        }
        let declarations_before = self.declarations.len();
        if let Some((candidate, _)) = &mut self.current {
            candidate.has_children = true;
            self.open.push(Open { role: ElementRole::Other, declarations_before, attributes });
            return Ok(());
        }
        let own = declarations_of(tag);
        let parent = self.open.last().map(|parent| parent.role);
        let local = local_name(tag);
        let role = match parent {
            None if is_envelope(tag) => ElementRole::Envelope,
            Some(ElementRole::Envelope) if local == "Body" => ElementRole::Body,
            Some(ElementRole::Body) if self.is_wrapper(local) => ElementRole::Wrapper,
            None | Some(ElementRole::Body | ElementRole::Wrapper) => ElementRole::Candidate,
            Some(_) => ElementRole::Other,
        };
        if role == ElementRole::Candidate {
            let mut seen: std::collections::BTreeSet<&str> = own.iter().map(|(name, _)| name.as_str()).collect();
            let inherited = self.declarations.iter().rev().filter(|(name, _)| seen.insert(name)).cloned().collect();
            let candidate = Candidate {
                span: start..start,
                name_end: start + 1 + tag.name().as_ref().len(),
                inherited,
                cdata: Vec::new(),
                is_wrapped: parent == Some(ElementRole::Wrapper),
                has_children: false,
            };
            self.current = Some((candidate, self.open.len()));
        }
        self.declarations.extend(own);
        self.open.push(Open { role, declarations_before, attributes });
        Ok(())
    }

    fn leave(&mut self, end: usize) {
        let Some(Open { role, declarations_before, .. }) = self.open.pop() else { return };
        self.declarations.truncate(declarations_before);
        // A wrapper may hold plain values, such as the id that was asked for, beside the document.
        if role == ElementRole::Candidate
            && let Some((mut candidate, _)) = self.current.take()
            && (candidate.has_children || !candidate.is_wrapped)
        {
            candidate.span.end = end;
            self.found.push(candidate);
        }
    }

    fn is_wrapper(&self, local_name: &str) -> bool {
        is_wrapper(local_name, self.custom_wrapper)
    }
}

pub(crate) fn is_wrapper(local_name: &str, custom: Option<&str>) -> bool {
    WRAPPERS.into_iter().chain(custom).any(|wrapper| wrapper.eq_ignore_ascii_case(local_name))
}

pub fn local_name<'a>(tag: &'a BytesStart<'_>) -> &'a str {
    tag.local_name().into_inner()
}

/// Only for a root element, which has to declare its own XML namespace.
pub(crate) fn is_envelope(root: &BytesStart<'_>) -> bool {
    local_name(root) == "Envelope"
        && declarations_of(root).iter().any(|(_, uri)| ENVELOPE_NAMESPACES.contains(&uri.as_str()))
}

fn has_long_declaration(tag: &BytesStart<'_>) -> bool {
    declarations_of(tag).iter().any(|(_, uri)| uri.len() > MAX_XML_NAMESPACE_BYTES)
}

fn declarations_of(tag: &BytesStart<'_>) -> Vec<NamespaceDeclaration> {
    let mut attributes = tag.attributes();
    let declarations = attributes.with_checks(false).map_while(Result::ok);
    declarations
        .filter(|attribute| attribute.key.as_namespace_binding().is_some())
        .map(|attribute| (attribute.key.into_inner().to_owned(), attribute.value.into_owned()))
        .collect()
}

pub(crate) fn line_at(text: &str, offset: usize) -> usize {
    1 + memchr::memchr_iter(b'\n', &text.as_bytes()[..offset.min(text.len())]).count()
}

fn malformed(text: &str, offset: usize, reason: &str) -> Problem {
    Problem::new(Code::NotWellFormed, format!("line {}: {reason}", line_at(text, offset)))
}

pub fn resolve(reference: &BytesRef<'_>) -> String {
    match reference.resolve_char_ref() {
        Ok(Some(character)) => character.to_string(),
        _ => resolve_predefined_entity(reference).unwrap_or("\u{fffd}").to_owned(),
    }
}
