use gridpost_domain::limits::MAX_MESSAGE_BYTES;
use gridpost_support::command::{route, route_with};
use gridpost_support::documents::{METER, example, notice, utf16};
use gridpost_support::folder::Folder;
use gridpost_xml::soap::envelope;
use serde_json::json;

const DECLARATION: &str = "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n";

fn forwarded(folder: &Folder, message: impl AsRef<[u8]>) -> String {
    route_with(folder, message, &["--print", "archive/raw"]).expect(0).stdout
}

#[test]
fn entities_references_and_cdata_read_as_their_text() {
    let folder = Folder::example();
    for (xml, text) in
        [("A &amp; B", "A & B"), ("&#56;71", "871"), ("12<![CDATA[34]]>56", "123456"), ("1<!-- -->2", "12")]
    {
        assert_eq!(route(&folder, notice("n", xml))["record"]["fields"]["text"], text);
    }
    let split = notice("n", "")
        .replace(METER, "&#56;71687<![CDATA[1200]]>00020002")
        .replace(">exchange", ">ex<![CDATA[ch]]>ange");
    let line = route(&folder, split);
    assert_eq!((&line["datasources"], line["deliveries"].as_array().unwrap().len()), (&json!([METER]), 3));
}

#[test]
fn every_encoding_gives_the_same_fields_and_document() {
    let folder = Folder::example();
    let document = notice("n", "café");
    let reply = |encoding: &str| DECLARATION.replace("UTF-8", encoding) + &envelope("", &document[DECLARATION.len()..]);
    let latin1 = reply("ISO-8859-1").chars().map(|character| character as u8).collect();
    for bytes in [reply("UTF-8").into(), format!("\u{feff}{}", reply("UTF-8")).into(), utf16(&reply("UTF-16")), latin1]
    {
        assert_eq!(route(&folder, &bytes)["record"]["fields"]["text"], "café");
        assert_eq!(forwarded(&folder, &bytes), document.trim_end());
    }
}

#[test]
fn a_document_whose_prefixes_are_on_the_envelope_stands_alone() {
    let folder = Folder::example();
    let uri = "urn:example:gridpost:meternotice:1";
    let body = notice("n", "text")[DECLARATION.len()..]
        .replace(&format!(" xmlns=\"{uri}\""), "")
        .replace("<Notice_Series>", "<Notice_Series xsi:type=\"only:Notice\">");
    let prefixes =
        format!("xmlns=\"{uri}\" xmlns:only=\"{uri}\" xmlns:xsi=\"http://www.w3.org/2001/XMLSchema-instance\"");
    let reply = envelope("", &body).replacen("<soapenv:Envelope", &format!("<soapenv:Envelope {prefixes}"), 1);
    let alone = forwarded(&folder, reply);
    assert!(!alone.contains("soapenv"));
    assert_eq!(route(&folder, alone)["outcome"], "routed");
}

#[test]
fn each_limit_and_fault_has_its_code() {
    let folder = Folder::example();
    // The root, its header and Manifest are three levels.
    let nested = |levels: usize| {
        let manifest =
            format!("<Manifest>{}{}</Manifest><Source>", "<a>".repeat(levels - 3), "</a>".repeat(levels - 3));
        notice("n", "").replace("<Source>", &manifest)
    };
    let sized = |bytes: usize| notice("n", "") + &" ".repeat(bytes - notice("n", "").len());
    // The root has one.
    let with_attributes = |count: usize| {
        let attributes: String = (1..count).map(|number| format!(" a{number}=''")).collect();
        notice("n", "").replace("<Source>", &format!("<Manifest{attributes}/><Source>"))
    };
    let with_xml_namespace = |bytes: usize| {
        let manifest = format!("<Manifest><a xmlns='{}'>{}</a></Manifest>", "u".repeat(bytes), "<b/>".repeat(20_000));
        notice("n", "").replace("<Source>", &format!("{manifest}<Source>"))
    };
    let entity = format!("<!DOCTYPE a [<!ENTITY e SYSTEM \"file://{}\">]>", folder.path("service.toml").display());
    let cases = [
        (nested(128), None),
        (envelope("", &nested(128)[DECLARATION.len()..]), None),
        (nested(129), Some("too_deep")),
        (nested(1_000_000), Some("too_deep")),
        (with_attributes(1024), None),
        (with_attributes(1025), Some("too_large")),
        (with_xml_namespace(512), None),
        (with_xml_namespace(513), Some("too_large")),
        (sized(MAX_MESSAGE_BYTES), None),
        (sized(MAX_MESSAGE_BYTES + 1), Some("too_large")),
        (notice("n", "&e;").replace(DECLARATION, &entity), Some("dtd_forbidden")),
        (notice("n", "&e;"), Some("not_well_formed")),
        (notice("n", "<p:a/>"), Some("not_well_formed")),
        (notice("n", "") + "<second/>", Some("not_well_formed")),
        (notice("n", "")[..300].to_owned(), Some("not_well_formed")),
        (String::new(), Some("not_well_formed")),
        ("<Other/>".to_owned(), Some("unknown_message_type")),
    ];
    for (index, (message, code)) in cases.iter().enumerate() {
        assert_eq!(route(&folder, message)["code"].as_str(), *code, "case {index}");
    }
}

#[test]
fn a_rejection_names_the_line_in_the_bytes_that_were_received() {
    let invalid = example("7-invalid.xml");
    let reply = envelope("\n\n\n", &invalid[DECLARATION.len()..]);
    let is_bad =
        |line: &str| gridpost_simulation::between(line, "<quantity>", "<").is_some_and(|it| it.parse::<f64>().is_err());
    for message in [invalid, reply] {
        let expected = format!("line {}, element quantity", message.lines().position(is_bad).unwrap() + 1);
        let detail = route(&Folder::example(), &message)["detail"].to_string();
        assert!(detail.contains(&expected), "{detail}");
    }
}

#[test]
fn two_schema_versions_of_a_type_share_its_paths_and_routes() {
    let folder = Folder::example();
    let next = |text: String| text.replace("meternotice:1", "meternotice:2").replace("meteringPoint", "point");
    folder.write("schemas/MeterNotice2.xsd", next(folder.read("schemas/MeterNotice.xsd")));
    let root = "{urn:example:gridpost:meternotice:2}MeterNotice";
    let version = json!({ "root": root, "schema": "schemas/MeterNotice2.xsd", "datasource": "//n:point" });
    folder.set("config_sets/allocation.json", "message_types/MeterNotice/versions", json!([version]));
    for message in [notice("n", "hello"), next(notice("n", "hello"))] {
        let line = route(&folder, message);
        let seen = json!([
            line["message_type"],
            line["datasources"],
            line["record"]["fields"]["text"],
            line["deliveries"][2]["receiver"]
        ]);
        assert_eq!(seen, json!(["MeterNotice", [METER], "hello", "archive"]));
    }
    assert_eq!(route(&folder, notice("n", "").replace("meternotice:1", "meternotice:2"))["code"], "schema_invalid");
}

#[test]
fn a_schema_may_import_a_code_list_of_660_kilobytes() {
    let folder = Folder::example();
    let note = format!("<xs:annotation><xs:documentation>{}</xs:documentation></xs:annotation>", "x".repeat(300));
    let codes: String =
        (0..1700).map(|code| format!("<xs:enumeration value=\"K{code}\">{note}</xs:enumeration>")).collect();
    let list = format!(
        "<xs:schema xmlns:xs=\"http://www.w3.org/2001/XMLSchema\" targetNamespace=\"urn:codes\"><xs:simpleType name=\"Kind\">\
         <xs:restriction base=\"xs:NMTOKEN\">{codes}</xs:restriction></xs:simpleType></xs:schema>"
    );
    assert!(list.len() > 660_000);
    folder.write("schemas/code lists/codes.xsd", list);
    let import = "<xs:import namespace=\"urn:codes\" schemaLocation=\"code%20lists/codes.xsd\"/><xs:include";
    folder.replace("schemas/MeterNotice.xsd", "<xs:include", import);
    folder.replace(
        "schemas/MeterNotice.xsd",
        "\"kind\" type=\"xs:string\"",
        "\"kind\" xmlns:c=\"urn:codes\" type=\"c:Kind\"",
    );
    folder.route("enrx_org_004", &[]);
    let code = |kind: &str| route(&folder, notice("n", "").replace("exchange", kind))["code"].clone();
    assert_eq!([code("K1699"), code("K1700")], ["no_receiver", "schema_invalid"]);
}
