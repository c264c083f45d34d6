//! The template of `<stack>-receivers`: a queue and a mapping for each receiver, and the grants.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, bail};
use gridpost_config::Config;
use gridpost_domain::digest_parts;
use serde_json::{Map, Value, json};

use super::cloudformation::deploy_stack;
use super::grants::{self, Account, Grant};
use crate::Misuse;
use crate::stack::Stack;

/// A managed policy holds 6,144 characters.
const RESOURCE_CHARACTERS_PER_POLICY: usize = 5200;
const MAX_RESOURCES: usize = 500;

pub fn name(stack: &Stack) -> String {
    format!("{}-receivers", stack.resources.stack)
}

/// Makes the stack serve all of these configurations. For a receiver in several, the last one counts.
pub(super) async fn deploy(stack: &Stack, configs: &[&Config]) -> Result<()> {
    let mut resources = Map::new();
    add_queues(stack, configs, &mut resources)?;
    add_policies(stack, &configs.iter().flat_map(|config| grants::needed_by(stack, config)).collect(), &mut resources)?;
    if resources.len() > MAX_RESOURCES {
        bail!(Misuse(
            "one stack takes about 245 receivers; use more interfaces per receiver, or a second stack".into()
        ));
    }
    deploy_stack(stack, &name(stack), Value::Object(resources)).await
}

fn output<'a>(stack: &'a Stack, key: &str) -> Result<&'a String> {
    stack
        .outputs
        .get(key)
        .with_context(|| format!("the stack has no output {key}; deploy the template of this version"))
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
            "VisibilityTimeout": output(stack, "VisibilityTimeoutSeconds")?.parse::<u32>()?,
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
            "ScalingConfig": { "MaximumConcurrency": receiver.max_concurrency },
        });
        resources.insert(format!("Queue{logical_id}"), json!({ "Type": "AWS::SQS::Queue", "Properties": queue }));
        resources.insert(
            format!("Mapping{logical_id}"),
            json!({ "Type": "AWS::Lambda::EventSourceMapping", "Properties": mapping }),
        );
    }
    Ok(())
}

fn add_policies(stack: &Stack, grants: &BTreeSet<Grant>, resources: &mut Map<String, Value>) -> Result<()> {
    let mut add_policy = |name: String, functions: &[&str], statements: Vec<Value>| {
        let roles = functions
            .iter()
            .map(|function| output(stack, &format!("{function}RoleName")))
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

    let grants: Vec<&Grant> = grants.iter().collect();
    for own in grants.chunk_by(|left, right| left.grantee == right.grantee) {
        let grantee = own[0].grantee;
        for (number, part) in in_parts(own).iter().enumerate() {
            let statement = |same: &[&Grant]| json!({ "Effect": "Allow", "Action": same[0].action, "Resource": same.iter().map(|it| &it.resource).collect::<Vec<_>>() });
            let statements = part.chunk_by(|left, right| left.action == right.action).map(statement).collect();
            add_policy(format!("{grantee:?}{}", number + 1), grantee.functions(), statements)?;
        }
    }
    Ok(())
}

fn in_parts<'g>(grants: &[&'g Grant]) -> Vec<Vec<&'g Grant>> {
    let (mut parts, mut room): (Vec<Vec<&Grant>>, usize) = (Vec::new(), 0);
    for grant in grants {
        let size = grant.resource.len() + 3;
        if size > room {
            parts.push(Vec::new());
            room = RESOURCE_CHARACTERS_PER_POLICY;
        }
        room = room.saturating_sub(size);
        parts.last_mut().into_iter().for_each(|part| part.push(grant));
    }
    parts
}
