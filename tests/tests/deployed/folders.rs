//! Files from the emulator's S3 and from OpenSSH.

use std::ffi::OsStr;
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::sync::Mutex;

use gridpost_simulation::archives::{gzip_of, zip_of};
use gridpost_simulation::between;
use gridpost_support::documents::{METER, measurements};
use gridpost_support::process::eventually;
use gridpost_support::proxy;
use gridpost_support::server::{Request, Server};
use gridpost_support::sshd::Sshd;
use gridpost_tests::console::Console;
use gridpost_tests::example::Example;
use gridpost_tests::stack::{LocalStack, put_object};
use serde_json::{Value, json};

use super::{column, text, with};

const BUCKET: &str = "partner-drop";

/// All of these are ordered, in one queue.
fn document(series: &str) -> String {
    measurements(series, METER, 4)
}

#[track_caller]
fn assert_delivered(Example { billing, .. }: &Example, expected: &[&str]) {
    // The calls of `doctor` have none.
    let series_in = |call: &Request| Some(between(&call.text(), "\"series\":\"", "\"")?.to_owned());
    let delivered = || Vec::from_iter(billing.calls().iter().filter_map(series_in));
    eventually("the deliveries", || (delivered().len() >= expected.len()).then_some(()));
    assert_eq!(delivered(), expected);
}

#[track_caller]
fn poll(stack: &LocalStack, status: i32) -> Value {
    let lines = stack.run(&["poll", "--json"]).expect(status).lines();
    lines.into_iter().find(|line| line["connection_id"] == "drop").unwrap()
}

fn attention(stack: &LocalStack) -> String {
    stack.run(&["status", "--json"]).lines()[0]["attention"].to_string()
}

fn doctors_line(stack: &LocalStack) -> Value {
    stack.run(&["doctor", "--json"]).lines().into_iter().find(|line| line["test"] == "folder").unwrap()
}

/// Runs `replace` once, when `poll` has read a file and is about to admit it.
fn between_reading_and_removing(stack: &LocalStack, replace: impl FnOnce() + Send + 'static) -> Server {
    let replace = Mutex::new(Some(replace));
    let ledger = proxy::start(&stack.environment["AWS_ENDPOINT_URL"], move |request, pass_on| {
        if request.header("x-amz-target").ends_with("TransactWriteItems")
            && request.text().contains("file#")
            && let Some(replace) = replace.lock().unwrap().take()
        {
            replace();
        }
        pass_on()
    });
    stack.set_variable("poll", "AWS_ENDPOINT_URL_DYNAMODB", &ledger.url);
    ledger
}

fn poll_server(Example { folder, stack, .. }: &Example, sshd: &Sshd, after: Value, settings: Value) {
    stack.put_secret("sftp-key", &sshd.folder.read("client"));
    folder.add_polled("drop", with(sshd.connection("sftp-key", after), settings));
    stack.apply(folder);
}

fn sorted(mut names: Vec<String>) -> Vec<String> {
    names.sort();
    names
}

#[test]
fn a_buckets_files_arrive_in_the_order_of_their_names_from_every_page_of_its_listing() {
    let example = Example::for_test("bucket");
    let Example { folder, stack, .. } = &example;
    let settings = json!({ "prefix": "in/", "pattern": "*.{xml,zip,gz}", "after": { "move_to": "in/done/" } });
    folder.add_polled("drop", with(json!({ "protocol": "s3", "bucket": BUCKET }), settings));
    let plan = stack.run(&["apply", "--dry-run", folder.root()]).expect(0).stdout;
    for grant in ["GetObject on arn:aws:s3:::partner-drop/in/*", "PutObject on arn:aws:s3:::partner-drop/in/done/*"] {
        assert!(plan.contains(&format!("poll: s3:{grant}")), "{plan}");
    }
    stack.apply(folder);
    assert!(text(&doctors_line(stack), "detail").contains("NoSuchBucket"));
    assert!(poll(stack, 1)["errors"].to_string().contains("NoSuchBucket"));

    stack.create_bucket(BUCKET);
    let names = ["1 één + 50%.XML", "2/a&b?.zip", "9.xml.gz"];
    let zip = zip_of([("b.xml", document("third")), ("a.xml", document("second"))]);
    for (name, bytes) in names.iter().zip([document("first").into(), zip, gzip_of(document("fourth"))]) {
        stack.put_object(BUCKET, &format!("in/{name}"), bytes);
    }
    stack.put_object(BUCKET, "invoices/1.xml", document("another's"));
    (0..1000).for_each(|number| stack.put_object(BUCKET, &format!("in/5-{number}.txt"), ""));
    assert!(text(&doctors_line(stack), "detail").contains("s3://partner-drop/in/ lists 3 files"));

    assert_eq!(poll(stack, 0)["fetched"], 3);
    assert_delivered(&example, &["first", "second", "third", "fourth"]);
    let moved = Vec::from_iter(stack.objects(BUCKET, "in/done/").into_keys());
    assert_eq!(moved, names.map(|name| format!("in/done/{name}")));
    assert_eq!(poll(stack, 0)["listed"], 0);
    let first = stack.await_state(names[0], "delivered");
    assert_eq!([&first["hub_message_id"], &first["ack"]], [&json!(names[0]), &Value::Null]);
    assert_eq!(column(stack.show(names[1])["files"].as_array().unwrap(), "name_in_archive"), ["a.xml", "b.xml"]);
    let console = Console::of(stack);
    console.get("hubs").says("the folder s3://partner-drop/in/").says("moves each file to in/done/");
    assert_eq!(attention(stack), "[]");

    folder.set("connections/drop.json", "bucket", json!(stack.resources().data_bucket));
    assert!(stack.run(&["apply", folder.root()]).expect(2).stderr.contains("own buckets"));
}

#[test]
fn an_object_that_is_replaced_after_it_was_read_stays_for_the_next_poll() {
    let example = Example::for_test("bucket-replaced");
    let Example { folder, stack, .. } = &example;
    stack.create_bucket(BUCKET);
    folder.add_polled("drop", json!({ "protocol": "s3", "bucket": BUCKET, "prefix": "in/", "after": "delete" }));
    for (after, [old, new]) in [(json!("delete"), ["1", "2"]), (json!({ "move_to": "done/" }), ["3", "4"])] {
        folder.set("connections/drop.json", "after", after);
        stack.apply(folder);
        stack.put_object(BUCKET, "in/day.xml", document(old));
        let sdk = stack.sdk.clone();
        let replace = move || put_object(&sdk, BUCKET, "in/day.xml", document(new).into());
        let _ledger = between_reading_and_removing(stack, replace);
        poll(stack, 0);
        assert_eq!(Vec::from_iter(stack.objects(BUCKET, "").into_values()), [document(new)]);
        poll(stack, 0);
        assert!(stack.objects(BUCKET, "in/").is_empty());
    }
    assert_delivered(&example, &["1", "2", "3", "4"]);
}

#[test]
fn a_bucket_that_may_only_be_read_gives_each_file_once() {
    let example = Example::for_test("bucket-read-only");
    let Example { folder, stack, .. } = &example;
    let role = json!({ "role_arn": stack.aws(&["partner"])["role_arn"], "external_id": "agreed" });
    stack.aws(&["partner_offers", "1.xml", &document("only")]);
    folder.add_polled("drop", with(json!({ "protocol": "s3", "bucket": "partner", "after": "delete" }), role));
    stack.apply(folder);
    for fetched in [1, 0] {
        let line = poll(stack, 1);
        assert!(line["fetched"] == fetched && line["errors"].to_string().contains("cannot be removed"), "{line}");
    }
    assert!(attention(stack).contains("The folder of drop fills up"));

    folder.set("connections/drop.json", "after", json!("keep"));
    stack.apply(folder);
    assert_eq!(poll(stack, 0)["skipped"], 1);
    assert_delivered(&example, &["only"]);
    assert_eq!(attention(stack), "[]");
}

#[test]
fn a_half_written_file_keeps_its_turn_until_it_is_whole() {
    let example = Example::for_test("sftp-half");
    let Example { stack, .. } = &example;
    let sshd = Sshd::start();
    poll_server(&example, &sshd, json!({ "move_to": sshd.folder.path("done") }), json!({ "pattern": "*.{xml,zip}*" }));
    // OpenSSH lists a hundred names at a time.
    (0..300).for_each(|number| drop(sshd.folder.write(&format!("inbox/{number}.txt"), "")));
    let wholes = [("1 één.xml", document("first").into_bytes()), ("2.zip", zip_of([("a", document("second"))]))];
    for (name, bytes) in &wholes {
        sshd.folder.write(&format!("inbox/{name}"), &bytes[..300]);
    }
    sshd.folder.write("inbox/3.xml", document("third"));
    sshd.folder.write("inbox/4.xml.filepart", document("not yet"));
    let line = poll(stack, 0);
    assert_eq!([&line["fetched"], &line["pending"]], [1, 2]);
    assert_eq!(stack.await_state(wholes[0].0, "waiting")["code"], "file_not_ready");
    assert_eq!(stack.show("3.xml")["state"], "holding");
    Console::of(stack).get("hubs").says("1 één.xml").says("it may be half written");

    for (name, bytes) in &wholes {
        let mut file = std::fs::File::options().append(true).open(sshd.folder.path(&format!("inbox/{name}"))).unwrap();
        file.write_all(&bytes[300..]).unwrap();
    }
    assert_eq!(poll(stack, 0)["fetched"], 2);
    assert_delivered(&example, &["first", "second", "third"]);
    assert_eq!(sorted(sshd.files_in("done")), ["1 één.xml", "2.zip", "3.xml"]);
    assert_eq!((sshd.files_in("inbox").len(), attention(stack)), (301, "[]".to_owned()));
}

#[test]
fn a_file_that_is_replaced_after_it_was_read_stays_with_its_marker() {
    let example = Example::for_test("sftp-replaced");
    let Example { stack, .. } = &example;
    let sshd = Sshd::start();
    poll_server(&example, &sshd, json!("delete"), json!({ "done_suffix": ".done" }));
    let path = sshd.folder.write("inbox/day.xml", document("old"));
    assert_eq!(poll(stack, 0)["fetched"], 0);

    sshd.folder.write("inbox/day.xml.done", "");
    // It has the same size, so only its time tells.
    let _ledger = between_reading_and_removing(stack, move || std::fs::write(path, document("new")).unwrap());
    poll(stack, 0);
    assert_eq!(sorted(sshd.files_in("inbox")), ["day.xml", "day.xml.done"]);
    poll(stack, 0);
    assert_delivered(&example, &["old", "new"]);
    assert!(sshd.files_in("inbox").is_empty());

    // What a poll leaves that dies between its renaming and its deleting.
    sshd.folder.write("inbox/.gridpost-taking.day.xml", document("new"));
    sshd.folder.write("inbox/day.xml", document("newest"));
    sshd.folder.write("inbox/day.xml.done", "");
    assert_eq!(poll(stack, 0)["fetched"], 1);
    assert_delivered(&example, &["old", "new", "newest"]);
    assert!(sshd.files_in("inbox").is_empty());
}

#[test]
fn a_server_that_may_only_be_read_gives_each_file_once_or_names_it() {
    let example = Example::for_test("sftp-read-only");
    let Example { folder, stack, .. } = &example;
    let sshd = Sshd::openssh("", "-R");
    poll_server(&example, &sshd, json!("delete"), json!({}));
    sshd.folder.write("inbox/1.xml", document("first"));
    for fetched in [1, 0] {
        let line = poll(stack, 1);
        assert!(line["fetched"] == fetched && line["errors"].to_string().contains("cannot be removed"), "{line}");
    }
    assert!(attention(stack).contains("The folder of drop fills up"));
    Console::of(stack).get("hubs").says("1.xml is taken, and cannot be removed");

    folder.set("connections/drop.json", "after", json!("keep"));
    stack.apply(folder);
    let in_latin_1 = sshd.folder.path("inbox").join(OsStr::from_bytes(b"2 caf\xe9.xml"));
    std::fs::write(&in_latin_1, document("second")).unwrap();
    sshd.folder.write("inbox/3.xml", document("third"));
    poll(stack, 1);
    eventually("the file to need attention", || attention(stack).contains("not in UTF-8").then_some(()));
    assert_delivered(&example, &["first"]);
    std::fs::rename(in_latin_1, sshd.folder.path("inbox/2 café.xml")).unwrap();
    poll(stack, 0);
    assert_delivered(&example, &["first", "second", "third"]);

    folder.set("connections/drop.json", "host_key", json!(sshd.folder.read("client.pub")));
    stack.apply(folder);
    assert!(text(&doctors_line(stack), "detail").contains("not the pinned one"));
}
