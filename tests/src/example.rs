//! The example, which `make demo` narrates and an end-to-end test checks.

use std::collections::BTreeSet;

use gridpost_simulation::between;
use gridpost_support::documents::{self, acknowledgement_schema};
use gridpost_support::folder::Folder;
use gridpost_support::hub::SampleHub;
use gridpost_support::pki::Authority;
use gridpost_support::process::eventually;
use gridpost_support::receiver::SampleReceiver;
use gridpost_support::server::Response;
use gridpost_xml::{Document, Payload};
use serde_json::Value;

use crate::stack::LocalStack;

pub const ARCHIVE_BUCKET: &str = "example-archive";

/// Each message's file, and its expected namespace, state and acknowledgement code.
pub const MESSAGES: [(&str, &str, &str, Option<&str>); 8] = [
    ("1-stays", "enrx_org_004", "delivered", Some("000")),
    ("2-falls-back", "enrx_org_006", "delivered", Some("000")),
    ("3-branches", "enrx_org_004", "branched", Some("000")),
    ("4-in-order-1", "enrx_org_004", "delivered", Some("000")),
    ("5-in-order-2", "enrx_org_004", "delivered", Some("000")),
    ("6-in-order-3", "enrx_org_004", "delivered", Some("000")),
    ("7-invalid", "enrx_org_004", "rejected", Some("999")),
    ("8-no-receiver", "enrx_org_004", "failed", None),
];

/// The example's configuration, with a stack, a hub and a receiver that are running. Nothing is applied yet.
pub struct Example {
    pub authority: Authority,
    pub hub: SampleHub,
    pub billing: SampleReceiver,
    pub folder: Folder,
    pub stack: LocalStack,
}

impl Example {
    pub fn start(name: &str, parameters: &[&str]) -> Self {
        Self::on(LocalStack::up(name, parameters))
    }

    pub fn on(stack: LocalStack) -> Self {
        let authority = Authority::new("Sample hub CA");
        let hub = SampleHub::start(&authority);
        let billing = SampleReceiver::start(None);
        let folder = Folder::example_for(&authority, &hub, &billing.url(""));
        stack.create_bucket(ARCHIVE_BUCKET);
        Self { authority, hub, billing, folder, stack }
    }

    /// For a test that polls as often as it likes, and sends what it likes.
    pub fn for_test(name: &str) -> Self {
        let example = Self::on(LocalStack::for_test(name));
        example.folder.set("connections/mmc.json", "max_lists_per_minute", 1000.into());
        example.folder.allow_made_up_documents();
        example
    }

    /// Billing refuses the first message of the EOIO run once, to show that the others wait for it.
    pub fn post_messages(&self) {
        for (name, ..) in MESSAGES {
            self.hub.post(name, &documents::example(&format!("{name}.xml")));
        }
        let mut has_refused = false;
        self.billing.answer_with(move |request| {
            let refuses = request.text().contains("in-order-1") && !std::mem::replace(&mut has_refused, true);
            Response::new(if refuses { 503 } else { 200 }, "")
        });
    }

    /// The reason code that the hub got for a document.
    pub fn acknowledgement_code(&self, name: &str) -> Option<String> {
        let reference = format!("<Received_MarketDocument><mRID>{}</mRID>", &name[2..]);
        let answers: Vec<String> =
            self.hub.acknowledgements().iter().map(|it| it.text()).filter(|it| it.contains(&reference)).collect();
        assert!(answers.len() <= 1, "{name} was acknowledged {} times", answers.len());
        Some(between(answers.first()?, "<code>", "<")?.to_owned())
    }

    pub fn audit_events(&self, namespace: &str, message: &Value) -> Vec<String> {
        let items =
            self.stack.json(&["audit", "--namespace", namespace, "--message", message["message_id"].as_str().unwrap()]);
        items.iter().map(|item| item["event"].as_str().unwrap().to_owned()).collect()
    }

    /// Waits for the outcome, and panics unless the ledger, the hub, the receivers and S3 all show the expected one.
    pub fn verify(&self) {
        assert_eq!(self.stack.settle(11).len(), 11);
        let records = self.stack.objects(&self.stack.resources().data_bucket, "records/");
        for (name, namespace, state, code) in MESSAGES {
            let message = self.stack.show(name);
            assert_eq!((&message["namespace_id"], &message["state"]), (&namespace.into(), &state.into()), "{name}");
            assert_eq!(self.acknowledgement_code(name).as_deref(), code, "{name}");
            let record_key =
                format!("records/namespace={namespace}/{}.json.gz", message["message_id"].as_str().unwrap());
            assert_eq!(records.contains_key(&record_key), code == Some("000"), "{name}");
            let history: Vec<&str> =
                message["history"].as_array().unwrap().iter().map(|it| it["event"].as_str().unwrap()).collect();
            let as_set = |events: Vec<String>| (events.len(), BTreeSet::from_iter(events));
            let expected = as_set(history.iter().map(|event| (*event).to_owned()).collect());
            eventually("the audit", || (as_set(self.audit_events(namespace, &message)) == expected).then_some(()));
            let other = if namespace == "enrx_org_004" { "enrx_org_006" } else { "enrx_org_004" };
            assert_eq!(self.audit_events(other, &message), [""; 0], "{name} is audited under {other}");
        }
        assert_eq!(records.len(), 6);
        self.verify_hub();
        self.verify_receivers();
    }

    fn verify_hub(&self) {
        assert!(self.hub.requests(|_| true).iter().all(|request| request.client.as_deref() == Some("enrx_org_004")));
        assert_eq!(self.hub.requests(|call| matches!(call, gridpost_support::hub::Call::Get(_))).len(), MESSAGES.len());
        let schema = acknowledgement_schema();
        for request in self.hub.acknowledgements() {
            assert_eq!(request.path, "/ack");
            assert!(request.text().contains("<SenderID>8716867000000</SenderID>"));
            schema.validate(&Document::extract(Payload::new(&request.body)).unwrap().parse().unwrap()).unwrap();
        }
    }

    fn verify_receivers(&self) {
        let calls = self.billing.calls();
        let on_queue = |name: &str| {
            calls.iter().filter(|call| call.header("gridpost-queue-name").starts_with(name)).collect::<Vec<_>>()
        };
        let series = |call: &&gridpost_support::server::Request| {
            between(&call.text(), "\"series\":\"", "\"").unwrap().to_owned()
        };
        let run: Vec<String> = on_queue("871687120000020019").iter().map(series).collect();
        assert_eq!(run, ["in-order-1", "in-order-1", "in-order-2", "in-order-3"]);
        let branches: Vec<_> =
            on_queue("eo-").iter().map(|call| (call.path.as_str(), call.header("gridpost-qos"))).collect();
        assert_eq!(branches, [("/billing/notices", "EOIO"), ("/billing/documents", "EOIO")]);
        assert_eq!(calls.len(), 7);
        assert!(calls.iter().all(|call| call.header("gridpost-namespace") == "enrx_org_004"));
        let archived: BTreeSet<String> = self.stack.objects(ARCHIVE_BUCKET, "mmc/").into_values().collect();
        let expected =
            ["2-falls-back.xml", "3-branches.xml"].map(|name| documents::example(name).trim_end().to_owned());
        assert_eq!(archived, BTreeSet::from(expected));
    }
}
