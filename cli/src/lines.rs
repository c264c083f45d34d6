//! The lines of `--json`. Their keys are in `docs/commands.md`, and programs depend on them.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use gridpost_decide::record::Record;
use gridpost_domain::{
    AckState, Code, ConnectionId, DatasourceId, HubVerdict, InterfaceId, Interval, MessageId, MessageTypeName,
    NamespaceId, PolledNamespace, Qos, QueueName, ReceiverId, RejectReason, State,
};
use gridpost_ledger::{Erased, Event, Message, Misplaced};
use gridpost_operator::health::Health;
use gridpost_operator::history::Revision;
use gridpost_operator::{Exported, Gap, Rejections, Tally, Transfer};
use jiff::Timestamp;
use jiff::civil::Date;
use serde::Serialize;

use crate::view::{cancellation_of, is_collected, reasons_of};

/// `messages`, and wherever else a message is named in full.
#[derive(Serialize)]
pub struct MessageLine<'a> {
    message_id: MessageId,
    parent_message_id: Option<MessageId>,
    part_of: Option<MessageId>,
    hub_message_id: Option<&'a str>,
    archive_id: Option<MessageId>,
    name_in_archive: Option<&'a str>,
    namespace_id: &'a NamespaceId,
    message_type: &'a MessageTypeName,
    qos: Qos,
    queue_name: Option<&'a QueueName>,
    receiver: Option<&'a ReceiverId>,
    interface: Option<&'a InterfaceId>,
    state: State,
    code: Option<Code>,
    attempts: u32,
    ack: Option<AckState>,
    detail: Option<&'a str>,
    received_at: Timestamp,
    polled_namespace_id: &'a PolledNamespace,
    connection_id: Option<&'a ConnectionId>,
    pub datasources: &'a [DatasourceId],
    pub datasource_count: Option<usize>,
    datasources_truncated: bool,
    pub fields: &'a BTreeMap<String, Option<String>>,
    cancelled_by: Option<&'a str>,
    cancel_reason: Option<&'a str>,
    replay_of: Option<MessageId>,
    reasons: &'a [RejectReason],
    unheard: bool,
    duplicate_of: Option<MessageId>,
    supersedes: Option<MessageId>,
    answer: Option<HubVerdict>,
    answer_id: Option<MessageId>,
    answer_due_at: Option<Timestamp>,
    answer_to: Option<MessageId>,
    erased: Option<Erased>,
    collected: bool,
}

impl<'a> MessageLine<'a> {
    pub fn of(message: &'a Message) -> Self {
        let cancellation = cancellation_of(message);
        Self {
            message_id: message.id(),
            parent_message_id: message.parent(),
            part_of: message.part_of(),
            hub_message_id: message.hub().map(|hub| hub.hub_id.as_str()),
            archive_id: message.packed().map(|packed| packed.archive_id),
            name_in_archive: message.packed().map(|packed| packed.name.as_str()),
            namespace_id: message.namespace(),
            message_type: message.message_type(),
            qos: message.qos(),
            queue_name: message.queue_name(),
            receiver: message.pair().map(|pair| &pair.receiver),
            interface: message.pair().map(|pair| &pair.interface),
            state: message.state(),
            code: message.problem().map(|problem| problem.code),
            attempts: message.attempts(),
            ack: message.ack_state(),
            detail: message.problem().map(|problem| problem.detail.as_str()),
            received_at: message.received_at(),
            polled_namespace_id: message.polled(),
            connection_id: message.hub().map(|hub| &hub.connection),
            datasources: message.datasources(),
            datasource_count: message.datasource_count(),
            datasources_truncated: message.datasource_count() != Some(message.datasources().len()),
            fields: message.fields(),
            cancelled_by: cancellation.map(|cancellation| cancellation.operator),
            cancel_reason: cancellation.and_then(|cancellation| cancellation.reason),
            replay_of: message.replay().map(|replay| replay.of),
            reasons: reasons_of(message),
            unheard: message.is_unheard(),
            duplicate_of: message.duplicate_of(),
            supersedes: message.supersedes(),
            answer: message.sent().and_then(|sent| sent.answer),
            answer_id: message.sent().and_then(|sent| sent.answer_id),
            answer_due_at: message.answer_due_at(),
            answer_to: message.answer_to(),
            erased: message.erased(),
            collected: is_collected(message),
        }
    }

    pub fn all(messages: &'a [Message]) -> Vec<Self> {
        messages.iter().map(Self::of).collect()
    }

    /// With all the datasources and fields, of which the ledger has only some.
    pub fn completed_from(self, record: &'a Record) -> Self {
        Self {
            datasources: &record.datasources,
            datasource_count: Some(record.datasources.len()),
            datasources_truncated: false,
            fields: &record.fields,
            ..self
        }
    }
}

#[derive(Serialize)]
pub struct ShowLine<'a> {
    #[serde(flatten)]
    pub message: &'a MessageLine<'a>,
    pub blocked_by: Option<MessageId>,
    pub replays: Vec<MessageId>,
    pub history: &'a [Event],
    pub branches: Vec<MessageLine<'a>>,
    pub parts: Vec<MessageLine<'a>>,
    pub files: Vec<MessageLine<'a>>,
    pub collected_in: Vec<MessageLine<'a>>,
    pub ack_detail: Option<&'a str>,
}

/// `show --payload`, and the like.
#[derive(Serialize)]
pub struct ObjectLine {
    pub message_id: MessageId,
    /// Its text, under the object's name.
    #[serde(flatten)]
    pub text: BTreeMap<String, String>,
    pub base64: String,
}

#[derive(Serialize)]
pub struct StatusLine<'a> {
    #[serde(flatten)]
    pub health: &'a Health,
    pub stack: &'a str,
    pub set_aside: usize,
    pub misplaced: &'a [Misplaced],
    pub attention: &'a [String],
    pub rejected: &'a Rejections,
    pub counted_at: Timestamp,
}

/// `missing`.
#[derive(Serialize)]
pub struct GapLine<'a> {
    #[serde(flatten)]
    pub gap: &'a Gap,
    pub namespace_id: &'a NamespaceId,
    pub message_type: &'a MessageTypeName,
    pub day: Date,
}

/// `reassign`.
#[derive(Serialize)]
pub struct TransferLine<'a> {
    #[serde(flatten)]
    pub transfer: &'a Transfer,
    pub must_be_told: bool,
    pub dry_run: bool,
}

/// `retry` and `cancel`.
#[derive(Serialize)]
pub struct MendLine<'a> {
    pub message_id: MessageId,
    pub outcome: &'a str,
    pub detail: &'a str,
}

#[derive(Serialize)]
pub struct ReplayLine<'a> {
    pub replay_of: MessageId,
    pub message_id: Option<MessageId>,
    pub outcome: &'a str,
    pub detail: &'a str,
    pub run: &'a str,
}

/// The last line of `apply`.
#[derive(Serialize)]
pub struct AppliedLine {
    pub applied: bool,
    pub changes: usize,
    pub version: u64,
}

/// `config history`.
#[derive(Serialize)]
pub struct RevisionLine<'a> {
    version: u64,
    at: Option<Timestamp>,
    by: Option<&'a str>,
    message: Option<&'a str>,
    environment: Option<&'a str>,
    rollback_of: Option<u64>,
    namespaces: &'a BTreeSet<NamespaceId>,
}

impl<'a> RevisionLine<'a> {
    pub fn of(revision: &'a Revision) -> Self {
        Self {
            version: revision.version,
            at: revision.at,
            by: revision.by.as_deref(),
            message: revision.message.as_deref(),
            environment: revision.environment.as_deref(),
            rollback_of: revision.rollback_of,
            namespaces: &revision.namespaces,
        }
    }
}

/// `datasources add` and `import`.
#[derive(Serialize)]
pub struct AddedLine<'a> {
    pub namespace_id: &'a NamespaceId,
    pub added: usize,
}

#[derive(Serialize)]
pub struct RemovedLine<'a> {
    pub namespace_id: &'a NamespaceId,
    pub removed: usize,
}

#[derive(Serialize)]
pub struct MovedLine<'a> {
    pub datasource_id: &'a DatasourceId,
    pub moved: bool,
    pub from_namespace_id: Option<&'a NamespaceId>,
    pub namespace_id: &'a NamespaceId,
    pub valid_from: Timestamp,
}

/// `datasources list` and `who`.
#[derive(Serialize)]
pub struct DatasourceLine<'a> {
    pub namespace_id: &'a NamespaceId,
    pub datasource_id: &'a DatasourceId,
    /// `list` leaves them out for a datasource that has no dates.
    #[serde(flatten)]
    pub dates: Option<DateKeys>,
}

#[derive(Serialize)]
pub struct DateKeys {
    valid_from: Option<Timestamp>,
    valid_to: Option<Timestamp>,
}

impl<'a> DatasourceLine<'a> {
    pub fn dated(datasource_id: &'a DatasourceId, namespace_id: &'a NamespaceId, valid: Interval) -> Self {
        let dates = DateKeys { valid_from: valid.valid_from, valid_to: valid.valid_to };
        Self { namespace_id, datasource_id, dates: Some(dates) }
    }
}

/// `audit --rebuild`.
#[derive(Serialize)]
pub struct RebuiltLine {
    pub messages: usize,
    pub items: usize,
}

#[derive(Serialize)]
pub struct ReindexedLine {
    pub messages: usize,
    pub without_payload: usize,
}

#[derive(Serialize)]
pub struct EvidenceLine<'a> {
    pub message_id: MessageId,
    pub folder: &'a Path,
    pub sha256: &'a BTreeMap<String, String>,
    pub audit_items: usize,
    pub erased: &'a [String],
    pub faults: &'a [String],
}

#[derive(Serialize)]
pub struct ErasedLine<'a> {
    /// False where it has only counted.
    pub erased: bool,
    #[serde(flatten)]
    pub tally: &'a Tally,
}

#[derive(Serialize)]
pub struct ExportedLine<'a> {
    pub folder: &'a Path,
    pub files: usize,
    #[serde(flatten)]
    pub exported: &'a Exported,
}

/// `init`.
#[derive(Serialize)]
pub struct FileLine<'a> {
    pub file: &'a str,
}

#[derive(Serialize)]
pub struct TeardownLine<'a> {
    pub deleted: [&'a str; 2],
    pub kept: KeptResources<'a>,
}

#[derive(Serialize)]
pub struct KeptResources<'a> {
    pub table: &'a str,
    pub buckets: [&'a String; 2],
    pub secrets: String,
    pub policies: &'a [&'a String],
}

/// `test`.
#[derive(Serialize)]
pub struct CaseLine<'a> {
    pub case: &'a str,
    pub result: &'a str,
    pub differences: Vec<FileDifference<'a>>,
}

#[derive(Serialize)]
pub struct FileDifference<'a> {
    pub file: &'a str,
    pub diff: &'a str,
}

/// `route --print`.
#[derive(Serialize)]
pub struct BodyLine<'a> {
    pub content_type: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub file_name: Option<&'a str>,
    pub body: &'a str,
}

#[derive(Serialize)]
pub struct ConsoleLine<'a> {
    pub url: &'a str,
}
