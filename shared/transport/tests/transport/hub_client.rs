//! The real hub client against the sample hub, over mutual TLS.

use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};
use std::rc::Rc;
use std::time::Duration;

use gridpost_config::{Options, Purpose, compile};
use gridpost_runtime::ports::{CallError, Clock, SoapSession, SystemClock, WantedType};
use gridpost_support::direct::FolderSecrets;
use gridpost_support::documents::notice;
use gridpost_support::folder::Folder;
use gridpost_support::hub::{Call, SampleHub, fault};
use gridpost_support::pki::{Authority, Credential};
use gridpost_support::process::{Ran, Running, free_port};
use gridpost_support::server::{RUNTIME, Response};
use gridpost_xml::soap::envelope;
use serde_json::json;

const TIMEOUT: Duration = Duration::from_secs(30);
const CONNECTION: &str = "connections/mmc.json";

pub fn connect(change: impl FnOnce(&Folder)) -> (SampleHub, Rc<dyn SoapSession>) {
    let authority = Authority::new("CA");
    let hub = SampleHub::start(&authority);
    hub.post("a&b", &notice("n", "text"));
    let folder = Folder::example_for(&authority, &hub, "http://127.0.0.1:9");
    change(&folder);
    let compiled = folder.compile().unwrap();
    let hubs = gridpost_transport::network(Rc::new(FolderSecrets(compiled.secrets))).hubs;
    let connection = &compiled.config.connections["mmc"];
    let session =
        hubs.open_soap(connection, connection.protocol.soap().unwrap(), &compiled.config.namespaces["enrx_org_004"]);
    (hub, RUNTIME.block_on(session).unwrap())
}

pub fn list(session: &dyn SoapSession) -> Result<Vec<String>, CallError> {
    let listed = RUNTIME.block_on(
        session.list(&[WantedType { name: &"MeterNotice".parse().unwrap(), content_type: Some("NOTICES") }], TIMEOUT),
    )?;
    Ok(listed.into_iter().map(|entry| entry.hub_id).collect())
}

#[test]
fn a_fault_an_error_page_or_a_cut_off_reply_is_neither_a_list_nor_a_message() {
    let (hub, session) = connect(|_| {});
    type Spoiler = fn(Response) -> Response;
    let spoilers: [(Spoiler, &str); 7] = [
        (|_| fault(200, "come back later"), "come back later"),
        (|_| fault(500, "come back later"), "come back later"),
        (|_| Response::new(200, "<!DOCTYPE html><html><body>Sign in<br></body></html>"), "an HTML page"),
        (|proper| Response::new(200, &proper.body[..proper.body.len() - 5]), "cut off"),
        (|_| Response::new(200, envelope("", "")), "no document"),
        (|_| Response::new(200, ""), "not a SOAP envelope"),
        (|proper| Response::new(302, proper.body).with("location", "/elsewhere"), "HTTP 302"),
    ];
    for (spoil, cause) in spoilers {
        hub.misbehave(move |_, proper| spoil(proper));
        for error in [list(&*session).unwrap_err(), RUNTIME.block_on(session.get("a&b", TIMEOUT)).unwrap_err()] {
            assert!(error.detail.contains(cause), "{error}");
        }
    }
    assert_eq!(hub.state().calls.len(), 2 * spoilers.len());
}

#[test]
fn a_peek_that_only_a_closed_connection_ends_must_be_whole() {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let tokens = gridpost_support::datahub::SampleDatahub::start();
    let folder = Folder::empty();
    gridpost_support::command::gridpost(&["init", "--hub", "datahub", folder.root()]).expect(0);
    for file in ["connections/datahub.json", "receivers/datahub.json"] {
        folder.replace(file, "https://b2b.datahub3.dk", &format!("http://{}", listener.local_addr().unwrap()));
    }
    folder.set("connections/datahub.json", "auth/token_url", json!(format!("{}/token", tokens.url())));
    folder.set("connections/datahub.json", "auth/client_secret", json!("env:SECRET"));
    let environment = |_: &str| Some(gridpost_support::datahub::CLIENT_SECRET.to_owned());
    let options = Options { purpose: Purpose::Apply, now: SystemClock.now(), environment: &environment };
    let compiled = compile(None, &folder.path(""), &options).unwrap();
    std::thread::spawn(move || {
        for (body, stream) in ["<a><b>1</b", "<a><b>1</b></a>"].into_iter().zip(listener.incoming()) {
            let mut stream = stream.unwrap();
            BufReader::new(&stream).lines().find(|line| line.as_ref().unwrap().is_empty());
            write!(stream, "HTTP/1.1 200 OK\r\nconnection: close\r\nMessageId: m\r\n\r\n{body}").unwrap();
        }
    });
    let hubs = gridpost_transport::network(Rc::new(FolderSecrets(compiled.secrets))).hubs;
    let connection = &compiled.config.connections["datahub"];
    let session = hubs.open_datahub(connection.protocol.datahub().unwrap());
    let session = RUNTIME.block_on(session).unwrap();
    let peek = || RUNTIME.block_on(session.peek("measuredata", TIMEOUT)).map(|peeked| peeked.unwrap().hub_id);
    assert!(peek().unwrap_err().detail.contains("cut off"));
    assert_eq!(peek().unwrap(), "m");
}

#[test]
fn a_gzipped_reply_reads_the_same_and_a_cut_one_fails() {
    let (hub, session) = connect(|_| {});
    let get = || RUNTIME.block_on(session.get("a&b", TIMEOUT)).ok();
    let plain = get().unwrap();
    for (missing, expected) in [(0, Some(plain)), (6, None)] {
        hub.misbehave(move |_, proper| {
            let mut encoder = flate2::write::GzEncoder::new(Vec::new(), Default::default());
            encoder.write_all(&proper.body).unwrap();
            let body = encoder.finish().unwrap();
            Response { body: body[..body.len() - missing].to_vec(), ..proper }.with("content-encoding", "gzip")
        });
        assert_eq!(get(), expected);
    }
}

#[test]
fn a_connection_that_the_hub_closed_between_two_polls_is_not_used_again() {
    let (hub, session) = connect(|_| {});
    for _ in 0..2 {
        assert_eq!(list(&*session).unwrap(), ["a&b"]);
        std::thread::sleep(gridpost_support::server::IDLE_LIMIT * 2);
    }
    assert_eq!(hub.requests(|call| *call == Call::List).len(), 2);
}

#[test]
fn every_assumed_name_of_a_list_can_be_changed() {
    let (hub, session) = connect(|folder| {
        folder.set(CONNECTION, "protocol", json!("mmc-hub"));
        folder.write("templates/list.xml", "<ask for='{{ receiver_ean }}'>{{ content_types | join(',') }}</ask>");
        let overrides = json!({
            "list_template": "templates/list.xml", "list_action": "urn:ask", "http_content_type": "application/soap+xml",
            "list_response_element": "answer", "list_entry_element": "row", "list_id_element": "key", "carrier_id": "8712345000004",
        });
        folder.set(CONNECTION, "overrides", overrides);
    });
    hub.misbehave(|_, _| {
        Response::new(200, envelope("", "<answer><row><key>2</key></row><row><key>1</key></row></answer>"))
    });
    assert_eq!(list(&*session).unwrap(), ["2", "1"]);
    let request = hub.requests(|_| true).remove(0);
    assert_eq!([request.header("soapaction"), request.header("content-type")], ["\"urn:ask\"", "application/soap+xml"]);
    for part in
        ["<ask for='8716867000000'>NOTICES</ask>", "<receiverId>8716867000000</receiverId><carrierId>8712345000004<"]
    {
        assert!(request.text().contains(part), "{}", request.text());
    }
}

#[test]
fn a_list_with_other_names_is_an_error_that_names_the_key_and_an_empty_one_is_not() {
    let mmc = "listMessageMetadataResponse";
    let list_get = "ListResponse";
    let rows = [
        (list_get, "<Message><MessageId>7</MessageId></Message>", Some("overrides.list_id_element")),
        (list_get, "<Key>7</Key>", Some("overrides.list_id_element")),
        (list_get, "<Message id='7'/>", Some("overrides.list_id_element")),
        (mmc, "<messageMetadata><id>7</id></messageMetadata>", Some("overrides.list_id_element")),
        (mmc, "<row><technicalMessageId>7</technicalMessageId></row>", Some("overrides.list_entry_element")),
        (mmc, "<row><id>7</id></row>", Some("overrides.list_entry_element")),
        ("Answer", "", Some("overrides.list_response_element")),
        (list_get, "", None),
        (list_get, "<Messages/><Count>0</Count><HasMore>false</HasMore><Note>Nothing for you</Note>", None),
        (mmc, "<result><status>OK</status><requestId>a1</requestId><timestamp>2026-01-01</timestamp></result>", None),
    ];
    for (response, content, expected) in rows {
        let protocol = if response == mmc { "mmc-hub" } else { "list-get" };
        let (hub, session) = connect(|folder| folder.set(CONNECTION, "protocol", json!(protocol)));
        hub.misbehave(move |_, _| Response::new(200, envelope("", &format!("<{response}>{content}</{response}>"))));
        match (list(&*session), expected) {
            (Ok(ids), None) => assert!(ids.is_empty()),
            (Err(error), Some(key)) => assert!(error.detail.contains(key), "{error}"),
            (outcome, _) => panic!("{content}: {outcome:?}"),
        }
    }
}

#[test]
fn a_hub_that_we_do_not_trust_is_explained() {
    let (hub, session) = connect(|folder| drop(folder.write("certs/hub-ca.crt", Authority::new("Other").root)));
    assert!(list(&*session).unwrap_err().detail.contains("ca_cert_path"));
    assert!(hub.state().calls.is_empty());
}

#[test]
fn a_client_certificate_of_version_1_is_shown_to_the_hub() {
    let authority = Authority::new("CA");
    let peer = Folder::empty();
    let port = free_port();
    peer.write("server.pem", authority.issue("hub").bundle());
    let openssl = |arguments: &str| {
        let mut command = Command::new("openssl");
        command.current_dir(peer.root()).args(arguments.split(' '));
        command
    };
    Ran::of(&mut openssl("req -newkey rsa:2048 -nodes -keyout a.key -out a.csr -subj /CN=old")).expect(0);
    Ran::of(&mut openssl("x509 -req -in a.csr -signkey a.key -days 99 -out a.crt")).expect(0);
    // The sample hub's own TLS library takes no such certificate.
    let mut server = openssl(&format!(
        "s_server -accept 127.0.0.1:{port} -cert server.pem -cert_chain server.pem -CAfile a.crt -Verify 1 -verify_return_error"
    ));
    let mut server =
        Running(server.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap());
    let mut lines = BufReader::new(server.0.stdout.take().unwrap()).lines().map_while(Result::ok);
    assert!(lines.any(|line| line.starts_with("ACCEPT")));

    let (_, session) = connect(|folder| {
        folder.write("certs/hub-ca.crt", &authority.root);
        folder.write_credential("org4", &Credential { chain: peer.read("a.crt"), key: peer.read("a.key") });
        folder.set(CONNECTION, "url", json!(format!("https://127.0.0.1:{port}/")));
    });
    let hang_up_on_a_request = std::thread::spawn(move || {
        let heard = lines.find(|line| line.starts_with("POST /") || line.starts_with("ERROR"));
        drop(server);
        heard
    });
    list(&*session).unwrap_err();
    assert_eq!(hang_up_on_a_request.join().unwrap().as_deref(), Some("POST / HTTP/1.1"));
}
