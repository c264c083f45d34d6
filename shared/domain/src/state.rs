use std::error::Error;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{RejectReason, shorten};

/// An enum whose variants have one public spelling in JSON, on the command line and in tables.
macro_rules! spelled_enum {
    ($(#[$doc:meta])* $name:ident, $what:literal { $($variant:ident = $text:literal,)+ }) => {
        $(#[$doc])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
        #[derive(strum::Display, strum::IntoStaticStr, schemars::JsonSchema)]
        pub enum $name {
            $(#[serde(rename = $text)] #[strum(serialize = $text)] $variant,)+
        }

        impl $name {
            pub fn as_str(self) -> &'static str {
                self.into()
            }
        }

        impl std::str::FromStr for $name {
            type Err = $crate::InvalidName;

            fn from_str(text: &str) -> Result<Self, Self::Err> {
                $(if text.eq_ignore_ascii_case($text) {
                    return Ok(Self::$variant);
                })+
                Err($crate::InvalidName::new(text, $what, concat!("one of", $(" `", $text, "`"),+)))
            }
        }
    };
}
pub(crate) use spelled_enum;

spelled_enum!(State, "state" {
    Queued = "queued",
    Holding = "holding",
    Waiting = "waiting",
    Awaiting = "awaiting",
    Failed = "failed",
    Delivered = "delivered",
    Branched = "branched",
    Split = "split",
    Stored = "stored",
    Rejected = "rejected",
    Refused = "refused",
    Cancelled = "cancelled",
});

impl State {
    pub fn is_final(self) -> bool {
        !matches!(self, Self::Queued | Self::Holding | Self::Waiting | Self::Awaiting | Self::Failed)
    }
}

spelled_enum!(AckState, "acknowledgement state" {
    Pending = "pending",
    Sent = "sent",
    Failed = "failed",
});

spelled_enum!(
    /// A hub's verdict on a document that we sent.
    AnswerState, "answer" {
    Accepted = "accepted",
    Refused = "refused",
});

spelled_enum!(
    /// Why a message was rejected, has failed or is waiting.
    Code, "code" {
    FetchFailed = "fetch_failed",
    BadSignature = "bad_signature",
    TooLarge = "too_large",
    TooDeep = "too_deep",
    DtdForbidden = "dtd_forbidden",
    NotWellFormed = "not_well_formed",
    SchemaInvalid = "schema_invalid",
    InvalidSeries = "invalid_series",
    UnreadValues = "unread_values",
    RuleFailed = "rule_failed",
    Duplicate = "duplicate",
    ConflictingVersion = "conflicting_version",
    OutdatedVersion = "outdated_version",
    NoIdentity = "no_identity",
    UnknownMessageType = "unknown_message_type",
    UnknownNamespace = "unknown_namespace",
    UnknownConnection = "unknown_connection",
    UnknownDatasource = "unknown_datasource",
    MixedDatasources = "mixed_datasources",
    ForeignDatasource = "foreign_datasource",
    NoDatasource = "no_datasource",
    SpansOwners = "spans_owners",
    TooManyParts = "too_many_parts",
    NoReceiver = "no_receiver",
    BestEffortMultipleReceivers = "best_effort_multiple_receivers",
    TooManyPairs = "too_many_pairs",
    UnknownReceiver = "unknown_receiver",
    NamespaceNotAllowed = "namespace_not_allowed",
    BadConfiguration = "bad_configuration",
    DeliveryFailed = "delivery_failed",
    ReceiverDown = "receiver_down",
    ReceiverPaused = "receiver_paused",
    AckFailed = "ack_failed",
    HubRefused = "hub_refused",
    NoAnswer = "no_answer",
    UnmatchedAnswer = "unmatched_answer",
    StorageUnavailable = "storage_unavailable",
    PayloadMissing = "payload_missing",
    WorkerCrashed = "worker_crashed",
    Cancelled = "cancelled",
});

/// A code for programs and a sentence for people.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Problem {
    pub code: Code,
    pub detail: String,
    /// For a rejection that has the market's own codes.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub reasons: Vec<RejectReason>,
}

impl Problem {
    /// Details quote outside text, and a ledger item holds many of them.
    const MAX_DETAIL_CHARS: usize = 800;

    pub fn new(code: Code, detail: impl AsRef<str>) -> Self {
        Self { code, detail: shorten(detail.as_ref(), Self::MAX_DETAIL_CHARS), reasons: Vec::new() }
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}: {}", self.code, self.detail)
    }
}

impl Error for Problem {}

/// An error with all its causes, for the places where it has to become text.
pub fn cause_chain(error: &dyn Error) -> String {
    let mut text = error.to_string();
    let mut source = error.source();
    while let Some(cause) = source {
        let cause_text = cause.to_string();
        if !text.contains(&cause_text) {
            text = format!("{text}: {cause_text}");
        }
        source = cause.source();
    }
    text
}
