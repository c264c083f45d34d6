//! XSD 1.0 validation. The validator is young, so it stays behind this module and CI compares it with libxml2.

mod loader;
mod repeats;
mod vocabulary;
mod walk;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::Arc;

use gridpost_domain::{Code, ElementName, Problem};
use xsd_schema::validation::{SchemaValidator, ValidationFlags};
use xsd_schema::{ElementKey, SchemaSet, SchemaSetBuilder};

use self::loader::{Loader, location_of};
pub(crate) use self::vocabulary::DeclaredElement;
pub use self::vocabulary::Vocabulary;
use crate::Tree;

/// The validator interns the names in every document for good; past this many, start afresh.
const MAX_INTERNED_NAMES: usize = 200_000;

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct SchemaError(String);

self_cell::self_cell!(
    struct Compiled {
        owner: SchemaSet,
        #[covariant]
        dependent: SchemaValidator,
    }
);

pub struct Schema {
    entry: String,
    files: BTreeMap<String, Arc<[u8]>>,
    compiled: RefCell<Compiled>,
}

impl Schema {
    /// Compiles `entry` and what it imports. Every file comes from `read`, by a `/`-separated path with no `..`.
    pub fn compile(
        entry: &str,
        read: impl Fn(&str) -> Option<Arc<[u8]>> + Send + Sync + 'static,
    ) -> Result<Self, SchemaError> {
        let loader = Loader::new(read);
        let compiled = build(entry, &loader)?;
        Ok(Self { entry: entry.to_owned(), files: loader.files_read(), compiled: RefCell::new(compiled) })
    }

    /// Every file that the schema is made of.
    pub fn files(&self) -> &BTreeMap<String, Arc<[u8]>> {
        &self.files
    }

    pub fn declares(&self, root: &ElementName) -> bool {
        self.declaration_of(root).is_some()
    }

    /// The elements of this name that it declares, in whichever XML namespace.
    pub fn elements_named(&self, local: &str) -> Vec<ElementName> {
        let compiled = self.compiled.borrow();
        let set = compiled.borrow_owner();
        let name = set.name_table.add(local);
        let having = set.namespaces.keys().filter(|namespace| set.lookup_element(**namespace, name).is_some());
        let uris = having.map(|namespace| namespace.map(|id| set.name_table.resolve(id)).unwrap_or_default());
        let mut names =
            Vec::from_iter(uris.map(|xml_namespace| ElementName { xml_namespace, local: local.to_owned() }));
        names.sort();
        names
    }

    /// What a document with this root may hold.
    pub fn vocabulary(&self, root: &ElementName) -> Option<Vocabulary> {
        Some(Vocabulary::read(self.compiled.borrow().borrow_owner(), self.declaration_of(root)?))
    }

    fn declaration_of(&self, root: &ElementName) -> Option<ElementKey> {
        let compiled = self.compiled.borrow();
        let set = compiled.borrow_owner();
        let xml_namespace = (!root.xml_namespace.is_empty()).then(|| set.name_table.add(&root.xml_namespace));
        set.lookup_element(xml_namespace, set.name_table.add(&root.local))
    }

    /// Reports the first fault, with its line.
    pub fn validate(&self, tree: &Tree<'_>) -> Result<(), Problem> {
        if self.compiled.borrow().borrow_owner().name_table.len() > MAX_INTERNED_NAMES {
            let files = self.files.clone();
            if let Ok(fresh) = build(&self.entry, &Loader::new(move |path| files.get(path).cloned())) {
                self.compiled.replace(fresh);
            }
        }
        let root = tree.root_name();
        if !self.declares(&root) {
            let detail = format!("line {}: the schema does not declare the element {root}", tree.root().line());
            return Err(Problem::new(Code::SchemaInvalid, detail));
        }
        let compiled = self.compiled.borrow();
        walk::validate(compiled.borrow_owner(), compiled.borrow_dependent(), tree)
    }
}

fn build(entry: &str, loader: &Loader) -> Result<Compiled, SchemaError> {
    let fail = |error: &dyn std::fmt::Display| SchemaError(loader::without_scheme(&error.to_string()));
    let builder = SchemaSetBuilder::with_loader(Box::new(loader.clone()));
    let compiled = builder.add("", &location_of(entry)).and_then(SchemaSetBuilder::compile);
    // A missing import is either passed over in silence or reported as an unknown type.
    if let Some(missing) = loader.first_missing() {
        return Err(SchemaError(format!("it needs {missing}, which is not a file in the configuration folder")));
    }
    let compiled = compiled.map_err(|error| {
        if is_xsd_1_1(entry, loader) {
            fail(&format!("it is XSD 1.1, and only 1.0 is read; take out what 1.0 lacks, such as xs:assert ({error})"))
        } else {
            fail(&error)
        }
    })?;
    if let Some(failure) = compiled.directive_failures().iter().find(|failure| failure.schema_location().is_some()) {
        return Err(fail(failure.error()));
    }
    let compiled = Compiled::new(compiled.into_schema_set(), |set| SchemaValidator::new(set, ValidationFlags::empty()));
    match compiled.borrow_dependent().content_model_failures().first() {
        Some((_, reason)) => Err(fail(reason)),
        None => Ok(compiled),
    }
}

fn is_xsd_1_1(entry: &str, loader: &Loader) -> bool {
    let builder = SchemaSetBuilder::xsd11_with_loader(Box::new(loader.clone()));
    builder.add("", &location_of(entry)).and_then(SchemaSetBuilder::compile).is_ok()
}
