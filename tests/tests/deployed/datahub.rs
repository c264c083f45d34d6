//! The starter of `init --hub datahub`, against the sample DataHub.

use std::time::Duration;

use gridpost_simulation::between;
use gridpost_support::datahub::{CLIENT_SECRET, RESULT, SampleDatahub, market_document, refusal_of_metered_data};
use gridpost_support::folder::Folder;
use gridpost_support::process::{Ran, eventually};
use gridpost_support::receiver::SampleReceiver;
use gridpost_support::server::Response;
use gridpost_tests::stack::LocalStack;
use serde_json::json;

use super::{column, text};

const CONNECTION: &str = "connections/datahub.json";

const GLN: &str = "5790000000005";

fn request(id: &str, area: &str) -> String {
    let root = "RequestAggregatedMeasureData_MarketDocument";
    format!(
        "<{root} xmlns='urn:ediel.org:measure:requestaggregatedmeasuredata:0:1'><mRID>{id}</mRID>\
         <sender_MarketParticipant.mRID>{GLN}</sender_MarketParticipant.mRID>\
         <Series><mRID>of-{id}</mRID><meteringGridArea_Domain.mRID>{area}</meteringGridArea_Domain.mRID></Series></{root}>"
    )
}

#[test]
fn nothing_is_dequeued_that_is_not_stored_and_a_document_is_sent_once() {
    let hub = SampleDatahub::start();
    let billing = SampleReceiver::start(None);
    let folder = Folder::empty();
    let stack = &LocalStack::for_test("datahub");
    assert!(
        stack
            .run(&["init", "--hub", "datahub", folder.root()])
            .expect(0)
            .stdout
            .contains("Energinet-DataHub/opengeh-edi")
    );
    for file in [CONNECTION, "receivers/datahub.json", "receivers/billing.json"] {
        let text = folder.read(file).replace("https://b2b.datahub3.dk", hub.url());
        folder.write(
            file,
            text.replace("https://billing.example", &billing.url(""))
                .replace("\"enabled\": false", "\"enabled\": true"),
        );
    }
    folder.set(CONNECTION, "auth/token_url", json!(format!("{}/token", hub.url())));
    folder.set(CONNECTION, "auth/client_secret", json!("env:DATAHUB_SECRET"));
    folder.set("receivers/datahub.json", "retry", json!({ "first_delay": "1s" }));
    folder.set("receivers/datahub.json", "interfaces/requests/timeout", json!("3s"));
    // DataHub takes none, whatever the type says.
    folder.set(
        "config_sets/ediel.json",
        "message_types/NotifyValidatedMeasureData/acknowledgement",
        json!({ "format": "iec62325" }),
    );
    Ran::of(stack.command(&["apply", folder.root()]).env("DATAHUB_SECRET", CLIENT_SECRET)).expect(0);

    let readings =
        |name: &str| folder.read("sample.xml").replace(">sample<", &format!(">{name}<")).replace("series-1", name);
    let bodies = [
        ("m1", readings("first")),
        ("m2", "{\"json\": 1}".to_owned()),
        ("m3", "<Other/>".to_owned()),
        ("m4", readings("second")),
    ];
    bodies.iter().for_each(|(id, body)| hub.post("measuredata", id, body));
    assert!(stack.run(&["doctor"]).stdout.contains("it lists 1 message"));
    hub.state().is_down = true;
    assert!(stack.run(&["poll"]).expect(1).stdout.contains("the peek failed: HTTP 503"));
    assert!(hub.state().dequeued.is_empty() && stack.json(&["messages"]).is_empty());

    // Its token has been withdrawn, and the first dequeue is done and reported as failed.
    let mut state = hub.state();
    state.is_down = false;
    state.first_valid_token = state.tokens_given + 1;
    let mut spoiled = [Response::new(500, "")].into_iter();
    state.script =
        Some(Box::new(
            move |request, response| {
                if request.method == "DELETE" { spoiled.next().unwrap_or(response) } else { response }
            },
        ));
    drop(state);
    stack.run(&["poll"]).expect(1);
    stack.run(&["poll"]).expect(0);
    let messages = stack.settle(bodies.len());
    assert_eq!(column(&messages, "state"), ["delivered", "rejected", "failed", "delivered"]);
    assert_eq!((hub.state().dequeued.join(" "), column(&messages, "ack")), ("m1 m2 m3 m4".to_owned(), vec!["-"; 4]));
    bodies.iter().for_each(|(id, body)| assert_eq!(stack.run(&["show", id, "--payload"]).stdout, *body));
    let mut calls = billing.calls();
    calls.retain(|call| call.method == "POST");
    let series =
        Vec::from_iter(calls.iter().map(|call| between(&call.text(), "\"series\":\"", "\"").unwrap().to_owned()));
    assert_eq!(series, ["first", "second"]);

    assert!(stack.run(&["status"]).expect(0).stdout.contains("1 rejected message whose sender was not told"));
    assert!(stack.log_of("sweep", &json!({})).contains("\"UnheardRejections\":1"));
    stack.run(&["cancel", "m2"]).expect(1);
    stack.run(&["cancel", "--unheard", "--reason", "it was JSON"]).expect(0);
    stack.run(&["cancel", "m3"]).expect(0);
    assert!(stack.json(&["messages", "--unheard"]).is_empty() && stack.show("m2")["state"] == "rejected");

    let mut delays = [Duration::from_secs(5)].into_iter();
    hub.state().script = Some(Box::new(move |request, response| {
        if request.path.ends_with("measuredata") && request.method == "POST" {
            response.after(delays.next().unwrap_or_default())
        } else {
            response
        }
    }));
    let lost = stack.submit_as("my_org", &request("r1", ""), &[]);
    assert_eq!(stack.await_state(&lost, "awaiting")["attempts"], 2);
    let reused = stack.submit_as("my_org", &request("r1", "another"), &[]);
    assert!(text(&stack.await_state(&reused, "failed"), "detail").contains("00101 Message id 'r1' is not unique"));
    let rejected = stack.submit_as("my_org", &request("r2", "000"), &["--qos", "BE"]);
    stack.await_state(&rejected, "awaiting");
    hub.post(
        "aggregations",
        "unasked",
        &market_document("NotifyAggregatedMeasureData", GLN, &format!("<c:Series>{RESULT}</c:Series>")),
    );
    stack.run(&["poll"]).expect(0);
    assert_eq!(text(&stack.await_state(&rejected, "refused"), "detail"), "E0H No data available");
    // It is about the document that the hub took, and not the one that it turned away under the same ids.
    assert_eq!(stack.await_state(&lost, "delivered")["answer"], "accepted");
    assert_eq!(stack.show(&reused)["state"], "failed");
    let results = ["answer-of-r1", "unasked"].map(|id| stack.await_state(id, "delivered")["answer_to"].clone());
    assert_eq!(results, [json!(lost), json!(null)]);
    assert_eq!(billing.calls().iter().filter(|call| call.text().contains("\"42.5\"")).count(), 2);

    // Metered data gets an answer only if it is refused.
    hub.state().is_mute = true;
    folder.set(
        "receivers/datahub.json",
        "interfaces/requests/answer",
        json!({ "within": "1s", "silence": "accepted" }),
    );
    Ran::of(stack.command(&["apply", folder.root()]).env("DATAHUB_SECRET", CLIENT_SECRET)).expect(0);
    let quiet = stack.submit_as("my_org", &request("r3", "804"), &[]);
    let silent = eventually("silence to count", || {
        stack.run(&["poll"]);
        stack.sweep().map(|_| stack.show(&quiet)).filter(|it| it["state"] == "delivered")
    });
    assert_eq!((&silent["answer"], &silent["answer_id"]), (&json!("accepted"), &json!(null)));
    hub.post("measuredata", "late", &refusal_of_metered_data(GLN, "r3", &["tx-0", "tx-1"]));
    stack.run(&["poll"]).expect(0);
    assert_eq!(column(stack.await_state(&quiet, "refused")["reasons"].as_array().unwrap(), "series"), ["tx-0", "tx-1"]);
}
