//! A message, and what can be read of it. Only this crate's commands change one.

use std::collections::BTreeMap;

use gridpost_domain::{
    AckState, DatasourceId, Fallback, MessageId, MessageTypeName, NamespaceId, Pair, PlannedDelivery, PolledNamespace,
    Problem, Qos, QueueName, ResolvedNamespace, State, plan_deliveries,
};
use jiff::Timestamp;

use crate::acknowledgement::Acknowledgement;
use crate::classification::{Classification, Overrides};
use crate::collected_file::CollectedFile;
use crate::document::{DocumentFacts, PayloadFacts, PayloadForm, RecordForm};
use crate::erasure::Erased;
use crate::event::{Event, Happened, Step};
use crate::item::Key;
use crate::keys;
use crate::lineage::{Descent, Lineage, Replay, Resend};
use crate::phase::{Ending, Finish, Phase, Place, Routing, Task};
use crate::rank::{Rank, Turn};
use crate::ring::{Queue, Ring, Ringing, Track};
use crate::sent::Sent;
use crate::source::{FileOrigin, HubOrigin, Origin, Packed, Source};
use crate::tenancy::{Choice, Tenancy};

/// An original, a part of one, or a branch of either.
#[derive(Debug, Clone, PartialEq)]
pub struct Message {
    pub(crate) id: MessageId,
    pub(crate) lineage: Lineage,
    pub(crate) source: Source,
    /// Orders messages that were received in the same instant.
    pub(crate) ordinal: u64,
    pub(crate) config_version: u64,
    pub(crate) tenancy: Tenancy,
    pub(crate) document: DocumentFacts,
    pub(crate) links: Links,
    pub(crate) phase: Phase,
    /// A delivery of it may land after a newer value. Its branches inherit this.
    pub(crate) may_land_late: bool,
    /// It was unfinished after a restore, and so may have been sent in the time that is lost. Its offspring inherit this.
    pub(crate) is_recovered: bool,
    /// Set from its first call to a hub on.
    pub(crate) sent: Option<Sent>,
    pub(crate) acknowledgement: Acknowledgement,
    pub(crate) ack_batch: Option<String>,
    /// It expires then, if nothing about it is open any more.
    pub(crate) keep_until: Option<Timestamp>,
    pub(crate) history: Vec<Event>,
}

/// Its ties to the messages that carry other documents.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Links {
    /// `None` where it follows from the message itself.
    pub rank: Option<Rank>,
    /// Its document was sent again, for owners that did not get all of it. The others do not get it twice.
    pub completes: bool,
    /// The business keys under which its document is entered.
    pub identity_keys: Vec<String>,
    pub supersedes: Option<MessageId>,
    pub answer_to: Option<MessageId>,
}

/// Which message it is, and how it came.
impl Message {
    pub fn key_of(id: MessageId) -> Key {
        Key::single(format!("message#{id}"))
    }

    pub fn is_key(partition: &str) -> bool {
        partition.starts_with("message#")
    }

    pub fn id(&self) -> MessageId {
        self.id
    }

    /// The message that it is a branch of.
    pub fn parent(&self) -> Option<MessageId> {
        match self.lineage.descent {
            Descent::BranchOf(parent) => Some(parent),
            Descent::Original | Descent::PartOf(_) => None,
        }
    }

    /// The message that it was split from.
    pub fn part_of(&self) -> Option<MessageId> {
        match self.lineage.descent {
            Descent::PartOf(original) => Some(original),
            Descent::Original | Descent::BranchOf(_) => None,
        }
    }

    pub fn replay(&self) -> Option<&Replay> {
        self.lineage.replay.as_ref()
    }

    pub fn resend(&self) -> Option<&Resend> {
        self.lineage.resend.as_ref()
    }

    pub fn is_withdrawal(&self) -> bool {
        self.message_type() == MessageTypeName::withdrawal()
    }

    pub fn is_archive(&self) -> bool {
        self.message_type() == MessageTypeName::archive()
    }

    pub fn is_stand_in(&self) -> bool {
        self.message_type() == MessageTypeName::stand_in()
    }

    /// Set if it is one.
    pub fn collected_file(&self) -> Option<&CollectedFile> {
        self.document.collected_file.as_deref()
    }

    /// Set for a file from an archive, and for all that is made from one.
    pub fn packed(&self) -> Option<&Packed> {
        self.source.packed.as_ref()
    }

    /// Whether it is neither a part, a branch, a replay nor a resend.
    pub fn is_as_received(&self) -> bool {
        self.lineage == Lineage::ORIGINAL
    }

    /// Set for the message that a folder's file itself became, and for a stand-in.
    pub fn file(&self) -> Option<&FileOrigin> {
        self.hub()?.file.as_ref().filter(|_| self.is_as_received() && self.packed().is_none())
    }

    /// The id of the schedule whose owners a submission has.
    pub fn submitted_as(&self) -> Option<&str> {
        match self.origin() {
            Origin::Submitted { schedule, .. } => schedule.as_deref(),
            Origin::Hub(_) => None,
        }
    }

    /// What the submitter of an archive chose for its files.
    pub fn overrides(&self) -> Overrides {
        match self.origin() {
            Origin::Submitted { overrides, .. } => overrides.clone(),
            Origin::Hub(_) => Overrides::default(),
        }
    }

    /// The pair that replaces its routes, if one does.
    pub fn only_pair(&self) -> Option<&Pair> {
        match self.resend() {
            Some(resend) => resend.to.as_ref(),
            None => self.replay()?.to.as_ref(),
        }
    }

    pub fn rank(&self) -> Rank {
        self.links.rank.clone().unwrap_or_else(|| Rank {
            turn: Turn(self.first_reception(), self.ordinal),
            document: self.payload_id(),
            key: None,
            version: None,
        })
    }

    pub fn completes_document(&self) -> bool {
        self.links.completes
    }

    /// The message that had its document's version before.
    pub fn supersedes(&self) -> Option<MessageId> {
        self.links.supersedes
    }

    /// The message that this is a hub's answer to.
    pub fn answer_to(&self) -> Option<MessageId> {
        self.links.answer_to
    }

    pub fn origin(&self) -> &Origin {
        &self.source.origin
    }

    pub fn hub(&self) -> Option<&HubOrigin> {
        match &self.source.origin {
            Origin::Hub(hub) => Some(hub),
            Origin::Submitted { .. } => None,
        }
    }

    pub fn inbound_source(&self) -> &str {
        match self.hub() {
            Some(hub) => &hub.inbound_source,
            None if self.resend().is_some() || self.is_withdrawal() || self.collected_file().is_some() => "gridpost",
            None => "ingest",
        }
    }

    pub fn received_at(&self) -> Timestamp {
        self.source.received_at
    }

    /// When its document came, which for a replay may be long ago.
    pub fn first_reception(&self) -> Timestamp {
        match (self.replay(), self.resend().and(self.links.rank.as_ref())) {
            (Some(replay), _) => replay.first_received_at,
            (None, Some(rank)) => rank.turn.0,
            (None, None) => self.received_at(),
        }
    }

    pub fn ordinal(&self) -> u64 {
        self.ordinal
    }

    /// The oldest configuration that may handle it: the one in force when it arrived, was routed or was retried.
    pub fn config_version(&self) -> u64 {
        self.config_version
    }
}

/// Whose it is.
impl Message {
    /// The namespace that it lies under: in the audit, in lists and in counts.
    pub fn namespace(&self) -> &NamespaceId {
        self.tenancy.namespace(&self.source.polled)
    }

    pub fn polled(&self) -> &PolledNamespace {
        &self.source.polled
    }

    pub fn fallback(&self) -> Option<&Fallback> {
        self.source.fallback.as_ref()
    }

    pub fn resolved(&self) -> Option<&ResolvedNamespace> {
        self.tenancy.resolved.as_ref()
    }

    /// Whether it holds what the polled tenant may not see.
    pub fn is_shared(&self) -> bool {
        self.tenancy.is_shared
    }

    pub fn choice(&self) -> Option<&Choice> {
        self.tenancy.choice.as_ref()
    }

    /// For a replay: where its original went.
    pub fn replayed_from(&self) -> Option<&NamespaceId> {
        self.replay()?.namespace.as_ref()
    }

    /// The edition of the owners under which it passed the last check.
    pub fn checked_under(&self) -> Option<u64> {
        self.tenancy.checked_under
    }

    /// `None` while its audit items are held back.
    pub fn audited_under(&self) -> Option<&NamespaceId> {
        self.tenancy.audited_under.as_ref()
    }

    pub(crate) fn release_audit(&mut self) {
        self.tenancy.release_audit(&self.source.polled, &self.history);
    }
}

/// What it carries.
impl Message {
    pub fn message_type(&self) -> &MessageTypeName {
        &self.document.message_type
    }

    pub fn qos(&self) -> Qos {
        self.document.qos
    }

    pub fn is_ordered(&self) -> bool {
        self.qos() == Qos::ExactlyOnceInOrder
    }

    pub fn queue_name(&self) -> Option<&QueueName> {
        self.document.queue_name.as_ref()
    }

    /// Whether it may have come in before its document could be read, so that its queue name is yet to be found.
    pub fn has_provisional_queue_name(&self) -> bool {
        let is_default = self.queue_name().is_none_or(|name| name.as_str() == self.message_type().as_str());
        self.is_ordered() && is_default && self.hub().is_some()
    }

    /// Whether any later ordered message may turn out to belong behind it.
    pub(crate) fn may_be_of_any_queue(&self) -> bool {
        self.is_ordered()
            && (self.is_archive() || self.is_stand_in() || Classification::is_unknown(self.message_type()))
    }

    /// For an archive: how many of its files are messages.
    pub fn files_unpacked(&self) -> usize {
        self.document.files_unpacked
    }

    pub fn payload(&self) -> Option<&PayloadFacts> {
        self.document.payload.as_ref()
    }

    pub fn payload_id(&self) -> MessageId {
        self.payload().map_or(self.id, |payload| payload.id)
    }

    pub fn payload_key(&self) -> String {
        match self.document.form {
            _ if self.collected_file().is_some() => keys::manifest(self.id),
            PayloadForm::Received { reply_number } if self.packed().is_none() => {
                keys::reply(self.payload_id(), reply_number)
            }
            PayloadForm::Received { .. } | PayloadForm::Excerpt { .. } => keys::part(self.payload_id()),
        }
    }

    pub fn wrapper(&self) -> Option<&str> {
        self.payload()?.wrapper.as_deref()
    }

    /// Whether its payload is a part's, which we wrote.
    pub fn is_excerpt(&self) -> bool {
        matches!(self.document.form, PayloadForm::Excerpt { .. })
    }

    /// Whether it is a part that the rules have passed within its original.
    pub fn has_passed_rules(&self) -> bool {
        self.document.form == PayloadForm::Excerpt { has_passed_rules: true }
    }

    /// A branch shares its original's record.
    pub fn record_key(&self) -> Option<String> {
        let key_of = match self.document.record {
            RecordForm::Plain => keys::plain_record,
            RecordForm::Gzipped => keys::record,
            RecordForm::Skipped => return None,
        };
        Some(key_of(self.resolved()?, self.parent().unwrap_or(self.id)))
    }

    pub fn lacks_record(&self) -> bool {
        self.document.record == RecordForm::Skipped
    }

    /// Zero, unless its record takes more memory than its payload suggests.
    pub fn record_size(&self) -> usize {
        self.document.record_size
    }

    /// The first hundred.
    pub fn datasources(&self) -> &[DatasourceId] {
        &self.document.datasources.first
    }

    /// Listed or not. `None` where that was not stored.
    pub fn datasource_count(&self) -> Option<usize> {
        self.document.datasources.count
    }

    pub fn erased(&self) -> Option<Erased> {
        self.document.erased
    }

    pub fn fields(&self) -> &BTreeMap<String, Option<String>> {
        &self.document.fields
    }
}

/// Where it stands.
impl Message {
    pub fn phase(&self) -> &Phase {
        &self.phase
    }

    pub fn state(&self) -> State {
        self.phase.state()
    }

    pub fn step(&self) -> Step {
        self.phase.step()
    }

    pub fn problem(&self) -> Option<&Problem> {
        self.phase.problem()
    }

    pub fn pair(&self) -> Option<&Pair> {
        self.phase.pair()
    }

    pub fn place(&self) -> Option<&Place> {
        self.phase.place()
    }

    /// The number that its receiver sees.
    pub fn sequence(&self) -> Option<u64> {
        if !self.is_ordered() {
            return None;
        }
        Some(self.place()?.sequence)
    }

    /// As its receiver is to see it, after restores that have made all sequence numbers jump by this much.
    pub fn with_sequence_offset(mut self, offset: u64) -> Self {
        if let Phase::Active(Task::Send(Some(place), _), _) = &mut self.phase {
            place.sequence += offset;
        }
        self
    }

    /// The calls made to its receiver, or to the hub while it is being fetched.
    pub fn attempts(&self) -> u32 {
        let is_being_fetched = self.payload().is_none() || self.phase.task() == Some(&Task::Fetch);
        match self.phase.task() {
            Some(Task::FollowUp(_, follow_up)) => follow_up.attempts,
            _ if self.pair().is_some() || is_being_fetched => self.phase.tally().attempts,
            _ => 0,
        }
    }

    /// For a message that is on its way to a pair: whether any call for it may have been taken.
    pub fn may_have_arrived(&self) -> bool {
        let tally = self.phase.tally();
        tally.attempts > tally.refusals || self.is_recovered || self.sent().is_some_and(|sent| sent.was_taken)
    }

    /// During an attempt: whether the outcome of an earlier call is unknown.
    pub fn may_have_arrived_before(&self) -> bool {
        self.phase.tally().may_have_arrived_before() || self.is_recovered
    }

    /// Whether nothing more will happen to it by itself, and no operator has to see to it.
    pub fn is_at_rest(&self) -> bool {
        self.state().is_final() && !self.owes_ack() && !self.is_unheard()
    }

    /// Whether its receiver is known to have it.
    pub fn has_landed(&self) -> bool {
        self.state() == State::Delivered || matches!(self.phase.task(), Some(Task::FollowUp(..)))
    }

    pub fn sent(&self) -> Option<&Sent> {
        self.sent.as_ref()
    }

    pub fn answer_due_at(&self) -> Option<Timestamp> {
        match &self.phase {
            Phase::Awaiting(wait) | Phase::Unanswered(wait, _) => Some(wait.until),
            _ => None,
        }
    }

    pub fn duplicate_of(&self) -> Option<MessageId> {
        match self.phase {
            Phase::Done(Finish { ending: Ending::Duplicate { of, .. }, .. }) => Some(of),
            _ => None,
        }
    }

    /// Whether it is rejected, its sender is not told, and no operator has replayed or dismissed it yet.
    pub fn is_unheard(&self) -> bool {
        matches!(self.phase, Phase::Done(Finish { ending: Ending::Rejected { is_unheard: true, .. }, .. }))
    }

    pub fn acknowledgement(&self) -> &Acknowledgement {
        &self.acknowledgement
    }

    pub fn ack_state(&self) -> Option<AckState> {
        self.acknowledgement.state()
    }

    pub fn owes_ack(&self) -> bool {
        self.acknowledgement.is_owed()
    }

    /// Names the object in which its acknowledgement's first attempt is stored with others.
    pub fn ack_batch(&self) -> Option<&str> {
        self.ack_batch.as_deref()
    }

    pub fn deliveries(&self, routing: &Routing) -> Vec<PlannedDelivery> {
        plan_deliveries(self.id, self.qos(), self.queue_name(), &routing.targets)
    }

    pub fn ring(&self) -> Ring {
        self.place().map_or(Ring::Message(self.id), |place| Ring::Lane(place.lane.clone()))
    }

    pub fn ringing(&self) -> Option<Ringing> {
        let queue = self.phase.queue()?;
        let mut attributes = vec![
            ("namespace_id", self.namespace().to_string()),
            ("message_type", self.message_type().to_string()),
            ("inbound_source", self.inbound_source().to_owned()),
        ];
        if queue == Queue::Inbound
            && let Some(fallback) = self.fallback()
        {
            attributes.push(("fallback_namespace_id", fallback.namespace.to_string()));
        }
        let hub = self.pair().filter(|_| queue == Queue::Acknowledgements);
        let track = hub.map(|pair| Track::of_document(&pair.receiver, self.id));
        Some(Ringing { queue, ring: self.ring(), attributes, track })
    }
}

/// What has happened to it.
impl Message {
    /// The latest events. Older ones move to pages of their own.
    pub fn history(&self) -> &[Event] {
        &self.history
    }

    /// An event of its history, as the namespace that it lies under may see it.
    pub fn as_shown(&self, event: Event) -> Event {
        if event.number > self.tenancy.moved_after {
            return event;
        }
        Event { happened: event.happened.without_others_than(self.namespace()), ..event }
    }

    pub(crate) fn note(&mut self, at: Timestamp, happened: Happened) {
        let number = self.history.last().map_or(1, |last| last.number + 1);
        self.history.push(Event { number, at, happened });
    }

    pub(crate) fn note_reception(&mut self, at: Timestamp) {
        let Some(payload) = self.payload() else { return };
        let submitted_by = match self.origin() {
            Origin::Submitted { by, .. } => Some(by.clone()),
            Origin::Hub(_) => None,
        };
        let received = Happened::Received {
            sha256: payload.sha256.clone(),
            size: payload.size,
            payload_key: self.payload_key(),
            message_type: self.message_type().clone(),
            qos: self.qos(),
            inbound_source: self.inbound_source().to_owned(),
            connection_id: self.hub().map(|hub| hub.connection.clone()),
            hub_message_id: self.hub().map(|hub| hub.hub_id.clone()),
            submitted_by,
            packed: self.packed().cloned(),
        };
        self.note(at, received);
    }
}
