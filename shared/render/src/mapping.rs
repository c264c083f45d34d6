//! What a user's mapping function is sent, and what it may return.

use gridpost_config::MappingFunction;
use gridpost_domain::limits::MAX_FUNCTION_BYTES;
use gridpost_ledger::Message;
use serde::{Deserialize, Serialize};

use crate::sources::Sources;
use crate::templates::variables;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Mapped {
    pub body: String,
    pub content_type: Option<String>,
}

/// A template's variables, with the document as text in place of the readings.
pub fn function_event(message: &Message, function: &MappingFunction, sources: &Sources<'_>) -> Result<Vec<u8>, String> {
    let within_limit = |size: usize| {
        if size > MAX_FUNCTION_BYTES {
            Err(format!(
                "a function can be sent at most {} MiB, and this document needs {size} bytes; split it, or use a template",
                MAX_FUNCTION_BYTES >> 20
            ))
        } else {
            Ok(())
        }
    };
    let document = sources.document()?;
    within_limit(document.element().len())?;
    let mut record = sources.record()?;
    record.readings.clear();
    let mut event = serde_json::to_value(variables(message, record)).map_err(|error| error.to_string())?;
    event.as_object_mut().and_then(|facts| facts.remove("readings"));
    // With no XML declaration, which lxml refuses in a text.
    event["document"] = document.element().into();
    event["parameters"] = serde_json::json!(function.parameters);
    let event = event.to_string().into_bytes();
    within_limit(event.len()).map(|()| event)
}

impl Mapped {
    pub fn from_reply(reply: &[u8]) -> Result<Self, String> {
        let mapped: Self = serde_json::from_slice(reply).map_err(|error| {
            format!("the function must return {{\"body\": text, \"content_type\": optional text}}: {error}")
        })?;
        let is_header_text =
            |text: &String| !text.is_empty() && text.len() <= 200 && text.bytes().all(|it| (b' '..=b'~').contains(&it));
        if mapped.content_type.iter().all(is_header_text) {
            Ok(mapped)
        } else {
            Err("the function's `content_type` is not 1 to 200 characters of printable ASCII".to_owned())
        }
    }
}
