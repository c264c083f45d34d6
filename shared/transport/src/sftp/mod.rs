//! SFTP, as a channel and as a folder to collect from.

mod channel;
mod folder;
mod login;
mod session;

pub(crate) use self::channel::{deliver, probe};
pub(crate) use self::folder::SftpFolder;
