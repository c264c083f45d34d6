//! The headers of a delivery.

use gridpost_ledger::Message;
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};

const NOT_IN_HEADERS: &AsciiSet = &CONTROLS.add(b'%');

pub fn headers(message: &Message) -> Vec<(&'static str, String)> {
    let message_type = message.collected_file().map_or(message.message_type(), |file| &file.message_type);
    let headers = [
        ("Idempotency-Key", Some(message.id().to_string())),
        ("Gridpost-Namespace", Some(message.namespace().to_string())),
        ("Gridpost-Message-Type", Some(message_type.to_string())),
        ("Gridpost-Qos", Some(message.qos().to_string())),
        ("Gridpost-Parent-Id", message.parent().map(|id| id.to_string())),
        ("Gridpost-Part-Of", message.part_of().map(|id| id.to_string())),
        ("Gridpost-Queue-Name", message.queue_name().map(|name| header_text(name.as_str()))),
        ("Gridpost-Sequence", message.sequence().map(|sequence| sequence.to_string())),
        ("Gridpost-Replay-Of", message.replay().map(|replay| replay.of.to_string())),
    ];
    headers.into_iter().filter_map(|(name, value)| Some((name, value?))).collect()
}

pub fn header_text(text: &str) -> String {
    let encoded = utf8_percent_encode(text, NOT_IN_HEADERS).to_string();
    // HTTP drops the spaces at either end of a value.
    if encoded.trim() == encoded { encoded } else { encoded.replace(' ', "%20") }
}
