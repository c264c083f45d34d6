//! A document that a get reply holds as a value: escaped, in CDATA, or in base64. An archive is always in base64.

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use gridpost_domain::{Code, Problem};
use quick_xml::Reader;
use quick_xml::events::Event;

use crate::outline::{is_wrapper, local_name, resolve};
use crate::packing::Packing;
use crate::{Payload, decode};

/// Enough base64 to tell a document from an id.
const SAMPLE_CHARACTERS: usize = 1024;

pub enum Embedded {
    Text(String),
    Base64(String),
    Archive(String),
}

impl Embedded {
    /// Those in the wrapper and in its children. The envelope may be cut short.
    pub fn all_in(envelope: &str, custom_wrapper: Option<&str>) -> Vec<Self> {
        let mut reader = Reader::from_str(envelope);
        let mut path: Vec<String> = Vec::new();
        let mut value = String::new();
        let mut found = Vec::new();
        loop {
            let is_inside = matches!(&path[..], [_, body, wrapper] | [_, body, wrapper, _]
                if body == "Body" && is_wrapper(wrapper, custom_wrapper));
            let rest = envelope.get(reader.buffer_position() as usize..).unwrap_or_default();
            let event = reader.read_event().unwrap_or_else(|_| {
                if is_inside {
                    value.extend(rest.strip_prefix("<![CDATA["));
                }
                Event::Eof
            });
            match &event {
                Event::Text(text) if is_inside => value.push_str(text),
                Event::CData(text) if is_inside => value.push_str(text),
                Event::GeneralRef(reference) if is_inside => value.push_str(&resolve(reference)),
                Event::Start(_) | Event::End(_) | Event::Eof => found.extend(Self::of(std::mem::take(&mut value))),
                _ => {}
            }
            match event {
                Event::Start(tag) => path.push(local_name(&tag).to_owned()),
                Event::End(_) => drop(path.pop()),
                Event::Eof => return found,
                _ => {}
            }
        }
    }

    fn of(mut value: String) -> Option<Self> {
        let markup = value.trim_start_matches(|c: char| c.is_whitespace() || c == '\u{feff}');
        if markup.starts_with('<') && markup.contains('>') {
            value.drain(..value.len() - markup.len());
            return Some(Self::Text(value));
        }
        value.retain(|c| !c.is_ascii_whitespace() && c != '=');
        if value.get(..8).and_then(|start| Packing::of(&Self::bytes_of(start).ok()?)).is_some() {
            return Some(Self::Archive(value));
        }
        let sample = leading_text(&value, SAMPLE_CHARACTERS)?;
        let is_text = !sample.contains(|c: char| c.is_control() && !c.is_whitespace());
        (is_text && sample.trim_start().starts_with('<') && sample.contains([' ', '>'])).then_some(Self::Base64(value))
    }

    pub(crate) fn bytes_of(base64: &str) -> Result<Vec<u8>, Problem> {
        let unreadable = |error| Problem::new(Code::NotWellFormed, format!("the document's base64 is broken: {error}"));
        STANDARD_NO_PAD.decode(base64).map_err(unreadable)
    }

    pub fn into_text(self) -> Result<String, Problem> {
        match self {
            Self::Text(text) => Ok(text),
            Self::Base64(text) => Ok(decode(&Self::bytes_of(&text)?, None)?.into_owned()),
            Self::Archive(_) => Err(Problem::new(Code::BadArchive, "it holds an archive, and no document")),
        }
    }

    /// For one that may be cut short.
    pub fn into_lenient_start(self) -> String {
        match self {
            Self::Text(text) => text,
            Self::Base64(text) => leading_text(&text, usize::MAX).unwrap_or_default(),
            Self::Archive(_) => String::new(),
        }
    }
}

fn leading_text(base64: &str, characters: usize) -> Option<String> {
    // Eight characters are whole bytes, and whole units of UTF-16.
    let bytes = STANDARD_NO_PAD.decode(&base64.as_bytes()[..base64.len().min(characters) / 8 * 8]).ok()?;
    Some(Payload::new(&bytes).plain_start().into_owned())
}
