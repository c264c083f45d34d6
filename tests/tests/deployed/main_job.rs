use gridpost_support::documents::{METER, POINTS_IN_A_DAY, measurements, notice};
use gridpost_support::process::eventually;
use gridpost_tests::example::Example;
use serde_json::{Value, json};

use super::{MEASUREMENTS, column};

#[test]
fn the_schedule_alone_carries_the_example_and_its_logs_hold_ids_and_no_content() {
    let example = Example::start("example", &[]);
    // `IncompleteDays` is published only from this time until midnight.
    let daily_by = format!("message_types/{MEASUREMENTS}/expect/daily_by");
    example.folder.set("config_sets/allocation.json", &daily_by, json!("00:00"));
    example.post_messages();
    example.stack.apply(&example.folder);
    example.verify();

    let template = std::fs::read_to_string(gridpost_support::project_root().join("template.yaml")).unwrap();
    let metrics =
        template.lines().filter_map(|line| line.trim().strip_prefix("MetricName: ")).filter(|it| *it != "IteratorAge");
    let publishes = |entry: &Value, metric: &str| {
        let is_declared = entry["_aws"]["CloudWatchMetrics"][0]["Metrics"].to_string().contains(metric);
        is_declared && entry[metric].is_number() && entry["Stack"] == "gridpost"
    };
    let (log, entries) = eventually("every metric that an alarm watches", || {
        let log = serde_json::from_value::<Vec<String>>(example.stack.aws(&["logs"])).unwrap().join("\n");
        let entries = Vec::from_iter(log.lines().flat_map(serde_json::from_str::<Value>));
        let missing = metrics.clone().find(|metric| !entries.iter().any(|entry| publishes(entry, metric)));
        missing.inspect(|metric| println!("no {metric} yet")).is_none().then_some((log, entries))
    });

    let declared = entries.iter().flat_map(|entry| entry["_aws"]["CloudWatchMetrics"][0]["Metrics"].as_array());
    for billed in declared.flatten() {
        assert!(metrics.clone().any(|watched| billed["Name"] == watched), "{billed} feeds no alarm");
    }

    // After a colon and further digits it is no reading, but part of a time such as 12:00:10.610, or of a metric.
    for (at, _) in log.match_indices("0.610") {
        let before_number = log[..at].trim_end_matches(|it: char| it.is_ascii_digit());
        assert!(before_number.len() < at && before_number.ends_with(':'), "{log}");
    }
    for private in ["sealed", "PRIVATE KEY", example.folder.read("certs/org4.key").lines().nth(1).unwrap()] {
        assert!(!log.contains(private), "{private}");
    }
    let id = &example.stack.show("2-falls-back")["message_id"];
    let names_it = |it: &Value| it["span"]["message_id"] == *id && it["span"]["namespace_id"] == "enrx_org_006";
    assert!(entries.iter().any(names_it), "{log}");
}

#[test]
fn a_month_of_readings_and_150_pairs_go_through_beside_a_malformed_message() {
    let example = Example::for_test("large");
    let Example { hub, billing, folder, stack, .. } = &example;
    let paths: Vec<String> = (0..150).map(|number| format!("/n{number}")).collect();
    let pairs: Vec<String> = paths.iter().map(|path| format!("billing{path}")).collect();
    for path in &paths {
        folder.set(
            "receivers/billing.json",
            &format!("interfaces{path}"),
            json!({ "channel": "http", "url": billing.url(path) }),
        );
    }
    let routes = pairs.iter().map(|pair| ("MeterNotice", pair.as_str())).chain([(MEASUREMENTS, "billing/readings")]);
    folder.route("enrx_org_004", &routes.collect::<Vec<_>>());
    stack.apply(folder);
    let month = measurements("month", METER, 40 * POINTS_IN_A_DAY);
    assert!(month.len() > 1_200_000);
    hub.post("month", &month);
    hub.post("malformed", &notice("malformed", "break here"));
    hub.post("wide", &notice("wide", ""));
    hub.misbehave(|_, mut reply| {
        reply.body = String::from_utf8_lossy(&reply.body).replace("break here", "<open>").into();
        reply
    });
    stack.run(&["poll"]).expect(0);

    let originals: Vec<Value> = stack.settle(153).into_iter().filter(|it| it["parent_message_id"].is_null()).collect();
    assert_eq!(column(&originals, "state"), ["delivered", "rejected", "branched"]);
    assert_eq!(column(&originals, "ack"), ["sent"; 3]);
    eventually("the last branch", || (billing.calls().len() == 151).then_some(()));
    let (readings, branches): (Vec<_>, Vec<_>) =
        billing.calls().into_iter().partition(|call| call.path == "/billing/readings");
    assert_eq!(branches.into_iter().map(|call| call.path).collect::<Vec<_>>(), paths);
    let record: Value = serde_json::from_slice(&readings[0].body).unwrap();
    assert_eq!(record["readings"].as_array().unwrap().len(), 80 * POINTS_IN_A_DAY);
    assert!(stack.run(&["show", "malformed", "--payload"]).expect(0).stdout.contains("<open>"));
}

#[test]
fn a_small_storm_loses_and_reorders_nothing() {
    let outcome = gridpost_tests::chaos::run("small-chaos", 150, 10, 1, &|_, _| {});
    assert!(outcome.is_sound(), "{outcome:?}");
    assert!(outcome.processes_killed > 0 && outcome.queues_purged > 0 && outcome.calls_spoiled > 0, "{outcome:?}");
}
