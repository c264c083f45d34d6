//! SFTP servers on loopback: OpenSSH's, and asyncssh where that cannot be set up so.

use std::process::{Command, Stdio};

use serde_json::{Value, json};

use crate::folder::Folder;
use crate::process::{Ran, Running, eventually, free_port, python};

pub struct Sshd {
    pub folder: Folder,
    port: u16,
    _process: Running,
}

impl Sshd {
    pub fn start() -> Self {
        Self::openssh("", "")
    }

    /// `settings` are lines of `sshd_config`, and `sftp_flags` go to `internal-sftp`.
    pub fn openssh(settings: &str, sftp_flags: &str) -> Self {
        // Only an sshd that runs as root needs this folder, and only root can make it.
        let _ = std::fs::create_dir_all("/run/sshd");
        Self::run(|folder, port| {
            let settings = format!(
                "{settings}\nListenAddress 127.0.0.1:{port}\nHostKey {0}/host\nAuthorizedKeysFile {0}/client.pub\nPidFile none\n\
                 StrictModes no\nAuthenticationMethods publickey\nDisableForwarding yes\nSubsystem sftp internal-sftp\n\
                 ForceCommand internal-sftp {sftp_flags}\n",
                folder.root()
            );
            let mut sshd = Command::new("/usr/sbin/sshd");
            sshd.args(["-D", "-e", "-f", &folder.write("sshd_config", settings)]).stderr(Stdio::null());
            sshd
        })
    }

    /// `tests/peers/odd_sftp_server.py` has the quirks.
    pub fn with_quirk(quirk: &str) -> Self {
        Self::run(|folder, port| {
            let mut server = python("checks", "odd_sftp_server.py");
            server.args([quirk, &port.to_string(), folder.root()]);
            server
        })
    }

    fn run(command: impl FnOnce(&Folder, u16) -> Command) -> Self {
        let folder = Folder::empty();
        let port = free_port();
        for key in ["host", "client"] {
            Ran::of(Command::new("ssh-keygen").args(["-q", "-t", "ed25519", "-N", "", "-f"]).arg(folder.path(key)))
                .expect(0);
        }
        std::fs::create_dir(folder.path("inbox")).unwrap();
        let process = Running(command(&folder, port).spawn().unwrap());
        eventually("the SFTP server", || std::net::TcpStream::connect(("127.0.0.1", port)).ok());
        Self { folder, port, _process: process }
    }

    /// The client's key is in the file `client`, and must be put in this secret.
    pub fn interface(&self, secret: &str) -> Value {
        json!({
            "channel": "sftp",
            "host": "127.0.0.1",
            "port": self.port,
            "username": Ran::of(Command::new("id").arg("-un")).stdout.trim(),
            "host_key": self.folder.read("host.pub"),
            "private_key": format!("secretsmanager:{secret}"),
            "directory": self.folder.path("inbox"),
        })
    }

    /// The same folder, to be polled.
    pub fn connection(&self, secret: &str, after: Value) -> Value {
        let mut keys = self.interface(secret);
        keys.as_object_mut().unwrap().remove("channel");
        crate::with(keys, json!({ "protocol": "sftp", "after": after }))
    }

    /// The names in one of its folders, hidden ones too.
    pub fn files_in(&self, folder: &str) -> Vec<String> {
        self.folder
            .path(folder)
            .read_dir()
            .unwrap()
            .map(|entry| entry.unwrap().file_name().into_string().unwrap())
            .collect()
    }
}
