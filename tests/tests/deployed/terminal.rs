//! The command, as a person at a terminal sees it.

use gridpost_support::documents::{METER, measurements};
use gridpost_support::process::{Ran, python};
use gridpost_support::server::Response;
use gridpost_tests::example::Example;
use gridpost_tests::stack::LocalStack;
use serde::Deserialize;

use super::{column, text};

#[derive(Deserialize)]
struct Session {
    status: i32,
    written: String,
    /// What stays on the screen.
    lines: Vec<String>,
}

fn in_terminal(stack: &LocalStack, columns: usize, typed: &str, arguments: &[&str]) -> Session {
    let gridpost = stack.command(arguments);
    let mut command = python("checks", "in_terminal.py");
    command.arg(columns.to_string()).arg(typed).arg(gridpost.get_program()).args(gridpost.get_args());
    command.envs(gridpost.get_envs().filter_map(|(name, value)| Some((name, value?))));
    serde_json::from_str(&Ran::of(&mut command).expect(0).stdout).unwrap()
}

/// With failed, held, rejected and delivered messages.
fn busy(name: &str) -> Example {
    let example = Example::for_test(name);
    let Example { hub, billing, folder, stack, .. } = &example;
    stack.apply(folder);
    example.post_messages();
    ["day-1", "day-2", "day-3"].iter().for_each(|id| hub.post(id, &measurements(id, METER, 4)));
    billing.answer_with(|call| Response::new(if call.text().contains("day-1") { 400 } else { 200 }, "not today"));
    let poll = in_terminal(stack, 80, "", &["poll"]);
    assert!(poll.written.contains("Polling") && !poll.lines.concat().contains("Polling"), "{}", poll.written);
    stack.settle(14);
    example
}

#[test]
fn each_table_fits_the_terminal_and_the_ids_that_it_shows_can_be_typed() {
    let Example { billing, stack, .. } = &busy("terminal-tables");
    let blocker = text(&stack.show("day-1"), "message_id").to_owned();
    let readings = ["readings", "--namespace", "enrx_org_004", "--from", "2026-03-29", "--to", "2026-03-30"];
    let point = ["show", METER, "--to", "2026-03-30"];
    let commands: [&[&str]; 8] = [
        &["messages"],
        &["queues"],
        &["status"],
        &["missing"],
        &["show", "day-1"],
        &["show", "3-branches"],
        &point,
        &readings,
    ];
    for columns in [80, 100] {
        for (number, arguments) in commands.into_iter().enumerate() {
            let session = in_terminal(stack, columns, "", arguments);
            // To look at, like the console's screenshots.
            let file = stack.folder().join(format!("{number}-{columns}.txt"));
            std::fs::write(file, session.lines.join("\n")).unwrap();
            let printed = session.written.split(['\r', '\n']).filter(|line| !line.contains('\u{1b}'));
            let too_long = Vec::from_iter(printed.filter(|line| line.chars().count() > columns));
            assert!(too_long.is_empty() && session.lines.len() > 1, "{arguments:?} in {columns}: {too_long:#?}");
        }
        assert!(in_terminal(stack, columns, "", &["queues"]).lines.iter().any(|line| line.contains(&blocker[..8])));
    }
    let status = stack.run(&["status"]).expect(0).stdout;
    assert!(status.contains(", counted at 20") && status.contains("Rejected with `schema_invalid` since"), "{status}");
    assert_eq!(stack.json(&["status"])[0]["rejected"]["causes"]["schema_invalid"]["enrx_org_004"], 1);

    billing.answer_with(|_| Response::new(200, ""));
    stack.run(&["retry", &blocker[..8].to_uppercase()]).expect(0);
    stack.await_state("day-3", "delivered");
}

#[test]
fn a_person_is_asked_before_a_filter_acts_and_no_progress_stays_between_the_rows() {
    let Example { stack, .. } = &busy("terminal-asking");
    let held = || column(&stack.json(&["messages", "--state", "holding"]), "state").len();
    let cancel = ["cancel", "--state", "holding"];
    let declined = in_terminal(stack, 100, "", &cancel);
    assert_eq!((declined.status, declined.lines[0].as_str(), held()), (1, "Cancel 2 messages for good? [y/N]", 2));
    assert_eq!((in_terminal(stack, 100, "y", &cancel).status, held()), (0, 0));

    let replay = ["replay", "--state", "cancelled"];
    assert!(in_terminal(stack, 100, "n", &replay).lines[0].starts_with("Send 2 messages again?"));
    assert_eq!(stack.show("day-2")["replays"], serde_json::json!([]));
    let replayed = in_terminal(stack, 100, "", &[&replay[..], &["--yes"]].concat());
    assert!(replayed.written.contains("Replaying") && !replayed.written.contains("[y/N]"), "{}", replayed.written);
    assert!(replayed.lines.len() == 4 && replayed.lines[3] == "2 messages replayed.", "{:#?}", replayed.lines);
}
