use gridpost_config::{Config, ConfigSet, QueueNameRule, TypeMatch};
use gridpost_domain::{Calendar, Code, ElementName, MessageTypeName, NamespaceId, Problem, Qos};
use gridpost_ledger::{Classification, Message, Overrides, Result, SearchKeys};
use gridpost_market::{SeriesOptions, SubjectPaths};
use gridpost_xml::{Payload, Tree, Unwrapped, XPaths};

use crate::search_keys::add_search_keys;
use crate::values::distinct_values;

/// Goes by the root element, and says why where that gives no type or no queue name.
pub fn identify(
    set: &ConfigSet,
    payload: Payload<'_>,
    listed_content_type: Option<&str>,
    expected: Option<&MessageTypeName>,
    overrides: &Overrides,
) -> Result<Classification, Problem> {
    let document = match Unwrapped::of(payload) {
        Err(_) if payload.is_archive() => return Ok(Classification::built_in(MessageTypeName::archive())),
        document => document?,
    };
    let tree = document.parse()?;
    let root = tree.root_name();
    let content_type = listed_content_type.or(document.addressing().content_type.as_deref());
    let unknown = || Problem::new(Code::UnknownMessageType, format!("no message type has the root {root}"));
    classification_of(set.find_type(&root, content_type, expected).ok_or_else(unknown)?, Some(&tree), overrides)
}

/// As [`identify`], but it fails only for what is no document. One that no type claims is left to an operator.
pub fn place(
    set: &ConfigSet,
    payload: Payload<'_>,
    listed_content_type: Option<&str>,
    overrides: &Overrides,
) -> Result<Classification, Problem> {
    match identify(set, payload, listed_content_type, None, overrides) {
        Err(Problem { code: Code::UnknownMessageType | Code::BadConfiguration, .. }) => {
            Ok(Classification::unplaced(overrides))
        }
        identified => identified,
    }
}

/// As [`identify`], but a document that it cannot place counts as `expected`.
pub fn classify(
    set: &ConfigSet,
    payload: Payload<'_>,
    listed_content_type: Option<&str>,
    expected: Option<&MessageTypeName>,
    overrides: &Overrides,
) -> Option<Classification> {
    let identified = identify(set, payload, listed_content_type, expected, overrides);
    identified.ok().or_else(|| classification_of(set.named_type(expected?, None)?, None, overrides).ok())
}

pub fn classification_of(
    found: TypeMatch<'_>,
    tree: Option<&Tree<'_>>,
    overrides: &Overrides,
) -> Result<Classification, Problem> {
    let qos = overrides.qos.unwrap_or(found.settings.qos);
    let queue_name = match (&overrides.queue_name, &found.version.queue_name, tree) {
        _ if qos != Qos::ExactlyOnceInOrder => None,
        (Some(name), ..) | (None, Some(QueueNameRule::Fixed(name)), _) => Some(name.clone()),
        (None, Some(QueueNameRule::Xpath(expression)), Some(tree)) => {
            let only = <[String; 1]>::try_from(distinct_values(tree, found, expression)?).ok();
            only.and_then(|[name]| name.parse().ok()).or_else(|| Some(found.name.into()))
        }
        _ => Some(found.name.into()),
    };
    let mut keys = SearchKeys::default();
    tree.inspect(|tree| add_search_keys(&mut keys, tree, found));
    Ok(Classification { message_type: found.name.clone(), qos, queue_name, keys })
}

/// The message's type in a namespace's config set: the one of its name if that claims the root, or else another.
pub fn type_in<'c>(
    config: &'c Config,
    namespace: &NamespaceId,
    root: &ElementName,
    message: &Message,
) -> Result<TypeMatch<'c>, Problem> {
    let set = config.config_set_of(namespace).ok_or_else(|| unknown_namespace(namespace))?;
    let named = set.named_type(message.message_type(), Some(root)).filter(|found| found.version.root == *root);
    let content_type = message.hub().and_then(|hub| hub.content_type.as_deref());
    // Whoever sends a document need not know the form of its answer.
    let as_answer = || {
        config
            .config_set_of(&message.polled().0)?
            .find_type(root, content_type, None)
            .filter(|it| it.version.answers.is_some())
    };
    named.or_else(|| set.find_type(root, content_type, None)).or_else(as_answer).ok_or_else(|| {
        Problem::new(Code::UnknownMessageType, format!("no type in the config set of {namespace} has the root {root}"))
    })
}

/// `None` for a type that has no time series.
pub(crate) fn series_options(found: TypeMatch<'_>) -> Result<Option<SeriesOptions<'_>>, Problem> {
    let Some(format) = found.version.time_series else { return Ok(None) };
    Ok(Some(SeriesOptions { format, calendar: calendar_of(found)?, value_element: &found.version.value_element }))
}

pub(crate) fn calendar_of(found: TypeMatch<'_>) -> Result<Calendar, Problem> {
    found.settings.calendar().map_err(|error| Problem::new(Code::BadConfiguration, error.to_string()))
}

/// For the dates of datasources, and the effective dates that are held against those.
pub(crate) fn calendar_of_dates(config: &Config, found: Option<TypeMatch<'_>>) -> Calendar {
    let own = found.and_then(|found| calendar_of(found).ok()).filter(|calendar| !calendar.starts_at_midnight());
    own.unwrap_or_else(|| config.time_zone().into())
}

pub(crate) fn unknown_namespace(namespace: &NamespaceId) -> Problem {
    Problem::new(Code::UnknownNamespace, format!("namespace {namespace} is not in the configuration"))
}

/// `None` for a type that has no `datasource`.
pub(crate) fn subject_paths<'a>(found: TypeMatch<'a>, xpaths: &'a XPaths) -> Option<SubjectPaths<'a>> {
    let each = found.version.split.as_ref().map(|split| split.each.as_str());
    Some(SubjectPaths { xpaths, datasource: found.version.datasource.as_ref()?, each })
}
