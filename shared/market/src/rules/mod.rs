//! A message type's rules about content, and the faults that they find in a document.

mod assertion;
mod checks;
mod rule;

use std::collections::BTreeMap;

use gridpost_domain::{Code, Problem, Reasons, RejectReason, has_valid_check_digit};
use gridpost_xml::{Element, Tree, XPathError, XPaths};
use jiff::Timestamp;

use self::checks::{Breach, CheckedPeriod, shown};
pub use self::rule::{Check, Codes, Rule};
use crate::acknowledgement::AckFormat;
use crate::series::all_periods;
use crate::{Excerpts, SeriesOptions};

/// A type's rules, with all that they go by.
pub struct Examination<'a> {
    pub rules: &'a [Rule],
    pub xpaths: &'a XPaths,
    pub datasource: Option<&'a str>,
    pub series: Option<SeriesOptions<'a>>,
    pub received_at: Timestamp,
    /// Picks the code of a rule that has none.
    pub format: AckFormat,
}

/// By the index of the series of a `split` in which they lie. Those that lie in none are under `None`.
pub type Faults = BTreeMap<Option<usize>, Reasons>;

impl Examination<'_> {
    /// The tree need not be valid. What cannot be read as a series is left to [`crate::read_series`] to refuse.
    pub fn run(&self, tree: &Tree<'_>, split: Option<&Excerpts<'_>>) -> Result<Faults, Problem> {
        let mut faults = Faults::new();
        if self.rules.is_empty() {
            return Ok(faults);
        }
        let mut report = |rule: Option<&Rule>, at: Element<'_>, codes: Codes, found: &dyn Fn() -> String| {
            let code = rule.and_then(|rule| rule.code.as_deref()).unwrap_or(codes.of(self.format));
            let reasons = faults.entry(split.and_then(|split| split.series_around(at))).or_default();
            reasons.add(code, || describe(code, rule.and_then(|rule| rule.text.as_deref()), at, &found()));
        };
        if let Some(options) = &self.series {
            for period in all_periods(tree, options)? {
                let subject = CheckedPeriod::of(&period, options, self.received_at);
                let always = subject.contradictions().into_iter().map(|breach| (None, breach));
                let by_rule = self
                    .rules
                    .iter()
                    .flat_map(|rule| subject.breaches(&rule.check).into_iter().map(move |it| (Some(rule), it)));
                for (rule, Breach { at, codes, found }) in always.chain(by_rule) {
                    report(rule, at, codes, &|| found.clone());
                }
            }
        }
        for rule in self.rules {
            match (&rule.check, self.datasource) {
                (Check::Assert { for_each, assert }, _) => {
                    let offenders = Check::offenders(for_each.as_deref(), assert);
                    for node in self.xpaths.nodes(tree, &offenders).map_err(misconfigured)? {
                        let found = || assertion::found(tree, node, rule.text.is_none().then_some(assert));
                        report(Some(rule), element_at(tree, node.node_id()), Codes::UNSPECIFIED, &found);
                    }
                }
                (Check::EanCheckDigit, Some(datasource)) => {
                    for (node, id) in self.xpaths.located_values(tree, datasource).map_err(misconfigured)? {
                        let at = node.map_or(tree.root(), |node| element_at(tree, node.node_id()));
                        if !has_valid_check_digit(id.trim()) {
                            let found = || format!("{} has a wrong check digit", shown(id.trim()));
                            report(Some(rule), at, Codes::CHECK_DIGIT, &found);
                        }
                    }
                }
                _ => {}
            }
        }
        Ok(faults)
    }
}

fn misconfigured(error: XPathError) -> Problem {
    Problem::new(Code::BadConfiguration, format!("a rule: {error}"))
}

/// For a text its parent, and for the document its root.
fn element_at<'t>(tree: &'t Tree<'t>, id: uppsala::NodeId) -> Element<'t> {
    let node = Element { tree, id };
    if node.name().is_empty() { node.parent().unwrap_or(tree.root()) } else { node }
}

fn describe(code: &str, own_text: Option<&str>, at: Element<'_>, found: &str) -> RejectReason {
    let around = std::iter::successors(Some(at), |element| element.parent());
    let series = around.filter(|it| it.name().ends_with("Series")).find_map(|it| it.text_at("mRID"));
    let name = series.as_deref().map(|id| format!("series {}, ", shown(id))).unwrap_or_default();
    let own_text = own_text.map(|text| format!("{text}: ")).unwrap_or_default();
    RejectReason::new(code, &format!("{name}line {}: {own_text}{found}", at.line()), series.as_deref())
}
