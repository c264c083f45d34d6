//! Archives from a hub and from `submit`.

use gridpost_simulation::archives::{as_get_response, gzip_of, zip_of};
use gridpost_support::documents::notice;
use gridpost_support::hub::Call;
use gridpost_support::server::Response;
use gridpost_support::suppliers::{SUPPLIERS, bundle};
use gridpost_tests::console::Console;
use gridpost_tests::example::Example;
use gridpost_tests::suppliers;
use gridpost_xml::soap::envelope;

use super::{column, text};

#[test]
fn each_file_that_a_hub_sends_is_acknowledged_and_has_its_archive_as_evidence() {
    let example = Example::for_test("hub-archives");
    let Example { hub, billing, folder, stack, .. } = &example;
    folder.route("enrx_org_004", &[("MeterNotice", "billing/documents")]);
    stack.apply(folder);
    let zip = zip_of([("../<b>1</b>.xml", notice("one", "")), ("2.xml", notice("two", ""))]);
    let bare = zip.clone();
    ["bare", "base64"].iter().for_each(|id| hub.post(id, &notice(id, "")));
    hub.misbehave(move |call, proper| match call {
        Call::Get(id) if id == "bare" => Response::new(200, bare.clone()).with("content-type", "application/zip"),
        Call::Get(_) => Response::new(200, envelope("", &as_get_response(&gzip_of(notice("three", ""))))),
        _ => proper,
    });
    stack.run(&["poll"]).expect(0);
    let mut states = Vec::from_iter(column(&stack.settle(5), "state").into_iter().map(str::to_owned));
    states.sort();
    assert_eq!(states, ["delivered", "delivered", "delivered", "unpacked", "unpacked"]);
    assert_eq!((billing.calls().len(), hub.acknowledgements().len()), (3, 3));

    let archive = stack.show("bare");
    let file_id = text(&archive["files"][0], "message_id");
    let console = Console::of(stack);
    console.get(&format!("messages/{}", text(&archive, "message_id"))).says("../<b>1</b>.xml").lacks("Replay…");
    assert!(!console.get(&format!("messages/{file_id}")).html.contains("<b>1"));
    assert_eq!(stack.show(file_id)["archive_id"], archive["message_id"]);
    let printed = stack.command(&["show", text(&archive, "message_id"), "--payload"]).output().unwrap();
    assert_eq!(printed.stdout, zip);
    assert!(stack.objects(&stack.resources().data_bucket, "").keys().all(|key| !key.contains("<b>")));
}

#[test]
fn an_operator_submits_a_bundle_of_any_size_to_the_owners_of_a_schedule() {
    let example = Example::for_test("submitted-bundle");
    let Example { folder, stack, .. } = &example;
    let provider = suppliers::join(&example);
    stack.apply(folder);
    let as_operator = stack.user("ann", &["ReadOnlyPolicyArn", "OperatorPolicyArn"]);
    let submit = |schedule: &str, file: &str| {
        as_operator(&["submit", "--json", "--namespace", "intake", "--schedule", schedule, file])
    };
    let large = folder.write("large.xml", bundle() + &" ".repeat(7 << 20));
    assert!(submit("measurements", &large).expect(2).stderr.contains("polls as enrx_org_004"));

    let receipt = submit("bundles", &large).expect(0).lines().remove(0);
    stack.settle(4);
    assert_eq!(stack.show(text(&receipt, "message_id"))["state"], "split");
    assert_eq!(SUPPLIERS.map(|supplier| suppliers::received_by(&example, supplier).len()), [2, 1, 1]);
    assert!(provider.acknowledgements().is_empty());
    assert!(stack.objects(&stack.resources().data_bucket, "uploads/").is_empty());

    let too_large = folder.write("too-large.xml", vec![b' '; (64 << 20) + 1]);
    assert_eq!(submit("bundles", &too_large).expect(1).lines()[0]["code"], "too_large");
    let nested = folder.write("nested.zip", zip_of([("inner.gz", gzip_of(bundle()))]));
    assert_eq!(submit("bundles", &nested).expect(1).lines()[0]["code"], "bad_archive");
}
