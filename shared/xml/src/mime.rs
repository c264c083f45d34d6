//! MTOM: an envelope as one part of a MIME package, with its binary values as further parts.

use std::collections::HashMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use gridpost_domain::limits::{MAX_MESSAGE_BYTES, MAX_MIME_PARTS};
use gridpost_domain::{Code, Problem, shorten};
use mailparse::{MailHeaderMap, parse_content_type, parse_mail};
use percent_encoding::percent_decode_str;
use quick_xml::NsReader;
use quick_xml::events::Event;
use quick_xml::name::{Namespace, ResolveResult};

use crate::outline::local_name;
use crate::{Payload, decode};

const XOP: Namespace<'static> = Namespace("http://www.w3.org/2004/08/xop/include");
/// RFC 2046 allows 70 characters, and some servers take more.
const MAX_BOUNDARY_BYTES: usize = 200;

/// What divides a payload that is a MIME package.
pub(crate) struct Multipart {
    boundary: String,
    root_id: Option<String>,
}

pub(crate) struct Package {
    pub root: String,
    attachments: HashMap<String, Vec<u8>>,
}

impl Multipart {
    /// A package in a file has lost its HTTP header, but opens with its boundary.
    pub fn of(payload: &Payload<'_>) -> Option<Self> {
        let mut header = parse_content_type(payload.content_type.unwrap_or_default());
        let boundary = if header.mimetype.starts_with("multipart/") { header.params.remove("boundary") } else { None };
        let boundary = boundary.or_else(|| {
            let rest = payload.bytes.trim_ascii_start().strip_prefix(b"--")?;
            let end = rest.iter().take(MAX_BOUNDARY_BYTES).position(|&byte| byte == b'\n')?;
            String::from_utf8(rest[..end].trim_ascii_end().to_vec()).ok()
        })?;
        Some(Self { boundary, root_id: header.params.get("start").map(|id| bare_id(id)) })
    }

    pub fn is_closed(&self, bytes: &[u8]) -> bool {
        let tail = String::from_utf8_lossy(&bytes[bytes.len().saturating_sub(8192)..]);
        tail.contains(&format!("\n--{}--", self.boundary))
    }

    /// The envelope as it was before it was packed, and as it is signed.
    pub fn envelope(&self, bytes: &[u8]) -> Result<String, Problem> {
        if !self.is_closed(bytes) {
            return Err(malformed("it ends before its closing boundary"));
        }
        self.open(bytes)?.with_attachments()
    }

    /// The last part may be cut short.
    pub fn open(&self, bytes: &[u8]) -> Result<Package, Problem> {
        let is_boundary = |line: &&[u8]| line.starts_with(b"--") && !line.starts_with(b"-->");
        if bytes.split(|&byte| byte == b'\n').filter(is_boundary).count() > MAX_MIME_PARTS + 1 {
            return Err(Problem::new(Code::TooLarge, format!("the MIME package has more than {MAX_MIME_PARTS} parts")));
        }
        let header = format!("Content-Type: multipart/related; boundary=\"{}\"\r\n\r\n", self.boundary);
        let whole = [header.as_bytes(), bytes].concat();
        let mut root = None;
        let mut attachments = HashMap::new();
        for part in parse_mail(&whole).map_err(malformed)?.subparts {
            let id = bare_id(&part.headers.get_first_value("Content-ID").unwrap_or_default());
            let body = part.get_body_raw().map_err(malformed)?;
            if root.is_none() && self.root_id.as_ref().is_none_or(|root_id| *root_id == id) {
                root = Some(decode(&body, part.headers.get_first_value("Content-Type").as_deref())?.into_owned());
            } else {
                attachments.insert(id, body);
            }
        }
        Ok(Package { root: root.ok_or_else(|| malformed("the part with the envelope is missing"))?, attachments })
    }
}

impl Package {
    /// Each `xop:Include` becomes the base64 text that it stands for.
    pub fn with_attachments(&self) -> Result<String, Problem> {
        let mut reader = NsReader::from_str(&self.root);
        reader.config_mut().expand_empty_elements = true;
        let mut whole = String::new();
        let mut copied = 0;
        loop {
            let start = reader.buffer_position() as usize;
            let tag = match reader.read_resolved_event() {
                Ok((ResolveResult::Bound(XOP), Event::Start(tag))) if local_name(&tag) == "Include" => tag,
                // What is malformed is reported by those who read the result.
                Ok((_, Event::Eof)) | Err(_) => return Ok(whole + &self.root[copied..]),
                Ok(_) => continue,
            };
            let href = tag.try_get_attribute("href").ok().flatten().map(|it| it.value).unwrap_or_default();
            let id = percent_decode_str(href.trim_start_matches("cid:")).decode_utf8_lossy();
            let attachment = self.attachments.get(&*id).or(self.attachments.get(href.trim_start_matches("cid:")));
            let attachment = attachment.ok_or_else(|| malformed(format!("it has no part {:?}", shorten(&id, 80))))?;
            // One part may be included many times.
            if whole.len() / 4 * 3 + attachment.len() > MAX_MESSAGE_BYTES {
                return Err(Payload::too_large());
            }
            whole.push_str(&self.root[copied..start]);
            STANDARD.encode_string(attachment, &mut whole);
            reader.read_to_end(tag.name()).map_err(malformed)?;
            copied = reader.buffer_position() as usize;
        }
    }
}

fn bare_id(id: &str) -> String {
    id.trim().trim_start_matches('<').trim_end_matches('>').to_owned()
}

fn malformed(reason: impl std::fmt::Display) -> Problem {
    Problem::new(Code::NotWellFormed, format!("the MIME package cannot be read: {reason}"))
}
