//! The arguments of the commands that read a folder, or publish one.

use std::path::PathBuf;

use clap::{Args, Subcommand};

const MAX_MESSAGE_CHARS: usize = 2000;

#[derive(Args)]
pub struct FolderArguments {
    pub dir: PathBuf,
    #[command(flatten)]
    pub environment: EnvironmentArgument,
}

#[derive(Args)]
pub struct EnvironmentArgument {
    /// Fill in each ${name} from environments/NAME.toml
    #[arg(long = "env", value_name = "NAME")]
    pub name: Option<String>,
}

#[derive(Args)]
pub struct PublishArguments {
    /// Show the change, and make none
    #[arg(long)]
    pub dry_run: bool,
    /// With --dry-run: exit 1 if there is a difference
    #[arg(long, requires = "dry_run")]
    pub exit_code: bool,
    /// Why, for the history
    #[arg(long, short, value_name = "TEXT", value_parser = parse_message)]
    pub message: Option<String>,
    /// How many datasources a namespace may lose. By default, 50 or a tenth of them, whichever is more
    #[arg(long, value_name = "N")]
    pub max_removals: Option<usize>,
    /// Mend a mistake: let a point's past go to another namespace. A rollback then brings back its datasources too
    #[arg(long)]
    pub rewrite_owners: bool,
    /// Go on although a connection looks renamed; whatever its hub still lists is then processed again
    #[arg(long)]
    pub allow_renamed_connection: bool,
    /// Go on although a `keep_for` is new or shorter; older readings are then erased for good
    #[arg(long)]
    pub allow_shorter_keep_for: bool,
}

#[derive(Subcommand)]
pub enum ConfigAction {
    /// List every version, with when, by whom and why it was published
    History,
    /// Show what changed from one version to another
    Diff {
        from: u64,
        /// By default, the current one
        to: Option<u64>,
    },
    /// Write a version's files to a new or empty folder; keys and secrets are not among them
    Export {
        dir: PathBuf,
        /// By default, the current one
        #[arg(long, value_name = "N")]
        version: Option<u64>,
    },
    /// Publish an earlier version again, as a new one, and leave the datasources as they are
    Rollback {
        version: u64,
        #[command(flatten)]
        publish: PublishArguments,
    },
}

pub(super) fn parse_message(text: &str) -> Result<String, String> {
    match text.chars().count() {
        0..=MAX_MESSAGE_CHARS => Ok(text.trim().to_owned()),
        count => Err(format!("it has {count} characters, and the limit is {MAX_MESSAGE_CHARS}")),
    }
}
