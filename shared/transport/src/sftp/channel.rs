//! The channel `sftp`.

use std::time::Duration;

use gridpost_config::{SftpTarget, Upload};
use gridpost_runtime::ports::{CallError, Delivery, Failure, Reply};
use russh_sftp::client::SftpSession;
use russh_sftp::client::error::Error as SftpError;
use russh_sftp::protocol::{OpenFlags, StatusCode};
use tokio::io::AsyncWriteExt;
use tokio::time::timeout_at;

use super::session::{connect, file_error, status_of};
use crate::tls::Tls;

/// For a step that a direct upload does without. `server` completes "a server that …".
fn avoidable_error(path: &str, server: &str) -> impl Fn(SftpError) -> CallError {
    move |error| {
        let is_refusal = status_of(&error).is_some();
        let mut error = file_error(path)(error);
        if is_refusal {
            error.detail += &format!(" (hint: a server that {server} needs \"upload\": \"direct\")");
        }
        error
    }
}

async fn upload(sftp: &SftpSession, target: &SftpTarget, delivery: &Delivery<'_>) -> Result<Reply, CallError> {
    let path = format!("{}/{}", target.directory.trim_end_matches('/'), delivery.file_name);
    if target.upload == Upload::Direct {
        make_folders(sftp, target, delivery).await;
        write_directly(sftp, &path, delivery).await?;
    } else if !is_there_already(sftp, &path, delivery).await? {
        write_and_rename(sftp, &make_folders(sftp, target, delivery).await, &path, delivery).await?;
    }
    Ok(Reply::summarised(format!("sftp://{}/{}", target.host, path.trim_start_matches('/'))))
}

/// A template may give two messages one name.
fn is_unique(path: &str, delivery: &Delivery<'_>) -> bool {
    path.contains(&delivery.message_id.to_string())
}

/// Whether an earlier attempt has put it there. Another message's file is an error, even an equal one.
async fn is_there_already(sftp: &SftpSession, path: &str, delivery: &Delivery<'_>) -> Result<bool, CallError> {
    let unseen = avoidable_error(path, "lets us only write");
    if !sftp.try_exists(path).await.map_err(&unseen)? {
        return Ok(false);
    }
    let is_ours = is_unique(path, delivery)
        || delivery.may_have_arrived
            && sftp.metadata(path).await.map_err(&unseen)?.size == Some(delivery.body.len() as u64)
            && sftp.read(path).await.map_err(&unseen)? == delivery.body;
    is_ours
        .then_some(true)
        .ok_or_else(|| CallError::new(Failure::Permanent, format!("{path} already holds another file")))
}

/// Returns the innermost.
async fn make_folders(sftp: &SftpSession, target: &SftpTarget, delivery: &Delivery<'_>) -> String {
    let mut folder = target.directory.trim_end_matches('/').to_owned();
    for part in delivery.file_name.rsplit_once('/').iter().flat_map(|(folders, _)| folders.split('/')) {
        folder = format!("{folder}/{part}");
        // It may exist already. If it cannot be made, the upload says so.
        let _ = sftp.create_dir(&folder).await;
    }
    folder
}

async fn write_and_rename(
    sftp: &SftpSession,
    folder: &str,
    path: &str,
    delivery: &Delivery<'_>,
) -> Result<(), CallError> {
    // The same name on each attempt, so that a crash leaves no litter.
    let temporary = format!("{folder}/.{}.part", delivery.message_id);
    let mut file = sftp.create(&temporary).await.map_err(|error| match status_of(&error) {
        Some(StatusCode::NoSuchFile) => file_error(&temporary)(error),
        _ => avoidable_error(&temporary, "takes only final names")(error),
    })?;
    let written = async {
        file.write_all(&delivery.body).await?;
        file.flush().await?;
        file.shutdown().await
    };
    written.await.map_err(|error| CallError::new(Failure::Temporary, format!("{temporary}: {error}")))?;
    let renamed = sftp.rename(&temporary, path).await;
    if renamed.as_ref().is_err_and(|error| status_of(error).is_some()) {
        // A server that refuses this too keeps the litter.
        let _ = sftp.remove_file(&temporary).await;
    }
    renamed.map_err(avoidable_error(path, "does not rename, or takes each file away when it is closed,"))
}

/// Asks for nothing but open, write and close.
async fn write_directly(sftp: &SftpSession, path: &str, delivery: &Delivery<'_>) -> Result<(), CallError> {
    let may_replace = is_unique(path, delivery) || delivery.may_have_arrived;
    let flags =
        OpenFlags::WRITE | OpenFlags::CREATE | if may_replace { OpenFlags::TRUNCATE } else { OpenFlags::EXCLUDE };
    let mut file = sftp.open_with_flags(path, flags).await.map_err(|error| match status_of(&error) {
        // SFTP version 3 has no status of its own for a name that is taken.
        Some(StatusCode::Failure) if !may_replace => {
            CallError::new(Failure::Permanent, format!("{path} cannot be made, and may hold another file: {error}"))
        }
        _ => file_error(path)(error),
    })?;
    let written = async {
        file.write_all(&delivery.body).await?;
        file.shutdown().await
    };
    written.await.map_err(|error| CallError::new(Failure::UnknownOutcome, format!("{path}: {error}")))
}

async fn in_session<T>(
    tls: &Tls,
    target: &SftpTarget,
    timeout: Duration,
    work: impl AsyncFnOnce(&SftpSession) -> Result<T, CallError>,
) -> Result<T, CallError> {
    let deadline = tokio::time::Instant::now() + timeout;
    let timed_out = |failure| CallError::new(failure, format!("timed out after {:.1} s", timeout.as_secs_f64()));
    let connected = timeout_at(deadline, connect(tls, target, timeout)).await;
    let (ssh, sftp) = connected.map_err(|_| timed_out(Failure::Temporary))??;
    let outcome = timeout_at(deadline, work(&sftp)).await.map_err(|_| timed_out(Failure::UnknownOutcome))?;
    let _ = timeout_at(deadline, ssh.disconnect(russh::Disconnect::ByApplication, "", "")).await;
    outcome
}

pub(crate) async fn deliver(tls: &Tls, target: &SftpTarget, delivery: &Delivery<'_>) -> Result<Reply, CallError> {
    in_session(tls, target, delivery.timeout, async |sftp| upload(sftp, target, delivery).await).await
}

pub(crate) async fn probe(tls: &Tls, target: &SftpTarget, timeout: Duration) -> Result<String, CallError> {
    let folder = &target.directory;
    let look = async |sftp: &SftpSession| match sftp.metadata(folder).await {
        Ok(_) => Ok(format!("logged in, and found {folder}")),
        Err(error) if status_of(&error).is_none_or(|it| it == StatusCode::NoSuchFile) => Err(file_error(folder)(error)),
        Err(_) if target.upload == Upload::Direct => {
            Ok(format!("logged in; the server does not let us look at {folder}"))
        }
        Err(error) => Err(avoidable_error(folder, "lets us only write")(error)),
    };
    in_session(tls, target, timeout, look).await
}
