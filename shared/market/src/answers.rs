//! Reads what a hub says of a document that we sent.

use gridpost_domain::{Reasons, RejectReason, shorten};
use gridpost_xml::{Document, Element, Payload, Tree, XPathError, XPaths};

const MAX_CODE_CHARS: usize = 20;

/// Each node's `code` and `text`, or else its own text.
pub fn reasons_at(tree: &Tree<'_>, xpaths: &XPaths, expression: &str) -> Result<Reasons, XPathError> {
    let mut reasons = Reasons::default();
    for node in xpaths.nodes(tree, expression)? {
        let element = Element { tree, id: node.node_id() };
        let code = shorten(&element.text_at("code").unwrap_or_default(), MAX_CODE_CHARS);
        reasons.add(&code, || {
            let text = if code.is_empty() { Some(node.text(&tree.dom)) } else { element.text_at("text") };
            RejectReason::new(&code, text.unwrap_or_default().trim(), series_of(element).as_deref())
        });
    }
    Ok(reasons)
}

/// The id of our series that a reason is about. DataHub writes several ids, each with its reasons, into one `Series`.
fn series_of(reason: Element<'_>) -> Option<String> {
    let series = reason.parent().filter(|it| it.name().ends_with("Series"))?;
    let before = series.children().take_while(|child| child.id != reason.id);
    let is_id = |child: &Element<'_>| child.name() == "mRID" || child.name().starts_with("originalTransactionID");
    before.filter(is_id).last().map(Element::text)
}

/// The `correlationId` of a `…Response`, if it has one. An error says what the reply is instead.
pub fn correlation_id_in(reply: Payload<'_>) -> Result<Option<String>, String> {
    let document = Document::extract(reply).map_err(|problem| problem.detail)?;
    let tree = document.parse().map_err(|problem| problem.detail)?;
    match tree.root().name() {
        name if name.ends_with("Response") => Ok(tree.root().text_at("correlationId")),
        name => Err(format!("it holds `{}`, and no response", shorten(name, 60))),
    }
}

/// An `Error` in DataHub's refusal of a document.
pub struct HubError {
    pub code: String,
    pub message: String,
}

pub fn errors_in(reply: Payload<'_>) -> Vec<HubError> {
    let Ok(document) = Document::extract(reply) else { return Vec::new() };
    let Ok(tree) = document.parse() else { return Vec::new() };
    let mut errors = Vec::new();
    for element in tree.root().descendants() {
        if element.name() == "Error"
            && let Some(code) = element.text_at("Code")
        {
            errors.push(HubError { code, message: element.text_at("Message").unwrap_or_default() });
        }
    }
    errors
}

/// The MMC Hub's error for a document that it has had before.
pub const ALREADY_HAD: &str = "TEN-500023";
