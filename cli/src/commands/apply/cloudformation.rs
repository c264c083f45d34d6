use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, bail};
use aws_config::SdkConfig;
use aws_sdk_cloudformation::Client;
use aws_sdk_cloudformation::error::ProvideErrorMetadata;
use aws_sdk_cloudformation::types::Capability;
use gridpost_aws::describe;
use gridpost_domain::sha256_hex;
use gridpost_runtime::ports::Blob;
use serde_json::{Value, json};

use super::grants::Account;
use crate::stack::{Stack, describe_stack};

const LARGEST_INLINE_TEMPLATE: usize = 51_200;
const LONGEST_WAIT: Duration = Duration::from_secs(45 * 60);

/// The stack's status once nothing is in progress, or `None` if it does not exist.
async fn settled(sdk: &SdkConfig, name: &str) -> Result<Option<String>> {
    let started = Instant::now();
    let mut pause = Duration::from_millis(100);
    let mut said_at = Duration::ZERO;
    loop {
        let Some(stack) = describe_stack(sdk, name).await? else { return Ok(None) };
        let status = stack.stack_status().map_or("", |status| status.as_str()).to_owned();
        // A stack that is in review has only a change set, and stays so until somebody acts.
        if !status.ends_with("_IN_PROGRESS") || status == "REVIEW_IN_PROGRESS" {
            return Ok(Some(status));
        }
        if started.elapsed() > LONGEST_WAIT {
            bail!("the stack {name} is still {status}; try again when it has settled");
        }
        if started.elapsed() > said_at + Duration::from_secs(15) {
            said_at = started.elapsed();
            eprintln!("Waiting for the stack {name}: {status}");
        }
        tokio::time::sleep(pause).await;
        pause = (pause * 3 / 2).min(Duration::from_secs(3));
    }
}

/// Brings a stack out of any state that refuses an update. Returns its resources, or `None` if it is to be created.
pub(super) async fn ready_for_update(sdk: &SdkConfig, name: &str) -> Result<Option<Value>> {
    let client = Client::new(sdk);
    let Some(status) = settled(sdk, name).await? else { return Ok(None) };
    match status.as_str() {
        // Its queues hold only rings, which `sweep` sends again.
        "CREATE_FAILED" | "ROLLBACK_COMPLETE" | "ROLLBACK_FAILED" | "DELETE_FAILED" | "REVIEW_IN_PROGRESS" => {
            eprintln!("The stack {name} is {status}; deleting it, to create it again");
            return delete_stack(sdk, name).await.map(|()| None);
        }
        "UPDATE_FAILED" | "UPDATE_ROLLBACK_FAILED" => {
            eprintln!("The stack {name} is {status}; rolling it back");
            roll_back(sdk, name, &status).await?;
        }
        _ => {}
    }
    let template = client.get_template().stack_name(name).send().await;
    let template = template.map_err(|error| anyhow!("could not read the stack {name}: {}", describe(&error)))?;
    // A template that somebody has rewritten in YAML is replaced like any other.
    let mut template: Value = serde_json::from_str(template.template_body().unwrap_or_default()).unwrap_or_default();
    Ok(Some(template["Resources"].take()))
}

async fn roll_back(sdk: &SdkConfig, name: &str, status: &str) -> Result<()> {
    let client = Client::new(sdk);
    let refusal = match status {
        "UPDATE_FAILED" => client.rollback_stack().stack_name(name).send().await.err().map(|it| describe(&it)),
        _ => client.continue_update_rollback().stack_name(name).send().await.err().map(|it| describe(&it)),
    };
    let cause = match refusal {
        Some(refusal) => refusal,
        None if settled(sdk, name).await?.is_some_and(|status| status.ends_with("_COMPLETE")) => return Ok(()),
        None => last_failure(&client, name).await,
    };
    bail!("the stack {name} cannot be rolled back: {cause}; mend that, or delete that stack, and apply again")
}

pub(super) async fn deploy_stack(stack: &Stack, name: &str, deployed: Option<&Value>, resources: Value) -> Result<()> {
    if deployed == Some(&resources) {
        return Ok(());
    }
    let description = "The queues and grants of gridpost's receivers. `gridpost apply` writes this stack.";
    let template =
        json!({ "AWSTemplateFormatVersion": "2010-09-09", "Description": description, "Resources": resources })
            .to_string();
    let (body, url) = match template.len() {
        ..=LARGEST_INLINE_TEMPLATE => (Some(template), None),
        _ => (None, Some(upload(stack, template).await?)),
    };
    let client = Client::new(&stack.sdk);
    if deployed.is_some() {
        let update = client.update_stack().stack_name(name).set_template_body(body).set_template_url(url);
        match update.capabilities(Capability::CapabilityIam).send().await {
            Err(error) if error.message().is_some_and(|message| message.contains("No updates")) => return Ok(()),
            outcome => outcome.map_err(|error| anyhow!("could not update the stack {name}: {}", describe(&error)))?,
        };
    } else {
        let create = client.create_stack().stack_name(name).set_template_body(body).set_template_url(url);
        let created = create.capabilities(Capability::CapabilityIam).send().await;
        created.map_err(|error| anyhow!("could not create the stack {name}: {}", describe(&error)))?;
    }
    match settled(&stack.sdk, name).await? {
        Some(status) if status == "CREATE_COMPLETE" || status == "UPDATE_COMPLETE" => Ok(()),
        _ => bail!("the stack {name} did not deploy: {}", last_failure(&client, name).await),
    }
}

async fn upload(stack: &Stack, template: String) -> Result<String> {
    let digest = sha256_hex(template.as_bytes());
    let bucket = &stack.resources.data_bucket;
    let key = format!("config/stacks/{digest}.json");
    stack.services.data.create(&key, Blob::new(template, "application/json")).await?;
    Ok(match stack.sdk.endpoint_url() {
        Some(endpoint) => format!("{}/{bucket}/{key}", endpoint.trim_end_matches('/')),
        None => format!("https://{bucket}.s3.{}.amazonaws.com/{key}", Account::of(stack).region),
    })
}

/// A template cannot ask for termination protection.
pub async fn protect(stack: &Stack, is_protected: bool) -> Result<()> {
    let name = &stack.resources.stack;
    let request = Client::new(&stack.sdk).update_termination_protection().stack_name(name);
    let changed = request.enable_termination_protection(is_protected).send().await;
    changed.map_err(|error| anyhow!("could not change the termination protection of {name}: {}", describe(&error)))?;
    Ok(())
}

pub async fn delete_stack(sdk: &SdkConfig, name: &str) -> Result<()> {
    if settled(sdk, name).await?.is_none() {
        return Ok(());
    }
    let client = Client::new(sdk);
    let deleted = client.delete_stack().stack_name(name).send().await;
    deleted.map_err(|error| anyhow!("could not delete the stack {name}: {}", describe(&error)))?;
    match settled(sdk, name).await? {
        None => Ok(()),
        Some(_) => {
            bail!("the stack {name} was not deleted: {}; mend that and try again", last_failure(&client, name).await)
        }
    }
}

async fn last_failure(client: &Client, name: &str) -> String {
    let events = client.describe_stack_events().stack_name(name).send().await.ok().and_then(|reply| reply.stack_events);
    let failures = events
        .into_iter()
        .flatten()
        .filter(|event| event.resource_status().is_some_and(|it| it.as_str().ends_with("_FAILED")));
    let mut reasons = failures.filter_map(|event| event.resource_status_reason);
    reasons.find(|reason| !reason.contains("cancelled")).unwrap_or_else(|| "CloudFormation gives no reason".to_owned())
}
