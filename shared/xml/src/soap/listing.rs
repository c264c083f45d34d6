use gridpost_domain::{Code, Problem};
use serde::{Deserialize, Serialize};

use crate::tree::Element;
use crate::{ElementName, Payload, Tree};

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
    let response = response.ok_or_else(|| unexpected(format!("its Body holds no {}", shape.response)))?;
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
    Ok(listing)
}

fn named<'t>(ancestor: Element<'t>, name: &str) -> impl Iterator<Item = Element<'t>> {
    ancestor.descendants().into_iter().filter(move |element| element.name().eq_ignore_ascii_case(name))
}
