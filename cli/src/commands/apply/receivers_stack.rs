//! The template of `<stack>-receivers`: a queue and a mapping for each receiver, and the grants.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, bail};
use gridpost_config::Config;
use gridpost_domain::digest_parts;
use serde_json::{Map, Value, json};

use super::cloudformation::{deploy_stack, ready_for_update};
use super::grants::{Account, Grant};
use super::{grants, policies};
use crate::exit::Misuse;
use crate::stack::Stack;

const MAX_RESOURCES: usize = 500;

pub fn name(stack: &Stack) -> String {
    format!("{}-receivers", stack.resources.stack)
}

/// Makes the stack serve all of these configurations. For a receiver in several, the last one counts.
pub(super) async fn deploy(stack: &Stack, configs: &[&Config]) -> Result<()> {
    let deployed = ready_for_update(&stack.sdk, &name(stack)).await?;
    let mut resources = Map::new();
    add_queues(stack, configs, &mut resources)?;
    let grants = configs.iter().flat_map(|config| grants::needed_by(stack, config)).collect();
    add_policies(stack, &grants, deployed.as_ref().unwrap_or(&Value::Null), &mut resources)?;
    for account in configs.iter().flat_map(|config| grants::submitting_accounts(stack, config)) {
        add_permissions(stack, account, &mut resources);
    }
    if resources.len() > MAX_RESOURCES {
        bail!(Misuse(
            "one stack takes about 245 receivers; use more interfaces per receiver, or a second stack".into()
        ));
    }
    deploy_stack(stack, &name(stack), deployed.as_ref(), Value::Object(resources)).await
}

fn add_queues(stack: &Stack, configs: &[&Config], resources: &mut Map<String, Value>) -> Result<()> {
    let receivers: BTreeMap<_, _> = configs.iter().flat_map(|config| &config.receivers).collect();
    for (id, receiver) in receivers {
        let readable: String = id.as_str().chars().filter(char::is_ascii_alphanumeric).take(30).collect();
        let logical_id = format!("{readable}{}", &digest_parts(&[id.as_str()])[..8]);
        let mut queue = json!({
            "QueueName": stack.resources.receiver_queue_name(id),
            "FifoQueue": true,
            "DeduplicationScope": "messageGroup",
            "FifoThroughputLimit": "perMessageGroupId",
            "VisibilityTimeout": stack.output("VisibilityTimeoutSeconds")?.parse::<u32>()?,
            "MessageRetentionPeriod": 14 * 24 * 3600,
        });
        match stack.outputs.get("KmsKeyArn") {
            Some(key) => queue["KmsMasterKeyId"] = json!(key),
            None => queue["SqsManagedSseEnabled"] = json!(true),
        }
        let mapping = json!({
            "FunctionName": format!("{}-deliver", stack.resources.stack),
            "EventSourceArn": { "Fn::GetAtt": [format!("Queue{logical_id}"), "Arn"] },
            "BatchSize": 10,
            "FunctionResponseTypes": ["ReportBatchItemFailures"],
            "ScalingConfig": { "MaximumConcurrency": receiver.function_count() },
        });
        resources.insert(format!("Queue{logical_id}"), json!({ "Type": "AWS::SQS::Queue", "Properties": queue }));
        resources.insert(
            format!("Mapping{logical_id}"),
            json!({ "Type": "AWS::Lambda::EventSourceMapping", "Properties": mapping }),
        );
    }
    Ok(())
}

fn add_policies(
    stack: &Stack,
    grants: &BTreeSet<Grant>,
    deployed: &Value,
    resources: &mut Map<String, Value>,
) -> Result<()> {
    let mut add_policy = |name: String, functions: &[&str], statements: Vec<Value>| {
        let roles = functions
            .iter()
            .map(|function| stack.output(&format!("{function}RoleName")))
            .collect::<Result<Vec<_>>>()?;
        let properties =
            json!({ "Roles": roles, "PolicyDocument": { "Version": "2012-10-17", "Statement": statements } });
        resources.insert(name, json!({ "Type": "AWS::IAM::ManagedPolicy", "Properties": properties }));
        anyhow::Ok(())
    };
    // It also keeps the stack from ever being empty, which CloudFormation refuses.
    let hub_keys = Account::of(stack).arn("secretsmanager", &format!("secret:{}/hub/*", stack.resources.stack));
    let denial = json!({ "Effect": "Deny", "Action": "secretsmanager:GetSecretValue", "Resource": hub_keys });
    add_policy("NoHubKeys".to_owned(), grants::Grantee::Senders.functions(), vec![denial])?;

    for policy in policies::spread(grants, deployed) {
        add_policy(policy.logical_id(), policy.grantee.functions(), policy.statements())?;
    }
    Ok(())
}

/// For the whole account, because Lambda refuses a role that does not exist yet. `ingest` checks the caller itself.
fn add_permissions(stack: &Stack, account: &str, resources: &mut Map<String, Value>) {
    let ways = [
        ("Url", "lambda:InvokeFunctionUrl", "FunctionUrlAuthType", json!("AWS_IAM")),
        ("Function", "lambda:InvokeFunction", "InvokedViaFunctionUrl", json!(true)),
    ];
    for (way, action, condition, value) in ways {
        let function = format!("{}-ingest", stack.resources.stack);
        let permission = json!({ "FunctionName": function, "Principal": account, "Action": action, condition: value });
        let resource = json!({ "Type": "AWS::Lambda::Permission", "Properties": permission });
        resources.insert(format!("Submit{way}{account}"), resource);
    }
}
