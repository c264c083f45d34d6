//! The last steps: a document is validated, and then accepted whole or split.

use gridpost_config::TypeMatch;
use gridpost_domain::{Code, NamespaceId, Problem, Qos, Target};
use gridpost_ledger::commands::{Acceptance, Decision, SplitOrder};
use gridpost_ledger::{MAX_LISTED_DATASOURCES, MatchedAnswer, keys};
use gridpost_market::check_values;

use crate::arrivals;
use crate::case::Case;
use crate::classify::series_options;
use crate::last_check::LastCheck;
use crate::namespace::Bundle;
use crate::outcome::{AcceptedContent, Product, Stop};
use crate::outline::outlines_of;
use crate::ownership::Parsed;
use crate::record::Content;
use crate::rule_check::RuleCheck;

pub(crate) struct Concluded {
    pub decision: Decision,
    pub product: Product,
}

pub(crate) enum Validation {
    Valid,
    Invalid(Problem),
}

/// A document that is not split, under its owner's type. With no owner, that is the polled namespace's.
pub(crate) struct Whole<'a> {
    pub case: &'a Case<'a>,
    pub parsed: &'a Parsed<'a>,
    pub namespace: &'a NamespaceId,
    pub own_type: TypeMatch<'a>,
    pub qos: Qos,
}

impl Whole<'_> {
    pub async fn validate(&self) -> Result<Validation, Stop> {
        match self.case.schema_of(self.own_type).await?.validate(self.parsed.tree) {
            Ok(()) => Ok(Validation::Valid),
            Err(problem) => Ok(Validation::Invalid(problem)),
        }
    }

    /// An invalid refusal has done its work once it has settled its document, unless a receiver wants it too.
    pub fn conclude_invalid(
        &self,
        invalid: Problem,
        objection: Option<Stop>,
        answers: &[MatchedAnswer],
    ) -> Result<Concluded, Stop> {
        let is_refusal = !answers.is_empty() && answers.iter().all(|matched| matched.answer.is_plain_refusal);
        match objection {
            Some(objection) if self.parsed.answer_paths.is_some() => return Err(objection),
            None if is_refusal => {}
            _ => return Err(Stop::Reject(invalid)),
        }
        let tree = self.parsed.tree;
        let targets = self.case.route(tree, self.namespace, self.own_type, self.case.message.qos());
        if !targets.is_ok_and(|targets| targets.is_empty()) {
            return Err(Stop::Fail(invalid));
        }
        let content = Content::read(tree, self.own_type, Vec::new()).map_err(Stop::Fail)?;
        let product = Product::Accepted(AcceptedContent { content, outlines: Vec::new(), arrivals: Vec::new() });
        Ok(Concluded { decision: Decision::Accept(self.acceptance(Vec::new())), product })
    }

    /// Whatever the sender can mend comes before the objection, and that before what only we can.
    pub fn check_content(&self, rule_check: &mut RuleCheck<'_>, objection: Option<Stop>) -> Result<Content, Stop> {
        // Its owners' rules have left nothing of it.
        if let Some(Stop::Reject(problem)) = &objection
            && problem.code == Code::RuleFailed
        {
            return Err(Stop::Reject(problem.clone()));
        }
        if let Some(problem) = rule_check.rejection(self.namespace).map_err(Stop::about_content)? {
            return Err(Stop::Reject(problem));
        }
        let content = Content::read(self.parsed.tree, self.own_type, self.parsed.datasources.to_vec());
        let content = content.map_err(Stop::about_content)?;
        match (self.check_values().map_err(Stop::about_content), objection) {
            (Err(rejection @ Stop::Reject(_)), _) => Err(rejection),
            (_, Some(stop)) | (Err(stop), None) => Err(stop),
            (Ok(()), None) => Ok(content),
        }
    }

    fn check_values(&self) -> Result<(), Problem> {
        match series_options(self.own_type)? {
            Some(options) => check_values(self.parsed.tree, &options),
            None => Ok(()),
        }
    }

    pub fn accept(&self, content: Content) -> Result<Concluded, Stop> {
        let Self { case, namespace, own_type, .. } = *self;
        let tree = self.parsed.tree;
        let targets = case.route(tree, namespace, own_type, self.qos).map_err(Stop::Fail)?;
        let acceptance = Acceptance {
            business_keys: case.business_keys(self.parsed, Some((namespace, own_type))).map_err(Stop::Fail)?,
            skips_record: !own_type.settings.store_record && !self.needs_record(&targets, &content),
            ..self.acceptance(targets)
        };
        let arrivals = arrivals::accepted(tree, own_type, namespace, case.message.id());
        let outlines = outlines_of(tree, own_type, &content);
        let product = Product::Accepted(AcceptedContent { content, outlines, arrivals });
        Ok(Concluded { decision: Decision::Accept(acceptance), product })
    }

    fn acceptance(&self, targets: Vec<Target>) -> Acceptance {
        Acceptance {
            root: self.parsed.tree.root_name(),
            targets,
            business_keys: Vec::new(),
            skips_record: false,
            owners_edition: self.case.lookups.owners_edition(),
        }
    }

    /// The ledger lists only the first datasources, and `show` reads the others from the record.
    fn needs_record(&self, targets: &[Target], content: &Content) -> bool {
        let mut interfaces = targets.iter().filter_map(|target| self.case.config.interface(&target.pair));
        content.datasources.len() >= MAX_LISTED_DATASOURCES || interfaces.any(|(_, interface)| interface.needs_record())
    }
}

impl Case<'_> {
    /// Returns the schema that it has passed. One with invalid series passes none, but each of its others has.
    pub(crate) async fn validate_bundle(
        &self,
        parsed: &Parsed<'_>,
        bundle: &Bundle<'_>,
    ) -> Result<Option<String>, Stop> {
        if bundle.plan.has_invalid_series() {
            return Ok(None);
        }
        self.schema_of(parsed.polled_type).await?.validate(parsed.tree).map_err(Stop::Reject)?;
        Ok(Some(parsed.polled_type.version.schema.clone()))
    }

    pub(crate) async fn split<'t>(
        &self,
        parsed: &Parsed<'_>,
        bundle: Bundle<'t>,
        check: &LastCheck<'t>,
    ) -> Result<Concluded, Stop> {
        let Bundle { mut plan, mut excerpts } = bundle;
        let schema = self.schema_of(parsed.polled_type).await?;
        let broken = plan.broken_series();
        excerpts.check_series(|index| broken.contains(&index)).map_err(Stop::about_content)?;
        if self.message.only_pair().is_some() && !plan.has_one_owner() {
            let detail = "one receiver would get several owners' series; cancel this, and replay it without --to";
            return Err(Stop::Fail(Problem::new(Code::MixedDatasources, detail)));
        }
        plan.clear_surroundings(&schema, &mut excerpts, check).map_err(Stop::Fail)?;
        excerpts.check_values_outside().map_err(Stop::about_content)?;
        plan.within_limits(&excerpts).map_err(Stop::Fail)?;
        plan.fit_to(&schema, &excerpts, self.message.id());
        plan.within_limits(&excerpts).map_err(Stop::Fail)?;
        let order = SplitOrder {
            root: parsed.tree.root_name(),
            plan_key: keys::plan_of_parts(self.message.id(), &plan.to_json()),
            parts: plan.parts.len(),
            rejection: plan.rejection(),
            business_keys: self.business_keys(parsed, None).map_err(Stop::Fail)?,
        };
        Ok(Concluded { decision: Decision::Split(order), product: Product::Plan(plan) })
    }
}
