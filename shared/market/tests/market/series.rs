use gridpost_domain::{Code, Problem};
use gridpost_market::{Reading, SeriesFormat, SeriesOptions, SeriesShape, read_series};
use gridpost_support::command::{route, route_with};
use gridpost_support::documents::{METER, example, fixture};
use gridpost_support::folder::Folder;
use gridpost_support::properties::config;
use gridpost_support::with;
use gridpost_xml::{Document, Payload, XPaths};
use jiff::{SignedDuration, Timestamp};
use proptest::prelude::*;
use serde_json::{Value, json};

/// `points` are positions with their values.
fn cim(
    curve: &str,
    (start, end): (&str, &str),
    resolution: &str,
    points: &[(i64, &str)],
) -> Result<Vec<Reading>, Problem> {
    let point = |(position, value): &(i64, &str)| {
        format!("<Point><position>{position}</position><price.amount>{value}</price.amount></Point>")
    };
    let text = format!(
        "<Document><TimeSeries><mRID>s</mRID><curveType>{curve}</curveType><Period><timeInterval><start>{start}</start>\
         <end>{end}</end></timeInterval><resolution>{resolution}</resolution>{}</Period></TimeSeries></Document>",
        points.iter().map(point).collect::<String>()
    );
    let time_zone = jiff::tz::TimeZone::get("Europe/Amsterdam").unwrap();
    let options =
        SeriesOptions { format: SeriesFormat::Cim, calendar: time_zone.into(), value_element: "price.amount" };
    read_series(
        &Document::extract(Payload::new(text.as_bytes()))?.parse()?,
        &options,
        &SeriesShape::default(),
        &XPaths::new(&Default::default()),
    )
}

#[test]
fn a_nedu_reading_has_every_key_and_its_digits_as_sent() {
    let readings = route(&Folder::example(), example("1-stays.xml"))["record"]["readings"].clone();
    let expected = json!({
        "series": "stays", "datasource": METER, "start": "2026-03-29T01:00:00Z", "end": "2026-03-29T01:15:00Z", "quantity": "0.610",
        "unit": "KWH", "product": "8716867000030", "business_type": null, "direction": "E17", "quality": "VLD",
    });
    assert_eq!((readings.as_array().unwrap().len(), &readings[4]), (12, &expected));
}

#[test]
fn the_days_on_which_the_clocks_change_have_92_and_100_quarters() {
    for (day, quarters) in
        [(("2026-03-28T23:00Z", "2026-03-29T22:00Z"), 92), (("2026-10-25T00:00", "2026-10-26T00:00"), 100)]
    {
        assert_eq!(cim("A03", day, "PT15M", &[(1, "1")]).unwrap().len(), quarters as usize);
        assert_eq!(cim("A01", day, "PT15M", &[(quarters + 1, "1")]).unwrap_err().code, Code::InvalidSeries);
    }
}

#[test]
fn days_and_months_follow_the_markets_calendar() {
    let ends = |period, resolution| -> Vec<String> {
        cim("A03", period, resolution, &[(1, "1")]).unwrap().iter().map(|reading| reading.end.to_string()).collect()
    };
    assert_eq!(
        ends(("2026-03-27T23:00Z", "2026-03-29T22:00Z"), "P1D"),
        ["2026-03-28T23:00:00Z", "2026-03-29T22:00:00Z"]
    );
    assert_eq!(
        ends(("2026-01-31T23:00Z", "2026-03-31T22:00Z"), "P1M"),
        ["2026-02-28T23:00:00Z", "2026-03-31T22:00:00Z"]
    );
}

#[test]
fn only_curve_a03_fills_gaps_and_a_missing_value_is_null() {
    let values = |curve| {
        let readings =
            cim(curve, ("2026-01-01T00:00Z", "2026-01-01T05:00Z"), "PT60M", &[(4, ""), (1, "-1.50"), (3, "2")]);
        json!(readings.unwrap().into_iter().map(|reading| reading.quantity).collect::<Vec<_>>())
    };
    assert_eq!(values("A03"), json!(["-1.50", "-1.50", "2", null, null]));
    assert_eq!(values("A01"), json!(["-1.50", "2", null]));
}

#[test]
fn a_series_that_cannot_be_placed_in_time_is_rejected() {
    let changes = [
        (">12</pos", ">13</pos"),
        (">12</pos", ">11</pos"),
        (">1</pos", ">0</pos"),
        ("PT15M", "PT0S"),
        ("PT15M", "-PT15M"),
    ];
    for (old, new) in changes {
        let line = route(&Folder::example().without_rules(), example("1-stays.xml").replace(old, new));
        assert_eq!([&line["outcome"], &line["code"]], ["rejected", "invalid_series"], "{new}");
    }
}

#[test]
fn labels_and_records_have_limits() {
    let folder = Folder::example().without_rules();
    let with_unit = |bytes: usize| route(&folder, example("1-stays.xml").replace("KWH", &"k".repeat(bytes)));
    assert_eq!(with_unit(256)["outcome"], "routed");
    assert!(with_unit(257)["detail"].as_str().unwrap().contains("measureUnit is longer than the limit of 256"));
    let day = ("2026-01-01T00:00Z", "2026-01-02T00:00Z");
    assert!(cim("A03", day, "PT15M", &[(1, &"9".repeat(257))]).unwrap_err().detail.contains("price.amount is longer"));

    // A year of minutes from one point, under the limit for readings and far over that for a record.
    let set = "config_sets/allocation.json";
    let schema = "schemas/any.xsd";
    folder.write(schema, "<schema xmlns='http://www.w3.org/2001/XMLSchema'><element name='Any'/></schema>");
    folder.set(set, "message_types/Any", json!({ "root": "{}Any", "schema": schema, "time_series": "cim" }));
    let year = "<timeInterval><start>2026-01-01T00:00Z</start><end>2027-01-01T00:00Z</end></timeInterval>";
    let period = format!("<Period>{year}<resolution>PT1M</resolution><Point><position>1</position></Point></Period>");
    let line =
        route(&folder, format!("<Any><S><mRID>{}</mRID><curveType>A03</curveType>{period}</S></Any>", "m".repeat(200)));
    assert_eq!([&line["outcome"], &line["code"]], ["rejected", "too_large"]);
}

/// The example, with a `cim` type for one of the partners' documents.
pub fn folder_for(document: &str, settings: Value) -> Folder {
    let root = Document::extract(Payload::new(document.as_bytes())).unwrap().parse().unwrap().root_name();
    let folder = Folder::example();
    let uri = &root.xml_namespace;
    let name = &root.local;
    let schema = format!(
        "<schema xmlns='http://www.w3.org/2001/XMLSchema' targetNamespace='{uri}'><element name='{name}'/></schema>"
    );
    folder.write("schemas/any.xsd", schema);
    let base = json!({ "root": root.to_string(), "schema": "schemas/any.xsd", "time_series": "cim", "xml_namespaces": { "c": uri } });
    folder.set("config_sets/allocation.json", "message_types/Any", with(base, settings));
    folder.route("enrx_org_004", &[("Any", "archive/raw")]);
    folder
}

/// Each reading's span, or else why there are none.
pub fn spans(document: &str, settings: Value) -> Result<Vec<String>, String> {
    let line = route(&folder_for(document, settings), document);
    let readings = line["record"]["readings"].as_array().ok_or(format!("{} {}", line["code"], line["detail"]))?;
    Ok(readings
        .iter()
        .map(|it| format!("{} {}", it["start"], it["end"]).replace(":00Z", "").replace('"', ""))
        .collect())
}

#[test]
fn the_last_a03_reading_ends_with_its_period() {
    let tail = fixture("partners/a03-short-tail.xml");
    let with_point =
        |position: u8| tail.replace("</Point>", &format!("</Point><Point><position>{position}</position></Point>"));
    for document in [&tail, &with_point(3)] {
        assert_eq!(
            spans(document, json!({})).unwrap()[1..],
            ["2026-02-02T07:00 2026-02-02T08:00", "2026-02-02T08:00 2026-02-02T08:40"]
        );
    }
    let blocks = spans(&with_point(3), json!({ "a03": "blocks" })).unwrap();
    assert_eq!(blocks, ["2026-02-02T06:00 2026-02-02T08:00", "2026-02-02T08:00 2026-02-02T08:40"]);
    assert!(spans(&with_point(4), json!({ "a03": "blocks" })).unwrap_err().contains("outside the period"));
    assert!(spans(&with_point(3).replace("A03", "A01"), json!({})).unwrap_err().contains("outside the period"));
}

#[test]
fn a_long_outage_is_one_block_and_the_rejection_names_that_key() {
    let outage = fixture("partners/a03-long-outage.xml");
    assert!(spans(&outage, json!({})).unwrap_err().contains(r#"\"a03\": \"blocks\""#));
    assert_eq!(spans(&outage, json!({ "a03": "blocks" })).unwrap(), ["2026-02-02T06:00 2027-06-30T22:00"]);
}

#[test]
fn calendar_steps_must_start_on_a_boundary_of_the_types_time_zone() {
    let months = fixture("partners/months-other-zone.xml");
    let refusal = spans(&months, json!({})).unwrap_err();
    assert!(refusal.contains("invalid_series") && refusal.contains("`time_zone`"), "{refusal}");
    assert_eq!(
        spans(&months, json!({ "time_zone": "Europe/Helsinki" })).unwrap()[0],
        "2027-02-28T22:00 2027-03-31T21:00"
    );
    let rows = [
        ("2027-01-01T00:00Z", "P1D", false),
        ("2027-01-03T22:00Z", "P1W", false),
        ("2027-01-14T23:00Z", "P1M", true),
        ("2027-01-14T22:00Z", "P1M", false),
        ("2026-12-31T22:00Z", "P1Y", false),
        ("2027-01-01T05:00Z", "P1D", true),
        ("2027-01-01T05:00Z", "P1M", true),
        ("2027-01-01T00:00Z", "PT24H", true),
    ];
    for (start, resolution, is_sound) in rows {
        assert_eq!(
            cim("A01", (start, "2029-01-01T00:00Z"), resolution, &[(1, "1")]).is_ok(),
            is_sound,
            "{start} {resolution}"
        );
    }
}

#[test]
fn series_fields_label_each_reading_in_json_csv_and_templates() {
    let document = fixture("partners/series-labels.xml").replace("B10", "=B10");
    let fields = json!({ "psr": "c:MktPSRType/c:psrType", "pumps_from": "c:outBiddingZone_Domain.mRID" });
    let folder = folder_for(&document, json!({ "series_fields": fields }));
    let readings = route(&folder, &document)["record"]["readings"].take();
    assert_eq!(
        json!([readings[0]["psr"], readings[0].get("pumps_from"), readings[1]["pumps_from"]]),
        json!(["=B10", null, "10YXX-MADEUP---1"])
    );
    let print = |format: Value, document: &str| {
        folder.set(
            "receivers/archive.json",
            "interfaces/raw",
            with(json!({ "channel": "s3", "bucket": "inbox" }), format),
        );
        route_with(&folder, document, &["--print", "archive/raw"]).expect(0).stdout
    };
    let csv = print(json!({ "format": "csv" }), &document);
    let tails: Vec<&str> = csv.lines().map(|row| row.splitn(11, ',').last().unwrap()).collect();
    assert_eq!(tails, ["psr,pumps_from", "'=B10,", "'=B10,10YXX-MADEUP---1"]);
    assert_eq!(
        print(
            json!({ "format": "csv" }),
            &document.replace("Point>", "Other>").replace("position>", "code>").replace("quantity>", "status>")
        )
        .lines()
        .collect::<Vec<_>>(),
        [csv.lines().next().unwrap()]
    );
    folder.write(
        "templates/t.txt",
        "{% for reading in readings %}{{ reading.psr }} {{ reading.pumps_from }};{% endfor %}",
    );
    assert_eq!(
        print(json!({ "format": "template", "template": "templates/t.txt" }), &document).trim(),
        "=B10 ;=B10 10YXX-MADEUP---1;"
    );
    assert!(route(&folder, document.replace("B10", &"b".repeat(256)))["detail"].to_string().contains("psr is longer"));
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn curve_a03_covers_its_period_without_gap_or_overlap(
        first_hour in 0..9000i64,
        minutes in prop::sample::select(vec![1, 5, 15, 60]),
        positions in prop::collection::btree_set(2..=100i64, 0..10),
    ) {
        let start = Timestamp::constant(1_767_225_600, 0) + SignedDuration::from_hours(first_hour);
        let end = start + SignedDuration::from_mins(100 * minutes);
        let values: Vec<(i64, String)> = [1].into_iter().chain(positions).map(|position| (position, position.to_string())).collect();
        let points: Vec<(i64, &str)> = values.iter().map(|(position, value)| (*position, value.as_str())).collect();
        let readings = cim("A03", (&start.to_string(), &end.to_string()), &format!("PT{minutes}M"), &points).unwrap();
        prop_assert_eq!((readings.len(), readings[0].start, readings[99].end), (100, start, end));
        prop_assert!(readings.windows(2).all(|pair| pair[0].end == pair[1].start));
        for (position, reading) in (1..).zip(&readings) {
            let latest = points.iter().rfind(|(at, _)| *at <= position).map(|(_, value)| *value);
            prop_assert_eq!(reading.quantity.as_deref(), latest);
        }
    }
}
