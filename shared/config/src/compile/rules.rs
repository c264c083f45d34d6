//! A message type's `rules` and `identity`.

use gridpost_domain::limits::MAX_RULES;
use gridpost_market::rules::{Check, Rule};
use gridpost_xml::XPaths;
use schemars::JsonSchema;
use serde::Deserialize;

use super::paths::{Documents, xpath};
use super::settings::MarketCode;
use super::shape::{List, items};
use crate::report::Location;
use crate::{IdentityPaths, TypeVersion};

const MAX_TEXT_CHARS: usize = 100;

#[derive(Deserialize, JsonSchema)]
pub(super) struct RuleKeys {
    check: Option<CheckName>,
    #[schemars(range(min = 0, max = 28))]
    value: Option<u32>,
    /// text in quotes, such as "PT15M" or "KWH"
    allowed: List<String>,
    /// an XPath 1.0 expression in quotes, such as "//m:Point"
    for_each: Option<String>,
    /// an XPath 1.0 expression in quotes, such as "m:quantity >= 0"
    assert: Option<String>,
    code: Option<MarketCode>,
    /// a few words for the sender
    text: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum CheckName {
    CompleteSeries,
    OrderedPositions,
    WholeDays,
    NotFuture,
    NotNegative,
    MaxDecimals,
    Resolution,
    Unit,
    EanCheckDigit,
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct IdentityKeys {
    /// an XPath 1.0 expression in quotes
    #[schemars(required, length(min = 1))]
    key: List<String>,
    /// an XPath 1.0 expression in quotes
    version: Option<String>,
}

/// None at all if one is broken, since the others would be reviewed under the wrong numbers.
pub(super) fn read_rules(list: Vec<Option<RuleKeys>>, place: &Location<'_>, xpaths: &XPaths) -> Vec<Rule> {
    let count = list.len();
    if count > MAX_RULES {
        place.error(format!("there are {count} rules"), format!("keep at most {MAX_RULES}"));
    }
    let rules = Vec::from_iter(items(Some(list), place.clone()).filter_map(|(keys, at)| read_rule(keys, &at, xpaths)));
    if rules.len() == count { rules } else { Vec::new() }
}

fn read_rule(mut keys: RuleKeys, entry: &Location<'_>, xpaths: &XPaths) -> Option<Rule> {
    let check = read_check(&mut keys, entry, xpaths)?;
    let RuleKeys { value, allowed, for_each, assert, code, text, .. } = keys;
    let unused = [
        value.and(Some("value")),
        allowed.and(Some("allowed")),
        for_each.and(Some("for_each")),
        assert.and(Some("assert")),
    ];
    for key in unused.into_iter().flatten() {
        entry.key(key).error(format!("this kind of rule has no `{key}`"), "remove it, or make it a rule of its own");
    }
    if text.as_ref().is_some_and(|text| text.chars().count() > MAX_TEXT_CHARS) {
        let remedy = format!("keep it to {MAX_TEXT_CHARS} characters");
        entry.key("text").warning("it leaves a reason no room for what was found", remedy);
    }
    Some(Rule { check, code: code.map(|code| code.0), text })
}

/// Takes the keys that it uses.
fn read_check(keys: &mut RuleKeys, entry: &Location<'_>, xpaths: &XPaths) -> Option<Check> {
    let mut allowed = |example: &str| {
        let given = Vec::from_iter(items(keys.allowed.take(), entry.key("allowed")));
        if given.is_empty() {
            entry.demand("allowed", &format!("a list such as [\"{example}\"]"));
        }
        given
    };
    Some(match keys.check.take() {
        Some(CheckName::CompleteSeries) => Check::CompleteSeries,
        Some(CheckName::OrderedPositions) => Check::OrderedPositions,
        Some(CheckName::WholeDays) => Check::WholeDays,
        Some(CheckName::NotFuture) => Check::NotFuture,
        Some(CheckName::NotNegative) => Check::NotNegative,
        Some(CheckName::EanCheckDigit) => Check::EanCheckDigit,
        Some(CheckName::Unit) => Check::Unit { allowed: allowed("KWH").into_iter().map(|(unit, _)| unit).collect() },
        Some(CheckName::Resolution) => {
            Check::Resolution { allowed: allowed("PT15M").into_iter().filter_map(resolution).collect() }
        }
        Some(CheckName::MaxDecimals) => {
            if keys.value.is_none() {
                entry.demand("value", "the number of decimals");
            }
            Check::MaxDecimals { value: keys.value.take()? }
        }
        None if entry.is_faulty("check") || entry.is_faulty("assert") => return None,
        None if keys.assert.is_none() => {
            return entry.refuse(
                "a rule needs `check` or `assert`",
                "write {\"check\": \"complete_series\"}, or an XPath as `assert`",
            );
        }
        None => {
            let for_each = xpath(keys.for_each.take(), &entry.key("for_each"), xpaths);
            let assert = xpath(keys.assert.take(), &entry.key("assert"), xpaths)?;
            if for_each.as_ref().is_some_and(|expression| !xpaths.gives_nodes(expression)) {
                entry
                    .key("for_each")
                    .error("it gives a value, and no nodes", "set it to a path, such as \"//m:Point\"");
            }
            (!entry.is_faulty("for_each") && !entry.is_faulty("assert"))
                .then_some(Check::Assert { for_each, assert })?
        }
    })
}

fn resolution((text, place): (String, Location<'_>)) -> Option<String> {
    if text.starts_with('P') && text.parse::<jiff::Span>().is_ok_and(|span| span.is_positive()) {
        Some(text)
    } else {
        place.refuse(format!("{text:?} is not a resolution"), "write it as \"PT15M\", \"PT1H\" or \"P1D\"")
    }
}

pub(super) fn read_identity(keys: IdentityKeys, section: &Location<'_>, xpaths: &XPaths) -> Option<IdentityPaths> {
    let key = items(keys.key, section.key("key")).filter_map(|(expression, at)| xpath(Some(expression), &at, xpaths));
    let paths = IdentityPaths { key: key.collect(), version: xpath(keys.version, &section.key("version"), xpaths) };
    (!paths.key.is_empty()).then_some(paths)
}

/// Inherited ones too, since another version may lack what they need.
pub(super) fn review_rules(documents: &Documents<'_>, version: &TypeVersion, section: &Location<'_>) {
    for (index, Rule { check, code, .. }) in version.rules.iter().enumerate() {
        let entry = section.key("rules").index(index);
        match check {
            Check::Assert { for_each: None, assert } => documents.review_condition(assert, &entry.key("assert")),
            Check::Assert { for_each: Some(for_each), assert } => {
                documents.require_match(for_each, &entry.key("for_each"), "the rule would never apply");
                if documents.has_no_doubt(for_each) {
                    documents.review_condition(&Check::offenders(Some(for_each), assert), &entry.key("assert"));
                }
            }
            Check::EanCheckDigit if version.datasource.is_none() && !section.is_faulty("datasource") => {
                entry.error(
                    "this check reads the datasources, and there are none",
                    "set `datasource`, or remove the rule",
                );
            }
            _ if check.needs_series() && version.time_series.is_none() && !section.is_faulty("time_series") => {
                entry
                    .error("this check reads time series, and there are none", "set `time_series`, or remove the rule");
            }
            _ => {}
        }
        let style = version.acknowledgement.as_ref().map(|settings| &settings.style);
        match code.as_ref().zip(style) {
            Some((code, style)) if *code == style.codes.accepted => {
                entry
                    .key("code")
                    .error(format!("{code} would tell the sender that it is accepted"), "use another code");
            }
            Some((code, style)) if !style.format.has_reason(code) => entry.key("code").warning(
                format!("ENTSO-E's list has no reason code {code}, so its schema will refuse the acknowledgement"),
                "use one such as A46 or 999, unless your market has added this one",
            ),
            _ => {}
        }
    }
    if let Some(IdentityPaths { key, version }) = &version.identity {
        let keys =
            key.iter().enumerate().map(|(index, expression)| (expression, section.key("identity.key").index(index)));
        for (expression, place) in keys.chain(version.iter().map(|it| (it, section.key("identity.version")))) {
            documents.require_match(expression, &place, "every document would fail");
        }
    }
}
