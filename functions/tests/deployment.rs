//! What the emulator does not check about `template.yaml`.

#![expect(clippy::unwrap_used, reason = "a test's helpers may panic")]

use std::collections::BTreeSet;
use std::process::Command;

use gridpost_support::process::Ran;
use gridpost_support::project_root;
use gridpost_support::template::{RESOURCES, as_list, statements_of};
use serde_json::{Value, json};

fn of_type(kind: &str) -> Vec<(&'static String, &'static Value)> {
    RESOURCES.as_object().unwrap().iter().filter(|(_, resource)| resource["Type"] == kind).collect()
}

/// The resources on which a role's own policy allows an action, as text.
fn allowed(role: &str, action: &str) -> String {
    statements_of(role)
        .iter()
        .filter(|it| it["Action"].to_string().contains(action))
        .map(|it| it["Resource"].to_string())
        .collect()
}

#[test]
fn each_function_has_its_own_role_and_only_poll_and_ack_can_read_hub_keys() {
    let functions = of_type("AWS::Serverless::Function");
    assert_eq!(functions.len(), 8);
    for (name, function) in functions {
        let role = name.replace("Function", "Role");
        assert_eq!(function["Properties"]["Role"]["Fn::GetAtt"][0], role);
        assert_eq!(!allowed(&role, "secretsmanager").is_empty(), role == "PollRole" || role == "AckRole", "{role}");
        assert_eq!(
            allowed(&role, "s3:PutObject").contains("AuditBucket"),
            role == "AuditRole" || role == "ExpireRole",
            "{role}"
        );
        assert!(!allowed(&role, "").contains("\"*\""), "{role}");
        assert_eq!(allowed(&role, "s3:Delete").is_empty(), role != "ExpireRole", "{role}");
    }
}

#[test]
fn only_what_erases_may_delete_objects_and_only_those_that_hold_readings() {
    let deletes = |statement: &&Value| statement["Action"].to_string().contains("s3:Delete");
    let folders = ["payloads", "records", "acknowledgements", "erasing"];
    let expected = json!(folders.map(|folder| json!({ "Fn::Sub": format!("${{DataBucket.Arn}}/{folder}/*") })));
    assert_eq!(allowed("ExpireRole", "s3:Delete"), expected.to_string());
    let own_uploads = json!({ "Fn::Sub": "${DataBucket.Arn}/uploads/*" });
    for (policy, _) in of_type("AWS::IAM::ManagedPolicy") {
        let resources = managed(policy).into_iter().filter(deletes).map(|it| &it["Resource"]);
        let resources =
            Vec::from_iter(resources.filter(|it| (policy.as_ref(), *it) != ("OperatorPolicy", &own_uploads)));
        assert_eq!(resources, Vec::from_iter((policy == "EraserPolicy").then_some(&expected)), "{policy}");
    }
    let denial = managed("AuditBucketPolicy").into_iter().find(deletes).unwrap();
    assert_eq!(
        (&denial["Effect"], &denial["Action"]),
        (&json!("Deny"), &json!(["s3:DeleteObject", "s3:DeleteObjectVersion"]))
    );
}

#[test]
fn audit_is_upgraded_before_any_function_writes_a_newer_format() {
    for (name, function) in of_type("AWS::Serverless::Function") {
        assert_eq!(function["DependsOn"] == "AuditFunction", name != "AuditFunction", "{name}");
    }
}

#[test]
fn each_mappings_role_may_read_its_source_and_deliver_may_not_ring_its_own_queue() {
    for (role, queue) in
        [("ProcessRole", "InboundQueue"), ("AckRole", "AcknowledgementQueue"), ("DeliverRole", "-receiver-*")]
    {
        for action in
            ["sqs:ReceiveMessage", "sqs:DeleteMessage", "sqs:GetQueueAttributes", "sqs:ChangeMessageVisibility"]
        {
            assert!(allowed(role, action).contains(queue), "{role} {action}");
        }
        assert_eq!(allowed(role, "sqs:SendMessage").contains(queue), role != "DeliverRole", "{role}");
    }
    for action in ["DescribeStream", "GetRecords", "GetShardIterator", "ListStreams"] {
        assert!(allowed("AuditRole", action).contains("StreamArn"));
    }
}

#[test]
fn the_data_is_encrypted_private_and_outlives_the_stack() {
    let table = &RESOURCES["Ledger"];
    let buckets = of_type("AWS::S3::Bucket");
    assert_eq!(table["Properties"]["PointInTimeRecoverySpecification"]["PointInTimeRecoveryEnabled"], true);
    assert_eq!((&table["Properties"]["SSESpecification"]["SSEEnabled"], buckets.len()), (&json!(true), 2));
    for (_, bucket) in &buckets {
        let properties = &bucket["Properties"];
        assert!(
            properties["BucketEncryption"].is_object() && properties["VersioningConfiguration"]["Status"] == "Enabled"
        );
        assert_eq!(
            properties["PublicAccessBlockConfiguration"].as_object().unwrap().values().collect::<Vec<_>>(),
            [true; 4]
        );
    }
    assert_eq!([&table["DeletionPolicy"], &table["UpdateReplacePolicy"]], ["Retain"; 2]);
    for (_, resource) in buckets {
        assert_eq!([&resource["DeletionPolicy"], &resource["UpdateReplacePolicy"]], ["RetainExceptOnCreate", "Retain"]);
    }
}

#[test]
fn each_alarm_tells_the_topic_and_points_to_its_own_entry_in_the_runbook() {
    let runbook = std::fs::read_to_string(project_root().join("docs/runbook.md")).unwrap().to_lowercase();
    let mut entries = BTreeSet::new();
    for (name, alarm) in of_type("AWS::CloudWatch::Alarm") {
        let (_, anchor) =
            alarm["Properties"]["AlarmDescription"].as_str().unwrap().split_once("docs/runbook.md#").unwrap();
        assert!(runbook.contains(&format!("### {}\n", anchor.replace('-', " "))), "{name}");
        assert_eq!(alarm["Properties"]["AlarmActions"], json!([{ "Ref": "AlarmTopic" }]));
        entries.insert(anchor);
    }
    assert_eq!(entries.len(), 12);
}

/// The statements of a managed policy, as they are when every condition holds.
fn managed(policy: &str) -> Vec<&'static Value> {
    let statements = as_list(&RESOURCES[policy]["Properties"]["PolicyDocument"]["Statement"]);
    statements.iter().map(|it| it.get("Fn::If").map_or(it, |choice| &choice[1])).collect()
}

fn allows_everywhere(policy: &str, action: &str) -> bool {
    let is_it = |it: &&Value| as_list(&it["Action"]).contains(&json!(action)) && it["Resource"] == "*";
    managed(policy).iter().any(|it| is_it(it) && it["Condition"].is_null())
}

#[test]
fn a_role_that_reads_objects_can_tell_one_that_is_gone_from_one_that_is_denied() {
    let readers = of_type("AWS::IAM::Role").into_iter().filter(|(role, _)| !allowed(role, "s3:GetObject").is_empty());
    let readers: Vec<_> = readers.map(|(role, _)| allowed(role, "s3:ListBucket")).collect();
    assert!(readers.len() == 6 && readers.iter().all(|it| it.starts_with(r#"{"Fn::GetAtt":["DataBucket","Arn"]}"#)));
}

#[test]
fn the_calls_that_aws_authorises_against_no_resource_are_allowed_on_all() {
    assert!(allows_everywhere("OperatorPolicy", "lambda:GetEventSourceMapping"));
    assert!(allows_everywhere("VpcPolicy", "ec2:DescribeSubnets"));
    for (name, function) in of_type("AWS::Serverless::Function") {
        let policies = RESOURCES[name.replace("Function", "Role")]["Properties"]["ManagedPolicyArns"].to_string();
        assert_eq!(policies.contains("VpcPolicy"), function["Properties"]["VpcConfig"].is_object(), "{name}");
    }
}

#[test]
fn every_role_can_open_what_lies_under_an_earlier_key_even_if_there_is_no_key_now() {
    let earlier = managed("KeyPolicy").into_iter().find(|it| it["Resource"].to_string().contains("EarlierKmsKeyArns"));
    assert_eq!(earlier.unwrap()["Action"], json!(["kms:Decrypt", "kms:GenerateDataKey"]));
    for (name, role) in of_type("AWS::IAM::Role") {
        let policies = as_list(&role["Properties"]["ManagedPolicyArns"]);
        assert!(
            policies.iter().any(|it| it["Fn::If"][0] == "HasAnyKey" && it["Fn::If"][1]["Ref"] == "KeyPolicy"),
            "{name}"
        );
    }
}

#[test]
fn the_policies_that_people_attach_outlive_the_stack_but_not_a_failed_first_deploy() {
    for policy in ["SubmitterPolicy", "ReadOnlyPolicy", "OperatorPolicy", "EraserPolicy", "KeyPolicy"] {
        assert_eq!(RESOURCES[policy]["DeletionPolicy"], "RetainExceptOnCreate", "{policy}");
    }
    assert!(
        RESOURCES.as_object().unwrap().iter().all(|(name, it)| it["DeletionPolicy"] != "Retain" || name == "Ledger")
    );
}

#[test]
fn silence_raises_an_alarm_and_the_dashboard_shows_each_functions_throttles() {
    for alarm in ["SilentAuditAlarm", "SilentSweepAlarm"] {
        assert_eq!(RESOURCES[alarm]["Properties"]["TreatMissingData"], "breaching");
    }
    let dashboard: Value =
        serde_json::from_str(RESOURCES["Dashboard"]["Properties"]["DashboardBody"]["Fn::Sub"][0].as_str().unwrap())
            .unwrap();
    let metrics = as_list(&dashboard["widgets"]).iter().flat_map(|widget| as_list(&widget["properties"]["metrics"]));
    let throttled: Vec<&Value> = metrics.filter(|it| it[1] == "Throttles").map(|it| &it[3]).collect();
    let functions = of_type("AWS::Serverless::Function");
    assert_eq!(
        throttled,
        functions.iter().map(|(_, it)| &it["Properties"]["FunctionName"]["Fn::Sub"]).collect::<Vec<_>>()
    );
}

#[test]
fn make_deploy_refuses_before_it_builds_what_would_fail_halfway_or_lose_data() {
    let make = |target: &str, setting: &str| {
        let mut make = Command::new("make");
        // Under `make --keep-going`, this one would build all the same.
        make.env_remove("MAKEFLAGS");
        make.current_dir(project_root()).args([target, setting]).env("AWS_MAX_ATTEMPTS", "1");
        make.envs([("AWS_ENDPOINT_URL", "http://127.0.0.1:9"), ("AWS_EC2_METADATA_DISABLED", "true")]);
        Ran::of(make.envs([("AWS_ACCESS_KEY_ID", "test"), ("AWS_SECRET_ACCESS_KEY", "test")]))
    };
    let refused = make("deploy", "PARAMETERS=WorkerTimeoutSeconds=361").expect(2);
    assert!(refused.stderr.contains("VisibilityTimeoutSeconds=2166") && !refused.stdout.contains("sam build"));
    assert!(make("deploy", &format!("STACK={}", "s".repeat(48))).expect(2).stderr.contains("at most 47"));
    let early = make("deploy", "PARAMETERS=LedgerRetentionDays=30 ObjectRetentionDays=29").expect(2);
    assert!(early.stderr.contains("messages lose their payloads") && !early.stdout.contains("sam build"));
    make("check-deployment", "PARAMETERS=LedgerRetentionDays=30 ObjectRetentionDays=30").expect(0);
    make("check-deployment", "PARAMETERS=WorkerTimeoutSeconds=360").expect(0);
    make("check-deployment", &format!("STACK={}", "s".repeat(47))).expect(0);
}

#[test]
fn sam_takes_a_parameter_that_make_deploy_empties() {
    let planned = Ran::of(Command::new("make").current_dir(project_root()).args([
        "-n",
        "deploy",
        "PARAMETERS=KmsKeyArn= AlarmEmail=a@b.example",
    ]));
    let planned = planned.expect(0).stdout;
    let overrides = planned.rsplit_once("--parameter-overrides").unwrap().1.lines().next().unwrap();
    let parsed = Ran::of(gridpost_support::process::python("sam", "sam_parameters.py").arg(overrides))
        .expect(0)
        .lines()
        .remove(0);
    assert_eq!([&parsed["KmsKeyArn"], &parsed["AlarmEmail"]], ["", "a@b.example"]);
}

#[test]
fn lambda_cuts_no_chain_of_rings() {
    let template = std::fs::read_to_string(project_root().join("template.yaml")).unwrap();
    let globals = template.split_once("\nGlobals:").unwrap().1.split_once("\nResources:").unwrap().0;
    assert!(globals.contains("\n    RecursiveLoop: Allow\n") && template.matches("RecursiveLoop").count() == 1);
}

#[test]
fn nothing_caps_the_functions_that_acknowledge() {
    let properties = &RESOURCES["AckFunction"]["Properties"];
    let mapping = properties["Events"]["Rings"]["Properties"].as_object().unwrap();
    assert!(!mapping.contains_key("ScalingConfig") && properties["ReservedConcurrentExecutions"].is_null());
    assert_eq!(RESOURCES["AcknowledgementQueue"]["Properties"]["VisibilityTimeout"], properties["Timeout"]);
}

#[test]
fn route_tables_get_the_two_free_endpoints() {
    let endpoints = Vec::from_iter(of_type("AWS::EC2::VPCEndpoint").into_iter().map(|(_, it)| &it["Properties"]));
    let services = Vec::from_iter(endpoints.iter().map(|it| it["ServiceName"]["Fn::Sub"].as_str().unwrap()));
    assert_eq!(services, ["com.amazonaws.${AWS::Region}.s3", "com.amazonaws.${AWS::Region}.dynamodb"]);
    assert!(endpoints.iter().all(|it| it["VpcEndpointType"] == "Gateway"));
}
