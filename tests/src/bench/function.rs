//! One function process, and the Lambda runtime API that it talks to.

use std::process::{Command, Stdio};
use std::sync::Mutex;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::Duration;

use gridpost_runtime::ports::{Clock, SystemClock};
use gridpost_support::process::Running;
use gridpost_support::server::{Request, Response, Server};
use serde_json::Value;

/// Lambda's longest, because the emulator is slower than AWS.
const TIMEOUT: Duration = Duration::from_secs(900);

pub struct Function {
    process: Running,
    events: Sender<String>,
    replies: Receiver<Request>,
    _api: Server,
}

impl Function {
    pub fn start(command: &mut Command) -> Self {
        let (events, pending) = channel::<String>();
        let (answers, replies) = channel();
        let pending = Mutex::new(pending);
        let api = Server::start(None, move |request| {
            if request.method == "POST" {
                let _ = answers.send(request);
                return Response::new(202, "");
            }
            let event = tokio::task::block_in_place(|| pending.lock().unwrap().recv());
            Response::new(200, event.unwrap_or_default())
                .with("content-type", "application/json")
                .with("lambda-runtime-aws-request-id", &uuid::Uuid::new_v4().to_string())
                .with("lambda-runtime-deadline-ms", &(SystemClock.now() + TIMEOUT).as_millisecond().to_string())
                .with("lambda-runtime-invoked-function-arn", "arn:aws:lambda:eu-west-1:000000000000:function:bench")
        });
        command.env("AWS_LAMBDA_RUNTIME_API", api.url.trim_start_matches("http://"));
        for (name, value) in [("NAME", "bench"), ("VERSION", "1"), ("MEMORY_SIZE", "1536")] {
            command.env(format!("AWS_LAMBDA_FUNCTION_{name}"), value);
        }
        Self { process: Running(command.stdout(Stdio::null()).spawn().unwrap()), events, replies, _api: api }
    }

    pub fn invoke(&self, event: &Value) -> Value {
        self.events.send(event.to_string()).unwrap();
        let reply = self.replies.recv_timeout(TIMEOUT).unwrap();
        assert!(reply.path.ends_with("/response"), "{}", reply.text());
        serde_json::from_slice(&reply.body).unwrap()
    }

    /// Since it was started, in user and kernel mode.
    pub fn cpu_ms(&self) -> f64 {
        let threads = std::fs::read_dir(format!("/proc/{}/task", self.process.0.id())).unwrap();
        let statistics = threads.flatten().flat_map(|thread| std::fs::read_to_string(thread.path().join("schedstat")));
        statistics.map(|line| line.split(' ').next().unwrap().parse::<f64>().unwrap() / 1e6).sum()
    }

    pub fn peak_memory_mb(&self) -> f64 {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.process.0.id())).unwrap();
        gridpost_simulation::between(&status, "VmHWM:", "kB").unwrap().trim().parse::<f64>().unwrap() / 1024.0
    }
}
