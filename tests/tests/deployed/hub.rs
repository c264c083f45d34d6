use std::time::Duration;

use gridpost_simulation::between;
use gridpost_support::documents::notice;
use gridpost_support::hub::{CORRELATION_ID, Call, SampleHub};
use gridpost_support::server::Response;
use gridpost_support::xmlsec;
use gridpost_tests::example::Example;
use gridpost_xml::soap::envelope;
use serde_json::{Value, json};

use super::{CONNECTION, column, text, with};

#[test]
fn mmc_hub_is_signed_both_ways_and_only_what_the_trusted_signer_signed_reaches_a_receiver() {
    let example = Example::for_test("signed");
    let Example { authority, hub, billing, folder, stack } = &example;
    let [ours, trusted, stranger] = ["party", "hub", "stranger"].map(|name| authority.issue_rsa(name));
    folder.write_credential("signing", &ours);
    folder.write("certs/hub-signer.crt", &trusted.chain);
    folder.replace(
        "service.toml",
        "client_key_path",
        "signing_cert_path = 'certs/signing.crt'\nsigning_key_path = 'certs/signing.key'\nclient_key_path",
    );
    folder.set(CONNECTION, "protocol", json!("mmc-hub"));
    folder.set(CONNECTION, "trusted_signer_paths", json!(["certs/hub-signer.crt"]));
    folder.route("enrx_org_004", &[("MeterNotice", "billing/documents")]);
    stack.apply(folder);
    let element = |id: &str| notice(id, "genuine").split_once("?>").unwrap().1.to_owned();
    for id in ["good", "by-xmlsec", "altered", "unsigned", "foreign", "rewrapped"] {
        hub.post(id, &element(id));
    }

    assert!(stack.run(&["poll"]).expect(1).stdout.contains("not signed"));
    assert!(stack.json(&["messages"]).is_empty());

    hub.state().signer = Some(trusted.clone());
    hub.misbehave(move |call, proper| {
        let (Call::Get(id), signed) = (call, String::from_utf8_lossy(&proper.body).into_owned()) else { return proper };
        let rewrapped = signed.replace("</soapenv:Header><soapenv:Body", "<Old><soapenv:Body").replace(
            "</soapenv:Envelope>",
            &format!("</Old></soapenv:Header><soapenv:Body>{}</soapenv:Body></soapenv:Envelope>", element(id)),
        );
        let body = match id.as_str() {
            "by-xmlsec" => xmlsec::sign(&element(id), "soapenv v1", &trusted),
            "altered" => signed.replace("genuine", "altered"),
            "unsigned" => envelope("", &element(id)),
            "foreign" => xmlsec::sign(&element(id), "", &stranger),
            "rewrapped" => rewrapped,
            _ => signed,
        };
        Response::new(200, body)
    });
    stack.run(&["poll"]).expect(0);
    assert_eq!(column(&stack.settle(6), "code"), [&["-"; 2][..], &["bad_signature"; 4]].concat());
    assert_eq!((billing.calls().len(), hub.acknowledgements().len()), (2, 2));

    assert!(hub.requests(|_| true).iter().all(|request| xmlsec::verifies(&request.text(), &ours)));
    assert_eq!(
        hub.requests(|call| *call == Call::List)[0].header("soapaction"),
        "\"http://sys.svc.tennet.nl/MMCHub/listMessageMetadata\""
    );
    let answer = stack.run(&["show", "good", "--acknowledgement"]).expect(0).stdout;
    assert!(hub.acknowledgements().iter().any(|request| request.text() == answer));
    let header = ["correlationId", "senderId", "receiverId", "contentType"]
        .map(|name| between(&answer, &format!("<{name}>"), "<").unwrap());
    assert_eq!(header, [CORRELATION_ID, "8716867000000", "8712345000011", "ACK_MEASUREMENTS"]);
}

/// The runbook's "Add a namespace", with a hub of its own.
pub(super) fn add_namespace(example: &Example, name: &str, certificate: &str) -> SampleHub {
    let folder = &example.folder;
    let hub = SampleHub::start(&example.authority);
    let block = format!(
        "\n[namespaces.{name}]\nconfig_set = 'allocation'\nsource_ean = '8712345000004'\nclient_cert_path = '{certificate}'\n"
    );
    folder.write(
        "service.toml",
        folder.read("service.toml").replace("ewx_namespaces = [", &format!("ewx_namespaces = ['{name}', ")) + &block,
    );
    let own = json!({ "receiver_ean": "8712345000004", "url": hub.url(), "ack_url": hub.url(), "timeout": "10s" });
    folder.write(
        &format!("connections/{name}.json"),
        with(serde_json::from_str(&folder.read(CONNECTION)).unwrap(), own).to_string(),
    );
    let entry = json!({ "id": name, "connection_id": name, "message_types": ["MeterNotice"], "namespaces": [{ "namespace_id": name }] });
    folder.replace("schedules/schedule_config.json", "\"schedules\": [", &format!("\"schedules\": [{entry},"));
    folder.route(name, &[("MeterNotice", "archive/raw")]);
    hub
}

#[test]
fn added_namespaces_show_their_own_certificates_rotate_them_and_do_not_hold_each_other_up() {
    let example = Example::for_test("tenants");
    let Example { authority, hub, folder, stack, .. } = &example;
    stack.apply(folder);
    folder.write("certs/silent.pem", authority.issue("silent").bundle());
    stack.put_secret("theirs/added", &authority.issue("added").bundle());
    stack.put_secret("theirs/broken", "not a certificate");
    let added = add_namespace(&example, "added", "secretsmanager:theirs/added");
    let silent = add_namespace(&example, "silent", "certs/silent.pem");
    let broken = add_namespace(&example, "broken", "secretsmanager:theirs/broken");
    silent.misbehave(|_, proper| proper.after(Duration::from_secs(600)));
    let plan = stack.run(&["apply", folder.root(), "--dry-run"]).expect(0).stdout;
    assert!(
        plan.contains("+ namespace added\n")
            && plan.contains("+ IAM grant to poll, ack: secretsmanager:GetSecretValue"),
        "{plan}"
    );
    stack.run(&["messages", "--namespace", "added"]).expect(2);
    stack.apply(folder);
    let imported =
        folder.write("export.csv", "name;datasource_id\r\nMill;871687120000020002\r\nFarm;871687120000020019\r\n");
    for _ in 0..2 {
        stack.run(&["datasources", "import", "--namespace", "added", &imported]).expect(0);
    }
    stack.run(&["datasources", "remove", "--namespace", "added", "--rewrite-owners", "871687120000020019"]).expect(0);
    assert_eq!(stack.run(&["datasources", "list", "--namespace", "added"]).stdout, "871687120000020002\n");
    added.post("new", &notice("new", ""));

    let lines = stack.run(&["poll", "--json"]).expect(1).lines();
    let errors = |name: &str| lines.iter().find(|line| line["namespace_id"] == name).unwrap()["errors"].to_string();
    assert!(
        errors("silent").contains("timed out") && errors("broken").contains("theirs/broken cannot be used"),
        "{lines:?}"
    );
    assert_eq!([errors("added"), errors("enrx_org_004")], ["[]"; 2]);
    assert_eq!(column(&stack.settle(1), "namespace_id"), ["added"]);
    let clients = |hub: &SampleHub| hub.requests(|_| true).into_iter().map(|it| it.client.unwrap()).collect::<Vec<_>>();
    assert_eq!((clients(&added), clients(hub)), (vec!["added".to_owned(); 3], vec!["enrx_org_004".to_owned(); 2]));

    silent.misbehave(|_, proper| proper);
    let failed = |tests: Vec<Value>| {
        tests.iter().filter(|it| it["outcome"] == "failed").map(|it| text(it, "subject").to_owned()).collect::<Vec<_>>()
    };
    assert_eq!(failed(stack.run(&["doctor", "--json"]).expect(1).lines()), ["broken as broken"]);
    stack.put_secret("theirs/broken", &authority.issue("mended").bundle());
    stack.run(&["poll"]).expect(0);
    assert_eq!(clients(&broken), ["mended"]);
    folder.write_credential("org4", &authority.issue("renewed"));
    assert!(stack.apply(folder).contains("~ secret gridpost/hub/enrx_org_004/tls"));
    stack.run(&["doctor"]).expect(0);
    assert_eq!(clients(hub).last().unwrap(), "renewed");
}
