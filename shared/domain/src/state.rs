use crate::spelled_enum::spelled_enum;

spelled_enum!(State, "state" {
    Queued = "queued",
    Holding = "holding",
    Waiting = "waiting",
    Awaiting = "awaiting",
    Failed = "failed",
    Delivered = "delivered",
    Branched = "branched",
    Split = "split",
    Unpacked = "unpacked",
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
    HubVerdict, "answer" {
    Accepted = "accepted",
    Refused = "refused",
});

spelled_enum!(
    /// Why a message was rejected, has failed or is waiting.
    Code, "code" {
    FetchFailed = "fetch_failed",
    FileNotReady = "file_not_ready",
    BadSignature = "bad_signature",
    TooLarge = "too_large",
    TooDeep = "too_deep",
    DtdForbidden = "dtd_forbidden",
    NotWellFormed = "not_well_formed",
    BadArchive = "bad_archive",
    SchemaInvalid = "schema_invalid",
    InvalidSeries = "invalid_series",
    UnreadValues = "unread_values",
    RuleFailed = "rule_failed",
    Duplicate = "duplicate",
    Superseded = "superseded",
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
    ReceiverClosed = "receiver_closed",
    ReceiverBusy = "receiver_busy",
    Collecting = "collecting",
    AckFailed = "ack_failed",
    HubRefused = "hub_refused",
    NoAnswer = "no_answer",
    UnmatchedAnswer = "unmatched_answer",
    StorageUnavailable = "storage_unavailable",
    PayloadMissing = "payload_missing",
    WorkerCrashed = "worker_crashed",
    Cancelled = "cancelled",
});

impl Code {
    /// Whether a delivery with this code waits because the configuration says so, and not because anything has failed.
    pub fn is_a_hold(self) -> bool {
        matches!(self, Self::ReceiverPaused | Self::ReceiverClosed | Self::Collecting)
    }
}
