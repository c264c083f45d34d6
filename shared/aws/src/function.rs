//! Calls users' mapping functions.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::time::Duration;

use async_trait::async_trait;
use aws_config::retry::RetryConfig;
use aws_config::timeout::TimeoutConfig;
use aws_config::{Region, SdkConfig};
use aws_sdk_lambda::Client;
use bytes::Bytes;
use gridpost_config::MappingFunction;
use gridpost_runtime::ports::{CallError, Failure, Functions};
use serde_json::Value;

use crate::errors::call_error;

/// A client for each region, made when it is first needed.
pub(crate) struct LambdaClients {
    sdk: SdkConfig,
    by_region: RefCell<BTreeMap<String, Client>>,
}

impl LambdaClients {
    pub fn new(sdk: &SdkConfig) -> Self {
        Self { sdk: sdk.clone(), by_region: RefCell::default() }
    }

    fn client(&self, region: &str) -> Client {
        let new = || {
            // The pipeline does the waiting and the retrying.
            let timeouts = TimeoutConfig::builder().disable_operation_timeout().disable_operation_attempt_timeout();
            let config = aws_sdk_lambda::config::Builder::from(&self.sdk).region(Region::new(region.to_owned()));
            Client::from_conf(config.retry_config(RetryConfig::disabled()).timeout_config(timeouts.build()).build())
        };
        self.by_region.borrow_mut().entry(region.to_owned()).or_insert_with(new).clone()
    }
}

#[async_trait(?Send)]
impl Functions for LambdaClients {
    async fn invoke(&self, function: &MappingFunction, event: Vec<u8>, timeout: Duration) -> Result<Bytes, CallError> {
        let client = self.client(function.region().unwrap_or_default());
        let call = client.invoke().function_name(&function.arn).payload(event.into()).send();
        let (failure, detail) = match tokio::time::timeout(timeout, call).await {
            Err(_) => (Failure::Temporary, format!("no answer within {timeout:?}")),
            Ok(Err(error)) => match call_error(&error) {
                CallError { failure: Failure::Permanent, detail, .. } => (Failure::Permanent, detail),
                CallError { detail, .. } => (Failure::Temporary, detail),
            },
            Ok(Ok(reply)) => {
                let payload = reply.payload.map(|payload| payload.into_inner()).unwrap_or_default();
                if reply.function_error.is_none() {
                    return Ok(payload.into());
                }
                own_error(&payload)
            }
        };
        Err(CallError::new(failure, format!("the function {}: {detail}", function.arn)))
    }
}

/// Lambda reports a time-out as the function's own error, and only newer runtimes give it a type.
fn own_error(payload: &[u8]) -> (Failure, String) {
    let error: Value = serde_json::from_slice(payload).unwrap_or_default();
    let Some(message) = error["errorMessage"].as_str() else {
        return (Failure::Permanent, String::from_utf8_lossy(payload).into_owned());
    };
    let kind = error["errorType"].as_str();
    let has_timed_out = kind == Some("Sandbox.Timedout") || message.contains("Task timed out after");
    let failure = if has_timed_out { Failure::Temporary } else { Failure::Permanent };
    (failure, kind.map_or(message.to_owned(), |kind| format!("{kind}: {message}")))
}
