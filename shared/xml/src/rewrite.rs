//! Changes the texts of a document, and leaves all its other bytes as they are.

use crate::{Tree, escape};

/// `change` gets the local name and the text of each element that has no children. `None` if it is not well-formed.
pub fn rewrite_texts(xml: &str, change: impl Fn(&str, &str) -> Option<String>) -> Option<String> {
    let tree = Tree::parse(xml, 0).ok()?;
    let source = tree.dom.input_text();
    let mut rewritten = String::with_capacity(source.len());
    let mut copied = 0;
    for leaf in tree.root().descendants().into_iter().filter(|element| element.children().next().is_none()) {
        let Some(content) = tree.dom.first_child(leaf.id).and_then(|first| tree.dom.node_range(first)) else {
            continue;
        };
        let text = leaf.text();
        if let Some(new) = change(leaf.name(), &text).filter(|new| *new != text) {
            rewritten.extend([&source[copied..content.start], &escape(&new)]);
            copied = source[..leaf.range().end].rfind('<')?;
        }
    }
    Some(rewritten + &source[copied..])
}
