//! What templates share: the files in `templates/`, and the value tables.

use std::collections::BTreeMap;
use std::sync::Arc;

use gridpost_domain::shorten;
use minijinja::value::Kwargs;
use minijinja::{Environment, Error, Value};
use serde::{Deserialize, Serialize};

use crate::{Escaping, invalid, placed};

pub type ValueTable = BTreeMap<String, String>;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Library {
    /// By their paths below `templates/`. Empty if no template includes another.
    pub templates: Arc<BTreeMap<String, String>>,
    pub tables: Arc<BTreeMap<String, ValueTable>>,
}

impl Library {
    pub fn is_empty(&self) -> bool {
        self.templates.is_empty() && self.tables.is_empty()
    }

    /// The name may begin with `templates/`, as an interface's does.
    pub fn template(&self, name: &str) -> Option<(&String, &String)> {
        let name = name.trim_start_matches("./");
        self.templates.get_key_value(name).or_else(|| self.templates.get_key_value(name.strip_prefix("templates/")?))
    }

    pub(crate) fn add_to(&self, environment: &mut Environment<'_>, escaping: Escaping) {
        let library = self.clone();
        environment.set_loader(move |name| {
            library.template(name).map(|(_, source)| placed(name, source, escaping).map_err(invalid)).transpose()
        });
        let library = self.clone();
        environment.add_filter("lookup", move |key: &Value, table: &str, default: Option<Value>, named: Kwargs| {
            let default = if named.has("default") { Some(named.get("default")?) } else { default };
            named.assert_all_used()?;
            library.look_up(key, table, default)
        });
    }

    fn look_up(&self, key: &Value, name: &str, default: Option<Value>) -> Result<Value, Error> {
        let table = self.tables.get(name).ok_or_else(|| invalid(format!("there is no lookups/{name}.csv")))?;
        let key = if key.is_none() { String::new() } else { key.to_string() };
        let missing = || invalid(format!("lookups/{name}.csv has no key `{}`", shorten(key.trim(), 100)));
        table.get(key.trim()).map(|value| value.as_str().into()).or(default).ok_or_else(missing)
    }
}
