//! Batched acknowledgements, records that are not stored, and a poll that hands mailboxes out.

use gridpost_pipeline::audit::date_of;
use gridpost_runtime::ports::{Clock, SystemClock};
use gridpost_support::documents::{METER, measurements};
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
