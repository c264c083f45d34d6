use gridpost_support::documents::{METER, measurements, notice};
use gridpost_support::process::{Ran, eventually, python};
use gridpost_support::proxy::{client, send};
use gridpost_support::server::Response;
use gridpost_tests::console::Console;
use gridpost_tests::example::Example;

use super::text;

const MARKUP: &str = "<img src=x onerror=alert(1)><script>alert(2)</script>";

#[test]
fn an_operator_finds_and_mends_messages_in_a_browser_and_nobody_else_gets_in() {
    let example = Example::for_test("console");
    let Example { hub, billing, folder, stack, .. } = &example;
    stack.apply(folder);
    example.post_messages();
    hub.post("markup", &notice("markup", &gridpost_xml::escape(MARKUP)));
    hub.post("unknown", &notice("unknown", "").replace(METER, "871687120000099994"));
    ["day-1", "day-2", "day-3"].iter().for_each(|id| hub.post(id, &measurements(id, METER, 96)));
    folder.set("routes/enrx_org_006.json", "on_no_receiver", "ignore".into());
    hub.post(
        "mixed",
        &notice("mixed", "").replace("<kind>", "<meteringPoint>871687120000060008</meteringPoint><kind>"),
    );
    stack.run(&["apply", folder.root(), "--message", MARKUP]).expect(0);
    billing.answer_with(|call| Response::new(if call.text().contains("day-1") { 400 } else { 200 }, MARKUP));
    stack.run(&["poll"]).expect(0);
    stack.settle(20);
    billing.answer_with(|_| Response::new(200, ""));

    let console = Console::of(stack);
    let url = &console.url;
    let origin = console.origin();
    assert!(origin.starts_with("http://127.0.0.1:"));
    let retry = format!("{url}messages/{}/retry", text(&stack.show("day-1"), "message_id"));
    let refused = [
        client().get(origin),
        client().get(format!("{origin}/{}/", "0".repeat(32))),
        client().get(url).header("host", origin.replace("http://127.0.0.1", "rebound.example")),
        client().post(&retry),
        client().post(format!("{url}batches/1")).header("origin", "http://other.example"),
        client().post(&retry).header("origin", "http://other.example"),
    ];
    assert_eq!(refused.map(|request| send(request).status), [403; 6]);
    assert_eq!((send(client().get(&retry)).status, text(&stack.show("day-1"), "state")), (404, "failed"));

    Ran::of(python("checks", "use_console.py").arg(url).arg(stack.folder())).expect(0);
    stack.await_state("day-3", "delivered");
    assert_eq!(eventually("the rejection", || example.acknowledgement_code("8-no-receiver")), "999");
}
