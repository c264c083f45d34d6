//! "Did you get my document?" and "which points got nothing yesterday?", in the command and the console.

use gridpost_runtime::ports::{Clock, SystemClock};
use gridpost_support::documents::{METER, measurements, notice};
use gridpost_tests::console::Console;
use gridpost_tests::example::Example;
use serde_json::{Value, json};

use super::{MEASUREMENTS, column, text};

const SET: &str = "config_sets/allocation.json";
const OTHER_METER: &str = "871687120000020019";

#[test]
fn a_message_is_found_by_any_id_that_an_operator_has() {
    let example = Example::for_test("searching");
    let Example { hub, folder, stack, .. } = &example;
    let points = Vec::from_iter((0..130).map(|number| format!("87168713{number:09}1")));
    folder.write("datasources/enrx_org_004.csv", format!("{METER}\n{OTHER_METER}\n{}\n", points.join("\n")));
    stack.apply(folder);
    hub.post("hub-a", &measurements("Doc-1", METER, 4));
    hub.post("TN-Reject-0009", &measurements("Doc-2", METER, 4).replacen("<quantity>", "<quantity>x", 1));
    let more = String::from_iter(points.iter().map(|it| format!("<meteringPoint>{it}</meteringPoint>")));
    hub.post("wide", &notice("wide", "").replace("<kind>", &format!("{more}<kind>")));
    stack.run(&["poll"]).expect(0);
    stack.submit(&measurements("Doc-3", OTHER_METER, 4), &["--id", "invoice 7"]);
    stack.settle(7);

    let found = stack.json(&["messages", "--field", "series=Doc-2"]);
    assert_eq!(json!([found.len(), found[0]["state"], found[0]["fields"]["series"]]), json!([1, "rejected", "Doc-2"]));
    assert!(stack.run(&["messages", "--field", "serie=Doc-2"]).expect(2).stderr.contains("did you mean `series`"));
    assert!(stack.run(&["messages", "--receiver", "biling"]).expect(2).stderr.contains("did you mean `billing`"));
    assert_eq!(
        column(&stack.json(&["messages", "--datasource", &points[129]]), "state"),
        ["branched", "delivered", "delivered", "delivered"]
    );

    let console = Console::of(stack);
    let id_of = |id: &str| text(&stack.show(id), "message_id").to_owned();
    let first = id_of("hub-a");
    let third = id_of("Doc-3");
    let ids = [
        ("Doc-1", &first),
        (" doc-1 ", &first),
        ("HUB-A", &first),
        (&first[..8], &first),
        ("invoice 7", &third),
        ("tn-reject-0009", &id_of("TN-Reject-0009")),
    ];
    for (typed, id) in ids {
        assert_eq!((&id_of(typed), console.get(&format!("messages?id={typed}")).path), (id, format!("messages/{id}")));
    }
    assert_eq!(column(&stack.json(&["show", METER]), "hub_message_id"), ["hub-a", "TN-Reject-0009", "wide"]);
    assert!(stack.run(&["show", METER, "--payload"]).expect(1).stderr.contains("3 messages match"));
    assert!(stack.run(&["cancel", "Doc-1"]).expect(1).stderr.contains("no message"));
    assert_eq!(id_of(OTHER_METER), third);
    let point = console.get(&format!("messages?id={METER}"));
    assert_eq!(console.click(point.says(&format!("Metering point {METER}")), "See them all").rows().len(), 6);
    console.get("messages?receiver=biling").says("did you mean billing?");
    console.get("messages/nothing").says("gridpost evidence").lacks("`");

    let listed = &stack.json(&["messages", "--state", "branched"])[0];
    let count = |line: &Value| {
        json!([line["datasources"].as_array().unwrap().len(), line["datasource_count"], line["datasources_truncated"]])
    };
    assert_eq!([count(listed), count(&stack.show("wide"))], [json!([100, 131, true]), json!([131, 131, false])]);
    console.get(&format!("messages/{}", id_of("wide"))).says("and 31 more");
}

#[test]
fn yesterdays_gaps_are_listed_measured_and_lead_from_the_overview_to_their_messages() {
    let example = Example::for_test("missing");
    let Example { hub, folder, stack, .. } = &example;
    let settings = format!("message_types/{MEASUREMENTS}");
    // A zone in which it is now about noon, so that no midnight passes during the test.
    let offset = 12 - SystemClock.now().to_zoned(jiff::tz::TimeZone::UTC).hour();
    let zone = format!("Etc/GMT{:+}", -offset);
    let today = SystemClock.now().in_tz(&zone).unwrap().start_of_day().unwrap();
    let yesterday = today.yesterday().unwrap();
    folder.set(SET, &format!("{settings}/time_zone"), json!(zone));
    folder.write("datasources/enrx_org_004.csv", format!("{METER}\n{OTHER_METER}\n=rejected\nsilent\n"));
    stack.apply(folder);
    let readings = |id: &str, meter: &str, count: usize| {
        let start = yesterday.timestamp();
        let old_start = "2026-03-29T00:00:00Z".parse::<jiff::Timestamp>().unwrap();
        let length = jiff::SignedDuration::from_mins(15 * count as i64);
        let document =
            measurements(id, meter, count).replace(&(old_start + length).to_string(), &(start + length).to_string());
        document.replace(&old_start.to_string(), &start.to_string())
    };
    hub.post("whole", &readings("whole", METER, 96));
    hub.post("morning", &readings("morning", OTHER_METER, 48));
    hub.post("negative", &readings("negative", "=rejected", 96).replacen("<quantity>", "<quantity>-", 1));
    stack.run(&["poll"]).expect(0);
    stack.settle(3);

    let missing = |flags: &[&str]| stack.run(&[&["missing", "--namespace", "enrx_org_004"], flags].concat());
    let [morning, negative] = ["morning", "negative"].map(|id| text(&stack.show(id), "message_id").to_owned());
    let expected = [
        json!({ "datasource": OTHER_METER, "status": "partial", "have": 48, "want": 96, "message_ids": [morning] }),
        json!({ "datasource": "=rejected", "status": "rejected", "have": 0, "want": 96, "message_ids": [negative] }),
        json!({ "datasource": "silent", "status": "none", "have": 0, "want": null, "message_ids": [] }),
    ];
    let scope = json!({ "namespace_id": "enrx_org_004", "message_type": MEASUREMENTS, "day": yesterday.date() });
    assert_eq!(
        missing(&["--type", MEASUREMENTS, "--day", &yesterday.date().to_string(), "--json"]).expect(1).lines(),
        expected.map(|gap| gridpost_support::with(gap, scope.clone()))
    );
    let day_before = yesterday.yesterday().unwrap().date().to_string();
    let all = stack.run(&["missing", "--from", &day_before, "--csv"]).expect(1).stdout;
    let days = Vec::from_iter(all.lines().filter(|row| row.starts_with("silent,")).map(|row| &row[row.len() - 10..]));
    assert!(days == [&day_before, &yesterday.date().to_string()] && all.contains(",enrx_org_006,"), "{all}");
    let csv = missing(&["--day", "yesterday", "--csv"]).expect(1).stdout;
    assert!(
        csv.starts_with("datasource,status,have,want,message_ids\n") && csv.contains("\n'=rejected,rejected,0,96,"),
        "{csv}"
    );
    assert!(missing(&["--day", "01-03-2026"]).expect(2).stderr.contains("is not a day"));
    assert!(missing(&["--type", "MeterNotice"]).expect(2).stderr.contains("has no `expect`"));

    let log = stack.log_of("sweep", &json!({}));
    let metrics = Vec::from_iter(log.lines().flat_map(serde_json::from_str::<Value>));
    let share = metrics.iter().find(|line| line["Namespace"] == "enrx_org_004").unwrap();
    assert_eq!(json!([share["CompleteShare"], share["MessageType"]]), json!([0.25, MEASUREMENTS]));
    assert_eq!(share["_aws"]["CloudWatchMetrics"][0]["Dimensions"], json!([["Stack", "Namespace", "MessageType"]]));
    assert!(metrics.iter().any(|line| line["IncompleteDays"] == 2.0), "{log}");
    assert!(stack.run(&["status"]).stdout.contains("for 3 of its 4 points, as counted at "));

    let console = Console::of(stack);
    let worst_first = console.get("missing").links().into_iter().map(|(words, _)| words).take(2);
    assert!(
        worst_first.eq([("6", 0), ("4", 25)].map(|(n, share)| format!("enrx_org_00{n} · {MEASUREMENTS} · {share}%")))
    );
    console.get("missing").says("readings lack for 1 of 1 point");
    let page = console.click(&console.get(""), "See which");
    page.says(&format!("{}25%", yesterday.strftime("%-d %b"))).says("readings lack for 3 of 4 points");
    assert_eq!((page.rows(), page.html.matches(": readings lack for ").count()), (vec![morning, negative], 31));
    assert_eq!(console.click(&page, "Download as CSV").html, csv);
    let rejected = console.click(&page, "=rejected");
    rejected.says(&format!("What came for {} was rejected or cancelled", yesterday.strftime("%-d %B")));
    console.click(&page, OTHER_METER).says("Only a part of the readings").says("48 values");
    console.click(&page, "–").says("readings lack for 4 of 4 points");

    folder.write("datasources/enrx_org_004.csv", format!("{METER}\n"));
    stack.apply(folder);
    assert!(missing(&[]).expect(0).stdout.contains("for 1 of its 1 point."));
}
