//! XML laid out for a person to read.

use quick_xml::events::Event;
use quick_xml::{Reader, Writer};

/// It stops once it has more than `max_bytes`. `None` if the text is no XML.
pub fn indented(text: &str, max_bytes: usize) -> Option<String> {
    let mut reader = Reader::from_str(text.trim_start().starts_with('<').then_some(text)?);
    let mut writer = Writer::new_with_indent(Vec::new(), ' ', 2);
    while writer.get_ref().len() <= max_bytes {
        match reader.read_event().ok()? {
            Event::Eof => break,
            Event::Text(old_layout) if old_layout.contains('\n') && old_layout.trim().is_empty() => {}
            event => writer.write_event(event).ok()?,
        }
    }
    String::from_utf8(writer.into_inner()).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn elements_get_lines_of_their_own_and_text_stays_as_it_is() {
        let expected = "<a>\n  <b> x &amp; &lt; y</b>\n  <c/>\n</a>";
        assert_eq!(indented("<a><b> x &amp; &lt; y</b>\n\t\t<c/></a>", 100).unwrap(), expected);
        assert_eq!([indented("{}", 100), indented("<a></b>", 100)], [None, None]);
    }
}
