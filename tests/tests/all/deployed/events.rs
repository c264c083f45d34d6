//! Each file in `events/`, through the runtime emulator that `sam local invoke` starts.

use std::process::{Command, Stdio};

use gridpost_tests::documents;
use gridpost_tests::example::Example;
use gridpost_tests::stack::{LocalStack, Ran, Running, eventually, executable, free_port};
use gridpost_tests::{project_root, proxy};
use serde_json::{Value, json};

fn invoke(stack: &LocalStack, function: &str) -> Value {
    let mut python = Command::new(project_root().join(".tools/sam/bin/python"));
    let package = Ran::of(python.args(["-c", "import samcli; print(samcli.__path__[0], end='')"])).expect(0).stdout;
    let architecture = if cfg!(target_arch = "aarch64") { "arm64" } else { "x86_64" };
    let [outside, inside] = [(); 2].map(|()| format!("127.0.0.1:{}", free_port()));
    let mut command = Command::new(format!("{package}/local/rapid/aws-lambda-rie-{architecture}"));
    command.args(["--runtime-interface-emulator-address", &outside, "--runtime-api-address", &inside]);
    command
        .arg(executable("gridpost-functions"))
        .env_clear()
        .envs(&stack.environment)
        .envs(stack.variables_of(function));
    let _emulator = Running(command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap());
    eventually("the runtime emulator", || std::net::TcpStream::connect(&outside).ok());
    let event = std::fs::read(project_root().join(format!("events/{function}.json"))).unwrap();
    let reply = proxy::send(
        proxy::client().post(format!("http://{outside}/2015-03-31/functions/function/invocations")).body(event),
    );
    serde_json::from_slice(&reply.body).unwrap()
}

#[test]
fn the_sample_events_carry_a_message_through_every_function() {
    let example = Example::for_test("events");
    let Example { hub, billing, folder, stack, .. } = &example;
    stack.apply(folder);
    stack.aws(&["delete_mappings"]);
    hub.post("1-stays", &documents::example("1-stays.xml"));

    assert_eq!(invoke(stack, "poll")["polls"][0]["fetched"], 1);
    // These events have been received fifty times, which is no attempt.
    for (function, state, attempts, ack) in
        [("process", "queued", 0, "pending"), ("deliver", "delivered", 1, "pending"), ("ack", "delivered", 1, "sent")]
    {
        assert_eq!(invoke(stack, function), json!({ "batchItemFailures": [] }));
        let message = stack.show("1-stays");
        assert_eq!(json!([message["state"], message["attempts"], message["ack"]]), json!([state, attempts, ack]));
    }
    assert_eq!((billing.calls().len(), hub.acknowledgements().len()), (1, 1));
    assert_eq!(invoke(stack, "sweep")["overdue"], 0);
    assert_eq!(invoke(stack, "ingest")["statusCode"], 202);

    // With no stream, the audit has nothing of this message until it is rebuilt.
    let events = || example.audit_events("enrx_org_004", &stack.show("1-stays"));
    assert_eq!(events(), [""; 0]);
    stack.run(&["audit", "--namespace", "enrx_org_004", "--rebuild"]).expect(0);
    assert_eq!(
        events(),
        ["received", "namespace_resolved", "validated", "persisted", "routed", "delivered", "acknowledged"]
    );
    assert_eq!(invoke(stack, "audit")["written"], 7);
    assert_eq!(stack.objects(&stack.resources().audit_bucket, "audit/namespace=enrx_org_004/").len(), 2);
    assert_eq!(events().len(), 7);
}
