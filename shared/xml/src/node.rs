use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use gridpost_domain::{ElementName, Problem};

use crate::tree::Element;
use crate::xpath::{Evaluated, Position};
use crate::{Document, Tree, XPathError, XPaths, XmlNamespaces, escape};

self_cell::self_cell!(
    struct Parsed {
        owner: Document,
        #[covariant]
        dependent: Tree,
    }
);

/// A node that keeps its document alive, for templates, whose values cannot borrow.
#[derive(Clone)]
pub struct Node {
    shared: Arc<(Parsed, XPaths)>,
    at: Position,
}

pub enum NodeSelection {
    Nodes(Vec<Node>),
    Text(String),
    Number(f64),
    Boolean(bool),
}

impl Node {
    /// The document node. The prefixes may depend on the root element.
    pub fn of_document(document: Document, prefixes: impl Fn(&ElementName) -> XmlNamespaces) -> Result<Self, Problem> {
        let parsed = Parsed::try_new(document, |document| document.parse())?;
        let tree = parsed.borrow_dependent();
        let at = Position::of(tree.dom.root());
        let xpaths = XPaths::new(&prefixes(&tree.root_name()));
        Ok(Self { shared: Arc::new((parsed, xpaths)), at })
    }

    pub fn select(&self, expression: &str) -> Result<NodeSelection, XPathError> {
        let (parsed, xpaths) = &*self.shared;
        Ok(self.selection(xpaths.select(parsed.borrow_dependent(), self.at, expression)?))
    }

    /// Of nodes, only the first.
    pub fn select_first(&self, expression: &str) -> Result<NodeSelection, XPathError> {
        let (parsed, xpaths) = &*self.shared;
        Ok(self.selection(xpaths.select_first(parsed.borrow_dependent(), self.at, expression)?))
    }

    pub fn text(&self) -> String {
        self.at.text(&self.shared.0.borrow_dependent().dom)
    }

    /// An element as it was sent, with the XML namespaces that hold around it. Any other node is its escaped text.
    pub fn to_xml(&self) -> String {
        let tree = self.shared.0.borrow_dependent();
        let element = Element { tree, id: self.at.node_id() };
        let element = if element.id == tree.dom.root() { tree.root() } else { element };
        if element.name().is_empty() || !self.at.is_whole_node() {
            return escape(&self.text());
        }
        let mut inherited = BTreeMap::new();
        for ancestor in std::iter::successors(element.parent(), |it| it.parent()) {
            tree.dom.for_each_ns_decl(ancestor.id, |prefix, uri| _ = inherited.entry(prefix).or_insert(uri));
        }
        // Or it would take on the default of whatever it is put into.
        inherited.entry("").or_insert("");
        tree.dom.for_each_ns_decl(element.id, |prefix, _| _ = inherited.remove(prefix));
        let source = &tree.dom.input_text()[element.range()];
        let (name, rest) = source.split_at(source.find([' ', '\t', '\r', '\n', '/', '>']).unwrap_or_default());
        let declare = |(prefix, uri): (&str, &str)| {
            format!(" xmlns{}{prefix}=\"{}\"", if prefix.is_empty() { "" } else { ":" }, escape(uri))
        };
        [name, &String::from_iter(inherited.into_iter().map(declare)), rest].concat()
    }

    fn selection(&self, value: Evaluated) -> NodeSelection {
        match value {
            Evaluated::Nodes(all) => {
                NodeSelection::Nodes(all.into_iter().map(|at| Self { shared: self.shared.clone(), at }).collect())
            }
            Evaluated::Text(text) => NodeSelection::Text(text),
            Evaluated::Number(number) => NodeSelection::Number(number),
            Evaluated::Boolean(value) => NodeSelection::Boolean(value),
        }
    }
}

impl fmt::Debug for Node {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.text().fmt(formatter)
    }
}
