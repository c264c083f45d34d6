//! The account's quotas that a configuration can run into. They can be raised, so these are warnings.

use gridpost_config::{Channel, Config, Receiver};
use gridpost_hub::helpers_for;
use gridpost_ledger::Track;
use serde_json::Value;

use super::{grants, policies};
use crate::stack::Stack;

const DEFAULT_POLICIES_PER_ROLE: usize = 10;
/// Two for `poll`, and one each for `sweep`, `audit`, `expire` and `ingest`.
const OTHER_FUNCTIONS_AT_ONCE: u32 = 6;

pub async fn warnings(stack: &Stack, config: &Config) -> Vec<String> {
    concurrency(stack, config).await.into_iter().chain(managed_policies(stack, config)).collect()
}

/// Says nothing where the quota cannot be read.
async fn concurrency(stack: &Stack, config: &Config) -> Option<String> {
    let receivers: u32 = config.receivers.values().map(|receiver| receiver.function_count()).sum();
    let sends_to_hub =
        |receiver: &&Receiver| receiver.interfaces.values().any(|it| matches!(it.channel, Channel::Hub(_)));
    let hubs = config.connections.values().filter(|it| it.protocol.hub().is_some()).count()
        + config.receivers.values().filter(sends_to_hub).count();
    let others = OTHER_FUNCTIONS_AT_ONCE
        + Track::PER_PEER * u32::try_from(hubs).ok()?
        + u32::try_from(helpers_for(config)).ok()?;
    let wanted = stack.outputs.get("ProcessConcurrency")?.parse::<u32>().ok()? + receivers + others;
    let settings = aws_sdk_lambda::Client::new(&stack.sdk).get_account_settings().send().await.ok()?;
    let allowed = settings.account_limit?.unreserved_concurrent_executions?;
    (i64::from(allowed) < i64::from(wanted)).then(|| {
        format!(
            "this account may run {allowed} functions at once, and a backlog can take {wanted}, which throttles polls \
             and sweeps; raise Lambda's quota \"Concurrent executions\", or lower ProcessConcurrency and `max_concurrency`"
        )
    })
}

/// The role of `process` holds the most.
fn managed_policies(stack: &Stack, config: &Config) -> Option<String> {
    let grants = grants::needed_by(stack, config);
    let own = policies::spread(&grants, &Value::Null);
    let own = own.iter().filter(|policy| policy.grantee.functions().contains(&"Process")).count();
    let optional = ["KeyPolicyArn", "VpcPolicyArn"].iter().filter(|key| stack.outputs.contains_key(**key)).count();
    // The ledger's policy, and the denial of the hub keys.
    let count = 2 + optional + own;
    (count > DEFAULT_POLICIES_PER_ROLE).then(|| {
        format!(
            "the grants put {count} managed policies on a role, and IAM allows {DEFAULT_POLICIES_PER_ROLE} by default; \
             raise IAM's quota \"Managed policies per role\", or let receivers share a secret or a `role_arn`"
        )
    })
}
