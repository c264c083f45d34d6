//! The channel `hub`, and the message types that answer it.

use gridpost_domain::{AnswerTerms, ConnectionId, Ean13, NamespaceId};
use gridpost_xml::XPaths;
use schemars::JsonSchema;
use serde::Deserialize;
use url::Url;

use super::context::{Context, Declared};
use super::folder::SERVICE_FILE;
use super::paths::{Documents, xpath};
use super::settings;
use super::settings::{HeaderText, Span};
use crate::model::{Channel, Connection};
use crate::report::{Location, suggest};
use crate::{AnswerPaths, Config, HubTarget, Namespace, ProtocolName, Severity, TypeVersion};

#[derive(Deserialize, JsonSchema)]
pub(super) struct HubKeys {
    /// the name of a file in connections/
    #[schemars(required)]
    connection: Option<ConnectionId>,
    allow_plaintext: Option<bool>,
    /// the https:// address of the hub's service
    url: Option<Url>,
    action: Option<HeaderText>,
    /// the hub's name for this kind of document, in quotes
    hub_content_type: Option<String>,
    /// the 13-digit EAN of the party that it is for, in quotes
    receiver_id: Option<String>,
    answer: Option<TermsKeys>,
}

#[derive(Deserialize, JsonSchema)]
struct TermsKeys {
    #[schemars(required)]
    within: Option<Span>,
    silence: Option<Silence>,
}

#[derive(PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Silence {
    Accepted,
    Failed,
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct AnswerKeys {
    /// an XPath 1.0 expression in quotes, which is true of those documents that are answers
    when: Option<String>,
    /// an XPath 1.0 expression in quotes, to the mRID of the document or series that was sent
    reference: Option<String>,
    /// an XPath 1.0 expression in quotes, which is true of a positive answer
    #[schemars(required)]
    accepted_when: Option<String>,
    /// an XPath 1.0 expression in quotes, such as "//a:Reason"
    reasons: Option<String>,
}

pub(super) fn read_target(
    keys: HubKeys,
    entry: &Location<'_>,
    connections: &Declared<ConnectionId, Connection>,
) -> Option<HubTarget> {
    let url = settings::url(keys.url, entry.key("url"), keys.allow_plaintext);
    let id = keys.connection?;
    let Some(connection) = connections.get(&id) else {
        let remedy =
            suggest(id.as_str(), connections.keys().map(ConnectionId::as_str), &format!("add connections/{id}.json"));
        return entry.key("connection").refuse(format!("there is no connection `{id}`"), remedy);
    };
    let connection = connection.as_ref()?;
    let Some(hub) = connection.protocol.hub() else {
        let remedy = "name a hub, or use the channel `s3` or `sftp` to write files";
        return entry.key("connection").refuse(format!("`{id}` leads to a folder, which takes no documents"), remedy);
    };
    let addressing =
        [("hub_content_type", keys.hub_content_type.is_some()), ("receiver_id", keys.receiver_id.is_some())];
    for (key, is_given) in addressing {
        match (connection.protocol.name() == ProtocolName::MmcHub, is_given) {
            (true, false) => entry.demand(key, "what the hub's guide gives for this service"),
            (false, true) => entry.key(key).warning("only `mmc-hub` has a header for this", "remove it"),
            _ => {}
        }
    }
    let is_no_ean = |id: &&String| connection.protocol.name() == ProtocolName::MmcHub && id.parse::<Ean13>().is_err();
    if let Some(id) = keys.receiver_id.as_ref().filter(is_no_ean) {
        let problem = format!("{id:?} is not 13 digits, which is all that the hub's header allows");
        entry.key("receiver_id").error(problem, "set it to that party's EAN; an EIC can stand only in the document");
    }
    match &url {
        _ if connection.protocol.is_soap() => {}
        None => entry.demand("url", "the address for this kind of document, which ends in /v1.0/cim/<name>"),
        Some(url) if url.origin() != hub.url.origin() => {
            entry
                .key("url")
                .error(format!("the token of `{id}` would go to another host"), "use the connection's host");
        }
        Some(_) => {}
    }
    let terms = |keys: TermsKeys| {
        Some(AnswerTerms { within: keys.within?.0, accepts_silence: keys.silence == Some(Silence::Accepted) })
    };
    Some(HubTarget {
        connection: id,
        url: url.unwrap_or_else(|| hub.url.clone()),
        action: keys.action.map(|it| it.0).unwrap_or_default(),
        content_type: keys.hub_content_type,
        receiver_id: keys.receiver_id,
        answer: keys.answer.and_then(terms),
    })
}

pub(super) fn read_answers(keys: AnswerKeys, section: &Location<'_>, xpaths: &XPaths) -> Option<AnswerPaths> {
    let reasons = xpath(keys.reasons, &section.key("reasons"), xpaths);
    if reasons.as_ref().is_some_and(|expression| !xpaths.gives_nodes(expression)) {
        section.key("reasons").error("it gives a value, and no nodes", "set it to the path of the reasons");
    }
    let reference = xpath(keys.reference, &section.key("reference"), xpaths);
    Some(AnswerPaths {
        when: xpath(keys.when, &section.key("when"), xpaths),
        reference,
        accepted_when: xpath(keys.accepted_when, &section.key("accepted_when"), xpaths)?,
        reasons,
    })
}

pub(super) fn review_answers(documents: &Documents<'_>, version: &TypeVersion, section: &Location<'_>) {
    let Some(AnswerPaths { when, reference, accepted_when, reasons }) = &version.answers else { return };
    if let Some(when) = when {
        documents.review_condition(when, &section.key("answers.when"));
    }
    documents.review_condition(accepted_when, &section.key("answers.accepted_when"));
    for (key, path) in [("reference", reference), ("reasons", reasons)] {
        if let Some(path) = path {
            documents.review(path, &section.key("answers").key(key));
        }
    }
    if version.acknowledgement.is_some() {
        section.key("acknowledgement").error("an answer is never acknowledged", "remove this, or `answers`");
    }
    if version.split.is_some() {
        section.key("split").error("an answer belongs whole to whoever sent the document", "remove this, or `answers`");
    }
}

/// Finds who would send without the keys for it, and what would wait for an answer that nobody fetches.
pub(super) fn review(context: &Context<'_>, config: &Config) {
    for pair in config.pairs() {
        let Some((_, interface)) = config.interface(&pair) else { continue };
        let Channel::Hub(target) = &interface.channel else { continue };
        let Some(connection) = config.connections.get(&target.connection) else { continue };
        for (id, namespace) in config.namespaces.iter().filter(|(_, namespace)| namespace.sends_to(&pair)) {
            review_sender(context, id, namespace, connection, target);
        }
        if !polls_answers(config, &target.connection)
            && let Some(terms) = target.answer.as_ref()
        {
            // Where silence counts as a yes, every refusal would.
            let severity = if terms.accepts_silence { Severity::Error } else { Severity::Warning };
            let file = context.folder.place(&format!("receivers/{}.json", pair.receiver));
            file.key("interfaces").key(pair.interface.as_str()).key("answer").add(
                severity,
                format!("no schedule polls `{}` for a type with `answers`, so none would come", target.connection),
                "add such a type to its `message_types`",
            );
        }
    }
}

fn polls_answers(config: &Config, connection: &ConnectionId) -> bool {
    config.schedules.iter().filter(|schedule| schedule.connection == *connection).any(|schedule| {
        let sets = schedule.namespaces.iter().filter_map(|polled| config.config_set_of(&polled.namespace));
        let mut types =
            sets.flat_map(|set| &set.message_types).filter(|(name, _)| schedule.message_types.contains(name));
        types.any(|(_, settings)| settings.has_answers())
    })
}

fn review_sender(
    context: &Context<'_>,
    id: &NamespaceId,
    namespace: &Namespace,
    connection: &Connection,
    target: &HubTarget,
) {
    let block = context.folder.place(SERVICE_FILE).key("namespaces").key(id.as_str());
    let lacks = |what: &str| format!("namespace `{id}` sends to the hub of `{}`, and has no {what}", target.connection);
    let is_missing = |key: &str, is_absent: bool| is_absent && !block.is_faulty(key);
    if connection.protocol.is_soap()
        && target.url.scheme() == "https"
        && is_missing("client_cert_path", namespace.client_identity.is_none())
    {
        block
            .key("client_cert_path")
            .error(lacks("client certificate"), "set `client_cert_path` and `client_key_path`");
    }
    if connection.protocol.name() == ProtocolName::MmcHub && is_missing("source_ean", namespace.source_ean.is_none()) {
        block.key("source_ean").error(lacks("`source_ean`"), "set it to its 13-digit EAN");
    }
    if connection.protocol.name() == ProtocolName::MmcHub
        && is_missing("signing_cert_path", namespace.signing_identity.is_none())
    {
        block
            .key("signing_cert_path")
            .warning(lacks("key to sign with"), "set `signing_cert_path` and `signing_key_path`");
    }
}
