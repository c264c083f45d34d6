//! OpenSSH's server on loopback, for SFTP only.

use std::process::{Command, Stdio};

use serde_json::{Value, json};

use crate::folder::Folder;
use crate::stack::{Ran, Running, eventually, free_port};

pub struct Sshd {
    pub folder: Folder,
    port: u16,
    _process: Running,
}

impl Sshd {
    pub fn start() -> Self {
        let (folder, port) = (Folder::empty(), free_port());
        for key in ["host", "client"] {
            Ran::of(Command::new("ssh-keygen").args(["-q", "-t", "ed25519", "-N", "", "-f"]).arg(folder.path(key)))
                .expect(0);
        }
        std::fs::create_dir(folder.path("inbox")).unwrap();
        // Only an sshd that runs as root needs this folder, and only root can make it.
        let _ = std::fs::create_dir_all("/run/sshd");
        let settings = format!(
            "ListenAddress 127.0.0.1:{port}\nHostKey {0}/host\nAuthorizedKeysFile {0}/client.pub\nPidFile none\nStrictModes no\n\
             AuthenticationMethods publickey\nDisableForwarding yes\nSubsystem sftp internal-sftp\nForceCommand internal-sftp\n",
            folder.root()
        );
        let mut sshd = Command::new("/usr/sbin/sshd");
        let process = Running(
            sshd.args(["-D", "-e", "-f", &folder.write("sshd_config", settings)])
                .stderr(Stdio::null())
                .spawn()
                .unwrap(),
        );
        eventually("sshd", || std::net::TcpStream::connect(("127.0.0.1", port)).ok());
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
