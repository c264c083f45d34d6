//! Gzipped objects, batched acknowledgements, records that are not stored, and a poll that hands mailboxes out.

use gridpost_pipeline::audit::date_of;
use gridpost_runtime::ports::{Clock, SystemClock};
use gridpost_support::documents::{METER, measurements};
use gridpost_support::process::{Ran, eventually, python};
use gridpost_support::server::RUNTIME;
use gridpost_tests::example::Example;
use serde_json::{Value, json};

#[test]
fn an_operator_gets_the_record_that_is_not_stored_and_the_acknowledgement_from_its_batch() {
    let example = Example::for_test("savings");
    let Example { hub, folder, stack, .. } = &example;
    folder.set("config_sets/allocation.json", "message_types/MeasurementSeriesNotification/store_record", json!(false));
    let warning =
        "billing/readings needs the record, so `MeasurementSeriesNotification` stores one for it all the same";
    let checked = stack.run(&["check", folder.root()]);
    assert!((checked.stdout + &checked.stderr).contains(warning));
    folder.route("enrx_org_004", &[("MeasurementSeriesNotification", "billing/documents")]);
    folder.add_mailboxes(11, true);
    stack.apply(folder);
    stack.aws(&["delete_mappings"]);

    // The sample hub lists it in every mailbox.
    hub.post("day", &measurements("day", METER, 96));
    let polls = stack.json(&["poll"]);
    assert_eq!(Vec::from_iter(polls.iter().map(|line| line["fetched"].clone())), [1; 12]);
    assert!(stack.calls().iter().any(|call| call.action == "lambda:InvokeFunction"));
    let ids = Vec::from_iter(stack.json(&["messages"]).iter().take(3).map(|it| it["message_id"].clone()));
    let processed_on = date_of(SystemClock.now());
    for (function, kind) in [("process", "message"), ("ack", "acknowledgement")] {
        let ring =
            |id| json!({ "body": json!({ kind: id }).to_string(), "attributes": { "ApproximateReceiveCount": "1" } });
        stack.invoke(function, &json!({ "Records": ids.iter().map(ring).collect::<Value>() })).unwrap();
    }

    let bucket = stack.resources().data_bucket;
    let id = ids[0].as_str().unwrap();
    assert!(stack.objects(&bucket, "records/").is_empty());
    let record: Value = serde_json::from_str(&stack.run(&["show", id, "--record"]).expect(0).stdout).unwrap();
    assert_eq!((record["readings"].as_array().unwrap().len(), &record["message_id"]), (192, &ids[0]));

    let shown = stack.run(&["show", id, "--acknowledgement"]).expect(0).stdout;
    assert_eq!(hub.acknowledgements().iter().filter(|sent| sent.text() == shown).count(), 1);
    // An acknowledgement whose lease reaches into the next day gets an object of its own.
    let spans_midnight = date_of(SystemClock.now() + jiff::SignedDuration::from_secs(30)) != processed_on;
    assert!(stack.objects(&bucket, "acknowledgements/").len() == 1 || spans_midnight);
    let event = include_str!("../../../events/audit.json").replace("e60ec831-9942-5c17-b423-556b3f28d612", id);
    stack.invoke("audit", &serde_json::from_str(&event).unwrap()).unwrap();
    stack.run(&["evidence", id, "--out", folder.path("proof").to_str().unwrap()]).expect(0);
    assert_eq!(folder.read("proof/acknowledgement.xml"), shown);
}

#[test]
fn a_message_is_stored_small_and_duckdb_reads_its_objects_as_they_are() {
    let example = Example::for_test("gzipped");
    let Example { hub, folder, stack, .. } = &example;
    stack.apply(folder);
    let document = measurements("day", METER, 96);
    hub.post("day", &document);
    stack.json(&["poll"]);
    let resources = stack.resources();
    eventually("the whole audit", || {
        let audit = String::from_iter(stack.objects(&resources.audit_bucket, "audit/").into_values());
        (audit.contains("\"delivered\"") && audit.contains("\"acknowledged\"")).then_some(())
    });

    let s3 = aws_sdk_s3::Client::new(&stack.sdk);
    let mut data_bytes = 0;
    for (bucket, prefixes) in [
        (&resources.data_bucket, &["payloads/", "records/", "acknowledgements/"][..]),
        (&resources.audit_bucket, &["audit/"]),
    ] {
        for key in prefixes.iter().flat_map(|prefix| stack.objects(bucket, prefix).into_keys()) {
            let object = RUNTIME.block_on(s3.get_object().bucket(bucket).key(&key).send()).unwrap();
            assert_eq!(object.content_encoding(), Some("gzip"), "{key}");
            let bytes = RUNTIME.block_on(object.body.collect()).unwrap().to_vec();
            data_bytes += if *bucket == resources.data_bucket { bytes.len() } else { 0 };
            let path = folder.path(&format!("copy/{key}"));
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, bytes).unwrap();
        }
    }
    assert!(data_bytes < document.len() / 4, "{data_bytes} of {}", document.len());

    let query = |sql: &str| {
        Ran::of(python("checks", "query_files.py").arg(sql).current_dir(folder.path("copy"))).expect(0).lines()
    };
    let readings = query("select namespace, len(readings) from 'records/*/*.json.gz'");
    assert_eq!(readings, [json!(["enrx_org_004", 192])]);
    let payload = stack.run(&["show", "day", "--payload"]).expect(0).stdout;
    let audited =
        "select sha256, size from read_json('audit/*/*/*.jsonl.gz', union_by_name = true) where event = 'received'";
    assert_eq!(query(audited), [json!([gridpost_domain::sha256_hex(payload.as_bytes()), payload.len()])]);
}
