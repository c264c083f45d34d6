use std::collections::{BTreeMap, BTreeSet};

use gridpost_domain::{ElementName, MessageTypeName, OnNoDatasource, OnUnknownDatasource, Qos, QueueName};
use gridpost_market::acknowledgement::{AckFormat, Style};
use gridpost_market::{A03, Reading, SeriesFormat};
use gridpost_xml::{XPaths, XmlNamespaces};
use schemars::JsonSchema;
use serde::Deserialize;
use url::Url;

use super::context::{Context, Declared, intact};
use super::paths::{Documents, review_version, xpath};
use super::questions::{ExpectKeys, read_expect, read_search, time_of_day};
use super::rules::{IdentityKeys, RuleKeys, read_identity, read_rules, review_rules};
use super::sending::{AnswerKeys, read_answers, review_answers};
use super::settings::{HeaderText, MarketCode};
use super::shape::{List, Named, entries, items};
use super::{schemas, settings};
use crate::model::ConfigSet;
use crate::report::Location;
use crate::{AckSettings, DEFAULT_TIME_ZONE, MessageType, QueueNameRule, Severity, Split, SplitBy, TypeVersion};

#[derive(Deserialize, JsonSchema)]
pub(super) struct ConfigSetFile {
    /// a URI in quotes
    xml_namespaces: Named<String, String>,
    /// one message type
    #[schemars(required)]
    message_types: Named<MessageTypeName, TypeKeys>,
}

#[derive(Deserialize, JsonSchema)]
struct TypeKeys {
    qos: Option<Qos>,
    /// a name such as "Europe/Amsterdam"
    time_zone: Option<String>,
    /// a time of day in quotes, such as "06:00" for gas
    day_starts_at: Option<String>,
    /// the hub's content type, in quotes
    content_type: Option<String>,
    on_unknown_datasource: Option<OnUnknownDatasource>,
    on_no_datasource: Option<OnNoDatasource>,
    expect: Option<ExpectKeys>,
    store_record: Option<bool>,
    #[serde(flatten)]
    first: VersionKeys,
    versions: List<VersionKeys>,
}

#[derive(Deserialize, JsonSchema)]
struct VersionKeys {
    /// a URI in quotes
    xml_namespaces: Named<String, String>,
    /// the root element, such as "m:MeasurementSeriesNotification"
    #[schemars(required)]
    root: Option<String>,
    /// the path of an XSD file
    #[schemars(required)]
    schema: Option<String>,
    /// an XPath 1.0 expression in quotes
    datasource: Option<String>,
    queue_name: Option<QueueNameKeys>,
    /// an XPath 1.0 expression in quotes
    fields: Named<String, String>,
    time_series: Option<SeriesFormat>,
    /// an element's name, such as "price.amount"
    value_element: Option<String>,
    acknowledgement: Option<AckKeys>,
    a03: Option<A03>,
    /// an XPath 1.0 expression in quotes
    series_fields: Named<String, String>,
    /// an XPath 1.0 expression in quotes, or "reception"
    effective_at: Option<String>,
    split: Option<SplitKeys>,
    /// one rule, such as {"check": "complete_series"}
    rules: List<RuleKeys>,
    identity: Option<IdentityKeys>,
    answers: Option<AnswerKeys>,
    /// the name of one of `fields`, or "datasource"
    search: List<String>,
}

#[derive(Deserialize, JsonSchema)]
struct SplitKeys {
    /// an XPath 1.0 expression in quotes, such as "/*/cim:Series"
    #[schemars(required)]
    each: Option<String>,
    by: Option<SplitBy>,
}

#[derive(Deserialize, JsonSchema)]
struct QueueNameKeys {
    /// text of 1 to 128 characters
    fixed: Option<QueueName>,
    /// an XPath 1.0 expression in quotes
    xpath: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
struct AckKeys {
    #[schemars(required)]
    format: Option<AckFormat>,
    /// "prefix:Element"
    root: Option<String>,
    market_role: Option<MarketCode>,
    codes: Option<CodeKeys>,
    allow_plaintext: Option<bool>,
    /// an https:// address
    url: Option<Url>,
    action: Option<HeaderText>,
    content_type: Option<String>,
    /// an XPath 1.0 expression in quotes
    reference: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
struct CodeKeys {
    accepted: Option<MarketCode>,
    rejected: Option<MarketCode>,
    unknown_datasource: Option<MarketCode>,
}

pub(super) struct DeclaredSet {
    pub xml_namespaces: XmlNamespaces,
    pub message_types: Declared<MessageTypeName, MessageType>,
    pub types_without_time_zone: BTreeSet<MessageTypeName>,
}

impl DeclaredSet {
    pub fn into_model(self) -> ConfigSet {
        ConfigSet { xml_namespaces: self.xml_namespaces, message_types: intact(self.message_types) }
    }
}

pub(super) fn read_all(context: &Context<'_>) -> Declared<String, DeclaredSet> {
    let read_file = |(name, path): (String, String)| (name, context.folder.json(&path).map(|file| read(context, file)));
    context.folder.list("config_sets", "json").into_iter().map(read_file).collect()
}

fn read(context: &Context<'_>, (keys, file): (ConfigSetFile, Location<'_>)) -> DeclaredSet {
    let xml_namespaces = intact(keys.xml_namespaces.unwrap_or_default());
    let mut message_types: Declared<MessageTypeName, MessageType> = Declared::new();
    let mut types_without_time_zone = BTreeSet::new();
    for (name, keys, place) in entries(keys.message_types, file.key("message_types")) {
        if name.is_built_in() {
            place.error(format!("`{name}` is a built-in type"), "give yours another name");
        }
        if keys.as_ref().is_some_and(|keys| keys.time_zone.is_none()) {
            types_without_time_zone.insert(name.clone());
        }
        let settings = keys.and_then(|keys| read_type(context, keys, &place, &xml_namespaces));
        let is_twin = |other: &MessageType| {
            settings.as_ref().is_some_and(|own| {
                let shares_root = |version: &TypeVersion| other.versions.iter().any(|it| it.root == version.root);
                own.content_type == other.content_type && own.versions.iter().any(shares_root)
            })
        };
        if let Some((twin, _)) = message_types.iter().find(|(_, other)| other.as_ref().is_some_and(is_twin)) {
            place.error(format!("`{twin}` claims the same root"), "give each its own `content_type`, or merge them");
        }
        message_types.insert(name, settings);
    }
    DeclaredSet { xml_namespaces, message_types, types_without_time_zone }
}

fn read_type(
    context: &Context<'_>,
    keys: TypeKeys,
    entry: &Location<'_>,
    prefixes: &XmlNamespaces,
) -> Option<MessageType> {
    let qos = keys.qos.unwrap_or(Qos::ExactlyOnce);
    let has_queue_name = keys.first.queue_name.is_some();
    if qos == Qos::ExactlyOnceInOrder && !has_queue_name {
        entry.demand("queue_name", "{\"xpath\": …} or {\"fixed\": …}: EOIO keeps order within a queue name");
    } else if qos != Qos::ExactlyOnceInOrder && has_queue_name {
        let problem = format!("only EOIO keeps order within a queue name, and this type is {qos}");
        // With a `qos` of its own, it is there for submitters who ask for EOIO.
        let severity = if keys.qos.is_some() || entry.is_faulty("qos") { Severity::Warning } else { Severity::Error };
        entry.key("queue_name").add(severity, problem, "set \"qos\": \"EOIO\", or remove `queue_name`");
    }
    let time_zone = settings::time_zone(keys.time_zone, entry).unwrap_or_else(|| DEFAULT_TIME_ZONE.to_owned());
    let first = read_version(context, keys.first, entry, prefixes, None);
    let mut versions: Vec<TypeVersion> = first.iter().cloned().collect();
    for (keys, section) in items(keys.versions, entry.key("versions")) {
        let Some(version) = read_version(context, keys, &section, prefixes, first.as_ref()) else { continue };
        if versions.iter().any(|earlier| earlier.root == version.root) {
            section.key("root").error("an earlier version has the same root", "give each version its own root");
        }
        versions.push(version);
    }
    let first = first?;
    Some(MessageType {
        versions,
        content_type: keys.content_type,
        qos,
        on_unknown_datasource: keys.on_unknown_datasource.unwrap_or_default(),
        on_no_datasource: keys.on_no_datasource,
        time_zone,
        day_starts_at: keys.day_starts_at.and_then(|text| time_of_day(&text, &entry.key("day_starts_at"))),
        expect: keys.expect.and_then(|keys| read_expect(keys, &first, entry)),
        store_record: keys.store_record.unwrap_or(true),
    })
}

/// A further version inherits what it does not set from `base`.
fn read_version(
    context: &Context<'_>,
    keys: VersionKeys,
    section: &Location<'_>,
    set_prefixes: &XmlNamespaces,
    base: Option<&TypeVersion>,
) -> Option<TypeVersion> {
    let mut prefixes = base.map_or(set_prefixes, |base| &base.xml_namespaces).clone();
    prefixes.extend(intact(keys.xml_namespaces.unwrap_or_default()));
    let root = keys.root.and_then(|text| element_name(&text, &section.key("root"), &prefixes));
    let schema = keys.schema.map(|path| read_schema(context, &path, section, root.as_ref()));
    // Inherited paths, and the routes' conditions, must follow the document into its own XML namespace.
    if let Some((base, root)) = base.zip(root.as_ref()) {
        for uri in prefixes.values_mut().filter(|uri| **uri == base.root.xml_namespace) {
            uri.clone_from(&root.xml_namespace);
        }
    }
    let xpaths = XPaths::new(&prefixes);
    let datasource = xpath(keys.datasource, &section.key("datasource"), &xpaths);
    let queue_name = keys.queue_name.and_then(|rule| read_queue_name(rule, &section.key("queue_name"), &xpaths));
    let mut fields: BTreeMap<String, String> = base.map(|base| base.fields.clone()).unwrap_or_default();
    for (name, expression, place) in entries(keys.fields, section.key("fields")) {
        fields.extend(xpath(expression, &place, &xpaths).map(|expression| (name, expression)));
    }
    let acknowledgement =
        keys.acknowledgement.and_then(|ack| read_ack(ack, &section.key("acknowledgement"), &prefixes, &xpaths));
    let mut series = base.map(|base| base.series.clone()).unwrap_or_default();
    series.a03 = keys.a03.unwrap_or(series.a03);
    for (name, expression, place) in entries(keys.series_fields, section.key("series_fields")) {
        if Reading::KEYS.contains(&name.as_str()) {
            place.error(format!("every reading has a `{name}` already"), "give this label another name");
        } else if !name.starts_with(char::is_alphabetic) {
            place.error(format!("{name:?} cannot head a column"), "begin the name with a letter");
        }
        series.series_fields.extend(xpath(expression, &place, &xpaths).map(|expression| (name, expression)));
    }
    let effective_at = xpath(keys.effective_at, &section.key("effective_at"), &xpaths);
    let split = keys.split.and_then(|SplitKeys { each, by }| {
        Some(Split { each: xpath(each, &section.key("split.each"), &xpaths)?, by: by.unwrap_or_default() })
    });
    let rules = keys.rules.map(|rules| read_rules(rules, &section.key("rules"), &xpaths));
    let identity = keys.identity.and_then(|keys| read_identity(keys, &section.key("identity"), &xpaths));
    let answers = keys.answers.and_then(|keys| read_answers(keys, &section.key("answers"), &xpaths));
    let mut version = TypeVersion {
        root: root?,
        schema: schema?,
        xml_namespaces: prefixes,
        datasource: datasource.or_else(|| base?.datasource.clone()),
        queue_name: queue_name.or_else(|| base?.queue_name.clone()),
        fields,
        time_series: keys.time_series.or_else(|| base?.time_series),
        value_element: keys
            .value_element
            .or_else(|| Some(base?.value_element.clone()))
            .unwrap_or("quantity".to_owned()),
        series,
        acknowledgement: acknowledgement.or_else(|| base?.acknowledgement.clone()),
        effective_at: effective_at.or_else(|| base?.effective_at.clone()),
        split: split.or_else(|| base?.split.clone()),
        rules: rules.or_else(|| Some(base?.rules.clone())).unwrap_or_default(),
        identity: identity.or_else(|| base?.identity.clone()),
        answers: answers.or_else(|| base?.answers.clone()),
        search: base.map(|base| base.search.clone()).unwrap_or_default(),
    };
    if keys.search.is_some() {
        version.search = read_search(keys.search, &version, section);
    }
    let documents = Documents::of_version(context, &version, base.is_none());
    review_answers(&documents, &version, section);
    review_rules(&documents, &version, section);
    review_version(&documents, &version, section);
    Some(version)
}

fn element_name(text: &str, place: &Location<'_>, prefixes: &XmlNamespaces) -> Option<ElementName> {
    let prefixed = if text.starts_with('{') { None } else { text.split_once(':') };
    let name = match prefixed {
        None => ElementName::from_braces(text),
        Some((prefix, local)) => match prefixes.get(prefix) {
            Some(uri) => ElementName { xml_namespace: uri.clone(), local: local.to_owned() },
            None => {
                return place.refuse(format!("the prefix `{prefix}` is not declared"), "add it to `xml_namespaces`");
            }
        },
    };
    if name.local.is_empty() || !name.local.chars().all(|c| c.is_alphanumeric() || "_-.".contains(c)) {
        return place.refuse(format!("{text:?} is not an element's name"), "set it to \"prefix:Element\"");
    }
    Some(name)
}

fn read_schema(context: &Context<'_>, path: &str, section: &Location<'_>, root: Option<&ElementName>) -> String {
    let path = schemas::read(context, path, &section.key("schema"));
    let schemas = context.schemas.borrow();
    if let Some((schema, root)) = schemas[&path].as_ref().zip(root)
        && !schema.declares(root)
    {
        let remedy = match schema.elements_named(&root.local).first() {
            None => "correct `root` or `schema`".to_owned(),
            Some(found) if found.xml_namespace.is_empty() => {
                "the schema has it in no XML namespace; drop the prefix".into()
            }
            Some(ElementName { xml_namespace, local }) => format!(
                "the schema has it in the XML namespace {xml_namespace}; give that a prefix in `xml_namespaces`, \
                 and write \"prefix:{local}\""
            ),
        };
        section.key("root").error(format!("{path} does not declare the element {root}"), remedy);
    }
    path
}

fn read_queue_name(
    QueueNameKeys { fixed, xpath: path }: QueueNameKeys,
    rule: &Location<'_>,
    xpaths: &XPaths,
) -> Option<QueueNameRule> {
    if (path.is_some() || rule.is_faulty("xpath")) == (fixed.is_some() || rule.is_faulty("fixed")) {
        rule.error("it needs exactly one of `xpath` and `fixed`", "write {\"xpath\": …} or {\"fixed\": …}");
    }
    xpath(path, &rule.key("xpath"), xpaths).map(QueueNameRule::Xpath).or(fixed.map(QueueNameRule::Fixed))
}

fn read_ack(keys: AckKeys, section: &Location<'_>, prefixes: &XmlNamespaces, xpaths: &XPaths) -> Option<AckSettings> {
    let root = keys.root.and_then(|text| element_name(&text, &section.key("root"), prefixes));
    let url = settings::url(keys.url, section.key("url"), keys.allow_plaintext);
    let reference = xpath(keys.reference, &section.key("reference"), xpaths);
    let format = keys.format?;
    let market_role = keys.market_role.map(|it| it.0);
    let mut codes = format.default_codes();
    if let Some(custom) = keys.codes {
        codes.accepted = custom.accepted.map_or(codes.accepted, |it| it.0);
        codes.rejected = custom.rejected.map_or(codes.rejected, |it| it.0);
        codes.unknown_datasource = custom.unknown_datasource.map_or(codes.unknown_datasource, |it| it.0);
    }
    let style = Style { format, root: root.unwrap_or_else(|| format.default_root()), market_role, codes };
    Some(AckSettings { style, url, action: keys.action.map(|it| it.0), content_type: keys.content_type, reference })
}
