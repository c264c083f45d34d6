//! `environments/<name>.toml`: the values for `${name}` in the configuration's strings.

use std::collections::BTreeMap;

use serde_json::Value;

use super::folder::Folder;
use crate::report::{Place, suggest};

const DIRECTORY: &str = "environments";

#[derive(Default)]
pub(super) struct Environment {
    /// The file that was picked.
    path: Option<String>,
    values: BTreeMap<String, String>,
    /// Those that the folder has.
    names: Vec<String>,
}

impl Environment {
    pub fn read(folder: &Folder<'_>, name: Option<&str>) -> Option<Self> {
        let files: BTreeMap<String, String> = folder.list(DIRECTORY, "toml").into_iter().collect();
        let mut environment = Self { names: files.keys().cloned().collect(), ..Self::default() };
        let Some(name) = name else { return Some(environment) };
        let Some(path) = files.get(name) else {
            let remedy = suggest(name, files.keys().map(String::as_str), &format!("add {DIRECTORY}/{name}.toml"));
            return folder.place(DIRECTORY).refuse(format!("there is no environment `{name}`"), remedy);
        };
        for (key, value) in folder.toml_as_written(path)?.as_object().into_iter().flatten() {
            let text = match value {
                Value::String(text) => text.clone(),
                Value::Number(number) if !number.is_f64() => number.to_string(),
                _ => folder
                    .place(path)
                    .key(key)
                    .refuse("this is not text", "write it as name = \"value\", in no block")?,
            };
            environment.values.insert(key.clone(), text);
        }
        Some(Self { path: Some(path.clone()), ..environment })
    }

    /// The only one that it may be applied to.
    pub fn stack(&self) -> Option<String> {
        self.values.get("stack").map(|name| name.trim().to_owned())
    }

    /// A value goes in as text, whatever it holds, and is not searched for further names.
    pub fn fill_in(&self, value: &mut Value, place: &Place<'_>) {
        match value {
            Value::String(text) => *text = self.filled(text, place),
            Value::Array(items) => {
                items.iter_mut().enumerate().for_each(|(index, item)| self.fill_in(item, &place.index(index)));
            }
            Value::Object(entries) => {
                let settings = entries.iter_mut().filter(|(key, _)| *key != "description");
                settings.for_each(|(key, value)| self.fill_in(value, &place.key(key)));
            }
            Value::Null | Value::Bool(_) | Value::Number(_) => {}
        }
    }

    fn filled(&self, mut text: &str, place: &Place<'_>) -> String {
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

    fn report_unset(&self, name: &str, place: &Place<'_>) {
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
