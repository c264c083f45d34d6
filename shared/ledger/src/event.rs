use gridpost_domain::{
    Code, ConnectionId, DatasourceId, HubVerdict, Interval, MessageId, MessageTypeName, NamespaceId, Pair,
    PlannedDelivery, Problem, Qos, RejectReason, Tenure, without_values,
};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::collected_file::{Membership, WrittenFile};
use crate::item::is_default;
use crate::lineage::Cause;
use crate::rank::Turn;
use crate::source::Packed;

pub(crate) const MAX_IDS_IN_AN_EVENT: usize = 100;

/// One committed step. The audit is made of these.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Event {
    /// From 1, for each message.
    pub number: u32,
    pub at: Timestamp,
    #[serde(flatten)]
    pub happened: Happened,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Step {
    Fetch,
    Process,
    Deliver,
    Acknowledge,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub enum Happened {
    Received {
        sha256: String,
        size: usize,
        payload_key: String,
        message_type: MessageTypeName,
        qos: Qos,
        inbound_source: String,
        connection_id: Option<ConnectionId>,
        hub_message_id: Option<String>,
        submitted_by: Option<String>,
        #[serde(default, skip_serializing_if = "is_default")]
        packed: Option<Packed>,
    },
    NamespaceResolved {
        reason: String,
    },
    Validated {
        schema: String,
        config_version: u64,
    },
    Rejected(Problem),
    Duplicate {
        duplicate_of: MessageId,
    },
    /// It is not delivered, because that message has taken its place.
    Superseded {
        superseded_by: MessageId,
    },
    /// Of a message that gridpost has cut from that one.
    Resent {
        cause: Cause,
        original_message_id: MessageId,
    },
    /// Newer values had landed before it, and go again in these messages.
    FollowedUp {
        count: usize,
        /// The first hundred.
        message_ids: Vec<MessageId>,
    },
    Persisted {
        record_key: String,
    },
    Routed {
        deliveries: Vec<PlannedDelivery>,
    },
    Split {
        parts: usize,
        /// The first hundred; the plan has them all.
        part_ids: Vec<MessageId>,
        plan_key: String,
        /// Of the parts that break rules.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        reasons: Vec<RejectReason>,
    },
    /// Of an archive.
    Unpacked {
        files: usize,
        /// The first hundred.
        message_ids: Vec<MessageId>,
    },
    /// The first event of a collected file.
    Opened {
        #[serde(flatten)]
        pair: Pair,
        message_type: MessageTypeName,
        due_at: Timestamp,
    },
    /// It goes to its interface in these files. Only a withdrawal has several, one for each type.
    Collected {
        files: Vec<Membership>,
    },
    /// Of a collected file: these are the bytes that its receiver has taken.
    Written(WrittenFile),
    Delivered {
        #[serde(flatten)]
        pair: Pair,
        attempt: u32,
        #[serde(rename = "answer")]
        reply: String,
        /// It may have landed on newer values, and those are looked for next.
        #[serde(default, skip_serializing_if = "is_default")]
        follows_up: bool,
    },
    /// These bytes are about to go to a hub.
    Sending {
        connection_id: ConnectionId,
        request_key: String,
        sha256: String,
    },
    /// In place of `delivered`, where a verdict is to come.
    Awaiting {
        #[serde(flatten)]
        pair: Pair,
        attempt: u32,
        #[serde(rename = "answer")]
        reply: String,
        until: Timestamp,
    },
    Answered {
        answer_id: MessageId,
        payload_key: String,
        answer: HubVerdict,
        reasons: Vec<RejectReason>,
        /// Not for a further answer, or one that only says that the hub had it already.
        settles: bool,
    },
    AcceptedBySilence,
    /// Of the answer.
    Matched {
        answer_to: MessageId,
    },
    AttemptFailed {
        step: Step,
        attempt: u32,
        code: Code,
        detail: String,
        next_attempt_at: Option<Timestamp>,
    },
    Failed {
        step: Step,
        code: Code,
        detail: String,
    },
    Acknowledged {
        accepted: bool,
        acknowledgement_key: String,
        sha256: String,
        #[serde(rename = "answer")]
        reply: String,
    },
    Retried {
        operator: String,
        step: Step,
        settled_namespace_id: Option<NamespaceId>,
        #[serde(default, skip_serializing_if = "is_default")]
        forced: bool,
    },
    Cancelled {
        operator: String,
        step: Step,
        reason: Option<String>,
        /// Its sender is to be told no.
        #[serde(default, skip_serializing_if = "is_default")]
        reject: bool,
        #[serde(default, skip_serializing_if = "is_default")]
        may_have_arrived: bool,
    },
    /// A rejection that its sender never heard of needs nothing more.
    Dismissed {
        operator: String,
        reason: String,
    },
    Replayed {
        operator: String,
        original_message_id: MessageId,
        replay_message_id: MessageId,
        #[serde(default, skip_serializing_if = "is_default")]
        to: Option<Pair>,
    },
    /// It counts as having come at this turn, which is that of another of its versions.
    Ranked {
        turn: Turn,
    },
    /// It has the number 0, and is in no message's history, since that may have left the ledger.
    Erased {
        operator: String,
        /// Left out where the message lies under another tenant than the one that asked.
        reason: Option<String>,
        /// The points in this message, each with the time that has gone. What has no time of its own has none.
        datasources: Vec<DatasourceDates>,
        objects: Vec<ErasedObject>,
        payload_key: String,
        /// One under which that can be read.
        config_version: u64,
        #[serde(default, skip_serializing_if = "is_default")]
        branch_ids: Vec<MessageId>,
    },
    /// Of a namespace, and of no message. It does not name the other namespace.
    DatasourceMoved {
        operator: String,
        datasource_id: DatasourceId,
        gained: bool,
        #[serde(flatten)]
        valid: Interval,
    },
    /// Of a namespace too: one step of `datasources add`, `remove` or `import`.
    DatasourcesChanged {
        operator: String,
        datasources: Vec<DatasourceDates>,
    },
    /// Of a namespace too. It says nothing of what has changed or why, which may be another's business as well.
    Applied {
        operator: String,
        config_version: u64,
        /// Only in what 0.2.0 wrote.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        message: Option<String>,
    },
}

/// When a datasource is a namespace's after a change. With no interval, it has been removed.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct DatasourceDates {
    pub datasource_id: DatasourceId,
    pub valid: Tenure,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ErasedObject {
    pub key: String,
    pub sha256: String,
    /// `None` where nothing of it is left.
    pub new_sha256: Option<String>,
}

impl Happened {
    /// Its texts may quote a document, or what a peer said of one. An operator's own words stay.
    pub fn without_values(mut self) -> Self {
        match &mut self {
            Self::Rejected(problem) => *problem = problem.without_values(),
            Self::AttemptFailed { detail, .. } | Self::Failed { detail, .. } => *detail = without_values(detail),
            Self::Split { reasons, .. } | Self::Answered { reasons, .. } => {
                *reasons = reasons.iter().map(RejectReason::without_values).collect();
            }
            _ => {}
        }
        self
    }

    /// Whether it ends a message's wait for `process`. The message then lies under the namespace where it stays.
    pub fn is_decision(&self) -> bool {
        matches!(
            self,
            Self::Routed { .. }
                | Self::Split { .. }
                | Self::Rejected(_)
                | Self::Duplicate { .. }
                | Self::Superseded { .. }
                | Self::Cancelled { step: Step::Fetch | Step::Process, .. }
        )
    }

    pub(crate) fn unpacked(archive: MessageId, files: usize) -> Self {
        let message_ids = (0..files.min(MAX_IDS_IN_AN_EVENT)).map(|index| archive.packed(index)).collect();
        Self::Unpacked { files, message_ids }
    }

    pub(crate) fn cancelled(operator: &str, step: Step, reason: Option<String>) -> Self {
        Self::Cancelled { operator: operator.to_owned(), step, reason, reject: false, may_have_arrived: false }
    }

    pub(crate) fn chooses_other_than(&self, namespace: &NamespaceId) -> bool {
        matches!(self, Self::Retried { settled_namespace_id: Some(chosen), .. } if chosen != namespace)
    }

    /// For what happened under another namespace. Its texts may name that one, its files and its points.
    pub(crate) fn without_others_than(mut self, namespace: &NamespaceId) -> Self {
        match &mut self {
            Self::NamespaceResolved { reason: text }
            | Self::Validated { schema: text, .. }
            | Self::Failed { step: Step::Process, detail: text, .. }
            | Self::AttemptFailed { step: Step::Process, detail: text, .. } => {
                "(left out: the message lay under another namespace then)".clone_into(text);
            }
            Self::Retried { settled_namespace_id, .. } => {
                settled_namespace_id.take_if(|chosen| chosen != namespace);
            }
            _ => {}
        }
        self
    }

    pub fn failed(step: Step, problem: &Problem) -> Self {
        Self::Failed { step, code: problem.code, detail: problem.detail.clone() }
    }

    pub fn attempt_failed(step: Step, attempt: u32, problem: &Problem, next_attempt_at: Option<Timestamp>) -> Self {
        Self::AttemptFailed { step, attempt, code: problem.code, detail: problem.detail.clone(), next_attempt_at }
    }
}

impl Step {
    pub fn failure_code(self) -> Code {
        match self {
            Self::Fetch => Code::FetchFailed,
            Self::Process => Code::StorageUnavailable,
            Self::Deliver => Code::DeliveryFailed,
            Self::Acknowledge => Code::AckFailed,
        }
    }
}
