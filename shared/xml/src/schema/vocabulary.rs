//! Which element may hold which, by a schema, whatever their order and number.

use std::collections::{BTreeSet, HashMap};

use gridpost_domain::ElementName;
use xsd_schema::compiler::{ContentModelMatcher, NfaTerm, build_substitution_group_map, compile_content_model_matcher};
use xsd_schema::namespace::XSI_NAMESPACE;
use xsd_schema::schema::model::DerivationSet;
use xsd_schema::{ComplexTypeKey, ElementKey, NameId, SchemaSet, SimpleTypeKey, TypeKey};

/// An element's XML namespace, its local name, and its type.
type Declaration = (Option<NameId>, NameId, Option<TypeKey>);

#[derive(Debug, Clone)]
pub struct Vocabulary {
    pub(crate) elements: Vec<DeclaredElement>,
    /// The context nodes of the expressions that it is for.
    pub(crate) starts: Vec<usize>,
}

#[derive(Debug, Clone)]
pub(crate) struct DeclaredElement {
    pub name: ElementName,
    pub children: BTreeSet<usize>,
    pub has_other_children: bool,
    pub attributes: BTreeSet<ElementName>,
    pub has_other_attributes: bool,
    /// Its text is a date or a time, and so no number.
    pub is_time: bool,
    /// All that its text can be, if the schema lists that.
    pub values: Option<BTreeSet<String>>,
}

impl Vocabulary {
    /// The document node stands among the elements, with the root as its one child.
    pub(crate) const DOCUMENT: usize = 0;

    pub(super) fn read(set: &SchemaSet, root: ElementKey) -> Self {
        let mut reader =
            Reader { set, elements: vec![DeclaredElement::named(ElementName::from_braces(""))], seen: HashMap::new() };
        let mut unread = Vec::new();
        let root = reader.global(root).map(|root| reader.index_of(root, &mut unread));
        reader.elements[Self::DOCUMENT].children.extend(root);
        let substitutes = build_substitution_group_map(set);
        while let Some((index, declared)) = unread.pop() {
            for term in reader.read_type(index, declared) {
                let NfaTerm::Element { name, namespace, element_key, resolved_type } = term else {
                    reader.elements[index].has_other_children = true;
                    continue;
                };
                let own_type = resolved_type.or_else(|| set.arenas.elements.get(element_key?)?.resolved_type);
                let others = element_key.and_then(|head| substitutes.get(&head)).into_iter().flatten();
                let others =
                    others.filter_map(|(name, namespace)| reader.global(set.lookup_element(*namespace, *name)?));
                for child in others.chain([(namespace, name, own_type)]).collect::<Vec<_>>() {
                    let child = reader.index_of(child, &mut unread);
                    reader.elements[index].children.insert(child);
                }
            }
        }
        Self { elements: reader.elements, starts: vec![Self::DOCUMENT] }
    }

    /// For expressions that may start at any node.
    pub fn from_anywhere(self) -> Self {
        Self { starts: (0..self.elements.len()).collect(), ..self }
    }

    /// The local names of what a `Point` of a time series may hold, if the schema tells.
    pub fn within_points(&self) -> Option<BTreeSet<&str>> {
        let points: Vec<&DeclaredElement> =
            self.elements.iter().filter(|element| element.name.local == "Point").collect();
        let children = points.iter().flat_map(|point| &point.children);
        let is_known = !points.is_empty() && !points.iter().any(|point| point.has_other_children);
        is_known.then(|| children.map(|child| self.elements[*child].name.local.as_str()).collect())
    }

    /// For expressions that start at a time series, which is what holds the periods that hold the points.
    pub fn from_series(self) -> Self {
        let holds =
            |index: usize, wanted: &dyn Fn(usize) -> bool| self.elements[index].children.iter().any(|it| wanted(*it));
        let is_list = |index: usize| self.elements[index].name.local.ends_with("List");
        let lists = |index: usize, wanted: &dyn Fn(usize) -> bool| {
            !is_list(index) && holds(index, &|child| wanted(child) || is_list(child) && holds(child, wanted))
        };
        let is_period = |index: usize| lists(index, &|child| self.elements[child].name.local == "Point");
        let series: Vec<usize> = (0..self.elements.len()).filter(|index| lists(*index, &is_period)).collect();
        Self { starts: series, ..self }
    }
}

impl DeclaredElement {
    fn named(name: ElementName) -> Self {
        let xsi = |local: &str| ElementName { xml_namespace: XSI_NAMESPACE.to_owned(), local: local.to_owned() };
        let attributes = ["type", "nil", "schemaLocation", "noNamespaceSchemaLocation"].map(xsi).into();
        Self {
            name,
            children: BTreeSet::new(),
            has_other_children: false,
            attributes,
            has_other_attributes: false,
            is_time: false,
            values: None,
        }
    }
}

struct Reader<'s> {
    set: &'s SchemaSet,
    elements: Vec<DeclaredElement>,
    seen: HashMap<Declaration, usize>,
}

impl Reader<'_> {
    fn global(&self, key: ElementKey) -> Option<Declaration> {
        let element = self.set.arenas.elements.get(key)?;
        Some((element.target_namespace, element.name?, element.resolved_type))
    }

    fn name(&self, xml_namespace: Option<NameId>, local: NameId) -> ElementName {
        let text = |id: NameId| self.set.name_table.resolve(id);
        ElementName { xml_namespace: xml_namespace.map(text).unwrap_or_default(), local: text(local) }
    }

    fn index_of(&mut self, declaration: Declaration, unread: &mut Vec<(usize, Option<TypeKey>)>) -> usize {
        let (xml_namespace, local, own_type) = declaration;
        let index = *self.seen.entry(declaration).or_insert(self.elements.len());
        if index == self.elements.len() {
            self.elements.push(DeclaredElement::named(self.name(xml_namespace, local)));
            unread.push((index, own_type));
        }
        index
    }

    /// Notes the element's attributes, and returns what it may hold. `xsi:type` may give it any derived type.
    fn read_type(&mut self, index: usize, declared: Option<TypeKey>) -> Vec<NfaTerm> {
        let set = self.set;
        let any_type = TypeKey::Complex(set.builtin_types().any_type);
        let Some(declared) = declared.filter(|declared| *declared != any_type) else {
            self.elements[index].has_other_children = true;
            self.elements[index].has_other_attributes = true;
            return Vec::new();
        };
        self.read_text(index, declared);
        let mut terms = Vec::new();
        for (key, definition) in &set.arenas.complex_types {
            let own = TypeKey::Complex(key);
            if own != declared && !set.is_type_derived_from(own, declared, DerivationSet::empty()) {
                continue;
            }
            self.read_attributes(index, key);
            match compile_content_model_matcher(set, definition) {
                Ok(ContentModelMatcher::Nfa(table)) => terms.extend(table.states.into_iter().filter_map(|it| it.term)),
                Ok(ContentModelMatcher::AllGroup(all)) => terms.extend(all.particles.into_iter().map(|it| it.term)),
                _ => self.elements[index].has_other_children = true,
            }
        }
        terms
    }

    fn read_text(&mut self, index: usize, declared: TypeKey) {
        let set = self.set;
        let builtin = self.set.builtin_types();
        let element = &mut self.elements[index];
        let is_a = |base: SimpleTypeKey| {
            declared == TypeKey::Simple(base)
                || set.is_type_derived_from(declared, TypeKey::Simple(base), DerivationSet::empty())
        };
        // IEC 62325 spells the bounds of a period as text with a pattern.
        let is_bound = ["start", "end"].contains(&element.name.local.as_str()) && is_a(builtin.string);
        element.is_time = is_bound || [builtin.datetime, builtin.date, builtin.time].into_iter().any(is_a);
        if !is_a(builtin.string) {
            return;
        }
        let mut next = Some(declared);
        while let Some(TypeKey::Simple(key)) = next
            && let Some(definition) = set.arenas.simple_types.get(key)
        {
            if let Some(enumeration) = &definition.facets.enumeration {
                element.values = Some(enumeration.values.iter().cloned().collect());
                return;
            }
            next = definition.resolved_base_type.filter(|base| *base != TypeKey::Simple(key));
        }
    }

    fn read_attributes(&mut self, index: usize, key: ComplexTypeKey) {
        let set = self.set;
        let definition = &self.set.arenas.complex_types[key];
        let mut holders =
            vec![(&definition.attributes, definition.attribute_wildcard.is_some(), definition.target_namespace)];
        let mut groups = definition.resolved_attribute_groups.clone();
        let mut seen = std::collections::HashSet::new();
        while let Some(key) = groups.pop() {
            let group = &set.arenas.attribute_groups[key];
            if seen.insert(key) {
                holders.push((&group.attributes, group.attribute_wildcard.is_some(), group.target_namespace));
                groups.extend(group.resolved_attribute_groups.iter().chain(&group.resolved_ref));
            }
        }
        for (uses, has_wildcard, target) in holders {
            self.elements[index].has_other_attributes |= has_wildcard;
            for attribute in uses.iter().map(|it| &it.attribute) {
                let form = attribute.form.as_deref();
                let source = attribute.source.as_ref();
                let own = set.effective_local_attribute_namespace(attribute.target_namespace, form, source, target);
                let referred = attribute.ref_name.as_ref().map(|name| self.name(name.namespace, name.local_name));
                let name = referred.or_else(|| Some(self.name(own, attribute.name?)));
                self.elements[index].attributes.extend(name);
            }
        }
        match definition.resolved_base_type {
            Some(TypeKey::Complex(base)) if base != key && base != set.builtin_types().any_type => {
                self.read_attributes(index, base);
            }
            _ => {}
        }
    }
}
