//! Opening an SFTP session, and what its errors mean.

use std::time::Duration;

use gridpost_config::SftpTarget;
use gridpost_runtime::ports::{CallError, Failure};
use russh_sftp::client::SftpSession;
use russh_sftp::client::error::Error as SftpError;
use russh_sftp::protocol::StatusCode;

use super::login::{self, Ssh, connection_error};
use crate::tls::Tls;

pub(super) fn status_of(error: &SftpError) -> Option<StatusCode> {
    if let SftpError::Status(status) = error { Some(status.status_code) } else { None }
}

pub(super) fn file_error(path: &str) -> impl Fn(SftpError) -> CallError {
    move |error| match status_of(&error) {
        Some(StatusCode::NoSuchFile | StatusCode::PermissionDenied | StatusCode::OpUnsupported) => {
            CallError::denial(format!("{path}: {error}"))
        }
        _ => CallError::new(Failure::UnknownOutcome, format!("{path}: {error}")),
    }
}

pub(super) async fn connect(
    tls: &Tls,
    target: &SftpTarget,
    timeout: Duration,
) -> Result<(Ssh, SftpSession), CallError> {
    let ssh = login::connect(tls, target).await?;
    let channel = ssh.channel_open_session().await.map_err(connection_error)?;
    channel.request_subsystem(true, "sftp").await.map_err(connection_error)?;
    let sftp = SftpSession::new(channel.into_stream()).await.map_err(file_error("SFTP"))?;
    sftp.set_timeout(timeout.as_secs() + 1);
    Ok((ssh, sftp))
}
