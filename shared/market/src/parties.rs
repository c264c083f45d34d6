use std::collections::BTreeMap;

use gridpost_xml::outline::{local_name, resolve};
use gridpost_xml::soap::Addressing;
use gridpost_xml::{Embedded, Payload};
use quick_xml::Reader;
use quick_xml::events::{BytesStart, Event};

/// Deeper than any header field lies, and no path is built for what is deeper still.
const MAX_PATH_DEPTH: usize = 8;

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Party {
    pub id: Option<String>,
    pub role: Option<String>,
    pub coding_scheme: Option<String>,
}

/// What an acknowledgement needs from the original.
///
/// A rejected original may be malformed or huge, so this reads its start as far as it goes and never fails.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Parties {
    pub sender: Party,
    pub receiver: Party,
    pub series_id: Option<String>,
    pub document_id: Option<String>,
    /// These three are the document's own, beside its `mRID`.
    pub revision: Option<String>,
    pub document_type: Option<String>,
    pub created_at: Option<String>,
    /// For an answer: the revision that it is about.
    pub received_revision: Option<String>,
    pub correlation_id: Option<String>,
    pub process_type: Option<String>,
    pub addressing: Addressing,
}

impl Parties {
    pub fn read(payload: Payload<'_>) -> Self {
        let start = payload.lenient_start();
        let mut values = first_values(&start);
        if let Some(embedded) = Embedded::all_in(&start, payload.wrapper).pop() {
            values.extend(first_values(&embedded.into_lenient_start()));
        }
        let first_of = |endings: &[&str]| {
            endings.iter().find_map(|ending| {
                let matches = values.iter().filter(|(path, _)| path.ends_with(ending));
                let (_, (_, text)) = matches.min_by_key(|(path, (order, _))| (path.matches('/').count(), *order))?;
                Some(text.clone())
            })
        };
        let ids = values.iter().filter_map(|(path, (order, _))| Some((path.strip_suffix("/mRID")?, order)));
        let header = ids.min_by_key(|(path, order)| (path.matches('/').count(), **order)).map(|(path, _)| path);
        let in_header = |name: &str| Some(values.get(&format!("{}/{name}", header?))?.1.clone());
        let party = |nedu: &str, nedu_id: &str, cim: &str| Party {
            id: first_of(&[&format!("/{nedu}/{nedu_id}"), &format!("/{cim}_MarketParticipant.mRID")]),
            role: first_of(&[
                &format!("/{nedu}/ContactTypeIdentifier"),
                &format!("/{cim}_MarketParticipant.marketRole.type"),
            ]),
            coding_scheme: first_of(&[&format!("/{cim}_MarketParticipant.mRID/@codingScheme")]),
        };
        Self {
            sender: party("Source", "SenderID", "sender"),
            receiver: party("Receiver", "ReceiverID", "receiver"),
            series_id: first_of(&["_Series/mRID"]),
            document_id: first_of(&["/EDSNBusinessDocumentHeader/MessageID", "/mRID"]),
            revision: in_header("revisionNumber"),
            document_type: in_header("type"),
            created_at: in_header("createdDateTime"),
            received_revision: first_of(&[
                "/received_MarketDocument.revisionNumber",
                "/Received_MarketDocument/revisionNumber",
            ]),
            correlation_id: first_of(&["/EDSNBusinessDocumentHeader/CorrelationID"]),
            process_type: first_of(&["/EDSNBusinessDocumentHeader/ProcessTypeID"]),
            addressing: Addressing::from_lookup(|name| first_of(&[&format!("/MessageAddressing/{name}")])),
        }
    }
}

/// The first text at each path of local names, numbered in document order.
fn first_values(text: &str) -> BTreeMap<String, (usize, String)> {
    let mut reader = Reader::from_str(text);
    reader.config_mut().check_end_names = false;
    reader.config_mut().allow_dangling_amp = true;
    let mut values = BTreeMap::new();
    let mut path: Vec<String> = Vec::new();
    let mut content = String::new();
    let mut keep = |path: &[String], suffix: &str, text: &str| {
        if !text.trim().is_empty() && path.len() <= MAX_PATH_DEPTH {
            let order = values.len();
            values.entry(format!("/{}{suffix}", path.join("/"))).or_insert((order, text.trim().to_owned()));
        }
    };
    loop {
        match reader.read_event() {
            Ok(Event::Start(tag)) => {
                path.push(local_name(&tag).to_owned());
                keep(&path, "/@codingScheme", &coding_scheme(&tag).unwrap_or_default());
                content.clear();
            }
            Ok(Event::Text(text)) => content.push_str(&text),
            Ok(Event::CData(text)) => content.push_str(&text),
            Ok(Event::GeneralRef(reference)) => content.push_str(&resolve(&reference)),
            Ok(Event::End(_)) => {
                keep(&path, "", &std::mem::take(&mut content));
                path.pop();
            }
            Ok(Event::Eof) | Err(_) => return values,
            Ok(_) => {}
        }
    }
}

fn coding_scheme(tag: &BytesStart<'_>) -> Option<String> {
    Some(tag.try_get_attribute("codingScheme").ok()??.value.into_owned())
}
