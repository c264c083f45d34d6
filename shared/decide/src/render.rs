//! What a receiver gets: the body in its format, the headers, and a file name. A message's text stays text in each.

use std::borrow::Cow;
use std::collections::BTreeSet;

use bytes::Bytes;
use gridpost_config::template::{Escaping, defuse_formula};
use gridpost_config::{Channel, Config, Format, Interface};
use gridpost_ledger::Message;
use gridpost_xml::{Document, Payload, Reading, Unwrapped, charset_of, decode, encode_text, encode_xml};
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};

use crate::case::Lookups;
use crate::mapping::Mapped;
use crate::record::Record;
use crate::templates;

const NOT_IN_HEADERS: &AsciiSet = &CONTROLS.add(b'%');

/// The stored forms of a message, as far as the interface needs them.
pub struct Sources<'a> {
    pub payload: Option<Payload<'a>>,
    pub record: Option<Bytes>,
}

pub struct Rendered {
    pub body: Bytes,
    pub content_type: String,
    pub file_name: String,
}

impl Sources<'_> {
    pub(crate) fn document(&self) -> Result<Document, String> {
        self.unwrapped().map(Unwrapped::into_document)
    }

    fn unwrapped(&self) -> Result<Unwrapped<'_>, String> {
        Unwrapped::of(self.payload.ok_or("the payload is missing")?).map_err(|problem| problem.to_string())
    }

    fn record_json(&self) -> Result<&Bytes, String> {
        self.record.as_ref().ok_or_else(|| "the record is missing".to_owned())
    }

    pub(crate) fn record(&self) -> Result<Record, String> {
        serde_json::from_slice(self.record_json()?).map_err(|error| format!("the record cannot be read: {error}"))
    }
}

/// Whether it needs the payload, and whether the record.
pub fn needs(interface: &Interface) -> (bool, bool) {
    let needs_payload = matches!(interface.format, Format::Xml | Format::Template { .. } | Format::Function(_));
    (needs_payload, interface.needs_record())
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
            let template = (path.as_str(), source.as_str(), *escaping);
            (templates::body(config, message, template, sources.document()?, sources.record()?)?.into(), *escaping)
        }
        Format::Function(function) => {
            return Err(format!("the function {} makes this body, and cannot be run from here", function.arn));
        }
    };
    label(config, message, interface, sources, (body, kind, None))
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
    label(config, message, interface, sources, (body.into(), kind, content_type))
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
    (body, kind, own_content_type): (Bytes, Escaping, Option<String>),
) -> Result<Rendered, String> {
    let (content_type, extension) = match kind {
        Escaping::Xml => ("application/xml", "xml"),
        Escaping::Json => ("application/json", "json"),
        Escaping::Csv => ("text/csv; charset=utf-8", "csv"),
        Escaping::Text => ("text/plain; charset=utf-8", "txt"),
    };
    let file_name = match &interface.file_name {
        Some(source) => templates::file_name(config, message, source, extension, sources.record()?)?,
        None => format!("{}.{extension}", message.id),
    };
    let content_type = interface.content_type.clone().or(own_content_type).unwrap_or(content_type.to_owned());
    let body = encoded(body, kind, &content_type, &interface.channel)?;
    Ok(Rendered { body, content_type, file_name })
}

/// Every body is made in UTF-8, whatever its declaration or its content type says.
fn encoded(body: Bytes, kind: Escaping, content_type: &str, channel: &Channel) -> Result<Bytes, String> {
    // These carry text, or put the document into an envelope of their own.
    let is_utf8_only = matches!(channel, Channel::Sqs(_) | Channel::Soap { .. } | Channel::Hub(_));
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

pub fn headers(message: &Message) -> Vec<(&'static str, String)> {
    let headers = [
        ("Idempotency-Key", Some(message.id.to_string())),
        ("Gridpost-Namespace", Some(message.namespace().to_string())),
        ("Gridpost-Message-Type", Some(message.message_type.to_string())),
        ("Gridpost-Qos", Some(message.qos.to_string())),
        ("Gridpost-Parent-Id", message.parent.map(|id| id.to_string())),
        ("Gridpost-Part-Of", message.part_of.map(|id| id.to_string())),
        ("Gridpost-Queue-Name", message.queue_name.as_ref().map(|name| header_text(name.as_str()))),
        ("Gridpost-Sequence", message.sequence().map(|sequence| sequence.to_string())),
        ("Gridpost-Replay-Of", message.replay.as_ref().map(|replay| replay.of.to_string())),
    ];
    headers.into_iter().filter_map(|(name, value)| Some((name, value?))).collect()
}

fn header_text(text: &str) -> String {
    let encoded = utf8_percent_encode(text, NOT_IN_HEADERS).to_string();
    // HTTP drops the spaces at either end of a value.
    if encoded.trim() == encoded { encoded } else { encoded.replace(' ', "%20") }
}

/// The same for each message of a type, whatever its version and however few its readings.
fn further_columns<'a>(config: &'a Config, record: &'a Record) -> BTreeSet<&'a String> {
    let settings =
        config.config_set_of(&record.namespace_id).and_then(|set| set.message_types.get(&record.message_type));
    let configured = settings.into_iter().flat_map(|it| &it.versions).flat_map(|it| it.series.series_fields.keys());
    configured.chain(record.readings.first().into_iter().flat_map(|reading| reading.labels.fields.keys())).collect()
}

fn readings_as_csv(
    config: &Config,
    record: &Record,
    delimiter: u8,
    has_decimal_comma: bool,
) -> Result<Vec<u8>, csv::Error> {
    let further = further_columns(config, record);
    let mut writer =
        csv::WriterBuilder::new().delimiter(delimiter).terminator(csv::Terminator::CRLF).from_writer(Vec::new());
    writer.write_record(Reading::KEYS.into_iter().chain(further.iter().map(|name| name.as_str())))?;
    for reading in &record.readings {
        let (labels, start, end) = (&reading.labels, Some(reading.start.to_string()), Some(reading.end.to_string()));
        let quantity =
            reading.quantity.as_ref().map(|text| if has_decimal_comma { text.replace('.', ",") } else { text.clone() });
        let cells = [
            &labels.series,
            &labels.datasource,
            &start,
            &end,
            &quantity,
            &labels.unit,
            &labels.product,
            &labels.business_type,
            &labels.direction,
            &reading.quality,
        ];
        let cells = cells.into_iter().chain(further.iter().map(|name| labels.fields.get(*name).unwrap_or(&None)));
        let cells: Vec<Cow<'_, str>> = cells.map(|cell| defuse_formula(cell.as_deref().unwrap_or_default())).collect();
        writer.write_record(cells.iter().map(|cell| cell.as_bytes()))?;
    }
    writer.into_inner().map_err(|error| error.into_error().into())
}
