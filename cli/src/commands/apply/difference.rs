//! What an `apply` changes, in words.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::time::Duration;

use gridpost_config::{Compiled, Config, Format, Receiver, Route, SecretRef};
use gridpost_domain::{DatasourceId, NamespaceId, counted, decode_text, sha256_hex};
use gridpost_runtime::datasources::Changes;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::grants::Grant;
use crate::output::diff;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum ChangeKind {
    Added,
    Removed,
    Changed,
}

#[derive(Debug, Serialize)]
pub struct Change {
    change: ChangeKind,
    what: String,
    /// Of a file, in the unified format.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub diff: Option<String>,
}

impl Change {
    pub fn new(change: ChangeKind, what: String) -> Self {
        Self { change, what, diff: None }
    }
}

impl fmt::Display for Change {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sign = match self.change {
            ChangeKind::Added => '+',
            ChangeKind::Removed => '-',
            ChangeKind::Changed => '~',
        };
        write!(formatter, "{sign} {}", self.what)
    }
}

pub(super) fn between(old: &Config, new: &Config) -> Vec<Change> {
    let before = parts_of(old);
    let after = parts_of(new);
    let mut changes = Vec::new();
    for name in before.keys().chain(after.keys()).collect::<BTreeSet<_>>() {
        match (before.get(name), after.get(name)) {
            (Some(before), Some(after)) => compare(name, "", before, after, &mut changes),
            (None, _) => changes.push(Change::new(ChangeKind::Added, name.clone())),
            (_, None) => changes.push(Change::new(ChangeKind::Removed, name.clone())),
        }
    }
    for id in old.namespaces.keys().chain(new.namespaces.keys()).collect::<BTreeSet<_>>() {
        let routes = |config: &Config| -> Vec<String> {
            config.namespaces.get(id).iter().flat_map(|it| &it.routes).map(|route| describe_route(id, route)).collect()
        };
        let before = routes(old);
        let after = routes(new);
        let differences = of_sets(&before.iter().cloned().collect(), &after.iter().cloned().collect());
        if differences.is_empty() && before != after {
            changes.push(Change::new(ChangeKind::Changed, format!("the order of the routes of {id}")));
        }
        changes.extend(differences);
    }
    changes
}

/// As an `apply` would put it, and then line by line. A version of release 1 has no files, and so no datasources.
pub fn of_versions(old: &Compiled, new: &Compiled) -> Vec<Change> {
    let mut changes = between(&old.config, &new.config);
    let before = &old.source.files;
    let after = &new.source.files;
    if before.is_empty() && !old.config.namespaces.is_empty() || after.is_empty() {
        return changes;
    }
    let of_namespace = |(namespace, ids): (&NamespaceId, &BTreeSet<DatasourceId>)| {
        let none = BTreeSet::new();
        let mut changes = Changes::default();
        let earlier = old.datasources.get(namespace).unwrap_or(&none);
        let dates = |it: &Compiled, id: &DatasourceId| it.dates.get(namespace)?.get(id).cloned();
        changes.added = Vec::from_iter(ids - earlier);
        changes.removed = Vec::from_iter(earlier - ids);
        changes.redated = ids.intersection(earlier).filter(|id| dates(old, id) != dates(new, id)).cloned().collect();
        (namespace.clone(), changes)
    };
    changes.extend(of_datasources(&new.datasources.iter().map(of_namespace).collect()));
    for path in before.keys().chain(after.keys()).collect::<BTreeSet<_>>() {
        let texts = [before, after].map(|files| files.get(path).map(|it| decode_text(it).replace("\r\n", "\n")));
        let (kind, diff) = match texts {
            [Some(old), Some(new)] if old == new => continue,
            [Some(old), Some(new)] => {
                (ChangeKind::Changed, Some(diff((&format!("a/{path}"), &old), (&format!("b/{path}"), &new))))
            }
            [None, _] => (ChangeKind::Added, None),
            [_, None] => (ChangeKind::Removed, None),
        };
        changes.push(Change { diff, ..Change::new(kind, format!("the file {path}")) });
    }
    changes
}

pub(super) fn of_datasources(all: &BTreeMap<NamespaceId, Changes>) -> Vec<Change> {
    let mut changes = Vec::new();
    for (namespace, Changes { added, removed, redated, .. }) in all {
        let kinds = [
            (ChangeKind::Added, added, ""),
            (ChangeKind::Removed, removed, ""),
            (ChangeKind::Changed, redated, "the dates of "),
        ];
        for (kind, ids, aspect) in kinds.into_iter().filter(|(_, ids, _)| !ids.is_empty()) {
            let shown = ids[..ids.len().min(3)].join(", ");
            let more = if ids.len() > 3 { ", …" } else { "" };
            let datasources = counted(ids.len(), "datasource");
            changes.push(Change::new(kind, format!("{aspect}{datasources} of {namespace}: {shown}{more}")));
        }
    }
    changes
}

pub(super) fn of_grants(old: &BTreeSet<Grant>, new: &BTreeSet<Grant>) -> Vec<Change> {
    let describe = |it: &Grant| {
        format!("IAM grant to {}: {} on {}", it.grantee.functions().join(", ").to_lowercase(), it.action, it.resource)
    };
    of_sets(&old.iter().map(describe).collect(), &new.iter().map(describe).collect())
}

pub(super) fn of_submitters(old: &BTreeSet<&str>, new: &BTreeSet<&str>) -> Vec<Change> {
    let describe = |account: &&str| format!("permission for account {account} to call the ingest URL");
    of_sets(&old.iter().map(describe).collect(), &new.iter().map(describe).collect())
}

fn of_sets(old: &BTreeSet<String>, new: &BTreeSet<String>) -> Vec<Change> {
    let removed = old.difference(new).map(|what| Change::new(ChangeKind::Removed, what.clone()));
    removed.chain(new.difference(old).map(|what| Change::new(ChangeKind::Added, what.clone()))).collect()
}

fn describe_route(namespace: &NamespaceId, route: &Route) -> String {
    let condition = route.when.as_ref().map(|when| format!(" when {when}")).unwrap_or_default();
    format!("route of {namespace}: {} to {}{condition}", route.message_type, route.pair)
}

/// The named things in a configuration. Routes are compared apart, as whole lines.
fn parts_of(config: &Config) -> BTreeMap<String, Value> {
    let mut parts = BTreeMap::from([("tuning".to_owned(), json!(config.tuning))]);
    parts.insert("time zone".to_owned(), json!(config.time_zone().iana_name()));
    for (id, namespace) in &config.namespaces {
        parts.insert(
            format!("namespace {id}"),
            json!(gridpost_config::Namespace { routes: Vec::new(), ..namespace.clone() }),
        );
    }
    parts.extend(config.connections.iter().map(|(id, it)| (format!("connection {id}"), json!(it))));
    parts.extend(config.schedules.iter().map(|it| (format!("schedule {}", it.id), json!(it))));
    parts.extend(config.config_sets.iter().map(|(name, it)| (format!("config set {name}"), json!(it))));
    parts.extend(config.receivers.iter().map(|(id, it)| (format!("receiver {id}"), as_written(it))));
    parts.extend(config.schemas.values().flatten().map(|(path, sha256)| (format!("file {path}"), json!(sha256[..12]))));
    let digest = |content: Value| json!(sha256_hex(content.to_string().as_bytes())[..12]);
    parts.extend(
        config.library.templates.iter().map(|(name, it)| (format!("file templates/{name}"), digest(json!(it)))),
    );
    parts.extend(config.library.tables.iter().map(|(name, it)| (format!("value table {name}"), digest(json!(it)))));
    parts
}

fn as_written(receiver: &Receiver) -> Value {
    let mut value = json!(receiver);
    for (id, interface) in &receiver.interfaces {
        if let Format::Csv { delimiter, .. } = interface.format {
            value["interfaces"][id.as_str()]["format"]["csv"]["delimiter"] = json!(char::from(delimiter));
        }
    }
    value
}

fn compare(name: &str, path: &str, before: &Value, after: &Value, changes: &mut Vec<Change>) {
    let is_group = |value: &Value| value.is_object() && value.get("nanos").is_none() && secret_in(value).is_none();
    let below = |key: &str| if path.is_empty() { key.to_owned() } else { format!("{path}.{key}") };
    let subject = if path.is_empty() { name.to_owned() } else { format!("{name}: {path}") };
    match (before, after) {
        _ if before == after => {}
        (Value::Object(old), Value::Object(new)) if is_group(before) && is_group(after) => {
            for key in old.keys().chain(new.keys()).collect::<BTreeSet<_>>() {
                compare(name, &below(key), &before[key], &after[key], changes);
            }
        }
        (Value::Array(old), Value::Array(new)) if old.iter().chain(new).all(is_group) => {
            for index in 0..old.len().max(new.len()) {
                compare(name, &format!("{path}[{index}]"), &before[index], &after[index], changes);
            }
        }
        (Value::Null, _) if is_group(after) => changes.push(Change::new(ChangeKind::Added, subject)),
        (_, Value::Null) if is_group(before) => changes.push(Change::new(ChangeKind::Removed, subject)),
        _ => {
            changes.push(Change::new(ChangeKind::Changed, format!("{subject}: {} -> {}", shown(before), shown(after))))
        }
    }
}

/// In the folder's words, where the value stands for a secret.
fn secret_in(value: &Value) -> Option<String> {
    Some(match SecretRef::deserialize(value.get("secret").unwrap_or(value)).ok()? {
        SecretRef::Managed(name) => format!("(the stack's secret {name})"),
        SecretRef::External(name) => format!("\"secretsmanager:{name}\""),
    })
}

fn shown(value: &Value) -> String {
    match (serde_json::from_value::<Duration>(value.clone()), value) {
        (Ok(duration), Value::Object(_)) => humantime::format_duration(duration).to_string(),
        (_, Value::Null) => "(not set)".to_owned(),
        _ if let Some(secret) = secret_in(value) => secret,
        (_, Value::String(text)) if text.len() > 200 || text.contains('\n') => {
            format!("(text {})", &sha256_hex(text.as_bytes())[..8])
        }
        (_, Value::Object(entries)) => {
            let entry = |(key, value): (&String, &Value)| match value {
                Value::Object(_) => format!("{key} ({})", shown(value)),
                _ => format!("{key} {}", shown(value)),
            };
            entries.iter().map(entry).collect::<Vec<_>>().join(", ")
        }
        _ => value.to_string(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_that_changes_its_place_is_one_change_in_the_folders_words() {
        let [before, after] = [SecretRef::Managed("erp/1".into()), SecretRef::External("theirs".into())]
            .map(|secret| json!({ "client_secret": secret }));
        let mut changes = Vec::new();
        compare("receiver erp", "", &before, &after, &mut changes);
        let expected = r#"~ receiver erp: client_secret: (the stack's secret erp/1) -> "secretsmanager:theirs""#;
        assert_eq!(Vec::from_iter(changes.iter().map(Change::to_string)), [expected]);
    }
}
