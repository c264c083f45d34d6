use gridpost_domain::{Code, ElementName, Problem, shorten};
use serde::{Deserialize, Serialize};

use crate::tree::Element;
use crate::{Payload, Tree};

/// Parts of the names under which an empty list may still say something.
const ABOUT_THE_LIST: [&str; 20] = [
    "count",
    "total",
    "size",
    "limit",
    "max",
    "page",
    "offset",
    "status",
    "result",
    "code",
    "reason",
    "description",
    "time",
    "date",
    "version",
    "request",
    "response",
    "trace",
    "type",
    "receiver",
];

/// The element names in a list reply. They match in any letter case and at any depth.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ListShape {
    pub response: String,
    /// The element that groups an id with its metadata, in a protocol that has one.
    pub entry: Option<String>,
    pub id: String,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Listed {
    pub hub_id: String,
    pub root: Option<ElementName>,
    pub content_type: Option<String>,
    pub correlation_id: Option<String>,
    pub sender: Option<String>,
}

/// The entries in document order. A reply of another shape is an error, never an empty list.
pub fn read_listing(payload: Payload<'_>, shape: &ListShape) -> Result<Vec<Listed>, Problem> {
    let unexpected = |detail: String| Problem::new(Code::FetchFailed, detail);
    let text = payload.text()?;
    let tree = Tree::parse(&text, 0)?;
    let response = tree.root().child("Body").and_then(|body| named(body, &shape.response).next());
    let response = response.ok_or_else(|| {
        unexpected(format!("its Body holds no {}; set `overrides.list_response_element`", shape.response))
    })?;
    let mut listing = Vec::new();
    for entry in named(response, shape.entry.as_ref().unwrap_or(&shape.id)) {
        let field = |name: &str| named(entry, name).next().map(Element::text).filter(|text| !text.is_empty());
        let Some(hub_id) = field(&shape.id) else {
            tracing::warn!(line = entry.line(), "the hub listed an entry with no id");
            continue;
        };
        listing.push(match shape.entry {
            None => Listed { hub_id, ..Listed::default() },
            Some(_) => Listed {
                hub_id,
                root: field("messageType").map(|text| ElementName::from_braces(&text)),
                content_type: field("contentType"),
                correlation_id: field("correlationId"),
                sender: field("sender"),
            },
        });
    }
    match listing.is_empty().then(|| misread(response, shape)).flatten() {
        Some(detail) => Err(unexpected(detail)),
        None => Ok(listing),
    }
}

/// Why a reply in which no id was found does not look like an empty list.
fn misread(response: Element<'_>, shape: &ListShape) -> Option<String> {
    let has = |name: &str| named(response, name).next().is_some();
    match &shape.entry {
        Some(entry)
            if named(response, entry).any(|it| !it.text().is_empty() || it.has_attributes()) && !has(&shape.id) =>
        {
            Some(format!("its entries have no {}; set `overrides.list_id_element`", shape.id))
        }
        Some(entry) if has(&shape.id) && !has(entry) => {
            Some(format!("its ids are in no {entry}; set `overrides.list_entry_element`"))
        }
        _ if has(&shape.id) => None,
        _ => {
            let other = response.descendants().into_iter().skip(1).find(|element| may_be_entry(*element))?;
            let name = shorten(other.name(), 60);
            let id = &shape.id;
            let also = if shape.entry.is_some() { " and `overrides.list_entry_element`" } else { "" };
            Some(format!("it holds {name} and no {id}; if that is a message, set `overrides.list_id_element`{also}"))
        }
    }
}

fn may_be_entry(element: Element<'_>) -> bool {
    let name = element.name().to_ascii_lowercase();
    let text = if element.children().next().is_none() { element.text() } else { String::new() };
    let is_token = !matches!(text.as_str(), "" | "0" | "true" | "false") && !text.contains(char::is_whitespace);
    let is_bare_entry = text.is_empty() && element.has_attributes() && ["message", "entry", "item"].contains(&&*name);
    (is_token || is_bare_entry) && !ABOUT_THE_LIST.iter().any(|word| name.contains(word))
}

fn named<'t>(ancestor: Element<'t>, name: &str) -> impl Iterator<Item = Element<'t>> {
    ancestor.descendants().into_iter().filter(move |element| element.name().eq_ignore_ascii_case(name))
}
