//! What AWS does and the emulator does not. A stand-in between the two answers as AWS's documents say.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use gridpost_simulation::between;
use gridpost_support::documents::notice;
use gridpost_support::process::Ran;
use gridpost_support::proxy;
use gridpost_support::server::{RUNTIME, Request, Response, Server};
use gridpost_support::template::as_list;
use gridpost_tests::example::{ARCHIVE_BUCKET, Example};
use gridpost_tests::stack::LocalStack;
use serde_json::{Value, json};

use super::{column, route_to};

/// Whatever `answer` leaves alone goes on to the emulator.
fn stand_in(stack: &LocalStack, answer: impl FnMut(&Request) -> Option<Response> + Send + 'static) -> Server {
    let answer = Mutex::new(answer);
    proxy::start(&stack.environment["AWS_ENDPOINT_URL"], move |request, pass_on| {
        let own = answer.lock().unwrap()(request);
        own.unwrap_or_else(pass_on)
    })
}

fn run_through(stack: &LocalStack, aws: &Server, arguments: &[&str]) -> Ran {
    Ran::of(stack.command(arguments).env("AWS_ENDPOINT_URL", &aws.url))
}

fn receivers_resources(stack: &LocalStack) -> serde_json::Map<String, Value> {
    let request = aws_sdk_cloudformation::Client::new(&stack.sdk).get_template().stack_name("gridpost-receivers");
    let template: Value =
        serde_json::from_str(&RUNTIME.block_on(request.send()).unwrap().template_body.unwrap()).unwrap();
    template["Resources"].as_object().unwrap().clone()
}

#[test]
fn a_denial_that_clears_is_ridden_out_and_a_refusal_of_the_message_is_not() {
    let example = Example::for_test("denials");
    let Example { folder, stack, .. } = &example;
    let queue = aws_sdk_sqs::Client::new(&stack.sdk).create_queue().queue_name("inbox");
    let sqs = json!({ "channel": "sqs", "queue_url": RUNTIME.block_on(queue.send()).unwrap().queue_url });
    let s3 = |prefix: &str| json!({ "channel": "s3", "bucket": ARCHIVE_BUCKET, "prefix": prefix });
    route_to(&example, "MeterNotice", &[("bucket", s3("late/")), ("queue", sqs), ("strict", s3("never/"))]);
    stack.apply(folder);
    let of_s3 =
        |status, code: &str| Response::new(status, format!("<Error><Code>{code}</Code><Message>no</Message></Error>"));
    let of_sqs = |code: &str| Response::new(400, json!({ "__type": format!("com.amazonaws.sqs#{code}") }).to_string());
    let mut for_bucket = vec![of_s3(403, "AccessDenied"), of_s3(400, "KMS.DisabledException")];
    let mut for_queue = vec![of_sqs("KmsAccessDenied"), of_sqs("AccessDeniedException")];
    let aws = stand_in(stack, move |request| match request.header("x-amz-target") {
        "AmazonSQS.SendMessage" => for_queue.pop(),
        _ if request.path.contains("/late/") => for_bucket.pop(),
        _ => request.path.contains("/never/").then(|| of_s3(400, "EntityTooLarge")),
    });
    for service in ["S3", "SQS"] {
        stack.set_variable("deliver", &format!("AWS_ENDPOINT_URL_{service}"), &aws.url);
    }
    stack.submit(&notice("n", "text"), &[]);

    let branches = stack.settle(4).split_off(1);
    assert_eq!(column(&branches, "state"), ["delivered", "delivered", "failed"]);
    assert_eq!(branches.iter().map(|it| &it["attempts"]).collect::<Vec<_>>(), [3, 3, 1]);
    assert_eq!(stack.objects(ARCHIVE_BUCKET, "late/").len(), 1);
}

#[test]
fn a_load_outlasts_throttling_and_one_that_was_cut_short_goes_on_where_it_stopped() {
    let example = Example::for_test("load");
    let Example { folder, stack, .. } = &example;
    folder.remove("datasources/enrx_org_006.csv");
    stack.apply(folder);
    let ids = |from: u32| (from..from + 1000).map(|number| format!("87168712{number:09}1\n")).collect::<String>();
    let export = folder.write("export.csv", ids(0));
    folder.write("datasources/enrx_org_004.csv", ids(1000));
    let import = ["datasources", "import", "--namespace", "enrx_org_006", &export];

    for (command, namespace) in [(&["apply", folder.root()][..], "enrx_org_004"), (&import, "enrx_org_006")] {
        let written = Arc::new(Mutex::new(Vec::new()));
        let noted = written.clone();
        let mut commits = 0;
        let aws = stand_in(stack, move |request| {
            let is_load = request.header("x-amz-target").ends_with("TransactWriteItems");
            let items = request.text().matches("datasources#").count();
            (is_load && items > 0).then(|| commits += 1)?;
            let refusal = match commits {
                2..=9 => {
                    json!({ "__type": "TransactionCanceledException", "CancellationReasons": [{ "Code": "ThrottlingError" }] })
                }
                13..=16 => json!({ "__type": "AccessDeniedException" }),
                _ => {
                    noted.lock().unwrap().push(items);
                    return None;
                }
            };
            Some(Response::new(400, refusal.to_string()))
        });
        assert!(run_through(stack, &aws, command).expect(1).stderr.contains("AccessDenied"));
        assert_eq!(written.lock().unwrap().len(), 4);
        run_through(stack, &aws, command).expect(0);
        assert_eq!(stack.json(&["datasources", "list", "--namespace", namespace]).len(), 1000);
        // The example's own two are written to end with this version.
        let expected = if namespace == "enrx_org_004" { 1002 } else { 1000 };
        assert_eq!(written.lock().unwrap().iter().sum::<usize>(), expected);
    }
}

/// Shows the receivers' stack in a state that refuses updates, until the action that AWS names as its way out.
fn stuck_in(stack: &LocalStack, status: &'static str, way_out: &'static str) -> Server {
    let is_stuck = AtomicBool::new(true);
    proxy::start(&stack.environment["AWS_ENDPOINT_URL"], move |request, pass_on| {
        let text = request.text();
        let action = if text.contains("StackName=gridpost-receivers") { between(&text, "Action=", "&") } else { None };
        let showing = |status: &str| {
            let reply = pass_on();
            let body = String::from_utf8_lossy(&reply.body).into_owned();
            let real = between(&body, "<StackStatus>", "<").unwrap_or(status);
            Response { body: body.replace(real, status).into(), ..reply }
        };
        match action {
            Some("DescribeStacks") if is_stuck.load(Ordering::SeqCst) => showing(status),
            Some(action) if action == way_out => {
                is_stuck.store(false, Ordering::SeqCst);
                let done = format!("<{action}Response><{action}Result></{action}Result></{action}Response>");
                if action == "DeleteStack" { pass_on() } else { Response::new(200, done) }
            }
            Some("UpdateStack" | "CreateStack") if is_stuck.load(Ordering::SeqCst) => {
                let error = format!("<Code>ValidationError</Code><Message>Stack is in {status} state</Message>");
                Response::new(400, format!("<ErrorResponse><Error>{error}</Error></ErrorResponse>"))
            }
            _ => pass_on(),
        }
    })
}

#[test]
fn apply_brings_the_receivers_stack_out_of_each_state_that_refuses_an_update() {
    let example = Example::for_test("stuck");
    let Example { billing, folder, stack, .. } = &example;
    stack.apply(folder);
    let states = [
        ("UPDATE_ROLLBACK_FAILED", "ContinueUpdateRollback"),
        ("UPDATE_FAILED", "RollbackStack"),
        ("ROLLBACK_FAILED", "DeleteStack"),
        ("DELETE_FAILED", "DeleteStack"),
    ];
    for (number, (status, way_out)) in states.into_iter().enumerate() {
        let name = format!("r{number}");
        route_to(&example, "MeterNotice", &[(&name, json!({ "channel": "http", "url": billing.url("/") }))]);
        run_through(stack, &stuck_in(stack, status, way_out), &["apply", folder.root()]).expect(0);
        let message = stack.await_state(&stack.submit(&notice("n", ""), &[]), "delivered");
        assert_eq!(message["receiver"], name);
    }
    let for_good = stuck_in(stack, "UPDATE_ROLLBACK_FAILED", "nothing");
    assert!(
        run_through(stack, &for_good, &["apply", folder.root()]).expect(1).stderr.contains("cannot be rolled back")
    );
}

#[test]
fn a_grant_stays_in_its_policy_and_quotas_are_warned_of_first() {
    let example = Example::for_test("policies");
    let Example { folder, stack, .. } = &example;
    let write_receiver = |name: &str, count: usize| {
        let interface =
            |number| json!({ "channel": "s3", "bucket": name, "prefix": format!("{number}/{}/", "p".repeat(200)) });
        let interfaces: BTreeMap<_, _> = (0..count).map(|number| (format!("i{number}"), interface(number))).collect();
        folder.write(
            &format!("receivers/{name}.json"),
            json!({ "enabled": false, "interfaces": interfaces }).to_string(),
        );
    };
    let placements = || -> BTreeSet<(String, String)> {
        stack.apply(folder);
        let mut placed = BTreeSet::new();
        for (name, policy) in receivers_resources(stack) {
            let document = &policy["Properties"]["PolicyDocument"];
            assert!(document.to_string().len() <= 6144);
            let resources = as_list(&document["Statement"]).iter().flat_map(|it| as_list(&it["Resource"]));
            placed.extend(resources.filter_map(Value::as_str).map(|resource| (name.clone(), resource.to_owned())));
        }
        placed
    };
    write_receiver("middle", 50);
    let before = placements();
    write_receiver("first", 10);
    let grown = placements();
    assert!(grown.is_superset(&before) && grown.len() == before.len() + 10);
    folder.remove("receivers/middle.json");
    let shrunk = placements();
    assert!(shrunk.is_subset(&grown) && shrunk.len() == grown.len() - 50);

    let new_account = stand_in(stack, |request| {
        let limits = json!({ "AccountLimit": { "ConcurrentExecutions": 10, "UnreservedConcurrentExecutions": 10 } });
        request.path.contains("account-settings").then(|| Response::new(200, limits.to_string()))
    });
    let doctor = run_through(stack, &new_account, &["doctor"]).stdout;
    assert!(doctor.contains("may run 10 functions at once, and a backlog can take 43"), "{doctor}");
    assert!(!doctor.contains("Managed policies"));
    write_receiver("many", 200);
    let warnings = run_through(stack, &new_account, &["apply", folder.root(), "--dry-run"]).expect(0).stderr;
    assert!(warnings.contains("Concurrent executions") && warnings.contains("Managed policies per role"), "{warnings}");
}

#[test]
fn another_accounts_submitter_and_secret_get_what_aws_asks_for_and_an_operator_can_take_it_away_again() {
    let example = Example::for_test("other-account");
    let Example { billing, folder, stack, .. } = &example;
    let operator = stack.user("operator", &["ReadOnlyPolicyArn", "OperatorPolicyArn"]);
    let permissions = || {
        let request = aws_sdk_lambda::Client::new(&stack.sdk).get_policy().function_name("gridpost-ingest");
        let policy = RUNTIME.block_on(request.send()).ok().and_then(|reply| reply.policy).unwrap_or_default();
        let policy: Value = serde_json::from_str(&policy).unwrap_or_default();
        let theirs =
            as_list(&policy["Statement"]).iter().filter(|it| it["Principal"].to_string().contains("111111111111"));
        BTreeMap::from_iter(theirs.map(|it| (it["Action"].as_str().unwrap().to_owned(), it["Condition"].to_string())))
    };
    folder.replace("service.toml", "000000000000:role", "111111111111:role");
    let auth = json!({ "type": "bearer", "token": "secretsmanager:arn:aws:secretsmanager:eu-north-1:111111111111:secret:t-AbCdEf" });
    let interface = json!({ "channel": "http", "url": billing.url("/"), "auth": auth });
    folder.write("receivers/partner.json", json!({ "interfaces": { "in": interface } }).to_string());
    operator(&["apply", folder.root()]).expect(0);

    let granted = permissions();
    assert!(granted["lambda:InvokeFunctionUrl"].contains("AWS_IAM"), "{granted:?}");
    assert!(granted["lambda:InvokeFunction"].contains("lambda:InvokedViaFunctionUrl") && granted.len() == 2);
    let decrypt = json!({
        "Effect": "Allow", "Action": "kms:Decrypt", "Resource": ["arn:aws:kms:eu-north-1:111111111111:key/*"],
        "Condition": { "StringLike": { "kms:ViaService": "secretsmanager.*.amazonaws.com" } },
    });
    assert!(
        as_list(&receivers_resources(stack)["Senders1"]["Properties"]["PolicyDocument"]["Statement"])
            .contains(&decrypt)
    );

    folder.replace("service.toml", "111111111111:role", "000000000000:role");
    folder.remove("receivers/partner.json");
    assert_eq!(operator(&["apply", folder.root()]).expect(0).stderr, "");
    assert!(permissions().is_empty() && !stack.queue_urls().iter().any(|url| url.contains("partner")));
}
