use std::collections::BTreeMap;

use uppsala::NodeId;
use uppsala::xpath::{XPathEvaluator, XPathValue};

use crate::Tree;

/// Prefix to URI.
pub type XmlNamespaces = BTreeMap<String, String>;

/// Room for many passes over the largest message; it stops only a runaway expression.
const MAX_NODE_VISITS: usize = 200_000_000;

const FUNCTIONS: &str = "last position count id local-name namespace-uri name string concat starts-with contains \
    substring-before substring-after substring string-length normalize-space translate boolean not true false lang \
    number sum floor ceiling round node text comment processing-instruction and or div mod";

#[derive(Debug, thiserror::Error)]
#[error("XPath `{expression}`: {reason}")]
pub struct XPathError {
    expression: String,
    reason: String,
}

/// Evaluates XPath 1.0 with a fixed set of prefixes.
pub struct XPaths {
    evaluator: XPathEvaluator,
    prefixes: Vec<String>,
}

impl XPaths {
    pub fn new(xml_namespaces: &XmlNamespaces) -> Self {
        let mut evaluator = XPathEvaluator::new().with_max_node_visits(MAX_NODE_VISITS);
        for (prefix, uri) in xml_namespaces {
            evaluator.add_namespace(prefix, uri);
        }
        Self { evaluator, prefixes: xml_namespaces.keys().cloned().collect() }
    }

    /// The text of each node selected, or the one value of an expression that selects no nodes.
    pub fn values(&self, tree: &Tree<'_>, expression: &str) -> Result<Vec<String>, XPathError> {
        Ok(match self.evaluate(tree, expression)? {
            XPathValue::NodeSet(nodes) => {
                nodes.into_iter().map(|node| XPathValue::NodeSet(vec![node]).to_string_value(&tree.dom)).collect()
            }
            other => vec![other.to_string_value(&tree.dom)],
        })
    }

    pub fn is_true(&self, tree: &Tree<'_>, expression: &str) -> Result<bool, XPathError> {
        Ok(self.evaluate(tree, expression)?.to_boolean())
    }

    /// Finds what would otherwise fail, or silently match nothing, only when a message arrives.
    pub fn check(&self, expression: &str) -> Result<(), XPathError> {
        self.check_names(expression)?;
        let sample = Tree::parse("<sample/>", 0).expect("a well-formed document");
        self.evaluate(&sample, expression).map(drop)
    }

    pub(crate) fn check_names(&self, expression: &str) -> Result<(), XPathError> {
        let fail = |reason: String| XPathError { expression: expression.to_owned(), reason };
        for (name, following) in names_in(expression) {
            let name = name.rsplit("::").next().unwrap_or(name);
            if name.starts_with('$') {
                return Err(fail(format!("there are no variables, so `{name}` has no value")));
            }
            if following == Some('(') && !FUNCTIONS.split_whitespace().any(|function| function == name) {
                return Err(fail(format!("`{name}()` is not an XPath 1.0 function")));
            }
            if let Some((prefix, _)) = name.split_once(':')
                && prefix != "xml"
                && !self.prefixes.iter().any(|declared| declared == prefix)
            {
                return Err(fail(format!("the prefix `{prefix}` is not declared")));
            }
        }
        Ok(())
    }

    fn evaluate(&self, tree: &Tree<'_>, expression: &str) -> Result<XPathValue, XPathError> {
        self.evaluate_at(tree, tree.dom.root(), expression)
    }

    pub(crate) fn evaluate_at(&self, tree: &Tree<'_>, at: NodeId, expression: &str) -> Result<XPathValue, XPathError> {
        self.evaluator
            .evaluate(&tree.dom, at, expression)
            .map_err(|error| XPathError { expression: expression.to_owned(), reason: error.to_string() })
    }
}

/// Each name outside string literals, with the next character that is not a space.
fn names_in(expression: &str) -> Vec<(&str, Option<char>)> {
    let mut names = Vec::new();
    let mut rest = expression;
    while let Some(first) = rest.chars().next() {
        let after_first = &rest[first.len_utf8()..];
        rest = if first == '\'' || first == '"' {
            after_first.split_once(first).map_or("", |(_, after)| after)
        } else if first.is_alphabetic() || first == '_' || first == '$' {
            let after = after_first.trim_start_matches(|next: char| next.is_alphanumeric() || "_-.:".contains(next));
            let name = &rest[..rest.len() - after.len()];
            if !name.ends_with("::") {
                names.push((name, after.trim_start().chars().next()));
            }
            after
        } else {
            after_first
        };
    }
    names
}
