//! The variables and XPath filters of an interface's templates.

use std::fmt;
use std::sync::Arc;

use gridpost_config::Config;
use gridpost_config::template::{Escaping, Template};
use gridpost_ledger::Message;
use gridpost_xml::{Document, Node, Payload, Selection, XPathError};
use minijinja::value::{Object, ObjectRepr, Serde};
use minijinja::{Error, ErrorKind, Value, context};

use crate::classify::type_in;
use crate::record::Record;

const MAX_FILE_NAME_BYTES: usize = 200;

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

fn variables(message: &Message, record: Record) -> Value {
    let pair = message.pair.as_ref();
    context! {
        message_id => message.id.to_string(),
        parent_message_id => message.parent.map(|id| id.to_string()),
        part_of => record.part_of.map(|id| id.to_string()),
        qos => message.qos.as_str(),
        queue_name => message.queue_name.as_ref().map(|name| name.as_str()),
        sequence => message.sequence(),
        receiver => pair.map(|pair| pair.receiver.as_str()),
        interface => pair.map(|pair| pair.interface.as_str()),
        datasource => record.datasources.first().map(String::as_str),
        date => record.received_at.strftime("%Y-%m-%d").to_string(),
        ..Value::from(Serde(record))
    }
}

pub(crate) fn body(
    config: &Config,
    message: &Message,
    (path, source, escaping): (&str, &str, Escaping),
    document: Document,
    record: Record,
) -> Result<String, String> {
    let prefixes = |root: &_| match type_in(config, message.namespace(), root, message) {
        Ok(found) => found.version.xml_namespaces.clone(),
        Err(_) => config.config_set_of(message.namespace()).map(|set| set.xml_namespaces.clone()).unwrap_or_default(),
    };
    let document = Node::of_document(document, prefixes).map_err(|problem| problem.to_string())?;
    let mut template = Template::parse(path, source, escaping).map_err(|error| error.to_string())?;
    template.environment().add_filter("xpath", first_value);
    template.environment().add_filter("xpath_all", all_nodes);
    let document = Value::from_object(TemplateNode(document));
    let text =
        template.render(context! { document, ..variables(message, record) }).map_err(|error| error.to_string())?;
    let fault = match escaping {
        Escaping::Xml => Document::extract(Payload::new(text.as_bytes()))
            .and_then(|it| it.parse().map(drop))
            .err()
            .map(|it| it.detail),
        Escaping::Json => serde_json::from_str::<serde::de::IgnoredAny>(&text).err().map(|error| error.to_string()),
        Escaping::Csv | Escaping::Text => None,
    };
    fault.map_or(Ok(text), |fault| Err(format!("template {path} wrote something malformed: {fault}")))
}

fn select(from: &Value, select: impl Fn(&Node) -> Result<Selection, XPathError>) -> Result<Selection, Error> {
    let invalid = |reason: String| Error::new(ErrorKind::InvalidOperation, reason);
    let node = from.downcast_object_ref::<TemplateNode>();
    let node = node.ok_or_else(|| invalid("XPath needs `document`, or a node from `xpath_all`".to_owned()))?;
    select(&node.0).map_err(|error| invalid(error.to_string()))
}

fn first_value(from: &Value, expression: &str) -> Result<Value, Error> {
    Ok(match select(from, |node| node.select_first(expression))? {
        Selection::Nodes(nodes) => nodes.first().map(Node::text).into(),
        Selection::Text(text) => text.into(),
        Selection::Boolean(value) => value.into(),
        Selection::Number(number) if number.fract() == 0.0 && number.abs() < 1e15 => (number as i64).into(),
        Selection::Number(number) => number.into(),
    })
}

fn all_nodes(from: &Value, expression: &str) -> Result<Vec<Value>, Error> {
    match select(from, |node| node.select(expression))? {
        Selection::Nodes(nodes) => Ok(nodes.into_iter().map(|node| Value::from_object(TemplateNode(node))).collect()),
        _ => Err(Error::new(ErrorKind::InvalidOperation, format!("`{expression}` does not select nodes"))),
    }
}

/// Only the template's own text can make folders. A value's slashes, and all else that is unusual, become `_`.
pub(crate) fn file_name(
    message: &Message,
    source: &str,
    extension: &str,
    mut record: Record,
) -> Result<String, String> {
    record.readings.clear();
    let mut template = Template::parse("file_name", source, Escaping::Text).map_err(|error| error.to_string())?;
    template.environment().set_formatter(|output, _, value| {
        let text = if value.is_none() { String::new() } else { value.to_string() };
        let text = text.replace(|c: char| !c.is_ascii_alphanumeric() && !"-_.".contains(c), "_").replace("..", "__");
        Ok(output.write_str(&text.strip_prefix('.').map_or(text.clone(), |rest| format!("_{rest}")))?)
    });
    let name =
        template.render(context! { extension, ..variables(message, record) }).map_err(|error| error.to_string())?;
    let is_usable = |part: &str| !matches!(part, "" | "." | "..") && part.len() <= MAX_FILE_NAME_BYTES;
    if name.len() > 3 * MAX_FILE_NAME_BYTES
        || name.contains(|c: char| c.is_control() || c == '\\')
        || !name.split('/').all(is_usable)
    {
        return Err(format!("`file_name` gave {:?}, which is not a usable name", gridpost_domain::shorten(&name, 120)));
    }
    Ok(name)
}
