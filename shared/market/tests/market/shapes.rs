//! A type with `time_series` accepts no document whose values it did not read.

use gridpost_support::command::{gridpost, route};
use gridpost_support::documents::example;
use gridpost_support::folder::Folder;
use gridpost_support::provider;
use gridpost_support::suppliers::{self, POINT_OF_A, POINT_OF_B, SWITCHING_POINT, bundle_of, period};
use serde_json::{Value, json};

use super::series::{folder_for, spans};

const TWO_HOURS: (&str, &str) = ("2026-05-04T10:00Z", "2026-05-04T12:00Z");

fn document(series: &str) -> String {
    format!(
        "<Doc xmlns='urn:shapes'><mRID>d</mRID><createdDateTime>2026-05-05T06:00:00Z</createdDateTime>{series}</Doc>"
    )
}

fn period_of((start, end): (&str, &str), resolution: &str, points: &str) -> String {
    format!(
        "<Period><timeInterval><start>{start}</start><end>{end}</end></timeInterval><resolution>{resolution}</resolution>{points}</Period>"
    )
}

fn with_point(labels: &str, content: &str) -> String {
    let point = format!("<Point><position>1</position>{content}</Point>");
    document(&format!("<TimeSeries><mRID>s</mRID>{labels}{}</TimeSeries>", period_of(TWO_HOURS, "PT1H", &point)))
}

fn judged(document: &str, settings: Value) -> Value {
    route(&folder_for(document, settings), document)
}

/// `#` is a position, `@` a time and `$` a value.
const ROWS: [&str; 14] = [
    "<Point><position>#</position><quantity>$</quantity></Point>",
    "<Point><position>#</position><energy_Quantity.quantity>$</energy_Quantity.quantity></Point>",
    "<Point><position>#</position><price.amount>$</price.amount></Point>",
    "<Point><position>#</position><Measured><v1>$</v1></Measured></Point>",
    "<Point><position>#</position><quantity v='$'/></Point>",
    "<Point amount='$'><position>#</position></Point>",
    "<Point><position>#</position><quantity>$</quantity><quantity>$</quantity></Point>",
    "<Observation><Sequence>#</Sequence><EnergyQuantity>$</EnergyQuantity></Observation>",
    "<Observation Sequence='#'><Metered>$</Metered></Observation>",
    "<Interval><Pos v='#'/><Qty v='$'/></Interval>",
    "<OBS><SEQ>#</SEQ><EOBS><X>$</X></EOBS></OBS>",
    "<IntervalReading><timeStamp>@</timeStamp><value>$</value></IntervalReading>",
    "<Row at='@' x='$'/>",
    "<Volume>$</Volume>",
];

/// `*` is the rows, and `~` a period's time and resolution.
const HOLDERS: [&str; 7] = [
    "<TimeSeries><Period>~*</Period></TimeSeries>",
    "<TimeSeries><Series_PeriodList><Series_Period>~<PointList>*</PointList></Series_Period></Series_PeriodList></TimeSeries>",
    "<TimeSeries><Period>~<Points>*</Points></Period></TimeSeries>",
    "<PayloadEnergyTimeSeries><ObservationPeriod>~</ObservationPeriod>*</PayloadEnergyTimeSeries>",
    "<TimeSeries><Period>*</Period></TimeSeries>",
    "<TimeSeries><Period>~<Point><position>1</position><quantity>$</quantity></Point></Period><More>*</More></TimeSeries>",
    "<Group><Series><Detail_Series>*</Detail_Series></Series></Group>",
];

#[test]
fn a_document_of_any_shape_is_read_whole_or_not_accepted() {
    let times = "<timeInterval><start>2026-05-04T10:00Z</start><end>2026-05-04T12:00Z</end></timeInterval><resolution>PT1H</resolution>";
    let readable = HOLDERS[0].replace('*', &ROWS[0].replace('#', "1"));
    let mut documents = Vec::new();
    for (holder, row) in HOLDERS.iter().flat_map(|holder| ROWS.map(|row| (holder, row))) {
        let rows = String::from_iter(
            [1, 2].map(|it| row.replace('#', &it.to_string()).replace('@', &format!("2026-05-04T1{it}:00Z"))),
        );
        for beside in ["", &readable] {
            let text = format!("{beside}{}", holder.replace('*', &rows)).replace('~', times);
            documents.push((text.matches('$').count(), document(&text.replace('$', "7.25"))));
        }
    }
    for (format, least_read) in [("cim", 8), ("nedu", 0)] {
        let folder = folder_for(&documents[0].1, json!({ "time_series": format }));
        let files = Vec::from_iter(
            documents.iter().enumerate().map(|(index, it)| folder.write(&format!("{index}.xml"), &it.1)),
        );
        let mut arguments = vec!["route", "--json", "--config", folder.root(), "--namespace", "enrx_org_004"];
        arguments.extend(files.iter().map(String::as_str));
        let lines = gridpost(&arguments).lines();
        let mut read = 0;
        assert_eq!(lines.len(), documents.len());
        for (line, (values, text)) in lines.iter().zip(&documents) {
            let Some(readings) = line["record"]["readings"].as_array() else {
                assert!(line["code"] == "unread_values" || line["code"] == "invalid_series", "{line}");
                continue;
            };
            assert_eq!(readings.iter().filter(|it| it["quantity"] == "7.25").count(), *values, "{format}: {text}");
            read += 1;
        }
        assert!(read >= least_read, "{read}");
    }
}

#[test]
fn numbers_that_are_no_readings_are_no_obstacle() {
    let labels = "<version>2</version><totalQuantity>3.5</totalQuantity><price.amount>9.5</price.amount><sequence>1</sequence>\
        <MktPSRType><PowerSystemResources><nominalP unit='MAW'>400.5</nominalP></PowerSystemResources></MktPSRType>\
        <Reason><code>999</code></Reason>";
    for content in ["<quantity>1</quantity><price.amount>2</price.amount>", "<quality>56</quality>", "<quantity/>"] {
        assert_eq!(judged(&with_point(labels, content), json!({}))["outcome"], "routed", "{content}");
    }
    let cancelled =
        "<TimeSeries><start.date>2026-05-04</start.date><resource.nominalP>400.5</resource.nominalP></TimeSeries>";
    assert_eq!(judged(&document(cancelled), json!({}))["outcome"], "routed");
}

#[test]
fn a_point_without_the_value_names_the_element_to_set() {
    let line =
        judged(&with_point("", "<price.amount>1.25</price.amount>"), json!({ "rules": [{ "check": "not_negative" }] }));
    assert_eq!([&line["outcome"], &line["code"]], ["error", "unread_values"]);
    assert!(line["detail"].as_str().unwrap().contains("set `value_element` to `price.amount`"), "{line}");
}

#[test]
fn points_in_lists_are_held_to_the_rules() {
    let listed = with_point("", "<quantity>-1</quantity>")
        .replace("<Point>", "<PointList><Point>")
        .replace("</Point>", "</Point></PointList>");
    assert_eq!(judged(&listed, json!({ "rules": [{ "check": "not_negative" }] }))["code"], "rule_failed");
}

#[test]
fn unit_and_quality_are_those_of_the_value() {
    let unit = |name: &str, code: &str| format!("<{name}>{code}</{name}>");
    let both = unit("quantity_Measure_Unit.name", "MAW")
        + &unit("currency_Unit.name", "EUR")
        + &unit("price_Measure_Unit.name", "MWH");
    let priced = "<quantity>300</quantity><price.amount>1.25</price.amount>";
    let energy =
        "<energy_Quantity.quantity>1</energy_Quantity.quantity><energy_Quantity.quality>A03</energy_Quantity.quality>";
    let two_ways = "<in_Quantity.quantity>1</in_Quantity.quantity><in_Quantity.quality>A03</in_Quantity.quality>\
                    <out_Quantity.quantity>2</out_Quantity.quantity>";
    let rows = [
        (both.clone(), priced, "quantity", json!(["300", "MAW", null])),
        (both, priced, "price.amount", json!(["1.25", "MWH", null])),
        (unit("quantity_Measure_Unit.name", "MAW"), priced, "price.amount", json!(["1.25", null, null])),
        (unit("price_Measure_Unit.name", "MWH"), priced, "quantity", json!(["300", null, null])),
        (unit("energy_Measurement_Unit.name", "KWH"), energy, "quantity", json!(["1", "KWH", "A03"])),
        (unit("energy_Measurement_Unit.name", "KWH"), energy, "energy_Quantity.quantity", json!(["1", "KWH", "A03"])),
        (unit("measure_Unit.name", "MWH"), two_ways, "out_Quantity.quantity", json!(["2", "MWH", null])),
    ];
    for (labels, content, value_element, expected) in rows {
        let reading =
            &judged(&with_point(&labels, content), json!({ "value_element": value_element }))["record"]["readings"][0];
        assert_eq!(
            json!([reading["quantity"], reading["unit"], reading["quality"]]),
            expected,
            "{labels} {value_element}"
        );
    }
}

#[test]
fn two_values_for_one_moment_are_rejected_also_in_a_bundle() {
    let periods = |second_start| {
        period(TWO_HOURS.0, TWO_HOURS.1, "PT1H", [(1, 1), (2, 2)])
            + &period(second_start, "2026-05-04T14:00Z", "PT15M", [(1, 3)])
    };
    let bundle =
        |start| bundle_of(&(suppliers::series("s", POINT_OF_A, &periods(start)) + &provider::days(POINT_OF_B, "")));
    for (start, code) in [("2026-05-04T11:45Z", json!("invalid_series")), ("2026-05-04T12:00Z", json!(null))] {
        assert_eq!(judged(&document(&format!("<S>{}</S>", periods(start))), json!({}))["code"], code);
        assert_eq!(provider::route(&provider::provider(), &bundle(start))["code"], code);
    }
}

#[test]
fn a_schema_hint_of_any_form_is_not_judged() {
    for hint in ["schemaLocation='only-a-file.xsd'", "noNamespaceSchemaLocation='C:\\a b%.xsd'"] {
        let hinted =
            format!("<MeasurementSeriesNotification xmlns:xsi='http://www.w3.org/2001/XMLSchema-instance' xsi:{hint} ");
        let text = example("1-stays.xml").replacen("<MeasurementSeriesNotification ", &hinted, 1);
        assert!(text.contains(hint));
        assert_eq!(route(&Folder::example(), text)["outcome"], "routed", "{hint}");
    }
}

#[test]
fn a_calendar_step_may_be_short_at_either_end() {
    let rows: [(&str, &str, &str, &[&str]); 5] = [
        ("2026-05-11T22:00", "2026-06-30T22:00", "P1M", &["2026-05-31T22:00", "2026-06-30T22:00"]),
        ("2026-04-30T22:00", "2026-06-11T22:00", "P1M", &["2026-05-31T22:00", "2026-06-11T22:00"]),
        ("2026-05-11T22:00", "2026-07-11T22:00", "P1M", &["2026-06-11T22:00", "2026-07-11T22:00"]),
        ("2025-12-31T23:00", "2026-03-14T23:00", "P1Y", &["2026-03-14T23:00"]),
        ("2026-04-30T22:00", "2027-12-31T23:00", "P1Y", &["2026-12-31T23:00", "2027-12-31T23:00"]),
    ];
    for (start, end, resolution, ends) in rows {
        let points = (1..=ends.len()).map(|position| (position, 1));
        let text =
            document(&format!("<S>{}</S>", period(&format!("{start}Z"), &format!("{end}Z"), resolution, points)));
        let expected =
            Vec::from_iter([&start].into_iter().chain(ends).zip(ends).map(|(from, until)| format!("{from} {until}")));
        assert_eq!(spans(&text, json!({ "rules": [{ "check": "complete_series" }] })), Ok(expected));
    }
}

#[test]
fn a_gas_day_is_a_whole_day_and_a_plain_date_is_its_start() {
    let folder = provider::provider();
    provider::set_type(&folder, "rules", json!([{ "check": "whole_days" }]));
    let two_days = period("2026-02-28T05:00Z", "2026-03-02T05:00Z", "PT1H", (1..=48).map(|position| (position, 1)));
    let hourly = bundle_of(&suppliers::series("gas", SWITCHING_POINT, &two_days));
    assert_eq!(provider::route(&folder, &hourly)["code"], "rule_failed");
    provider::set_type(&folder, "day_starts_at", json!("06:00"));
    let line = provider::route(&folder, &hourly);
    assert_eq!(provider::fates(&line), ["sup_a routed", "sup_c routed"]);
    let readings = line["parts"][1]["record"]["readings"].as_array().unwrap();
    assert_eq!((readings.len(), &readings[0]["start"]), (24, &json!("2026-03-01T05:00:00Z")));
    provider::set_type(&folder, "day_starts_at", json!("6 am"));
    provider::assert_refused(&folder, &["day_starts_at", "not a time of day"]);
}

#[test]
fn a_series_against_the_schema_is_rejected_alone_only_where_its_sender_cannot_be_told() {
    let folder = provider::provider();
    let bundle = bundle_of(
        &[provider::days(POINT_OF_A, "<odd/>"), provider::days(POINT_OF_A, ""), provider::days(POINT_OF_B, "")]
            .concat(),
    );
    assert_eq!(provider::fates(&provider::route(&folder, &bundle)), ["intake schema_invalid"]);
    provider::set_type(&folder, "acknowledgement", Value::Null);
    assert_eq!(
        provider::fates(&provider::route(&folder, &bundle)),
        ["sup_a schema_invalid", "sup_a routed", "sup_b routed"]
    );
    let outside = bundle.replacen("<Series>", "<odd/><Series>", 1);
    assert_eq!(provider::fates(&provider::route(&folder, &outside)), ["intake schema_invalid"]);
}
