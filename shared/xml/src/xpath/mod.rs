//! XPath 1.0, by the engine in `xsd-schema`. It is young, so it stays behind this module and CI compares it with
//! libxml2.

mod chains;
mod doubts;
mod navigator;
mod plan;
mod run;
mod syntax;
mod work;

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

pub use self::doubts::{Doubt, XPathReview};
pub use self::navigator::Position;
use self::plan::{WantedNodes, XPathPlan};
pub use self::syntax::XmlNamespaces;
pub(crate) use self::work::{Evaluated, WorkDone};
use crate::{Tree, Vocabulary};

/// A template can make up expressions without end.
const MAX_KEPT_PLANS: usize = 1024;

type Plans = HashMap<String, Vec<(XmlNamespaces, WantedNodes, Rc<XPathPlan>)>>;

thread_local! {
    static PLANS: RefCell<Plans> = RefCell::default();
}

#[derive(Debug, thiserror::Error)]
#[error("XPath `{expression}`: {reason}")]
pub struct XPathError {
    expression: String,
    reason: String,
}

impl XPathError {
    fn new(expression: &str, reason: String) -> Self {
        Self { expression: expression.to_owned(), reason }
    }

    pub fn is_about_a_prefix(&self) -> bool {
        self.reason.starts_with(syntax::UNDECLARED_PREFIX)
    }
}

/// Evaluates XPath 1.0 with a fixed set of prefixes. All expressions over one [`Tree`] share one limit on their work.
pub struct XPaths {
    prefixes: XmlNamespaces,
}

impl XPaths {
    pub fn new(xml_namespaces: &XmlNamespaces) -> Self {
        Self { prefixes: xml_namespaces.clone() }
    }

    /// The text of each node selected, or the one value of an expression that selects no nodes.
    pub fn values(&self, tree: &Tree<'_>, expression: &str) -> Result<Vec<String>, XPathError> {
        self.texts(tree, Position::of(tree.dom.root()), expression, WantedNodes::All)
    }

    /// The first of [`XPaths::values`], without the cost of the others.
    pub fn first_value(&self, tree: &Tree<'_>, expression: &str) -> Result<Option<String>, XPathError> {
        self.first_value_at(tree, Position::of(tree.dom.root()), expression)
    }

    pub fn is_true(&self, tree: &Tree<'_>, expression: &str) -> Result<bool, XPathError> {
        let value = self.evaluate(tree, Position::of(tree.dom.root()), expression, WantedNodes::Truth)?;
        Ok(matches!(value, Evaluated::Boolean(true)))
    }

    /// Finds what would otherwise fail only when a message arrives.
    pub fn check(&self, expression: &str) -> Result<(), XPathError> {
        self.plan(expression, WantedNodes::All).map(drop)
    }

    /// What is legal in it and yet can hardly be meant, in documents of any of these kinds.
    pub fn review(expression: &str, kinds: &[(&XmlNamespaces, Vocabulary)]) -> XPathReview {
        doubts::review(expression, kinds)
    }

    pub fn first_value_at(
        &self,
        tree: &Tree<'_>,
        at: Position,
        expression: &str,
    ) -> Result<Option<String>, XPathError> {
        Ok(self.texts(tree, at, expression, WantedNodes::First)?.pop())
    }

    /// As [`XPaths::values`], each with its node if it has one.
    pub fn located_values(
        &self,
        tree: &Tree<'_>,
        expression: &str,
    ) -> Result<Vec<(Option<Position>, String)>, XPathError> {
        let value = self.select(tree, Position::of(tree.dom.root()), expression)?;
        let nodes = if let Evaluated::Nodes(nodes) = &value { nodes.clone() } else { Vec::new() };
        let texts = run::texts(tree, value).map_err(|reason| XPathError::new(expression, reason))?;
        Ok(texts.into_iter().enumerate().map(|(index, text)| (nodes.get(index).copied(), text)).collect())
    }

    pub fn nodes(&self, tree: &Tree<'_>, expression: &str) -> Result<Vec<Position>, XPathError> {
        match self.select(tree, Position::of(tree.dom.root()), expression)? {
            Evaluated::Nodes(nodes) => Ok(nodes),
            _ => Err(XPathError::new(expression, "it does not select nodes".to_owned())),
        }
    }

    /// Whether it gives nodes, and not a text, number or truth. Its type does not depend on the document.
    pub fn gives_nodes(&self, expression: &str) -> bool {
        let select = |tree: Tree<'_>| self.select(&tree, Position::of(tree.dom.root()), expression).ok();
        Tree::parse("<a/>", 0).ok().and_then(select).is_none_or(|value| matches!(value, Evaluated::Nodes(_)))
    }

    pub(crate) fn select(&self, tree: &Tree<'_>, at: Position, expression: &str) -> Result<Evaluated, XPathError> {
        self.evaluate(tree, at, expression, WantedNodes::All)
    }

    pub(crate) fn select_first(
        &self,
        tree: &Tree<'_>,
        at: Position,
        expression: &str,
    ) -> Result<Evaluated, XPathError> {
        self.evaluate(tree, at, expression, WantedNodes::First)
    }

    fn texts(
        &self,
        tree: &Tree<'_>,
        at: Position,
        expression: &str,
        wanted: WantedNodes,
    ) -> Result<Vec<String>, XPathError> {
        let value = self.evaluate(tree, at, expression, wanted)?;
        run::texts(tree, value).map_err(|reason| XPathError::new(expression, reason))
    }

    fn evaluate(
        &self,
        tree: &Tree<'_>,
        at: Position,
        expression: &str,
        wanted: WantedNodes,
    ) -> Result<Evaluated, XPathError> {
        let plan = self.plan(expression, wanted)?;
        run::evaluate(&plan, tree, at).map_err(|reason| XPathError::new(expression, reason))
    }

    fn plan(&self, expression: &str, wanted: WantedNodes) -> Result<Rc<XPathPlan>, XPathError> {
        PLANS.with_borrow_mut(|plans| {
            let mut kept = plans.get(expression).into_iter().flatten();
            if let Some((_, _, plan)) = kept.find(|(prefixes, it, _)| *it == wanted && *prefixes == self.prefixes) {
                return Ok(plan.clone());
            }
            let plan = XPathPlan::new(expression, &self.prefixes, wanted);
            let plan = Rc::new(plan.map_err(|reason| XPathError::new(expression, reason))?);
            if plans.len() >= MAX_KEPT_PLANS {
                plans.clear();
            }
            plans.entry(expression.to_owned()).or_default().push((self.prefixes.clone(), wanted, plan.clone()));
            Ok(plan)
        })
    }
}
