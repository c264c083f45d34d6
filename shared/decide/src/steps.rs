//! The steps of a decision, in the order of `docs/routing.md`.

use std::rc::Rc;

use gridpost_config::{Config, MessageType, TypeMatch, TypeVersion};
use gridpost_domain::{Code, NamespaceId, OnNoReceiver, Problem, Qos, Rules, Target, choose_targets};
use gridpost_ledger::commands::Findings;
use gridpost_ledger::{Arrival, HubOrigin, Message, Overrides, Result, SearchKeys};
use gridpost_xml::{Excerpts, Payload, Schema, Tree, Unwrapped, XPaths, check_values, signature};

use crate::arrivals;
use crate::case::{Case, Outcome, Stop};
use crate::classify::{classification_of, series_options, type_in, unknown_namespace};
use crate::last_check::LastCheck;
use crate::namespace::Resolution;
use crate::parts::excerpts_of;
use crate::plan::Plan;
use crate::record::{Content, distinct_values, misconfigured};
use crate::search_keys::add_search_keys;
use crate::validity::{SeriesFaults, Validity};
use crate::verdicts::answer_paths;
use crate::vetting::Vetting;

impl Case<'_> {
    pub async fn decide(&self) -> Result<(Findings, Outcome)> {
        let Message { polled, message_type, part_of, .. } = self.message;
        let expected = self.config.config_set_of(&polled.0).and_then(|set| set.message_types.get(message_type));
        let mut findings = Findings {
            may_split: expected.is_some_and(MessageType::splits),
            is_answer: expected.is_some_and(|it| it.versions.iter().all(TypeVersion::is_always_an_answer)),
            ..Findings::default()
        };
        let outcome = match self.run_steps(&mut findings).await {
            Ok(outcome) => outcome,
            Err(Stop::Rejected(problem)) if part_of.is_none() && !findings.is_answer => Outcome::Rejected(problem),
            // Nobody would hear of a part's rejection, since its original has been answered, or of an answer's.
            Err(Stop::Error(problem) | Stop::Rejected(problem)) => Outcome::Error(problem),
            Err(Stop::Storage(error)) => return Err(error),
        };
        // A no counts in whatever form it comes, and a yes only if it is valid.
        if findings.validated_against.is_none() {
            findings.answers.retain(|(_, answer)| answer.is_plain_refusal);
        }
        if findings.resolved.is_none() && findings.datasources.is_empty() && !findings.is_shared {
            findings.is_shared = self.is_shared_by_its_text().await?;
        }
        Ok((findings, outcome))
    }

    async fn run_steps(&self, findings: &mut Findings) -> Result<Outcome, Stop> {
        let document = self.authentic_document()?;
        let tree = document.parse().map_err(Stop::Rejected)?;
        let root = &findings.root.insert(tree.root_name()).clone();

        let polled_type = type_in(self.config, &self.message.polled.0, root, self.message).map_err(Stop::Error)?;
        add_search_keys(&mut findings.keys, &tree, polled_type);
        if *polled_type.name != self.message.message_type || self.may_lack_queue_name() {
            let classification = classification_of(polled_type, Some(&tree), &Overrides::default());
            findings.reclassified = Some(classification.map_err(Stop::Error)?);
        }
        let datasources = datasources_of(&tree, polled_type).map_err(Stop::Error)?;
        findings.datasources.clone_from(&datasources);
        let xpaths = XPaths::new(&polled_type.version.xml_namespaces);
        let check = self.last_check(&tree, Some(polled_type), &xpaths, &datasources).await?;

        // An objection waits until the document is known to be valid, because an invalid one is rejected regardless.
        let mut vetting = Vetting::new(self, &tree, polled_type);
        let answer_paths = answer_paths(&tree, polled_type).map_err(Stop::Error)?;
        findings.is_answer = answer_paths.is_some();
        let resolution = match answer_paths {
            Some(paths) => self.resolve_answer((&document, &tree), (polled_type, paths), findings).await,
            None => {
                let faults = self.series_faults(&tree, polled_type).await?;
                self.resolve_namespace(&tree, polled_type, &datasources, &check, &mut vetting, &faults)
            }
        };
        findings.may_split =
            polled_type.version.split.is_some() && matches!(resolution, Err(_) | Ok(Resolution::Divided(..)));
        let objection = match resolution {
            Ok(Resolution::Resolved(namespace, reason)) => {
                let objection = check.objection_to(&namespace.0);
                findings.resolved = objection.is_none().then_some((namespace, reason));
                objection.map(Stop::Error)
            }
            Ok(Resolution::Divided(plan, excerpts)) => {
                let has_others_parts = plan.has_parts_of_others_than(&self.message.polled.0);
                findings.is_shared = self.is_shared(&check.owners, has_others_parts);
                return self.split(&tree, polled_type, (plan, *excerpts), &check, findings).await;
            }
            Ok(Resolution::Lapsed(problem)) => {
                findings.has_lapsed = true;
                Some(Stop::Error(problem))
            }
            Err(Stop::Storage(error)) => return Err(error.into()),
            Ok(Resolution::Objected(stop)) | Err(stop) => Some(stop),
        };
        if objection.is_some() {
            findings.is_shared |= self.is_shared(&check.owners, false);
            check.owners.bring_forward(&mut findings.datasources);
        }
        let namespace = findings.resolved.as_ref().map_or(&self.message.polled.0, |(resolved, _)| &resolved.0);
        let own_type = type_in(self.config, namespace, root, self.message).map_err(Stop::Error)?;
        if own_type.version != polled_type.version {
            add_search_keys(&mut findings.keys, &tree, own_type);
        }

        if let Err(problem) = self.schema_of(own_type).await?.validate(&tree) {
            let is_refusal = !findings.answers.is_empty() && findings.answers.iter().all(|(_, it)| it.is_plain_refusal);
            return match objection {
                Some(objection) if findings.is_answer => Err(objection),
                None if is_refusal => self.keep_invalid_refusal(&tree, namespace, own_type, problem),
                _ => Err(Stop::Rejected(problem)),
            };
        }
        findings.validated_against = Some(own_type.version.schema.clone());

        let broken = match &objection {
            // Its owners' rules have left nothing of it.
            Some(Stop::Rejected(problem)) if problem.code == Code::RuleFailed => Some(problem.clone()),
            _ => vetting.rejection(namespace).map_err(Stop::about_content)?,
        };
        broken.map_or(Ok(()), |problem| Err(Stop::Rejected(problem)))?;
        let content = Content::read(&tree, own_type, findings.datasources.clone()).map_err(Stop::about_content)?;
        let values = check_values_of(&tree, own_type).map_err(Stop::about_content);
        if let Err(Stop::Rejected(problem)) = values {
            return Err(Stop::Rejected(problem));
        }
        objection.map_or(values, Err)?;

        let qos = findings.reclassified.as_ref().map_or(self.message.qos, |classification| classification.qos);
        let targets = self.route(&tree, namespace, own_type, qos).map_err(Stop::Error)?;
        findings.identities = self.identities(&tree, polled_type, Some((namespace, own_type))).map_err(Stop::Error)?;
        findings.arrivals = arrivals::accepted(&tree, own_type, namespace, self.message.id);
        findings.skips_record = !own_type.settings.store_record && !self.needs_record(&targets, &content);
        Ok(Outcome::Accepted { targets, content })
    }

    /// It has done its work once it has settled its document, unless a receiver wants it too.
    fn keep_invalid_refusal(
        &self,
        tree: &Tree<'_>,
        namespace: &NamespaceId,
        found: TypeMatch<'_>,
        invalid: Problem,
    ) -> Result<Outcome, Stop> {
        if !self.route(tree, namespace, found, self.message.qos).is_ok_and(|targets| targets.is_empty()) {
            return Err(Stop::Error(invalid));
        }
        let content = Content::read(tree, found, Vec::new()).map_err(Stop::Error)?;
        Ok(Outcome::Accepted { targets: Vec::new(), content })
    }

    /// The ledger lists only the first datasources, and a search reads the others from the record.
    fn needs_record(&self, targets: &[Target], content: &Content) -> bool {
        let mut interfaces = targets.iter().filter_map(|target| self.config.interface(&target.pair));
        content.datasources.len() >= Message::MAX_LISTED_DATASOURCES || interfaces.any(|(_, it)| it.needs_record())
    }

    async fn split<'t>(
        &self,
        tree: &Tree<'_>,
        found: TypeMatch<'_>,
        (mut plan, mut excerpts): (Plan, Excerpts<'t>),
        check: &LastCheck<'t>,
        findings: &mut Findings,
    ) -> Result<Outcome, Stop> {
        let schema = self.schema_of(found).await?;
        // Each of its other series has then been found valid on its own.
        if !plan.has_invalid_series() {
            schema.validate(tree).map_err(Stop::Rejected)?;
            findings.validated_against = Some(found.version.schema.clone());
        }
        let broken = plan.broken_series();
        excerpts.check_series(|index| broken.contains(&index)).map_err(Stop::about_content)?;
        if self.message.replay.as_ref().is_some_and(|replay| replay.to.is_some()) && !plan.has_one_owner() {
            let detail = "one receiver would get several owners' series; cancel this, and replay it without --to";
            return Err(Stop::Error(Problem::new(Code::MixedDatasources, detail)));
        }
        plan.clear_surroundings(&schema, &mut excerpts, check).map_err(Stop::Error)?;
        excerpts.check_values_outside().map_err(Stop::about_content)?;
        plan.within_limits(&excerpts).map_err(Stop::Error)?;
        plan.fit_to(&schema, &excerpts, self.message.id);
        plan.within_limits(&excerpts).map_err(Stop::Error)?;
        findings.identities = self.identities(tree, found, None).map_err(Stop::Error)?;
        Ok(Outcome::Split(plan))
    }

    /// A sender that is told of a rejection sends the whole document again. Any other's valid series must go on.
    async fn series_faults(&self, tree: &Tree<'_>, found: TypeMatch<'_>) -> Result<SeriesFaults, Stop> {
        let is_told = |hub: &HubOrigin| {
            self.config.takes_acknowledgements(&hub.connection) && found.version.acknowledgement.is_some()
        };
        if found.version.split.is_none() || self.message.part_of.is_some() || self.message.hub().is_none_or(is_told) {
            return Ok(SeriesFaults::new());
        }
        let (Ok(excerpts), Ok(series)) = (excerpts_of(tree, found), series_options(found)) else {
            return Ok(SeriesFaults::new());
        };
        let schema = self.schema_of(found).await?;
        Ok(Validity { schema: &schema, series }.faults_in(tree, &excerpts))
    }

    /// Format 1 let a document of an unknown version in under its type's name, and a cancelled one can be replayed.
    fn may_lack_queue_name(&self) -> bool {
        let Message { qos, queue_name, message_type, .. } = self.message;
        let is_stand_in = queue_name.as_ref().is_none_or(|name| name.as_str() == message_type.as_str());
        *qos == Qos::ExactlyOnceInOrder && is_stand_in && self.message.hub().is_some()
    }

    fn authentic_document(&self) -> Result<Unwrapped<'_>, Stop> {
        let document = Unwrapped::of(self.payload);
        let breaks_a_limit = document.as_ref().is_err_and(|problem| problem.code != Code::NotWellFormed);
        if !self.trusted_signers.is_empty() && !breaks_a_limit {
            signature::verify(self.payload, self.trusted_signers)
                .map_err(|problem| Stop::Error(Problem { code: Code::BadSignature, ..problem }))?;
        }
        document.map_err(Stop::Rejected)
    }

    async fn schema_of(&self, found: TypeMatch<'_>) -> Result<Rc<Schema>, Stop> {
        let path = &found.version.schema;
        let schema = self.lookups.schema(path).await?;
        schema.map_err(|error| Stop::Error(Problem::new(Code::BadConfiguration, format!("{path}: {error}"))))
    }

    fn route(
        &self,
        tree: &Tree<'_>,
        namespace: &NamespaceId,
        found: TypeMatch<'_>,
        qos: Qos,
    ) -> Result<Vec<Target>, Problem> {
        let settings = self.config.namespaces.get(namespace).ok_or_else(|| unknown_namespace(namespace))?;
        if let Some(pair) = self.message.replay.as_ref().and_then(|replay| replay.to.clone()) {
            // The operator named the receiver for the namespace that the original lay under.
            let meant = self.message.replayed_from().unwrap_or(&self.message.polled.0);
            if namespace != meant && !settings.has_route_to(&pair.receiver) {
                let detail = "it has turned out to be this namespace's, which has no route to the replay's receiver; \
                              cancel this, and replay it without --to";
                return Err(Problem::new(Code::NamespaceNotAllowed, detail));
            }
            return Ok(vec![Target { pair, route: None }]);
        }
        let xpaths = XPaths::new(&found.version.xml_namespaces);
        let mut matched = Vec::new();
        for (index, route) in settings.routes.iter().enumerate().filter(|(_, route)| route.message_type == *found.name)
        {
            if route.when.as_ref().map_or(Ok(true), |when| xpaths.is_true(tree, when)).map_err(misconfigured)? {
                matched.push(Target { pair: route.pair.clone(), route: Some(index) });
            }
        }
        let on_no_receiver =
            if found.version.is_always_an_answer() { &OnNoReceiver::Ignore } else { &settings.on_no_receiver };
        choose_targets(matched, on_no_receiver, qos).map_err(|problem| {
            Problem::new(problem.code, format!("{} (type {}, routes/{namespace}.json)", problem.detail, found.name))
        })
    }
}

fn check_values_of(tree: &Tree<'_>, found: TypeMatch<'_>) -> Result<(), Problem> {
    series_options(found)?.map_or(Ok(()), |options| check_values(tree, &options))
}

pub fn content_again(config: &Config, message: &Message, payload: Payload<'_>) -> Result<Content, Problem> {
    Ok(read_again(config, message, payload)?.0)
}

/// Reads an accepted message again, under the configuration that accepted it.
pub fn read_again(
    config: &Config,
    message: &Message,
    payload: Payload<'_>,
) -> Result<(Content, Vec<Arrival>), Problem> {
    let document = Unwrapped::of(payload)?;
    let tree = document.parse()?;
    let root = tree.root_name();
    let datasources = datasources_of(&tree, type_in(config, &message.polled.0, &root, message)?)?;
    let own_type = type_in(config, message.namespace(), &root, message)?;
    let arrivals = arrivals::accepted(&tree, own_type, message.namespace(), message.id);
    Ok((Content::read(&tree, own_type, datasources)?, arrivals))
}

/// What a message can be found by under this configuration, and what it brings its namespace if it was accepted.
pub fn entries_again(
    config: &Config,
    message: &Message,
    payload: Payload<'_>,
) -> Result<(SearchKeys, Vec<Arrival>), Problem> {
    let document = Unwrapped::of(payload)?;
    let (tree, mut keys) = (document.parse()?, SearchKeys::default());
    let [polled_type, own_type] =
        [&message.polled.0, message.namespace()].map(|it| type_in(config, it, &tree.root_name(), message));
    [&polled_type, &own_type].into_iter().flatten().for_each(|found| add_search_keys(&mut keys, &tree, *found));
    let arrivals = own_type.map(|found| arrivals::accepted(&tree, found, message.namespace(), message.id));
    Ok((keys, arrivals.unwrap_or_default()))
}

pub(crate) fn datasources_of(tree: &Tree<'_>, found: TypeMatch<'_>) -> Result<Vec<String>, Problem> {
    found.version.datasource.as_ref().map_or(Ok(Vec::new()), |expression| distinct_values(tree, found, expression))
}
