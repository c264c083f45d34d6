//! What `gridpost route` makes of a bundle.

use gridpost_support::provider::*;
use gridpost_support::suppliers::*;
use serde_json::{Value, json};

#[test]
fn one_owners_document_stays_whole_and_a_correction_goes_to_who_had_the_point_then() {
    let folder = provider();
    for (start, end, owner) in [("02-27", "02-28", "sup_a"), ("02-28", "03-01", "sup_c")] {
        let day = period(&format!("2026-{start}T23:00Z"), &format!("2026-{end}T23:00Z"), "P1D", [(1, 7)]);
        let line = route(&folder, &bundle_of(&series("s", SWITCHING_POINT, &day).repeat(2)));
        assert_eq!((fates(&line), &line["outcome"]), (vec![format!("{owner} routed")], &json!("routed")));
    }
}

#[test]
fn unknown_series_are_a_part_of_their_own_and_the_fallback_gets_nobody_elses() {
    let folder = provider();
    let document = bundle_for(&["x1", POINT_OF_A, "theirs1", "x2"]);
    with_namespace(&folder, "elsewhere", "theirs1");
    with_namespace(&folder, "strays", "");
    let line = route(&folder, &document);
    assert_eq!(fates(&line), ["sup_a routed", "intake unknown_datasource"]);
    assert_eq!(line["parts"][1]["datasources"], json!(["x1", "theirs1", "x2"]));
    set_type(&folder, "on_unknown_datasource", json!("reject"));
    assert_eq!(route(&folder, &document)["parts"][1]["outcome"], "rejected");

    folder.set(SCHEDULES, &format!("{ENTRY}/fallback_namespace_id"), json!("strays"));
    let line = route(&folder, &document);
    assert_eq!(fates(&line), ["strays ignored", "sup_a routed", "intake foreign_datasource"]);
    assert_eq!(line["parts"][0]["datasources"], json!(["x1", "x2"]));
    assert_eq!(line["parts"][2]["detail"], "it cannot go to strays: elsewhere has theirs1");
}

#[test]
fn a_document_of_which_every_part_would_be_rejected_is_rejected_whole() {
    let folder = provider();
    set_type(&folder, "on_unknown_datasource", json!("reject"));
    set_type(&folder, "split/by", json!("datasource"));
    assert_eq!(route(&folder, &bundle_for(&["x1", "x2"]))["outcome"], "rejected");
}

#[test]
fn a_series_that_cannot_be_cut_truthfully_fails_alone_and_says_why() {
    let folder = provider();
    let month = period("2026-01-31T23:00Z", "2026-03-31T22:00Z", "P2M", [(1, 5)]);
    for (uncut, why) in [
        (series("s", SWITCHING_POINT, &month), "the switch at 2026-02-28T23:00:00Z falls inside an interval"),
        (days(SWITCHING_POINT, "<total.quantity>30</total.quantity>"), "it holds a total, `total.quantity`"),
        (days(SWITCHING_POINT, "<curveType>A05</curveType>"), "its curve slopes"),
    ] {
        assert_eq!(fates(&route(&folder, &bundle_of(&uncut))), ["intake spans_owners"]);
        let line = route(&folder, &bundle_of(&(uncut + &days(POINT_OF_B, "<total.quantity>30</total.quantity>"))));
        assert_eq!(fates(&line), ["sup_b routed", "intake spans_owners"]);
        let detail = line["parts"][1]["detail"].as_str().unwrap();
        assert!(detail.contains(why) && detail.contains("sup_a has it until 2026-02-28T23:00:00Z"), "{detail}");
    }
}

#[test]
fn without_split_a_mixed_document_names_the_odd_ones_first_and_a_switch_spans_owners() {
    let folder = provider();
    let many = Vec::from_iter((0..200).map(|number| format!("b{number}")));
    set_type(&folder, "split", Value::Null);
    folder.write("datasources/sup_b.csv", format!("datasource_id\n{}", many.join("\n")));
    let line = route(&folder, &bundle_for(&Vec::from_iter(many.iter().map(String::as_str).chain([POINT_OF_A, "x1"]))));
    let expected =
        format!("it is not one namespace's: nobody has x1; sup_a has {POINT_OF_A}; sup_b has b0, b1, b2 and 197 more");
    assert_eq!((&line["code"], &line["detail"]), (&json!("mixed_datasources"), &json!(expected)));
    assert_eq!(fates(&route(&folder, &bundle_for(&[SWITCHING_POINT]))), ["intake spans_owners"]);
}

#[test]
fn without_a_period_the_effective_time_counts() {
    let folder = provider();
    folder.remove_questions();
    set_type(&folder, "time_series", Value::Null);
    // Without its period, which the last check would go by.
    folder.replace("schemas/MeteredData.xsd", "type=\"Period\"", "type=\"Period\" minOccurs=\"0\"");
    let dated = |date: &str| series("s", SWITCHING_POINT, &format!("<curveType>{date}</curveType>"));
    set_type(&folder, "effective_at", json!("/*/d:Series/d:curveType"));
    for (date, owner) in [
        ("2026-02-28", "sup_a"),
        ("2026-03-01", "sup_c"),
        ("2026-03-01+02:00", "sup_a"),
        ("2026-02-28T23:00:00Z", "sup_c"),
    ] {
        assert_eq!(fates(&route(&folder, &bundle_of(&dated(date)))), [format!("{owner} routed")], "{date}");
    }
    assert_eq!(
        fates(&route(&folder, &bundle_of(&(dated("2026-03-01") + &dated("2026-01-01"))))),
        ["sup_c routed", "sup_a routed"]
    );
    assert_eq!(fates(&route(&folder, &bundle_of(&dated("soon")))), ["intake bad_configuration"]);
}

#[test]
fn a_series_with_no_datasource_goes_to_no_tenant() {
    let folder = provider();
    assert_eq!(fates(&route(&folder, &bundle_for(&[POINT_OF_A, " "]))), ["sup_a routed", "intake no_datasource"]);
    assert_eq!(fates(&route(&folder, &bundle_for(&[""]))), ["intake no_datasource"]);
    set_type(&folder, "on_no_datasource", Value::Null);
    assert_eq!(fates(&route(&folder, &bundle_for(&[""]))), ["intake no_datasource"]);
    set_type(&folder, "on_no_datasource", json!("accept"));
    assert_eq!(fates(&route(&folder, &bundle_for(&[""]))), ["intake no_receiver"]);
}

#[test]
fn a_fault_anywhere_rejects_the_whole_document_under_the_polled_namespace() {
    let folder = provider();
    for (old, new, code) in [(">20<", ">many<", "schema_invalid"), ("<position>2", "<position>3", "invalid_series")] {
        let line = route(&folder, &bundle_of(&(days(POINT_OF_A, "") + &days(POINT_OF_B, "").replace(old, new))));
        assert_eq!((fates(&line), &line["outcome"]), (vec![format!("intake {code}")], &json!("rejected")));
    }
}

#[test]
fn ten_thousand_parts_are_the_limit() {
    let folder = provider();
    let points = Vec::from_iter((0..10_001).map(|number| format!("b{number}")));
    set_type(&folder, "split/by", json!("datasource"));
    folder.write("datasources/sup_b.csv", format!("datasource_id\n{}", points.join("\n")));
    let points = Vec::from_iter(points.iter().map(String::as_str));
    assert_eq!(fates(&route(&folder, &bundle_for(&points))), ["intake too_many_parts"]);
    assert_eq!(fates(&route(&folder, &bundle_for(&points[1..]))), ["sup_b routed"; 10_000]);
    let padded = bundle_for(&points[..300]).replace(">bundle<", &format!(">{}<", "x".repeat(1 << 20)));
    assert_eq!(fates(&route(&folder, &padded)), ["intake too_many_parts"]);
}

#[test]
fn a_document_past_32_mib_may_have_all_the_readings_that_it_spells_out() {
    let year = period("2026-01-01T00:00Z", "2026-12-31T00:00Z", "PT15M", (1..=30_500).map(|position| (position, 1)));
    let told =
        route_with(&provider(), &bundle_of(&series("s", POINT_OF_A, &year).repeat(20)), &["--schedule", "bundles"]);
    assert!(told.stdout.contains("readings    610000"), "{}", told.stdout);
}

#[test]
fn a_part_has_its_own_queue_name_unless_a_submitter_chose_one() {
    let folder = provider();
    set_type(&folder, "queue_name", json!({ "xpath": "string(/*/d:Series/d:mRID)" }));
    for (flags, name) in [(&[][..], "series-2"), (&["--queue-name", "mine"], "mine")] {
        let line =
            route_with(&folder, &bundle(), &[&["--namespace", "sup_b", "--json"], flags].concat()).lines().remove(0);
        assert_eq!(line["parts"][0]["deliveries"][0]["queue_name"], name);
    }
}

#[test]
fn route_prints_one_owners_part_and_says_where_a_schedule_would_decide_otherwise() {
    let folder = provider();
    let plain = route_with(&folder, &bundle(), &["--namespace", "intake"]).expect(1).stdout;
    assert!(plain.contains("schedule bundles would decide otherwise (split: routed for sup_a"), "{plain}");
    let print = ["--schedule", "bundles", "--print", "billing_c/readings"];
    assert!(route_with(&folder, &bundle(), &print).expect(2).stderr.contains("--part"));
    let record =
        route_with(&folder, &bundle(), &[&print[..], &["--part", "sup_c"]].concat()).expect(0).lines().remove(0);
    assert_eq!(
        (&record["datasources"], &record["readings"][0]["quantity"]),
        (&json!([SWITCHING_POINT]), &json!("6.925"))
    );
    route_with(&folder, &bundle(), &[&print[..], &["--part", "intake"]].concat()).expect(1);
}
