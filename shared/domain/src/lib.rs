//! The vocabulary of gridpost and the rules that need no I/O.

mod calendar;
mod digest;
mod element;
mod ids;
pub mod limits;
mod namespace;
mod printable;
mod reasons;
mod retry;
mod routing;
mod rules;
mod state;
mod tenure;
mod version;

pub use calendar::Calendar;
pub use digest::{digest_parts, sha256_hex, shard_of};
pub use element::ElementName;
pub use ids::{
    ConnectionId, Ean13, InterfaceId, InvalidName, MessageId, MessageTypeName, NamespaceId, Pair, QueueName,
    ReceiverId, has_valid_check_digit,
};
pub use namespace::{Fallback, OnNoDatasource, OnUnknownDatasource, PolledNamespace, Presence, ResolvedNamespace};
pub use printable::{printable, printable_json, shorten};
pub use reasons::{Reasons, RejectReason};
pub use retry::RetryPolicy;
pub use routing::{OnNoReceiver, PlannedDelivery, Qos, Target, choose_targets, plan_deliveries};
pub use rules::{AnswerTerms, InboundToOutbound, Quoted, Rules, Terms, Tuning};
pub use state::{AckState, AnswerState, Code, Problem, State, cause_chain};
pub use tenure::{Interval, Tenure};
pub use version::Version;
