//! The real decision function, on a folder and files in place of the stack.

mod bodies;

use std::path::Path;
use std::rc::Rc;

use anyhow::{Result, bail};
use async_trait::async_trait;
use gridpost_config::{Compiled, Config, Fallback, Schedule, ScheduledNamespace};
use gridpost_domain::{MessageId, NamespaceId, PlannedDelivery, PolledNamespace, Problem, plan_deliveries, sha256_hex};
use gridpost_pipeline::decide::{
    Case, Classification, Findings, Lookups, Outcome, Overrides, Owners, Parts, Plan, classify, content_again,
};
use gridpost_pipeline::ledger::{HubOrigin, Message, Origin, PayloadFacts};
use gridpost_pipeline::ports::{Clock, SystemClock};
use gridpost_pipeline::record::{Content, Record};
use gridpost_pipeline::settings::SchemaCache;
use gridpost_xml::{Document, Payload, Schema, SchemaError};
use jiff::Timestamp;

use crate::Misuse;
use crate::stack::expect_among;

pub struct Folder {
    pub compiled: Compiled,
    schemas: SchemaCache,
}

impl From<Compiled> for Folder {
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
impl Lookups for Folder {
    async fn count_datasources(&self, namespace: &NamespaceId, ids: &[String]) -> gridpost_pipeline::Result<usize> {
        let known = self.compiled.datasources.get(namespace);
        Ok(known.map_or(0, |known| ids.iter().filter(|id| known.contains(*id)).count()))
    }

    async fn owners(&self, _: &Config, ids: &[String]) -> gridpost_pipeline::Result<Owners> {
        let Compiled { datasources, dates, .. } = &self.compiled;
        let tenure = |namespace, id| dates.get(namespace).and_then(|it| it.get(id)).cloned().unwrap_or_default();
        let held = datasources.iter().flat_map(|(namespace, known)| {
            let own = ids.iter().filter(|id| known.contains(*id));
            own.map(move |id| (id.clone(), namespace.clone(), tenure(namespace, id)))
        });
        Ok(held.collect())
    }

    async fn schema(&self, path: &str) -> gridpost_pipeline::Result<Result<Rc<Schema>, SchemaError>> {
        let read_file = async |sha256: &str| Ok(self.compiled.files.get(sha256).cloned().unwrap_or_default());
        self.schemas.get(&self.compiled.config, path, read_file).await
    }

    fn is_for_an_operator(&self) -> bool {
        true
    }
}

/// How a document is taken to have come.
#[derive(Clone, Copy)]
pub enum Arrival<'a> {
    Plain { namespace: &'a NamespaceId, fallback: Option<&'a NamespaceId> },
    Polled(&'a Schedule, &'a ScheduledNamespace),
}

impl<'a> Arrival<'a> {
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

pub struct DryRun {
    pub message: Message,
    pub payload: Rc<Vec<u8>>,
    pub is_typed: bool,
    pub findings: Findings,
    pub outcome: &'static str,
    pub problem: Option<Problem>,
    /// Without its readings, of which all parts together may have millions. See [`Self::whole_record`].
    pub record: Option<Record>,
    pub reading_count: usize,
    pub deliveries: Vec<PlannedDelivery>,
    pub plan: Option<Plan>,
    pub parts: Vec<DryRun>,
}

impl DryRun {
    fn new(message: Message, payload: Rc<Vec<u8>>, findings: Findings) -> Self {
        let (deliveries, parts) = (Vec::new(), Vec::new());
        Self {
            message,
            payload,
            is_typed: true,
            findings,
            outcome: "split",
            problem: None,
            record: None,
            reading_count: 0,
            deliveries,
            plan: None,
            parts,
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

impl Folder {
    pub async fn dry_run(
        &self,
        arrival: Arrival<'_>,
        overrides: &Overrides,
        payload: Rc<Vec<u8>>,
        Stamp { at, sha256 }: Stamp,
    ) -> Result<DryRun> {
        let mut config = self.compiled.config.clone();
        let (namespace, origin) = match arrival {
            Arrival::Plain { namespace, .. } => (namespace, Origin::Submitted { by: "gridpost route".to_owned() }),
            Arrival::Polled(schedule, entry) => {
                config.schedules = vec![Schedule { namespaces: vec![entry.clone()], ..schedule.clone() }];
                (&entry.namespace, from_hub(&config, schedule, &sha256))
            }
        };
        let set = config.config_set_of(namespace);
        let classification = set.and_then(|set| classify(set, Payload::new(&payload), None, None, overrides));
        let is_typed = classification.is_some();
        let classification = classification.unwrap_or_else(|| Classification::unknown(overrides));

        let (id, polled) = (MessageId::from_submission(namespace, &sha256), PolledNamespace(namespace.clone()));
        let mut message = Message::new(id, origin, polled, classification.message_type.clone(), at);
        classification.apply_to(&mut message);
        message.payload = Some(PayloadFacts { id, sha256, size: payload.len(), wrapper: None });
        message.fallback = match arrival {
            Arrival::Plain { fallback, .. } => fallback.map(|fallback| as_scheduled(&config, &message, fallback)),
            Arrival::Polled(_, entry) => entry.fallback.clone(),
        };
        Ok(DryRun { is_typed, ..self.decide(&config, message, payload).await? })
    }

    async fn decide(&self, config: &Config, mut message: Message, bytes: Rc<Vec<u8>>) -> Result<DryRun> {
        let case =
            Case { config, lookups: self, message: &message, payload: Payload::new(&bytes), trusted_signers: &[] };
        let (findings, outcome) = case.decide().await?;
        message.resolved = findings.resolved.as_ref().map(|(namespace, _)| namespace.clone());
        message.is_shared = findings.is_shared;
        let mut run = DryRun::new(message, bytes, findings);
        match outcome {
            Outcome::Accepted { targets, content } => {
                let message = &run.message;
                run.outcome = if targets.is_empty() { "ignored" } else { "routed" };
                run.deliveries = plan_deliveries(message.id, message.qos, message.queue_name.as_ref(), &targets);
                run.reading_count = content.readings.len();
                run.record = Some(Record::new(message, Content { readings: Vec::new(), ..content }));
            }
            Outcome::Split(plan) => (run.parts, run.plan) = (self.parts_of(config, &run, &plan).await?, Some(plan)),
            Outcome::Rejected(problem) => (run.outcome, run.problem) = ("rejected", Some(problem)),
            Outcome::Error(problem) => (run.outcome, run.problem) = ("error", Some(problem)),
        }
        Ok(run)
    }

    async fn parts_of(&self, config: &Config, original: &DryRun, plan: &Plan) -> Result<Vec<DryRun>> {
        let document = Document::extract(Payload::new(&original.payload))?;
        let tree = document.parse()?;
        let (parts, mut runs) = (Parts::of(config, &original.message, plan, &tree)?, Vec::new());
        for (index, planned) in plan.parts.iter().enumerate() {
            let (new, bytes) = parts.write(index, planned)?;
            let (part, bytes) = (new.of(&original.message), Rc::new(bytes));
            runs.push(match new.rejection {
                None => Box::pin(self.decide(config, part, bytes)).await?,
                problem => {
                    let findings = Findings { datasources: new.datasources, ..Findings::default() };
                    DryRun { outcome: "rejected", problem, ..DryRun::new(part, bytes, findings) }
                }
            });
        }
        Ok(runs)
    }
}

fn from_hub(config: &Config, schedule: &Schedule, sha256: &str) -> Origin {
    Origin::Hub(HubOrigin {
        connection: schedule.connection.clone(),
        hub_id: sha256.to_owned(),
        inbound_source: config.connections[&schedule.connection].inbound_source.clone(),
        content_type: None,
        correlation_id: None,
        sender: None,
    })
}

/// Verified if a schedule verifies it.
fn as_scheduled(config: &Config, message: &Message, fallback: &NamespaceId) -> Fallback {
    let schedules = config.schedules.iter().filter(|schedule| schedule.message_types.contains(&message.message_type));
    let polls = schedules.flat_map(|schedule| &schedule.namespaces).filter(|it| it.namespace == message.polled.0);
    let verify = polls.flat_map(|polled| &polled.fallback).any(|it| it.namespace == *fallback && it.verify);
    Fallback { namespace: fallback.clone(), verify }
}
