use gridpost_domain::limits::MAX_MESSAGE_BYTES;
use gridpost_domain::{Problem, shorten};
use quick_xml::Reader;
use quick_xml::events::Event;

use crate::document::PACKAGE_START_BYTES;
use crate::embedded::Embedded;
use crate::mime::Multipart;
use crate::outline::{is_envelope, is_wrapper, local_name};
use crate::{Payload, Tree};

/// What came back from a SOAP call, whatever the HTTP status said.
#[derive(Debug, PartialEq, Eq)]
pub enum ReplyKind {
    /// A complete envelope with something in its Body. That something may be malformed.
    Content,
    /// With no envelope. Whether it is whole takes unpacking it.
    Archive,
    /// A complete envelope with nothing in its Body or wrapper.
    EmptyBody,
    Fault(String),
    CutOff,
    HtmlPage,
    NotSoap,
}

impl ReplyKind {
    pub fn describe(&self) -> String {
        match self {
            Self::Content => "a SOAP envelope".to_owned(),
            Self::Archive => "an archive".to_owned(),
            Self::EmptyBody => "a SOAP envelope with no document in it".to_owned(),
            Self::Fault(text) => format!("a SOAP Fault: {text}"),
            Self::CutOff => "a SOAP envelope that was cut off".to_owned(),
            Self::HtmlPage => "an HTML page".to_owned(),
            Self::NotSoap => "something that is not a SOAP envelope".to_owned(),
        }
    }
}

/// Looks only at the two ends, so that no message can do harm before it is stored.
pub fn classify_reply(payload: Payload<'_>) -> ReplyKind {
    if payload.is_bare_archive() {
        return ReplyKind::Archive;
    }
    let start = payload.lenient_start();
    let multipart = Multipart::of(&payload);
    let envelope_lies_further_on = multipart.is_some() && payload.bytes.len() > PACKAGE_START_BYTES;
    let mut reader = Reader::from_str(&start);
    reader.config_mut().expand_empty_elements = true;
    let mut path: Vec<String> = Vec::new();
    let kind = loop {
        match reader.read_event() {
            Ok(Event::Start(tag)) => {
                let name = local_name(&tag);
                match path.iter().take(5).map(String::as_str).collect::<Vec<_>>().as_slice() {
                    [] if name.eq_ignore_ascii_case("html") => return ReplyKind::HtmlPage,
                    [] if !is_envelope(&tag) => return ReplyKind::NotSoap,
                    [_, "Body"] if name == "Fault" => return ReplyKind::Fault(fault_text(&start)),
                    [_, "Body"] if !is_wrapper(name, payload.wrapper) => break ReplyKind::Content,
                    [_, "Body", _, _] => break ReplyKind::Content,
                    _ => path.push(name.to_owned()),
                }
            }
            Ok(Event::End(_)) if path.len() == 1 => {
                break if Embedded::all_in(&start, payload.wrapper).is_empty() {
                    ReplyKind::EmptyBody
                } else {
                    ReplyKind::Content
                };
            }
            Ok(Event::End(_)) => drop(path.pop()),
            Ok(Event::Eof) | Err(_) if path.is_empty() && !envelope_lies_further_on => return ReplyKind::NotSoap,
            Ok(Event::Eof) | Err(_) => break ReplyKind::Content,
            Ok(_) => {}
        }
    };
    let is_whole = multipart.map_or_else(|| closes_envelope(payload.bytes), |it| it.is_closed(payload.bytes));
    // We stop reading an oversized reply ourselves; it is a message, and is rejected as one.
    if is_whole || payload.bytes.len() > MAX_MESSAGE_BYTES { kind } else { ReplyKind::CutOff }
}

/// Whether a whole reply says that the call was taken: it is empty, or an envelope with no Fault. If not, what it is.
pub fn check_receipt(payload: Payload<'_>) -> Result<(), String> {
    let text = payload.text();
    if payload.bytes.is_empty() || text.as_ref().is_ok_and(|text| text.trim().is_empty()) {
        return Ok(());
    }
    let unreadable = |problem: Problem| format!("a SOAP envelope that cannot be read: {}", problem.detail);
    match classify_reply(payload) {
        ReplyKind::Content | ReplyKind::EmptyBody => {
            let text = text.map_err(unreadable)?;
            let tree = Tree::parse(text.trim_start(), 0).map_err(unreadable)?;
            let body = tree.root().child("Body").ok_or("a SOAP envelope with no Body")?;
            if body.child("Fault").is_some() {
                return Err(ReplyKind::Fault(fault_text(&text)).describe());
            }
            Ok(())
        }
        other => Err(other.describe()),
    }
}

fn closes_envelope(bytes: &[u8]) -> bool {
    // Without its zero bytes, UTF-16 reads as ASCII.
    let tail: Vec<u8> = bytes[bytes.len().saturating_sub(8192)..].iter().copied().filter(|&byte| byte != 0).collect();
    String::from_utf8_lossy(&tail).split("</").skip(1).any(|rest| {
        rest.split_once('>').is_some_and(|(name, _)| name.trim_end().rsplit(':').next() == Some("Envelope"))
    })
}

fn fault_text(envelope: &str) -> String {
    let parts = Tree::parse(envelope.trim_start(), 0).ok().and_then(|tree| {
        let fault = tree.root().child("Body")?.child("Fault")?;
        let paths = ["faultcode", "faultstring", "Code/Value", "Reason/Text", "detail"];
        Some(paths.into_iter().filter_map(|path| fault.text_at(path)).collect::<Vec<_>>())
    });
    shorten(&parts.map_or("unreadable".to_owned(), |parts| parts.join(": ")), 400)
}
