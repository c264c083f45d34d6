//! The SDK's time-outs include the sending of a request's body, so they must grow with it.

use std::time::Duration;

use aws_config::timeout::TimeoutConfig;
use aws_sdk_s3::config::{Builder, Config};

/// Half a megabit. An upload that stands still is ended sooner, by the SDK's own guard.
const SLOWEST_BYTES_PER_SECOND: f64 = 62_500.0;

pub(crate) fn for_upload(usual: &Config, bytes: usize) -> Builder {
    let Some(usual) = usual.timeout_config() else { return Builder::default() };
    let transfer = Duration::from_secs_f64(bytes as f64 / SLOWEST_BYTES_PER_SECOND);
    let mut longer = TimeoutConfig::builder();
    longer.set_connect_timeout(usual.connect_timeout());
    longer.set_operation_attempt_timeout(usual.operation_attempt_timeout().map(|limit| limit + transfer));
    longer.set_operation_timeout(usual.operation_timeout().map(|limit| limit + transfer));
    Builder::default().timeout_config(longer.build())
}
