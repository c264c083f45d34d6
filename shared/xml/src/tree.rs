use std::borrow::Cow;
use std::ops::Range;
use std::sync::{Mutex, OnceLock};

use gridpost_domain::limits::MAX_DEPTH;
use gridpost_domain::{Code, ElementName, Problem};
use uppsala::dom::NodeKindTag;
use uppsala::{NodeId, Parser, XmlError};

use crate::xpath::WorkDone;

/// Envelope, Body and a wrapper lie above a document of the greatest depth.
const ENVELOPE_DEPTH: usize = 4;
const LINE_BLOCK_BYTES: usize = 1024;

/// A well-formed document, parsed once for the validator, XPath and the time series.
pub struct Tree<'a> {
    pub dom: uppsala::Document<'a>,
    root: NodeId,
    lines_before: usize,
    /// The line on which each block of the text begins.
    lines: OnceLock<Vec<usize>>,
    pub(crate) xpath_work: Mutex<WorkDone>,
}

impl<'a> Tree<'a> {
    pub(crate) fn parse(text: &'a str, lines_before: usize) -> Result<Self, Problem> {
        let parser = Parser::new().with_forbid_dtd(true).with_max_depth((MAX_DEPTH + ENVELOPE_DEPTH) as u32);
        let dom = parser.parse(text).map_err(|error| malformed(error, lines_before))?;
        let root = dom.document_element().ok_or_else(|| malformed(XmlError::UnexpectedEof, 0))?;
        Ok(Self { dom, root, lines_before, lines: OnceLock::new(), xpath_work: Mutex::default() })
    }

    pub fn root_name(&self) -> ElementName {
        let root = self.root();
        ElementName { xml_namespace: root.xml_namespace().to_owned(), local: root.name().to_owned() }
    }

    /// In bytes.
    pub fn size(&self) -> usize {
        self.dom.input_text().len()
    }

    fn line_at(&self, offset: usize) -> usize {
        let text = self.dom.input_text().as_bytes();
        let breaks = |bytes: &[u8]| memchr::memchr_iter(b'\n', bytes).count();
        let lines = self.lines.get_or_init(|| {
            let advance = |line: &mut usize, block| Some(std::mem::replace(line, *line + breaks(block)));
            text.chunks(LINE_BLOCK_BYTES).scan(self.lines_before + 1, advance).collect()
        });
        lines[offset / LINE_BLOCK_BYTES] + breaks(&text[offset - offset % LINE_BLOCK_BYTES..offset])
    }

    pub fn root(&self) -> Element<'_> {
        Element { tree: self, id: self.root }
    }
}

fn malformed(error: XmlError, lines_before: usize) -> Problem {
    let (line, reason) = match error {
        XmlError::Parse(error) => (error.line, error.message),
        XmlError::WellFormedness(error) => (error.line, error.message),
        XmlError::Namespace(error) => (error.line, error.message),
        other => (1, other.to_string()),
    };
    Problem::new(Code::NotWellFormed, format!("line {}: {reason}", line.max(1) + lines_before))
}

/// Navigation by local name, for the shapes that several XML namespaces share.
#[derive(Clone, Copy)]
pub struct Element<'t> {
    pub tree: &'t Tree<'t>,
    pub id: NodeId,
}

impl<'t> Element<'t> {
    #[inline]
    pub fn name(self) -> &'t str {
        self.tree.dom.element_qname_parts(self.id).map_or("", |(_, _, local)| local)
    }

    pub fn xml_namespace(self) -> &'t str {
        self.tree.dom.element_qname_parts(self.id).and_then(|(uri, _, _)| uri).unwrap_or("")
    }

    /// Its local name, and then its XML namespace.
    #[inline]
    pub fn expanded_name(self) -> (&'t str, &'t str) {
        self.tree.dom.element_qname_parts(self.id).map_or(("", ""), |(uri, _, local)| (local, uri.unwrap_or("")))
    }

    #[inline]
    pub fn children(self) -> impl Iterator<Item = Element<'t>> {
        let dom = &self.tree.dom;
        let elements = dom.children_iter(self.id).filter(|id| dom.node_kind_tag_of(*id) == Some(NodeKindTag::Element));
        elements.map(move |id| Element { tree: self.tree, id })
    }

    pub fn children_named(self, name: &'t str) -> impl Iterator<Item = Element<'t>> {
        self.children().filter(move |child| child.name() == name)
    }

    #[inline]
    pub fn child(self, name: &str) -> Option<Element<'t>> {
        let dom = &self.tree.dom;
        let has_name = |id: &NodeId| dom.element_qname_parts(*id).is_some_and(|(_, _, local)| local == name);
        dom.children_iter(self.id).find(has_name).map(|id| Element { tree: self.tree, id })
    }

    /// This element and all below it, in document order.
    pub fn descendants(self) -> Vec<Element<'t>> {
        let below = self.tree.dom.descendants(self.id).into_iter().map(|id| Element { tree: self.tree, id });
        std::iter::once(self).chain(below.filter(|node| !node.name().is_empty())).collect()
    }

    pub fn parent(self) -> Option<Element<'t>> {
        self.tree.dom.parent(self.id).map(|id| Element { tree: self.tree, id }).filter(|it| !it.name().is_empty())
    }

    /// Where it stands in the parsed text, with its tags.
    pub fn range(self) -> Range<usize> {
        self.tree.dom.node_range(self.id).unwrap_or_default()
    }

    pub fn range_with_indentation(self) -> Range<usize> {
        let Range { start, end } = self.range();
        self.tree.dom.input_text()[..start].trim_ascii_end().len()..end
    }

    /// As it was sent, with its tags.
    pub fn source(self) -> &'t str {
        &self.tree.dom.input_text()[self.range()]
    }

    pub fn has_attributes(self) -> bool {
        let mut has_any = false;
        self.tree.dom.for_each_attribute_full(self.id, |_, _, _, _| has_any = true);
        has_any
    }

    pub fn attribute(self, name: &str) -> Option<&'t str> {
        self.tree.dom.get_attribute(self.id, name)
    }

    /// As it stands, if the element holds one piece of text and nothing else.
    #[inline]
    pub fn only_text(self) -> Option<&'t str> {
        let dom = &self.tree.dom;
        dom.text_content(dom.first_child(self.id).filter(|child| dom.next_sibling(*child).is_none())?)
    }

    pub fn text(self) -> String {
        self.trimmed_text().into_owned()
    }

    #[inline]
    pub fn trimmed_text(self) -> Cow<'t, str> {
        match self.only_text() {
            Some(text) => text.trim().into(),
            None => self.tree.dom.text_content_deep(self.id).trim().to_owned().into(),
        }
    }

    /// The text at a path such as `Product/measureUnit`, unless it is missing or empty.
    pub fn text_at(self, path: &str) -> Option<String> {
        let element = path.split('/').try_fold(self, Element::child)?;
        Some(element.text()).filter(|text| !text.is_empty())
    }

    /// The line in the payload as it was received.
    pub fn line(self) -> usize {
        self.tree.line_at(self.range().start)
    }
}
