//! Reads what a document can be found by. It need only be well-formed.

use gridpost_config::TypeMatch;
use gridpost_domain::limits::MAX_FIELD_CHARS;
use gridpost_domain::shorten;
use gridpost_ledger::{SearchKeys, Term};
use gridpost_xml::{Tree, XPaths};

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
}
