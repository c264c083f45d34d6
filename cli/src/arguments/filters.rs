use clap::Args;
use gridpost_domain::{AckState, Code, DatasourceId, MessageTypeName, NamespaceId, ReceiverId, State};
use gridpost_ledger::Term;
use gridpost_operator::{Filter, Kind};
use gridpost_runtime::ports::{Clock, SystemClock};
use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;

#[derive(Args, Default)]
pub struct Filters {
    #[arg(long, value_name = "NS")]
    pub namespace: Option<NamespaceId>,
    #[arg(long)]
    pub state: Option<State>,
    #[arg(long)]
    pub code: Option<Code>,
    #[arg(long = "type", value_name = "TYPE")]
    pub message_type: Option<MessageTypeName>,
    #[arg(long)]
    pub receiver: Option<ReceiverId>,
    #[arg(long)]
    pub datasource: Option<DatasourceId>,
    /// A field that the type's `search` names; may be repeated
    #[arg(long = "field", value_name = "NAME=VALUE", value_parser = parse_field)]
    pub fields: Vec<Term>,
    /// In this queue, by the `queue_id` of `queues --json`
    #[arg(long, value_name = "ID")]
    pub queue: Option<String>,
    /// pending, sent or failed
    #[arg(long, value_name = "STATE")]
    pub ack: Option<AckState>,
    /// Rejected without a word to the sender, and neither replayed nor dismissed
    #[arg(long)]
    pub unheard: bool,
    /// Received at or after: 2026-03-29, 2026-03-29T01:00:00Z, or an age such as 2h
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    pub since: Option<Timestamp>,
    /// Received before
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    pub until: Option<Timestamp>,
}

impl From<Filters> for Filter {
    fn from(filters: Filters) -> Self {
        let Filters {
            namespace,
            state,
            code,
            message_type,
            receiver,
            datasource,
            mut fields,
            queue,
            ack,
            unheard,
            since,
            until,
        } = filters;
        // `search` names it beside the fields, so people will too.
        let as_field = fields.pop_if(|term| term.field == Term::DATASOURCE && datasource.is_none());
        let datasource = datasource.or(as_field.map(|term| term.value.into())).map(|id| id.trim().into());
        let only_open = ack == Some(AckState::Pending);
        let key = None;
        let kind = unheard.then_some(Kind::Unheard);
        Self {
            namespace,
            state,
            code,
            message_type,
            receiver,
            datasource,
            ack,
            since,
            until,
            only_open,
            fields,
            key,
            queue,
            kind,
        }
    }
}

pub fn parse_field(text: &str) -> Result<Term, String> {
    let term = text.split_once('=').map(|(name, value)| Term::new(name.trim(), value));
    term.filter(|it| !it.field.is_empty() && !it.value.is_empty()).ok_or_else(|| "write it as NAME=VALUE".to_owned())
}

/// A time with no offset is in UTC.
pub fn parse_time(text: &str) -> Result<Timestamp, String> {
    let in_utc = || TimeZone::UTC.to_timestamp(text.parse::<DateTime>().ok()?).ok();
    let ago = || SystemClock.now().checked_sub(humantime::parse_duration(text).ok()?).ok();
    text.parse()
        .ok()
        .or_else(in_utc)
        .or_else(ago)
        .ok_or_else(|| format!("{text:?} is not a time; write 2026-03-29, 2026-03-29T01:00:00Z, or an age such as 2h"))
}
