//! The steps of a decision, in the order of `docs/routing.md`.
//!
//! Each step gives a named result to the next. `Steps::run` notes what each has found, because that is stored however
//! the decision ends.

use gridpost_config::{MessageType, TypeMatch, TypeVersion};
use gridpost_domain::{Code, NamespaceId};
use gridpost_ledger::commands::Decision;
use gridpost_ledger::{Classification, Findings, Placement, Result};
use gridpost_xml::{Tree, Unwrapped, XPaths};

use crate::acceptance::{Concluded, Validation, Whole};
use crate::answers::answer_paths;
use crate::case::Case;
use crate::classify::{classification_of, type_in};
use crate::outcome::{Outcome, Product, Stop};
use crate::ownership::{Course, Parsed};
use crate::rule_check::RuleCheck;
use crate::search_keys::add_search_keys;
use crate::values::datasources_of;

/// One run through the steps.
struct Steps<'a> {
    case: &'a Case<'a>,
    findings: Findings,
    /// As far as is known yet.
    is_answer: bool,
}

impl Case<'_> {
    pub async fn decide(&self) -> Result<Outcome> {
        if self.message.is_withdrawal() {
            return Ok(self.decide_withdrawal());
        } else if self.message.is_archive() {
            return Ok(self.decide_archive());
        } else if self.message.is_stand_in() {
            return Ok(self.decide_stand_in());
        }
        let mut steps = Steps::new(self);
        let concluded = steps.run().await;
        let Steps { mut findings, is_answer, .. } = steps;
        let Concluded { decision, product } = match concluded {
            Ok(concluded) => concluded,
            Err(stop) => Concluded { decision: self.decision_after(stop, is_answer)?, product: Product::Nothing },
        };
        // A no counts in whatever form it comes, and a yes only if it is valid.
        if findings.validated_against.is_none() {
            findings.answers.retain(|matched| matched.answer.is_plain_refusal);
        }
        if let Placement::Unresolved { is_shared: is_shared @ false, .. } = &mut findings.placement
            && findings.datasources.is_empty()
        {
            *is_shared = self.is_shared_by_its_text().await?;
        }
        Ok(Outcome { findings, decision, product })
    }

    fn decision_after(&self, stop: Stop, is_answer: bool) -> Result<Decision> {
        // Nobody would hear of a part's rejection, since its original has been acknowledged, or of an answer's.
        let can_be_rejected = self.message.part_of().is_none() && !is_answer;
        match stop {
            Stop::Reject(problem) if can_be_rejected => Ok(Decision::Reject(problem)),
            Stop::Reject(problem) | Stop::Fail(problem) => Ok(Decision::Fail(problem)),
            Stop::Storage(error) => Err(error),
        }
    }

    fn authentic_document(&self) -> Result<Unwrapped<'_>, Stop> {
        let document = Unwrapped::of(self.payload);
        let breaks_a_limit = document.as_ref().is_err_and(|problem| problem.code != Code::NotWellFormed);
        if !breaks_a_limit {
            self.check_signature().map_err(Stop::Fail)?;
        }
        document.map_err(Stop::Reject)
    }

    fn type_for(&self, namespace: &NamespaceId, tree: &Tree<'_>) -> Result<TypeMatch<'_>, Stop> {
        type_in(self.config, namespace, &tree.root_name(), self.message).map_err(Stop::Fail)
    }

    /// `None` if what the message came in under stands.
    fn reclassify(&self, tree: &Tree<'_>, polled_type: TypeMatch<'_>) -> Result<Option<Classification>, Stop> {
        if polled_type.name == self.message.message_type() && !self.message.has_provisional_queue_name() {
            return Ok(None);
        }
        Ok(Some(classification_of(polled_type, Some(tree), &self.message.overrides()).map_err(Stop::Fail)?))
    }
}

impl<'a> Steps<'a> {
    /// Until the document is read, the type that the message came in under stands for it.
    fn new(case: &'a Case<'a>) -> Self {
        let config_set = case.config.config_set_of(&case.message.polled().0);
        let expected = config_set.and_then(|set| set.message_types.get(case.message.message_type()));
        Self {
            case,
            findings: Findings { may_split: expected.is_some_and(MessageType::splits), ..Findings::default() },
            is_answer: expected.is_some_and(|expected| expected.versions.iter().all(TypeVersion::is_always_an_answer)),
        }
    }

    async fn run(&mut self) -> Result<Concluded, Stop> {
        let Self { case, findings, is_answer } = self;
        let polled = &case.message.polled().0;

        let document = case.authentic_document()?;
        let tree = document.parse().map_err(Stop::Reject)?;
        findings.root = Some(tree.root_name());

        let polled_type = case.type_for(polled, &tree)?;
        add_search_keys(&mut findings.keys, &tree, polled_type);
        findings.reclassified = case.reclassify(&tree, polled_type)?;

        let datasources = datasources_of(&tree, polled_type).map_err(Stop::Fail)?;
        findings.datasources.clone_from(&datasources);
        let xpaths = XPaths::new(&polled_type.version.xml_namespaces);
        let check = case.last_check(&tree, Some(polled_type), &xpaths, &datasources).await?;
        let answer_paths = answer_paths(&tree, polled_type).map_err(Stop::Fail)?;
        *is_answer = answer_paths.is_some();

        let parsed = Parsed { document: &document, tree: &tree, polled_type, datasources: &datasources, answer_paths };
        let mut rule_check = RuleCheck::new(case, &tree, polled_type);
        let ownership = case.find_owner(&parsed, &check, &mut rule_check).await?;
        findings.placement = ownership.placement;
        findings.answers = ownership.answers;
        findings.may_split = ownership.may_split;

        // An objection waits until the document is known to be valid, because an invalid one is rejected regardless.
        let objection = match ownership.course {
            Course::Whole => None,
            Course::Objected(objection) => {
                check.owners.bring_forward(&mut findings.datasources);
                Some(objection)
            }
            Course::Split(bundle) => {
                findings.validated_against = case.validate_bundle(&parsed, &bundle).await?;
                return case.split(&parsed, *bundle, &check).await;
            }
        };

        let namespace = findings.placement.namespace().map_or(polled, |resolved| &resolved.0);
        let own_type = case.type_for(namespace, &tree)?;
        if own_type.version != polled_type.version {
            add_search_keys(&mut findings.keys, &tree, own_type);
        }
        let qos = findings.reclassified.as_ref().map_or(case.message.qos(), |classification| classification.qos);
        let whole = Whole { case, parsed: &parsed, namespace, own_type, qos };

        if let Validation::Invalid(problem) = whole.validate().await? {
            return whole.conclude_invalid(problem, objection, &findings.answers);
        }
        findings.validated_against = Some(own_type.version.schema.clone());

        let content = whole.check_content(&mut rule_check, objection)?;
        whole.accept(content)
    }
}
