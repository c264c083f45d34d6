use gridpost_support::command::{gridpost, offline_gridpost, route, route_with};
use gridpost_support::documents::example;
use gridpost_support::folder::Folder;
use gridpost_support::process::Ran;
use gridpost_support::server::{Response, Server};
use serde_json::json;

#[test]
fn the_starter_passes_check_routes_its_sample_and_is_never_overwritten() {
    let folder = Folder::empty();
    gridpost(&["init", folder.root()]).expect(0);
    assert!(gridpost(&["check", folder.root()]).expect(0).stdout.contains(" 0 warnings"));
    let sample = folder.path("sample.xml");
    gridpost(&["route", "--config", folder.root(), "--namespace", "my_org", sample.to_str().unwrap()]).expect(0);
    folder.write("service.toml", "mine");
    gridpost(&["init", folder.root()]).expect(2);
    assert_eq!(folder.read("service.toml"), "mine");
}

#[test]
fn the_providers_starter_splits_its_sample_by_the_commands_that_init_prints() {
    let folder = Folder::empty();
    let said = gridpost(&["init", "--provider", folder.root()]).expect(0).stdout;
    let commands = said.lines().filter_map(|line| line.strip_prefix("  gridpost "));
    let outputs = Vec::from_iter(commands.map(|line| gridpost(&Vec::from_iter(line.split(' '))).expect(0).stdout));
    assert!(outputs[0].contains(" 0 warnings") && outputs[2].contains("1 case passed"), "{outputs:?}");
    assert!(
        ["billing_a/readings", "billing_b/readings"].iter().all(|pair| outputs[1].contains(pair)),
        "{}",
        outputs[1]
    );
}

#[test]
fn route_gives_each_outcome_its_code_and_exit_status() {
    let folder = Folder::example();
    let cases = [
        ("1-stays", &[][..], json!(["routed", null, "enrx_org_004"]), 0),
        ("2-falls-back", &["--fallback", "enrx_org_006"], json!(["routed", null, "enrx_org_006"]), 0),
        ("2-falls-back", &[], json!(["error", "unknown_datasource", "enrx_org_004"]), 1),
        ("3-branches", &["--qos", "BE"], json!(["error", "best_effort_multiple_receivers", "enrx_org_004"]), 1),
        ("7-invalid", &[], json!(["rejected", "schema_invalid", "enrx_org_004"]), 1),
        ("8-no-receiver", &[], json!(["error", "no_receiver", "enrx_org_004"]), 1),
    ];
    for (name, flags, expected, status) in cases {
        let ran = route_with(&folder, example(&format!("{name}.xml")), &[flags, &["--json"]].concat()).expect(status);
        let line = ran.lines().remove(0);
        assert_eq!(json!([line["outcome"], line["code"], line["namespace_id"]]), expected, "{name}");
    }
    folder.set("routes/enrx_org_004.json", "on_no_receiver", json!("ignore"));
    assert_eq!(route(&folder, example("8-no-receiver.xml"))["outcome"], "ignored");
}

#[test]
fn missing_credentials_and_a_silent_aws_each_give_one_sentence_with_the_next_step() {
    let keys = [("AWS_ACCESS_KEY_ID", "test"), ("AWS_SECRET_ACCESS_KEY", "test"), ("AWS_REGION", "eu-west-1")];
    for (count, status, step) in [(0, 2, "AWS_PROFILE"), (2, 2, "--region"), (3, 1, "make up")] {
        let ran = Ran::of(offline_gridpost().envs(keys[..count].to_vec()).arg("status")).expect(status);
        assert!(ran.stderr.lines().count() == 1 && ran.stderr.contains(step), "{}", ran.stderr);
    }
}

#[test]
fn completions_name_the_commands() {
    for shell in ["bash", "zsh", "fish"] {
        assert!(gridpost(&["completions", shell]).expect(0).stdout.contains("datasources"));
    }
}

#[test]
fn the_session_of_aws_login_is_used_and_a_missing_one_is_named() {
    let aws = Server::start(None, |request| {
        let error = format!("<Code>AccessDenied</Code><Message>{}</Message>", request.header("authorization"));
        Response::new(403, format!("<ErrorResponse><Error>{error}</Error></ErrorResponse>"))
    });
    let home = Folder::empty();
    let session = "arn:aws:iam::000000000000:user/operator";
    home.write(".aws/config", format!("[default]\nregion = eu-west-1\nlogin_session = {session}\n"));
    let status = || {
        let mut command = offline_gridpost();
        Ran::of(command.env("HOME", home.root()).env("AWS_ENDPOINT_URL", &aws.url).arg("status")).expect(2).stderr
    };
    assert!(status().contains(".aws/login/cache"), "{}", status());

    let keys = json!({
        "accessKeyId": "FROMLOGIN", "secretAccessKey": "test", "sessionToken": "test",
        "accountId": "000000000000", "expiresAt": "2999-01-01T00:00:00Z",
    });
    let token = json!({ "accessToken": keys, "refreshToken": "unused", "clientId": "unused", "dpopKey": "unused" });
    home.write(
        &format!(".aws/login/cache/{}.json", gridpost_domain::sha256_hex(session.as_bytes())),
        token.to_string(),
    );
    assert!(status().contains("Credential=FROMLOGIN/"), "{}", status());
}
