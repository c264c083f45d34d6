//! Changes to who has which point, by `apply`, a rollback and the commands.

use gridpost_support::folder::Folder;
use gridpost_support::process::{Ran, eventually};
use gridpost_support::suppliers::{CONFIG_SET, POINT_OF_A, POINT_OF_B, SCHEDULES, SUPPLIERS, SWITCHING_POINT, bundle};
use gridpost_tests::example::Example;
use gridpost_tests::stack::LocalStack;
use gridpost_tests::suppliers::*;
use serde_json::{Value, json};

use super::{column, text};

const POINT: &str = "871687120000100049";

#[track_caller]
fn assert_refused(ran: Ran, words: &str) {
    let ran = ran.expect(2);
    assert!(format!("{}{}", ran.stdout, ran.stderr).contains(words), "{}{}", ran.stdout, ran.stderr);
}

/// Each as its namespace and its first day.
fn owners(stack: &LocalStack, point: &str) -> Vec<String> {
    let line = |it: &Value| format!("{} {:.10}", text(it, "namespace_id"), it["valid_from"].as_str().unwrap_or("-"));
    stack.json(&["datasources", "who", point]).iter().map(line).collect()
}

fn give(folder: &Folder, supplier: &str, own: &str, rows: &str) {
    folder.write(&format!("datasources/{supplier}.csv"), format!("datasource_id,valid_from,valid_to\n{own}\n{rows}\n"));
}

fn set_namespaces(folder: &Folder, has_c: bool) {
    let with = ("\"sup_b\", \"sup_c\"", "[namespaces.sup_c]\nconfig_set");
    let without = ("\"sup_b\" ", "#c\n#config_set");
    let (old, new) = if has_c { (without, with) } else { (with, without) };
    folder.replace("service.toml", old.0, new.0);
    folder.replace("service.toml", old.1, new.1);
    let owners = &SUPPLIERS[..if has_c { 3 } else { 2 }];
    folder.set(SCHEDULES, "schedules/1/namespaces/0/owner_namespace_ids", json!(owners));
    if has_c {
        folder.route("sup_c", &[]);
    } else {
        for file in ["routes/sup_c.json", "datasources/sup_c.csv", "receivers/billing_c.json"] {
            let _ = std::fs::remove_file(folder.path(file));
        }
    }
}

#[test]
fn apply_and_rollback_change_the_past_only_when_asked() {
    let example = &Example::for_test("owners-apply");
    let _hub = join(example);
    let Example { folder, stack, .. } = example;
    let apply = |flags: &[&str]| stack.run(&[&["apply", folder.root()], flags].concat());
    let crowd = |count| String::from_iter((0..count).map(|number| format!("crowd{number}\n")));
    give(folder, "sup_a", POINT_OF_A, &format!("{POINT}\n{}", crowd(200)));
    apply(&[]).expect(0);

    give(folder, "sup_a", POINT_OF_A, &format!("{POINT}\n{}", crowd(3)));
    assert_refused(apply(&[]), "pass --max-removals 197");
    apply(&["--max-removals", "197"]).expect(0);

    // The point changes files at once, and then in two steps with another apply between them.
    give(folder, "sup_a", POINT_OF_A, "");
    give(folder, "sup_b", POINT_OF_B, POINT);
    assert_refused(apply(&[]), "--rewrite-owners");
    for rows in ["", "other1"] {
        give(folder, "sup_b", POINT_OF_B, rows);
        apply(&[]).expect(0);
    }
    give(folder, "sup_b", POINT_OF_B, POINT);
    assert_refused(apply(&["--dry-run"]), "which was sup_a's");
    apply(&["--rewrite-owners"]).expect(0);
    let before_switch = stack.json(&["config", "history"]).len().to_string();

    give(folder, "sup_b", POINT_OF_B, &format!("{POINT},,2026-02-01"));
    give(folder, "sup_a", POINT_OF_A, &format!("{POINT},2026-02-01,"));
    folder.set("receivers/billing_a.json", "interfaces/readings/timeout", json!("9s"));
    apply(&["--message", "Bakker goes to sup_a"]).expect(0);
    let switched = owners(stack, POINT);
    assert_eq!(switched, ["sup_b -", "sup_a 2026-01-31"]);
    let audit = eventually("the audit of the switch", || {
        let items = stack.json(&["audit", "--namespace", "sup_b"]);
        (items.last()?["config_version"] == stack.json(&["config", "history"]).len()).then_some(items)
    });
    assert!(!json!(audit).to_string().contains("Bakker"));

    let told = stack.run(&["config", "rollback", &before_switch]).expect(0).stdout;
    assert!(told.contains("9s -> 30s") && owners(stack, POINT) == switched, "{told}");
    let exported = Folder::empty();
    stack.run(&["config", "export", exported.root()]).expect(0);
    assert_eq!(exported.read("datasources/sup_a.csv"), folder.read("datasources/sup_a.csv"));
    stack.run(&["config", "rollback", &before_switch, "--rewrite-owners"]).expect(0);
    assert_eq!(owners(stack, POINT), ["sup_b -"]);
}

#[test]
fn a_namespace_takes_its_points_along_and_not_before_its_messages_are_done() {
    let example = &Example::for_test("owners-removal");
    let hub = join(example);
    let Example { folder, stack, .. } = example;
    let file_of_c = folder.read("datasources/sup_c.csv");
    set_namespaces(folder, false);
    stack.apply(folder);
    set_namespaces(folder, true);
    folder.write("datasources/sup_c.csv", &file_of_c);
    stack.apply(folder);
    assert_refused(stack.run(&["config", "rollback", "1"]), "would lose its 1 datasource");

    hub.post("bundle", &bundle());
    stack.run(&["poll", "--schedule", "bundles"]).expect(0);
    stack.settle(4);
    assert_refused(stack.run(&["config", "rollback", "1", "--rewrite-owners"]), "1 unfinished message");
    let split = "message_types/MeteredData/split";
    folder.set(CONFIG_SET, split, Value::Null);
    assert_refused(stack.run(&["apply", folder.root()]), "without `split`");
    folder.set(CONFIG_SET, split, json!({ "each": "/*/d:Series" }));
    stack.run(&["cancel", "--namespace", "sup_c"]).expect(0);

    // Only `sup_a` has a route to its receiver.
    folder.set("receivers/billing_a.json", "allowed_namespaces", Value::Null);
    folder.remove("datasources/sup_c.csv");
    assert!(stack.apply(folder).contains("sup_c keeps its 1 datasource with no file"));
    let replay =
        |flags: &[&str]| stack.run(&[&["replay", "--to", "billing_a/readings", "--dry-run", "--json"], flags].concat());
    let parts = stack.show("bundle")["parts"].as_array().unwrap().clone();
    let [of_a, of_b] = [0, 1].map(|index| text(&parts[index], "message_id"));
    assert_eq!(column(&replay(&["--since", "1d"]).expect(0).lines(), "replay_of"), [of_a]);
    assert_eq!(column(&replay(&["--namespace", "sup_b"]).expect(0).lines(), "replay_of"), [of_b]);
    assert_eq!(column(&replay(&[of_b]).expect(1).lines(), "outcome"), ["refused"]);
    replay(&[of_b, "--namespace", "sup_b"]).expect(0);

    set_namespaces(folder, false);
    assert!(stack.apply(folder).contains("- 1 datasource of sup_c"));
    set_namespaces(folder, true);
    stack.apply(folder);
    assert_eq!(owners(stack, SWITCHING_POINT), ["sup_a -"]);
}

#[test]
fn the_commands_are_audited_and_keep_each_row_to_its_namespace() {
    let example = &Example::for_test("owners-commands");
    let _hub = join(example);
    let Example { folder, stack, .. } = example;
    ["sup_b", "sup_c"].into_iter().for_each(|supplier| folder.remove(&format!("datasources/{supplier}.csv")));
    stack.apply(folder);
    let operator = stack.user("operator", &["ReadOnlyPolicyArn", "OperatorPolicyArn"]);
    let files = Folder::empty();
    let datasources = |arguments: &[&str]| operator(&[&["datasources"], arguments].concat());
    datasources(&["add", "--namespace", "sup_b", POINT, POINT_OF_B]).expect(0);

    let switch = |end: &str| {
        let rows =
            format!("namespace;datasource_id;valid_from;valid_to\nsup_c;{POINT};01.03.2026;\nsup_b;{POINT};;{end}\n");
        files.write("switches.csv", rows)
    };
    assert_refused(datasources(&["import", "--namespace", "sup_b", &switch("01.03.2026")]), "marked as sup_c's");
    assert_refused(datasources(&["import", &switch("28.02.2026")]), "valid_to_is_included");
    datasources(&["import", &switch("01.03.2026")]).expect(0);
    assert_eq!(owners(stack, POINT), ["sup_b -", "sup_c 2026-02-28"]);
    let listed = files.write("list.txt", datasources(&["list", "--namespace", "sup_b"]).expect(0).stdout);
    assert!(
        datasources(&["import", "--namespace", "sup_b", &listed])
            .expect(0)
            .stdout
            .contains("Added 2 datasources to sup_b")
    );

    for flags in [&["remove"][..], &["remove", "--to", "2026-01-01"], &["add", "--from", "2026-01-01"]] {
        assert_refused(datasources(&[flags, &["--namespace", "sup_b", POINT_OF_B]].concat()), "--rewrite-owners");
    }
    datasources(&["remove", "--namespace", "sup_b", POINT_OF_B, "--from", "2026-01-01"]).expect(0);
    give(folder, "sup_a", POINT_OF_A, POINT_OF_B);
    assert_refused(stack.run(&["apply", folder.root()]), "sup_b, behind the same mailbox, has");
    datasources(&["remove", "--namespace", "sup_b", POINT_OF_B, "--rewrite-owners"]).expect(0);
    stack.apply(folder);

    let changes = eventually("the audit of each change", || {
        let mut items = stack.json(&["audit", "--namespace", "sup_b"]);
        items.retain(|item| item["event"] == "datasources_changed");
        (items.len() == 4).then_some(items)
    });
    assert_eq!(changes[3]["datasources"], json!([{ "datasource_id": POINT_OF_B, "valid": [] }]));
    assert!(text(&changes[0], "operator").ends_with("operator") && !json!(changes).to_string().contains("sup_c"));
}
