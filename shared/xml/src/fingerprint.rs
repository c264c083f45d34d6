//! What makes two documents the same, however each was written out.

use sha2::{Digest, Sha256};

use crate::Tree;
use crate::tree::Element;

impl Tree<'_> {
    /// Prefixes, indentation, comments and the order of attributes do not count. It is stored, so it may never change.
    pub fn fingerprint(&self) -> String {
        let mut hasher = Sha256::new();
        add_element(self.root(), &mut hasher);
        format!("{:x}", hasher.finalize())
    }
}

fn add(kind: u8, text: &str, hasher: &mut Sha256) {
    hasher.update([kind]);
    hasher.update(text.as_bytes());
    // No XML text holds this byte.
    hasher.update([0]);
}

fn add_element(element: Element<'_>, hasher: &mut Sha256) {
    let dom = &element.tree.dom;
    if element.parent().is_none_or(|parent| parent.xml_namespace() != element.xml_namespace()) {
        add(b'{', element.xml_namespace(), hasher);
    }
    add(b'<', element.name(), hasher);
    let mut attributes = Vec::new();
    dom.for_each_attribute_full(element.id, |uri, _, name, value| attributes.push([uri.unwrap_or(""), name, value]));
    attributes.sort();
    for text in attributes.into_iter().flatten() {
        add(b'@', text, hasher);
    }

    let mut text = String::new();
    let mut is_leaf = true;
    for id in dom.children_iter(element.id) {
        let child = Element { id, ..element };
        if child.name().is_empty() {
            text.push_str(dom.text_content(id).unwrap_or_default());
        } else {
            add(b'"', std::mem::take(&mut text).trim(), hasher);
            add_element(child, hasher);
            is_leaf = false;
        }
    }
    add(b'>', if is_leaf { &text } else { text.trim() }, hasher);
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of(text: &str) -> String {
        Tree::parse(text, 0).unwrap().fingerprint()
    }

    #[test]
    fn only_what_a_document_says_counts() {
        let plain = of(r#"<a xmlns="u" x="1" y="2"><b>1&amp;</b><c/></a>"#);
        assert_eq!(of("<p:a y='2' x='1' xmlns:p='u'>\n <p:b>1<!-- -->&#38;</p:b>\r\n <c xmlns='u'></c></p:a>"), plain);
        for other in [
            r#"<a xmlns="v" x="1" y="2"><b>1&amp;</b><c/></a>"#,
            r#"<a xmlns="u" x="2" y="1"><b>1&amp;</b><c/></a>"#,
            r#"<a xmlns="u" x="1" y="2"><b>1</b>&amp;<c/></a>"#,
            r#"<a xmlns="u" x="1" y="2"><b>1&amp;<c/></b></a>"#,
            r#"<a xmlns="u" x="1" y="2"><b>1&amp;</b><c xmlns=""/></a>"#,
        ] {
            assert_ne!(of(other), plain, "{other}");
        }
    }
}
