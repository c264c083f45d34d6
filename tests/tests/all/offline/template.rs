//! What the emulator does not check about `template.yaml`.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use gridpost_tests::project_root;
use gridpost_tests::stack::{Ran, python};
use serde_json::{Value, json};

static RESOURCES: LazyLock<Value> = LazyLock::new(|| {
    Ran::of(python("sam", "template_as_json.py").arg(project_root().join("template.yaml"))).expect(0).lines()[0]["Resources"].take()
});

fn of_type(kind: &str) -> Vec<(&'static String, &'static Value)> {
    RESOURCES.as_object().unwrap().iter().filter(|(_, resource)| resource["Type"] == kind).collect()
}

/// The resources on which a role's own policy allows an action, as text.
fn allowed(role: &str, action: &str) -> String {
    let statements = RESOURCES[role]["Properties"]["Policies"][0]["PolicyDocument"]["Statement"].as_array().unwrap();
    statements
        .iter()
        .filter(|it| it["Action"].to_string().contains(action))
        .map(|it| it["Resource"].to_string())
        .collect()
}

#[test]
fn each_function_has_its_own_role_and_only_poll_and_ack_can_read_hub_keys() {
    let functions = of_type("AWS::Serverless::Function");
    assert_eq!(functions.len(), 7);
    for (name, function) in functions {
        let role = name.replace("Function", "Role");
        assert_eq!(function["Properties"]["Role"]["Fn::GetAtt"][0], role);
        assert_eq!(!allowed(&role, "secretsmanager").is_empty(), role == "PollRole" || role == "AckRole", "{role}");
        assert_eq!(allowed(&role, "s3:PutObject").contains("AuditBucket"), role == "AuditRole", "{role}");
        assert!(!allowed(&role, "").contains("\"*\"") && allowed(&role, "s3:Delete").is_empty(), "{role}");
    }
}

#[test]
fn each_mappings_role_may_read_its_source_and_no_function_may_ring_its_own_queue() {
    for (role, queue) in
        [("ProcessRole", "InboundQueue"), ("AckRole", "AcknowledgementQueue"), ("DeliverRole", "-receiver-*")]
    {
        for action in
            ["sqs:ReceiveMessage", "sqs:DeleteMessage", "sqs:GetQueueAttributes", "sqs:ChangeMessageVisibility"]
        {
            assert!(allowed(role, action).contains(queue), "{role} {action}");
        }
        assert!(!allowed(role, "sqs:SendMessage").contains(queue), "{role}");
    }
    for action in ["DescribeStream", "GetRecords", "GetShardIterator", "ListStreams"] {
        assert!(allowed("AuditRole", action).contains("StreamArn"));
    }
}

#[test]
fn the_data_is_encrypted_private_and_outlives_the_stack() {
    let (table, buckets) = (&RESOURCES["Ledger"], of_type("AWS::S3::Bucket"));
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
    for resource in [table, buckets[0].1, buckets[1].1] {
        assert_eq!([&resource["DeletionPolicy"], &resource["UpdateReplacePolicy"]], ["Retain"; 2]);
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
    assert_eq!(entries.len(), 7);
}
