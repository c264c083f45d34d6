//! Documents to the MMC Hub, and its verdicts.

use std::time::Duration;

use gridpost_simulation::between;
use gridpost_support::folder::Folder;
use gridpost_support::hub::{Call, verdict};
use gridpost_support::process::eventually;
use gridpost_support::sending::{RECEIVER, account};
use gridpost_support::server::Response;
use gridpost_support::xmlsec;
use gridpost_tests::example::Example;
use gridpost_tests::sending::{follow, join};
use serde_json::json;

use super::suppliers::console_page;
use super::{column, text};

#[test]
fn a_document_is_signed_sent_and_followed_to_its_verdict() {
    let example @ Example { billing, folder, stack, .. } = &Example::for_test("sending");
    let (hub, signer) = join(example);
    folder.set("connections/balancing.json", "max_lists_per_minute", json!(1000));
    folder.set(RECEIVER, "interfaces/fcr/timeout", json!("3s"));
    // The same receiver, so that one lane passes from `ack` to `deliver` and back.
    folder.set(
        RECEIVER,
        "interfaces/copy",
        json!({ "channel": "http", "url": billing.url("/copy"), "format": "json" }),
    );
    let route =
        |message_type, interface| json!({ "message_type": message_type, "receiver": "tennet", "interface": interface });
    folder.set("routes/bsp.json", "routes", json!([route("EnergyAccount", "fcr"), route("Verdict", "copy")]));
    stack.apply(folder);
    let send = |name: &str, quantity: &str| {
        stack.submit_as("bsp", &account().replace("fcr-2026-03-01", name).replace("12.500", quantity), &[])
    };

    let accepted = follow(stack, &send("good", "1"));
    assert_eq!([&accepted["state"], &accepted["answer"]], ["delivered", "accepted"]);
    let request = hub.requests(|call| *call == Call::Send).remove(0);
    let envelope = request.text();
    let header = ["senderId", "receiverId", "carrierId", "contentType"]
        .map(|it| between(&envelope, &format!("<{it}>"), "<").unwrap());
    assert_eq!(header, ["8712345000028", "8716867111163", "8712345000028", "ACTIVATED_FCR"]);
    assert!(xmlsec::verifies(&envelope, &signer) && request.header("soapaction").contains("sendEnergyAccount"));
    assert_eq!(
        (request.client.as_deref(), stack.run(&["show", text(&accepted, "message_id"), "--sent"]).stdout),
        (Some("bsp"), envelope)
    );
    let answer = stack.await_state("verdict-1", "delivered");
    assert_eq!(
        [&answer["answer_to"], &answer["message_id"], &answer["ack"]],
        [&accepted["message_id"], &accepted["answer_id"], &json!(null)]
    );
    assert!(billing.calls()[0].text().contains(&format!("\"answer_to\":{}", accepted["message_id"])));

    let refused = follow(stack, &send("bad", "-1"));
    let id = text(&refused, "message_id");
    assert_eq!(
        (text(&refused, "state"), &refused["reasons"][1]),
        ("refused", &json!({ "code": "999", "text": "TEN-100243" }))
    );
    assert_eq!(column(&stack.json(&["messages", "--state", "refused"]), "message_id"), [id]);
    assert!(stack.run(&["status"]).stdout.contains("A hub has refused 1 message of bsp"));
    assert!(stack.log_of("sweep", &json!({})).contains("\"RefusedMessages\":1"));
    let page = console_page(example, id);
    assert!(["TEN-100243", text(&refused, "answer_id"), "Sent to the hub"].iter().all(|it| page.contains(it)));
    eventually("the evidence", || {
        let proof = Folder::empty();
        stack.run(&["evidence", id, "--out", proof.root()]);
        let has = |file: &str, word: &str| proof.path(file).exists() && proof.read(file).contains(word);
        (has("answer.xml", "TEN-100243") && has("sent.xml", ">bad<")).then_some(())
    });

    // The hub takes it, and its reply is lost. It refuses the repeat for being one.
    let mut delays = [Duration::from_secs(5)].into_iter();
    hub.misbehave(
        move |call, response| {
            if *call == Call::Send { response.after(delays.next().unwrap_or_default()) } else { response }
        },
    );
    let repeated = follow(stack, &send("lost", "1"));
    stack.await_state("verdict-4", "delivered");
    assert_eq!(stack.show(text(&repeated, "message_id"))["answer"], "accepted");
    let requests = hub.requests(|call| *call == Call::Send);
    assert!(requests.len() == 4 && requests[2].body == requests[3].body);

    // A 200 with no response in it is no yes. Then no verdict comes in time.
    folder.set(RECEIVER, "interfaces/fcr/answer/within", json!("1s"));
    folder.set("routes/bsp.json", "routes", json!([route("EnergyAccount", "copy"), route("EnergyAccount", "fcr")]));
    stack.apply(folder);
    let mut spoiled = [Response::new(200, "")].into_iter();
    hub.misbehave(
        move |call, response| if *call == Call::Send { spoiled.next().unwrap_or(response) } else { response },
    );
    let revised = account().replace("fcr-2026-03-01", "late").replace("<revisionNumber>1<", "<revisionNumber>2<");
    let originals = [send("late", "1"), stack.submit_as("bsp", &revised, &[])];
    let failed = eventually("both revisions to be overdue", || {
        stack.sweep();
        Some(stack.json(&["messages", "--code", "no_answer"])).filter(|it| it.len() == 2)
    });
    assert_eq!(
        (column(&failed, "parent_message_id"), &failed[0]["attempts"]),
        (originals.iter().map(String::as_str).collect(), &json!(2))
    );
    assert!(stack.run(&["queues"]).stdout.contains("no_answer"));
    hub.post("stray", &verdict("nothing", "8712345000028", None));
    stack.run(&["poll", "--schedule", "verdicts"]).expect(0);
    failed.iter().for_each(|it| drop(stack.await_state(text(it, "message_id"), "delivered")));
    assert_eq!(
        (&stack.await_state("stray", "waiting")["code"], hub.acknowledgements().len()),
        (&json!("unmatched_answer"), 0)
    );

    let readers =
        Vec::from_iter(stack.calls().into_iter().filter(|call| call.resource.contains("/hub/")).map(|call| call.role));
    assert!(
        readers.contains(&"AckRole".to_owned()) && readers.iter().all(|role| role == "AckRole" || role == "PollRole")
    );
}
