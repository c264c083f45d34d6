use gridpost_support::command::gridpost;
use gridpost_support::documents::{METER, notice, utf16};
use gridpost_support::folder::Folder;
use serde_json::json;

const SET: &str = "config_sets/allocation.json";
const ROUTES: &str = "routes/enrx_org_004.json";
const BILLING: &str = "receivers/billing.json";
const SCHEDULES: &str = "schedules/schedule_config.json";

#[test]
fn one_run_names_the_file_the_place_and_the_remedy_of_every_problem() {
    let mistakes = [
        ("connections/mmc.json", "max_paralel_gets", json!(2), "did you mean `max_parallel_gets`"),
        ("connections/mmc.json", "timeout", json!("soon"), "30s"),
        (SET, "message_types/MeterNotice/datasource", json!("/*/x:id"), "xml_namespaces"),
        (SET, "message_types/MeterNotice/qos", json!("AT_LEAST_ONCE"), "EOIO"),
        (SET, "message_types/MeasurementSeriesNotification/schema", json!("schemas/gone.xsd"), "add the file"),
        (ROUTES, "routes/0/receiver", json!("biling"), "did you mean `billing`"),
        (ROUTES, "routes/1/interface", json!("nowhere"), "receivers/billing.json"),
        (ROUTES, "routes/2/when", json!("matches(., 'a')"), "correct the expression"),
        (ROUTES, "routes/3/message_type", json!("MeterNotise"), "did you mean `MeterNotice`"),
        ("routes/enrx_org_006.json", "routes/0/receiver", json!("billing"), "allowed_namespaces"),
        (BILLING, "interfaces/documents/url", json!("http://billing.example/"), "allow_plaintext"),
        (BILLING, "interfaces/readings/webhook_secret", json!("hunter2"), "env:<VARIABLE>"),
        ("receivers/archive.json", "interfaces/raw/prefix", json!("*"), "without `*`"),
        (SCHEDULES, "schedules/0/connection_id", json!("mnc"), "did you mean `mmc`"),
        (SCHEDULES, "schedules/0/namespaces/0/fallback_namespace_id", json!("enrx_org_007"), "enrx_org_00"),
    ];
    let folder = Folder::example();
    mistakes.iter().for_each(|(file, path, value, _)| folder.set(file, path, value.clone()));
    let ran = gridpost(&["check", folder.root(), "--json"]).expect(2);
    let findings = ran.lines();
    for (file, path, _, remedy) in mistakes {
        let is_it = |it: &&serde_json::Value| {
            it["file"] == file && it["place"].as_str().unwrap().replace(['.', '['], "/").replace(']', "") == path
        };
        let finding = findings.iter().find(is_it).unwrap_or_else(|| panic!("{file} {path}:\n{}", ran.stdout));
        assert!(finding["severity"] == "error" && finding["remedy"].as_str().unwrap().contains(remedy), "{finding}");
    }
    assert!(!ran.stdout.contains("hunter2"));
}

#[test]
fn broken_syntax_and_a_repeated_key_are_named_with_their_line() {
    let cases = [
        (ROUTES, "{\n\"routes\": [],\n}", "line 3"),
        (ROUTES, "{\"routes\": [],\n\"routes\": []}", "line 2"),
        ("service.toml", "\newx_namespaces = [“a”]", "line 2"),
    ];
    for (file, text, place) in cases {
        let folder = Folder::example();
        folder.write(file, text);
        let finding = folder.compile().err().unwrap().remove(0);
        assert_eq!((finding.file.as_str(), finding.place.as_str()), (file, place));
    }
}

#[test]
fn a_wrong_check_digit_another_source_ean_and_a_shared_connection_only_warn() {
    let folder = Folder::example();
    folder.write(
        "service.toml",
        folder.read("service.toml") + "source_ean = \"8712345000004\"\nclient_cert_path = \"secretsmanager:b\"",
    );
    let both = json!([{ "namespace_id": "enrx_org_004" }, { "namespace_id": "enrx_org_006" }]);
    folder.set(SCHEDULES, "schedules/0/namespaces", both);
    let said = gridpost(&["check", folder.root()]).expect(0).stdout;
    for warning in ["wrong check digit", "differs from its connection's", "whichever lists a message first owns it"] {
        assert!(said.contains(warning), "{said}");
    }
}

#[test]
fn two_connections_may_not_poll_one_mailbox_for_one_type() {
    let rows = [
        ("MeterNotice", "description", json!("a copy"), 2),
        ("MeterNotice", "protocol", json!("mmc-hub"), 2),
        ("MeterNotice", "receiver_ean", json!("8712345000004"), 0),
        ("MeterNotice", "enabled", json!(false), 0),
        ("MeasurementSeriesNotification", "description", json!("for the other type"), 0),
    ];
    for (message_type, key, value, status) in rows {
        let folder = Folder::example();
        folder.write("connections/twin.json", folder.read("connections/mmc.json"));
        folder.set("connections/twin.json", key, value);
        let entry = |id: &str, name: &str| json!({ "id": id, "connection_id": id, "message_types": [name], "namespaces": [{ "namespace_id": "enrx_org_004" }] });
        folder.set(SCHEDULES, "schedules", json!([entry("mmc", "MeterNotice"), entry("twin", message_type)]));
        let said = gridpost(&["check", folder.root()]).expect(status).stdout;
        assert_eq!(said.contains("`mmc` and `twin`"), status == 2, "{said}");
    }
}

#[test]
fn files_as_windows_saves_them_give_the_same_configuration() {
    let clean = Folder::example().compile().unwrap();
    let savers: [fn(&str) -> Vec<u8>; 3] =
        [|text| format!("\u{feff}{text}").into(), |text| text.replace('\n', "\r\n").into(), utf16];
    for save in savers {
        let folder = Folder::example();
        for file in ["service.toml", SET, ROUTES, SCHEDULES, "templates/notice.json.j2", "datasources/enrx_org_004.csv"]
        {
            folder.write(file, save(&folder.read(file)));
        }
        let saved = folder.compile().unwrap();
        assert_eq!((&saved.config, &saved.datasources), (&clean.config, &clean.datasources));
    }
}

#[test]
fn a_schema_reaches_nothing_outside_the_folder() {
    let outside = Folder::example();
    let absolute = outside.path("schemas/Header.xsd").display().to_string();
    let climbing = format!("{}{absolute}", "../".repeat(8));
    for location in [&absolute, &climbing, &format!("file://{absolute}"), "http://127.0.0.1:9/Header.xsd"] {
        let folder = Folder::example();
        folder.replace("schemas/MeterNotice.xsd", "\"Header.xsd\"", &format!("\"{location}\""));
        let finding = folder.compile().err().unwrap().remove(0);
        assert!(finding.problem.contains("does not compile") && finding.problem.contains("Header.xsd"), "{finding}");
    }
}

#[test]
fn every_interface_in_the_manual_passes_check_and_its_template_runs() {
    let manual = concat!(
        include_str!("../../../docs/receivers.md"),
        include_str!("../../../docs/mappings.md"),
        include_str!("../../../docs/collecting.md"),
    );
    let folder = Folder::example();
    folder.write("schemas/profile.xsd", include_str!("../../../examples/xslt/profile.xsd"));
    let blocks = |language: &'static str| manual.split("```").filter_map(move |block| block.strip_prefix(language));
    let auths = manual.split('`').filter(|text| text.starts_with("{ \"type\""));
    let with_auth =
        auths.map(|auth| format!("{{ \"channel\": \"http\", \"url\": \"https://a.example\", \"auth\": {auth} }}"));
    let interfaces: Vec<String> = blocks("json").skip(1).map(str::to_owned).chain(with_auth).collect();
    assert_eq!(interfaces.len(), 16);
    for (number, interface) in interfaces.iter().enumerate() {
        folder.set(BILLING, &format!("interfaces/n{number}"), serde_json::from_str(interface).unwrap());
    }
    folder.write("receivers/whole.json", blocks("json").next().unwrap());
    folder.write("templates/notice.json.j2", blocks("jinja").next().unwrap());
    gridpost(&["check", folder.root()]).expect(0);
    let printed =
        gridpost_support::command::route_with(&folder, notice("n", "a \"b\""), &["--print", "billing/notices"])
            .expect(0)
            .stdout;
    assert_eq!(
        serde_json::from_str::<serde_json::Value>(&printed).unwrap(),
        json!({ "meter": METER, "texts": ["a \"b\""] })
    );
}
