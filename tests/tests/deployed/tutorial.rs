//! `docs/tutorial.md`. This test has a stack and a port of its own in place of the first block, and runs all the others.

use std::process::Command;

use gridpost_support::folder::Folder;
use gridpost_support::process::{Ran, executable, free_port};
use gridpost_tests::stack::LocalStack;
use serde_json::Value;

const TUTORIAL: &str = include_str!("../../../docs/tutorial.md");

#[test]
fn the_tutorials_commands_do_what_it_says() {
    let stack = LocalStack::for_test("tutorial");
    let commands = String::from_iter(TUTORIAL.split("```").filter_map(|block| block.strip_prefix("sh\n")));
    // So that the receiver ends with a step that fails.
    let script = format!("trap 'kill $(jobs -p) 2>/dev/null || true' EXIT\n{commands}");
    let path = format!("{}:{}", executable("gridpost").parent().unwrap().display(), std::env::var("PATH").unwrap());
    let place = Folder::empty();
    let mut shell = Command::new("timeout");
    shell.args(["400", "bash", "-euc", &script]).current_dir(place.root()).env_clear();
    shell.env("PATH", path).env("port", free_port().to_string()).envs(&stack.environment);
    let said = Ran::of(&mut shell).expect(0).stdout;

    for words in
        ["1 message for my_billing failed with `delivery_failed`: HTTP 400", "Waiting: 2 of north", r#""kwh":"1204""#]
    {
        assert!(said.contains(words), "{words}: {said}");
    }
    let kwh = |name| {
        serde_json::from_str::<Value>(&place.read(&format!("inbox/{name}.json"))).unwrap()["fields"]["kwh"].take()
    };
    assert_eq!(["north-1", "north-2", "north-3", "south-1"].map(kwh), ["1204", "1210", "1217", "1204"]);
    assert_eq!(std::fs::read_dir(place.path("inbox")).unwrap().count(), 4);
}
