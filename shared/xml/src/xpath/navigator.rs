//! Shows the engine a parsed tree, and counts each of its moves.

use std::borrow::Cow;
use std::cell::Cell;
use std::cmp::Ordering;

use uppsala::NodeId;
use uppsala::dom::NodeKindTag;
use xsd_schema::SimpleTypeKey;
use xsd_schema::namespace::XML_NAMESPACE;
use xsd_schema::xpath::{DomNavigator, DomNodeType, NamespaceAxisScope, TypedValue, XmlNodeOrder};

/// What it costs to read a value, beside its length. The engine copies each one that it compares.
const STEPS_TO_READ: usize = 8;
const BYTES_PER_STEP: usize = 32;

/// A node of XPath's model. The parser numbers its nodes as it meets them, so these sort in document order.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Position {
    node: u32,
    part: Part,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Part {
    Whole,
    Namespace(u16),
    Attribute(u16),
}

impl Position {
    pub fn of(node: NodeId) -> Self {
        Self { node: node.index() as u32, part: Part::Whole }
    }

    pub fn is_whole_node(self) -> bool {
        self.part == Part::Whole
    }

    /// For an attribute, its element.
    pub fn node_id(self) -> NodeId {
        NodeId::new(self.node as usize)
    }

    pub fn text(self, dom: &uppsala::Document<'_>) -> String {
        Walk::new(dom, usize::MAX, usize::MAX).start(self).value()
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Excess {
    Steps,
    Nodes,
}

/// One evaluation. Past a limit every move fails, so that the engine soon ends, with an answer that means nothing.
pub(super) struct Walk<'t> {
    dom: &'t uppsala::Document<'t>,
    pub steps_left: Cell<usize>,
    /// How many more nodes the engine may hold at once.
    room: Cell<usize>,
    pub excess: Cell<Option<Excess>>,
}

impl<'t> Walk<'t> {
    pub fn new(dom: &'t uppsala::Document<'t>, steps: usize, nodes: usize) -> Self {
        Self { dom, steps_left: Cell::new(steps), room: Cell::new(nodes), excess: Cell::new(None) }
    }

    pub fn start(&self, at: Position) -> Navigator<'_> {
        match self.room.get() {
            0 => self.excess.set(self.excess.get().or(Some(Excess::Nodes))),
            room => self.room.set(room - 1),
        }
        Navigator { walk: self, at }
    }

    /// Returns whether the evaluation may go on.
    pub fn spend(&self, steps: usize) -> bool {
        match self.steps_left.get().checked_sub(steps) {
            Some(left) => self.steps_left.set(left),
            None => self.excess.set(self.excess.get().or(Some(Excess::Steps))),
        }
        self.excess.get().is_none()
    }

    pub fn spend_on_text(&self, text: &str) -> bool {
        self.spend(STEPS_TO_READ + text.len() / BYTES_PER_STEP)
    }
}

pub(super) struct Navigator<'w> {
    walk: &'w Walk<'w>,
    pub at: Position,
}

impl Clone for Navigator<'_> {
    fn clone(&self) -> Self {
        self.walk.spend(1);
        self.walk.start(self.at)
    }
}

impl Drop for Navigator<'_> {
    fn drop(&mut self) {
        self.walk.room.set(self.walk.room.get().saturating_add(1));
    }
}

#[derive(Default)]
struct NodeName<'w> {
    uri: &'w str,
    prefix: &'w str,
    local: &'w str,
    /// Of an attribute or a namespace node.
    value: &'w str,
}

impl<'w> Navigator<'w> {
    fn node(&self) -> NodeId {
        self.at.node_id()
    }

    fn go(&mut self, neighbour: impl Fn(&uppsala::Document<'w>, NodeId) -> Option<NodeId>) -> bool {
        let next = (self.walk.spend(1) && self.at.part == Part::Whole).then(|| neighbour(self.walk.dom, self.node()));
        next.flatten().map(|node| self.at = Position::of(node)).is_some()
    }

    fn go_to_part(&mut self, part: Part) -> bool {
        let is_there = self.walk.spend(1) && self.named(part).is_some();
        if is_there {
            self.at.part = part;
        }
        is_there
    }

    fn is_element(&self) -> bool {
        self.node_type() == DomNodeType::Element
    }

    fn named(&self, part: Part) -> Option<NodeName<'w>> {
        let dom = self.walk.dom;
        let node = self.node();
        match part {
            Part::Whole => match dom.element_qname_parts(node) {
                Some((uri, prefix, local)) => {
                    Some(NodeName { uri: uri.unwrap_or(""), prefix: prefix.unwrap_or(""), local, value: "" })
                }
                None => dom.pi_parts(node).map(|(local, _)| NodeName { local, ..NodeName::default() }),
            },
            Part::Attribute(index) => {
                let mut found = None;
                let mut count = 0;
                dom.for_each_attribute_full(node, |uri, prefix, local, value| {
                    if count == usize::from(index) {
                        found = Some(NodeName { uri: uri.unwrap_or(""), prefix: prefix.unwrap_or(""), local, value });
                    }
                    count += 1;
                });
                self.walk.spend(count / 4);
                found
            }
            Part::Namespace(index) => {
                let (local, value) = self.declarations().into_iter().nth(index.into())?;
                Some(NodeName { local, value, ..NodeName::default() })
            }
        }
    }

    /// Those in scope, by prefix.
    fn declarations(&self) -> std::collections::BTreeMap<&'w str, &'w str> {
        let dom = self.walk.dom;
        let mut in_scope = std::collections::BTreeMap::from([("xml", XML_NAMESPACE)]);
        for element in std::iter::successors(Some(self.node()), |node| dom.parent(*node)) {
            self.walk.spend(1);
            dom.for_each_ns_decl(element, |prefix, uri| {
                self.walk.spend(STEPS_TO_READ);
                in_scope.entry(prefix).or_insert(uri);
            });
        }
        in_scope.retain(|_, uri| !uri.is_empty());
        in_scope
    }

    fn own_name(&self) -> NodeName<'w> {
        self.named(self.at.part).unwrap_or_default()
    }

    fn text_within(&self) -> Cow<'w, str> {
        let dom = self.walk.dom;
        let node = self.node();
        let only_child = dom.first_child(node).filter(|child| dom.next_sibling(*child).is_none());
        if let Some(text) = only_child.and_then(|child| dom.text_content(child)) {
            return text.into();
        }
        let below = dom.descendants(node);
        self.walk.spend(below.len());
        below.into_iter().filter_map(|node| dom.text_content(node)).collect()
    }
}

impl DomNavigator for Navigator<'_> {
    fn is_same_position(&self, other: &Self) -> bool {
        self.at == other.at
    }

    fn compare_position(&self, other: &Self) -> XmlNodeOrder {
        match self.at.cmp(&other.at) {
            Ordering::Less => XmlNodeOrder::Before,
            Ordering::Equal => XmlNodeOrder::Same,
            Ordering::Greater => XmlNodeOrder::After,
        }
    }

    fn move_to(&mut self, other: &Self) -> bool {
        self.at = other.at;
        true
    }

    fn move_to_root(&mut self) {
        self.at = Position::of(self.walk.dom.root());
    }

    fn move_to_parent(&mut self) -> bool {
        std::mem::replace(&mut self.at.part, Part::Whole) != Part::Whole || self.go(uppsala::Document::parent)
    }

    fn move_to_first_child(&mut self) -> bool {
        self.go(uppsala::Document::first_child)
    }

    fn move_to_next_sibling(&mut self) -> bool {
        self.go(uppsala::Document::next_sibling)
    }

    fn move_to_prev_sibling(&mut self) -> bool {
        self.go(uppsala::Document::previous_sibling)
    }

    fn move_to_first_attribute(&mut self) -> bool {
        self.is_element() && self.go_to_part(Part::Attribute(0))
    }

    fn move_to_next_attribute(&mut self) -> bool {
        let Part::Attribute(index) = self.at.part else { return false };
        self.go_to_part(Part::Attribute(index + 1))
    }

    fn move_to_first_namespace(&mut self, _scope: NamespaceAxisScope) -> bool {
        self.is_element() && self.go_to_part(Part::Namespace(0))
    }

    fn move_to_next_namespace(&mut self, _scope: NamespaceAxisScope) -> bool {
        let Part::Namespace(index) = self.at.part else { return false };
        self.go_to_part(Part::Namespace(index + 1))
    }

    /// The engine's axes and the functions of XPath 1.0 never ask for this.
    fn move_to_following(&mut self, _kind: DomNodeType, _end: Option<&Self>) -> bool {
        false
    }

    fn node_type(&self) -> DomNodeType {
        match (self.at.part, self.walk.dom.node_kind_tag_of(self.node())) {
            (Part::Namespace(_), _) => DomNodeType::Namespace,
            (Part::Attribute(_), _) | (_, Some(NodeKindTag::Attribute)) => DomNodeType::Attribute,
            (_, Some(NodeKindTag::Element)) => DomNodeType::Element,
            (_, Some(NodeKindTag::Text | NodeKindTag::CData)) => DomNodeType::Text,
            (_, Some(NodeKindTag::Comment)) => DomNodeType::Comment,
            (_, Some(NodeKindTag::ProcessingInstruction)) => DomNodeType::ProcessingInstruction,
            (_, Some(NodeKindTag::Document) | None) => DomNodeType::Root,
        }
    }

    fn local_name(&self) -> &str {
        self.own_name().local
    }

    /// Without its prefix, which only `name()` wants, and gets from a hook.
    fn name(&self) -> &str {
        self.local_name()
    }

    fn namespace_uri(&self) -> &str {
        self.own_name().uri
    }

    fn prefix(&self) -> &str {
        self.own_name().prefix
    }

    fn value(&self) -> String {
        self.value_ref().into_owned()
    }

    fn value_ref(&self) -> Cow<'_, str> {
        let dom = self.walk.dom;
        let node = self.node();
        let text = match self.node_type() {
            _ if !self.walk.spend(0) => "".into(),
            DomNodeType::Root | DomNodeType::Element => self.text_within(),
            DomNodeType::Attribute | DomNodeType::Namespace => self.own_name().value.into(),
            DomNodeType::Comment => dom.comment_text(node).unwrap_or("").into(),
            DomNodeType::ProcessingInstruction => dom.pi_parts(node).and_then(|(_, data)| data).unwrap_or("").into(),
            _ => dom.text_content(node).unwrap_or("").into(),
        };
        self.walk.spend_on_text(&text);
        text
    }

    fn base_uri(&self) -> &str {
        ""
    }

    fn schema_type(&self) -> Option<SimpleTypeKey> {
        None
    }

    /// An absent value is an error to the engine, and so ends a comparison of two large node sets.
    fn typed_value(&self) -> TypedValue {
        if self.walk.spend(0) { TypedValue::Untyped } else { TypedValue::Absent }
    }
}
