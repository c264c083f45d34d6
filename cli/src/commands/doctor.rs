use anyhow::{Result, bail};
use futures::StreamExt;
use gridpost_config::{Channel, Config};
use gridpost_domain::{LedgerConfig, Pair, counted};
use gridpost_hub::{PollLine, PollRequest};
use jiff::Timestamp;
use serde::Serialize;
use serde_json::json;

use super::apply::quotas;
use super::poll;
use crate::exit::{Exit, Misuse};
use crate::output::Output;
use crate::progress::Progress;
use crate::stack::Stack;

#[derive(Serialize)]
struct Test {
    test: &'static str,
    subject: String,
    /// `ok`, `warning`, `skipped` or `failed`.
    outcome: &'static str,
    detail: String,
}

pub async fn run(out: &Output, stack: &Stack) -> Result<Exit> {
    let settings = stack.settings().await?;
    if settings.version == 0 {
        bail!(Misuse("the stack has no configuration yet; run `gridpost apply DIR`".into()));
    }
    let pairs: Vec<Pair> = settings.config.pairs().collect();
    let progress = Progress::new("Testing", pairs.len() + 1);
    let lines = poll::invoke(stack, &PollRequest { force: true, dry_run: true, ..PollRequest::default() }).await?;
    let mut tests: Vec<Test> =
        lines.iter().flat_map(|line| connection_tests(line, &settings.config, stack.store().now())).collect();
    progress.advance(1);
    let probes = futures::stream::iter(&pairs).map(|pair| receiver_test(stack, &settings.config, pair)).buffered(4);
    tests.extend(probes.inspect(|_| progress.advance(1)).collect::<Vec<_>>().await);
    drop(progress);
    let quota = |detail| Test { test: "quota", subject: "the account".to_owned(), outcome: "warning", detail };
    tests.extend(quotas::warnings(stack, &settings.config).await.into_iter().map(quota));

    for test in &tests {
        out.json(test);
    }
    let rows =
        tests.iter().map(|it| [it.outcome.to_owned(), it.test.to_owned(), it.subject.clone(), it.detail.clone()]);
    out.table(["OUTCOME", "TEST", "OF", "DETAILS"], rows);
    Ok(Exit::good_if(tests.iter().all(|test| test.outcome != "failed")))
}

fn connection_tests(line: &PollLine, config: &Config, now: Timestamp) -> Vec<Test> {
    let folder = config.connections.get(&line.connection_id).and_then(|connection| connection.protocol.folder());
    let certificate = line.certificate_expires_at.map(|expiry| {
        let (outcome, verb) = match expiry.duration_since(now).as_hours() {
            _ if expiry < now => ("failed", "expired on"),
            ..720 => ("warning", "expires within 30 days, on"),
            _ => ("ok", "is valid until"),
        };
        Test {
            test: "certificate",
            subject: line.namespace_id.to_string(),
            outcome,
            detail: format!("it {verb} {expiry}"),
        }
    });
    let (outcome, detail) = match (line.errors.as_slice(), line.notes.as_slice()) {
        ([], []) if let Some(folder) = folder => {
            let (address, pattern) = (folder.place.address(), &folder.pattern);
            (
                "ok",
                format!(
                    "{address} lists {} for {pattern}; only a poll reads and removes them",
                    counted(line.listed, "file")
                ),
            )
        }
        ([], []) => ("ok", format!("it lists {}", counted(line.listed, "message"))),
        ([], notes) => ("skipped", notes.join("; ")),
        (errors, _) => ("failed", errors.join("; ")),
    };
    let subject = format!("{} as {}", line.connection_id, line.namespace_id);
    let test = if folder.is_some() { "folder" } else { "hub" };
    certificate.into_iter().chain([Test { test, subject, outcome, detail }]).collect()
}

async fn receiver_test(stack: &Stack, config: &Config, pair: &Pair) -> Test {
    let test = |outcome, detail: &str| Test {
        test: "receiver",
        subject: pair.to_string(),
        outcome,
        detail: detail.to_owned(),
    };
    if config.interface(pair).is_some_and(|(receiver, _)| !receiver.enabled) {
        return test("skipped", "it is paused");
    } else if config.is_closed(&pair.receiver, stack.store().now()) {
        return test("skipped", "it is closed at this hour");
    }
    if let Some(Channel::Hub(target)) = config.interface(pair).map(|(_, interface)| &interface.channel) {
        return test("skipped", &format!("only a document tests it; see the hub test of {}", target.connection));
    }
    let reply = stack.invoke("deliver", &json!({ "probe": pair })).await;
    let reply = reply.unwrap_or_else(|error| json!({ "detail": error.to_string() }));
    let outcome = match (reply["ok"] == true, reply["is_doubtful"] == true) {
        (true, false) => "ok",
        (true, true) => "warning",
        (false, _) => "failed",
    };
    test(outcome, reply["detail"].as_str().unwrap_or_default())
}
