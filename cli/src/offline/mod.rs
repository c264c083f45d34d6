//! The real decision function, on a folder and files in place of the stack.

mod bodies;

use std::path::Path;
use std::rc::Rc;

use anyhow::{Result, bail};
use async_trait::async_trait;
use gridpost_config::{Compiled, Config, Schedule, ScheduledNamespace};
use gridpost_decide::record::{Content, Record};
use gridpost_decide::{
    AcceptedContent, Case, Lookups, Outcome, Owners, Parts, Plan, Product, UnpackedFile, Unpacking, WrittenPart,
    classify, content_again,
};
use gridpost_domain::{
    DatasourceId, Fallback, MessageId, MessageTypeName, NamespaceId, PlannedDelivery, PolledNamespace, Problem,
    Version, plan_deliveries, sha256_hex,
};
use gridpost_ledger::commands::{Acceptance, Decision};
use gridpost_ledger::{
    BusinessKey, Classification, Findings, HubOrigin, Incoming, Message, Origin, Overrides, PayloadFacts, Source,
};
use gridpost_runtime::ports::{Clock, SystemClock};
use gridpost_runtime::settings::SchemaCache;
use gridpost_xml::{Archive, Document, Payload, Schema, SchemaError};
use jiff::Timestamp;
use serde::Serialize;

use crate::exit::Misuse;
use crate::stack::expect_among;

pub struct OfflineFolder {
    pub compiled: Compiled,
    schemas: SchemaCache,
}

impl From<Compiled> for OfflineFolder {
    fn from(compiled: Compiled) -> Self {
        Self { compiled, schemas: SchemaCache::default() }
    }
}

/// When a document came, and the hash that its ids are made of.
#[derive(Clone)]
pub struct Stamp {
    pub at: Timestamp,
    pub sha256: String,
}

impl Stamp {
    pub fn now(payload: &[u8]) -> Self {
        Self { at: SystemClock.now(), sha256: sha256_hex(payload) }
    }
}

#[async_trait(?Send)]
impl Lookups for OfflineFolder {
    async fn owners(&self, _: &Config, ids: &[DatasourceId]) -> gridpost_ledger::Result<Owners> {
        let Compiled { datasources, dates, .. } = &self.compiled;
        let tenure = |namespace, id| dates.get(namespace).and_then(|it| it.get(id)).cloned().unwrap_or_default();
        let held = datasources.iter().flat_map(|(namespace, known)| {
            let own = ids.iter().filter(|id| known.contains(*id));
            own.map(move |id| (id.clone(), namespace.clone(), tenure(namespace, id)))
        });
        Ok(held.collect())
    }

    async fn schema(&self, path: &str) -> gridpost_ledger::Result<Result<Rc<Schema>, SchemaError>> {
        let read_file = async |sha256: &str| Ok(self.compiled.files.get(sha256).cloned().unwrap_or_default());
        self.schemas.get(&self.compiled.config, path, read_file).await
    }

    fn owners_edition(&self) -> u64 {
        0
    }

    fn is_for_an_operator(&self) -> bool {
        true
    }
}

/// How a document is taken to have come.
#[derive(Clone, Copy)]
pub enum WayIn<'a> {
    Plain { namespace: &'a NamespaceId, fallback: Option<&'a NamespaceId> },
    Polled(&'a Schedule, &'a ScheduledNamespace),
}

impl<'a> WayIn<'a> {
    pub fn of(
        config: &'a Config,
        namespace: Option<&'a NamespaceId>,
        fallback: Option<&'a NamespaceId>,
        schedule: Option<&String>,
    ) -> Result<Self> {
        for namespace in namespace.into_iter().chain(fallback) {
            expect_among("namespace", namespace, config.namespaces.keys())?;
        }
        let Some(id) = schedule else {
            let namespace = namespace.ok_or(Misuse("give --namespace or --schedule".into()))?;
            return Ok(Self::Plain { namespace, fallback });
        };
        expect_among("schedule", id, config.schedules.iter().map(|schedule| &schedule.id))?;
        let schedules = config.schedules.iter().filter(|it| it.id == *id);
        let entries = schedules.flat_map(|it| it.namespaces.iter().map(move |entry| (it, entry)));
        let polled = Vec::from_iter(entries.clone().map(|(_, entry)| entry.namespace.as_str())).join(" and ");
        match Vec::from_iter(entries.filter(|(_, entry)| namespace.is_none_or(|it| *it == entry.namespace)))[..] {
            [(schedule, entry)] => Ok(Self::Polled(schedule, entry)),
            _ => bail!(Misuse(format!("schedule {id} polls as {polled}; give one of those as --namespace"))),
        }
    }
}

/// One byte past the limit is enough to reject it.
pub fn read_message(file: &Path) -> Result<Vec<u8>> {
    use std::io::Read;
    let limit = gridpost_domain::limits::MAX_MESSAGE_BYTES as u64 + 1;
    let mut bytes = Vec::new();
    let read = std::fs::File::open(file).and_then(|opened| opened.take(limit).read_to_end(&mut bytes));
    read.map_err(|error| Misuse(format!("cannot read {}: {error}", file.display())))?;
    Ok(bytes)
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum RunOutcome {
    Routed,
    /// It is accepted, and goes to no receiver.
    Ignored,
    Split,
    Unpacked,
    Rejected,
    Error,
}

pub struct DryRun {
    pub message: Message,
    pub payload: Rc<Vec<u8>>,
    pub is_typed: bool,
    pub findings: Findings,
    pub outcome: RunOutcome,
    /// Its document's, where its type has an `identity`.
    pub version: Option<Version>,
    pub problem: Option<Problem>,
    /// Without its readings, of which all parts together may have millions. See [`Self::whole_record`].
    pub record: Option<Record>,
    pub reading_count: usize,
    pub deliveries: Vec<PlannedDelivery>,
    pub plan: Option<Plan>,
    pub parts: Vec<DryRun>,
    /// Its files are each run by themselves, since they may not fit in memory together.
    pub archive: Option<Box<Archive>>,
}

impl DryRun {
    fn new(message: Message, payload: Rc<Vec<u8>>, findings: Findings) -> Self {
        let deliveries = Vec::new();
        let parts = Vec::new();
        Self {
            message,
            payload,
            is_typed: true,
            findings,
            outcome: RunOutcome::Split,
            version: None,
            problem: None,
            record: None,
            reading_count: 0,
            deliveries,
            plan: None,
            parts,
            archive: None,
        }
    }

    /// Reads the payload again.
    pub fn whole_record(&self, config: &Config) -> Result<Option<Record>> {
        let Some(record) = &self.record else { return Ok(None) };
        let readings = content_again(config, &self.message, Payload::new(&self.payload))?.readings;
        Ok(Some(Record { readings, ..record.clone() }))
    }

    pub fn has_problem(&self) -> bool {
        self.problem.is_some() || self.parts.iter().any(Self::has_problem)
    }
}

impl OfflineFolder {
    pub async fn dry_run(
        &self,
        way_in: WayIn<'_>,
        overrides: &Overrides,
        payload: Rc<Vec<u8>>,
        Stamp { at, sha256 }: Stamp,
    ) -> Result<DryRun> {
        let config = self.config_for(way_in);
        let (namespace, origin) = match way_in {
            WayIn::Plain { namespace, .. } => {
                let by = "gridpost route".to_owned();
                (namespace, Origin::Submitted { by, schedule: None, overrides: overrides.clone() })
            }
            WayIn::Polled(schedule, entry) => (&entry.namespace, from_hub(&config, schedule, &sha256)),
        };
        let set = config.config_set_of(namespace);
        let classification = set.and_then(|set| classify(set, Payload::new(&payload), None, None, overrides));
        let is_typed = classification.is_some();
        let classification = classification.unwrap_or_else(|| Classification::unknown(overrides));

        let fallback = match way_in {
            WayIn::Plain { fallback, .. } => {
                fallback.map(|fallback| as_scheduled(&config, namespace, &classification.message_type, fallback))
            }
            WayIn::Polled(_, entry) => entry.fallback.clone(),
        };
        let id = MessageId::from_submission(namespace, &sha256);
        let incoming = Incoming {
            source: Source::new(origin, PolledNamespace(namespace.clone()), fallback, at),
            classification,
            payload: PayloadFacts { id, sha256, size: payload.len(), wrapper: None },
            ordinal: 0,
            reply_number: 0,
            stored_at: at,
            config_version: 0,
        };
        let message = Message::received(&incoming);
        Ok(DryRun { is_typed, ..self.decide(&config, message, payload).await? })
    }

    /// For one of the files in `archive`, which is the payload of `message`.
    pub async fn dry_run_packed(
        &self,
        way_in: WayIn<'_>,
        message: &Message,
        archive: &mut Archive,
        index: usize,
    ) -> Result<DryRun> {
        let config = &self.config_for(way_in);
        let mut unpacking = Unpacking { config, config_version: 0, message, archive };
        let UnpackedFile { incoming, bytes } = unpacking.file(index, message.received_at())?;
        let is_typed = !Classification::is_unknown(&incoming.classification.message_type);
        Ok(DryRun { is_typed, ..self.decide(config, Message::received(&incoming), Rc::new(bytes)).await? })
    }

    /// With no other schedule's owners.
    fn config_for(&self, way_in: WayIn<'_>) -> Config {
        let mut config = self.compiled.config.clone();
        if let WayIn::Polled(schedule, entry) = way_in {
            config.schedules = vec![Schedule { namespaces: vec![entry.clone()], ..schedule.clone() }];
        }
        config
    }

    async fn decide(&self, config: &Config, message: Message, bytes: Rc<Vec<u8>>) -> Result<DryRun> {
        let case =
            Case { config, lookups: self, message: &message, payload: Payload::new(&bytes), trusted_signers: &[] };
        let Outcome { findings, decision, product } = case.decide().await?;
        let mut run = DryRun::new(message.as_placed(&findings.placement), bytes, findings);
        let version_in = |keys: &[BusinessKey]| keys.first()?.issue.version;
        match decision {
            Decision::Accept(Acceptance { targets, business_keys, .. }) => {
                let message = &run.message;
                run.outcome = if targets.is_empty() { RunOutcome::Ignored } else { RunOutcome::Routed };
                run.deliveries = plan_deliveries(message.id(), message.qos(), message.queue_name(), &targets);
                run.version = version_in(&business_keys);
            }
            Decision::Split(order) => run.version = version_in(&order.business_keys),
            Decision::Unpack => run.outcome = RunOutcome::Unpacked,
            Decision::Reject(problem) => {
                run.outcome = RunOutcome::Rejected;
                run.problem = Some(problem);
            }
            Decision::Fail(problem) => {
                run.outcome = RunOutcome::Error;
                run.problem = Some(problem);
            }
        }
        match product {
            Product::Accepted(AcceptedContent { content, .. }) => {
                run.reading_count = content.readings.len();
                run.record = Some(Record::new(&run.message, Content { readings: Vec::new(), ..content }));
            }
            Product::Plan(plan) => {
                run.parts = self.parts_of(config, &run, &plan).await?;
                run.plan = Some(plan);
            }
            Product::Archive(archive) => run.archive = Some(archive),
            Product::Nothing => {}
        }
        Ok(run)
    }

    async fn parts_of(&self, config: &Config, original: &DryRun, plan: &Plan) -> Result<Vec<DryRun>> {
        let document = Document::extract(Payload::new(&original.payload))?;
        let tree = document.parse()?;
        let parts = Parts::of(config, &original.message, plan, &tree)?;
        let mut runs = Vec::new();
        for (index, planned) in plan.parts.iter().enumerate() {
            let WrittenPart { part: new, bytes } = parts.write(index, planned)?;
            let part = original.message.part(&new);
            let bytes = Rc::new(bytes);
            runs.push(match new.rejection {
                None => Box::pin(self.decide(config, part, bytes)).await?,
                problem => {
                    let findings = Findings { datasources: new.datasources, ..Findings::default() };
                    DryRun { outcome: RunOutcome::Rejected, problem, ..DryRun::new(part, bytes, findings) }
                }
            });
        }
        Ok(runs)
    }
}

fn from_hub(config: &Config, schedule: &Schedule, sha256: &str) -> Origin {
    let inbound_source = &config.connections[&schedule.connection].inbound_source;
    Origin::Hub(HubOrigin::new(&schedule.connection, sha256, inbound_source))
}

/// Verified if a schedule verifies it.
fn as_scheduled(
    config: &Config,
    polled: &NamespaceId,
    message_type: &MessageTypeName,
    fallback: &NamespaceId,
) -> Fallback {
    let schedules = config.schedules.iter().filter(|schedule| schedule.message_types.contains(message_type));
    let polls = schedules.flat_map(|schedule| &schedule.namespaces).filter(|it| it.namespace == *polled);
    let verify = polls.flat_map(|polled| &polled.fallback).any(|it| it.namespace == *fallback && it.verify);
    Fallback { namespace: fallback.clone(), verify }
}
