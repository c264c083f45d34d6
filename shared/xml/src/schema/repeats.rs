//! Most of a large document is one small element, such as `Point`, over and over. A repeat need not go to the validator.
//!
//! If it has taken an element as one of an `unbounded` number, it would take a further one. That is valid if it has the
//! same shape as an earlier one, and each of its values fits its type. Whatever is in doubt goes to the validator.

use uppsala::dom::NodeKindTag;
use xsd_schema::types::{XmlValue, XmlValueKind};
use xsd_schema::validation::validate_simple_type;
use xsd_schema::{ElementKey, SchemaSet, TypeKey, XmlTypeCode};

use crate::tree::Element;

const MOST_ELEMENTS: usize = 32;
const MOST_SHAPES: usize = 8;

/// An element that the validator has taken, less its values. It has no attributes, and no text between its children.
#[derive(Clone)]
pub(super) struct Shape<'t> {
    name: (&'t str, &'t str),
    content: KnownContent<'t>,
    elements: usize,
}

#[derive(Clone)]
enum KnownContent<'t> {
    /// With the last text that did fit.
    Value(TypeKey, Option<&'t str>),
    Children(Vec<Shape<'t>>),
}

/// Follows the children of one element.
pub(super) struct Siblings<'s, 't> {
    set: &'s SchemaSet,
    /// Of all that went to the validator, while they are few and each has one.
    all: Option<Vec<Shape<'t>>>,
    /// The declaration of the last, and the shapes that it has had in a row.
    run: (Option<ElementKey>, Vec<Shape<'t>>),
}

impl<'s, 't> Siblings<'s, 't> {
    pub fn new(set: &'s SchemaSet) -> Self {
        Self { set, all: Some(Vec::new()), run: (None, Vec::new()) }
    }

    pub fn is_valid_repeat(&mut self, element: Element<'t>) -> bool {
        self.run.1.iter_mut().any(|shape| shape.fits(self.set, element))
    }

    /// For a child that the validator has taken.
    pub fn add(&mut self, declaration: Option<ElementKey>, shape: Option<Shape<'t>>) {
        if self.run.0 != declaration {
            self.run = (declaration, Vec::new());
        }
        let is_unbounded = declaration.is_some_and(|key| self.set.arenas.elements[key].max_occurs.is_none());
        if is_unbounded && self.run.1.len() < MOST_SHAPES {
            self.run.1.extend(shape.clone());
        }
        self.all = self.all.take().zip(shape).filter(|(all, _)| all.len() < MOST_ELEMENTS).map(|(mut all, shape)| {
            all.push(shape);
            all
        });
    }

    /// The shape of their parent.
    pub fn into_shape(self, parent: Element<'t>, declaration: ElementKey, of_type: TypeKey) -> Option<Shape<'t>> {
        if self.set.arenas.elements[declaration].fixed_value.is_some() {
            return None;
        }
        let children = self.all?;
        let elements = 1 + children.iter().map(|child| child.elements).sum::<usize>();
        let content = match of_type {
            TypeKey::Simple(_) => KnownContent::Value(of_type, None),
            TypeKey::Complex(_) if children.is_empty() => return None,
            TypeKey::Complex(_) => KnownContent::Children(children),
        };
        let shape = Shape { name: parent.expanded_name(), content, elements };
        (elements <= MOST_ELEMENTS && !parent.has_attributes()).then_some(shape)
    }
}

impl<'t> Shape<'t> {
    fn fits(&mut self, set: &SchemaSet, element: Element<'t>) -> bool {
        if element.expanded_name() != self.name || element.has_attributes() {
            return false;
        }
        let dom = &element.tree.dom;
        let tree = element.tree;
        match &mut self.content {
            KnownContent::Value(of_type, last) => {
                let text = element.only_text();
                let is_valid =
                    |text| validate_simple_type(text, *of_type, set).is_ok_and(|it| stands_alone(&it.typed_value));
                let fits = text.is_some_and(|text| Some(text) == *last || is_valid(text));
                *last = if fits { text } else { None };
                fits
            }
            KnownContent::Children(shapes) => {
                let mut shapes = shapes.iter_mut();
                let all_fit = dom.children_iter(element.id).all(|id| match dom.node_kind_tag_of(id) {
                    Some(NodeKindTag::Element) => shapes.next().is_some_and(|it| it.fits(set, Element { tree, id })),
                    Some(NodeKindTag::Text) => dom.text_content(id).is_some_and(|it| it.trim_ascii().is_empty()),
                    _ => false,
                });
                all_fit && shapes.next().is_none()
            }
        }
    }
}

/// Whether a value's validity depends on nothing else in the document.
fn stands_alone(value: &XmlValue) -> bool {
    use XmlTypeCode::{Entity, Id, IdRef, Notation, QName};
    match &value.value {
        XmlValueKind::Atomic(_) => !matches!(value.type_code, Id | IdRef | Entity | QName | Notation),
        XmlValueKind::Union(member) => stands_alone(member),
        _ => false,
    }
}
