//! What the engine's parser lets through is XPath 2.0. This is the part of it that is 1.0.

use xsd_schema::namespace::XML_NAMESPACE;
use xsd_schema::xpath::ast::{Axis, KindTest, NodeTest, PathStepNode};
use xsd_schema::xpath::parser::parse_with_mode;
use xsd_schema::xpath::{AstArena, AstNode, AstNodeId, ParseError, ParsedXPath, SourceSpan, XPathMode};

use self::ValueKind::{Boolean, Nodes, Number, Text};
use super::chains;

/// Prefix to URI.
pub type XmlNamespaces = std::collections::BTreeMap<String, String>;

pub(super) const UNDECLARED_PREFIX: &str = "the prefix";

/// The type of an expression, which in XPath 1.0 is known before it runs.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum ValueKind {
    Nodes,
    Text,
    Number,
    Boolean,
}

pub(super) struct Signature {
    /// The last one stands for any further ones.
    pub parameters: &'static [ValueKind],
    pub arity: std::ops::RangeInclusive<usize>,
    pub result: ValueKind,
}

pub(super) fn signature_of(function: &str) -> Option<Signature> {
    let (parameters, arity, result): (&[ValueKind], _, _) = match function {
        "last" | "position" => (&[], 0..=0, Number),
        "true" | "false" => (&[], 0..=0, Boolean),
        "count" | "sum" => (&[Nodes], 1..=1, Number),
        "id" => (&[Text], 1..=1, Nodes),
        "local-name" | "namespace-uri" | "name" => (&[Nodes], 0..=1, Text),
        "string" | "normalize-space" => (&[Text], 0..=1, Text),
        "concat" => (&[Text], 2..=usize::MAX, Text),
        "starts-with" | "contains" => (&[Text], 2..=2, Boolean),
        "substring-before" | "substring-after" => (&[Text], 2..=2, Text),
        "substring" => (&[Text, Number], 2..=3, Text),
        "string-length" => (&[Text], 0..=1, Number),
        "translate" => (&[Text], 3..=3, Text),
        "boolean" | "not" => (&[Boolean], 1..=1, Boolean),
        "lang" => (&[Text], 1..=1, Boolean),
        "number" => (&[Number], 0..=1, Number),
        "floor" | "ceiling" | "round" => (&[Number], 1..=1, Number),
        _ => return None,
    };
    Some(Signature { parameters, arity, result })
}

pub(super) fn parse(expression: &str) -> Result<ParsedXPath, String> {
    let expression = &chains::bracketed(expression);
    let from = |offset: usize| match String::from_iter(expression.chars().skip(offset)).trim() {
        "" => "it ends too soon".to_owned(),
        rest => format!("it is not XPath 1.0 from `{}` on", gridpost_domain::shorten(rest, 30)),
    };
    parse_with_mode(expression, XPathMode::XPath10).map_err(|error| match error {
        ParseError::Parser { location: Some(offset), .. } => from(offset),
        ParseError::Lexer(error) => format!("it is not XPath 1.0: {}", error.message),
        other => other.to_string(),
    })
}

/// A name with no prefix is in no XML namespace.
pub(super) fn uri_of<'a>(prefix: &str, prefixes: &'a XmlNamespaces) -> Result<&'a str, String> {
    match (prefixes.get(prefix), prefix) {
        (_, "") => Ok(""),
        (Some(uri), _) => Ok(uri),
        (None, "xml") => Ok(XML_NAMESPACE),
        (None, _) => Err(format!("{UNDECLARED_PREFIX} `{prefix}` is not declared")),
    }
}

pub(super) fn any_node(axis: Axis) -> PathStepNode {
    PathStepNode::new(axis, NodeTest::Kind(KindTest::AnyKind), SourceSpan::default())
}

/// `None` for what can only begin a path: a call, a literal, or something in brackets.
pub(super) fn as_step(arena: &AstArena, id: AstNodeId) -> Option<PathStepNode> {
    match arena.get(id) {
        AstNode::PathStep(step) => Some(step.clone()),
        AstNode::ContextItem(_) => Some(any_node(Axis::SelfAxis)),
        AstNode::FilterExpr(filter) if matches!(arena.get(filter.base), AstNode::ContextItem(_)) => {
            Some(PathStepNode { predicates: filter.predicates.clone(), ..any_node(Axis::SelfAxis) })
        }
        _ => None,
    }
}
