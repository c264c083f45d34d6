use std::fmt;
use std::sync::Arc;

use gridpost_domain::Problem;
use uppsala::NodeId;
use uppsala::xpath::XPathValue;

use crate::{Document, ElementName, Tree, XPathError, XPaths, XmlNamespaces};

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
    id: NodeId,
}

pub enum Selection {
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
        let (id, xpaths) = (tree.dom.root(), XPaths::new(&prefixes(&tree.root_name())));
        Ok(Self { shared: Arc::new((parsed, xpaths)), id })
    }

    pub fn select(&self, expression: &str) -> Result<Selection, XPathError> {
        let (parsed, xpaths) = &*self.shared;
        xpaths.check_names(expression)?;
        Ok(match xpaths.evaluate_at(parsed.borrow_dependent(), self.id, expression)? {
            XPathValue::NodeSet(ids) => {
                Selection::Nodes(ids.into_iter().map(|id| Self { shared: self.shared.clone(), id }).collect())
            }
            XPathValue::String(text) => Selection::Text(text),
            XPathValue::Number(number) => Selection::Number(number),
            XPathValue::Boolean(value) => Selection::Boolean(value),
        })
    }

    pub fn text(&self) -> String {
        XPathValue::NodeSet(vec![self.id]).to_string_value(&self.shared.0.borrow_dependent().dom)
    }
}

impl fmt::Debug for Node {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.text().fmt(formatter)
    }
}
