mod configuration;
mod filters;
mod lifecycle;

use std::path::PathBuf;

use clap::{Args, Parser, Subcommand};
use gridpost_domain::{MessageTypeName, NamespaceId, Pair, Qos, QueueName};
use jiff::Timestamp;

pub use self::configuration::*;
pub use self::filters::{Filters, parse_field, parse_time};
pub use self::lifecycle::{BucketArguments, EraseArguments};

/// Configure, inspect and mend a gridpost stack.
#[derive(Parser)]
#[command(
    name = "gridpost",
    version,
    after_help = "Exit status: 0 done, 1 the thing asked about failed, 2 wrong usage or configuration."
)]
pub struct Arguments {
    #[command(flatten)]
    pub global: Global,
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Args)]
#[command(next_help_heading = "Global options")]
pub struct Global {
    /// The CloudFormation stack
    #[arg(long, global = true, env = "GRIDPOST_STACK", default_value = "gridpost")]
    pub stack: String,
    /// An AWS profile, in place of AWS_PROFILE
    #[arg(long, global = true)]
    pub profile: Option<String>,
    /// An AWS region, in place of AWS_REGION
    #[arg(long, global = true)]
    pub region: Option<String>,
    /// One JSON object a line, and nothing else on standard output
    #[arg(long, global = true)]
    pub json: bool,
}

#[derive(Subcommand)]
pub enum Command {
    /// Write a starter configuration
    Init {
        dir: PathBuf,
        /// Whose hub it is for
        #[arg(long, value_enum, default_value_t = StarterHub::Mmc)]
        hub: StarterHub,
        /// For a service provider, with several suppliers behind one mailbox at the MMC Hub
        #[arg(long, conflicts_with = "hub")]
        provider: bool,
    },
    /// Report every problem in a configuration, offline
    Check(FolderArguments),
    /// Run the cases in a configuration's tests/, offline
    Test {
        #[command(flatten)]
        folder: FolderArguments,
        /// Write what each case gives now as what it should give
        #[arg(long)]
        update: bool,
    },
    /// Say where documents would go and why, offline
    Route(RouteArguments),
    /// Check a configuration, show the change, and publish it whole or not at all
    Apply {
        #[command(flatten)]
        folder: FolderArguments,
        #[command(flatten)]
        publish: PublishArguments,
    },
    /// See what is deployed and who changed it, or go back
    #[command(subcommand)]
    Config(ConfigAction),
    /// Poll the hubs now, within their limits
    Poll {
        /// Only this schedule entry
        #[arg(long, value_name = "ID")]
        schedule: Option<String>,
    },
    /// Send documents in, as an operator
    Submit(SubmitArguments),
    /// List messages, parts and branches, oldest first
    Messages(Filters),
    /// Show one message with its history, or one metering point with its owners and readings
    Show(ShowArguments),
    /// List the points whose readings for a day are not all there
    Missing(MissingArguments),
    /// Print the current value of each reading that a namespace owned
    Readings(ReadingsArguments),
    /// After a late switch: withdraw readings from their former owner, and send them to the new one
    Reassign {
        /// Only this one
        #[arg(long, value_name = "ID")]
        datasource: Option<String>,
        /// Say what would be sent, and change nothing
        #[arg(long)]
        dry_run: bool,
    },
    /// Enter the messages that came before an upgrade, or before their type had `search` or `expect`
    Reindex,
    /// List each queue that is stuck or has a backlog, and what blocks it
    Queues,
    /// Run failed or waiting messages and acknowledgements again
    Retry(RetryArguments),
    /// Give up unfinished messages, so that their queues move on
    Cancel(CancelArguments),
    /// Send finished messages again, as new messages
    Replay(ReplayArguments),
    /// Collect the proof of one message from S3
    Evidence {
        id: String,
        /// A new or empty folder
        #[arg(long, value_name = "DIR")]
        out: PathBuf,
        #[command(flatten)]
        buckets: BucketArguments,
    },
    /// Print audit items from S3, each once
    Audit(AuditArguments),
    /// Write all that is a namespace's own to a folder
    Export {
        #[arg(long, value_name = "NS")]
        namespace: NamespaceId,
        /// A new or empty folder
        #[arg(long, value_name = "DIR")]
        out: PathBuf,
    },
    /// Take a namespace's readings out of every object and item, for good
    Erase(EraseArguments),
    /// Bring a table that was restored to an earlier time up to date
    Recover,
    /// Ask whose a datasource is, or keep datasources outside the configuration folder
    #[command(subcommand)]
    Datasources(DatasourceAction),
    /// Health at a glance
    Status,
    /// Test certificates, hubs and receivers from the deployed functions
    Doctor,
    /// Serve the web console on this machine
    Console {
        /// By default, any free one
        #[arg(long, default_value_t = 0, hide_default_value = true)]
        port: u16,
    },
    /// Delete the functions and every queue, and keep the data
    Teardown(TeardownArguments),
    /// Print a completion script
    Completions { shell: clap_complete::Shell },
}

#[derive(Args)]
pub struct RouteArguments {
    #[arg(long, value_name = "DIR")]
    pub config: PathBuf,
    #[command(flatten)]
    pub environment: EnvironmentArgument,
    /// The namespace that polled or submitted them
    #[arg(long, value_name = "NS", required_unless_present = "schedule")]
    pub namespace: Option<NamespaceId>,
    #[arg(long, value_name = "NS")]
    pub fallback: Option<NamespaceId>,
    /// As polled by this schedule entry, with its owners and fallback
    #[arg(long, value_name = "ID", conflicts_with = "fallback")]
    pub schedule: Option<String>,
    #[command(flatten)]
    pub overrides: OverrideArguments,
    /// Print what this receiver would get, or with `acknowledgement` the sender, and nothing else
    #[arg(long, value_name = "RECEIVER/INTERFACE", value_parser = parse_printed)]
    pub print: Option<Printed>,
    /// With --print, for a document that is split: the parts of this namespace, or of this datasource
    #[arg(long, value_name = "NS", requires = "print")]
    pub part: Option<String>,
    /// Documents or SOAP envelopes
    #[arg(required = true, value_name = "FILE")]
    pub files: Vec<PathBuf>,
}

#[derive(Args)]
pub struct OverrideArguments {
    /// BE, EO or EOIO, in place of the type's
    #[arg(long, value_name = "Q")]
    pub qos: Option<Qos>,
    /// In place of the type's
    #[arg(long, value_name = "N")]
    pub queue_name: Option<QueueName>,
}

#[derive(Args)]
pub struct SubmitArguments {
    #[arg(long, value_name = "NS")]
    pub namespace: NamespaceId,
    /// Give them the owners and the fallback that the namespace has in this schedule
    #[arg(long, value_name = "ID")]
    pub schedule: Option<String>,
    #[command(flatten)]
    pub overrides: OverrideArguments,
    /// The idempotency key; with several files, KEY/<path> for each. By default, a new one
    #[arg(long, value_name = "KEY")]
    pub id: Option<String>,
    #[arg(required = true, value_name = "FILE")]
    pub files: Vec<PathBuf>,
}

#[derive(Args)]
pub struct Selection {
    /// Our ids or their starts, the hub's or a submitter's keys; or use the filters
    #[arg(value_name = "ID")]
    pub ids: Vec<String>,
    #[command(flatten)]
    pub filters: Filters,
}

#[derive(Args)]
pub struct ShowArguments {
    /// Our id or its start, the hub's, a submitter's key, a file's name, a searchable field's value, or a datasource
    pub id: String,
    /// Print the bytes that were received
    #[arg(long, group = "part")]
    pub payload: bool,
    /// Print the JSON record
    #[arg(long, group = "part")]
    pub record: bool,
    /// Print the acknowledgement that was sent
    #[arg(long, group = "part")]
    pub acknowledgement: bool,
    /// Print the request that carried it to a hub
    #[arg(long, group = "part")]
    pub sent: bool,
    /// For a metering point: the first day to show [default: a week before the last]
    #[arg(long, value_name = "DAY", conflicts_with = "part")]
    pub from: Option<String>,
    /// For a metering point: the first day that is no longer shown [default: a week after --from, or today]
    #[arg(long, value_name = "DAY", conflicts_with = "part")]
    pub to: Option<String>,
}

#[derive(Args)]
pub struct RetryArguments {
    #[command(flatten)]
    pub selection: Selection,
    /// Settle the namespace of messages that are not yet routed
    #[arg(long = "as", value_name = "NS")]
    pub chosen: Option<NamespaceId>,
    /// With --as: even if the message has datasources of other namespaces
    #[arg(long, requires = "chosen")]
    pub force: bool,
    /// Say what would happen to each, and change nothing
    #[arg(long)]
    pub dry_run: bool,
}

#[derive(Args)]
pub struct MissingArguments {
    /// Only this one
    #[arg(long, value_name = "NS")]
    pub namespace: Option<NamespaceId>,
    /// Only this one, of those that have `expect`
    #[arg(long = "type", value_name = "TYPE")]
    pub message_type: Option<MessageTypeName>,
    /// The day that was measured, in the type's time zone: 2026-03-01, yesterday or today
    #[arg(long, default_value = "yesterday")]
    pub day: String,
    /// The first of several days
    #[arg(long, value_name = "DAY", conflicts_with = "day")]
    pub from: Option<String>,
    /// The first day that no longer counts [default: today]
    #[arg(long, value_name = "DAY", requires = "from")]
    pub to: Option<String>,
    /// For a spreadsheet
    #[arg(long)]
    pub csv: bool,
}

#[derive(Args)]
pub struct ReadingsArguments {
    #[arg(long, value_name = "NS")]
    pub namespace: NamespaceId,
    /// A date, which begins in the configuration's time zone, or a time with its offset
    #[arg(long, value_name = "DATE")]
    pub from: String,
    /// The first that no longer counts
    #[arg(long, value_name = "DATE")]
    pub to: String,
    #[arg(long, value_name = "ID")]
    pub datasource: Option<String>,
    #[arg(long = "type", value_name = "TYPE")]
    pub message_type: Option<MessageTypeName>,
    /// For a spreadsheet
    #[arg(long)]
    pub csv: bool,
}

#[derive(Args)]
pub struct CancelArguments {
    #[command(flatten)]
    pub selection: Selection,
    /// Send a negative acknowledgement; refused once a message is routed
    #[arg(long)]
    pub reject: bool,
    /// Give up only an acknowledgement that has failed
    #[arg(long, conflicts_with = "reject")]
    pub acknowledgement: bool,
    /// For the audit and, with --reject, for the sender
    #[arg(long, value_name = "TEXT")]
    pub reason: Option<String>,
    /// Say what would happen to each, and change nothing
    #[arg(long)]
    pub dry_run: bool,
    /// Do not ask, in a terminal, before cancelling what a filter finds
    #[arg(long)]
    pub yes: bool,
}

#[derive(Args)]
pub struct ReplayArguments {
    #[command(flatten)]
    pub selection: Selection,
    /// To this pair, in place of today's routes; only for namespaces with a route to its receiver, or --namespace
    #[arg(long, value_name = "RECEIVER/INTERFACE", value_parser = parse_pair)]
    pub to: Option<Pair>,
    /// List them, and send nothing
    #[arg(long)]
    pub dry_run: bool,
    /// Carry on with an earlier run: what it sent is not sent again
    #[arg(long, value_name = "NAME")]
    pub run: Option<String>,
    /// Do not ask, in a terminal, before replaying what a filter finds
    #[arg(long)]
    pub yes: bool,
}

#[derive(Args)]
pub struct AuditArguments {
    #[arg(long, value_name = "NS")]
    pub namespace: NamespaceId,
    /// Our id or the hub's
    #[arg(long, value_name = "ID")]
    pub message: Option<String>,
    /// Its branches' items too
    #[arg(long, requires = "message")]
    pub with_branches: bool,
    /// 2026-03-29, 2026-03-29T01:00:00Z, or an age such as 2h
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    pub since: Option<Timestamp>,
    /// Write the items again from the ledger, for the messages received since --since
    #[arg(long, conflicts_with = "message")]
    pub rebuild: bool,
    #[command(flatten)]
    pub buckets: BucketArguments,
}

#[derive(Args)]
pub struct InNamespace {
    #[arg(long, value_name = "NS")]
    pub namespace: NamespaceId,
}

#[derive(Args)]
pub struct Dates {
    /// A date, which begins in the configuration's time zone, or a time with its offset
    #[arg(long, value_name = "DATE", visible_alias = "from")]
    pub valid_from: Option<String>,
    /// The first that no longer counts
    #[arg(long, value_name = "DATE", visible_alias = "to")]
    pub valid_to: Option<String>,
}

#[derive(Args)]
pub struct Rewriting {
    /// Mend a mistake: take a point's past from the namespace that had it
    #[arg(long)]
    pub rewrite_owners: bool,
}

#[derive(Subcommand)]
pub enum DatasourceAction {
    /// Add these ids; their dates replace those that they overlap
    Add {
        #[command(flatten)]
        scope: InNamespace,
        #[command(flatten)]
        dates: Dates,
        #[command(flatten)]
        rewriting: Rewriting,
        #[arg(required = true, value_name = "ID")]
        ids: Vec<String>,
    },
    /// End these ids at --from, or remove them between two dates or for all time
    Remove {
        #[command(flatten)]
        scope: InNamespace,
        #[command(flatten)]
        dates: Dates,
        #[command(flatten)]
        rewriting: Rewriting,
        #[arg(required = true, value_name = "ID")]
        ids: Vec<String>,
    },
    /// Add the ids and dates in a CSV file; it can be run again if it is cut short
    Import {
        /// By default, the one in each row's column `namespace`
        #[arg(long, value_name = "NS")]
        namespace: Option<NamespaceId>,
        #[command(flatten)]
        rewriting: Rewriting,
        file: PathBuf,
    },
    /// Print every id
    List(InNamespace),
    /// Say whose an id is, and when
    Who {
        id: String,
        /// Only at this date, or this time with its offset
        #[arg(long, value_name = "TIME")]
        at: Option<String>,
    },
    /// Hand an id over from its owner to another namespace, in one step
    Move {
        id: String,
        #[arg(long, value_name = "NS")]
        to: NamespaceId,
        /// A date, which begins in the configuration's time zone, or a time with its offset
        #[arg(long, value_name = "DATE")]
        from: String,
    },
}

#[derive(Args)]
pub struct TeardownArguments {
    /// Really do it
    #[arg(long)]
    pub yes: bool,
    /// Even though messages are unfinished
    #[arg(long)]
    pub abandon_unfinished: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum StarterHub {
    /// TenneT's MMC Hub
    #[value(alias = "mmc-hub")]
    Mmc,
    /// Energinet's DataHub 3
    Datahub,
}

#[derive(Clone)]
pub enum Printed {
    Delivery(Pair),
    Acknowledgement,
}

fn parse_printed(text: &str) -> Result<Printed, String> {
    match text {
        "acknowledgement" => Ok(Printed::Acknowledgement),
        _ if !text.contains('/') => Err("write it as RECEIVER/INTERFACE, or `acknowledgement`".to_owned()),
        _ => parse_pair(text).map(Printed::Delivery),
    }
}

fn parse_pair(text: &str) -> Result<Pair, String> {
    let (receiver, interface) = text.split_once('/').ok_or("write it as RECEIVER/INTERFACE")?;
    let explain = |error: gridpost_domain::InvalidName| error.to_string();
    Ok(Pair { receiver: receiver.parse().map_err(explain)?, interface: interface.parse().map_err(explain)? })
}
