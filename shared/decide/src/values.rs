//! The values that a type's XPaths select in a document.

use std::collections::BTreeSet;

use gridpost_config::TypeMatch;
use gridpost_domain::{Code, DatasourceId, Problem};
use gridpost_ledger::Result;
use gridpost_xml::{Tree, XPathError, XPaths};

/// The values that an XPath selects, trimmed, each once and in document order. Empty ones do not count.
pub(crate) fn distinct_values(tree: &Tree<'_>, found: TypeMatch<'_>, expression: &str) -> Result<Vec<String>, Problem> {
    let values = XPaths::new(&found.version.xml_namespaces).values(tree, expression).map_err(misconfigured)?;
    let mut seen = BTreeSet::new();
    let trimmed = values.iter().map(|value| value.trim());
    Ok(trimmed.filter(|value| !value.is_empty() && seen.insert(*value)).map(str::to_owned).collect())
}

pub(crate) fn misconfigured(error: XPathError) -> Problem {
    Problem::new(Code::BadConfiguration, error.to_string())
}

pub(crate) fn datasources_of(tree: &Tree<'_>, found: TypeMatch<'_>) -> Result<Vec<DatasourceId>, Problem> {
    let Some(expression) = &found.version.datasource else { return Ok(Vec::new()) };
    Ok(distinct_values(tree, found, expression)?.into_iter().map(DatasourceId::from).collect())
}
