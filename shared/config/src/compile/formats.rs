//! What an interface's body and file name are made of.

use gridpost_xml::{Document, Payload};
use schemars::JsonSchema;
use serde::Deserialize;

use super::context::Context;
use crate::Format;
use crate::report::Place;
use crate::template::{Escaping, Template};

const XSLT: &str = "http://www.w3.org/1999/XSL/Transform";

#[derive(Deserialize, JsonSchema)]
pub(super) struct FormatKeys {
    format: Option<FormatName>,
    /// ",", ";" or "\t"
    delimiter: Option<char>,
    output: Option<Escaping>,
    /// the path of a template
    template: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum FormatName {
    Xml,
    Json,
    Csv,
    Template,
}

pub(super) fn read_format(context: &Context<'_>, mut keys: FormatKeys, entry: &Place<'_>) -> Option<Format> {
    let format = match keys.format.unwrap_or(FormatName::Xml) {
        FormatName::Xml => Some(Format::Xml),
        FormatName::Json => Some(Format::Json),
        FormatName::Csv => match keys.delimiter.take().unwrap_or(',') {
            delimiter @ (',' | ';' | '\t') => Some(Format::Csv { delimiter: delimiter as u8 }),
            _ => entry.key("delimiter").refuse("this delimiter is not supported", "use \",\", \";\" or \"\\t\""),
        },
        FormatName::Template => read_template(context, keys.template.take(), keys.output.take(), entry),
    };
    let unused =
        [keys.delimiter.and(Some("delimiter")), keys.output.and(Some("output")), keys.template.and(Some("template"))];
    for key in unused.into_iter().flatten() {
        entry.key(key).error(format!("this `format` has no `{key}`"), "remove it, or set `format`");
    }
    format
}

fn read_template(
    context: &Context<'_>,
    path: Option<String>,
    output: Option<Escaping>,
    entry: &Place<'_>,
) -> Option<Format> {
    let Some(path) = path else {
        entry.demand("template", "the path of a template");
        return None;
    };
    let place = entry.key("template");
    let source = context.folder.text(&path, &place)?;
    if is_stylesheet(&source) {
        let remedy = "write the mapping as a MiniJinja template, in which `xpath` reads the document";
        return place.refuse(format!("{path} is an XSLT stylesheet, which would be sent and not run"), remedy);
    }
    let by_ending = path.split('.').skip(1).find_map(|ending| match ending {
        "txt" => Some(Escaping::Text),
        other => serde_json::from_value(other.into()).ok(),
    });
    let escaping = output.or(by_ending).or_else(|| {
        let problem = "the template's name does not tell how to escape its values";
        entry.key("output").refuse(problem, "set `output` to \"xml\", \"json\", \"csv\" or \"text\"")
    })?;
    Template::parse(&path, &source, escaping).map_err(|error| place.error(error, "correct the template")).ok()?;
    Some(Format::Template { path, source, escaping })
}

fn is_stylesheet(source: &str) -> bool {
    let root = Document::extract(Payload::new(source.trim_start().as_bytes()))
        .and_then(|document| Ok(document.parse()?.root_name().xml_namespace));
    source.contains(XSLT) && (!source.contains("{{") && !source.contains("{%") || root.is_ok_and(|root| root == XSLT))
}

pub(super) fn check_file_name(source: &str, place: &Place<'_>) {
    if let Err(error) = Template::parse("file_name", source, Escaping::Text) {
        place.error(error, "correct the template");
    } else if !source.contains("message_id") {
        let problem = "without the message's id, two messages may get one name, and the second then fails";
        place.warning(problem, "put {{ message_id }} in the name");
    }
}
