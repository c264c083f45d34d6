//! Says what an assertion found.

use gridpost_xml::{Element, Position, Tree};

use super::checks::shown;

const SHOWN_CHILDREN: usize = 3;

/// It quotes nothing deeper than the node's own children, which in a bundle may be another owner's.
pub(super) fn found(tree: &Tree<'_>, node: Position, assertion: Option<&String>) -> String {
    let element = Element { tree, id: node.node_id() };
    let is_leaf = |it: &Element<'_>| it.children().next().is_none();
    let subject = match element.name() {
        _ if element.id == tree.dom.root() => "the document".to_owned(),
        name if name.is_empty() || !node.is_whole_node() => format!("`{}`", shown(node.text(&tree.dom).trim())),
        name if is_leaf(&element) => format!("{name} `{}`", shown(&element.text())),
        name => {
            let leaves = element.children().filter(is_leaf).take(SHOWN_CHILDREN);
            let facts = Vec::from_iter(leaves.map(|it| format!("{} {}", it.name(), shown(&it.text()))));
            if facts.is_empty() { name.to_owned() } else { format!("{name} with {}", facts.join(", ")) }
        }
    };
    assertion.map_or(subject.clone(), |assertion| format!("{subject} breaks `{assertion}`"))
}
