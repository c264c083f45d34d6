use gridpost_domain::{NamespaceId, OnNoReceiver};
use serde_json::Value;

use super::config_sets::DeclaredSet;
use super::credentials::IdentityKeys;
use super::section::Section;
use super::{Context, Declared};
use crate::report::suggest;
use crate::{InboundToOutbound, Namespace, Tuning};

pub(super) const FILE: &str = "service.toml";

/// The listed namespaces, still without their routes, and the tuning.
pub(super) fn read(
    context: &Context<'_>,
    config_sets: &Declared<String, DeclaredSet>,
) -> Option<(Declared<NamespaceId, Namespace>, Tuning)> {
    let mut file = context.folder.toml(FILE)?;
    file.demand("ewx_namespaces", "the list of namespaces, such as [\"enrx_org_004\"]");
    let listed = file.list::<NamespaceId>("ewx_namespaces", "a namespace's name in quotes");
    let mut namespaces = Declared::new();
    for (id, value, place) in file.entries::<NamespaceId, Value>("namespaces", "a table") {
        if !listed.iter().any(|(name, _)| *name == id) {
            place.error(format!("namespace `{id}` is not in `ewx_namespaces`"), "list it there, or remove this block");
        }
        let namespace = Section::new(value, place).and_then(|block| read_namespace(context, &id, block, config_sets));
        namespaces.insert(id, namespace);
    }
    for (index, (id, place)) in listed.iter().enumerate() {
        if listed[..index].iter().any(|(earlier, _)| earlier == id) {
            place.error(format!("`{id}` is listed twice"), "remove one");
        }
        namespaces.entry(id.clone()).or_insert_with(|| {
            place.refuse(
                format!("namespace `{id}` has no block"),
                format!("add [namespaces.{id}] with its `config_set`"),
            )
        });
    }
    let tuning = file.section("tuning").map(read_tuning).unwrap_or_default();
    Some((namespaces, tuning))
}

fn read_namespace(
    context: &Context<'_>,
    id: &NamespaceId,
    mut block: Section<'_>,
    config_sets: &Declared<String, DeclaredSet>,
) -> Option<Namespace> {
    let config_set: Option<String> = block.required("config_set", "the name of a file in config_sets/");
    if let Some(name) = config_set.as_ref().filter(|name| !config_sets.contains_key(*name)) {
        let remedy = suggest(name, config_sets.keys().map(String::as_str), &format!("add config_sets/{name}.json"));
        block.at("config_set").error(format!("there is no config set `{name}`"), remedy);
    }
    let source_ean = block.ean("source_ean");
    let password: Option<String> = block.optional("key_password_env", "the name of an environment variable");
    let signing_password: Option<String> = block.optional("signing_key_password_env", "the name of a variable");
    let client_keys = IdentityKeys {
        certificate: "client_cert_path",
        key: "client_key_path",
        password_variable: password.as_deref(),
        secret_name: format!("hub/{id}/tls"),
        is_for_signing: false,
    };
    let signing_keys = IdentityKeys {
        certificate: "signing_cert_path",
        key: "signing_key_path",
        password_variable: signing_password.as_deref().or(password.as_deref()),
        secret_name: format!("hub/{id}/signing"),
        is_for_signing: true,
    };
    let client_identity = context.identity(&mut block, &client_keys);
    let signing_identity = context.identity(&mut block, &signing_keys);
    let wanted = "the ARN of an IAM role or user, such as \"arn:aws:iam::123456789012:role/billing\"";
    let mut submitters = Vec::new();
    for (arn, place) in block.list::<String>("submitters", wanted) {
        if !matches!(arn.split(':').collect::<Vec<_>>()[..], ["arn", _, "iam" | "sts", "", _, _]) || arn.contains('*') {
            place.error(format!("{arn:?} is not the ARN of one IAM principal"), format!("set it to {wanted}"));
        }
        submitters.push(arn);
    }
    Some(Namespace {
        config_set: config_set?,
        source_ean,
        client_identity,
        signing_identity,
        submitters,
        routes: Vec::new(),
        on_no_receiver: OnNoReceiver::Error,
        has_datasource_file: false,
    })
}

fn read_tuning(mut block: Section<'_>) -> Tuning {
    let default = Tuning::default();
    let key = "EO_INBOUND_TO_OUTBOUND";
    let inbound_to_outbound = block.take(key).and_then(|value| match value.to_string().trim_matches('"') {
        "1" => Some(InboundToOutbound::Always),
        "0" => Some(InboundToOutbound::Never),
        "auto" => Some(InboundToOutbound::AfterFailure),
        _ => block.at(key).refuse(format!("{value} is not a mode"), "set it to 1, 0 or \"auto\""),
    });
    Tuning {
        inbound_to_outbound: inbound_to_outbound.unwrap_or(default.inbound_to_outbound),
        inbound_parallel: block.number("EO_INBOUND_PARALLEL", 1..=1000).unwrap_or(default.inbound_parallel),
    }
}
