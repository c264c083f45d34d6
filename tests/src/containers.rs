//! The example, set up so that `sam local invoke` can run its functions in containers.

use std::path::{Path, PathBuf};
use std::process::Command;

use gridpost_support::folder::Folder;
use gridpost_support::pki::RELAY_NAME;
use gridpost_support::process::Ran;
use gridpost_support::server::RUNTIME;
use gridpost_support::{documents, project_root};
use serde_json::{Value, json};
use tokio::net::{TcpStream, UnixListener};

use crate::example::Example;

/// The messages that the files in `events/` point at, so that each file has work whichever comes first.
pub const ON_THE_HUB: &str = "1-stays";
pub const FETCHED: &str = "2-falls-back";
pub const ROUTED: &str = "4-in-order-1";

/// The containers and their network are removed when it is dropped.
pub struct InContainers {
    pub example: Example,
    pub image: String,
    pub sockets: Folder,
    pub network: Network,
}

pub struct Network(PathBuf);

impl Network {
    fn script(&self, action: &str) -> Command {
        let mut command = Command::new("python3");
        command.arg(project_root().join("scripts/containers.py")).arg(action).arg("--folder").arg(&self.0);
        command
    }
}

impl Drop for Network {
    fn drop(&mut self) {
        eprint!("{}", Ran::of(&mut self.script("down")).stderr);
    }
}

/// Leaves a message at each step, and nothing that would move one on by itself.
pub fn stage_messages(example: &Example) {
    let Example { hub, folder, stack, .. } = example;
    // A person may poll as often as they like.
    folder.set("connections/mmc.json", "max_lists_per_minute", 1000.into());
    stack.apply(folder);
    stack.aws(&["delete_mappings"]);
    let post = |name: &str| hub.post(name, &documents::example(&format!("{name}.xml")));
    [FETCHED, ROUTED].into_iter().for_each(post);
    stack.run(&["poll"]).expect(0);
    let ring = json!({ "message": stack.show(ROUTED)["message_id"] }).to_string();
    stack.invoke("process", &json!({ "Records": [{ "body": ring }] })).unwrap();
    post(ON_THE_HUB);
}

/// Offers a port on loopback as a socket, for the relay.
fn offer(url: &str, sockets: &Path) {
    let port: u16 = url.rsplit(':').next().unwrap().parse().unwrap();
    let listener = RUNTIME.block_on(async { UnixListener::bind(sockets.join(port.to_string())) }).unwrap();
    RUNTIME.spawn(async move {
        while let Ok((mut caller, _)) = listener.accept().await {
            tokio::spawn(async move {
                tokio::io::copy_bidirectional(&mut caller, &mut TcpStream::connect(("127.0.0.1", port)).await?).await
            });
        }
    });
}

impl InContainers {
    pub fn start(name: &str) -> Self {
        let example = Example::start(name, &["Schedules=DISABLED"]);
        let sockets = Folder::empty();
        let Example { hub, billing, folder, stack, .. } = &example;
        stage_messages(&example);
        for url in [hub.url(), &billing.url(""), &stack.environment["AWS_ENDPOINT_URL"]] {
            offer(url, &sockets.path(""));
        }
        let network = Network(stack.folder().to_owned());
        let image = Ran::of(network.script("up").args(["--sockets", sockets.root()])).expect(0).stdout;

        for file in ["connections/mmc.json", "receivers/billing.json"] {
            folder.replace(file, "127.0.0.1", RELAY_NAME);
        }
        for interface in ["readings", "notices", "documents"] {
            folder.set("receivers/billing.json", &format!("interfaces/{interface}/allow_plaintext"), true.into());
        }
        stack.apply(folder);
        Self { image: image.trim().to_owned(), example, sockets, network }
    }

    /// As a person types it in the project's root, after sourcing the stack's `env`.
    pub fn command_for(&self, function: &str) -> String {
        let template = self.example.stack.folder().strip_prefix(project_root()).unwrap().join("invoke/template.yaml");
        let resource = format!("{}{}Function", function[..1].to_uppercase(), &function[1..]);
        format!("sam local invoke {resource} -t {} -e events/{function}.json", template.display())
    }

    /// The function's response.
    pub fn invoke(&self, function: &str) -> Value {
        let mut shell = Command::new("sh");
        shell.arg("-c").arg(format!(". \"$0\" && {}", self.command_for(function)));
        let ran = Ran::of(shell.arg(self.example.stack.folder().join("env")).current_dir(project_root())).expect(0);
        let response: Value = serde_json::from_str(&ran.stdout).unwrap_or_default();
        assert!(response.is_object() && response.get("errorType").is_none(), "{}\n{}", ran.stdout, ran.stderr);
        response
    }
}
