//! `environments/`, and the files that are kept with a version.

use gridpost_config::{Channel, Compiled, Options, Purpose, compile};
use gridpost_support::command::gridpost;
use gridpost_support::documents::utf16;
use gridpost_support::folder::Folder;
use gridpost_support::pki::Authority;
use serde_json::json;

const BILLING: &str = "receivers/billing.json";

fn compiled_in(environment: &str, folder: &Folder) -> Compiled {
    let options = Options { purpose: Purpose::Check, now: jiff::Timestamp::UNIX_EPOCH, environment: &|_| None };
    compile(Some(environment), &folder.path(""), &options).unwrap()
}

fn with_names() -> Folder {
    let folder = Folder::example();
    folder.set(BILLING, "interfaces/readings/url", json!("https://${host}:${port}/in"));
    folder.set(BILLING, "interfaces/readings/headers", json!({ "X-Note": "${note} $${host}" }));
    folder.set(BILLING, "description", json!("${anything}"));
    folder.replace("service.toml", "8716867000000", "${ean}");
    folder.write(
        "environments/test.toml",
        "host = 'test.example'\nport = 8443\nean = '8712345000004'\nnote = '\", ${port}'",
    );
    folder
}

#[test]
fn values_go_into_strings_as_text_however_the_file_was_saved() {
    let folder = with_names();
    folder.write("environments/windows.toml", utf16(&folder.read("environments/test.toml").replace('\n', "\r\n")));
    for name in ["test", "windows"] {
        let Compiled { config, warnings, .. } = compiled_in(name, &folder);
        let Channel::Http(endpoint) = &config.receivers["billing"].interfaces["readings"].channel else { panic!() };
        assert_eq!(endpoint.url.as_str(), "https://test.example:8443/in");
        assert!(!warnings.iter().any(|finding| finding.problem.contains("${")), "{warnings:?}");
        assert!(json!(endpoint).to_string().contains(r#""\", ${port} ${host}""#));
        assert_eq!(json!(config.namespaces["enrx_org_004"].source_ean), "8712345000004");
    }
}

#[test]
fn an_unset_name_is_one_error_that_says_where_to_set_it() {
    let folder = with_names();
    let check = |flags: &[&str]| gridpost(&[&["check", folder.root()], flags].concat()).expect(2).stdout;
    assert!(check(&[]).contains("pass --env with one of: test"));
    assert!(check(&["--env", "tset"]).contains("did you mean `test`"));
    folder.replace("environments/test.toml", "host =", "hots =");
    let said = check(&["--env", "test"]);
    assert!(said.contains("interfaces.readings.url: `${host}` is not set in environments/test.toml"), "{said}");
    assert_eq!(said.matches("error:").count(), 1, "{said}");
    folder.write("environments/test.toml", "[values]\nhost = 'x'");
    assert!(check(&["--env", "test"]).contains("in no block"));
}

#[test]
fn an_environment_with_a_stack_is_refused_for_another_before_aws_is_asked() {
    let folder = Folder::example();
    folder.write("environments/prod.toml", "stack = 'gridpost-prod'");
    let apply =
        |flags: &[&str]| gridpost(&[&["apply", folder.root(), "--env", "prod"], flags].concat()).expect(2).stderr;
    assert!(apply(&[]).contains("is for the stack `gridpost-prod`, and this is `gridpost`"));
    assert!(apply(&["--stack", "gridpost-prod"]).contains("no usable AWS credentials"));
}

#[test]
fn no_key_or_secret_is_among_the_files_that_are_kept_wherever_it_lies() {
    let folder = Folder::example();
    let authority = Authority::new("CA");
    let credential = authority.issue("org4");
    folder.write_secret("enrx_org_004", &credential);
    folder.write_credential("signing", &credential);
    folder.replace("service.toml", "submitters =", "client_key_path = 'certs/enrx_org_004.pem'\nsubmitters =");
    folder.write("hub.crt", &authority.root);
    folder.replace("connections/mmc.json", "secretsmanager:example/hub-ca", "hub.crt");
    folder.set(
        BILLING,
        "interfaces/readings/auth",
        json!({ "type": "basic", "username": "me", "password": "env:PASSWORD" }),
    );
    for stray in [".env", "passwords.txt", "schemas/notes.txt", "README.md", "environments/old.toml"] {
        folder.write(stray, "password = 'sesame'");
    }
    folder.write("tests/invalid/key.txt", &credential.key);
    let files = folder.compile().unwrap().source.files;
    for (path, bytes) in &files {
        let text = String::from_utf8_lossy(bytes);
        assert!(!text.contains("PRIVATE KEY") && !text.contains("sesame"), "{path}");
    }
    let wanted =
        ["hub.crt", "service.toml", "schemas/Header.xsd", "datasources/enrx_org_004.csv", "tests/invalid/input.xml"];
    assert_eq!(wanted.map(|path| files.contains_key(path)), [true; 5]);
}

#[test]
fn check_names_each_mistake_in_search_and_expect() {
    const MEASUREMENTS: &str = "message_types/MeasurementSeriesNotification";
    for (path, value, words) in [
        (format!("{MEASUREMENTS}/search"), json!(["serie"]), "did you mean `series`"),
        (format!("{MEASUREMENTS}/expect/daily_by"), json!("9am"), "not a time of day"),
        (format!("{MEASUREMENTS}/expect/alarm_below"), json!(99), "99% is 0.99"),
        (format!("{MEASUREMENTS}/expect"), json!({}), "`daily_by` is missing"),
        ("message_types/MeterNotice/expect".to_owned(), json!({ "daily_by": "9:00" }), "`time_series` is missing"),
    ] {
        let folder = Folder::example();
        folder.set("config_sets/allocation.json", &path, value);
        let said = gridpost(&["check", folder.root()]).expect(2).stdout;
        assert!(said.contains(words) && said.matches("error:").count() == 1, "{said}");
    }
    let folder = Folder::example();
    folder.set("config_sets/allocation.json", &format!("{MEASUREMENTS}/search"), json!(["datasource"]));
    gridpost(&["check", folder.root()]).expect(0);
    folder.set("config_sets/allocation.json", &format!("{MEASUREMENTS}/fields/datasource"), json!("/*"));
    assert!(gridpost(&["check", folder.root()]).expect(2).stdout.contains("a field is named `datasource` too"));
}
