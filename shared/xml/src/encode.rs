//! Makes a text's bytes match the encoding that is claimed for them.

use std::borrow::Cow;

use encoding_rs::{Encoding, UTF_16BE, UTF_16LE};
use gridpost_domain::shorten;

use crate::decode::declared_encoding;
use crate::{Document, Payload};

/// An error names the encoding that lacks one of its characters, or is not known.
pub fn encode_text<'a>(text: &'a str, label: &str) -> Result<Cow<'a, [u8]>, String> {
    let Encoded { bytes, has_references } = encode(text, label)?;
    if has_references {
        return Err(format!("the body has a character that {label} lacks"));
    }
    Ok(bytes)
}

/// In the `charset`, or else in the encoding that it declares. The declaration then names the one that was used.
pub fn encode_xml<'a>(text: &'a str, charset: Option<&str>) -> Result<Cow<'a, [u8]>, String> {
    let declared = declared_encoding(text.as_bytes());
    let label = charset.or(declared.as_deref()).unwrap_or("UTF-8");
    if label.eq_ignore_ascii_case("UTF-8") && declared.as_deref().is_none_or(|it| it.eq_ignore_ascii_case("UTF-8")) {
        return Ok(text.as_bytes().into());
    }
    let content =
        text.strip_prefix("<?xml ").and_then(|rest| rest.split_once("?>")).map_or(text, |(_, content)| content);
    let file = if declared.as_deref().is_some_and(|declared| declared.eq_ignore_ascii_case(label)) {
        Cow::Borrowed(text)
    } else {
        format!("<?xml version=\"1.0\" encoding=\"{label}\"?>{content}").into()
    };
    let Encoded { bytes, has_references } = encode(&file, label)?;
    // A character reference is none within CDATA or a name.
    if has_references && fingerprint_of(&bytes) != fingerprint_of(content.as_bytes()) {
        return Err(format!("the body has a character that {label} lacks, in CDATA or in a name"));
    }
    Ok(bytes.into_owned().into())
}

struct Encoded<'a> {
    bytes: Cow<'a, [u8]>,
    /// Some character had to be written as a reference, such as `&#8364;`.
    has_references: bool,
}

fn encode<'a>(text: &'a str, label: &str) -> Result<Encoded<'a>, String> {
    // encoding_rs follows browsers, which write windows-1252 under these labels, and never write UTF-16.
    let is_ascii = ["us-ascii", "ascii"].iter().any(|name| label.eq_ignore_ascii_case(name));
    if is_ascii || is_latin1(label) {
        let mut bytes = Vec::with_capacity(text.len());
        let mut has_references = false;
        for character in text.chars() {
            match u8::try_from(character) {
                Ok(byte) if byte.is_ascii() || !is_ascii => bytes.push(byte),
                _ => {
                    bytes.extend(format!("&#{};", u32::from(character)).bytes());
                    has_references = true;
                }
            }
        }
        return Ok(Encoded { bytes: bytes.into(), has_references });
    }
    let encoding = Encoding::for_label_no_replacement(label.as_bytes());
    let encoding = encoding.ok_or_else(|| format!("{:?} is not an encoding that is known", shorten(label, 40)))?;
    if encoding == UTF_16LE || encoding == UTF_16BE {
        let in_order = if encoding == UTF_16LE { u16::to_le_bytes } else { u16::to_be_bytes };
        let units = "\u{feff}".encode_utf16().chain(text.encode_utf16());
        return Ok(Encoded { bytes: units.flat_map(in_order).collect(), has_references: false });
    }
    let (bytes, _, has_references) = encoding.encode(text);
    Ok(Encoded { bytes, has_references })
}

fn fingerprint_of(bytes: &[u8]) -> Option<String> {
    Some(Document::extract(Payload::new(bytes)).ok()?.parse().ok()?.fingerprint())
}

fn is_latin1(label: &str) -> bool {
    ["iso-8859-1", "latin1"].iter().any(|name| label.eq_ignore_ascii_case(name))
}
