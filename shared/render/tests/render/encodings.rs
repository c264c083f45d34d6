//! A body's bytes match what it claims, and its numbers stay numbers.

use gridpost_support::command::offline_gridpost;
use gridpost_support::documents::example;
use gridpost_support::folder::Folder;
use gridpost_support::with;
use serde_json::{Value, json};

/// What the receiver gets, or else why not. The series' id is `text`, and its first quantity negative.
fn body(interface: Value, template: &str, text: &str) -> Result<Vec<u8>, String> {
    let folder = Folder::example().without_rules();
    folder.write("templates/t", template);
    folder.route("enrx_org_004", &[("MeasurementSeriesNotification", "archive/raw")]);
    folder.route("enrx_org_006", &[("MeasurementSeriesNotification", "archive/raw")]);
    folder.set(
        "receivers/archive.json",
        "interfaces/raw",
        with(json!({ "channel": "s3", "bucket": "inbox" }), interface),
    );
    let document =
        example("1-stays.xml").replace(">stays<", &format!(">{text}<")).replacen("<quantity>", "<quantity>-", 1);
    let file = folder.write("message.xml", document);
    let arguments =
        ["route", "--config", folder.root(), "--namespace", "enrx_org_004", "--print", "archive/raw", &file];
    let output = offline_gridpost().args(arguments).output().unwrap();
    if output.status.success() { Ok(output.stdout) } else { Err(String::from_utf8_lossy(&output.stderr).into_owned()) }
}

fn templated(output: &str) -> Value {
    json!({ "format": "template", "template": "templates/t", "output": output })
}

#[test]
fn xml_is_written_in_the_encoding_that_it_declares() {
    let declared = |label: &str| format!("<?xml version='1.0' encoding='{label}'?><a>{{{{ readings[0].series }}}}</a>");
    for (label, end) in [
        ("ISO-8859-1", &b"<a>\xc5&#8364;</a>"[..]),
        ("windows-1252", b"<a>\xc5\x80</a>"),
        ("US-ASCII", b"<a>&#197;&#8364;</a>"),
        ("UTF-16", b"\xc5\0\xac\x20<\0/\0a\0>\0"),
        ("utf-8", "<a>Å€</a>".as_bytes()),
    ] {
        assert!(body(templated("xml"), &declared(label), "Å€").unwrap().ends_with(end), "{label}");
    }
    let in_cdata = declared("ISO-8859-1").replace("{{", "<![CDATA[{{").replace("}}", "}}]]>");
    assert!(body(templated("xml"), &in_cdata, "€").unwrap_err().contains("that ISO-8859-1 lacks"));
    let as_utf8 = with(templated("xml"), json!({ "content_type": "text/xml; charset=UTF-8" }));
    assert_eq!(
        body(as_utf8, &declared("ISO-8859-1"), "Å").unwrap(),
        "<?xml version=\"1.0\" encoding=\"UTF-8\"?><a>Å</a>".as_bytes()
    );
}

#[test]
fn any_other_body_is_in_the_charset_of_its_content_type() {
    let latin1 = with(templated("text"), json!({ "content_type": "text/plain; charset=iso-8859-1" }));
    assert_eq!(body(latin1.clone(), "{{ readings[0].series }}", "Å").unwrap(), b"\xc5");
    assert!(body(latin1, "{{ readings[0].series }}", "€").unwrap_err().contains("that iso-8859-1 lacks"));
}

#[test]
fn a_number_with_a_decimal_comma_stays_a_number() {
    let text = |body: Result<Vec<u8>, String>| String::from_utf8(body.unwrap()).unwrap();
    let csv = text(body(json!({ "format": "csv", "delimiter": ";", "decimal_separator": "," }), "", "a.b"));
    let cells = Vec::from_iter(csv.lines().nth(1).unwrap().split(';'));
    assert!(cells[0] == "a.b" && cells[4].starts_with("-0,"), "{cells:?}");
    for (value, is_number) in [("-0,25", true), ("-1.234,5", true), ("-1 234,5", true), ("-1,5+1", false)] {
        assert_eq!(
            !text(body(templated("csv"), "{{ readings[0].series }}", value)).contains('\''),
            is_number,
            "{value}"
        );
    }
}
