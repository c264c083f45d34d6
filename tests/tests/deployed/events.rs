//! Each file in `events/`, through the runtime emulator that `sam local invoke` starts.

use std::process::{Command, Stdio};

use gridpost_support::process::{Ran, Running, eventually, executable, free_port};
use gridpost_support::{project_root, proxy};
use gridpost_tests::containers::{FETCHED, ROUTED, stage_messages};
use gridpost_tests::events::carry_through;
use gridpost_tests::example::Example;
use gridpost_tests::stack::LocalStack;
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
    stage_messages(&example);
    carry_through(&example, |function| invoke(&example.stack, function), |_| {});
}

#[test]
fn each_sample_event_has_work_to_do_with_no_other_before_it() {
    let example = Example::for_test("events-alone");
    let Example { hub, billing, stack, .. } = &example;
    stage_messages(&example);
    assert_eq!(invoke(stack, "audit")["written"], 5);
    invoke(stack, "ack");
    assert_eq!((example.acknowledgement_code(ROUTED).as_deref(), hub.acknowledgements().len()), (Some("000"), 1));
    invoke(stack, "deliver");
    assert_eq!(billing.accepted().len(), 1);
    invoke(stack, "process");
    assert_eq!(stack.show(FETCHED)["namespace_id"], "enrx_org_006");

    // With no stream, the audit has nothing of a message until it is rebuilt.
    let events = || example.audit_events("enrx_org_006", &stack.show(FETCHED));
    assert_eq!(events(), [""; 0]);
    stack.run(&["audit", "--namespace", "enrx_org_006", "--rebuild"]).expect(0);
    assert_eq!(events(), ["received", "namespace_resolved", "validated", "persisted", "routed"]);

    let format_1 = serde_json::from_str(include_str!("../../fixtures/format-1/stream.json")).unwrap();
    assert_eq!(stack.invoke("audit", &format_1), Some(json!({ "written": 7 })));
}
