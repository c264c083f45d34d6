//! The five ways in which a message comes to be: listed, received, or as a branch, a part or a replay of another.
//!
//! Each starts out due. The command that saves it first lines it up, which may put it in another phase.

use gridpost_domain::limits::MAX_PAIRS;
use gridpost_domain::{
    DatasourceId, MessageId, MessageTypeName, NamespaceId, Pair, PlannedDelivery, Problem, Qos, QueueName,
    ResolvedNamespace, State,
};
use jiff::Timestamp;

use crate::acknowledgement::Acknowledgement;
use crate::classification::{Classification, SearchKeys};
use crate::document::{DocumentFacts, ListedDatasources, PayloadFacts, PayloadForm};
use crate::lineage::{Descent, Lineage, Replay};
use crate::message::{Links, Message};
use crate::phase::{Phase, Task};
use crate::source::Source;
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
            lineage: Lineage { descent, replay: self.lineage.replay.clone() },
            tenancy: Tenancy { is_shared: self.tenancy.is_shared, ..Tenancy::default() },
            links: Links { identity_keys: Vec::new(), ..self.links.clone() },
            ..Self::new(id, self.source.clone(), self.document.inherited(), self.config_version)
        }
    }

    /// `index` is that of the delivery among all of this message's.
    pub(crate) fn branch(&self, index: usize, delivery: &PlannedDelivery) -> Self {
        let mut branch = self.offspring(delivery.message_id, Descent::BranchOf(self.id));
        branch.ordinal = self.ordinal + 1 + index as u64;
        branch.tenancy.resolved = self.tenancy.resolved.clone();
        branch.tenancy.choice = self.tenancy.forced_choice().cloned();
        branch.tenancy.checked_under = self.tenancy.checked_under;
        branch.document.lacks_record = self.document.lacks_record;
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
        replay.source.received_at = now;
        replay.ordinal = self.ordinal;
        replay.config_version = config_version;
        replay.tenancy.resolved = self.tenancy.resolved.clone();
        replay
    }
}
