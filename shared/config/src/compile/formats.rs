//! What an interface's body and file name are made of.

use gridpost_template::{Escaping, Template};
use gridpost_xml::{Document, Payload};
use schemars::JsonSchema;
use serde::Deserialize;

use super::context::{Context, intact};
use super::schemas;
use super::shape::Named;
use crate::report::Location;
use crate::{Format, MappingFunction};

const XSLT: &str = "http://www.w3.org/1999/XSL/Transform";

#[derive(Deserialize, JsonSchema)]
pub(super) struct FormatKeys {
    format: Option<FormatName>,
    /// ",", ";" or "\t"
    delimiter: Option<char>,
    /// "." or ","
    decimal_separator: Option<char>,
    output: Option<Escaping>,
    /// the path of a template
    template: Option<String>,
    /// the ARN of a Lambda function, with a version or an alias if you like
    function_arn: Option<String>,
    /// any value, which the function gets as it is
    parameters: Named<String, serde_json::Value>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum FormatName {
    Xml,
    Json,
    Csv,
    Parquet,
    Template,
    Function,
}

pub(super) fn read_format(context: &Context<'_>, mut keys: FormatKeys, entry: &Location<'_>) -> Option<Format> {
    let format = match keys.format.unwrap_or(FormatName::Xml) {
        FormatName::Xml => Some(Format::Xml),
        FormatName::Json => Some(Format::Json),
        FormatName::Csv => read_csv(keys.delimiter.take(), keys.decimal_separator.take(), entry),
        FormatName::Parquet => Some(Format::Parquet),
        FormatName::Template => read_template(context, keys.template.take(), keys.output.take(), entry),
        FormatName::Function => {
            let parameters = intact(keys.parameters.take().unwrap_or_default());
            read_function_arn(keys.function_arn.take(), entry)
                .map(|arn| Format::Function(MappingFunction { arn, parameters }))
        }
    };
    let unused = [
        keys.delimiter.and(Some("delimiter")),
        keys.decimal_separator.and(Some("decimal_separator")),
        keys.output.and(Some("output")),
        keys.template.and(Some("template")),
        keys.function_arn.and(Some("function_arn")),
        keys.parameters.and(Some("parameters")),
    ];
    for key in unused.into_iter().flatten() {
        entry.key(key).error(format!("this `format` has no `{key}`"), "remove it, or set `format`");
    }
    format
}

fn read_csv(delimiter: Option<char>, decimal_separator: Option<char>, entry: &Location<'_>) -> Option<Format> {
    let delimiter = match delimiter.unwrap_or(',') {
        delimiter @ (',' | ';' | '\t') => Some(delimiter as u8),
        _ => entry.key("delimiter").refuse("this delimiter is not supported", "use \",\", \";\" or \"\\t\""),
    };
    let has_decimal_comma = match decimal_separator.unwrap_or('.') {
        separator @ ('.' | ',') => separator == ',',
        _ => return entry.key("decimal_separator").refuse("this separator is not supported", "use \".\" or \",\""),
    };
    Some(Format::Csv { delimiter: delimiter?, has_decimal_comma })
}

/// It goes into a policy, so it may hold no wildcard.
fn read_function_arn(arn: Option<String>, entry: &Location<'_>) -> Option<String> {
    const WANTED: &str = "an ARN such as \"arn:aws:lambda:eu-west-1:123456789012:function:to-idoc\"";
    let Some(arn) = arn else {
        entry.demand("function_arn", WANTED);
        return None;
    };
    let is_plain =
        |part: &&str| !part.is_empty() && part.bytes().all(|it| it.is_ascii_alphanumeric() || b"-_".contains(&it));
    match Vec::from_iter(arn.trim_end_matches(":$LATEST").split(':')).as_slice() {
        parts @ (["arn", _, "lambda", _, account, "function", _]
        | ["arn", _, "lambda", _, account, "function", _, _])
            if parts.iter().all(is_plain) && account.len() == 12 =>
        {
            Some(arn.clone())
        }
        _ => entry
            .key("function_arn")
            .refuse(format!("{arn:?} is not one function's ARN"), format!("set it to {WANTED}")),
    }
}

pub(super) fn read_output_schema(
    context: &Context<'_>,
    path: &str,
    format: &Format,
    place: &Location<'_>,
) -> Option<String> {
    if !matches!(format, Format::Function(_) | Format::Template { escaping: Escaping::Xml, .. }) {
        return place.refuse(
            "only a function, or a template that writes XML, has an `output_schema`",
            "remove it, or set `format`",
        );
    }
    Some(schemas::read(context, path, place))
}

fn read_template(
    context: &Context<'_>,
    path: Option<String>,
    output: Option<Escaping>,
    entry: &Location<'_>,
) -> Option<Format> {
    let Some(path) = path else {
        entry.demand("template", "the path of a template");
        return None;
    };
    let place = entry.key("template");
    let source = context.folder.text(&path, &place)?;
    if is_stylesheet(&source) {
        let remedy = "run it with \"format\": \"function\", or write the mapping as a MiniJinja template";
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

/// What an interface's file names must stand up to.
#[derive(Clone, Copy)]
pub(super) struct FileUse {
    /// Its channel can write over a file that is there.
    pub may_replace: bool,
    pub is_collected: bool,
}

pub(super) fn read_file_name(source: &str, file_use: FileUse, place: &Location<'_>) -> Option<String> {
    if let Err(error) = Template::parse("file_name", source, Escaping::Text) {
        return place.refuse(error, "correct the template");
    }
    let mut is_unique = source.contains("message_id");
    let mut problem = "without the message's id, two messages may get one name";
    let mut remedy = "put {{ message_id }} in the name";
    if file_use.is_collected {
        if !source.contains("sequence") {
            return place.refuse("these names would not sort in the files' order", "put {{ sequence }} in the name");
        }
        is_unique |= source.contains("namespace_id") && source.contains("message_type");
        problem = "each namespace and type counts its own `sequence`, so two files may get one name";
        remedy = "put {{ namespace_id }} and {{ message_type }} in the name";
    }
    match (is_unique, file_use.may_replace) {
        (true, _) => {}
        (false, true) => place.error(format!("{problem}, and a direct upload may then replace the first"), remedy),
        (false, false) => place.warning(format!("{problem}, and the second then fails"), remedy),
    }
    Some(source.to_owned())
}
