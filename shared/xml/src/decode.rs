use std::borrow::Cow;

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};
use gridpost_domain::{Code, Problem, shorten};
use quick_xml::Reader;
use quick_xml::events::Event;

/// Decodes XML by its byte order mark, its declaration or the `charset` of its HTTP content type, in that order.
///
/// The declaration outranks the header because servers stamp one charset on whatever they pass along.
pub fn decode<'a>(bytes: &'a [u8], content_type: Option<&str>) -> Result<Cow<'a, str>, Problem> {
    let unreadable = |name: &str| Problem::new(Code::NotWellFormed, format!("the bytes are not valid {name}"));
    let marked = Encoding::for_bom(bytes).or(match bytes {
        [b'<', 0, ..] => Some((UTF_16LE, 0)),
        [0, b'<', ..] => Some((UTF_16BE, 0)),
        _ => None,
    });
    if let Some((encoding, mark_length)) = marked {
        let text = encoding.decode_without_bom_handling_and_without_replacement(&bytes[mark_length..]);
        return text.ok_or_else(|| unreadable(encoding.name()));
    }
    let charset = content_type.and_then(crate::charset_of);
    let (declared, charset) = (declared_encoding(bytes), charset.as_deref());
    let label = declared.as_deref().or(charset).unwrap_or("UTF-8");
    match decode_as(bytes, label)? {
        Some(text) => Ok(text),
        None => decode_as(bytes, charset.unwrap_or(label))?.ok_or_else(|| unreadable(label)),
    }
}

fn decode_as<'a>(bytes: &'a [u8], label: &str) -> Result<Option<Cow<'a, str>>, Problem> {
    // encoding_rs follows browsers, which read this label as windows-1252.
    if is_latin1(label) {
        return Ok(Some(encoding_rs::mem::decode_latin1(bytes)));
    }
    let encoding = Encoding::for_label_no_replacement(label.as_bytes())
        .ok_or_else(|| Problem::new(Code::NotWellFormed, format!("unknown encoding {:?}", shorten(label, 40))))?;
    // Real UTF-16 was recognised by its first bytes; .NET writes this label on UTF-8 text.
    let encoding = if encoding == UTF_16LE || encoding == UTF_16BE { UTF_8 } else { encoding };
    Ok(encoding.decode_without_bom_handling_and_without_replacement(bytes))
}

pub(crate) fn is_latin1(label: &str) -> bool {
    ["iso-8859-1", "latin1"].iter().any(|name| label.eq_ignore_ascii_case(name))
}

pub(crate) fn declared_encoding(bytes: &[u8]) -> Option<String> {
    let Ok(Event::Decl(declaration)) = Reader::from_reader(&bytes[..bytes.len().min(256)]).read_event() else {
        return None;
    };
    Some(declaration.encoding()?.ok()?.into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_mark_outranks_the_declaration_and_that_the_header() {
        let unmarked: Vec<u8> = "<a>é".encode_utf16().flat_map(u16::to_le_bytes).collect();
        let cases: [(&[u8], &str, &str); 7] = [
            (b"<a>\xe9", "text/xml; Charset=\"ISO-8859-1\"", "é"),
            (b"<?xml version='1.0' encoding = 'ISO-8859-1'?><a>\x80", "text/xml; charset=utf-8", "\u{80}"),
            (b"<?xml version='1.0' encoding='windows-1252'?><a>\x80", "text/xml", "€"),
            (b"<?xml version='1.0' encoding='UTF-8'?><a>\xe9", "text/xml;charset=latin1", "é"),
            (b"<?xml version='1.0' encoding='utf-16'?><a>\xc3\xa9", "", "é"),
            (b"\xef\xbb\xbf<?xml version='1.0' encoding='latin1'?><a>\xc3\xa9", "", "é"),
            (&unmarked, "text/xml; charset=utf-8", "é"),
        ];
        for (bytes, content_type, text) in cases {
            assert_eq!(decode(bytes, Some(content_type)).unwrap().split_once("<a>").unwrap().1, text, "{bytes:?}");
        }
    }
}
