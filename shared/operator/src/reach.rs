//! Which namespaces a new configuration reaches, and what it makes each of them keep from now on.

use std::collections::BTreeSet;

use gridpost_config::{Channel, Config, Format, MessageType, ScheduledNamespace, SecretRef};
use gridpost_domain::{MessageTypeName, NamespaceId};
use gridpost_ledger::Term;
use serde_json::{Value, json};

use crate::history::Revision;

pub(crate) fn changed_namespaces(old: &Config, new: &Config, new_secrets: &[SecretRef]) -> BTreeSet<NamespaceId> {
    let is_changed = |id: &&NamespaceId| {
        let after = view_of(new, id);
        let text = after.to_string();
        view_of(old, id) != after || new_secrets.iter().any(|secret| text.contains(&json!(secret).to_string()))
    };
    old.namespaces.keys().chain(new.namespaces.keys()).filter(is_changed).cloned().collect()
}

/// All of a configuration that bears on one namespace.
fn view_of(config: &Config, id: &NamespaceId) -> Value {
    let Some(namespace) = config.namespaces.get(id) else { return Value::Null };
    let set = config.config_set_of(id);
    let versions = set.iter().flat_map(|set| set.message_types.values()).flat_map(|it| &it.versions);
    let mut view = vec![json!([namespace, set, config.tuning, config.time_zone])];
    view.extend(versions.map(|version| json!(config.schemas.get(&version.schema))));
    for (receiver, interface) in
        config.pairs().filter(|it| namespace.sends_to(it)).filter_map(|it| config.interface(&it))
    {
        let has_template = matches!(interface.format, Format::Template { .. }) || interface.file_name.is_some();
        let schema = interface.output_schema.as_ref().and_then(|path| config.schemas.get(path));
        let hub = if let Channel::Hub(target) = &interface.channel {
            config.connections.get(&target.connection)
        } else {
            None
        };
        let terms = json!([
            receiver.enabled,
            receiver.retry,
            receiver.max_concurrency,
            receiver.allows(id),
            receiver.rate,
            receiver.closed
        ]);
        view.push(json!([terms, interface, schema, hub, has_template.then_some(&config.library)]));
    }
    for schedule in &config.schedules {
        let part_in = |entry: &ScheduledNamespace| match &entry.fallback {
            _ if entry.namespace == *id => Some(json!(entry)),
            Some(fallback) if fallback.namespace == *id => Some(json!([entry.namespace, fallback])),
            _ => entry.owners.contains(id).then(|| json!(entry.namespace)),
        };
        let polling =
            |part| json!([part, schedule.every, schedule.message_types, config.connections.get(&schedule.connection)]);
        view.extend(schedule.namespaces.iter().filter_map(part_in).map(polling));
    }
    view.into()
}

/// What a type keeps for all its messages.
fn names_kept(name: &MessageTypeName, settings: &MessageType) -> BTreeSet<String> {
    let searched =
        settings.versions.iter().flat_map(|version| &version.search).filter(|name| *name != Term::DATASOURCE).cloned();
    searched.chain(settings.expect.map(|_| Revision::name_of_expect(name))).collect()
}

/// The names that a namespace's earlier messages may lack entries for. `is_returning` if it was removed before.
pub(crate) fn late_starts(old: &Config, new: &Config, id: &NamespaceId, is_returning: bool) -> BTreeSet<String> {
    let types_in = |config| Config::config_set_of(config, id).into_iter().flat_map(|set| &set.message_types);
    let mut late = BTreeSet::new();
    for (name, settings) in types_in(new) {
        match types_in(old).find(|(other, _)| *other == name) {
            Some((_, before)) => late.extend(&names_kept(name, settings) - &names_kept(name, before)),
            None if is_returning => late.extend(names_kept(name, settings)),
            None => {}
        }
    }

    late
}
