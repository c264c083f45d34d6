//! Holds XPaths against the schemas of the documents that they will read. One that matches nothing gives no error at
//! run time, only a wrong route or an empty value.

use std::collections::BTreeMap;

use gridpost_market::SeriesShape;
use gridpost_xml::{Doubt, Vocabulary, XPaths, XmlNamespaces};

use super::context::Context;
use crate::report::{Location, nearest, suggest};
use crate::{Config, Format, QueueNameRule, Severity, TypeVersion};

const AS_DIGITS: &str = "compare digits, as in translate(substring(m:date, 1, 10), '-', '') > 20270101";

/// The kinds of document that an expression may meet.
pub(super) struct Documents<'v> {
    kinds: Vec<(&'v XmlNamespaces, Vocabulary)>,
    /// A later version inherits paths that it cannot take away, and may lack what they name.
    may_lack_names: bool,
}

impl<'v> Documents<'v> {
    /// Of none, if a schema is broken: that has its own error.
    pub fn of(context: &Context<'_>, versions: impl IntoIterator<Item = &'v TypeVersion>) -> Self {
        let schemas = context.schemas.borrow();
        let kind =
            |it: &'v TypeVersion| Some((&it.xml_namespaces, schemas.get(&it.schema)?.as_ref()?.vocabulary(&it.root)?));
        Self { kinds: versions.into_iter().map(kind).collect::<Option<_>>().unwrap_or_default(), may_lack_names: false }
    }

    pub fn of_version(context: &Context<'_>, version: &'v TypeVersion, is_first: bool) -> Self {
        Self { may_lack_names: !is_first, ..Self::of(context, [version]) }
    }

    pub fn starting(&self, at: fn(Vocabulary) -> Vocabulary) -> Self {
        let kinds = self.kinds.iter().map(|(prefixes, vocabulary)| (*prefixes, at(vocabulary.clone()))).collect();
        Self { kinds, ..*self }
    }

    /// For a path. One branch of a union may be meant for another version.
    pub fn review(&self, expression: &str, place: &Location<'_>) {
        let review = XPaths::review(expression, &self.kinds);
        let names_must_match = review.selects_nothing_declared && !self.may_lack_names;
        report(review.doubts, names_must_match, expression, "", place);
    }

    /// For a condition, in which a name that matches nothing changes the answer unseen.
    pub fn review_condition(&self, expression: &str, place: &Location<'_>) {
        report(XPaths::review(expression, &self.kinds).doubts, !self.may_lack_names, expression, "", place);
    }

    pub fn has_no_doubt(&self, expression: &str) -> bool {
        XPaths::review(expression, &self.kinds).doubts.is_empty()
    }

    /// For an expression that has to select something in every version. `harm` completes "so …".
    pub fn require_match(&self, expression: &str, place: &Location<'_>, harm: &str) {
        let review = XPaths::review(expression, &self.kinds);
        let harm = if review.selects_nothing_declared { format!(", so {harm}") } else { String::new() };
        report(review.doubts, review.selects_nothing_declared, expression, &harm, place);
    }

    pub fn review_value_element(&self, value_element: &str, place: &Location<'_>) {
        let name = value_element.split('/').next().unwrap_or_default();
        for known in self.kinds.iter().filter_map(|(_, it)| it.within_points()) {
            if known.contains(name) || name == "quantity" && known.contains(gridpost_market::ENERGY_QUANTITY) {
                continue;
            }
            let problem = format!("a Point has no `{name}` by the schema, so each reading's `quantity` would be null");
            let known = known.into_iter().filter(|name| *name != "position");
            place.error(problem, suggest(name, known, "set `value_element` to the element that holds the value"));
        }
    }
}

fn report(doubts: Vec<Doubt>, names_must_match: bool, expression: &str, harm: &str, place: &Location<'_>) {
    let for_a_name = if names_must_match { Severity::Error } else { Severity::Warning };
    for doubt in doubts {
        match doubt {
            Doubt::Unmatched { step, alternatives, is_certain } => {
                // A wildcard could hold any name, but hardly one that is a slip away from a declared one.
                let is_slip = with_same_local_name(&step, &alternatives).is_some()
                    || local(&step).len() > 3 && nearest(&step, alternatives.iter().map(String::as_str)).is_some();
                let problem = format!("`{step}` in `{expression}` can match nothing by the schema{harm}");
                let severity = if is_certain || is_slip { for_a_name } else { Severity::Warning };
                place.add(severity, problem, remedy_for(&step, &alternatives));
            }
            Doubt::NotInList { text, listed } => place.add(
                for_a_name,
                format!("the schema does not allow '{text}' there, so that comparison is always false"),
                suggest(&text, listed.iter().map(String::as_str), "correct it"),
            ),
            Doubt::NotANumber(text) => {
                place.error(format!("`<` and `>` compare numbers, so with '{text}' they are always false"), AS_DIGITS);
            }
            Doubt::TimeCompared(name) => place.error(
                format!("`<` and `>` compare numbers, and `{name}` holds a time, so they are always false"),
                AS_DIGITS,
            ),
            Doubt::BareDate => place.error("a date with no quotes is a subtraction", AS_DIGITS),
            Doubt::TooManyDigits(digits) => place.error(
                format!("{digits} has more digits than a number holds, so it equals its neighbours too"),
                format!("write '{digits}', in quotes"),
            ),
        }
    }
}

pub(super) fn xpath(expression: Option<String>, place: &Location<'_>, xpaths: &XPaths) -> Option<String> {
    if let Err(error) = xpaths.check(expression.as_ref()?) {
        let remedy = if error.is_about_a_prefix() {
            "add it to the config set's `xml_namespaces`, or correct the expression"
        } else {
            "correct the expression"
        };
        place.error(error, remedy);
    }
    expression
}

/// Inherited paths too, since another version's schema may lack what they name.
pub(super) fn review_version(documents: &Documents<'_>, version: &TypeVersion, place: &Location<'_>) {
    if let Some(expression) = &version.datasource {
        documents.require_match(expression, &place.key("datasource"), "nobody would check whose a document is");
    }
    if let Some(expression) = version.effective_path() {
        documents.require_match(expression, &place.key("effective_at"), "no document would have a time");
    }
    if let Some(split) = &version.split {
        documents.require_match(&split.each, &place.key("split.each"), "nothing would be split");
        let xpaths = XPaths::new(&version.xml_namespaces);
        if !xpaths.gives_nodes(&split.each) {
            place.key("split.each").error("it gives a value, and no elements", "set it to the path of the series");
        }
        match &version.datasource {
            None => place.demand("datasource", "an XPath: `split` goes by the datasource of each series"),
            Some(expression) if !xpaths.gives_nodes(expression) => place.key("datasource").error(
                "it gives one value for the whole document, and `split` needs that of each series",
                "select the elements or attributes themselves, with no function around them",
            ),
            Some(_) => {}
        }
    }
    if let Some(QueueNameRule::Xpath(expression)) = &version.queue_name {
        documents.review(expression, &place.key("queue_name.xpath"));
    }
    if let Some(expression) = version.acknowledgement.as_ref().and_then(|it| it.reference.as_ref()) {
        documents.review(expression, &place.key("acknowledgement.reference"));
    }
    for (name, expression) in &version.fields {
        documents.review(expression, &place.key("fields").key(name));
    }
    for (name, expression) in &version.series.series_fields {
        documents.starting(Vocabulary::from_series).review(expression, &place.key("series_fields").key(name));
    }
    if version.time_series.is_some() {
        documents.review_value_element(&version.value_element, &place.key("value_element"));
    } else if version.series != SeriesShape::default() {
        place.warning("`a03` and `series_fields` shape readings, and there are none", "set `time_series`");
    }
}

/// Holds each template against all the types that are routed to it, since it may have a branch for each.
pub(super) fn review_templates(context: &Context<'_>, config: &Config) {
    let mut uses: BTreeMap<(&String, &String), Vec<&TypeVersion>> = BTreeMap::new();
    for (id, namespace) in &config.namespaces {
        for route in &namespace.routes {
            let Some((_, interface)) = config.interface(&route.pair) else { continue };
            let Format::Template { path, source, .. } = &interface.format else { continue };
            let settings = config.config_set_of(id).and_then(|set| set.message_types.get(&route.message_type));
            let versions = uses.entry((path, source)).or_default();
            for version in settings.iter().flat_map(|settings| &settings.versions) {
                if !versions.contains(&version) {
                    versions.push(version);
                }
            }
        }
    }
    for ((path, source), versions) in uses {
        review_template(context, &versions, source, &context.folder.place(path));
    }
}

/// Only the expressions that stand in it as plain text.
fn review_template(context: &Context<'_>, versions: &[&TypeVersion], source: &str, place: &Location<'_>) {
    let documents = Documents::of(context, versions.iter().copied()).starting(Vocabulary::from_anywhere);
    for expression in source.split("xpath").skip(1).filter_map(first_argument) {
        match versions.iter().find_map(|it| XPaths::new(&it.xml_namespaces).check(expression).err()) {
            Some(error) => place.warning(error, "correct the expression in the template"),
            None => documents.review(expression, place),
        }
    }
}

fn first_argument(after_xpath: &str) -> Option<&str> {
    let call = after_xpath.trim_start_matches("_all").trim_start().strip_prefix('(')?.trim_start();
    let quote = call.chars().next().filter(|c| ['"', '\''].contains(c))?;
    let (text, rest) = call[1..].split_once(quote)?;
    (rest.trim_start().starts_with(')') && !text.contains('\\')).then_some(text)
}

fn local(name: &str) -> &str {
    name.rsplit([':', '}', '@']).next().unwrap_or(name)
}

/// The one that differs only in its prefix.
fn with_same_local_name<'a>(step: &str, alternatives: &'a [String]) -> Option<&'a String> {
    alternatives.iter().find(|name| local(name) == local(step))
}

fn remedy_for(step: &str, alternatives: &[String]) -> String {
    match with_same_local_name(step, alternatives) {
        Some(name) if name.contains('{') => {
            format!("the schema has {name}; give that URI a prefix in `xml_namespaces`")
        }
        Some(name) => format!("write `{name}`"),
        None => suggest(step, alternatives.iter().map(String::as_str), "correct the path"),
    }
}
