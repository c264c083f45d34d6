//! SOAP as partners' toolkits speak it.

use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use gridpost_domain::Code;
use gridpost_market::Parties;
use gridpost_runtime::ports::Failure;
use gridpost_support::command::route;
use gridpost_support::direct::DirectClient;
use gridpost_support::documents::{METER, fixture, measurements, notice, utf16};
use gridpost_support::folder::Folder;
use gridpost_support::hub::fault;
use gridpost_support::pki::Authority;
use gridpost_support::process::{Running, free_port};
use gridpost_support::receiver::SampleReceiver;
use gridpost_support::server::{RUNTIME, Response};
use gridpost_support::{mtom, xmlsec};
use gridpost_xml::soap::{Addressing, SoapVersion, envelope};
use gridpost_xml::{Document, Payload, escape, signature};
use serde_json::json;

use super::hub_client::{connect, list};

const TIMEOUT: Duration = Duration::from_secs(30);

fn wrapped(content: &str) -> String {
    let header = Addressing { correlation_id: Some("c1".to_owned()), ..Addressing::default() }.to_header();
    envelope(&header, &format!("<GetResponse>{content}</GetResponse>"))
}

fn result(value: &str) -> String {
    wrapped(&format!("<Id>PAYLOAD000000001</Id><GetResult>{value}</GetResult><Status>OK</Status>"))
}

fn packings(document: &str) -> Vec<Response> {
    let base64 = STANDARD.encode(document);
    let in_lines =
        base64.as_bytes().chunks(76).map(|line| str::from_utf8(line).unwrap()).collect::<Vec<_>>().join("&#13;\n");
    let latin1: Vec<u8> = document.replace("UTF-8", "ISO-8859-1").chars().map(|c| c as u8).collect();
    let plain = [
        result(&escape(document)),
        result(&format!("\n  <![CDATA[{document}]]>\n")),
        result(&base64),
        result(&in_lines),
        result(&STANDARD.encode(utf16(document))),
        result(&STANDARD.encode(latin1)),
        wrapped(&escape(document)),
    ];
    let packed = [
        mtom::reply(wrapped(document.split_once("?>").unwrap().1).as_bytes(), None),
        mtom::reply(result(&escape(document)).as_bytes(), None),
        mtom::reply(result(mtom::INCLUDE).as_bytes(), Some(document.as_bytes())),
        mtom::reply(wrapped(mtom::INCLUDE).as_bytes(), Some(&utf16(document))),
    ];
    plain.into_iter().map(|text| Response::new(200, text)).chain(packed).collect()
}

#[test]
fn a_document_reads_the_same_however_a_get_reply_packs_it() {
    let (hub, session) = connect(|_| {});
    for document in [notice("n", "café &amp; &lt;b&gt;"), measurements("m", METER, 3000)] {
        let clean = Payload::new(document.as_bytes());
        let element = Document::extract(clean).unwrap();
        let parties = Parties::read(clean);
        for (number, reply) in packings(&document).into_iter().enumerate() {
            hub.misbehave(move |_, _| reply.clone());
            let blob =
                RUNTIME.block_on(session.get("a&b", TIMEOUT)).unwrap_or_else(|error| panic!("{number}: {error}"));
            let payload = Payload { content_type: blob.content_type.as_deref(), ..Payload::new(&blob.bytes) };
            let found = Document::extract(payload).unwrap_or_else(|problem| panic!("{number}: {problem}"));
            assert!(found.element() == element.element(), "{number}");
            assert_eq!(found.addressing().correlation_id.as_deref(), Some("c1"));
            assert_eq!(Parties { addressing: Addressing::default(), ..Parties::read(payload) }, parties, "{number}");
        }
    }
}

#[test]
fn route_reads_a_saved_reply_that_has_lost_its_headers() {
    let folder = Folder::example();
    let schema = "<schema xmlns='http://www.w3.org/2001/XMLSchema' targetNamespace='urn:example:field'><element name='Note'/></schema>";
    folder.write("schemas/note.xsd", schema);
    let note =
        json!({ "root": "{urn:example:field}Note", "schema": "schemas/note.xsd", "fields": { "text": "/*/*[2]" } });
    folder.set("config_sets/allocation.json", "message_types/Note", note);
    folder.route("enrx_org_004", &[("Note", "archive/raw")]);
    let mime = fixture("partners/mtom-get-reply.mime");
    for saved in [mime.replace('\r', ""), mime, fixture("partners/escaped-get-reply.xml")] {
        assert_eq!(route(&folder, saved)["record"]["fields"]["text"], "café");
    }
}

#[test]
fn a_packed_reply_that_is_broken_or_past_a_limit_names_the_cause() {
    let document = notice("n", "text");
    let whole = mtom::reply(result(mtom::INCLUDE).as_bytes(), Some(document.as_bytes())).body;
    let rows = [
        (whole[..whole.len() - 6].to_vec(), Code::NotWellFormed, "closing boundary"),
        (
            mtom::reply(result(mtom::INCLUDE).as_bytes(), None).body,
            Code::NotWellFormed,
            "no part \"http://partner.example/1\"",
        ),
        (
            mtom::reply(result(&mtom::INCLUDE.repeat(1000)).as_bytes(), Some(&[0; 1 << 20])).body,
            Code::TooLarge,
            "64 MiB",
        ),
        ([b"--a\n\n".repeat(20_000), whole].concat(), Code::TooLarge, "10000 parts"),
        (wrapped(&format!("<A>{0}</A><B>{0}</B>", escape(&document))).into(), Code::NotWellFormed, "second document"),
        (result(&escape("<!DOCTYPE a><a/>")).into(), Code::DtdForbidden, "not allowed"),
        (result(&escape(&"<a>".repeat(200))).into(), Code::TooDeep, "128"),
        (result("PAYLOAD000000002").into(), Code::NotWellFormed, "no XML document"),
    ];
    for (bytes, code, cause) in rows {
        let content_type = (bytes[0] != b'<').then_some(mtom::CONTENT_TYPE);
        let problem = Document::extract(Payload { content_type, ..Payload::new(&bytes) }).unwrap_err();
        assert!(problem.code == code && problem.detail.contains(cause), "{cause}: {problem}");
    }
}

#[test]
fn a_signature_holds_over_what_an_attachment_stands_for() {
    let signer = Authority::new("CA").issue_rsa("hub");
    let document = notice("n", "genuine");
    let base64 = STANDARD.encode(&document);
    let signed =
        xmlsec::sign(&format!("<GetResponse>{base64}</GetResponse>"), "", &signer).replace(&base64, mtom::INCLUDE);
    let trusted = gridpost_keys::read_chain(signer.chain.as_bytes(), None).unwrap();
    for (attachment, is_good) in [(document.clone(), true), (document.replace("genuine", "altered"), false)] {
        let reply = mtom::reply(signed.as_bytes(), Some(attachment.as_bytes()));
        let payload = Payload { content_type: Some(mtom::CONTENT_TYPE), ..Payload::new(&reply.body) };
        assert_eq!(signature::verify(payload, &trusted[..1]).is_ok(), is_good);
    }
}

#[test]
fn only_an_empty_reply_or_an_envelope_with_no_fault_is_a_receipt() {
    let receiver = SampleReceiver::start(None);
    let (hub, session) = connect(|_| {});
    let client = DirectClient::new(&Folder::example(), json!({ "channel": "soap", "url": receiver.url("/") }), &[]);
    let config = Folder::example().compile().unwrap().config;
    let settings =
        config.config_sets["allocation"].message_types["MeterNotice"].versions[0].acknowledgement.clone().unwrap();
    let ok = envelope("", "<ok/>");
    let refusal = String::from_utf8(fault(200, "not stored").body).unwrap();
    let good = |body: &str| Response::new(200, body);
    let as_1_2 =
        "<soapenv:Fault><soapenv:Reason><soapenv:Text>not stored</soapenv:Text></soapenv:Reason></soapenv:Fault>";
    let rows = [
        (
            good(&fixture("partners/mtom-fault.mime"))
                .with("content-type", "multipart/related; boundary=\"uuid:0000-made-up\""),
            Some("not stored"),
        ),
        (good(&fixture("partners/mtom-fault.mime")).with("content-type", "multipart/related"), Some("not stored")),
        (mtom::reply(refusal.as_bytes(), Some(ok.as_bytes())), Some("not stored")),
        (good(&SoapVersion::V1_2.envelope("", as_1_2)), Some("not stored")),
        (good(&refusal.replace("<soapenv:Body>", "<soapenv:Body><note/>")), Some("not stored")),
        (good(&refusal.replace("<soapenv:Header/>", "<soapenv:Header><a></soapenv:Header>")), Some("cannot be read")),
        (good(&ok.replace("Body", "body")), Some("no Body")),
        (good("{\"error\": true}"), Some("not a SOAP envelope")),
        (good("<Fault>no</Fault>"), Some("not a SOAP envelope")),
        (good("OK"), Some("not a SOAP envelope")),
        (good(&"x".repeat(2 << 20)), Some("not a SOAP envelope")),
        (good(""), None),
        (good("\r\n"), None),
        (good(&ok), None),
        (good(&envelope("", "")), None),
        (good(&envelope("", &"<echo/>".repeat(300_000))), None),
        (mtom::reply(ok.as_bytes(), Some(refusal.as_bytes())), None),
        (mtom::reply(b"", None), None),
    ];
    for (number, (reply, cause)) in rows.into_iter().enumerate() {
        let same = reply.clone();
        receiver.answer_with(move |_| same.clone());
        hub.misbehave(move |_, _| reply.clone());
        for outcome in [client.deliver("<a/>"), RUNTIME.block_on(session.acknowledge(ok.clone(), &settings, TIMEOUT))] {
            match (outcome, cause) {
                (Ok(_), None) => {}
                (Err(error), Some(cause)) => assert!(error.detail.contains(cause), "{number}: {error}"),
                (outcome, _) => {
                    panic!("{number}: {:?}", outcome.map(|answer| answer.summary).map_err(|error| error.detail))
                }
            }
        }
    }
}

#[test]
fn soap_1_2_has_its_own_envelope_and_the_action_in_the_content_type() {
    let receiver = SampleReceiver::start(None);
    let folder = Folder::example();
    let signer = Authority::new("CA").issue_rsa("us");
    folder.write("certs/signer.pem", signer.bundle());
    receiver.answer_with(|call| {
        Response::new(if call.header("content-type").contains("soap+xml") { 202 } else { 415 }, "")
    });
    let deliver = |version: &str| {
        let interface = json!({ "channel": "soap", "url": receiver.url("/"), "action": "urn:take", "soap_version": version,
            "signing_cert_path": "certs/signer.pem" });
        DirectClient::new(&folder, interface, &[]).deliver("<a/>")
    };
    assert!(deliver("1.1").unwrap_err().detail.contains("soap_version"));
    deliver("1.2").unwrap();

    let (hub, session) = connect(|folder| {
        folder.set("connections/mmc.json", "soap_version", json!("1.2"));
        folder.set("connections/mmc.json", "overrides", json!({ "list_action": "urn:take" }));
    });
    hub.misbehave(|_, proper| mtom::reply(&proper.body, None));
    assert_eq!(list(&*session).unwrap(), ["a&b"]);
    for request in [receiver.accepted().remove(0), hub.requests(|_| true).remove(0)] {
        assert_eq!(request.header("content-type"), "application/soap+xml; charset=utf-8; action=\"urn:take\"");
        assert!(!request.headers.contains_key("soapaction"));
        assert!(request.text().contains("Envelope xmlns:soapenv=\"http://www.w3.org/2003/05/soap-envelope\""));
    }
    assert!(xmlsec::verifies(&receiver.accepted()[0].text(), &signer));
}

#[test]
fn a_call_with_a_certificate_that_ends_in_a_renegotiation_gets_a_hint() {
    let authority = Authority::new("CA");
    let folder = Folder::example();
    let certificate = folder.write("server.pem", authority.issue("server").bundle());
    folder.write("certs/ca.crt", &authority.root);
    folder.write("certs/client.pem", authority.issue("client").bundle());
    for (has_certificate, waits) in [(true, true), (true, false), (false, false)] {
        let address = format!("127.0.0.1:{}", free_port());
        let mut openssl = Command::new("openssl");
        openssl.args(["s_server", "-tls1_2", "-accept", &address, "-cert", &certificate, "-cert_chain", &certificate]);
        let mut server =
            Running(openssl.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap());
        let mut lines = BufReader::new(server.0.stdout.take().unwrap()).lines().map_while(Result::ok);
        assert!(lines.any(|line| line.starts_with("ACCEPT")));
        let peer = std::thread::spawn(move || {
            assert!(lines.any(|line| line.starts_with("POST /")));
            server.0.stdin.as_ref().unwrap().write_all(b"R\n").unwrap();
            assert!(lines.any(|line| line.contains("SSL_do_handshake")));
            waits.then_some((server, lines))
        });
        let mut interface = json!({ "channel": "http", "url": format!("https://{address}/"), "ca_cert_path": "certs/ca.crt", "timeout": "15s" });
        if has_certificate {
            interface["auth"] = json!({ "type": "client_certificate", "client_cert_path": "certs/client.pem" });
        }
        let error = DirectClient::new(&folder, interface, &[]).deliver("<a/>\n").unwrap_err();
        assert_eq!(error.detail.contains("by renegotiation"), has_certificate, "{error}");
        assert_ne!(error.failure, Failure::Permanent);
        peer.join().unwrap();
    }
}
