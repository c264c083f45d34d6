//! A delivery's body in its format, and its file name. A message's text stays text in each.

use std::borrow::Cow;

use bytes::Bytes;
use gridpost_config::{Channel, Config, Format, Interface};
use gridpost_decide::Lookups;
use gridpost_ledger::Message;
use gridpost_template::Escaping;
use gridpost_xml::{Document, Payload, charset_of, decode, encode_text, encode_xml};

use crate::csv_readings::readings_as_csv;
use crate::mapping::Mapped;
use crate::sources::Sources;
use crate::templates;
use crate::templates::TemplateFile;

pub struct Rendered {
    pub body: Bytes,
    pub content_type: String,
    pub file_name: String,
}

/// An error here is permanent, and names the cause.
pub fn render(
    config: &Config,
    message: &Message,
    interface: &Interface,
    sources: &Sources<'_>,
) -> Result<Rendered, String> {
    let (body, kind) = match &interface.format {
        Format::Xml => (sources.unwrapped()?.to_file().into(), Escaping::Xml),
        Format::Json => (sources.record_json()?.clone(), Escaping::Json),
        Format::Csv { delimiter, has_decimal_comma } => {
            let csv = readings_as_csv(config, &sources.record()?, *delimiter, *has_decimal_comma);
            (csv.map_err(|error| error.to_string())?.into(), Escaping::Csv)
        }
        Format::Template { path, source, escaping } => {
            let template = TemplateFile { path, source, escaping: *escaping };
            (templates::body(config, message, template, sources.document()?, sources.record()?)?.into(), *escaping)
        }
        Format::Function(function) => {
            return Err(format!("the function {} makes this body, and cannot be run from here", function.arn));
        }
    };
    label(config, message, interface, sources, body, kind, None)
}

/// As [`render`], for the format `function`.
pub fn render_mapped(
    config: &Config,
    message: &Message,
    interface: &Interface,
    sources: &Sources<'_>,
    Mapped { body, content_type }: Mapped,
) -> Result<Rendered, String> {
    let media_type = content_type.as_deref().unwrap_or("xml").split(';').next().unwrap_or_default().trim();
    let kinds = [("xml", Escaping::Xml), ("json", Escaping::Json), ("csv", Escaping::Csv)];
    let kind = kinds.into_iter().find(|(ending, _)| media_type.ends_with(ending)).map_or(Escaping::Text, |it| it.1);
    label(config, message, interface, sources, body.into(), kind, content_type)
}

/// Holds a body to its interface's `output_schema`.
pub async fn check_output(
    lookups: &dyn Lookups,
    interface: &Interface,
    body: &[u8],
) -> gridpost_ledger::Result<Result<(), String>> {
    let Some(path) = &interface.output_schema else { return Ok(Ok(())) };
    let schema = lookups.schema(path).await?.map_err(|error| format!("{path}: {error}"));
    Ok(schema.and_then(|schema| {
        let verdict = Document::extract(Payload::new(body)).and_then(|document| schema.validate(&document.parse()?));
        verdict.map_err(|problem| format!("the output does not fit {path}: {}", problem.detail))
    }))
}

fn label(
    config: &Config,
    message: &Message,
    interface: &Interface,
    sources: &Sources<'_>,
    body: Bytes,
    kind: Escaping,
    own_content_type: Option<String>,
) -> Result<Rendered, String> {
    let (content_type, extension) = match kind {
        Escaping::Xml => ("application/xml", "xml"),
        Escaping::Json => ("application/json", "json"),
        Escaping::Csv => ("text/csv; charset=utf-8", "csv"),
        Escaping::Text => ("text/plain; charset=utf-8", "txt"),
    };
    let file_name = match &interface.file_name {
        Some(source) => templates::file_name(config, message, source, extension, sources.record()?)?,
        None => format!("{}.{extension}", message.id()),
    };
    let content_type = interface.content_type.clone().or(own_content_type).unwrap_or(content_type.to_owned());
    let body = encoded(body, kind, &content_type, &interface.channel)?;
    Ok(Rendered { body, content_type, file_name })
}

/// Every body is made in UTF-8, whatever its declaration or its content type says.
fn encoded(body: Bytes, kind: Escaping, content_type: &str, channel: &Channel) -> Result<Bytes, String> {
    // These carry text, or put the document into an envelope of their own.
    let is_utf8_only = matches!(channel, Channel::Sqs(_) | Channel::Soap(_) | Channel::Hub(_));
    let charset = if is_utf8_only { Some("UTF-8".to_owned()) } else { charset_of(content_type) };
    let text = std::str::from_utf8(&body).map_err(|error| error.to_string())?;
    let bytes = match (kind, charset) {
        (Escaping::Xml, charset) => encode_xml(text, charset.as_deref())?,
        (_, Some(charset)) => encode_text(text, &charset)?,
        (_, None) => text.as_bytes().into(),
    };
    Ok(match bytes {
        Cow::Borrowed(_) => body.clone(),
        Cow::Owned(bytes) => bytes.into(),
    })
}

impl Rendered {
    /// For people to read.
    pub fn text(&self) -> Cow<'_, str> {
        decode(&self.body, Some(&self.content_type)).unwrap_or_else(|_| String::from_utf8_lossy(&self.body))
    }
}
