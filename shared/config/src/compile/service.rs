use std::collections::BTreeSet;

use gridpost_domain::{Ean13, InboundToOutbound, KeepFor, NamespaceId, OnNoReceiver, Tuning};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::config_sets::DeclaredSet;
use super::context::{Context, Declared};
use super::credentials::{CertificateKeys, CredentialSource, Role};
use super::folder::SERVICE_FILE;
use super::settings::{ean, time_zone};
use super::shape::{List, Named, entries, items};
use crate::Namespace;
use crate::report::{Location, suggest};

#[derive(Deserialize, JsonSchema)]
pub(super) struct ServiceFile {
    /// a namespace's name in quotes
    #[schemars(required)]
    ewx_namespaces: List<NamespaceId>,
    /// a name such as "Europe/Amsterdam"
    time_zone: Option<String>,
    valid_to_is_included: Option<bool>,
    namespaces: Named<NamespaceId, NamespaceKeys>,
    tuning: Option<TuningKeys>,
}

#[derive(Deserialize, JsonSchema)]
struct NamespaceKeys {
    /// the name of a file in config_sets/
    #[schemars(required)]
    config_set: Option<String>,
    /// the 13-digit EAN that acknowledgements come from, in quotes
    source_ean: Option<Ean13>,
    client_cert_path: Option<CredentialSource>,
    client_key_path: Option<CredentialSource>,
    signing_cert_path: Option<CredentialSource>,
    signing_key_path: Option<CredentialSource>,
    /// the name of an environment variable
    key_password_env: Option<String>,
    /// the name of an environment variable
    signing_key_password_env: Option<String>,
    /// the ARN of an IAM role or user
    submitters: List<String>,
    has_datasources: Option<bool>,
    keep_for: Option<KeepForKey>,
}

/// a time such as "3y", "18mo" or "400d", or "for ever"
#[derive(Deserialize, JsonSchema)]
#[serde(try_from = "String")]
struct KeepForKey(#[schemars(with = "String")] Option<KeepFor>);

impl TryFrom<String> for KeepForKey {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let text = text.trim().to_owned();
        if text.replace(' ', "").eq_ignore_ascii_case("forever") {
            return Ok(Self(None));
        }
        Ok(Self(Some(text.try_into()?)))
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
struct TuningKeys {
    #[schemars(extend("enum" = [1, 0, "1", "0", "auto"]))]
    eo_inbound_to_outbound: Option<Value>,
    #[schemars(range(min = 1, max = 1000))]
    eo_inbound_parallel: Option<u32>,
}

pub(super) struct Service {
    /// Still without their routes.
    pub namespaces: Declared<NamespaceId, Namespace>,
    /// Those that are said to have none.
    pub without_datasources: BTreeSet<NamespaceId>,
    pub tuning: Tuning,
    pub time_zone: Option<String>,
    pub valid_to_is_included: Option<bool>,
}

pub(super) fn read(context: &Context<'_>, config_sets: &Declared<String, DeclaredSet>) -> Option<Service> {
    let (keys, file): (ServiceFile, _) = context.folder.toml(SERVICE_FILE)?;
    let listed = Vec::from_iter(items(keys.ewx_namespaces, file.key("ewx_namespaces")));
    let mut namespaces = Declared::new();
    let mut without_datasources = BTreeSet::new();
    for (id, block, place) in entries(keys.namespaces, file.key("namespaces")) {
        if !listed.iter().any(|(name, _)| *name == id) {
            place.error(format!("namespace `{id}` is not in `ewx_namespaces`"), "list it there, or remove this block");
        }
        if id == *NamespaceId::shared() {
            place.error(format!("gridpost keeps the name `{id}` for what is no tenant's"), "choose another");
        }
        if block.as_ref().is_some_and(|block| block.has_datasources == Some(false)) {
            without_datasources.insert(id.clone());
        }
        let namespace = block.and_then(|block| read_namespace(context, &id, block, &place, config_sets));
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
    let tuning = keys.tuning.map(|it| read_tuning(it, &file.key("tuning"))).unwrap_or_default();
    let time_zone = time_zone(keys.time_zone, &file);
    let valid_to_is_included = keys.valid_to_is_included;
    Some(Service { namespaces, without_datasources, tuning, time_zone, valid_to_is_included })
}

fn read_namespace(
    context: &Context<'_>,
    id: &NamespaceId,
    keys: NamespaceKeys,
    block: &Location<'_>,
    config_sets: &Declared<String, DeclaredSet>,
) -> Option<Namespace> {
    if let Some(name) = keys.config_set.as_ref().filter(|name| !config_sets.contains_key(*name)) {
        let remedy = suggest(name, config_sets.keys().map(String::as_str), &format!("add config_sets/{name}.json"));
        block.key("config_set").error(format!("there is no config set `{name}`"), remedy);
    }
    let source_ean = ean(keys.source_ean, block.key("source_ean"));
    let identity = |role, paths, password_variable| {
        context.identity(&CertificateKeys { role, paths, password_variable }, block, &format!("hub/{id}"))
    };
    let password = keys.key_password_env.as_deref();
    let client_identity = identity(Role::Client, (keys.client_cert_path, keys.client_key_path), password);
    let password = keys.signing_key_password_env.as_deref().or(password);
    let signing_identity = identity(Role::Signing, (keys.signing_cert_path, keys.signing_key_path), password);
    let wanted = "the ARN of an IAM role or user, such as \"arn:aws:iam::123456789012:role/billing\"";
    let mut submitters = Vec::new();
    for (arn, place) in items(keys.submitters, block.key("submitters")) {
        if !matches!(arn.split(':').collect::<Vec<_>>()[..], ["arn", _, "iam" | "sts", "", _, _]) || arn.contains('*') {
            place.error(format!("{arn:?} is not the ARN of one IAM principal"), format!("set it to {wanted}"));
        }
        submitters.push(arn);
    }
    Some(Namespace {
        config_set: keys.config_set?,
        source_ean,
        client_identity,
        signing_identity,
        submitters,
        routes: Vec::new(),
        on_no_receiver: OnNoReceiver::Error,
        has_datasource_file: keys.has_datasources == Some(false),
        keep_for: keys.keep_for.and_then(|it| it.0),
    })
}

fn read_tuning(keys: TuningKeys, block: &Location<'_>) -> Tuning {
    let default = Tuning::default();
    let inbound_to_outbound = keys.eo_inbound_to_outbound.and_then(|value| match value.to_string().trim_matches('"') {
        "1" => Some(InboundToOutbound::Always),
        "0" => Some(InboundToOutbound::Never),
        "auto" => Some(InboundToOutbound::AfterFailure),
        _ => block.key("EO_INBOUND_TO_OUTBOUND").refuse(format!("{value} is not a mode"), "set it to 1, 0 or \"auto\""),
    });
    Tuning {
        inbound_to_outbound: inbound_to_outbound.unwrap_or(default.inbound_to_outbound),
        inbound_parallel: keys.eo_inbound_parallel.unwrap_or(default.inbound_parallel),
    }
}
