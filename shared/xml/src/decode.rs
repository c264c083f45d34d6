use std::borrow::Cow;

use encoding_rs::{Encoding, UTF_8};
use gridpost_domain::{Code, Problem, shorten};
use quick_xml::Reader;
use quick_xml::events::Event;

/// Decodes XML by its byte order mark, its declaration or the `charset` of its HTTP content type, in that order.
///
/// The declaration outranks the header because servers stamp one charset on whatever they pass along.
pub fn decode<'a>(bytes: &'a [u8], content_type: Option<&str>) -> Result<Cow<'a, str>, Problem> {
    let declared = declared_encoding(bytes);
    let label = declared.clone().or_else(|| content_type.and_then(charset_of));
    let encoding = match &label {
        // A declaration that could be read is not in UTF-16, whatever .NET has written into it.
        Some(label) if declared.is_some() => encoding_named(label)?.output_encoding(),
        Some(label) => encoding_named(label)?,
        None => UTF_8,
    };
    let (text, used, is_malformed) = encoding.decode(bytes);
    if is_malformed {
        let detail = match label {
            Some(label) => format!("the bytes are not valid {}, though they are labelled {label:?}", used.name()),
            None => format!(
                "the bytes are not valid {}, and no byte order mark or label names another encoding",
                used.name()
            ),
        };
        return Err(Problem::new(Code::NotWellFormed, detail));
    }
    Ok(text)
}

fn encoding_named(label: &str) -> Result<&'static Encoding, Problem> {
    Encoding::for_label_no_replacement(label.as_bytes())
        .ok_or_else(|| Problem::new(Code::NotWellFormed, format!("unknown encoding {:?}", shorten(label, 40))))
}

pub(crate) fn declared_encoding(bytes: &[u8]) -> Option<String> {
    let Ok(Event::Decl(declaration)) = Reader::from_reader(&bytes[..bytes.len().min(256)]).read_event() else {
        return None;
    };
    Some(declaration.encoding()?.ok()?.into_owned())
}

pub fn charset_of(content_type: &str) -> Option<String> {
    mailparse::parse_content_type(content_type).params.remove("charset")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_mark_outranks_the_declaration_and_that_the_header() {
        let unmarked: Vec<u8> = "<a>é".encode_utf16().flat_map(u16::to_le_bytes).collect();
        let cases: [(&[u8], &str, &str); 6] = [
            (b"<a>\xe9", "text/xml; Charset=\"ISO-8859-1\"", "é"),
            (b"<?xml version='1.0' encoding = 'ISO-8859-1'?><a>\x80", "text/xml; charset=utf-8", "€"),
            (b"<?xml version='1.0' encoding='windows-1252'?><a>\x80", "text/xml", "€"),
            (b"<?xml version='1.0' encoding='utf-16'?><a>\xc3\xa9", "", "é"),
            (b"\xef\xbb\xbf<?xml version='1.0' encoding='latin1'?><a>\xc3\xa9", "", "é"),
            (&unmarked, "text/xml; charset=utf-16le", "é"),
        ];
        for (bytes, content_type, text) in cases {
            assert_eq!(decode(bytes, Some(content_type)).unwrap().split_once("<a>").unwrap().1, text, "{bytes:?}");
        }
    }

    #[test]
    fn a_false_label_is_named() {
        let problem = decode(b"<?xml version='1.0' encoding='UTF-8'?><a>\xe9", Some("text/xml;charset=latin1"));
        assert_eq!(problem.unwrap_err().detail, "the bytes are not valid UTF-8, though they are labelled \"UTF-8\"");
    }

    #[test]
    fn a_missing_label_is_named() {
        let utf16 = |text: &str, order: fn(u16) -> [u8; 2]| Vec::from_iter(text.encode_utf16().flat_map(order));
        for bytes in [b"<a>\xe9</a>".to_vec(), utf16("<a></a>", u16::to_le_bytes), utf16("<a></a>", u16::to_be_bytes)] {
            let Err(problem) = crate::Document::extract(crate::Payload::new(&bytes)) else {
                panic!("{bytes:?} was read")
            };
            assert!(problem.detail.contains("no byte order mark"), "{problem}");
        }
    }
}
