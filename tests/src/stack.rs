//! A local AWS with the real functions deployed on it, and the `gridpost` command to drive it.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;
use std::time::Duration;

use aws_config::{Region, SdkConfig};
use aws_sdk_s3::config::Credentials;
use gridpost_aws::Resources;
use gridpost_runtime::ports::Blobs;
use gridpost_support::command::offline_gridpost;
use gridpost_support::folder::Folder;
use gridpost_support::process::{PATIENCE, Ran, eventually, executable, python};
use gridpost_support::project_root;
use gridpost_support::server::RUNTIME;
use serde_json::{Value, json};

/// The tests sweep and poll by hand, and a short time-out makes a crashed attempt's lease end soon.
pub const FOR_TESTS: [&str; 5] = [
    "Schedules=DISABLED",
    "ExpireTimeoutSeconds=40",
    "DetailedMetrics=ENABLED",
    "WorkerTimeoutSeconds=20",
    "PollTimeoutSeconds=40",
];

#[derive(Debug, serde::Deserialize)]
pub struct AwsCall {
    /// Its logical id in the template.
    pub role: String,
    pub action: String,
    pub resource: String,
    pub is_denied: bool,
}

/// It is taken down when it is dropped, and then fails the test if a function made a call that its role forbids.
pub struct LocalStack {
    folder: PathBuf,
    pub environment: BTreeMap<String, String>,
    pub sdk: SdkConfig,
}

fn script(action: &str, folder: &Path) -> Command {
    let mut command = Command::new("python3");
    command.arg(project_root().join("scripts/local_stack.py")).arg(action).arg("--folder").arg(folder);
    command
}

fn deployment(action: &str, folder: &Path, parameters: &[&str]) -> Command {
    let mut command = script(action, folder);
    command.arg("--binary").arg(executable("gridpost-functions"));
    for parameter in parameters {
        command.args(["--parameter", parameter]);
    }
    command
}

fn folder_of(name: &str) -> PathBuf {
    project_root().join(".local").join(name)
}

impl LocalStack {
    /// Deploys anew. It keeps its files, and its log, in `.local/<name>`.
    pub fn up(name: &str, parameters: &[&str]) -> Self {
        let folder = folder_of(name);
        Self::start(deployment("up", &folder, parameters), folder)
    }

    /// An emulator of its own, with a copy of the one deployment that all tests share.
    pub fn for_test(name: &str) -> Self {
        static SHARED: LazyLock<PathBuf> = LazyLock::new(|| {
            let folder = folder_of("shared-deployment");
            Ran::of(&mut deployment("save", &folder, &FOR_TESTS)).expect(0);
            folder
        });
        let folder = folder_of(name);
        let mut restore = script("restore", &folder);
        restore.arg("--saved").arg(&*SHARED);
        Self::start(restore, folder)
    }

    fn start(mut script: Command, folder: PathBuf) -> Self {
        // The archive has the demo, and no tests.
        let watcher = project_root().join("tests/peers/watched_emulator.py");
        if watcher.exists() {
            script.arg("--launcher").arg(watcher);
        }
        Ran::of(&mut script).expect(0);
        let environment: BTreeMap<String, String> =
            serde_json::from_slice(&std::fs::read(folder.join("env.json")).unwrap()).unwrap();
        let sdk = RUNTIME.block_on(sdk_for(&environment["AWS_ENDPOINT_URL"]));
        Self { folder, environment, sdk }
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = offline_gridpost();
        command.envs(&self.environment).args(arguments);
        command
    }

    pub fn run(&self, arguments: &[&str]) -> Ran {
        Ran::of(&mut self.command(arguments))
    }

    /// Runs a command that must succeed, with `--json`.
    #[track_caller]
    pub fn json(&self, arguments: &[&str]) -> Vec<Value> {
        Ran::of(self.command(arguments).arg("--json")).expect(0).lines()
    }

    #[track_caller]
    pub fn apply(&self, folder: &Folder) -> String {
        self.run(&["apply", folder.root()]).expect(0).stdout
    }

    #[track_caller]
    pub fn show(&self, id: &str) -> Value {
        self.json(&["show", id]).remove(0)
    }

    #[track_caller]
    pub fn await_state(&self, id: &str, state: &str) -> Value {
        eventually(&format!("{id} to be {state}"), || Some(self.show(id)).filter(|message| message["state"] == state))
    }

    /// Waits until there are `count` messages, and none of them or their acknowledgements is being worked on.
    #[track_caller]
    pub fn settle(&self, count: usize) -> Vec<Value> {
        let is_busy = |it: &Value| it["state"] == "queued" || it["state"] == "waiting" || it["ack"] == "pending";
        let mut last = Vec::new();
        eventually(&format!("{count} messages to settle"), || {
            // A listing is no snapshot, so it must be the same twice.
            let previous = std::mem::replace(&mut last, self.json(&["messages"]));
            (previous == last && last.len() >= count && !last.iter().any(is_busy)).then(|| last.clone())
        })
    }

    /// `None` if the function failed.
    pub fn invoke(&self, function: &str, event: &Value) -> Option<Value> {
        let timeouts = aws_config::timeout::TimeoutConfig::builder()
            .operation_attempt_timeout(PATIENCE)
            .operation_timeout(PATIENCE)
            .read_timeout(PATIENCE);
        let config = aws_sdk_lambda::config::Builder::from(&self.sdk).timeout_config(timeouts.build());
        let request =
            aws_sdk_lambda::Client::from_conf(config.build()).invoke().function_name(format!("gridpost-{function}"));
        let reply = RUNTIME.block_on(request.payload(event.to_string().into_bytes().into()).send()).ok()?;
        reply.function_error.is_none().then(|| serde_json::from_slice(reply.payload.unwrap().as_ref()).unwrap())
    }

    /// The end of what a function logs for one event.
    pub fn log_of(&self, function: &str, event: &Value) -> String {
        use base64::Engine;
        let request = aws_sdk_lambda::Client::new(&self.sdk).invoke().function_name(format!("gridpost-{function}"));
        let request = request.log_type("Tail".into()).payload(event.to_string().into_bytes().into());
        let log = RUNTIME.block_on(request.send()).unwrap().log_result.unwrap();
        String::from_utf8_lossy(&base64::engine::general_purpose::STANDARD.decode(log).unwrap()).into_owned()
    }

    pub fn sweep(&self) -> Option<Value> {
        self.invoke("sweep", &json!({}))
    }

    /// The processes that the emulator runs our functions in.
    pub fn function_processes(&self) -> Vec<String> {
        Ran::of(&mut script("functions", &self.folder)).expect(0).stdout.split_whitespace().map(str::to_owned).collect()
    }

    pub fn kill_functions(&self, processes: &[String]) {
        Ran::of(Command::new("sh").arg("-c").arg(format!("kill -9 {}", processes.join(" "))));
    }

    /// Each kind of call that the functions have made to AWS so far.
    pub fn calls(&self) -> Vec<AwsCall> {
        let lines = std::fs::read_to_string(self.folder.join("calls.jsonl")).unwrap_or_default();
        serde_json::Deserializer::from_str(&lines).into_iter().flatten().collect()
    }

    pub fn variables_of(&self, function: &str) -> HashMap<String, String> {
        let request = aws_sdk_lambda::Client::new(&self.sdk).get_function_configuration();
        let reply = RUNTIME.block_on(request.function_name(format!("gridpost-{function}")).send());
        reply.unwrap().environment.unwrap().variables.unwrap()
    }

    pub fn set_variable(&self, function: &str, name: &str, value: &str) {
        let all = aws_sdk_lambda::types::Environment::builder().set_variables(Some(self.variables_of(function)));
        let request = aws_sdk_lambda::Client::new(&self.sdk).update_function_configuration();
        let request =
            request.function_name(format!("gridpost-{function}")).environment(all.variables(name, value).build());
        RUNTIME.block_on(request.send()).unwrap();
    }

    /// Runs `tests/peers/aws.py`, for what the workspace's own clients cannot do.
    pub fn aws(&self, arguments: &[&str]) -> Value {
        Ran::of(python("emulator", "aws.py").env_clear().envs(&self.environment).args(arguments))
            .expect(0)
            .lines()
            .remove(0)
    }

    /// Sends a document in as `enrx_org_004`, and returns its id.
    #[track_caller]
    pub fn submit(&self, document: &str, flags: &[&str]) -> String {
        self.submit_as("enrx_org_004", document, flags)
    }

    #[track_caller]
    pub fn submit_as(&self, namespace: &str, document: &str, flags: &[&str]) -> String {
        let folder = Folder::empty();
        let file = folder.write("document.xml", document);
        let receipt = self.json(&[&["submit", "--namespace", namespace, &file], flags].concat());
        receipt[0]["message_id"].as_str().unwrap().to_owned()
    }

    /// Runs commands as an IAM user who has only these of the stack's policies.
    pub fn user<'a>(&'a self, name: &str, policies: &[&str]) -> impl Fn(&[&str]) -> Ran + use<'a> {
        let keys = self.keys_of_new_user(name, policies);
        move |arguments| Ran::of(self.command(arguments).envs(&keys))
    }

    pub fn keys_of_new_user(&self, name: &str, policies: &[&str]) -> BTreeMap<String, String> {
        let outputs = self.outputs();
        let arguments: Vec<&str> =
            ["user", name].into_iter().chain(policies.iter().map(|key| outputs[*key].as_str())).collect();
        serde_json::from_value(self.aws(&arguments)).unwrap()
    }

    pub fn outputs(&self) -> BTreeMap<String, String> {
        let request = aws_sdk_cloudformation::Client::new(&self.sdk).describe_stacks().stack_name("gridpost");
        let stack = RUNTIME.block_on(request.send()).unwrap().stacks.unwrap().remove(0);
        stack.outputs.unwrap().into_iter().filter_map(|it| it.output_key.zip(it.output_value)).collect()
    }

    pub fn resources(&self) -> Resources {
        let outputs = self.outputs();
        Resources {
            stack: "gridpost".to_owned(),
            table: outputs["LedgerTable"].clone(),
            data_bucket: outputs["DataBucket"].clone(),
            audit_bucket: outputs["AuditBucket"].clone(),
            inbound_queue_url: outputs["InboundQueueUrl"].clone(),
            retention: Duration::from_secs(90 * 24 * 3600),
            payload_retention: None,
        }
    }

    pub fn create_bucket(&self, name: &str) {
        let place = aws_sdk_s3::types::CreateBucketConfiguration::builder().location_constraint("eu-west-1".into());
        let request = aws_sdk_s3::Client::new(&self.sdk).create_bucket().create_bucket_configuration(place.build());
        RUNTIME.block_on(request.bucket(name).send()).unwrap();
    }

    pub fn put_object(&self, bucket: &str, key: &str, bytes: impl Into<Vec<u8>>) {
        put_object(&self.sdk, bucket, key, bytes.into());
    }

    pub fn objects(&self, bucket: &str, prefix: &str) -> BTreeMap<String, String> {
        let bucket = gridpost_aws::Bucket::new(aws_sdk_s3::Client::new(&self.sdk), bucket);
        let read = |key: String| {
            let bytes = RUNTIME.block_on(bucket.get(&key)).unwrap().unwrap().bytes;
            (key, String::from_utf8_lossy(&bytes).into_owned())
        };
        RUNTIME.block_on(bucket.list(prefix, "")).unwrap().into_iter().map(read).collect()
    }

    pub fn queue_urls(&self) -> Vec<String> {
        RUNTIME
            .block_on(aws_sdk_sqs::Client::new(&self.sdk).list_queues().send())
            .unwrap()
            .queue_urls
            .unwrap_or_default()
    }

    pub fn put_secret(&self, name: &str, value: &str) {
        let store = gridpost_aws::SecretStore::new(&self.sdk, "gridpost");
        RUNTIME
            .block_on(store.write(&gridpost_config::SecretRef::External(name.to_owned()), &value.into(), None))
            .unwrap();
    }
}

/// As a partner would: not compressed, and with no metadata. It may be called from a server's handler.
pub fn put_object(sdk: &SdkConfig, bucket: &str, key: &str, bytes: Vec<u8>) {
    let request = aws_sdk_s3::Client::new(sdk).put_object().bucket(bucket).key(key).body(bytes.into());
    tokio::task::block_in_place(|| RUNTIME.block_on(request.send()).unwrap());
}

/// Dummy keys and a loopback address, so that nothing is looked up anywhere else.
pub async fn sdk_for(endpoint: &str) -> SdkConfig {
    let loader = gridpost_aws::sdk_config().endpoint_url(endpoint).region(Region::new("eu-west-1"));
    loader.credentials_provider(Credentials::new("test", "test", None, None, "tests")).load().await
}

impl Drop for LocalStack {
    fn drop(&mut self) {
        // A function shrugs some denials off, such as of a ring, so a test would pass without this.
        let mut denied: Vec<AwsCall> = self.calls().into_iter().filter(|call| call.is_denied).collect();
        // `doctor` asks whether a receiver's bucket exists, and takes a denial for a yes.
        denied.retain(|call| call.action != "s3:ListBucket" || call.resource.contains(":gridpost"));
        Ran::of(&mut script("down", &self.folder));
        assert!(denied.is_empty() || std::thread::panicking(), "calls and roles disagree: {denied:#?}");
    }
}
