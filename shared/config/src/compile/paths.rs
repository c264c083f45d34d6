//! Holds XPaths against the schemas of the documents that they will read. One that matches nothing gives no error at
//! run time, only a wrong route or an empty value.

use gridpost_xml::{Doubt, SeriesShape, Vocabulary, XPaths, XmlNamespaces};

use super::context::Context;
use crate::report::{Place, suggest};
use crate::{MessageType, QueueNameRule, Severity, TypeVersion};

/// The kinds of document that an expression may meet.
pub(super) struct Documents<'v>(Vec<(&'v XmlNamespaces, Vocabulary)>);

impl<'v> Documents<'v> {
    /// Of none, if a schema is broken: that has its own error.
    pub fn of(context: &Context<'_>, versions: &'v [TypeVersion]) -> Self {
        let schemas = context.schemas.borrow();
        let kind =
            |it: &'v TypeVersion| Some((&it.xml_namespaces, schemas.get(&it.schema)?.as_ref()?.vocabulary(&it.root)?));
        Self(versions.iter().map(kind).collect::<Option<_>>().unwrap_or_default())
    }

    pub fn starting(&self, at: fn(Vocabulary) -> Vocabulary) -> Self {
        Self(self.0.iter().map(|(prefixes, vocabulary)| (*prefixes, at(vocabulary.clone()))).collect())
    }

    pub fn review(&self, expression: &str, place: &Place<'_>) {
        self.report(expression, place, None);
    }

    pub fn has_no_doubt(&self, expression: &str) -> bool {
        XPaths::review(expression, &self.0).doubts.is_empty()
    }

    /// For an expression that has to select something. `harm` completes "so …".
    pub fn require_match(&self, expression: &str, place: &Place<'_>, harm: &str) {
        self.report(expression, place, Some(harm));
    }

    fn report(&self, expression: &str, place: &Place<'_>, harm: Option<&str>) {
        let review = XPaths::review(expression, &self.0);
        let harm = harm.filter(|_| review.selects_nothing_declared);
        let severity = if harm.is_some() && review.selects_nothing { Severity::Error } else { Severity::Warning };
        let harm = harm.map(|harm| format!(", so {harm}")).unwrap_or_default();
        for doubt in review.doubts {
            match doubt {
                Doubt::Unmatched { step, alternatives } => {
                    let problem = format!("`{step}` in `{expression}` can match nothing by the schema{harm}");
                    place.add(severity, problem, remedy_for(&step, &alternatives));
                }
                Doubt::NotANumber(text) => place.warning(
                    format!("`<` and `>` compare numbers, so with '{text}' they are always false"),
                    "compare digits, as in translate(substring(m:date, 1, 10), '-', '') > 20270101",
                ),
                Doubt::TooManyDigits(digits) => place.warning(
                    format!("{digits} has more digits than a number holds, so it equals its neighbours too"),
                    format!("write '{digits}', in quotes"),
                ),
            }
        }
    }

    pub fn review_value_element(&self, value_element: &str, place: &Place<'_>) {
        let name = value_element.split('/').next().unwrap_or_default();
        for known in self.0.iter().filter_map(|(_, it)| it.within_points()).filter(|known| !known.contains(name)) {
            let problem = format!("a Point has no `{name}` by the schema, so each reading's `quantity` will be null");
            let known = known.into_iter().filter(|name| *name != "position");
            place.warning(problem, suggest(name, known, "set `value_element` to the element that holds the value"));
        }
    }
}

pub(super) fn xpath(expression: Option<String>, place: &Place<'_>, xpaths: &XPaths) -> Option<String> {
    if let Err(error) = xpaths.check(expression.as_ref()?) {
        let remedy = match error.is_about_a_prefix() {
            true => "add it to the config set's `xml_namespaces`, or correct the expression",
            false => "correct the expression",
        };
        place.error(error, remedy);
    }
    expression
}

/// Inherited paths too, since another version's schema may lack what they name.
pub(super) fn review_version(context: &Context<'_>, version: &TypeVersion, place: &Place<'_>) {
    let documents = Documents::of(context, std::slice::from_ref(version));
    if let Some(expression) = &version.datasource {
        documents.require_match(expression, &place.key("datasource"), "nobody would check whose a document is");
    }
    if let Some(expression) = &version.effective_at {
        documents.require_match(expression, &place.key("effective_at"), "the time of reception would count");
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

/// Only the expressions that stand in it as plain text.
pub(super) fn review_template(context: &Context<'_>, settings: &MessageType, source: &str, place: &Place<'_>) {
    let documents = Documents::of(context, &settings.versions).starting(Vocabulary::from_anywhere);
    for expression in source.split("xpath").skip(1).filter_map(first_argument) {
        match settings.versions.first().map(|it| XPaths::new(&it.xml_namespaces).check(expression)) {
            Some(Err(error)) => place.warning(error, "correct the expression in the template"),
            _ => documents.review(expression, place),
        }
    }
}

fn first_argument(after_xpath: &str) -> Option<&str> {
    let call = after_xpath.trim_start_matches("_all").trim_start().strip_prefix('(')?.trim_start();
    let quote = call.chars().next().filter(|c| ['"', '\''].contains(c))?;
    let (text, rest) = call[1..].split_once(quote)?;
    (rest.trim_start().starts_with(')') && !text.contains('\\')).then_some(text)
}

fn remedy_for(step: &str, alternatives: &[String]) -> String {
    let local = |name: &str| name.rsplit([':', '}', '@']).next().map(str::to_owned);
    match alternatives.iter().find(|name| local(name) == local(step)) {
        Some(name) if name.contains('{') => {
            format!("the schema has {name}; give that URI a prefix in `xml_namespaces`")
        }
        Some(name) => format!("write `{name}`"),
        None => suggest(step, alternatives.iter().map(String::as_str), "correct the path"),
    }
}
