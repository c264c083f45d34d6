//! Turns a connection into a folder.

use gridpost_config::{After, BucketTarget, Config, FolderPlace, FolderSettings, Protocol, SftpTarget};
use gridpost_domain::{MessageId, sha256_hex};

use crate::features::{Afterwards, FolderSetting};

pub const DONE_SUFFIX: &str = ".done";

impl FolderSetting {
    /// Its twin has the connection's name.
    pub fn apply_to(self, config: &mut Config, connection: &str) {
        let name = connection.to_owned();
        let place = if self.is_sftp {
            FolderPlace::Sftp(SftpTarget {
                host: name,
                port: 22,
                username: "gridpost".to_owned(),
                host_keys: Vec::new(),
                directory: "out".to_owned(),
                password: None,
                private_key: None,
                upload: Default::default(),
            })
        } else {
            FolderPlace::S3(BucketTarget { bucket: name, prefix: "in/".to_owned(), access: Default::default() })
        };
        let after = match self.after {
            Afterwards::Delete => After::Delete,
            Afterwards::Move => After::MoveTo("done/".to_owned()),
            Afterwards::Keep => After::Keep,
        };
        let done_suffix = self.has_markers.then(|| DONE_SUFFIX.to_owned());
        let connection = config.connections.get_mut(connection).unwrap();
        connection.protocol = Protocol::Folder(FolderSettings { place, pattern: "*".to_owned(), done_suffix, after });
        connection.max_lists_per_minute = 60;
    }
}

pub fn id_of_file(connection: &str, name: &str, bytes: &[u8]) -> MessageId {
    MessageId::from_file(&connection.parse().unwrap(), name, &sha256_hex(bytes))
}
