use quick_xml::Writer;
use quick_xml::events::{BytesEnd, BytesStart, BytesText, Event};

use crate::escape::escape;

/// Writes an element whose content is what `content` adds.
pub fn root(name: &str, xml_namespace: &str, content: impl FnOnce(&mut Elements)) -> String {
    let mut elements = Elements(Writer::new(Vec::new()));
    elements.with_attribute(name, Some(("xmlns", xml_namespace)), content);
    String::from_utf8(elements.0.into_inner()).expect("only text was written")
}

pub struct Elements(Writer<Vec<u8>>);

impl Elements {
    /// Left out if there is no text.
    pub fn leaf<'t>(&mut self, name: &str, text: impl Into<Option<&'t str>>) {
        if let Some(text) = text.into() {
            self.parent(name, |leaf| leaf.text(text));
        }
    }

    pub fn parent(&mut self, name: &str, content: impl FnOnce(&mut Self)) {
        self.with_attribute(name, None, content);
    }

    pub fn with_attribute(&mut self, name: &str, attribute: Option<(&str, &str)>, content: impl FnOnce(&mut Self)) {
        self.write(Event::Start(BytesStart::new(name).with_attributes(attribute)));
        content(self);
        self.write(Event::End(BytesEnd::new(name)));
    }

    /// quick-xml's own escaping lets through the control characters that XML forbids.
    pub fn text(&mut self, text: &str) {
        self.write(Event::Text(BytesText::from_escaped(escape(text))));
    }

    fn write(&mut self, event: Event<'_>) {
        self.0.write_event(event).expect("a Vec takes every write");
    }
}
