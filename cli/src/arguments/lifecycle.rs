//! The arguments for data that outlives its stack, or is to go.

use clap::Args;
use gridpost_domain::NamespaceId;

use super::configuration::parse_message;

#[derive(Args)]
pub struct BucketArguments {
    /// Read this bucket, and ask no stack
    #[arg(long, value_name = "NAME", requires = "audit_bucket")]
    pub data_bucket: Option<String>,
    #[arg(long, value_name = "NAME", requires = "data_bucket")]
    pub audit_bucket: Option<String>,
}

#[derive(Args)]
pub struct EraseArguments {
    #[arg(long, value_name = "NS")]
    pub namespace: NamespaceId,
    /// Only this one
    #[arg(long, value_name = "ID", value_parser = parse_filled)]
    pub datasource: Option<String>,
    /// Only what was measured before this date, which begins in the configuration's time zone
    #[arg(long, value_name = "DATE")]
    pub before: Option<String>,
    /// For the audit, from which it can never be removed
    #[arg(long, value_name = "TEXT", value_parser = parse_filled)]
    pub reason: String,
    /// Really do it. Without this it only counts
    #[arg(long)]
    pub yes: bool,
}

/// A variable that is not set must not widen an erasure.
fn parse_filled(text: &str) -> Result<String, String> {
    Some(parse_message(text)?).filter(|text| !text.is_empty()).ok_or("it is empty".to_owned())
}
