//! Finding the deployed stack.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use aws_config::retry::RetryConfig;
use aws_config::timeout::TimeoutConfig;
use aws_config::{Region, SdkConfig};
use aws_sdk_cloudformation::error::ProvideErrorMetadata;
use aws_sdk_sts::config::ProvideCredentials;
use gridpost_aws::{Resources, describe};
use gridpost_config::{nearest, suggest};
use gridpost_domain::{NamespaceId, cause_chain};
use gridpost_ledger::Message;
use gridpost_operator::{Filter, ShortId, caveats, find};
use gridpost_runtime::settings::Settings;
use gridpost_runtime::{Pointer, Services, Store};
use serde_json::Value;

use crate::arguments::Global;
use crate::exit::Misuse;

const LISTED_NAMES: usize = 40;
const LONGEST_INVOCATION: Duration = Duration::from_secs(15 * 60 + 10);

pub struct Stack {
    pub sdk: SdkConfig,
    pub resources: Resources,
    pub services: Services,
    pub arn: String,
    pub outputs: BTreeMap<String, String>,
}

/// `None` if there is no such stack.
pub async fn describe_stack(sdk: &SdkConfig, name: &str) -> Result<Option<aws_sdk_cloudformation::types::Stack>> {
    match aws_sdk_cloudformation::Client::new(sdk).describe_stacks().stack_name(name).send().await {
        Ok(reply) => {
            let is_there = |stack: &aws_sdk_cloudformation::types::Stack| {
                stack.stack_status().is_some_and(|it| it.as_str() != "DELETE_COMPLETE")
            };
            Ok(reply.stacks.unwrap_or_default().into_iter().find(is_there))
        }
        Err(error) if error.message().is_some_and(|message| message.contains("does not exist")) => Ok(None),
        Err(error) if error.code().is_some() => {
            let remedy = "check your credentials, and that they have the stack's read-only policy";
            bail!(Misuse(format!("AWS refused to describe the stack {name} ({}); {remedy}", describe(&error))))
        }
        Err(error) => {
            let cause = anyhow::Error::new(error);
            bail!(
                "AWS cannot be reached ({}); check the network and AWS_ENDPOINT_URL, or run `make up`",
                cause.root_cause()
            )
        }
    }
}

pub async fn sign_in(global: &Global) -> Result<SdkConfig> {
    let mut loader = gridpost_aws::sdk_config();
    if let Some(profile) = &global.profile {
        loader = loader.profile_name(profile);
    }
    if let Some(region) = &global.region {
        loader = loader.region(Region::new(region.clone()));
    }
    let sdk = loader.load().await;
    let credentials = sdk.credentials_provider().context("no credentials provider")?;
    if let Err(error) = credentials.provide_credentials().await {
        let remedy = "set AWS_PROFILE and sign in, or run `. .local/env` after `make up`";
        bail!(Misuse(format!("no usable AWS credentials were found ({}); {remedy}", cause_chain(&error))));
    }
    if sdk.region().is_none() {
        bail!(Misuse("no AWS region is set; set AWS_REGION, or pass --region".into()));
    }
    Ok(sdk)
}

impl Stack {
    pub async fn connect(global: &Global) -> Result<Self> {
        let sdk = sign_in(global).await?;
        let name = &global.stack;
        let Some(described) = describe_stack(&sdk, name).await? else {
            let region = sdk.region().map(Region::as_ref).unwrap_or_default();
            bail!(Misuse(format!(
                "there is no stack `{name}` in {region}; name yours with --stack or GRIDPOST_STACK, or create it with `make deploy`"
            )));
        };
        Self::of(sdk, name, described)
    }

    pub fn of(sdk: SdkConfig, name: &str, stack: aws_sdk_cloudformation::types::Stack) -> Result<Self> {
        let outputs = stack.outputs.unwrap_or_default().into_iter().filter_map(|it| it.output_key.zip(it.output_value));
        let outputs: BTreeMap<String, String> = outputs.collect();
        let output = |key: &str| {
            let missing = || {
                Misuse(format!(
                    "`{name}` is not a complete gridpost stack (it has no output {key}); name another with --stack"
                ))
            };
            outputs.get(key).cloned().ok_or_else(missing)
        };
        let resources = Resources {
            stack: name.to_owned(),
            table: output("LedgerTable")?,
            data_bucket: output("DataBucket")?,
            audit_bucket: output("AuditBucket")?,
            inbound_queue_url: output("InboundQueueUrl")?,
            retention: Duration::from_secs(output("LedgerRetentionDays")?.parse::<u64>()? * 24 * 3600),
            // Earlier releases have no such output.
            payload_retention: outputs
                .get("ObjectRetentionDays")
                .and_then(|days| Resources::retention_of(days.parse().ok()?)),
        };
        let mut services = gridpost_aws::services(&sdk, &resources, gridpost_transport::network);
        // Release 1 has no such output.
        let deployed_format = match outputs.get("LedgerFormat") {
            Some(format) => format.parse()?,
            None => 1,
        };
        services.store = services.store.beside_functions_of(deployed_format);
        Ok(Self { sdk, resources, services, arn: stack.stack_id.unwrap_or_default(), outputs })
    }

    pub fn store(&self) -> &Store {
        &self.services.store
    }

    pub fn output(&self, key: &str) -> Result<&String> {
        self.outputs
            .get(key)
            .with_context(|| format!("the stack has no output {key}; deploy the template of this version"))
    }

    pub async fn settings(&self) -> Result<std::rc::Rc<Settings>> {
        Ok(self.services.settings.current(self.store(), self.services.secrets.as_ref()).await?)
    }

    /// Who AWS says that we are, for the audit.
    pub async fn operator(&self) -> Result<String> {
        let identity = aws_sdk_sts::Client::new(&self.sdk).get_caller_identity().send().await;
        identity
            .map_err(|error| anyhow!("AWS does not say who you are: {}", describe(&error)))?
            .arn
            .context("no caller ARN")
    }

    /// Once only: a repeat could send a best-effort message twice.
    pub async fn invoke(&self, function: &str, event: &Value) -> Result<Value> {
        let config =
            aws_sdk_lambda::config::Builder::from(&self.sdk).retry_config(RetryConfig::disabled()).timeout_config(
                TimeoutConfig::builder()
                    .operation_timeout(LONGEST_INVOCATION)
                    .operation_attempt_timeout(LONGEST_INVOCATION)
                    .read_timeout(LONGEST_INVOCATION)
                    .build(),
            );
        let name = format!("{}-{function}", self.resources.stack);
        let request = aws_sdk_lambda::Client::from_conf(config.build()).invoke().function_name(&name);
        let reply = request.payload(event.to_string().into_bytes().into()).send().await;
        let reply = reply.map_err(|error| anyhow!("could not invoke {name}: {}", describe(&error)))?;
        let body: Value = serde_json::from_slice(reply.payload.as_ref().map_or(&[], AsRef::as_ref)).unwrap_or_default();
        if reply.function_error.is_some() {
            bail!(
                "{name} failed: {}; its log is /aws/lambda/{name}",
                body["errorMessage"].as_str().unwrap_or("no reason was given")
            );
        }
        Ok(body)
    }

    pub async fn message(&self, id: &str) -> Result<Message> {
        let mut found = find(self.store(), id.trim()).await?;
        if let Some(start) = ShortId::of(id.trim()).filter(|_| found.is_empty()) {
            found = start.all(&self.services).await?;
        }
        if found.len() > 1 {
            let ids: Vec<String> = found.iter().map(|message| message.id().to_string()).collect();
            bail!("several messages go by `{id}`; use one of our ids: {}", ids.join(", "));
        }
        found.pop().with_context(|| {
            format!("there is no message `{id}` in the ledger; look for it with `gridpost messages`, or try `gridpost evidence` if it is old")
        })
    }

    /// A mistyped name would otherwise look like a quiet namespace.
    pub async fn expect_namespace(&self, namespace: &NamespaceId) -> Result<()> {
        expect_among("namespace", namespace, Pointer::read(self.store()).await?.namespaces_with_messages())
    }

    /// Refuses a filter that names what is not there. Returns what its answer may lack.
    pub async fn review(&self, filter: &Filter) -> Result<Vec<String>> {
        let pointer = Pointer::read(self.store()).await?;
        if let Some(name) = &filter.namespace {
            expect_among("namespace", name, pointer.namespaces_with_messages())?;
        }
        if let Some(name) = &filter.receiver {
            expect_among("receiver", name, &pointer.receivers_ever)?;
        }
        if filter.fields.is_empty() && filter.key.is_none() {
            return Ok(Vec::new());
        }
        let settings = self.settings().await?;
        let searchable = settings.config.searchable();
        if let Some(term) = filter.fields.iter().find(|term| !searchable.contains(term.field.as_str())) {
            let remedy = suggest(&term.field, searchable, "add it to a message type's `search`");
            bail!(Misuse(format!("the field `{}` cannot be searched; {remedy}", term.field)));
        }
        Ok(caveats(self.store(), &settings, filter).await?)
    }
}

pub fn expect_among<'a, T: PartialEq + std::fmt::Display + 'a>(
    kind: &str,
    name: &T,
    known: impl IntoIterator<Item = &'a T>,
) -> Result<()> {
    let known: Vec<&T> = known.into_iter().collect();
    if known.contains(&name) {
        return Ok(());
    }
    let names = Vec::from_iter(known.iter().map(ToString::to_string));
    let otherwise = match names.len() {
        0 => "add it and run `gridpost apply`".to_owned(),
        1..=LISTED_NAMES => format!("use one of: {}", names.join(", ")),
        count => format!("use one of: {} and {} more", names[..LISTED_NAMES].join(", "), count - LISTED_NAMES),
    };
    let nearest = nearest(&name.to_string(), names.iter().map(String::as_str));
    let remedy = nearest.map_or(otherwise.clone(), |it| format!("did you mean `{it}`? If not, {otherwise}"));
    bail!(Misuse(format!("there is no {kind} `{name}`; {remedy}")))
}
