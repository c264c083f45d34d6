//! "What is deployed, and who changed it?"

use gridpost_support::documents::{METER, measurements};
use gridpost_support::folder::Folder;
use gridpost_support::process::{Ran, eventually};
use gridpost_tests::console::Console;
use gridpost_tests::example::Example;
use serde_json::{Value, json};

use super::{column, text};

const BILLING: &str = "receivers/billing.json";
const POINTS: &str = "datasources/enrx_org_004.csv";

#[test]
fn each_version_says_who_and_why_and_can_be_compared_exported_and_brought_back() {
    let example = Example::for_test("history");
    let Example { billing, folder, stack, .. } = &example;
    let keys = stack.keys_of_new_user("ann", &["ReadOnlyPolicyArn", "OperatorPolicyArn"]);
    let ann = |arguments: &[&str]| Ran::of(stack.command(arguments).envs(&keys).env("TOKEN", "sesame-1234"));
    let apply = |flags: &[&str]| ann(&[&["apply", folder.root(), "--env", "test"], flags].concat());
    folder.write("environments/test.toml", format!("stack = 'gridpost'\nbilling = '{}'", billing.url("")));
    folder.replace(BILLING, &billing.url(""), "${billing}");
    let without_auth = folder.read(BILLING);
    folder.set(
        BILLING,
        "interfaces/readings/auth",
        json!({ "type": "header", "name": "X-Token", "value": "env:TOKEN" }),
    );
    apply(&["--dry-run", "--exit-code"]).expect(1);
    apply(&["--message", "Go live"]).expect(0);
    apply(&["--dry-run", "--exit-code"]).expect(0);
    let first_points = folder.read(POINTS);

    folder.write(BILLING, without_auth);
    folder.write(POINTS, "871687120000099994\n");
    assert!(apply(&["--max-removals", "1"]).expect(2).stderr.contains("takes 2 datasources from enrx_org_004"));
    apply(&["--max-removals", "2", "--message", "Tidy up"]).expect(0);
    let changes = stack.json(&["config", "diff", "1", "2"]);
    let words = column(&changes, "what").join("\n");
    assert!(
        words.contains("2 datasources of enrx_org_004") && words.contains("receiver billing: interfaces.readings"),
        "{words}"
    );
    assert!(changes.iter().any(|it| it["diff"].as_str().is_some_and(|diff| diff.contains("\n+871687120000099994"))));
    assert!(stack.run(&["config", "diff", "1", "9"]).expect(2).stderr.contains("from 1 to 2"));

    let exported = Folder::empty();
    stack.run(&["config", "export", exported.root(), "--version", "1"]).expect(0);
    stack.run(&["config", "export", exported.root()]).expect(2);
    assert!(exported.read(POINTS) == first_points && exported.read(BILLING).contains("${billing}"));
    let kept = stack.objects(&stack.resources().data_bucket, "config/");
    assert!(!kept.values().any(|file| file.contains("PRIVATE KEY") || file.contains("sesame-1234")));

    // The secret that version 2 retired comes back with it, and no variable is needed.
    let rollback =
        |version: &str| Ran::of(stack.command(&["config", "rollback", version, "--rewrite-owners"]).envs(&keys));
    assert!(rollback("1").expect(0).stdout.contains("Published configuration 3."));
    stack.await_state(&stack.submit(&measurements("m", METER, 1), &[]), "delivered");
    assert_eq!(billing.calls()[0].header("x-token"), "sesame-1234");
    exported.write("certs/org4.key", folder.read("certs/org4.key"));
    ann(&["apply", exported.root(), "--env", "test", "--dry-run", "--exit-code"]).expect(0);

    let history = stack.json(&["config", "history"]);
    assert_eq!(column(&history, "message"), ["Go live", "Tidy up", "Rollback to version 1"]);
    assert!(
        history.iter().zip(1..).all(|(it, version)| it["version"] == version
            && text(it, "by").ends_with("user/ann")
            && it["at"].is_string())
    );
    let audited = |namespace| -> Value {
        let items = stack.json(&["audit", "--namespace", namespace]).into_iter().filter(|it| it["event"] == "applied");
        items.map(|mut item| item["config_version"].take()).collect()
    };
    eventually("the audit", || (audited("enrx_org_004") == json!([1, 2, 3])).then_some(()));
    stack.run(&["audit", "--namespace", "enrx_org_006", "--rebuild"]).expect(0);
    assert_eq!(audited("enrx_org_006"), json!([1]));
    let console = Console::of(stack);
    console
        .click(console.get("configuration").says("Version 3 deployed"), "Version 2")
        .says("Tidy up")
        .says("+871687120000099994");

    // It has the objections of any `apply`.
    exported.write(
        "receivers/new.json",
        json!({ "enabled": false, "interfaces": { "in": { "channel": "http", "url": billing.url("") } } }).to_string(),
    );
    exported.route("enrx_org_004", &[(super::MEASUREMENTS, "new/in")]);
    ann(&["apply", exported.root(), "--env", "test"]).expect(0);
    stack.await_state(&stack.submit(&measurements("n", METER, 1), &[]), "holding");
    assert!(rollback("3").expect(2).stderr.contains("1 unfinished message"));
}
