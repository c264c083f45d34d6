//! Feeds a parsed tree to the validator, so that a message is parsed only once.

use std::borrow::Cow;

use gridpost_domain::{Code, Problem};
use uppsala::dom::NodeKindTag;
use xsd_schema::namespace::NamespaceContextSnapshot;
use xsd_schema::schema::model::DerivationSet;
use xsd_schema::validation::{
    ExpectedElement, SchemaValidator, ValidationError, ValidationRuntime, ValidationSink, ValidationWarning,
};
use xsd_schema::{ElementKey, SchemaSet, TypeKey};

use super::repeats::{Shape, Siblings};
use crate::Tree;
use crate::tree::Element;

const XSI: &str = "http://www.w3.org/2001/XMLSchema-instance";
const XML_SPACE: [char; 4] = [' ', '\t', '\r', '\n'];
const MAX_EXPECTED_NAMES: usize = 8;

struct FirstError(Option<ValidationError>);

impl ValidationSink for FirstError {
    fn on_error(&mut self, error: ValidationError) {
        self.0.get_or_insert(error);
    }

    fn on_warning(&mut self, _warning: ValidationWarning) {}
}

struct ValidationWalk<'s> {
    set: &'s SchemaSet,
    runtime: ValidationRuntime<'s, FirstError>,
    /// How many starts and ends of elements have gone to the validator.
    tags: usize,
    /// The validator tells what it expects only beforehand, so a second walk asks before the tag that failed.
    ask_before: Option<usize>,
    expected: Vec<ExpectedElement>,
    skips_repeats: bool,
}

pub(super) fn validate(set: &SchemaSet, validator: &SchemaValidator<'_>, tree: &Tree<'_>) -> Result<(), Problem> {
    let start = |ask_before| ValidationWalk {
        set,
        runtime: validator.start_run(FirstError(None)),
        tags: 0,
        ask_before,
        expected: Vec::new(),
        skips_repeats: false,
    };
    // A key has to see every element. And only a whole walk rejects, since a repeat may be one that the schema needs.
    if set.arenas.identity_constraints.is_empty()
        && (ValidationWalk { skips_repeats: true, ..start(None) }).run(tree).is_ok()
    {
        return Ok(());
    }
    let mut walk = start(None);
    walk.run(tree).or_else(|_| start(Some(walk.tags)).run(tree))
}

impl ValidationWalk<'_> {
    fn run(&mut self, tree: &Tree<'_>) -> Result<(), Problem> {
        self.visit(tree.root(), &NamespaceContextSnapshot::default())?;
        if let Err(error) = self.runtime.end_validation() {
            self.runtime.sink.on_error(error);
        }
        self.stop_on_error(tree.root())
    }

    fn count_tag(&mut self) {
        self.tags += 1;
        if self.ask_before == Some(self.tags) {
            self.expected = self.runtime.get_expected_elements();
        }
    }

    fn visit<'t>(
        &mut self,
        element: Element<'t>,
        inherited: &NamespaceContextSnapshot,
    ) -> Result<(Option<ElementKey>, Option<Shape<'t>>), Problem> {
        let dom = &element.tree.dom;
        let scope = self.scope_of(element, inherited);
        let xsi = |name| dom.get_attribute_ns(element.id, XSI, name);
        self.count_tag();
        let info =
            self.runtime.validate_element(element.name(), element.xml_namespace(), xsi("type"), xsi("nil"), &scope);
        dom.for_each_attribute_full(element.id, |xml_namespace, _prefix, name, value| {
            // These are hints that we never follow, and libxml2 does not judge their form either.
            let is_hint = xml_namespace == Some(XSI) && matches!(name, "schemaLocation" | "noNamespaceSchemaLocation");
            if !is_hint {
                self.runtime.validate_attribute(name, xml_namespace.unwrap_or(""), value);
            }
        });
        self.runtime.validate_end_of_attributes_novalue();
        self.stop_on_error(element)?;

        let mut children = Siblings::new(self.set);
        for id in dom.children_iter(element.id) {
            let child = Element { tree: element.tree, id };
            match dom.node_kind_tag_of(id) {
                Some(NodeKindTag::Element) if children.is_valid_repeat(child) => {}
                Some(NodeKindTag::Element) => {
                    let (declaration, shape) = self.visit(child, &scope)?;
                    children.add(declaration, shape);
                }
                Some(NodeKindTag::Text | NodeKindTag::CData) => {
                    self.text(dom.text_content(id).unwrap_or(""), info.schema_type);
                    self.stop_on_error(element)?;
                }
                _ => {}
            }
        }
        self.count_tag();
        self.runtime.validate_end_element_novalue();
        self.stop_on_error(element)?;
        let declared = if self.skips_repeats { info.element_decl.zip(info.schema_type) } else { None };
        Ok((info.element_decl, declared.and_then(|(key, of_type)| children.into_shape(element, key, of_type))))
    }

    fn text(&mut self, text: &str, schema_type: Option<TypeKey>) {
        if text.trim_ascii().is_empty() {
            self.runtime.validate_whitespace(text);
        } else if text.contains(XML_SPACE) && schema_type.is_some_and(|key| self.is_base64(key)) {
            // XSD allows line-wrapped base64; the validator does not.
            self.runtime.validate_text(&text.replace(XML_SPACE, ""));
        } else {
            self.runtime.validate_text(text);
        }
    }

    fn is_base64(&self, schema_type: TypeKey) -> bool {
        let base64 = TypeKey::Simple(self.set.builtin_types().base64_binary);
        self.set.is_type_derived_from(schema_type, base64, DerivationSet::empty())
    }

    fn scope_of<'n>(
        &self,
        element: Element<'_>,
        inherited: &'n NamespaceContextSnapshot,
    ) -> Cow<'n, NamespaceContextSnapshot> {
        let mut scope = Cow::Borrowed(inherited);
        element.tree.dom.for_each_ns_decl(element.id, |prefix, uri| {
            let names = &self.set.name_table;
            let scope = scope.to_mut();
            if prefix.is_empty() {
                scope.default_ns = (!uri.is_empty()).then(|| names.add(uri));
            } else {
                let prefix = names.add(prefix);
                scope.bindings.retain(|(bound, _)| *bound != prefix);
                scope.bindings.push((prefix, names.add(uri)));
            }
        });
        scope
    }

    fn stop_on_error(&mut self, element: Element<'_>) -> Result<(), Problem> {
        let Some(error) = self.runtime.sink.0.take() else { return Ok(()) };
        let mut detail = format!("line {}, element {}: {}", element.line(), element.name(), error.message);
        if error.constraint.starts_with("cvc-complex-type.2.4") && !self.expected.is_empty() {
            let place = if error.message.contains("incomplete") { "before its end" } else { "in its place" };
            let line = element.line();
            let name = element.name();
            let expected = self.expected_names(element);
            detail = format!("line {line}, element {name}: expected {expected} {place}");
        }
        Err(Problem::new(Code::SchemaInvalid, detail))
    }

    /// With their XML namespace where that differs from the one of the element at fault.
    fn expected_names(&self, element: Element<'_>) -> String {
        let mut names: Vec<String> = Vec::new();
        for expected in &self.expected {
            let local = self.set.name_table.resolve(expected.local_name);
            let name = match expected.namespace.map_or("", |uri| self.set.name_table.resolve_ref(uri)) {
                uri if uri == element.xml_namespace() => local,
                "" => format!("{local} (in no XML namespace)"),
                uri => format!("{{{uri}}}{local}"),
            };
            if !names.contains(&name) {
                names.push(name);
            }
        }
        let more = if names.len() > MAX_EXPECTED_NAMES { " or others" } else { "" };
        names.truncate(MAX_EXPECTED_NAMES);
        format!("{}{more}", names.join(" or "))
    }
}
