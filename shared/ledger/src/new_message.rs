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
use crate::document::{DocumentFacts, ListedDatasources, PayloadFacts, PayloadForm};
use crate::event::Happened;
use crate::lineage::{Cause, Descent, Lineage, Replay, Resend};
use crate::message::{Links, Message};
use crate::phase::{Phase, Task};
use crate::point_entry::{Basis, Consignment};
use crate::source::{Origin, Source};
use crate::tenancy::{Choice, Tenancy};
use crate::work::{Tally, Work};

/// A document that has come whole, and whose payload is stored.
#[derive(Debug, Clone)]
pub struct Incoming {
    pub source: Source,
    pub classification: Classification,
    /// Its `id` is the message's.
    pub payload: PayloadFacts,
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

/// A resend or a withdrawal, whose payload is written.
pub struct NewMade<'a> {
    pub namespace: &'a NamespaceId,
    pub by: &'a str,
    pub queue_name: QueueName,
    /// Its `id` is the message's.
    pub payload: PayloadFacts,
    pub datasources: Vec<DatasourceId>,
    pub config_version: u64,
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
        message.note_reception(incoming.stored_at);
        message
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
    pub(crate) fn branch(&self, deliveries: &[PlannedDelivery], index: usize) -> Self {
        let delivery = &deliveries[index];
        let mut branch = self.offspring(delivery.message_id, Descent::BranchOf(self.id));
        branch.lineage.resend = self.lineage.resend.clone();
        branch.lineage.branch_count = deliveries.len();
        branch.links.rank = self.links.rank.clone();
        branch.may_land_late = self.may_land_late;
        branch.ordinal = self.ordinal + 1 + index as u64;
        branch.tenancy.resolved = self.tenancy.resolved.clone();
        branch.tenancy.choice = self.tenancy.forced_choice().cloned();
        branch.tenancy.checked_under = self.tenancy.checked_under;
        branch.document.record = self.document.record;
        branch.document.qos = delivery.qos;
        branch.document.queue_name = delivery.queue_name.clone();
        branch
    }

    pub fn part(&self, new: &NewPart) -> Self {
        let id = self.id.part(new.index);
        let mut part = self.offspring(id, Descent::PartOf(self.id));
        // The next message's ordinal is only as far away as branches need.
        let rank = if self.part_of().is_none() { 1 + new.index.min(MAX_PAIRS - 1) } else { 0 };
        part.ordinal = self.ordinal + rank as u64;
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

    /// One whose payload gridpost has written for this namespace. It names no other, and no hub.
    fn made(new: &NewMade<'_>, message_type: &MessageTypeName, now: Timestamp) -> Self {
        let origin = Origin::Submitted { by: new.by.to_owned() };
        let source =
            Source { origin, polled: PolledNamespace(new.namespace.clone()), fallback: None, received_at: now };
        let mut document = DocumentFacts::expected(message_type.clone(), Qos::ExactlyOnceInOrder);
        document.queue_name = Some(new.queue_name.clone());
        document.payload = Some(new.payload.clone());
        document.form = PayloadForm::Excerpt { has_passed_rules: true };
        document.datasources = ListedDatasources::of(&new.datasources);
        let mut message = Self::new(new.payload.id, source, document, new.config_version);
        message.tenancy.resolved = Some(ResolvedNamespace(new.namespace.clone()));
        message
    }

    pub fn withdrawal(new: &NewMade<'_>, now: Timestamp) -> Self {
        let mut message = Self::made(new, MessageTypeName::withdrawal(), now);
        message.note_reception(now);
        message
    }

    /// Of readings that `consignment` had, as the message `of`.
    pub fn resent(new: &NewMade<'_>, resend: Resend, of: MessageId, consignment: &Consignment, now: Timestamp) -> Self {
        let mut message = Self::made(new, &consignment.message_type, now);
        let namespace = new.namespace.clone();
        if consignment.namespace == namespace && consignment.basis != Basis::LookedUp {
            message.tenancy.choice =
                Some(Choice { namespace: namespace.clone(), is_forced: consignment.basis == Basis::Forced });
        }
        if resend.cause == Cause::FollowUp {
            let first_received_at = consignment.rank.turn.0;
            message.lineage.replay =
                Some(Replay { of, to: None, was_trusted: true, namespace: Some(namespace), first_received_at });
        }
        let cause = resend.cause;
        message.lineage.descent = Descent::PartOf(consignment.rank.document);
        message.lineage.resend = Some(resend);
        message.links.rank = Some(consignment.rank.clone());
        message.note_reception(now);
        message.note(now, Happened::Resent { cause, original_message_id: of });
        message
    }

    /// For a resend that could not be cut to its namespace's time. It lies under no tenant until it is decided.
    pub fn as_shared(mut self) -> Self {
        self.tenancy.resolved = None;
        self.tenancy.is_shared = true;
        self
    }

    pub(crate) fn replayed_as(&self, id: MessageId, to: Option<&Pair>, config_version: u64, now: Timestamp) -> Self {
        let namespace = self.resolved().map(|resolved| resolved.0.clone());
        let mut replay = self.offspring(id, Descent::Original);
        if self.tenancy.forced_choice().is_some() {
            replay.tenancy.choice = namespace.clone().map(|namespace| Choice { namespace, is_forced: true });
        }
        replay.lineage.replay = Some(Replay {
            of: self.id,
            to: to.cloned(),
            was_trusted: namespace.is_some() || self.state() == State::Split,
            namespace,
            first_received_at: self.first_reception(),
        });
        replay.links.completes = false;
        replay.source.received_at = now;
        replay.ordinal = self.ordinal;
        replay.config_version = config_version;
        replay.tenancy.resolved = self.tenancy.resolved.clone();
        replay
    }
}
