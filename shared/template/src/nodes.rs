//! The filters that read the document.

use std::fmt;
use std::sync::Arc;

use gridpost_xml::{Node, NodeSelection, XPathError};
use minijinja::value::{Object, ObjectRepr, ValueKind};
use minijinja::{Environment, Error, Value};

use crate::{Escaping, invalid};

/// In a template, a node reads as its text.
#[derive(Debug)]
struct TemplateNode(Node);

impl Object for TemplateNode {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        ObjectRepr::Plain
    }

    fn render(self: &Arc<Self>, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0.text())
    }
}

pub fn node_value(node: Node) -> Value {
    Value::from_object(TemplateNode(node))
}

pub(crate) fn add_to(environment: &mut Environment<'_>, escaping: Escaping) {
    environment.add_filter("xpath", first_value);
    environment.add_filter("xpath_all", all_nodes);
    // In any other output it is text like any other.
    let wrap = if escaping == Escaping::Xml { Value::from_safe_string } else { Value::from };
    environment.add_filter("xml", move |nodes: Value| as_xml(nodes).map(wrap));
}

fn select(from: &Value, select: impl Fn(&Node) -> Result<NodeSelection, XPathError>) -> Result<NodeSelection, Error> {
    let node = from.downcast_object_ref::<TemplateNode>();
    let node = node.ok_or_else(|| invalid("XPath needs `document`, or a node from `xpath_all`"))?;
    select(&node.0).map_err(invalid)
}

fn first_value(from: &Value, expression: &str) -> Result<Value, Error> {
    Ok(match select(from, |node| node.select_first(expression))? {
        NodeSelection::Nodes(nodes) => nodes.first().map(Node::text).into(),
        NodeSelection::Text(text) => text.into(),
        NodeSelection::Boolean(value) => value.into(),
        NodeSelection::Number(number) if number.fract() == 0.0 && number.abs() < 1e15 => (number as i64).into(),
        NodeSelection::Number(number) => number.into(),
    })
}

fn all_nodes(from: &Value, expression: &str) -> Result<Vec<Value>, Error> {
    match select(from, |node| node.select(expression))? {
        NodeSelection::Nodes(nodes) => Ok(nodes.into_iter().map(node_value).collect()),
        _ => Err(invalid(format!("`{expression}` does not select nodes"))),
    }
}

fn as_xml(nodes: Value) -> Result<String, Error> {
    let one = |value: Value| match value.downcast_object_ref::<TemplateNode>() {
        Some(node) => Ok(node.0.to_xml()),
        None => Err(invalid("`xml` needs `document`, or nodes from `xpath_all`; `xpath` gives only their text")),
    };
    if matches!(nodes.kind(), ValueKind::Seq | ValueKind::Iterable) {
        nodes.try_iter()?.map(one).collect()
    } else {
        one(nodes)
    }
}
