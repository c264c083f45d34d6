//! What is legal and cannot work, and what a parser alone would explain badly.

use gridpost_config::Severity::{self, Error, Warning};
use gridpost_support::command::route;
use gridpost_support::documents::{example, notice};
use gridpost_support::folder::Folder;
use gridpost_support::sending;
use serde_json::{Value, json};

const SET: &str = "config_sets/allocation.json";
const ROUTES: &str = "routes/enrx_org_004.json";
const BILLING: &str = "receivers/billing.json";

/// As `check` prints them, without those about the example's made-up EAN.
fn findings(folder: &Folder) -> Vec<(Severity, String)> {
    let all = folder.compile().map_or_else(|findings| findings, |compiled| compiled.warnings);
    let all = all.into_iter().map(|finding| (finding.severity, finding.to_string()));
    all.filter(|(_, said)| !said.contains("wrong check digit")).collect()
}

#[track_caller]
pub(super) fn assert_finds(folder: &Folder, severity: Severity, words: &[&str]) {
    let found = findings(folder);
    assert!(
        matches!(&found[..], [(it, said)] if *it == severity && words.iter().all(|word| said.contains(word))),
        "{words:?}: {found:#?}"
    );
}

#[test]
fn each_mistake_is_found_with_its_remedy() {
    let notice = "message_types/MeterNotice";
    let series = "message_types/MeasurementSeriesNotification";
    let rows: [(&str, String, Value, Severity, &[&str]); 27] = [
        (ROUTES, "routes/0/when".into(), json!("//m:startDateTime > 20260101"), Error, &["holds a time", "translate("]),
        (ROUTES, "routes/0/when".into(), json!("//m:quantity > 2026-01-01"), Error, &["subtraction"]),
        (ROUTES, "routes/1/when".into(), json!("//n:kind = '${kind}'"), Error, &["`${kind}`", "$${kind}"]),
        (ROUTES, "routes/1/when".into(), json!("//kind = 'exchange'"), Error, &["write `n:kind`"]),
        (ROUTES, "routes/1/when".into(), json!("//n:kind = 'a' or //n:knid = 'b'"), Error, &["`n:knid`"]),
        // The header has a wildcard, in which it could be.
        (ROUTES, "routes/1/when".into(), json!("//n:Extension = 'a'"), Warning, &["`n:Extension`"]),
        (SET, format!("{notice}/datasource"), json!("//meteringPoint"), Error, &["whose", "write `n:meteringPoint`"]),
        (ROUTES, "routes/0/when".into(), json!("//m:Point/quantity > 1"), Error, &["write `m:quantity`"]),
        (ROUTES, "routes/0/when".into(), json!("//m:quantiy > 1"), Error, &["did you mean `m:quantity`"]),
        (
            SET,
            format!("{notice}/datasource"),
            json!("/*/n:Notice_Series/meteringPoint"),
            Error,
            &["whose", "write `n:meteringPoint`"],
        ),
        (
            SET,
            format!("{notice}/datasource"),
            json!("normalize-space(//m:meteringPoint)"),
            Error,
            &["whose", "write `n:meteringPoint`"],
        ),
        (SET, format!("{notice}/datasource"), json!("/*/n:meteringPoint"), Error, &["n:Notice_Series"]),
        (SET, format!("{notice}/datasource"), json!("//n:meteringPoint | //n:point"), Warning, &["`n:point`"]),
        (SET, format!("{notice}/fields/kind"), json!("/*/n:Notice_Series/n:knid"), Error, &["did you mean `n:kind`"]),
        (SET, format!("{notice}/fields/kind"), json!("/*/n:Notice_Series/@kind"), Error, &["`@kind`"]),
        (
            SET,
            format!("{notice}/acknowledgement/reference"),
            json!("/*/Notice_Series"),
            Error,
            &["write `n:Notice_Series`"],
        ),
        (SET, format!("{notice}/queue_name"), json!({ "fixed": "all" }), Warning, &["EOIO"]),
        (SET, format!("{series}/queue_name/xpath"), json!("/*/m:Measurement_Series/mRID"), Error, &["write `m:mRID`"]),
        (SET, format!("{series}/value_element"), json!("price.amount"), Error, &["null", "quantity"]),
        (
            SET,
            format!("{series}/series_fields/role"),
            json!("MarketParticipant"),
            Error,
            &["write `m:MarketParticipant`"],
        ),
        (SET, format!("{series}/series_fields/unit"), json!("m:mRID"), Error, &["another name"]),
        (
            ROUTES,
            "routes/0/when".into(),
            json!("/*/*/m:Detail_Series/m:Point[quantity > 1]"),
            Error,
            &["write `m:quantity`"],
        ),
        (
            ROUTES,
            "routes/0/when".into(),
            json!("//m:startDateTime >= '2026-01-01'"),
            Error,
            &["always false", "translate("],
        ),
        (ROUTES, "routes/0/when".into(), json!("//m:Point/@quality = 'A04'"), Error, &["`@quality`"]),
        (
            ROUTES,
            "routes/0/when".into(),
            json!("//m:mRID = 871687120000020002"),
            Error,
            &["write '871687120000020002'"],
        ),
        (BILLING, "interfaces/documents/url".into(), json!("https://a.example/${STAGE}/in"), Error, &["`${STAGE}`"]),
        ("connections/mmc.json", "soap_version".into(), json!(1.2), Error, &["in quotes"]),
    ];
    for (file, path, value, severity, words) in rows {
        let folder = Folder::example();
        folder.set(file, &path, value);
        assert_finds(&folder, severity, words);
    }
}

#[test]
fn a_queue_name_with_no_qos_is_an_error() {
    let folder = Folder::example();
    folder.set(SET, "message_types/MeasurementSeriesNotification/qos", Value::Null);
    assert_finds(&folder, Error, &["queue_name", "\"EOIO\""]);
}

#[test]
fn a_comparison_with_a_code_that_the_schema_lacks_is_an_error() {
    let folder = Folder::example();
    let listed = "<xs:element name='kind'><xs:simpleType><xs:restriction base='xs:string'>\
                  <xs:enumeration value='exchange'/></xs:restriction></xs:simpleType></xs:element>";
    folder.replace("schemas/MeterNotice.xsd", "<xs:element name=\"kind\" type=\"xs:string\"/>", listed);
    assert_eq!(findings(&folder), []);
    folder.set(ROUTES, "routes/1/when", json!("//n:kind = 'Exchange'"));
    assert_finds(&folder, Error, &["always false", "did you mean `exchange`"]);
}

#[test]
fn silence_cannot_count_as_a_yes_where_nobody_fetches_a_no() {
    let folder = sending::folder();
    folder.set(sending::RECEIVER, "interfaces/fcr/answer/silence", json!("accepted"));
    assert!(folder.compile().is_ok());
    folder.set("config_sets/balancing.json", "message_types/Verdict/answers", Value::Null);
    let errors = Vec::from_iter(findings(&folder).into_iter().filter(|(severity, _)| *severity == Error));
    assert!(matches!(&errors[..], [(_, said)] if said.contains("none would come")), "{errors:#?}");
}

#[test]
fn the_mmc_hubs_header_takes_no_eic() {
    let folder = sending::folder();
    folder.set(sending::RECEIVER, "interfaces/fcr/receiver_id", json!("10X1001A1001A361"));
    assert!(findings(&folder).iter().any(|(severity, said)| *severity == Error && said.contains("not 13 digits")));
}

#[test]
fn two_roles_at_datahub_are_told_apart_by_their_clients() {
    let folder = Folder::empty();
    gridpost_support::command::gridpost(&["init", "--hub", "datahub", folder.root()]).expect(0);
    folder.set("connections/datahub.json", "enabled", json!(true));
    folder.write("connections/second.json", folder.read("connections/datahub.json"));
    let mut schedules: Value = serde_json::from_str(&folder.read("schedules/schedule_config.json")).unwrap();
    let first = schedules["schedules"][0].take();
    let second = gridpost_support::with(first.clone(), json!({ "id": "second", "connection_id": "second" }));
    folder.set("schedules/schedule_config.json", "schedules", json!([first, second]));
    assert!(findings(&folder).iter().any(|(severity, said)| *severity == Error && said.contains("twice")));
    folder.set("connections/second.json", "auth/client_id", json!("the-other-role"));
    assert!(folder.compile().is_ok());
}

#[test]
fn a_direct_upload_needs_the_messages_id_in_its_name() {
    for (upload, severity) in [("direct", Error), ("rename", Warning)] {
        let folder = Folder::example();
        let interface = json!({
            "channel": "sftp", "host": "files.example", "username": "me", "password": "env:PASSWORD",
            "host_key": "SHA256:uNiVztksCsDhcc0u9e8BujQXVUpKZIDTMczCvj3tD2s", "upload": upload, "file_name": "{{ date }}",
        });
        folder.set("receivers/archive.json", "interfaces/raw", interface);
        assert_finds(&folder, severity, &["{{ message_id }}"]);
    }
}

#[test]
fn two_namespaces_may_not_race_for_a_type_with_no_datasource() {
    let folder = Folder::example();
    folder.write(
        "service.toml",
        folder.read("service.toml") + "source_ean = '8716867000000'\nclient_cert_path = 'secretsmanager:b'",
    );
    let both = json!([{ "namespace_id": "enrx_org_004" }, { "namespace_id": "enrx_org_006" }]);
    folder.set("schedules/schedule_config.json", "schedules/0/namespaces", both);
    assert_finds(&folder, Warning, &["whichever lists a message first"]);
    ["datasource", "search"]
        .into_iter()
        .for_each(|key| folder.set(SET, &format!("message_types/MeterNotice/{key}"), Value::Null));
    assert_finds(&folder, Error, &["whichever lists a message first", "`MeterNotice` has no `datasource`"]);
}

#[test]
fn only_an_undeclared_prefix_is_sent_to_xml_namespaces() {
    for (when, is_sent) in [("//q:mRID", true), ("//m:mRID[", false)] {
        let folder = Folder::example();
        folder.set(ROUTES, "routes/0/when", json!(when));
        let found = findings(&folder);
        assert!(matches!(&found[0], (Error, said) if said.contains("`xml_namespaces`") == is_sent), "{found:#?}");
    }
}

#[test]
fn paths_that_can_match_get_no_finding() {
    let sound = [
        "//m:Manifest/any/thing = //m:Manifest/@any and //n:Extension/n:code",
        "//m:Point[../m:resolution = 'PT1H']/m:quantity > '1000.5'",
        "(//m:Source | //m:Receiver)/* = 1 and not(true())",
        "/*[local-name() = 'a']//text()/../following-sibling::m:quantity",
        "count(//m:quantity/ancestor::m:Detail_Series/m:Product) > 0",
    ];
    for when in sound {
        let folder = Folder::example();
        folder.set(ROUTES, "routes/0/when", json!(when));
        assert_eq!(findings(&folder), [], "{when}");
    }
}

#[test]
fn a_schema_may_begin_with_a_blank_line() {
    let folder = Folder::example();
    let schema = folder.read("schemas/MeterNotice.xsd");
    assert!(schema.starts_with("<?xml "));
    folder.write("schemas/MeterNotice.xsd", format!("\r\n{schema}"));
    assert_eq!(findings(&folder), []);
}

#[test]
fn a_later_version_that_lacks_an_inherited_datasource_is_an_error() {
    let folder = Folder::example();
    let second = folder.read("schemas/MeterNotice.xsd").replace("meternotice:1", "meternotice:2");
    let version = json!([{ "root": "{urn:example:gridpost:meternotice:2}MeterNotice", "schema": "schemas/2.xsd" }]);
    folder.set(SET, "message_types/MeterNotice/versions", version);
    folder.write("schemas/2.xsd", &second);
    assert_eq!(findings(&folder), []);
    folder.write("schemas/2.xsd", second.replace("meteringPoint", "accountingPoint"));
    assert_finds(&folder, Error, &["versions[0].datasource", "n:accountingPoint"]);
}

#[test]
fn a_file_that_is_something_else_or_hides_a_character_says_what_to_do() {
    let stylesheet = "<xsl:stylesheet version='1.0' xmlns:xsl='http://www.w3.org/1999/XSL/Transform'/>";
    let assertion = "<xs:schema xmlns:xs='http://www.w3.org/2001/XMLSchema'><xs:element name='a'><xs:complexType>\
        <xs:assert test='true()'/></xs:complexType></xs:element></xs:schema>";
    let rows: [(&str, &str, Severity, &[&str]); 7] = [
        ("templates/notice.json.j2", stylesheet, Error, &["XSLT", "MiniJinja"]),
        ("templates/notice.json.j2", "{{ document | xpath('/*/Notice_Series') }}", Error, &["write `n:Notice_Series`"]),
        ("schemas/MeterNotice.xsd", assertion, Error, &["XSD 1.1", "take out"]),
        (ROUTES, "{\n  // none yet\n  \"routes\": []\n}", Error, &["line 2", "no comments", "description"]),
        (ROUTES, "{ \"description\": \"http://a\", \"routes\": [], }", Error, &["no comma after"]),
        (ROUTES, "{\n\u{a0}\"routes\": []\n}", Error, &["line 2", "no-break space"]),
        ("service.toml", "\newx_namespaces\u{a0}= []", Error, &["line 2", "no-break space"]),
    ];
    for (file, text, severity, words) in rows {
        let folder = Folder::example();
        folder.write(file, text);
        assert_finds(&folder, severity, words);
    }
}

#[test]
fn a_sender_is_told_what_was_expected() {
    let stays = example("1-stays.xml");
    let rows = [
        (stays.replacen("<position>1</position>", "", 1), "element quantity: expected position in its place"),
        (
            notice("n", "").replace("<kind>exchange</kind>", "").replace("<text></text>", ""),
            "expected meteringPoint or kind before its end",
        ),
        (format!("\n{stays}"), "line 2: nothing may come before `<?xml`; remove"),
        ("{ \"a\": \"<b/>\" }".to_owned(), "it is JSON; send the document as XML"),
    ];
    for (message, detail) in rows {
        let line = route(&Folder::example(), message);
        assert!(line["detail"].as_str().is_some_and(|it| it.contains(detail)), "{detail}: {line}");
    }
}

#[test]
fn a_withdrawal_goes_only_where_it_can_be_understood() {
    let withdrawal_to = |receiver: &str, interface: &str| json!({ "message_type": "gridpost.withdrawal", "receiver": receiver, "interface": interface });
    let folder = Folder::example();
    folder.set(ROUTES, "routes/0", withdrawal_to("billing", "readings"));
    assert!(folder.compile().unwrap().config.routes_withdrawals_of(&"enrx_org_004".parse().unwrap()));
    folder.set(ROUTES, "routes/0/when", json!("true()"));
    assert_finds(&folder, Error, &["remove `when`"]);
    folder.set(ROUTES, "routes/0", withdrawal_to("billing", "readings"));
    folder.set(BILLING, "interfaces/readings/format", json!("csv"));
    assert_finds(&folder, Error, &["a withdrawal has none"]);

    let folder = sending::folder();
    folder.set("routes/bsp.json", "routes/0", withdrawal_to("tennet", "fcr"));
    assert_finds(&folder, Error, &["tennet/fcr is a hub"]);
}

#[test]
fn a_root_with_no_prefix_is_told_where_the_schema_has_it() {
    let folder = Folder::example();
    let root = folder.compile().unwrap().config.config_sets["allocation"].message_types["MeterNotice"].versions[0]
        .root
        .clone();
    folder.set(SET, "message_types/MeterNotice/root", json!(root.local));
    assert_finds(&folder, Error, &[&format!("in the XML namespace {};", root.xml_namespace)]);
}
