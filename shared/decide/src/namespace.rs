//! Whose message it is.

use gridpost_config::TypeMatch;
use gridpost_domain::{Code, DatasourceId, Interval, NamespaceId, OnUnknownDatasource, Problem, ResolvedNamespace};
use gridpost_market::{Excerpts, Subject, SubjectPaths, Subjects, Timing};
use gridpost_xml::{Tree, XPaths};

use crate::case::Case;
use crate::classify::{calendar_of_dates, series_options};
use crate::last_check::{LastCheck, until_reception};
use crate::objections::MixedOwners;
use crate::outcome::Stop;
use crate::owners::{Owners, some_of};
use crate::parts::excerpts_of;
use crate::plan::Plan;
use crate::planner::{Planned, Planner};
use crate::rule_check::RuleCheck;
use crate::shares::{Claimants, Share, Stretch};
use crate::validity::SeriesFaults;

const NO_TIME: &str = "nothing says when it was measured; give the type `time_series` or `effective_at`";

pub(crate) enum Resolution<'t> {
    Resolved(ResolvedNamespace, String),
    Divided(Box<Bundle<'t>>),
    Objected(Stop),
    /// An objection that must hold up no other point.
    Stray(Problem),
}

/// A document that is to be split.
pub(crate) struct Bundle<'t> {
    pub plan: Plan,
    pub excerpts: Excerpts<'t>,
}

/// What each stretch of a document is about, each with a time.
struct Dated {
    subjects: Vec<Subject>,
    /// Whether they are the series of `each`.
    are_series: bool,
    /// One of them has no time of its own, and a point that has had two owners.
    lacks_time: bool,
}

fn resolved(namespace: &NamespaceId, reason: impl Into<String>) -> Resolution<'static> {
    Resolution::Resolved(ResolvedNamespace(namespace.clone()), reason.into())
}

fn failed(code: Code, detail: impl AsRef<str>) -> Resolution<'static> {
    Resolution::Objected(Stop::Fail(Problem::new(code, detail)))
}

fn as_stray(resolution: Resolution<'static>) -> Resolution<'static> {
    match resolution {
        Resolution::Objected(Stop::Fail(problem)) => Resolution::Stray(problem),
        accepted_or_rejected => accepted_or_rejected,
    }
}

impl Case<'_> {
    /// An error leaves open whether the document is to be split.
    pub(crate) fn resolve_namespace<'t>(
        &self,
        tree: &'t Tree<'t>,
        found: TypeMatch<'t>,
        datasources: &[DatasourceId],
        check: &LastCheck<'t>,
        rule_check: &mut RuleCheck<'_>,
        faults: &SeriesFaults,
    ) -> Result<Resolution<'t>, Stop> {
        let claimants = Claimants::of(self.config, self.message);
        let owners = &check.owners;
        if let Some(resolution) = self.without_look_up(found, &claimants, datasources) {
            return Ok(resolution);
        }
        let split = if claimants.chosen.is_none() { found.version.split.as_ref() } else { None };
        let each = split.map(|split| split.each.as_str());
        let mut dated = self.subjects(tree, found, each, owners, datasources, faults).map_err(Stop::about_content)?;
        self.supply_times(&mut dated, found, &claimants, owners);

        let mut why_whole = "the type has no `split`".to_owned();
        if dated.are_series
            && let Some(split) = split
        {
            let excerpts = excerpts_of(tree, found).map_err(Stop::Fail)?;
            let planner =
                Planner { message: self.message, found, claimants: &claimants, check, excerpts: &excerpts, faults };
            match planner.plan(&dated.subjects, split.by, rule_check).map_err(Stop::about_content)? {
                Planned::Parts(plan) => return Ok(Resolution::Divided(Box::new(Bundle { plan, excerpts }))),
                Planned::Rejected(plan) => {
                    let style = found.version.acknowledgement.as_ref().map(|settings| settings.style.codes.clone());
                    let codes = style.unwrap_or_else(|| self.code_format(found).default_codes());
                    return Ok(match plan.total_rejection(rule_check.of_surroundings(), &codes.unknown_datasource) {
                        Some(problem) => Resolution::Objected(Stop::Reject(problem)),
                        None => self.unknown(found, &claimants, datasources, String::new()),
                    });
                }
                Planned::Whole { obstacle } => {
                    why_whole = format!("it cannot be cut: {}", obstacle.unwrap_or_default())
                }
            }
        } else if found.version.split.is_some() {
            why_whole = "it is not split".to_owned();
        }
        let mut stretches: Vec<(&str, Stretch<'_>)> = Vec::new();
        for subject in &dated.subjects {
            for id in &subject.datasources {
                stretches
                    .extend(claimants.timeline(owners, id, &subject.times).into_iter().map(|it| (id.as_str(), it)));
            }
        }
        let why_whole = if dated.lacks_time { NO_TIME } else { &why_whole };
        Ok(self.place_whole(found, &claimants, &stretches, datasources, why_whole))
    }

    fn without_look_up(
        &self,
        found: TypeMatch<'_>,
        claimants: &Claimants<'_>,
        datasources: &[DatasourceId],
    ) -> Option<Resolution<'static>> {
        if let Some(choice) = self.message.choice() {
            if choice.is_forced {
                return Some(resolved(&choice.namespace, "an operator chose it, by force"));
            }
            return datasources.is_empty().then(|| resolved(&choice.namespace, "an operator chose it"));
        }
        // Its points went with it, and would now look like strays for the fallback.
        if let Some(removed) = self.message.resolved().filter(|it| !self.config.namespaces.contains_key(&it.0)) {
            return Some(resolved(&removed.0, "it was this namespace's when that was removed"));
        }
        if !datasources.is_empty() {
            return None;
        }
        let Some(expression) = &found.version.datasource else {
            return Some(resolved(claimants.former.unwrap_or(claimants.polled), "the type has no datasource"));
        };
        Some(match claimants.taker_of_nameless(found.settings) {
            Some(taker) => resolved(taker, "no datasource could be read"),
            None => failed(Code::NoDatasource, format!("`{expression}` finds no datasource in it")),
        })
    }

    /// Where no owner has dates, no time is read.
    fn subjects(
        &self,
        tree: &Tree<'_>,
        found: TypeMatch<'_>,
        each: Option<&str>,
        owners: &Owners,
        datasources: &[DatasourceId],
        faults: &SeriesFaults,
    ) -> Result<Dated, Problem> {
        let datasource = if each.is_some() || owners.has_dates() { found.version.datasource.as_deref() } else { None };
        let Some(datasource) = datasource else {
            let whole = Subject { datasources: datasources.to_vec(), ..Subject::default() };
            return Ok(Dated { subjects: vec![whole], are_series: false, lacks_time: false });
        };
        let xpaths = &XPaths::new(&found.version.xml_namespaces);
        let mut subjects = Subjects::read(tree, &SubjectPaths { xpaths, datasource, each })?;
        if owners.has_dates() {
            let timing = Timing {
                series: series_options(found)?,
                effective_at: found.version.effective_path(),
                calendar: &calendar_of_dates(self.config, Some(found)),
                is_faulty: &|index| faults.contains_key(&index),
            };
            subjects.read_times(xpaths, &timing)?;
        }
        Ok(Dated { subjects: subjects.all, are_series: subjects.are_series, lacks_time: false })
    }

    /// The time of reception stands in for a missing one only where that cannot favour one of two owners.
    fn supply_times(&self, dated: &mut Dated, found: TypeMatch<'_>, claimants: &Claimants<'_>, owners: &Owners) {
        let reception = Interval::instant(self.message.first_reception());
        let past = until_reception(self.message);
        let is_in_doubt = owners.has_dates() && !found.version.counts_reception();
        for subject in dated.subjects.iter_mut().filter(|subject| subject.times.is_empty()) {
            if is_in_doubt && subject.datasources.iter().any(|id| claimants.changes_hands(owners, id, past)) {
                subject.times.push(past);
                dated.lacks_time = true;
            } else {
                subject.times.push(reception);
            }
        }
    }

    fn place_whole(
        &self,
        found: TypeMatch<'_>,
        claimants: &Claimants<'_>,
        stretches: &[(&str, Stretch<'_>)],
        datasources: &[DatasourceId],
        why_whole: &str,
    ) -> Resolution<'static> {
        let polled = claimants.polled;
        let objections = MixedOwners { claimants, stretches, names_others: self.may_name_others() };
        match objections.only_share() {
            Some(Share::Owner(owner)) if self.message.resend().is_some() => {
                resolved(owner, "it was cut for this namespace")
            }
            Some(Share::Owner(owner)) if claimants.chosen.is_some() => resolved(owner, "an operator chose it"),
            Some(Share::Owner(owner)) if claimants.former == Some(owner) => resolved(owner, "the original lies here"),
            Some(Share::Owner(owner)) if owner == polled => resolved(owner, "the polled namespace has its datasources"),
            Some(Share::Owner(owner)) => {
                resolved(owner, format!("it has its datasources, as an owner behind {polled}"))
            }
            Some(Share::Fallback(fallback)) => {
                resolved(fallback, format!("{polled} does not have its datasources, and this is its fallback"))
            }
            Some(Share::Unknown) => {
                let unknown = self.unknown(found, claimants, datasources, objections.other_holders());
                if claimants.owners.is_empty() { unknown } else { as_stray(unknown) }
            }
            Some(Share::Lapsed) => {
                as_stray(self.unknown(found, claimants, datasources, " for the time that counts".to_owned()))
            }
            Some(Share::Foreign | Share::Contested) | None => {
                Resolution::Objected(Stop::Fail(objections.problem(why_whole)))
            }
        }
    }

    fn unknown(
        &self,
        found: TypeMatch<'_>,
        claimants: &Claimants<'_>,
        ids: &[DatasourceId],
        holders: String,
    ) -> Resolution<'static> {
        let polled = claimants.polled;
        let ids = some_of(ids);
        match found.settings.on_unknown_datasource {
            OnUnknownDatasource::Accept => resolved(polled, "its datasources are unknown, which the type accepts"),
            // The sender reads this one, and has no business with our namespaces.
            OnUnknownDatasource::Reject => {
                Resolution::Objected(Stop::Reject(Problem::new(Code::UnknownDatasource, format!("{ids} is not known"))))
            }
            OnUnknownDatasource::Error => {
                let owners = if claimants.owners.is_empty() { "" } else { " or its owners" };
                let fallback = if claimants.fallback.is_some() { " or its fallback" } else { "" };
                failed(
                    Code::UnknownDatasource,
                    format!("datasource {ids} is not known to {polled}{owners}{fallback}{holders}"),
                )
            }
        }
    }
}
