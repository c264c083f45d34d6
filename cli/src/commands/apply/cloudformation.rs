use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, bail};
use aws_config::SdkConfig;
use aws_sdk_cloudformation::Client;
use aws_sdk_cloudformation::error::ProvideErrorMetadata;
use aws_sdk_cloudformation::types::Capability;
use gridpost_aws::describe;
use gridpost_domain::sha256_hex;
use gridpost_pipeline::ports::Blob;
use serde_json::{Value, json};

use super::grants::Account;
use crate::stack::{Stack, describe_stack};

const LARGEST_INLINE_TEMPLATE: usize = 51_200;
const LONGEST_WAIT: Duration = Duration::from_secs(45 * 60);

/// The stack's status and description once nothing is in progress, or `None` if it does not exist.
async fn settled(sdk: &SdkConfig, name: &str) -> Result<Option<(String, String)>> {
    let (started, mut pause, mut said_at) = (Instant::now(), Duration::from_millis(100), Duration::ZERO);
    loop {
        let Some(stack) = describe_stack(sdk, name).await? else { return Ok(None) };
        let status = stack.stack_status().map_or("", |status| status.as_str()).to_owned();
        if !status.ends_with("_IN_PROGRESS") {
            return Ok(Some((status, stack.description.unwrap_or_default())));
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

pub(super) async fn deploy_stack(stack: &Stack, name: &str, resources: Value) -> Result<()> {
    let digest = sha256_hex(resources.to_string().as_bytes());
    let description =
        format!("The queues and grants of gridpost's receivers. `gridpost apply` writes this stack. {}", &digest[..16]);
    let exists = match settled(&stack.sdk, name).await? {
        Some((status, _)) if status == "ROLLBACK_COMPLETE" => delete_stack(&stack.sdk, name).await.map(|()| false)?,
        Some((status, current))
            if current == description && !status.contains("ROLLBACK") && !status.contains("FAILED") =>
        {
            return Ok(());
        }
        other => other.is_some(),
    };
    let template =
        json!({ "AWSTemplateFormatVersion": "2010-09-09", "Description": description, "Resources": resources })
            .to_string();
    let (body, url) = match template.len() {
        ..=LARGEST_INLINE_TEMPLATE => (Some(template), None),
        _ => (None, Some(upload(stack, template, &digest).await?)),
    };
    let client = Client::new(&stack.sdk);
    if exists {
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
        Some((status, _)) if status == "CREATE_COMPLETE" || status == "UPDATE_COMPLETE" => Ok(()),
        _ => bail!("the stack {name} did not deploy: {}", last_failure(&client, name).await),
    }
}

async fn upload(stack: &Stack, template: String, digest: &str) -> Result<String> {
    let (bucket, key) = (&stack.resources.data_bucket, format!("config/stacks/{digest}.json"));
    stack.services.data.create(&key, Blob::new(template, "application/json")).await?;
    Ok(match stack.sdk.endpoint_url() {
        Some(endpoint) => format!("{}/{bucket}/{key}", endpoint.trim_end_matches('/')),
        None => format!("https://{bucket}.s3.{}.amazonaws.com/{key}", Account::of(stack).region),
    })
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
        Some(_) => bail!("the stack {name} was not deleted: {}", last_failure(&client, name).await),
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
