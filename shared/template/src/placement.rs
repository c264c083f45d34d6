//! How a value must be escaped depends on where it stands: `{{ a }}` and `"{{ a }}"` differ, and so does CDATA.
//!
//! A formatter cannot see that. So this follows a template's own text, and puts a filter on each value that stands in
//! such a place.

use minijinja::machinery::{Token, tokenize};
use minijinja::{Environment, Error, Value};

use crate::escaping::{CSV_DELIMITERS, text_of};
use crate::{Escaping, invalid};

const IN_QUOTES: &str = "_in_quotes";
const IN_CELL: &str = "_in_cell";
const IN_CDATA: &str = "_in_cdata";
const CDATA: (&str, &str) = ("<![CDATA[", "]]>");

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum ValueSpot {
    /// Where the kind's own escaping is right. In CSV, that is the start of a cell.
    Plain,
    /// In CSV, after other text of a cell that has no quotes.
    InCell,
    /// In CSV, where a further quote would make one quote within the cell.
    AfterQuotes,
    InQuotes,
    /// In a CDATA section that has only had spaces so far.
    AtCdata,
    InCdata,
    /// In a CDATA section that begins with a tag. It holds XML, so values are escaped as anywhere else.
    InEmbeddedXml,
}

impl ValueSpot {
    fn filter(self) -> Option<&'static str> {
        match self {
            Self::Plain | Self::InEmbeddedXml => None,
            Self::InCell | Self::AfterQuotes => Some(IN_CELL),
            Self::InQuotes => Some(IN_QUOTES),
            Self::AtCdata | Self::InCdata => Some(IN_CDATA),
        }
    }

    fn is_enclosed(self) -> bool {
        !matches!(self, Self::Plain | Self::InCell | Self::AfterQuotes)
    }

    fn after_value(self, escaping: Escaping) -> Self {
        match self {
            Self::Plain | Self::AfterQuotes if escaping == Escaping::Csv => Self::InCell,
            Self::AtCdata => Self::InCdata,
            other => other,
        }
    }

    fn after_text(self, text: &str, escaping: Escaping) -> Self {
        match escaping {
            Escaping::Csv => text.chars().fold(self, Self::after_csv),
            Escaping::Json => self.after_json(text),
            Escaping::Xml => self.after_xml(text),
            Escaping::Text => self,
        }
    }

    fn after_csv(self, c: char) -> Self {
        match (self, c) {
            (Self::InQuotes, '"') => Self::AfterQuotes,
            (Self::InQuotes, _) | (Self::Plain | Self::AfterQuotes, '"') => Self::InQuotes,
            _ if CSV_DELIMITERS.contains(&c) || c == '\n' => Self::Plain,
            _ => Self::InCell,
        }
    }

    fn after_json(self, text: &str) -> Self {
        let quotes = text.replace("\\\\", "").replace("\\\"", "").matches('"').count();
        if (self == Self::InQuotes) == quotes.is_multiple_of(2) { Self::InQuotes } else { Self::Plain }
    }

    fn after_xml(self, text: &str) -> Self {
        let (place, rest) = text.rsplit_once(CDATA.0).map_or((self, text), |(_, rest)| (Self::AtCdata, rest));
        match (place, rest.trim_start().chars().next()) {
            _ if rest.contains(CDATA.1) => Self::Plain,
            (Self::AtCdata, Some('<')) => Self::InEmbeddedXml,
            (Self::AtCdata, Some(_)) => Self::InCdata,
            _ => place,
        }
    }
}

/// The source with those filters, on the same lines. An error is the line of a block that leaves a CSV quote open.
pub(crate) fn with_filters(source: &str, escaping: Escaping) -> Result<String, usize> {
    let tokens = Vec::from_iter(tokenize(source, false, Default::default()).map_while(Result::ok));
    let mut marked = String::new();
    let mut copied = 0;
    let mut insert = |text: &str, offset: u32| {
        marked.extend([&source[copied..offset as usize], text]);
        copied = offset as usize;
    };
    let mut place = ValueSpot::Plain;
    // For each open block: where it stands, and where its body begins.
    let mut blocks: Vec<(ValueSpot, ValueSpot)> = Vec::new();
    for (index, (token, span)) in tokens.iter().enumerate() {
        match token {
            Token::TemplateData(text) => place = place.after_text(text, escaping),
            Token::VariableStart if place.filter().is_some() => insert("(", span.end_offset),
            Token::VariableEnd => {
                if let Some(filter) = place.filter() {
                    insert(&format!(")|{filter} "), span.start_offset);
                }
                place = place.after_value(escaping);
            }
            Token::BlockStart => {
                let tag = tokens[index + 1..].iter().map(|(token, _)| token);
                let Some(next) = across_tag(Tag::of(tag), place, &mut blocks) else {
                    // Only in CSV could a value then break out unnoticed.
                    return if escaping == Escaping::Csv { Err(span.start_line.into()) } else { Ok(source.to_owned()) };
                };
                place = next;
            }
            _ => {}
        }
    }
    Ok(marked + &source[copied..])
}

enum Tag {
    Opens,
    /// Opens a block whose output is kept for later.
    Captures,
    Branches,
    Closes,
    ClosesCapture,
    Other,
}

impl Tag {
    fn of<'t, 's: 't>(tokens: impl Iterator<Item = &'t Token<'s>>) -> Self {
        let mut tokens = tokens.take_while(|token| !matches!(token, Token::BlockEnd));
        let Some(Token::Ident(keyword)) = tokens.next() else { return Self::Other };
        match *keyword {
            "if" | "for" | "with" | "filter" | "block" | "autoescape" | "call" => Self::Opens,
            "macro" => Self::Captures,
            "set" if !tokens.any(|token| matches!(token, Token::Assign)) => Self::Captures,
            "else" | "elif" => Self::Branches,
            "endmacro" | "endset" => Self::ClosesCapture,
            _ if keyword.starts_with("end") => Self::Closes,
            _ => Self::Other,
        }
    }
}

/// `None` where it depends on the data whether a quote or a section is open.
fn across_tag(tag: Tag, place: ValueSpot, blocks: &mut Vec<(ValueSpot, ValueSpot)>) -> Option<ValueSpot> {
    let (outside, body) = blocks.last().copied().unwrap_or((place, place));
    let next = match tag {
        Tag::Other => return Some(place),
        Tag::Opens | Tag::Captures => {
            let body = if matches!(tag, Tag::Opens) { place } else { ValueSpot::Plain };
            blocks.push((place, body));
            return Some(body);
        }
        Tag::Branches => body,
        Tag::Closes => place,
        Tag::ClosesCapture => outside,
    };
    if !matches!(tag, Tag::Branches) {
        blocks.pop();
    }
    (place.is_enclosed() == body.is_enclosed()).then_some(next)
}

pub(crate) fn add_to(environment: &mut Environment<'_>, escaping: Escaping) {
    environment.add_filter(IN_QUOTES, move |value: &Value| {
        let whole = escaping.apply(defined(value)?)?;
        let inner = whole.strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
        Ok::<_, Error>(Value::from_safe_string(inner.unwrap_or(&whole).to_owned()))
    });
    environment.add_filter(IN_CELL, move |value: &Value| {
        let whole = escaping.apply(defined(value)?)?;
        if whole.starts_with('"') && !value.is_safe() {
            return Err(invalid("a value that needs quotes stands in the middle of a cell; put that cell in quotes"));
        }
        Ok(Value::from_safe_string(whole))
    });
    environment.add_filter(IN_CDATA, |value: &Value| {
        // No section can hold its own end, so that goes across two.
        let text = text_of(defined(value)?).replace(CDATA.1, "]]]]><![CDATA[>");
        Ok::<_, Error>(Value::from_safe_string(apart_from_neighbours(text)))
    });
}

/// Two values side by side could spell the section's end between them.
fn apart_from_neighbours(text: String) -> String {
    let (open, close) = CDATA;
    let before = if text.starts_with([']', '>']) { format!("{close}{open}") } else { String::new() };
    let after = if text.ends_with(']') { format!("{close}{open}") } else { String::new() };
    [before, text, after].concat()
}

fn defined(value: &Value) -> Result<&Value, Error> {
    if value.is_undefined() { Err(Error::from(minijinja::ErrorKind::UndefinedError)) } else { Ok(value) }
}
