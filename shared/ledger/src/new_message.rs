//! The ways in which a message comes to be: listed, received, or as a branch, a part, a replay or a resend of another.
//!
//! Each starts out due. The command that saves it first lines it up, which may put it in another phase.

use gridpost_domain::limits::MAX_PAIRS;
use gridpost_domain::{
    DatasourceId, MessageId, MessageTypeName, NamespaceId, Pair, PlannedDelivery, PolledNamespace, Problem, Qos,
    QueueName, ResolvedNamespace, State,
};
use jiff::Timestamp;

use crate::acknowledgement::Acknowledgement;
use crate::classification::{Classification, SearchKeys};
use crate::collected_file::CollectedFile;
use crate::document::{DocumentFacts, ListedDatasources, PayloadFacts, PayloadForm, RecordForm};
use crate::event::Happened;
use crate::lineage::{Cause, Descent, Lineage, Replay};
use crate::message::{Links, Message};
use crate::phase::{Outbound, Phase, Task, Via};
use crate::rank::Turn;
use crate::source::{Origin, Packed, Source};
use crate::stamp::{CutFrom, Provenance, Stamp};
use crate::tenancy::{Choice, Tenancy};
use crate::work::{Tally, Work};

/// A document that has come whole, and whose payload is stored.
#[derive(Debug, Clone)]
pub struct Incoming {
    pub source: Source,
    pub classification: Classification,
    /// Its `id` is the message's.
    pub payload: PayloadFacts,
    /// Orders it among those that were received in the same instant.
    pub ordinal: u64,
    /// Which of the hub's replies the payload is, from 0.
    pub reply_number: u32,
    /// When the payload was stored, which is the time of its first event.
    pub stored_at: Timestamp,
    pub config_version: u64,
}

/// A part whose payload is written.
pub struct NewPart {
    pub index: usize,
    pub sha256: String,
    pub size: usize,
    pub queue_name: Option<QueueName>,
    pub owner: Option<NamespaceId>,
    pub datasources: Vec<DatasourceId>,
    pub rejection: Option<Problem>,
    pub keys: SearchKeys,
}

impl Incoming {
    pub fn stamp(&self) -> Stamp {
        Stamp::of_received(&Message::received(self), self.stored_at)
    }
}

impl Message {
    fn new(id: MessageId, source: Source, document: DocumentFacts, config_version: u64) -> Self {
        let task = if document.payload.is_some() { Task::Decide(None) } else { Task::Fetch };
        Self {
            id,
            lineage: Lineage::ORIGINAL,
            phase: Phase::Active(task, Work::due(Tally::default(), source.received_at)),
            source,
            ordinal: 0,
            config_version,
            tenancy: Tenancy::default(),
            document,
            links: Links::default(),
            may_land_late: false,
            is_recovered: false,
            sent: None,
            acknowledgement: Acknowledgement::NotOwed,
            ack_batch: None,
            keep_until: None,
            history: Vec::new(),
        }
    }

    /// One that a hub has listed, and that is still to be fetched. Its type and QoS are what the list suggests.
    pub fn listed(id: MessageId, source: Source, message_type: MessageTypeName, qos: Qos, config_version: u64) -> Self {
        Self::new(id, source, DocumentFacts::expected(message_type, qos), config_version)
    }

    pub fn received(incoming: &Incoming) -> Self {
        let classification = &incoming.classification;
        let mut document = DocumentFacts::expected(classification.message_type.clone(), classification.qos);
        document.classify(classification);
        document.payload = Some(incoming.payload.clone());
        document.form = PayloadForm::Received { reply_number: incoming.reply_number };
        let mut message = Self::new(incoming.payload.id, incoming.source.clone(), document, incoming.config_version);
        message.ordinal = incoming.ordinal;
        message.note_reception(incoming.stored_at);
        message
    }

    /// How one of this archive's files came, and its ordinal.
    pub fn source_of_packed(&self, index: usize, name: String) -> (Source, u64) {
        let source = Source { packed: Some(Packed { archive_id: self.id, index, name }), ..self.source.clone() };
        (source, self.ordinal + (1 + index as u64) * Turn::ROOM_FOR_DOCUMENT)
    }

    /// A new message with the same payload, parties and type, and no past.
    fn offspring(&self, id: MessageId, descent: Descent) -> Self {
        Self {
            lineage: Lineage { descent, replay: self.lineage.replay.clone(), ..Lineage::ORIGINAL },
            tenancy: Tenancy { is_shared: self.tenancy.is_shared, ..Tenancy::default() },
            links: Links { rank: Some(self.rank()), identity_keys: Vec::new(), ..self.links.clone() },
            ..Self::new(id, self.source.clone(), self.document.inherited(), self.config_version)
        }
    }

    /// For one of all this message's deliveries.
    pub fn branch(&self, deliveries: &[PlannedDelivery], index: usize, now: Timestamp) -> Self {
        let delivery = &deliveries[index];
        let mut branch = self.offspring(delivery.message_id, Descent::BranchOf(self.id));
        branch.lineage.resend = self.lineage.resend.clone();
        branch.lineage.branch_count = deliveries.len();
        branch.links.rank = self.links.rank.clone();
        branch.may_land_late = self.may_land_late;
        branch.is_recovered = self.is_recovered;
        branch.ordinal = self.ordinal + 1 + index as u64;
        branch.tenancy.resolved = self.tenancy.resolved.clone();
        branch.tenancy.choice = self.tenancy.forced_choice().cloned();
        branch.tenancy.checked_under = self.tenancy.checked_under;
        branch.document.record = self.document.record;
        branch.document.qos = delivery.qos;
        branch.document.queue_name = delivery.queue_name.clone();
        branch.release_audit();
        branch.note(now, Happened::Routed { deliveries: vec![delivery.clone()] });
        branch
    }

    pub fn part(&self, new: &NewPart) -> Self {
        let id = self.id.part(new.index);
        let mut part = self.offspring(id, Descent::PartOf(self.id));
        // The next message's ordinal is only as far away as branches need.
        let rank = if self.part_of().is_none() { 1 + new.index.min(MAX_PAIRS - 1) } else { 0 };
        part.ordinal = self.ordinal + rank as u64;
        part.is_recovered = self.is_recovered;
        part.document.erased = None;
        part.tenancy.resolved = new.owner.clone().map(ResolvedNamespace);
        part.links.identity_keys = self.links.identity_keys.clone();
        part.document.queue_name = new.queue_name.clone();
        part.document.payload = Some(PayloadFacts { id, sha256: new.sha256.clone(), size: new.size, wrapper: None });
        part.document.form = PayloadForm::Excerpt { has_passed_rules: new.rejection.is_none() };
        part.document.record_size = 0;
        part.document.datasources = ListedDatasources::of(&new.datasources);
        part.document.set_keys(&new.keys);
        if new.rejection.is_some() {
            part.links.supersedes = None;
        }
        part
    }

    /// With its first events. One that is rejected is still to be finished.
    pub fn part_received(&self, new: &NewPart, now: Timestamp) -> Self {
        let mut part = self.part(new);
        part.note_reception(now);
        if let Some(problem) = &new.rejection {
            part.note(now, Happened::Rejected(problem.clone()));
        }
        part
    }

    /// A resend or a withdrawal, whose payload gridpost has written. It names one namespace, and no hub.
    ///
    /// `None` for the stamp of anything else.
    pub fn made(stamp: &Stamp, payload: PayloadFacts, datasources: &[DatasourceId]) -> Option<Self> {
        let Provenance::Made { namespace, by, queue_name, cut_from } = &stamp.provenance else { return None };
        let source = Source::new(Origin::submitted_by(by), PolledNamespace(namespace.clone()), None, stamp.at);
        let message_type = cut_from.as_ref().map_or(MessageTypeName::withdrawal(), |it| &it.consignment.message_type);
        let id = payload.id;
        let mut document = DocumentFacts::expected(message_type.clone(), Qos::ExactlyOnceInOrder);
        document.queue_name = Some(queue_name.clone());
        document.payload = Some(payload);
        document.form = PayloadForm::Excerpt { has_passed_rules: true };
        document.datasources = ListedDatasources::of(datasources);
        let mut message = Self::new(id, source, document, stamp.config_version);
        message.tenancy.resolved = Some(ResolvedNamespace(namespace.clone()));
        match cut_from {
            Some(cut_from) => message.become_resend(cut_from),
            None => message.note_reception(stamp.at),
        }
        Some(message)
    }

    /// A collected file, which `member` is in.
    pub fn collecting(member: &Message, pair: &Pair, file: &CollectedFile, opened_at: Timestamp) -> Self {
        let namespace = member.namespace();
        let source = Source::new(Origin::submitted_by("gridpost"), PolledNamespace(namespace.clone()), None, opened_at);
        let mut document = DocumentFacts::expected(MessageTypeName::collected().clone(), Qos::ExactlyOnceInOrder);
        document.queue_name = Some(QueueName::for_files(&pair.interface, &file.message_type));
        document.record = RecordForm::Skipped;
        document.collected_file = Some(Box::new(file.clone()));
        let mut message = Self::new(file.file_id, source, document, member.config_version);
        let task = Task::Send(None, Outbound { pair: pair.clone(), via: Via::ReceiverQueue });
        message.phase = Phase::Active(task, Work::due(Tally::default(), opened_at));
        message.tenancy.resolved = Some(ResolvedNamespace(namespace.clone()));
        message.release_audit();
        let CollectedFile { message_type, due_at, .. } = file.clone();
        message.note(opened_at, Happened::Opened { pair: pair.clone(), message_type, due_at });
        message
    }

    fn become_resend(&mut self, CutFrom { message_id: of, consignment, resend, is_shared }: &CutFrom) {
        let namespace = self.polled().0.clone();
        if consignment.namespace == namespace {
            self.tenancy.choice = consignment.basis.as_choice_of(&namespace);
        }
        if resend.cause == Cause::FollowUp {
            let first_received_at = consignment.rank.turn.0;
            self.lineage.replay =
                Some(Replay { of: *of, to: None, was_trusted: true, namespace: Some(namespace), first_received_at });
        }
        self.lineage.descent = Descent::PartOf(consignment.rank.document);
        self.lineage.resend = Some(resend.clone());
        self.links.rank = Some(consignment.rank.clone());
        if *is_shared {
            self.tenancy.resolved = None;
            self.tenancy.is_shared = true;
        }
        self.note_reception(self.received_at());
        self.note(self.received_at(), Happened::Resent { cause: resend.cause, original_message_id: *of });
    }

    /// `replayed` is the event that both then have. `None` for any other event.
    pub fn replayed_as(&self, replayed: &Happened, config_version: u64, now: Timestamp) -> Option<Self> {
        let Happened::Replayed { replay_message_id: id, to, .. } = replayed.clone() else { return None };
        let namespace = self.resolved().map(|resolved| resolved.0.clone());
        let mut replay = self.offspring(id, Descent::Original);
        if self.tenancy.forced_choice().is_some() {
            replay.tenancy.choice = namespace.clone().map(|namespace| Choice { namespace, is_forced: true });
        }
        replay.lineage.replay = Some(Replay {
            of: self.id,
            to,
            was_trusted: namespace.is_some() || self.state() == State::Split,
            namespace,
            first_received_at: self.first_reception(),
        });
        replay.links.completes = false;
        replay.source.received_at = now;
        replay.ordinal = self.ordinal;
        replay.config_version = config_version;
        replay.tenancy.resolved = self.tenancy.resolved.clone();
        replay.note(now, replayed.clone());
        replay.note_reception(now);
        Some(replay)
    }

    /// To read it again as this version did.
    pub fn under_configuration(self, config_version: u64) -> Self {
        Self { config_version, ..self }
    }
}
