//! The stored and displayed form of a message.

use std::collections::BTreeMap;

use gridpost_domain::{
    AckState, ConnectionId, ElementName, Fallback, MessageId, MessageTypeName, NamespaceId, Pair, PlannedDelivery,
    PolledNamespace, Problem, Qos, QueueName, ResolvedNamespace, State, plan_deliveries, shorten,
};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::acknowledgement::LodgedAck;
use crate::event::{Event, Happened, Step};
use crate::item::{Key, is_default};
use crate::job::Job;
use crate::ring::{Queue, Ring, Ringing};
use crate::sent::Sent;

/// An original, a part of one, or a branch of either.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Message {
    pub id: MessageId,
    pub parent: Option<MessageId>,
    /// The message that it was split from.
    #[serde(default, skip_serializing_if = "is_default")]
    pub part_of: Option<MessageId>,
    pub origin: Origin,
    pub replay: Option<Replay>,
    pub received_at: Timestamp,
    /// For a replay: when its document first came.
    #[serde(default, skip_serializing_if = "is_default")]
    pub first_received_at: Option<Timestamp>,
    /// Orders messages that were received in the same instant.
    pub ordinal: u64,
    /// The oldest configuration that may handle it: the one in force when it arrived, was routed or was retried.
    #[serde(default, skip_serializing_if = "is_default")]
    pub config_version: u64,

    pub polled: PolledNamespace,
    pub fallback: Option<Fallback>,
    pub resolved: Option<ResolvedNamespace>,
    /// An operator's choice, which replaces the look-up.
    pub settled: Option<ResolvedNamespace>,
    /// The choice holds even where the datasources are another namespace's.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_forced: bool,
    /// `None` holds the audit items back, until the namespace is resolved or cannot be.
    pub audited_under: Option<NamespaceId>,
    /// Until it is resolved, it lies under [`NamespaceId::shared`], because the polled tenant may not see all of it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_shared: bool,
    /// Its events up to this number happened while it lay under another namespace.
    #[serde(default, skip_serializing_if = "is_default")]
    pub moved_after: u32,
    /// While it is on its way out: the edition of the owners under which it passed the last check.
    #[serde(default, skip_serializing_if = "is_default")]
    pub checked: Option<u64>,

    pub message_type: MessageTypeName,
    pub qos: Qos,
    pub queue_name: Option<QueueName>,
    /// `None` until the hub has given something. While it is being fetched, that may be no usable document.
    pub payload: Option<PayloadFacts>,
    /// Its payload is a part's, which we wrote.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_excerpt: bool,
    /// It is a part that the rules have passed within its original. On its own it may look incomplete.
    #[serde(default, skip_serializing_if = "is_default")]
    pub has_passed_rules: bool,
    /// Which of the hub's replies the payload is.
    #[serde(default, skip_serializing_if = "is_default")]
    pub reply: u32,
    /// Set only where its record takes more memory than its payload suggests.
    #[serde(default, skip_serializing_if = "is_default")]
    pub record_size: usize,
    /// Its type stores none. Whoever wants it after all reads it from the payload.
    #[serde(default, skip_serializing_if = "is_default")]
    pub lacks_record: bool,
    /// The first hundred; the record has them all.
    pub datasources: Vec<String>,
    /// Set only where that list is full.
    #[serde(default, skip_serializing_if = "is_default")]
    pub datasource_count: usize,
    /// Kept only for a type that has `search`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub fields: BTreeMap<String, Option<String>>,
    /// Of the terms that the search index has for it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub search_digest: Option<String>,
    pub pair: Option<Pair>,

    /// Those under which it became the latest version.
    #[serde(default, skip_serializing_if = "is_default")]
    pub identity_keys: Vec<String>,
    /// The message that had the version before.
    #[serde(default, skip_serializing_if = "is_default")]
    pub supersedes: Option<MessageId>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub duplicate_of: Option<MessageId>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub sent: Option<Sent>,
    /// The message that this is a hub's verdict on.
    #[serde(default, skip_serializing_if = "is_default")]
    pub answer_to: Option<MessageId>,

    pub stage: Stage,
    pub state: State,
    pub problem: Option<Problem>,
    pub job: Job,
    pub place: Option<Place>,
    pub is_parked: bool,
    pub ack: Option<AckState>,
    pub owes_ack: bool,
    /// It is rejected, its sender is not told, and no operator has replayed or dismissed it yet.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_unheard: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub lodged_ack: Option<LodgedAck>,
    /// Names the object in which its acknowledgement's first attempt is stored with others.
    #[serde(default, skip_serializing_if = "is_default")]
    pub ack_batch: Option<String>,
    pub keep_until: Option<Timestamp>,
    /// The latest events. Older ones move to pages of their own.
    pub history: Vec<Event>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Origin {
    Hub(HubOrigin),
    Submitted { by: String },
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct HubOrigin {
    pub connection: ConnectionId,
    pub hub_id: String,
    pub inbound_source: String,
    pub content_type: Option<String>,
    pub correlation_id: Option<String>,
    pub sender: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Replay {
    pub of: MessageId,
    /// Replaces the routes.
    pub to: Option<Pair>,
    /// Its signature passed then, perhaps under a certificate that has been replaced since.
    pub was_trusted: bool,
    /// Where its original went. It goes there again, unless that would fail the last check.
    #[serde(default, skip_serializing_if = "is_default")]
    pub namespace: Option<NamespaceId>,
}

/// An operator's word on where a message goes, in place of the look-up.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Choice<'a> {
    pub namespace: &'a NamespaceId,
    pub is_forced: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct PayloadFacts {
    /// The message that it was stored for. Branches and replays share it.
    pub id: MessageId,
    pub sha256: String,
    pub size: usize,
    pub wrapper: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Place {
    pub lane: String,
    pub sequence: u64,
    /// Orders the parts that have taken over one place.
    #[serde(default, skip_serializing_if = "is_default")]
    pub within: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stage {
    /// In its connection's fetch list.
    Fetch,
    Process,
    CarryOut(Decision),
    Split(Division),
    Deliver(Via),
    /// A hub has it, and has until then for its verdict.
    Await(Timestamp),
    Done,
}

/// Made once. A repeat after a crash carries it out, whatever the configuration says by then.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Decision {
    pub config_version: u64,
    pub root: ElementName,
    pub targets: Vec<gridpost_domain::Target>,
    /// How many branches exist. They may have expired since, and must not be made again.
    pub branches_made: usize,
}

/// The decision to split, which is also made once.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Division {
    pub config_version: u64,
    pub root: ElementName,
    /// Where the bucket has what goes into each part.
    pub plan_key: String,
    pub parts: usize,
    /// As `branches_made`.
    pub parts_made: usize,
    /// Set if any part is rejected.
    pub rejection: Option<Problem>,
}

/// Which function sends a message.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Via {
    ReceiverQueue,
    Process,
    ProcessThenReceiverQueue,
    /// `ack`, which can read the keys for hubs.
    Hub,
}

impl Message {
    pub const MAX_LISTED_DATASOURCES: usize = 100;

    pub fn key_of(id: MessageId) -> Key {
        Key::single(format!("message#{id}"))
    }

    pub fn is_key(partition: &str) -> bool {
        partition.starts_with("message#")
    }

    /// An EO message with no payload yet, which the caller completes.
    pub fn new(
        id: MessageId,
        origin: Origin,
        polled: PolledNamespace,
        message_type: MessageTypeName,
        received_at: Timestamp,
    ) -> Self {
        Self {
            id,
            parent: None,
            part_of: None,
            origin,
            replay: None,
            received_at,
            first_received_at: None,
            ordinal: 0,
            config_version: 0,
            polled,
            fallback: None,
            resolved: None,
            settled: None,
            is_forced: false,
            audited_under: None,
            is_shared: false,
            moved_after: 0,
            checked: None,
            message_type,
            qos: Qos::ExactlyOnce,
            queue_name: None,
            payload: None,
            is_excerpt: false,
            has_passed_rules: false,
            reply: 0,
            record_size: 0,
            lacks_record: false,
            datasources: Vec::new(),
            datasource_count: 0,
            fields: BTreeMap::new(),
            search_digest: None,
            pair: None,
            identity_keys: Vec::new(),
            supersedes: None,
            duplicate_of: None,
            sent: None,
            answer_to: None,
            stage: Stage::Process,
            state: State::Queued,
            problem: None,
            job: Job::default(),
            place: None,
            is_parked: false,
            ack: None,
            owes_ack: false,
            is_unheard: false,
            lodged_ack: None,
            ack_batch: None,
            keep_until: None,
            history: Vec::new(),
        }
    }

    /// A new message with the same payload, parties and type, and no past.
    pub fn offspring(&self, id: MessageId, received_at: Timestamp) -> Self {
        Self {
            fallback: self.fallback.clone(),
            is_shared: self.is_shared,
            qos: self.qos,
            queue_name: self.queue_name.clone(),
            payload: self.payload.clone(),
            is_excerpt: self.is_excerpt,
            has_passed_rules: self.has_passed_rules,
            supersedes: self.supersedes,
            answer_to: self.answer_to,
            reply: self.reply,
            record_size: self.record_size,
            config_version: self.config_version,
            datasources: self.datasources.clone(),
            datasource_count: self.datasource_count,
            fields: self.fields.clone(),
            ..Self::new(id, self.origin.clone(), self.polled.clone(), self.message_type.clone(), received_at)
        }
    }

    /// The namespace that it lies under: in the audit, in lists and in counts.
    pub fn namespace(&self) -> &NamespaceId {
        match &self.resolved {
            Some(resolved) => &resolved.0,
            None if self.is_shared => NamespaceId::shared(),
            None => &self.polled.0,
        }
    }

    pub fn choice(&self) -> Option<Choice<'_>> {
        let settled = self.settled.as_ref().filter(|_| !self.is_replay_of_format_2())?;
        Some(Choice { namespace: &settled.0, is_forced: self.is_forced })
    }

    pub(crate) fn choose(&mut self, choice: Choice<'_>) {
        let replayed_from = self.replayed_from().cloned();
        if let Some(replay) = &mut self.replay {
            replay.namespace = replayed_from;
            self.first_received_at.get_or_insert(self.received_at);
        }
        self.settled = Some(ResolvedNamespace(choice.namespace.clone()));
        self.is_forced = choice.is_forced;
    }

    /// For a replay: where its original went.
    pub fn replayed_from(&self) -> Option<&NamespaceId> {
        if self.is_replay_of_format_2() {
            return self.settled.as_ref().map(|settled| &settled.0);
        }
        self.replay.as_ref()?.namespace.as_ref()
    }

    /// Until format 3, a replay kept its original's namespace as if an operator had forced it there.
    fn is_replay_of_format_2(&self) -> bool {
        self.replay.is_some() && self.first_received_at.is_none()
    }

    /// When its document came, which for a replay may be long ago.
    pub fn first_reception(&self) -> Timestamp {
        self.first_received_at.unwrap_or(self.received_at)
    }

    pub fn hub(&self) -> Option<&HubOrigin> {
        match &self.origin {
            Origin::Hub(hub) => Some(hub),
            Origin::Submitted { .. } => None,
        }
    }

    pub fn inbound_source(&self) -> &str {
        self.hub().map_or("ingest", |hub| &hub.inbound_source)
    }

    pub fn payload_id(&self) -> MessageId {
        self.payload.as_ref().map_or(self.id, |payload| payload.id)
    }

    pub fn payload_key(&self) -> String {
        match self.is_excerpt {
            true => crate::keys::part(self.payload_id()),
            false => crate::keys::reply(self.payload_id(), self.reply),
        }
    }

    pub fn wrapper(&self) -> Option<&str> {
        self.payload.as_ref()?.wrapper.as_deref()
    }

    /// A branch shares its original's record.
    pub fn record_key(&self) -> Option<String> {
        let namespace = self.resolved.as_ref().filter(|_| !self.lacks_record)?;
        Some(crate::keys::record(namespace, self.parent.unwrap_or(self.id)))
    }

    pub fn step(&self) -> Step {
        match self.stage {
            Stage::Fetch => Step::Fetch,
            Stage::Process | Stage::CarryOut(_) | Stage::Split(_) => Step::Process,
            Stage::Deliver(_) | Stage::Await(_) | Stage::Done => Step::Deliver,
        }
    }

    /// The number that its receiver sees.
    pub fn sequence(&self) -> Option<u64> {
        self.place.as_ref().filter(|_| self.qos == Qos::ExactlyOnceInOrder).map(|place| place.sequence)
    }

    pub fn answer_due_at(&self) -> Option<Timestamp> {
        if let Stage::Await(until) = self.stage { Some(until) } else { None }
    }

    pub fn is_routed(&self) -> bool {
        matches!(self.stage, Stage::CarryOut(_) | Stage::Split(_) | Stage::Deliver(_) | Stage::Await(_))
    }

    /// The calls made to its receiver, or to the hub while it is being fetched.
    pub fn attempts(&self) -> u32 {
        let is_being_fetched = self.payload.is_none() || self.stage == Stage::Fetch && self.state != State::Holding;
        if self.pair.is_some() || is_being_fetched { self.job.attempts } else { 0 }
    }

    pub fn plan(&self, decision: &Decision) -> Vec<PlannedDelivery> {
        plan_deliveries(self.id, self.qos, self.queue_name.as_ref(), &decision.targets)
    }

    /// Whose worker does the next step. `poll` has no queue.
    pub fn queue(&self) -> Option<Queue> {
        match (&self.stage, &self.pair) {
            (Stage::Fetch | Stage::Await(_) | Stage::Done, _) => None,
            (Stage::Deliver(Via::Hub), _) => Some(Queue::Acknowledgements),
            (Stage::Deliver(Via::ReceiverQueue), Some(pair)) => Some(Queue::Receiver(pair.receiver.clone())),
            _ => Some(Queue::Inbound),
        }
    }

    pub fn ring(&self) -> Ring {
        self.place.as_ref().map_or(Ring::Message(self.id), |place| Ring::Lane(place.lane.clone()))
    }

    pub fn ringing(&self) -> Option<Ringing> {
        let queue = self.queue()?;
        let mut attributes = vec![
            ("namespace_id", self.namespace().to_string()),
            ("message_type", self.message_type.to_string()),
            ("inbound_source", self.inbound_source().to_owned()),
        ];
        if let (Queue::Inbound, Some(fallback)) = (&queue, &self.fallback) {
            attributes.push(("fallback_namespace_id", fallback.namespace.to_string()));
        }
        Some(Ringing { queue, ring: self.ring(), attributes })
    }

    pub(crate) fn list_datasources(&mut self, ids: &[String]) {
        self.datasources = ids.iter().take(Self::MAX_LISTED_DATASOURCES).map(|id| shorten(id, 128)).collect();
        self.datasource_count = if ids.len() < Self::MAX_LISTED_DATASOURCES { 0 } else { ids.len() };
    }

    /// Listed or not. `None` where format 1 filled the list, and kept no count.
    pub fn count_datasources(&self) -> Option<usize> {
        match self.datasources.len() {
            Self::MAX_LISTED_DATASOURCES => Some(self.datasource_count).filter(|count| *count > 0),
            count => Some(count),
        }
    }

    /// From now on its audit items are written.
    pub(crate) fn release_audit(&mut self) {
        let namespace = self.namespace().clone();
        let has_moved = match &self.audited_under {
            Some(earlier) => *earlier != namespace,
            None => self.history.iter().any(|event| event.happened.chooses_other_than(&namespace)),
        };
        if has_moved {
            self.moved_after = self.history.last().map_or(0, |last| last.number);
        }
        self.audited_under = Some(namespace);
    }

    /// An event of its history, as the namespace that it lies under may see it.
    pub fn as_shown(&self, event: Event) -> Event {
        if event.number > self.moved_after {
            return event;
        }
        Event { happened: event.happened.without_others_than(self.namespace()), ..event }
    }

    pub fn note(&mut self, at: Timestamp, happened: Happened) {
        let number = self.history.last().map_or(1, |last| last.number + 1);
        self.history.push(Event { number, at, happened });
    }

    pub fn note_reception(&mut self, at: Timestamp) {
        let Some(payload) = &self.payload else { return };
        let received = Happened::Received {
            sha256: payload.sha256.clone(),
            size: payload.size,
            payload_key: self.payload_key(),
            message_type: self.message_type.clone(),
            qos: self.qos,
            inbound_source: self.inbound_source().to_owned(),
            connection_id: self.hub().map(|hub| hub.connection.clone()),
            hub_message_id: self.hub().map(|hub| hub.hub_id.clone()),
            submitted_by: if let Origin::Submitted { by } = &self.origin { Some(by.clone()) } else { None },
        };
        self.note(at, received);
    }
}
