//! A delivery's body in its format, and its file name. A message's text stays text in each.

use std::borrow::Cow;

use bytes::Bytes;
use gridpost_config::{Channel, Config, Format, Interface};
use gridpost_decide::Lookups;
use gridpost_decide::record::Record;
use gridpost_ledger::Message;
use gridpost_template::Escaping;
use gridpost_xml::{Document, Payload, charset_of, decode, encode_text, encode_xml};

use crate::csv_readings::{readings_as_csv, series_fields_of, table_as_csv};
use crate::mapping::Mapped;
use crate::parquet_readings::table_as_parquet;
use crate::sources::Sources;
use crate::table::Table;
use crate::templates;
use crate::templates::{RequestValues, TemplateFile};

/// With the number before the date, these sort in order whatever becomes of `collect`.
const NAME_OF_COLLECTED: &str = "{{ namespace_id }}_{{ message_type }}_{{ sequence }}_{{ date }}.{{ extension }}";

pub struct Rendered {
    pub body: Bytes,
    pub content_type: String,
    pub file_name: String,
    pub request: RequestValues,
}

pub(crate) struct Body {
    bytes: Bytes,
    /// `None` for Parquet, which is no text.
    kind: Option<Escaping>,
    /// A mapping function may give one.
    content_type: Option<String>,
}

impl Body {
    fn text(bytes: impl Into<Bytes>, kind: Escaping) -> Self {
        Self { bytes: bytes.into(), kind: Some(kind), content_type: None }
    }
}

/// An error here is permanent, and names the cause.
pub fn render(
    config: &Config,
    message: &Message,
    interface: &Interface,
    sources: &Sources<'_>,
) -> Result<Rendered, String> {
    let body = match &interface.format {
        Format::Xml => Body::text(sources.unwrapped()?.to_file(), Escaping::Xml),
        Format::Json => Body::text(sources.record_json()?.clone(), Escaping::Json),
        Format::Csv { delimiter, has_decimal_comma } if !interface.has_row_origins() => {
            let csv = readings_as_csv(config, &sources.record()?, *delimiter, *has_decimal_comma);
            Body::text(csv.map_err(|error| error.to_string())?, Escaping::Csv)
        }
        Format::Csv { .. } | Format::Parquet => {
            let record = sources.record()?;
            let namespace = &record.namespace_id;
            let mut table = Table::new(namespace, series_fields_of(config, namespace, &record.message_type));
            table.add(record, message.rank());
            table_body(&table, &interface.format)?.0
        }
        Format::Template { path, source, escaping } => {
            let template = TemplateFile { path, source, escaping: *escaping };
            Body::text(templates::body(config, message, template, sources.document()?, sources.record()?)?, *escaping)
        }
        Format::Function(function) => {
            return Err(format!("the function {} makes this body, and cannot be run from here", function.arn));
        }
    };
    label(config, message, interface, || sources.record(), body)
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
    label(config, message, interface, || sources.record(), Body { content_type, ..Body::text(body, kind) })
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

/// Returns the number of its rows too.
pub(crate) fn table_body(table: &Table, format: &Format) -> Result<(Body, usize), String> {
    if let Format::Csv { delimiter, has_decimal_comma } = format {
        let (csv, rows) = table_as_csv(table, *delimiter, *has_decimal_comma).map_err(|error| error.to_string())?;
        return Ok((Body::text(csv, Escaping::Csv), rows));
    }
    let (parquet, rows) = table_as_parquet(table).map_err(|error| error.to_string())?;
    Ok((Body { bytes: parquet.into(), kind: None, content_type: None }, rows))
}

/// `record` is read only if a template needs it.
pub(crate) fn label(
    config: &Config,
    message: &Message,
    interface: &Interface,
    record: impl Fn() -> Result<Record, String>,
    Body { bytes, kind, content_type: own_content_type }: Body,
) -> Result<Rendered, String> {
    let (content_type, extension) = match kind {
        Some(Escaping::Xml) => ("application/xml", "xml"),
        Some(Escaping::Json) => ("application/json", "json"),
        Some(Escaping::Csv) => ("text/csv; charset=utf-8", "csv"),
        Some(Escaping::Text) => ("text/plain; charset=utf-8", "txt"),
        None => ("application/vnd.apache.parquet", "parquet"),
    };
    let file_name = match interface.file_name.as_deref().or(message.collected_file().map(|_| NAME_OF_COLLECTED)) {
        Some(source) => templates::file_name(config, message, source, extension, record()?)?,
        None => format!("{}.{extension}", message.id()),
    };
    let request = match interface.channel.request_templates() {
        Some(sources) => templates::request_values(config, message, sources, extension, record()?)?,
        None => RequestValues::default(),
    };
    let content_type = interface.content_type.clone().or(own_content_type).unwrap_or(content_type.to_owned());
    let body = match kind {
        Some(kind) => encoded(bytes, kind, &content_type, &interface.channel)?,
        None => bytes,
    };
    Ok(Rendered { body, content_type, file_name, request })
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
