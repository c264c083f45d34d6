//! The vocabulary of gridpost and the rules that need no I/O.

mod calendar;
mod datasource;
mod digest;
mod element;
mod ids;
mod keep_for;
mod ledger_config;
pub mod limits;
mod masking;
mod namespace;
mod printable;
mod problem;
mod rate;
mod reasons;
mod retry;
mod routing;
mod spelled_enum;
mod state;
mod tenure;
mod text;
mod timetable;
mod version;

pub use calendar::Calendar;
pub use datasource::DatasourceId;
pub use digest::{digest_parts, sha256_hex, shard_of};
pub use element::ElementName;
pub use ids::{
    ConnectionId, Ean13, InterfaceId, InvalidName, MessageId, MessageTypeName, NamespaceId, Pair, QueueName,
    ReceiverId, has_valid_check_digit,
};
pub use keep_for::KeepFor;
pub use ledger_config::{AnswerTerms, InboundToOutbound, LedgerConfig, Quoted, ReceiverAccess, Terms, Tuning};
pub use masking::without_values;
pub use namespace::{Fallback, OnNoDatasource, OnUnknownDatasource, PolledNamespace, ResolvedNamespace};
pub use printable::{counted, printable, printable_json, printable_lines, shorten};
pub use problem::{Problem, RejectReason, cause_chain};
pub use rate::{CallLimits, Rate};
pub use reasons::Reasons;
pub use retry::RetryPolicy;
pub use routing::{OnNoReceiver, PlannedDelivery, Qos, Target, choose_targets, plan_deliveries};
pub use state::{AckState, Code, HubVerdict, State};
pub use tenure::{Interval, Tenure};
pub use text::decode_text;
pub use timetable::{ClosingHours, Cutoff, DailyStretch, time_of_day};
pub use version::Version;
