//! Whose message it is.

use gridpost_config::TypeMatch;
use gridpost_domain::{Code, Interval, NamespaceId, OnNoDatasource, OnUnknownDatasource, Problem, ResolvedNamespace};
use gridpost_xml::{Excerpts, Subject, SubjectPaths, Subjects, Timing, Tree, XPaths};

use crate::case::{Case, Stop};
use crate::classify::series_options;
use crate::objections::Objections;
use crate::owners::{Owners, some_of};
use crate::parts::excerpts_of;
use crate::plan::Plan;
use crate::planner::{Planned, Planner};
use crate::shares::{Claimants, Share, Stretch};
use crate::vetting::Vetting;

pub(crate) enum Resolution<'t> {
    Resolved(ResolvedNamespace, String),
    Divided(Plan, Box<Excerpts<'t>>),
    Objected(Stop),
}

fn resolved(namespace: &NamespaceId, reason: impl Into<String>) -> Resolution<'static> {
    Resolution::Resolved(ResolvedNamespace(namespace.clone()), reason.into())
}

fn failed(code: Code, detail: impl AsRef<str>) -> Resolution<'static> {
    Resolution::Objected(Stop::Error(Problem::new(code, detail)))
}

impl Case<'_> {
    /// An error is trouble with storage, or leaves open whether the document is to be split.
    pub(crate) async fn resolve_namespace<'t>(
        &self,
        tree: &'t Tree<'t>,
        found: TypeMatch<'t>,
        datasources: &mut [String],
        vetting: &mut Vetting<'_>,
    ) -> Result<Resolution<'t>, Stop> {
        let claimants = Claimants::of(self.config, self.message);
        let expression = match (claimants.chosen, &found.version.datasource) {
            (Some(chosen), _) if self.message.is_forced && self.message.replay.is_some() => {
                return Ok(resolved(chosen, "the original lies here"));
            }
            (Some(chosen), _) if self.message.is_forced => {
                return Ok(resolved(chosen, "an operator chose it, by force"));
            }
            (_, Some(expression)) if !datasources.is_empty() => expression,
            (Some(chosen), _) => return Ok(resolved(chosen, "an operator chose it")),
            (None, None) => return Ok(resolved(claimants.polled, "the type has no datasource")),
            (None, Some(_)) if found.settings.on_no_datasource == OnNoDatasource::Accept => {
                return Ok(resolved(claimants.polled, "no datasource could be read"));
            }
            (None, Some(expression)) => {
                return Ok(failed(Code::NoDatasource, format!("`{expression}` finds no datasource in it")));
            }
        };
        let owners = self.lookups.owners(self.config, datasources).await?;
        let split = found.version.split.as_ref().filter(|_| claimants.chosen.is_none());
        let paths = (expression.as_str(), split.map(|it| it.each.as_str()));
        let (subjects, are_series) =
            self.subjects(tree, found, paths, &owners, datasources).map_err(Stop::about_content)?;

        let mut why_whole = "the type has no `split`".to_owned();
        if let Some(split) = split.filter(|_| are_series) {
            let excerpts = excerpts_of(tree, found).map_err(Stop::Error)?;
            let planner =
                Planner { message: self.message, found, claimants: &claimants, owners: &owners, excerpts: &excerpts };
            match planner.plan(&subjects, split.by, vetting).map_err(Stop::about_content)? {
                Planned::Parts(plan) => return Ok(Resolution::Divided(plan, excerpts.into())),
                Planned::Rejected(plan) => {
                    let style = found.version.acknowledgement.as_ref().map(|settings| settings.style.codes.clone());
                    let codes = style.unwrap_or_else(|| self.code_format(found).default_codes());
                    return Ok(match plan.total_rejection(vetting.of_surroundings(), &codes.unknown_datasource) {
                        Some(problem) => Resolution::Objected(Stop::Rejected(problem)),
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
        for subject in &subjects {
            for id in &subject.datasources {
                stretches
                    .extend(claimants.timeline(&owners, id, &subject.times).into_iter().map(|it| (id.as_str(), it)));
            }
        }
        let resolution = self.place_whole(found, &claimants, &stretches, (datasources, &why_whole));
        if matches!(resolution, Resolution::Objected(_)) {
            owners.bring_forward(datasources);
        }
        Ok(resolution)
    }

    /// Each with a time, and whether they are the series of `each`. Where no owner has dates, no time is read.
    fn subjects(
        &self,
        tree: &Tree<'_>,
        found: TypeMatch<'_>,
        (datasource, each): (&str, Option<&str>),
        owners: &Owners,
        datasources: &[String],
    ) -> Result<(Vec<Subject>, bool), Problem> {
        let reception = Interval::instant(self.message.first_reception());
        if each.is_none() && !owners.has_dates() {
            return Ok((vec![Subject { id: None, datasources: datasources.to_vec(), times: vec![reception] }], false));
        }
        let xpaths = &XPaths::new(&found.version.xml_namespaces);
        let mut subjects = Subjects::read(tree, &SubjectPaths { xpaths, datasource, each })?;
        if owners.has_dates() {
            let (effective_at, time_zone) = (found.version.effective_at.as_deref(), &self.config.time_zone());
            subjects.read_times(xpaths, &Timing { series: series_options(found)?, effective_at, time_zone })?;
        }
        subjects.all.iter_mut().filter(|it| it.times.is_empty()).for_each(|it| it.times.push(reception));
        Ok((subjects.all, subjects.are_series))
    }

    fn place_whole(
        &self,
        found: TypeMatch<'_>,
        claimants: &Claimants<'_>,
        stretches: &[(&str, Stretch<'_>)],
        (datasources, why_whole): (&[String], &str),
    ) -> Resolution<'static> {
        let polled = claimants.polled;
        // A submitter may get to read the problem, and must not learn from it whose a datasource is.
        let names_others = self.message.hub().is_some() || self.lookups.is_for_an_operator();
        let objections = Objections { claimants, stretches, names_others };
        match objections.only_share() {
            Some(Share::Owner(owner)) if claimants.chosen.is_some() => resolved(owner, "an operator chose it"),
            Some(Share::Owner(owner)) if owner == polled => resolved(owner, "the polled namespace has its datasources"),
            Some(Share::Owner(owner)) => {
                resolved(owner, format!("it has its datasources, as an owner behind {polled}"))
            }
            Some(Share::Fallback(fallback)) => {
                resolved(fallback, format!("{polled} does not have its datasources, and this is its fallback"))
            }
            Some(Share::Unknown) => self.unknown(found, claimants, datasources, objections.other_holders()),
            Some(Share::Foreign | Share::Contested) | None => {
                Resolution::Objected(Stop::Error(objections.problem(why_whole)))
            }
        }
    }

    fn unknown(
        &self,
        found: TypeMatch<'_>,
        claimants: &Claimants<'_>,
        ids: &[String],
        holders: String,
    ) -> Resolution<'static> {
        let (polled, ids) = (claimants.polled, some_of(ids));
        match found.settings.on_unknown_datasource {
            OnUnknownDatasource::Accept => resolved(polled, "its datasources are unknown, which the type accepts"),
            // The sender reads this one, and has no business with our namespaces.
            OnUnknownDatasource::Reject => Resolution::Objected(Stop::Rejected(Problem::new(
                Code::UnknownDatasource,
                format!("{ids} is not known"),
            ))),
            OnUnknownDatasource::Error => {
                let owners = if claimants.owners.is_empty() { "" } else { " or its owners" };
                let fallback =
                    claimants.fallback.map(|it| format!(" or its fallback {}", it.namespace)).unwrap_or_default();
                failed(
                    Code::UnknownDatasource,
                    format!("datasource {ids} is not known to {polled}{owners}{fallback}{holders}"),
                )
            }
        }
    }
}
