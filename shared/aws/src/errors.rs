//! The one place that decides what an AWS error means.

use std::error::Error;

use aws_sdk_s3::config::http::HttpResponse;
use aws_sdk_s3::error::{ProvideErrorMetadata, SdkError};
use gridpost_domain::cause_chain;
use gridpost_ledger::StorageError;
use gridpost_runtime::ports::{CallError, Failure};

type AwsError<E> = SdkError<E, HttpResponse>;

const THROTTLING_CODES: [&str; 4] = ["Throttl", "SlowDown", "ThroughputExceeded", "RequestLimitExceeded"];
/// These come under status 400 too. A new grant takes a while to spread, and a key can be enabled again.
const PASSING_CODES: [&str; 6] = ["RequestTimeout", "ExpiredToken", "InvalidToken", "AccessDenied", "KMS.", "Kms"];
const NO_SUCH_QUEUE: [&str; 2] = ["NonExistentQueue", "QueueDoesNotExist"];

fn is_among(code: Option<&str>, parts: &[&str]) -> bool {
    code.is_some_and(|code| parts.iter().any(|part| code.contains(part)))
}

pub(crate) fn is_throttling(code: Option<&str>) -> bool {
    is_among(code, &THROTTLING_CODES)
}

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

/// As [`unavailable`], but tells throttling apart, which bulk work backs off from.
pub(crate) fn table_error<E: Error + ProvideErrorMetadata + Send + Sync + 'static>(
    action: &str,
) -> impl FnOnce(E) -> StorageError {
    move |error| {
        if is_throttling(error.code()) {
            StorageError::throttled(action, error)
        } else {
            StorageError::unavailable(action, error)
        }
    }
}

/// For a bucket or a queue that belongs to a receiver.
pub(crate) fn call_error<E: Error + ProvideErrorMetadata + 'static>(error: &AwsError<E>) -> CallError {
    let failure = match status_of(error) {
        None => Failure::UnknownOutcome,
        Some(200..=299 | 401 | 403 | 408 | 409 | 429 | 500..) => Failure::Temporary,
        Some(_) if is_throttling(error.code()) || is_among(error.code(), &PASSING_CODES) => Failure::Temporary,
        Some(300..=399 | 404) => return CallError::denial(describe(error)),
        Some(_) if is_among(error.code(), &NO_SUCH_QUEUE) => return CallError::denial(describe(error)),
        Some(_) => Failure::Permanent,
    };
    CallError::new(failure, describe(error))
}
