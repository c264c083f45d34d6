//! The step that says whose a document is, or that it is to be split. Its result has passed the last check.

use gridpost_config::{AnswerPaths, TypeMatch};
use gridpost_domain::{DatasourceId, LedgerConfig};
use gridpost_ledger::{MatchedAnswer, Placement};
use gridpost_xml::{Tree, Unwrapped};

use crate::answers::AnswerOwner;
use crate::case::Case;
use crate::classify::series_options;
use crate::last_check::LastCheck;
use crate::namespace::{Bundle, Resolution};
use crate::outcome::Stop;
use crate::parts::excerpts_of;
use crate::rule_check::RuleCheck;
use crate::validity::{SeriesFaults, Validity};

/// A well-formed document of a known type.
pub(crate) struct Parsed<'t> {
    pub document: &'t Unwrapped<'t>,
    pub tree: &'t Tree<'t>,
    pub polled_type: TypeMatch<'t>,
    pub datasources: &'t [DatasourceId],
    /// Set for a hub's answer.
    pub answer_paths: Option<&'t AnswerPaths>,
}

pub(crate) struct FoundOwner<'t> {
    pub placement: Placement,
    pub course: Course<'t>,
    pub answers: Vec<MatchedAnswer>,
    pub may_split: bool,
}

/// How a document goes on.
pub(crate) enum Course<'t> {
    Whole,
    Split(Box<Bundle<'t>>),
    Objected(Stop),
}

impl Case<'_> {
    pub(crate) async fn find_owner<'t>(
        &self,
        parsed: &Parsed<'t>,
        check: &LastCheck<'t>,
        rule_check: &mut RuleCheck<'_>,
    ) -> Result<FoundOwner<'t>, Stop> {
        let Parsed { document, tree, polled_type, datasources, answer_paths } = *parsed;
        let AnswerOwner { resolution, answers, is_shared } = match answer_paths {
            Some(paths) => self.resolve_answer(document, tree, polled_type, paths).await?,
            None => {
                let faults = self.series_faults(tree, polled_type).await?;
                let resolution = self.resolve_namespace(tree, polled_type, datasources, check, rule_check, &faults);
                AnswerOwner { resolution, answers: Vec::new(), is_shared: false }
            }
        };
        let may_split =
            polled_type.version.split.is_some() && matches!(resolution, Err(_) | Ok(Resolution::Divided(_)));
        let is_shared = is_shared || self.is_shared(&check.owners, false);
        let (placement, course) = match resolution {
            Ok(Resolution::Resolved(namespace, reason)) => match check.objection_to(&namespace.0) {
                None => (Placement::Resolved { namespace, reason }, Course::Whole),
                Some(problem) => (Placement::unresolved(is_shared), Course::Objected(Stop::Fail(problem))),
            },
            Ok(Resolution::Divided(bundle)) => {
                let has_others_parts = bundle.plan.has_parts_of_others_than(&self.message.polled().0);
                (Placement::unresolved(self.is_shared(&check.owners, has_others_parts)), Course::Split(bundle))
            }
            Ok(Resolution::Stray(problem)) => {
                (Placement::Unresolved { is_shared, is_stray: true }, Course::Objected(Stop::Fail(problem)))
            }
            Ok(Resolution::Objected(stop)) | Err(stop) => (Placement::unresolved(is_shared), Course::Objected(stop)),
        };
        Ok(FoundOwner { placement, course, answers, may_split })
    }

    /// A sender that is told of a rejection sends the whole document again. Any other's valid series must go on.
    async fn series_faults(&self, tree: &Tree<'_>, found: TypeMatch<'_>) -> Result<SeriesFaults, Stop> {
        let is_original_from_hub = self.message.hub().is_some() && self.message.part_of().is_none();
        let is_told = self.message.hub().is_some_and(|hub| self.config.takes_acknowledgements(&hub.connection))
            && found.version.acknowledgement.is_some();
        if found.version.split.is_none() || !is_original_from_hub || is_told {
            return Ok(SeriesFaults::new());
        }
        let (Ok(excerpts), Ok(series)) = (excerpts_of(tree, found), series_options(found)) else {
            return Ok(SeriesFaults::new());
        };
        let schema = self.schema_of(found).await?;
        Ok(Validity { schema: &schema, series }.faults_in(tree, &excerpts))
    }
}
