//! Reads what a document can be found by. It need only be well-formed.

use gridpost_config::TypeMatch;
use gridpost_domain::limits::{MAX_FIELD_CHARS, MAX_SEARCHED_DATASOURCES};
use gridpost_domain::shorten;
use gridpost_ledger::{SearchKeys, Term};
use gridpost_xml::{Tree, XPaths};

use crate::values::distinct_values;

/// An XPath that fails gives no key here. It fails the message where the decision needs it.
pub(crate) fn add_search_keys(keys: &mut SearchKeys, tree: &Tree<'_>, found: TypeMatch<'_>) {
    let version = found.version;
    if version.search.is_empty() {
        return;
    }
    let xpaths = XPaths::new(&version.xml_namespaces);
    for (name, expression) in &version.fields {
        let value = xpaths.first_value(tree, expression).ok().flatten();
        if version.search.contains(name)
            && let Some(value) = &value
        {
            let term = Term::new(name, value);
            if !term.value.is_empty() {
                keys.terms.insert(term);
            }
        }
        keys.fields.insert(name.clone(), value.map(|value| shorten(&value, MAX_FIELD_CHARS)));
    }
    if version.search.contains(Term::DATASOURCE)
        && let Some(expression) = version.datasource.as_ref()
    {
        match distinct_values(tree, found, expression).unwrap_or_default() {
            ids if ids.len() > MAX_SEARCHED_DATASOURCES => {
                keys.terms.insert(Term::any_datasource());
            }
            ids => keys.terms.extend(ids.iter().map(|id| Term::new(Term::DATASOURCE, id))),
        }
    }
}
