use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use aws_sdk_sqs::types::Message;
use gridpost_simulation::between;
use gridpost_support::documents::{METER, measurements, notice};
use gridpost_support::hub::fault;
use gridpost_support::process::eventually;
use gridpost_support::server::{RUNTIME, Response};
use gridpost_support::sshd::Sshd;
use gridpost_support::{proxy, xmlsec};
use gridpost_tests::example::{ARCHIVE_BUCKET, Example};
use gridpost_tests::stack::LocalStack;
use serde_json::{Value, json};

use super::{MEASUREMENTS, column, route_to, text, with};

fn create_queue(stack: &LocalStack, name: &str) -> String {
    let request = aws_sdk_sqs::Client::new(&stack.sdk).create_queue().queue_name(name);
    let request = if name.ends_with(".fifo") { request.attributes("FifoQueue".into(), "true") } else { request };
    RUNTIME.block_on(request.send()).unwrap().queue_url.unwrap()
}

fn receive(stack: &LocalStack, url: &str) -> Vec<Message> {
    let request = aws_sdk_sqs::Client::new(&stack.sdk).receive_message().queue_url(url).max_number_of_messages(10);
    RUNTIME.block_on(request.message_attribute_names("All").send()).unwrap().messages.unwrap_or_default()
}

fn attribute<'a>(messages: &'a [Message], name: &str) -> Vec<&'a str> {
    messages.iter().map(|message| message.message_attributes().unwrap()[name].string_value().unwrap()).collect()
}

#[test]
fn after_a_crash_between_sending_and_recording_each_channel_has_one_copy_or_the_same_key_again() {
    let example = Example::for_test("crash");
    let sshd = Sshd::start();
    let Example { billing, folder, stack, .. } = &example;
    let [standard, fifo] = ["inbox", "inbox.fifo"].map(|name| create_queue(stack, name));
    stack.put_secret("sftp-key", &sshd.folder.read("client"));
    let receivers = [
        ("http", json!({ "channel": "http", "url": billing.url("/http") })),
        ("soap", json!({ "channel": "soap", "url": billing.url("/soap") })),
        ("s3", json!({ "channel": "s3", "bucket": ARCHIVE_BUCKET, "file_name": "{{ fields.kind }}.xml" })),
        ("sftp", with(sshd.interface("sftp-key"), json!({ "file_name": "{{ datasource }}/{{ fields.kind }}.xml" }))),
        ("standard", json!({ "channel": "sqs", "queue_url": standard })),
        ("fifo", json!({ "channel": "sqs", "queue_url": fifo })),
    ];
    route_to(&example, "MeterNotice", &receivers);
    stack.apply(folder);
    billing.answer_with(|_| Response::new(202, ""));

    // Until the crash, no write that records a delivery reaches the ledger.
    let withheld = Arc::new(Mutex::new(Some(BTreeSet::new())));
    let noted = withheld.clone();
    let ledger = proxy::start(&stack.environment["AWS_ENDPOINT_URL"], move |request, pass_on| {
        if request.text().contains("finished#")
            && let Some(ids) = noted.lock().unwrap().as_mut()
        {
            ids.insert(between(&request.text(), "message#", "\"").unwrap().to_owned());
            return Response::new(500, "").after(Duration::from_secs(600));
        }
        pass_on()
    });
    stack.set_variable("deliver", "AWS_ENDPOINT_URL_DYNAMODB", &ledger.url);
    let document = notice("n", "text");
    let id = stack.submit(&notice("n", "text"), &[]);
    eventually("every channel to send", || (withheld.lock().unwrap().as_ref()?.len() == receivers.len()).then_some(()));
    stack.kill_functions(&stack.function_processes());
    withheld.lock().unwrap().take();

    let branches = eventually("the repeats", || {
        stack.sweep();
        let branches: Vec<Value> = serde_json::from_value(stack.show(&id)["branches"].take()).unwrap();
        branches.iter().all(|branch| branch["state"] == "delivered").then_some(branches)
    });
    assert!(branches.iter().all(|branch| branch["attempts"].as_u64() >= Some(2)), "{branches:?}");
    let keys_at = |path: &str| -> Vec<String> {
        billing
            .calls()
            .iter()
            .filter(|call| call.path == path)
            .map(|call| call.header("idempotency-key").into())
            .collect()
    };
    let twice = |index: usize| {
        vec![text(&branches[index], "message_id"); branches[index]["attempts"].as_u64().unwrap() as usize]
    };
    assert_eq!([keys_at("/http"), keys_at("/soap")], [twice(0), twice(1)]);
    assert_eq!(stack.objects(ARCHIVE_BUCKET, ""), [("exchange.xml".to_owned(), document.trim_end().to_owned())].into());
    assert_eq!(sshd.files_in(&format!("inbox/{METER}")), ["exchange.xml"]);
    assert_eq!(sshd.folder.read(&format!("inbox/{METER}/exchange.xml")), document.trim_end());
    assert_eq!(attribute(&receive(stack, &standard), "Idempotency-Key"), twice(4));
    assert_eq!(attribute(&receive(stack, &fifo), "Idempotency-Key"), twice(5)[..1]);

    // Another message that gets the same name must not pass for delivered, even if it has the same bytes.
    for (other, count) in [(notice("other", "text"), 14), (document, 21)] {
        let id = stack.submit(&other, &["--id", &count.to_string()]);
        stack.settle(count);
        assert_eq!(column(stack.show(&id)["branches"].as_array().unwrap(), "state")[2..4], ["failed"; 2]);
    }
}

#[test]
fn queues_keep_order_and_take_large_bodies_by_reference_and_a_role_reaches_another_account() {
    let example = Example::for_test("aws-channels");
    let Example { folder, stack, .. } = &example;
    let fifo = create_queue(stack, "inbox.fifo");
    let partner = stack.aws(&["partner"]);
    let role = json!({ "role_arn": partner["role_arn"], "external_id": "agreed", "format": "csv" });
    let receivers = [
        (
            "fifo",
            json!({ "channel": "sqs", "queue_url": fifo, "large_bodies": { "bucket": ARCHIVE_BUCKET, "prefix": "large/" } }),
        ),
        ("their-bucket", with(json!({ "channel": "s3", "bucket": "partner" }), role.clone())),
        ("their-queue", with(json!({ "channel": "sqs", "queue_url": partner["queue_url"] }), role)),
    ];
    route_to(&example, MEASUREMENTS, &receivers);
    let grants: Vec<String> = stack
        .apply(folder)
        .lines()
        .filter_map(|line| Some(line.split_once("deliver, process, ingest: ")?.1.to_owned()))
        .collect();
    let expected = [
        "s3:PutObject on arn:aws:s3:::example-archive/large/*",
        "s3:PutObject on arn:aws:s3:::example-archive/mmc/*",
        "sqs:GetQueueUrl on arn:aws:sqs:eu-west-1:000000000000:inbox.fifo",
        "sqs:SendMessage on arn:aws:sqs:eu-west-1:000000000000:inbox.fifo",
        "sts:AssumeRole on arn:aws:iam::111111111111:role/inbox",
    ];
    assert_eq!(grants, expected);

    let documents = [1, 2000, 2].map(|points| measurements("m", METER, points));
    documents.iter().for_each(|document| drop(stack.submit(document, &["--queue-name", "één queue"])));
    eventually("every branch", || (stack.json(&["messages", "--state", "delivered"]).len() == 9).then_some(()));
    let messages = receive(stack, &fifo);
    assert_eq!(attribute(&messages, "Gridpost-Sequence"), ["1", "2", "3"]);
    assert_eq!(attribute(&messages, "Gridpost-Body"), ["inline", "s3", "inline"]);
    let reference: Value = serde_json::from_str(messages[1].body().unwrap()).unwrap();
    assert_eq!(stack.objects(ARCHIVE_BUCKET, "large/")[text(&reference, "key")], documents[1].trim_end());
    let theirs = stack.aws(&["partner_holds", text(&partner, "queue_url")]);
    assert!(
        theirs["keys"].as_array().unwrap().len() == 3 && theirs["bodies"][0].to_string().contains("series,datasource"),
        "{theirs}"
    );

    folder.set("receivers/archive.json", "interfaces/raw/bucket", json!(stack.resources().audit_bucket));
    assert!(stack.run(&["apply", folder.root()]).expect(2).stderr.contains("own buckets"));
}

#[test]
fn a_fault_a_redirect_a_wrong_host_key_and_a_failing_template_each_fail_only_their_own_delivery() {
    let example = Example::for_test("refusals");
    let sshd = Sshd::start();
    let Example { authority, billing, folder, stack, .. } = &example;
    let signer = authority.issue_rsa("signer");
    folder.write("certs/signer.pem", signer.bundle());
    folder.write("templates/broken.txt", "first\n{{ fields.missing }}");
    stack.put_secret("sftp-key", &sshd.folder.read("client"));
    let at = |channel: &str, path: &str| json!({ "channel": channel, "url": billing.url(path) });
    let receivers = [
        ("fault", at("soap", "/fault")),
        ("redirect", at("http", "/redirect")),
        ("impostor", with(sshd.interface("sftp-key"), json!({ "host_key": sshd.folder.read("client.pub") }))),
        (
            "template",
            with(at("http", "/template"), json!({ "format": "template", "template": "templates/broken.txt" })),
        ),
        (
            "signed",
            with(at("soap", "/signed"), json!({ "action": "urn:take", "signing_cert_path": "certs/signer.pem" })),
        ),
        ("talkative", at("http", "/talkative")),
    ];
    route_to(&example, "MeterNotice", &receivers);
    folder.set("receivers/fault.json", "retry/max_attempts", json!(2));
    stack.apply(folder);
    billing.answer_with(|request| match request.path.as_str() {
        "/fault" => fault(200, "no thanks"),
        "/redirect" => Response::new(307, "").with("location", "/elsewhere"),
        "/talkative" => Response::new(200, vec![b'x'; 50 << 20]),
        _ => Response::new(202, ""),
    });
    stack.submit(&notice("n", "text"), &[]);

    let branches = stack.settle(7).split_off(1);
    assert_eq!(column(&branches, "state"), [&["failed"; 4][..], &["delivered"; 2]].concat());
    for (branch, cause) in branches.iter().zip(["no thanks", "HTTP 307", "not the pinned one", "broken.txt, line 2"]) {
        assert!(text(branch, "detail").contains(cause), "{branch}");
    }
    let calls = billing.calls();
    let signed = calls.iter().find(|call| call.path == "/signed").unwrap();
    assert!(xmlsec::verifies(&signed.text(), &signer) && signed.header("soapaction") == "\"urn:take\"");
    assert!(calls.len() == 5 && sshd.files_in("inbox").is_empty());
}
