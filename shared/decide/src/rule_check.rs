//! Runs the rules. The owners of one document may have different config sets, whose rules each run once.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use gridpost_config::TypeMatch;
use gridpost_domain::{Code, NamespaceId, Problem, Reasons};
use gridpost_market::acknowledgement::AckFormat;
use gridpost_market::rules::{Examination, Faults};
use gridpost_market::{Excerpts, SeriesFormat};
use gridpost_xml::{Tree, XPaths};

use crate::case::Case;
use crate::classify::{series_options, type_in};

pub(crate) struct RuleCheck<'a> {
    case: &'a Case<'a>,
    tree: &'a Tree<'a>,
    polled_type: TypeMatch<'a>,
    by_config_set: BTreeMap<&'a str, Faults>,
}

impl Case<'_> {
    /// Whose codes a rejection has: those of the acknowledgement that will carry them, if there is one.
    pub(crate) fn code_format(&self, polled_type: TypeMatch<'_>) -> AckFormat {
        match (&polled_type.version.acknowledgement, polled_type.version.time_series) {
            (Some(settings), _) => settings.style.format,
            (None, Some(SeriesFormat::Cim)) => AckFormat::Iec62325,
            (None, _) => AckFormat::Nedu,
        }
    }
}

impl<'a> RuleCheck<'a> {
    pub fn new(case: &'a Case<'a>, tree: &'a Tree<'a>, polled_type: TypeMatch<'a>) -> Self {
        Self { case, tree, polled_type, by_config_set: BTreeMap::new() }
    }

    pub fn rejection(&mut self, namespace: &NamespaceId) -> Result<Option<Problem>, Problem> {
        let faults = self.faults(namespace, None)?.into_iter().flat_map(Faults::values);
        Ok(Reasons::from_iter(faults).into_problem(Code::RuleFailed))
    }

    pub fn of_series(
        &mut self,
        namespace: &NamespaceId,
        split: &Excerpts<'_>,
        index: usize,
    ) -> Result<Reasons, Problem> {
        Ok(self
            .faults(namespace, Some(split))?
            .and_then(|faults| faults.get(&Some(index)))
            .cloned()
            .unwrap_or_default())
    }

    /// What has been found outside all series, which no part can be cut loose from.
    pub fn of_surroundings(&self) -> Reasons {
        self.by_config_set.values().filter_map(|faults| faults.get(&None)).collect()
    }

    /// `None` where no rules apply. A namespace that lacks the type has an error of its own.
    fn faults(&mut self, namespace: &NamespaceId, split: Option<&Excerpts<'_>>) -> Result<Option<&Faults>, Problem> {
        let Case { config, message, .. } = self.case;
        let tree = self.tree;
        if message.has_passed_rules() {
            return Ok(None);
        }
        let Some(settings) = config.namespaces.get(namespace) else {
            return Ok(None);
        };
        let entry = match self.by_config_set.entry(&settings.config_set) {
            Entry::Occupied(known) => return Ok(Some(known.into_mut())),
            Entry::Vacant(entry) => entry,
        };
        let Ok(found) = type_in(config, namespace, &tree.root_name(), message) else { return Ok(None) };
        let examination = Examination {
            rules: &found.version.rules,
            xpaths: &XPaths::new(&found.version.xml_namespaces),
            datasource: found.version.datasource.as_deref(),
            series: series_options(found)?,
            received_at: message.first_reception(),
            format: self.case.code_format(self.polled_type),
        };
        Ok(Some(entry.insert(examination.run(tree, split)?)))
    }
}
