//! The AWS clients against answers that the emulator never gives.

#![expect(clippy::unwrap_used, reason = "a test's helpers may panic")]

use std::io::{Read, Write};
use std::net::TcpListener;
use std::time::Duration;

use aws_config::{Region, SdkConfig};
use aws_sdk_s3::config::Credentials;
use gridpost_aws::{Bucket, Queues, Resources, SecretStore, Table};
use gridpost_config::SecretRef;
use gridpost_ledger::{Expect, Key, Queue, Ring, Ringing, StorageError};
use gridpost_runtime::ports::{Blob, Blobs, Doorbell, Ledger, Query, Secrets};
use gridpost_support::server::{RUNTIME, Response, Server};
use serde_json::{Value, json};

/// Dummy keys and a loopback address, so that nothing is looked up anywhere else.
fn sdk_for(endpoint: &str) -> SdkConfig {
    let loader = gridpost_aws::sdk_config().endpoint_url(endpoint).region(Region::new("eu-west-1"));
    RUNTIME.block_on(loader.credentials_provider(Credentials::new("test", "test", None, None, "tests")).load())
}

enum Then {
    Close,
    Stall,
}

fn reply(status: u16, body: impl ToString) -> (String, Then) {
    let body = body.to_string();
    (format!("HTTP/1.1 {status} -\r\nconnection: close\r\ncontent-length: {}\r\n\r\n{body}", body.len()), Then::Close)
}

/// Sends these bytes, one entry for each connection. Later connections get no answer.
fn serving(script: Vec<(String, Then)>) -> SdkConfig {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let sdk = sdk_for(&format!("http://{}", listener.local_addr().unwrap()));
    std::thread::spawn(move || {
        let mut script = script.into_iter();
        let mut stalled = Vec::new();
        for mut stream in listener.incoming().map(Result::unwrap) {
            assert_ne!(stream.read(&mut [0; 65536]).unwrap(), 0);
            stream.set_read_timeout(Some(Duration::from_millis(100))).unwrap();
            let _rest_of_request = stream.read_to_end(&mut Vec::new());
            let (bytes, then) = script.next().unwrap_or((String::new(), Then::Stall));
            stream.write_all(bytes.as_bytes()).unwrap();
            stalled.extend(matches!(then, Then::Stall).then_some(stream));
        }
    });
    sdk
}

fn bucket(script: Vec<(String, Then)>) -> Bucket {
    Bucket::new(aws_sdk_s3::Client::new(&serving(script)), "data").with_body_timeout(Duration::from_secs(1))
}

fn table(script: Vec<(String, Then)>) -> Table {
    Table::new(aws_sdk_dynamodb::Client::new(&serving(script)), "ledger")
}

fn item(name: &str) -> Value {
    json!({ "pk": { "S": name }, "sk": { "S": "-" }, "revision": { "S": "1" }, "format": { "N": "1" }, "body": { "S": "{}" } })
}

#[test]
fn half_an_object_or_silence_is_an_error_and_never_an_object() {
    let half = |then| vec![("HTTP/1.1 200 OK\r\ncontent-length: 9\r\n\r\n<a/>".to_owned(), then)];
    let buckets = [half(Then::Close), half(Then::Stall), Vec::new()].map(bucket);
    for outcome in RUNTIME.block_on(futures::future::join_all(buckets.iter().map(|bucket| bucket.get("key")))) {
        assert!(matches!(outcome, Err(StorageError::Unavailable { .. })));
    }
}

#[test]
fn a_body_that_keeps_coming_may_take_longer_than_one_that_stands_still() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let sdk = sdk_for(&format!("http://{}", listener.local_addr().unwrap()));
    std::thread::spawn(move || {
        let mut stream = listener.accept().unwrap().0;
        assert_ne!(stream.read(&mut [0; 65536]).unwrap(), 0);
        stream.write_all(b"HTTP/1.1 200 OK\r\ncontent-length: 40\r\n\r\n").unwrap();
        for _ in 0..40 {
            std::thread::sleep(Duration::from_millis(100));
            stream.write_all(b"x").unwrap();
        }
    });
    let bucket = Bucket::new(aws_sdk_s3::Client::new(&sdk), "data").with_body_timeout(Duration::from_secs(3));
    assert_eq!(RUNTIME.block_on(bucket.get("key")).unwrap().unwrap().bytes.len(), 40);
}

#[test]
fn a_large_upload_has_more_time_than_other_calls() {
    let s3 = Server::start(None, |_| Response::new(200, "").after(Duration::from_secs(2)));
    let hasty = aws_config::timeout::TimeoutConfig::builder().operation_timeout(Duration::from_secs(1)).build();
    let sdk = sdk_for(&s3.url).into_builder().timeout_config(hasty).build();
    let bucket = Bucket::new(aws_sdk_s3::Client::new(&sdk), "data");
    let outcomes =
        [1, 4_000_000].map(|size| RUNTIME.block_on(bucket.create("key", Blob::new("x".repeat(size), "text/plain"))));
    assert_eq!(outcomes.map(|outcome| outcome.is_ok()), [false, true]);
}

#[test]
fn a_put_whose_reply_was_dropped_succeeds_on_412() {
    let bucket = bucket(vec![(String::new(), Then::Close), reply(409, ""), reply(412, "")]);
    assert!(!RUNTIME.block_on(bucket.create("key", Blob::new("<a/>", "text/xml"))).unwrap());
}

#[test]
fn a_put_signs_its_checksum_in_place_of_its_body() {
    let (sender, requests) = std::sync::mpsc::channel();
    let s3 = Server::start(None, move |request| {
        sender.send(request).unwrap();
        Response::new(200, "")
    });
    let bucket = Bucket::new(aws_sdk_s3::Client::new(&sdk_for(&s3.url)), "data");
    assert!(RUNTIME.block_on(bucket.create("key", Blob::new("123456789", "text/plain"))).unwrap());
    let put = requests.recv().unwrap();
    // CRC-32's check value, 0xCBF43926.
    assert_eq!(put.header("x-amz-checksum-crc32"), "y/Q5Jg==");
    assert!(put.header("authorization").contains(";x-amz-checksum-crc32;"));
    assert_eq!(put.header("x-amz-content-sha256"), "UNSIGNED-PAYLOAD");
}

#[test]
fn an_entry_that_sqs_rejects_inside_a_200_is_a_failed_ring() {
    let sdk = serving(vec![reply(
        200,
        json!({ "Successful": [], "Failed": [{ "Id": "1", "SenderFault": false, "Code": "InternalError" }] }),
    )]);
    let resources = Resources {
        stack: "gridpost".into(),
        table: String::new(),
        data_bucket: String::new(),
        audit_bucket: String::new(),
        inbound_queue_url: format!("{}/0/inbound.fifo", sdk.endpoint_url().unwrap()),
        retention: Duration::ZERO,
        payload_retention: None,
    };
    let ringing = Ringing { queue: Queue::Inbound, ring: Ring::Lane("a".into()), attributes: Vec::new(), track: None };
    let error = RUNTIME.block_on(Queues::new(aws_sdk_sqs::Client::new(&sdk), resources).ring(&[ringing])).unwrap_err();
    assert!(gridpost_domain::cause_chain(&error).contains("InternalError"));
}

#[test]
fn unprocessed_keys_and_an_empty_page_mean_ask_again() {
    let rest = json!({ "ledger": { "Keys": [{ "pk": { "S": "a" }, "sk": { "S": "-" } }] } });
    let first = reply(200, json!({ "Responses": { "ledger": [item("b")] }, "UnprocessedKeys": rest }));
    let ledger =
        table(vec![first, reply(200, json!({ "Responses": { "ledger": [item("a")] }, "UnprocessedKeys": {} }))]);
    let found = RUNTIME.block_on(ledger.get(&["a", "b", "c"].map(|name| Key::single(name.into())))).unwrap();
    assert_eq!(found.iter().map(Option::is_some).collect::<Vec<_>>(), [true, true, false]);

    let empty = reply(200, json!({ "Items": [], "LastEvaluatedKey": { "pk": { "S": "a" } } }));
    let ledger = table(vec![empty, reply(200, json!({ "Items": [item("a")] }))]);
    assert_eq!(RUNTIME.block_on(ledger.query(&Query::first("a".into(), 5))).unwrap().len(), 1);
}

#[test]
fn a_cancelled_transaction_is_a_conflict_or_throttled_only_if_it_says_so() {
    let cases = [
        ("ConditionalCheckFailed", (true, false)),
        ("TransactionConflict", (true, false)),
        ("ThrottlingError", (false, true)),
        ("ProvisionedThroughputExceeded", (false, true)),
        ("ValidationError", (false, false)),
    ];
    for (code, expected) in cases {
        let error = json!({ "__type": "TransactionCanceledException", "CancellationReasons": [{ "Code": "None" }, { "Code": code }] });
        let writes = ["a", "b"].map(|name| gridpost_ledger::Write::Delete(Key::single(name.into()), Expect::Absent));
        let error = RUNTIME.block_on(table(vec![reply(400, error)]).commit(writes.to_vec())).unwrap_err();
        assert_eq!((matches!(error, StorageError::Conflict), error.is_throttled()), expected, "{code}");
    }
}

#[test]
fn a_secret_is_asked_for_in_the_region_of_its_arn() {
    let aws = Server::start(None, |request| {
        Response::new(200, json!({ "SecretString": request.header("authorization") }).to_string())
    });
    let secrets = SecretStore::new(&sdk_for(&aws.url), "gridpost");
    for (name, scope) in [("plain", "/eu-west-1/"), ("arn:aws:secretsmanager:eu-north-1:1:secret:a", "/eu-north-1/")] {
        let signature = RUNTIME.block_on(secrets.read(&SecretRef::External(name.into()))).unwrap();
        assert!(String::from_utf8_lossy(&signature).contains(scope), "{signature:?}");
    }
}
