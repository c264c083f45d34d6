//! `environments/<name>.toml`: the values for `${name}` in the configuration's strings.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::report::{Location, suggest};

pub(super) const DIRECTORY: &str = "environments";

#[derive(Default)]
pub(super) struct Environment {
    /// The file that was picked.
    pub path: Option<String>,
    pub values: BTreeMap<String, String>,
    /// Those that the folder has.
    pub names: Vec<String>,
}

impl Environment {
    /// The only one that it may be applied to.
    pub fn stack(&self) -> Option<String> {
        self.values.get("stack").map(|name| name.trim().to_owned())
    }

    /// A value goes in as text, whatever it holds, and is not searched for further names.
    pub fn fill_in(&self, value: &mut Value, place: &Location<'_>) {
        match value {
            Value::String(text) => *text = self.filled(text, place),
            Value::Array(items) => {
                for (index, item) in items.iter_mut().enumerate() {
                    self.fill_in(item, &place.index(index));
                }
            }
            Value::Object(entries) => {
                let settings = entries.iter_mut().filter(|(key, _)| *key != "description");
                for (key, value) in settings {
                    self.fill_in(value, &place.key(key));
                }
            }
            Value::Null | Value::Bool(_) | Value::Number(_) => {}
        }
    }

    fn filled(&self, mut text: &str, place: &Location<'_>) -> String {
        let mut filled = String::new();
        while let Some((before, after)) = text.split_once("${")
            && let Some((name, rest)) = after.split_once('}')
        {
            match (before.strip_suffix('$'), self.values.get(name)) {
                (Some(before), _) => filled.extend([before, "${", name, "}"]),
                (None, Some(value)) => filled.extend([before, value]),
                (None, None) => {
                    self.report_unset(name, place);
                    filled.extend([before, "${", name, "}"]);
                }
            }
            text = rest;
        }
        filled + text
    }

    fn report_unset(&self, name: &str, place: &Location<'_>) {
        match (&self.path, self.names.as_slice()) {
            (Some(path), _) => {
                let remedy = suggest(name, self.values.keys().map(String::as_str), "set it there");
                place.error(format!("`${{{name}}}` is not set in {path}"), remedy);
            }
            (None, []) => place.error(
                format!("`${{{name}}}` is not filled in, because the folder has no environments"),
                format!(
                    "set it in {DIRECTORY}/<name>.toml and pass --env, or write `$${{{name}}}` for that very text; \
                     a secret is written \"env:NAME\""
                ),
            ),
            (None, names) => place.error(
                format!("`${{{name}}}` is not set, because no environment was picked"),
                format!("pass --env with one of: {}", names.join(", ")),
            ),
        }
    }
}
