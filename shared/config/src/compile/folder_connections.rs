//! The protocols `s3` and `sftp`. They have the keys of those channels, and a few of their own.

use gridpost_domain::ConnectionId;
use schemars::JsonSchema;
use serde::Deserialize;

use super::channels::{BucketKeys, ServerKeys, read_access, read_bucket, read_prefix, read_server};
use super::context::{Context, Declared};
use super::settings::prefix_for_secrets;
use crate::report::Location;
use crate::{After, AwsAccess, Connection, FolderPlace, FolderSettings, Schedule, Severity, Upload};

#[derive(Deserialize, JsonSchema)]
pub(super) struct S3FolderKeys {
    #[serde(flatten)]
    access: AwsAccess,
    #[serde(flatten)]
    bucket: BucketKeys,
    #[serde(flatten)]
    files: FileKeys,
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct SftpFolderKeys {
    #[serde(flatten)]
    server: ServerKeys,
    #[serde(flatten)]
    files: FileKeys,
}

#[derive(Deserialize, JsonSchema)]
struct FileKeys {
    /// a pattern for the files' names, such as "*.xml"
    pattern: Option<String>,
    /// what follows a file's name in that of its marker, such as ".done"
    done_suffix: Option<String>,
    /// "delete", "keep", or {"move_to": "done/"}
    #[schemars(required)]
    after: Option<After>,
}

pub(super) fn read_s3_folder(mut keys: S3FolderKeys, file: &Location<'_>) -> Option<FolderSettings> {
    // Without its slash, "in" would take and delete what lies under "invoices/".
    let as_folder = |prefix: String| if prefix.is_empty() || prefix.ends_with('/') { prefix } else { prefix + "/" };
    if let Some(After::MoveTo(target)) = keys.files.after.clone() {
        keys.files.after = read_prefix(Some(target), file.key("after.move_to")).map(as_folder).map(After::MoveTo);
    }
    let mut bucket = read_bucket(keys.bucket, file, read_access(keys.access, file))?;
    bucket.prefix = as_folder(bucket.prefix);
    read_files(keys.files, FolderPlace::S3(bucket), file)
}

pub(super) fn read_sftp_folder(
    context: &Context<'_>,
    id: &ConnectionId,
    keys: SftpFolderKeys,
    file: &Location<'_>,
) -> Option<FolderSettings> {
    let secret_prefix = prefix_for_secrets(id, keys.server.host.as_deref().unwrap_or_default());
    let server = read_server(context, keys.server, Upload::default(), file, &secret_prefix)?;
    if keys.files.pattern.as_ref().is_some_and(|pattern| pattern.contains('/')) {
        let remedy = "put the folder in `directory`, with one connection for each folder";
        return file.key("pattern").refuse("only the files in `directory` itself are taken", remedy);
    }
    read_files(keys.files, FolderPlace::Sftp(server), file)
}

fn read_files(keys: FileKeys, place: FolderPlace, file: &Location<'_>) -> Option<FolderSettings> {
    let pattern = keys.pattern.unwrap_or_else(|| "*".to_owned());
    let folder = FolderSettings { place, pattern, done_suffix: keys.done_suffix, after: keys.after? };
    if let Err(error) = folder.matcher() {
        file.key("pattern").error(error, "set it to a pattern such as \"*.xml\" or \"*.{xml,zip}\"");
    } else if folder.pattern.trim().is_empty() {
        file.key("pattern").error("no name fits an empty pattern", "remove it, and every file is taken");
    }
    if folder.done_suffix.as_ref().is_some_and(|suffix| suffix.trim().is_empty() || suffix.contains(['/', '*'])) {
        file.key("done_suffix").error("no marker's name can end so", "set it to an ending such as \".done\"");
    }
    let own = match &folder.place {
        FolderPlace::S3(bucket) => &bucket.prefix,
        FolderPlace::Sftp(server) => &server.directory,
    };
    if let After::MoveTo(target) = &folder.after
        && (target.trim().is_empty() || target.trim_end_matches('/') == own.trim_end_matches('/'))
    {
        file.key("after.move_to").error("it names no other folder", "name another, or set `after` to \"keep\"");
    }
    Some(folder)
}

/// Nothing but its name says whose a file is, so it must have one way in.
pub(super) fn review_polled_folders(
    connections: &Declared<ConnectionId, Connection>,
    schedules: &[Schedule],
    place: &Location<'_>,
) {
    let mut polled: Vec<(&ConnectionId, &FolderSettings)> = Vec::new();
    for (id, connection) in connections {
        let Some(folder) = connection.as_ref().filter(|it| it.enabled).and_then(|it| it.protocol.folder()) else {
            continue;
        };
        if schedules.iter().all(|schedule| schedule.connection != *id) {
            continue;
        }
        for (other_id, other) in polled.iter().filter(|(_, other)| may_share_files(folder, other)) {
            let takes_all = [folder, other].iter().any(|it| it.pattern == "*");
            let is_certain = takes_all || folder.pattern.eq_ignore_ascii_case(&other.pattern);
            place.add(
                if is_certain { Severity::Error } else { Severity::Warning },
                format!("`{other_id}` and `{id}` poll one folder, and a file that both take is delivered twice"),
                "give them patterns that no one name fits",
            );
        }
        polled.push((id, folder));
    }
}

/// In a bucket, a prefix covers those below it.
fn may_share_files(one: &FolderSettings, other: &FolderSettings) -> bool {
    let addresses = [one, other].map(|folder| folder.place.address());
    match one.place {
        FolderPlace::S3(_) => addresses[0].starts_with(&addresses[1]) || addresses[1].starts_with(&addresses[0]),
        FolderPlace::Sftp(_) => addresses[0] == addresses[1],
    }
}
