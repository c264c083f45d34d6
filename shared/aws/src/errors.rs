//! The one place that decides what an AWS error means.

use std::error::Error;

use aws_sdk_s3::config::http::HttpResponse;
use aws_sdk_s3::error::{ProvideErrorMetadata, SdkError};
use gridpost_domain::cause_chain;
use gridpost_pipeline::StorageError;
use gridpost_pipeline::ports::{CallError, Failure};

type AwsError<E> = SdkError<E, HttpResponse>;

const THROTTLING_CODES: [&str; 4] = ["Throttl", "SlowDown", "RequestTimeout", "ExpiredToken"];

pub(crate) fn status_of<E>(error: &AwsError<E>) -> Option<u16> {
    error.raw_response().map(|response| response.status().as_u16())
}

/// The service's own words where there are any, or else the chain of causes.
pub fn describe<E: Error + ProvideErrorMetadata + 'static>(error: &AwsError<E>) -> String {
    match (error.code(), error.message()) {
        (Some(code), Some(message)) => format!("{code}: {message}"),
        _ => cause_chain(error),
    }
}

/// Our own storage is always worth another try: even a denial may be a grant that has not spread yet.
pub(crate) fn unavailable<E: Error + Send + Sync + 'static>(
    action: impl Into<String>,
) -> impl FnOnce(E) -> StorageError {
    |error| StorageError::unavailable(action, error)
}

/// For a bucket or a queue that belongs to a receiver.
pub(crate) fn call_error<E: Error + ProvideErrorMetadata + 'static>(error: &AwsError<E>) -> CallError {
    let is_throttled = error.code().is_some_and(|code| THROTTLING_CODES.iter().any(|part| code.contains(part)));
    let failure = match status_of(error) {
        None => Failure::UnknownOutcome,
        Some(200..=299 | 408 | 409 | 429 | 500..) => Failure::Temporary,
        Some(_) if is_throttled => Failure::Temporary,
        Some(_) => Failure::Permanent,
    };
    CallError::new(failure, describe(error))
}
