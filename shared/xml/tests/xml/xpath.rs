use gridpost_support::command::{route, route_with};
use gridpost_support::documents::{METER, fixture, measurements};
use gridpost_support::folder::Folder;
use gridpost_xml::{Document, Payload, XPaths};
use serde_json::json;

const MEASUREMENTS: &str = "urn:nedu:measurements:data:measurementseriesnotification:2:standard";
const TYPE: &str = "MeasurementSeriesNotification";
const ROUTES: &str = "routes/enrx_org_004.json";

fn xpaths() -> XPaths {
    XPaths::new(&[("m".to_owned(), MEASUREMENTS.to_owned())].into())
}

#[test]
fn each_case_has_the_value_that_the_specification_gives_it() {
    let document = Document::extract(Payload::new(fixture("xpath/input.xml").as_bytes())).unwrap();
    let tree = document.parse().unwrap();
    let cases = fixture("xpath/cases.tsv");
    let wrong = cases.lines().skip(1).filter_map(|line| {
        let (expression, right) = line.split_once('\t').unwrap();
        let ours = xpaths().first_value(&tree, expression).map_or("REFUSED".to_owned(), Option::unwrap_or_default);
        (ours != right).then(|| format!("{expression}: {ours}, not {right}"))
    });
    assert_eq!((wrong.collect::<Vec<_>>(), cases.lines().count()), (vec![], 129));
}

#[test]
fn a_condition_looks_at_every_node() {
    let folder = Folder::example();
    let message = measurements("m", METER, 96);
    folder.route("enrx_org_004", &[(TYPE, "archive/raw")]);
    for (when, outcome) in
        [("//m:quantity > 6.9", "routed"), ("//m:quantity > 7", "error"), ("//m:reason != 'A'", "error")]
    {
        folder.set(ROUTES, "routes/0/when", json!(when));
        assert_eq!(route(&folder, &message)["outcome"], outcome, "{when}");
    }
}

/// Work in the square of these points would be far past the limit, so an answer shows that it is not.
#[test]
fn paths_that_go_up_from_each_of_50_000_points_stay_within_the_work_limit() {
    let message = measurements("m", METER, 25_000);
    let document = Document::extract(Payload::new(message.as_bytes())).unwrap();
    let rows = [
        ("//m:Point[../m:resolution = 'PT15M']", 50_000),
        ("//m:Point[../m:FlowDirection/m:direction = 'E18'][last()]", 1),
        ("//m:Point[ancestor::m:Measurement_Series/m:mRID = 'm']", 50_000),
        ("//m:Point[m:position = count(../m:Point)]", 2),
        ("//m:Point[/*/m:Measurement_Series/m:mRID = //m:mRID]", 50_000),
        ("//m:quantity[../../m:resolution]", 50_000),
        ("//m:Point/../m:resolution", 2),
        ("//m:Point/../m:Point", 50_000),
        ("//m:position | //m:quantity", 100_000),
    ];
    for (path, count) in rows {
        assert_eq!(
            xpaths().values(&document.parse().unwrap(), &format!("count({path})")).unwrap(),
            [count.to_string()]
        );
    }

    let folder = Folder::example();
    folder.write(
        "templates/each.txt",
        "{% for p in document | xpath_all('//m:Point') %}{{ p | xpath('../m:FlowDirection/m:direction') }}{% endfor %}",
    );
    folder.set("receivers/archive.json", "interfaces/raw/format", json!("template"));
    folder.set("receivers/archive.json", "interfaces/raw/template", json!("templates/each.txt"));
    folder.route("enrx_org_004", &[(TYPE, "archive/raw")]);
    let printed = route_with(&folder, &message, &["--print", "archive/raw"]).expect(0).stdout;
    assert!(printed.trim() == "E17".repeat(25_000) + &"E18".repeat(25_000));
}

#[test]
fn an_expression_past_the_work_limit_fails_its_message_and_is_named() {
    let folder = Folder::example();
    let message = measurements("m", METER, 10_000);
    folder.route("enrx_org_004", &[(TYPE, "archive/raw")]);
    let costly = [
        "count(//m:Point[count(preceding-sibling::m:Point) = 0]) = 2",
        "count(//m:Point/following::m:Point) > 0",
        "//m:quantity = //m:origin",
        "count(//m:Point[contains(string(/), m:position)]) = 0",
    ];
    for when in costly {
        folder.set(ROUTES, "routes/0/when", json!(when));
        let line = route(&folder, &message);
        let detail = line["detail"].as_str().unwrap_or_default();
        assert!(
            line["outcome"] == "error" && detail.contains(when) && detail.contains("work limit"),
            "{when}: {detail}"
        );
        assert_ne!(route(&folder, measurements("m", METER, 96))["code"], "bad_configuration");
    }
}
