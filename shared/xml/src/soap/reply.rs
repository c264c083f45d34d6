use gridpost_domain::limits::MAX_MESSAGE_BYTES;
use gridpost_domain::shorten;
use quick_xml::Reader;
use quick_xml::events::Event;

use crate::outline::{is_envelope, is_wrapper, local_name};
use crate::{Payload, Tree};

/// What came back from a SOAP call, whatever the HTTP status said.
#[derive(Debug, PartialEq, Eq)]
pub enum Reply {
    /// A complete envelope with something in its Body. That something may be malformed.
    Content,
    /// A complete envelope with nothing in its Body or wrapper.
    EmptyBody,
    Fault(String),
    CutOff,
    HtmlPage,
    NotSoap,
}

impl Reply {
    pub fn describe(&self) -> String {
        match self {
            Self::Content => "a SOAP envelope".to_owned(),
            Self::EmptyBody => "a SOAP envelope with no document in it".to_owned(),
            Self::Fault(text) => format!("a SOAP Fault: {text}"),
            Self::CutOff => "a SOAP envelope that was cut off".to_owned(),
            Self::HtmlPage => "an HTML page".to_owned(),
            Self::NotSoap => "something that is not a SOAP envelope".to_owned(),
        }
    }
}

/// Looks only at the two ends, so that no message can do harm before it is stored.
pub fn classify_reply(payload: Payload<'_>) -> Reply {
    let start = payload.lenient_start();
    let mut reader = Reader::from_str(&start);
    reader.config_mut().expand_empty_elements = true;
    let mut path: Vec<String> = Vec::new();
    let kind = loop {
        match reader.read_event() {
            Ok(Event::Start(tag)) => {
                let name = local_name(&tag);
                match path.iter().take(5).map(String::as_str).collect::<Vec<_>>().as_slice() {
                    [] if name.eq_ignore_ascii_case("html") => return Reply::HtmlPage,
                    [] if !is_envelope(&tag) => return Reply::NotSoap,
                    [_, "Body"] if name == "Fault" => return Reply::Fault(fault_text(&start)),
                    [_, "Body"] if !is_wrapper(name, payload.wrapper) => break Reply::Content,
                    [_, "Body", _, _] => break Reply::Content,
                    _ => path.push(name.to_owned()),
                }
            }
            Ok(Event::End(_)) if path.len() == 1 => break Reply::EmptyBody,
            Ok(Event::End(_)) => drop(path.pop()),
            Ok(Event::Eof) | Err(_) if path.is_empty() => return Reply::NotSoap,
            Ok(Event::Eof) | Err(_) => break Reply::Content,
            Ok(_) => {}
        }
    };
    // We stop reading an oversized reply ourselves; it is a message, and is rejected as one.
    if payload.bytes.len() > MAX_MESSAGE_BYTES || closes_envelope(payload.bytes) { kind } else { Reply::CutOff }
}

fn closes_envelope(bytes: &[u8]) -> bool {
    // Without its zero bytes, UTF-16 reads as ASCII.
    let tail: Vec<u8> = bytes[bytes.len().saturating_sub(8192)..].iter().copied().filter(|&byte| byte != 0).collect();
    String::from_utf8_lossy(&tail).split("</").skip(1).any(|rest| {
        rest.split_once('>').is_some_and(|(name, _)| name.trim_end().rsplit(':').next() == Some("Envelope"))
    })
}

fn fault_text(envelope: &str) -> String {
    let parts = Tree::parse(envelope, 0).ok().and_then(|tree| {
        let fault = tree.root().child("Body")?.child("Fault")?;
        let paths = ["faultcode", "faultstring", "Code/Value", "Reason/Text", "detail"];
        Some(paths.into_iter().filter_map(|path| fault.text_at(path)).collect::<Vec<_>>())
    });
    shorten(&parts.map_or("unreadable".to_owned(), |parts| parts.join(": ")), 400)
}
