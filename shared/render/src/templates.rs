//! An interface's templates, and their variables.

use std::collections::BTreeMap;

use gridpost_config::{Config, RequestTemplates};
use gridpost_decide::record::Record;
use gridpost_decide::type_in;
use gridpost_domain::{DatasourceId, digest_parts};
use gridpost_ledger::Message;
use gridpost_template::{Escaping, Template, node_value};
use gridpost_xml::{Document, Node, Payload, encode_xml};
use jiff::tz::TimeZone;
use minijinja::value::Serde;
use minijinja::{Value, context};

use crate::headers::header_text;

const MAX_FILE_NAME_BYTES: usize = 200;
const MAX_REQUEST_VALUE_BYTES: usize = 2000;
/// SAP's queue names have 24 characters, which leaves it room for a prefix.
const QUEUE_DIGEST_CHARS: usize = 16;

/// What the templates in an interface's `query` and `headers` give. The empty ones are left out.
#[derive(Default)]
pub struct RequestValues {
    /// As text, which is still to be encoded.
    pub query: Vec<(String, String)>,
    /// Printable ASCII.
    pub headers: Vec<(String, String)>,
}

pub(crate) fn variables(message: &Message, record: Record) -> Value {
    let pair = message.pair();
    context! {
        message_id => message.id().to_string(),
        parent_message_id => message.parent().map(|id| id.to_string()),
        part_of => record.part_of.map(|id| id.to_string()),
        supersedes => record.supersedes.map(|id| id.to_string()),
        answer_to => record.answer_to.map(|id| id.to_string()),
        qos => message.qos().as_str(),
        queue_name => message.queue_name().map(|name| name.as_str()),
        queue_digest => message.queue_name().map(|name| {
            digest_parts(&[message.namespace().as_str(), name.as_str()])[..QUEUE_DIGEST_CHARS].to_uppercase()
        }),
        sequence => message.sequence(),
        receiver => pair.map(|pair| pair.receiver.as_str()),
        interface => pair.map(|pair| pair.interface.as_str()),
        datasource => record.datasources.first().map(DatasourceId::as_str),
        date => record.received_at.strftime("%Y-%m-%d").to_string(),
        ..Value::from(Serde(record))
    }
}

/// For a file's name, a query and a header.
fn label_variables(config: &Config, message: &Message, extension: &str, mut record: Record) -> Value {
    record.readings.clear();
    let usual = variables(message, record);
    let Some(file) = message.collected_file() else { return context! { extension, ..usual } };
    context! {
        extension,
        message_type => file.message_type.as_str(),
        date => config.time_zone().to_datetime(file.due_at).date().to_string(),
        // With its zeros, so that names sort by it.
        sequence => format!("{:010}", file.number),
        ..usual
    }
}

fn parse<'s>(
    config: &Config,
    message: &Message,
    name: &'s str,
    source: &'s str,
    escaping: Escaping,
) -> Result<Template<'s>, String> {
    let settings =
        config.config_set_of(message.namespace()).and_then(|set| set.message_types.get(message.message_type()));
    let time_zone = settings.and_then(|it| TimeZone::get(&it.time_zone).ok()).unwrap_or_else(|| config.time_zone());
    Ok(Template::parse(name, source, escaping).map_err(|error| error.to_string())?.with(&config.library, time_zone))
}

#[derive(Clone, Copy)]
pub(crate) struct TemplateFile<'a> {
    pub path: &'a str,
    pub source: &'a str,
    pub escaping: Escaping,
}

pub(crate) fn body(
    config: &Config,
    message: &Message,
    file: TemplateFile<'_>,
    document: Document,
    record: Record,
) -> Result<String, String> {
    let prefixes = |root: &_| match type_in(config, message.namespace(), root, message) {
        Ok(found) => found.version.xml_namespaces.clone(),
        Err(_) => config.config_set_of(message.namespace()).map(|set| set.xml_namespaces.clone()).unwrap_or_default(),
    };
    let document = Node::of_document(document, prefixes).map_err(|problem| problem.to_string())?;
    let template = parse(config, message, file.path, file.source, file.escaping)?;
    let document = node_value(document);
    let text =
        template.render(context! { document, ..variables(message, record) }).map_err(|error| error.to_string())?;
    let fault = match file.escaping {
        Escaping::Xml => Document::extract(Payload::new(&encode_xml(&text, Some("UTF-8"))?))
            .and_then(|it| it.parse().map(drop))
            .err()
            .map(|it| it.detail),
        Escaping::Json => serde_json::from_str::<serde::de::IgnoredAny>(&text).err().map(|error| error.to_string()),
        Escaping::Csv | Escaping::Text => None,
    };
    match fault {
        Some(fault) => Err(format!("template {} wrote something malformed: {fault}", file.path)),
        None => Ok(text),
    }
}

/// Only the template's own text can make folders. A value's slashes, and all else that is unusual, become `_`.
pub(crate) fn file_name(
    config: &Config,
    message: &Message,
    source: &str,
    extension: &str,
    record: Record,
) -> Result<String, String> {
    let mut template = parse(config, message, "file_name", source, Escaping::Text)?;
    template.environment().set_formatter(|output, _, value| {
        let text = if value.is_none() { String::new() } else { value.to_string() };
        let text = text.replace(|c: char| !c.is_ascii_alphanumeric() && !"-_.".contains(c), "_").replace("..", "__");
        Ok(output.write_str(&text.strip_prefix('.').map_or(text.clone(), |rest| format!("_{rest}")))?)
    });
    let variables = label_variables(config, message, extension, record);
    let name = template.render(variables).map_err(|error| error.to_string())?;
    let is_usable = |part: &str| !matches!(part, "" | "." | "..") && part.len() <= MAX_FILE_NAME_BYTES;
    if name.len() > 3 * MAX_FILE_NAME_BYTES
        || name.contains(|c: char| c.is_control() || c == '\\')
        || !name.split('/').all(is_usable)
    {
        return Err(format!("`file_name` gave {:?}, which is not a usable name", gridpost_domain::shorten(&name, 120)));
    }
    Ok(name)
}

pub(crate) fn request_values(
    config: &Config,
    message: &Message,
    sources: &RequestTemplates,
    extension: &str,
    record: Record,
) -> Result<RequestValues, String> {
    let variables = label_variables(config, message, extension, record);
    let render_all = |sources: &BTreeMap<String, String>, escape: fn(&str) -> String| {
        let mut values = Vec::new();
        for (name, source) in sources {
            let mut template = parse(config, message, name, source, Escaping::Text)?;
            template.environment().set_formatter(move |output, _, value| {
                let text = if value.is_none() { String::new() } else { value.to_string() };
                Ok(output.write_str(&escape(&text))?)
            });
            let value = template.render(variables.clone()).map_err(|error| error.to_string())?;
            if value.len() > MAX_REQUEST_VALUE_BYTES {
                return Err(format!("the template of `{name}` gave more than {MAX_REQUEST_VALUE_BYTES} bytes"));
            }
            values.extend((!value.is_empty()).then(|| (name.clone(), value)));
        }
        Ok(values)
    };
    Ok(RequestValues {
        query: render_all(&sources.query, str::to_owned)?,
        headers: render_all(&sources.headers, header_text)?,
    })
}
