//! A document that the index by point leads to, read again with no message at hand.

use gridpost_config::{Config, ConfigSet, TypeMatch};
use gridpost_domain::{Code, DatasourceId, MessageTypeName, NamespaceId, Problem};
use gridpost_ledger::Outline;
use gridpost_xml::{Tree, Unwrapped, XPaths};

use crate::outline::{ByPoint, outlines_of, readings_by_point};
use crate::record::Content;
use crate::values::datasources_of;

pub struct EnteredDocument<'t> {
    pub(crate) config: &'t Config,
    pub(crate) document: &'t Unwrapped<'t>,
    pub(crate) tree: &'t Tree<'t>,
    pub(crate) found: TypeMatch<'t>,
    pub(crate) xpaths: XPaths,
    pub(crate) datasources: Vec<DatasourceId>,
}

impl<'t> EnteredDocument<'t> {
    /// `config` is the one that accepted it, for this namespace and as this type.
    pub fn of(
        config: &'t Config,
        (namespace, message_type): (&NamespaceId, &MessageTypeName),
        document: &'t Unwrapped<'t>,
        tree: &'t Tree<'t>,
    ) -> Result<Self, Problem> {
        let root = tree.root_name();
        let type_in = |set: &'t ConfigSet| set.find_type(&root, None, Some(message_type));
        let own = config.config_set_of(namespace).and_then(type_in);
        // Only the polled namespace's type need say where the datasources are.
        let mut all = own.into_iter().chain(config.config_sets.values().filter_map(type_in));
        let found = all.find(|found| found.version.datasource.is_some()).or(own);
        let found =
            found.ok_or_else(|| Problem::new(Code::UnknownMessageType, format!("no type has the root {root}")))?;
        let xpaths = XPaths::new(&found.version.xml_namespaces);
        Ok(Self { config, document, tree, found, xpaths, datasources: datasources_of(tree, found)? })
    }

    pub fn schema_path(&self) -> &str {
        &self.found.version.schema
    }

    pub fn content(&self) -> Result<Content, Problem> {
        Content::read(self.tree, self.found, self.datasources.clone())
    }

    pub fn outlines(&self) -> Result<Vec<Outline>, Problem> {
        Ok(outlines_of(self.tree, self.found, &self.content()?))
    }

    pub fn readings_by_point<'c>(&self, content: &'c Content) -> ByPoint<'c> {
        readings_by_point(self.tree, self.found, content)
    }
}
