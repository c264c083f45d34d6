//! Rules about content, through `gridpost route`, with the acknowledgements held to their schemas by libxml2.

use std::collections::BTreeSet;
use std::fmt::Write;

use gridpost_simulation::between;
use gridpost_support::command::gridpost;
use gridpost_support::documents::{METER, example};
use gridpost_support::folder::Folder;
use gridpost_support::process::{Ran, python};
use gridpost_support::project_root;
use gridpost_support::suppliers::{self, POINT_OF_A, POINT_OF_B, SWITCHING_POINT, bundle_of};
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

#[derive(Clone, Copy, PartialEq, Debug)]
enum Market {
    Nedu,
    Cim,
}

/// An ordinary day in Amsterdam, and those on which the clocks change, with their quarter-hours.
const DAYS: [(&str, usize); 3] = [("2025-01-14T23:00Z", 96), ("2025-03-29T23:00Z", 92), ("2025-10-25T22:00Z", 100)];

#[derive(Clone)]
struct Day {
    point: &'static str,
    start: Timestamp,
    end: Timestamp,
    resolution: &'static str,
    unit: &'static str,
    curve: &'static str,
    points: Vec<(usize, &'static str)>,
}

fn quarters(count: usize) -> SignedDuration {
    SignedDuration::from_mins(15 * count as i64)
}

impl Day {
    fn new(market: Market, (start, count): (&str, usize)) -> Self {
        let start = start.parse().unwrap();
        let point = if market == Market::Nedu { METER } else { POINT_OF_A };
        let points = (1..=count).map(|position| (position, "0.125")).collect();
        Self { point, start, end: start + quarters(count), resolution: "PT15M", unit: "KWH", curve: "", points }
    }

    fn with(mut self, change: impl FnOnce(&mut Self)) -> Self {
        change(&mut self);
        self
    }

    fn points(&self, more: &str) -> String {
        self.points.iter().fold(String::new(), |mut text, (position, quantity)| {
            write!(text, "\n<Point><position>{position}</position><quantity>{quantity}</quantity>{more}</Point>")
                .unwrap();
            text
        })
    }

    fn series(&self, id: &str) -> String {
        let [start, end] = [self.start, self.end].map(|time| time.strftime("%FT%RZ").to_string());
        let period =
            suppliers::period(&start, &end, self.resolution, []).replace("</Period>", &(self.points("") + "</Period>"));
        suppliers::series(id, self.point, &format!("{}{period}", self.curve)).replace("KWH", self.unit)
    }

    fn document(&self, market: Market) -> String {
        if market == Market::Cim {
            return bundle_of(&self.series("stays"));
        }
        let sample = example("1-stays.xml");
        let old_points = between(&sample, "</FlowDirection>", "</Detail_Series>").unwrap();
        let text = sample.replace(old_points, &self.points("<origin>MSR</origin>")).replace(METER, self.point);
        let text = text.replace("2026-03-29T00:00:00Z", &self.start.to_string());
        text.replace("2026-03-29T03:00:00Z", &self.end.to_string())
            .replace("PT15M", self.resolution)
            .replace("KWH", self.unit)
    }
}

fn all_checks() -> Value {
    json!([
        { "check": "complete_series" }, { "check": "ordered_positions" }, { "check": "whole_days" },
        { "check": "not_future" }, { "check": "not_negative" }, { "check": "max_decimals", "value": 3 },
        { "check": "resolution", "allowed": ["PT15M", "PT60M"] }, { "check": "unit", "allowed": ["KWH"] },
        { "check": "ean_check_digit" },
    ])
}

struct Desk {
    folder: Folder,
    market: Market,
}

impl Desk {
    fn new(market: Market, rules: Value) -> Self {
        let folder = if market == Market::Nedu { Folder::example() } else { suppliers::folder() };
        let desk = Self { folder, market };
        desk.set("rules", rules);
        desk
    }

    fn set(&self, key: &str, value: Value) {
        match self.market {
            Market::Nedu => {
                let path = format!("message_types/MeasurementSeriesNotification/{key}");
                self.folder.set("config_sets/allocation.json", &path, value);
            }
            Market::Cim => self.folder.set(suppliers::CONFIG_SET, &format!("message_types/MeteredData/{key}"), value),
        }
    }

    fn run(&self, documents: &[String], flags: &[&str]) -> Ran {
        let write = |(number, document)| self.folder.write(&format!("{number}.xml"), document);
        let files = Vec::from_iter(documents.iter().enumerate().map(write));
        let arrival =
            if self.market == Market::Nedu { ["--namespace", "enrx_org_004"] } else { ["--schedule", "bundles"] };
        let files = Vec::from_iter(files.iter().map(String::as_str));
        gridpost(&[&["route", "--json", "--config", self.folder.root()], &arrival[..], flags, &files].concat())
    }

    /// Each document's line, and its acknowledgement, which is valid.
    fn judge(&self, documents: &[String]) -> Vec<(Value, String)> {
        let printed = self.run(documents, &["--print", "acknowledgement"]).expect(0).lines();
        let answers = Vec::from_iter(printed.iter().map(|line| line["body"].as_str().unwrap().to_owned()));
        let schema = if answers[0].starts_with("<Measurement") {
            "examples/config/schemas/MeasurementSeriesAcknowledgement.xsd"
        } else {
            "examples/sending/config/schemas/Acknowledgement.xsd"
        };
        let list = self.folder.write("answers.json", json!(answers).to_string());
        let verdicts = Ran::of(python("checks", "libxml2_verdicts.py").arg(project_root().join(schema)).arg(list));
        assert_eq!(verdicts.expect(0).stdout, "valid\n".repeat(documents.len()));
        self.run(documents, &[]).lines().into_iter().zip(answers).collect()
    }

    fn judge_one(&self, document: String) -> (Value, String) {
        self.judge(&[document]).remove(0)
    }
}

fn codes_in(answer: &str) -> Vec<&str> {
    answer.split("<code>").skip(1).map(|rest| &rest[..3]).collect()
}

fn reasons<'a>(line: &'a Value, key: &str) -> Vec<&'a str> {
    line["reasons"].as_array().unwrap().iter().map(|reason| reason[key].as_str().unwrap_or("-")).collect()
}

fn fates(line: &Value) -> Vec<String> {
    let fate = |it: &Value| format!("{} {} {}", it["namespace_id"], it["outcome"], reasons(it, "series").join(" "));
    line["parts"].as_array().unwrap().iter().map(|part| fate(part).replace('"', "").trim().to_owned()).collect()
}

type Change = fn(&mut Day);

/// What is done to a good day, the codes for NEDU and for IEC, and words of the first reason.
const CASES: [(Change, &str, &str, &str); 21] = [
    (|_| {}, "", "", ""),
    (
        |day| {
            day.points[0].1 = "-0.000";
            day.points[1].1 = "1.25000";
        },
        "",
        "",
        "",
    ),
    (
        |day| {
            day.resolution = "PT1H";
            day.points.truncate(day.points.len() / 4);
        },
        "",
        "",
        "",
    ),
    (|day| day.points.truncate(day.points.len() - 4), "671", "A49", "intervals have a point"),
    (|day| _ = day.points.remove(40), "671", "A49", "position 41 is missing"),
    (|day| day.points.push((day.points.len() + 1, "1")), "671", "A49", "lies outside the period's"),
    (|day| day.points.swap(4, 5), "672", "A49", "position 5 follows a higher one"),
    (|day| day.points.rotate_left(1), "676 672", "A49 A49", "the first position is 2"),
    (|day| day.points.insert(7, (7, "1")), "673", "A49", "position 7 is repeated"),
    (|day| (day.start, day.end) = (day.end, day.start), "661", "A04", "the period starts at"),
    (
        |day| {
            day.end -= quarters(1);
            day.points.pop();
        },
        "663",
        "A04",
        "T23:45:00 in Europe/Amsterdam",
    ),
    (
        |day| {
            day.start += quarters(4);
            day.end += quarters(4);
        },
        "663",
        "A04",
        "T01:00:00 to",
    ),
    (|day| day.end += SignedDuration::from_mins(5), "671 663", "A49 A04", "inside an interval"),
    (|day| [day.start, day.end] = [day.start, day.end].map(in_400_years), "660", "A04", "after its reception"),
    (|day| day.points[8].1 = "-0.001", "686", "A46", "quantity -0.001 at position 9 is negative"),
    (|day| day.points[8].1 = "0.0001", "677", "A42", "quantity 0.0001 at position 9 has more than 3 decimals"),
    (
        |day| {
            day.resolution = "PT30M";
            day.points.truncate(day.points.len() / 2);
        },
        "666",
        "A41",
        "PT30M is not",
    ),
    (|day| day.unit = "MWH", "668", "999", "unit MWH is not KWH"),
    (|day| day.point = "871687120000020003", "650", "999", "871687120000020003 has a wrong check digit"),
    (|day| day.points.iter_mut().for_each(|point| point.1 = "-1"), "686", "A46", "position 1 is negative, and"),
    (
        |day| {
            day.points[0].1 = "-1.2345";
            day.unit = "X";
        },
        "686 677 668",
        "A46 A42 999",
        "is negative",
    ),
];

/// The calendar repeats, weekdays and so clock changes too.
fn in_400_years(time: Timestamp) -> Timestamp {
    time + SignedDuration::from_hours(24 * 146_097)
}

#[test]
fn each_check_holds_on_each_kind_of_day_in_both_formats() {
    for market in [Market::Nedu, Market::Cim] {
        let cases = Vec::from_iter(DAYS.iter().flat_map(|day| CASES.map(|case| (*day, case))));
        let documents =
            Vec::from_iter(cases.iter().map(|(day, case)| Day::new(market, *day).with(case.0).document(market)));
        for ((day, (_, nedu, iec, words)), (line, answer)) in
            cases.iter().zip(Desk::new(market, all_checks()).judge(&documents))
        {
            let (codes, yes, no) = if market == Market::Nedu { (nedu, "000", "") } else { (iec, "A01", "A02 ") };
            let context = format!("{market:?} {day:?} {words}: {}", line["detail"]);
            assert_eq!(reasons(&line, "code").join(" "), *codes, "{context}");
            if codes.is_empty() {
                assert_eq!((&line["outcome"], codes_in(&answer)), (&json!("routed"), vec![yes]), "{context}");
                continue;
            }
            assert_eq!((&line["outcome"], &line["code"]), (&json!("rejected"), &json!("rule_failed")), "{context}");
            assert_eq!(codes_in(&answer).join(" "), format!("{no}{codes}"), "{context}");
            let text = reasons(&line, "text")[0];
            assert!(text.contains(words) && text.starts_with("series stays, line "), "{context}");
            assert_eq!(reasons(&line, "series")[0], "stays");
        }
    }
}

#[test]
fn a03_may_have_gaps_but_must_begin_and_a_period_may_not_be_empty() {
    let desk = Desk::new(Market::Cim, json!([{ "check": "complete_series" }]));
    desk.folder.replace("schemas/MeteredData.xsd", "type=\"Point\"", "type=\"Point\" minOccurs=\"0\"");
    let curve = |positions: &[usize]| {
        let points = positions.iter().map(|position| (*position, "1")).collect();
        Day { curve: "<curveType>A03</curveType>", points, ..Day::new(Market::Cim, DAYS[1]) }.document(Market::Cim)
    };
    let verdicts = desk.judge(&[curve(&[1, 50, 92]), curve(&[1]), curve(&[2, 50]), curve(&[1, 93]), curve(&[])]);
    assert_eq!(Vec::from_iter(verdicts.iter().map(|(line, _)| reasons(line, "code").len())), [0, 0, 1, 1, 1]);
}

#[test]
fn a_type_with_no_rules_answers_as_it_did() {
    let desk = Desk::new(Market::Nedu, json!([]));
    let documents =
        [CASES[8].0, CASES[9].0, CASES[3].0].map(|it| Day::new(desk.market, DAYS[0]).with(it).document(desk.market));
    let verdicts = desk.judge(&documents);
    let found = Vec::from_iter(verdicts.iter().map(|(line, answer)| (line["code"].as_str(), codes_in(answer)[0])));
    assert_eq!(found, [(Some("invalid_series"), "999"), (Some("invalid_series"), "999"), (None, "000")]);
}

#[test]
fn an_assertion_says_what_it_found_and_where() {
    let rules = json!([
        { "for_each": "//m:Point", "assert": "m:quantity < 1", "code": "686", "text": "too <much>" },
        { "assert": "count(//m:Point) = 96" },
        { "for_each": "//m:measureUnit/text()", "assert": ". = 'MWH'", "code": "668" },
        { "check": "whole_days", "code": "X01" },
    ]);
    let (line, answer) = Desk::new(Market::Nedu, rules).judge_one(example("1-stays.xml"));
    assert_eq!(codes_in(&answer), ["X01", "686", "999", "668"]);
    let expected = [
        "series stays, line 26: too <much>: Point with position 7, quantity 1.020, origin MSR",
        "line 2: the document breaks `count(//m:Point) = 96`",
        "series stays, line 18: `KWH` breaks `. = 'MWH'`",
    ];
    assert_eq!((&reasons(&line, "text")[1..], reasons(&line, "series")[2]), (&expected[..], "-"));
}

#[test]
fn thousands_of_faults_give_a_bounded_answer_with_every_code() {
    let rules = json!([{ "for_each": "//m:Point", "assert": "m:quantity < 0", "code": "686" }, { "assert": "false()", "code": "111" }]);
    let (line, answer) =
        Desk::new(Market::Nedu, rules).judge_one(Day::new(Market::Nedu, (DAYS[0].0, 5000)).document(Market::Nedu));
    assert!(line["detail"].as_str().unwrap().starts_with("5001 faults") && answer.len() < 6000, "{answer}");
    assert_eq!((reasons(&line, "code").len(), BTreeSet::from_iter(codes_in(&answer))), (21, ["111", "686"].into()));

    for format in ["iec62325", "nedu"] {
        let desk =
            Desk::new(Market::Cim, json!([{ "check": "not_negative" }, { "check": "max_decimals", "value": 3 }]));
        desk.set("acknowledgement/format", json!(format));
        let one =
            |id: &str, quantity| Day::new(Market::Cim, (DAYS[0].0, 1)).with(|it| it.points[0].1 = quantity).series(id);
        let sizes = [1500, 3000].map(|count| {
            let bad = String::from_iter((0..count).map(|number| one(&format!("s{number}"), "-1")));
            let (line, answer) =
                desk.judge_one(bundle_of(&format!("{bad}{}{}", one("last", "0.0001"), one("good", "1"))));
            assert!(answer.contains("s999<") && answer.contains("series last") && !answer.contains("s1000"));
            assert!(answer.contains(&format!("but not {} series; only the first 1000", count + 1)));
            assert_eq!((reasons(&line, "code").len(), line["parts"][1]["outcome"].as_str()), (21, Some("routed")));
            answer.len()
        });
        assert!(sizes[0] == sizes[1] && sizes[0] < 200_000, "{sizes:?}");
    }
}

/// Two days around the switch.
fn two_days(point: &'static str) -> Day {
    Day { point, ..Day::new(Market::Cim, ("2026-02-27T23:00Z", 192)) }
}

#[test]
fn a_bad_series_is_rejected_alone_and_its_owner_sees_only_that() {
    let desk = Desk::new(Market::Cim, all_checks());
    let repeated = two_days(POINT_OF_A).with(CASES[8].0).series("bad");
    let good = [two_days(POINT_OF_A).series("a"), two_days(POINT_OF_B).series("b")].concat();
    let (line, answer) = desk.judge_one(bundle_of(&format!("{good}{repeated}")));
    assert_eq!(fates(&line), ["sup_a routed", "sup_b routed", "sup_a rejected bad"]);
    assert_eq!((codes_in(&answer), reasons(&line, "series")), (vec!["A20", "A49", "A03", "A49"], vec!["bad"]));
    assert_eq!(between(&answer, "<Rejected_TimeSeries><mRID>", "<"), Some("bad"));

    // It has both owners' readings, so it stays with the namespace that polled it.
    let switching = two_days(SWITCHING_POINT).with(CASES[14].0).series("both");
    let (line, _) = desk.judge_one(bundle_of(&format!("{good}{switching}")));
    assert_eq!(fates(&line), ["sup_a routed", "sup_b routed", "intake rejected both"]);

    desk.set("on_unknown_datasource", json!("reject"));
    let unknown = two_days(METER).series("stray");
    let (line, answer) = desk.judge_one(bundle_of(&format!("{unknown}{repeated}{switching}")));
    assert_eq!((&line["code"], reasons(&line, "series")), (&json!("rule_failed"), vec!["bad", "both", "stray"]));
    assert!(codes_in(&answer)[0] == "A02" && !answer.contains("Rejected_TimeSeries"));
}

#[test]
fn a_part_is_judged_within_its_original_by_its_owners_rules() {
    let desk = Desk::new(Market::Cim, json!([{ "check": "whole_days" }, { "assert": "count(/*/d:Series) = 2" }]));
    for file in ["datasources/sup_a.csv", "datasources/sup_c.csv"] {
        desk.folder.replace(file, "2026-03-01", "2026-03-01T06:00:00+01:00");
    }
    let series = [two_days(SWITCHING_POINT).series("cut"), two_days(POINT_OF_B).series("b")].concat();
    assert_eq!(fates(&desk.judge_one(bundle_of(&series)).0), ["sup_a routed", "sup_c routed", "sup_b routed"]);
    assert_eq!(desk.judge_one(bundle_of(&series.repeat(2))).0["outcome"], "rejected");

    let strict = desk.folder.read(suppliers::CONFIG_SET).replace("\"whole_days\"", "\"max_decimals\", \"value\": 0");
    desk.folder.write("config_sets/strict.json", strict);
    desk.folder.replace("service.toml", "sup_b]\nconfig_set = \"metered\"", "sup_b]\nconfig_set = \"strict\"");
    assert_eq!(fates(&desk.judge_one(bundle_of(&series)).0), ["sup_a routed", "sup_c routed", "sup_b rejected b"]);
}

#[test]
fn a_document_with_no_readable_identity_fails_and_is_not_answered() {
    let desk = Desk::new(Market::Nedu, json!([]));
    let optional = "//m:referenceRevisionRequest_mRID";
    for (identity, expected) in [
        (json!({ "key": ["//m:SenderID", optional] }), "finds nothing"),
        (json!({ "key": [format!("string({optional})")] }), "no part of its key"),
        (json!({ "key": ["//m:SenderID"], "version": "//m:ProcessTypeID" }), "\"N10\", which is no number or time"),
        (json!({ "key": ["//m:SenderID", format!("string({optional})")], "version": "//m:product" }), ""),
    ] {
        desk.set("identity", identity);
        let line = desk.run(&[example("1-stays.xml")], &[]).lines().remove(0);
        assert_eq!(line["code"] == "no_identity", !expected.is_empty());
        assert!(line["detail"].as_str().unwrap_or_default().contains(expected), "{line}");
        desk.run(&[example("1-stays.xml")], &["--print", "acknowledgement"]).expect(i32::from(!expected.is_empty()));
    }
}

#[test]
fn check_finds_a_rule_that_cannot_work() {
    for (market, rule, words) in [
        (Market::Nedu, json!({ "check": "complete" }), "rules[1].check: unknown variant `complete`"),
        (Market::Nedu, json!({ "check": "max_decimals" }), "`value` is missing"),
        (Market::Nedu, json!({ "check": "unit", "allowed": [] }), "`allowed` is missing"),
        (Market::Nedu, json!({ "check": "resolution", "allowed": ["15m"] }), "\"15m\" is not a resolution"),
        (Market::Nedu, json!({ "check": "not_future", "assert": "1" }), "this kind of rule has no `assert`"),
        (Market::Nedu, json!({ "code": "686" }), "needs `check` or `assert`"),
        (Market::Nedu, json!({ "assert": "x:y" }), "rules[1].assert"),
        (Market::Nedu, json!({ "for_each": "/*/m:Point", "assert": "1" }), "the rule would never apply"),
        (Market::Nedu, json!({ "for_each": "count(/*)", "assert": "1" }), "no nodes"),
        (Market::Nedu, json!({ "for_each": "//m:Point", "assert": "m:quantiy > 0" }), "did you mean `m:quantity`"),
        (Market::Nedu, json!({ "check": "not_future", "code": "000" }), "that it is accepted"),
        (Market::Cim, json!({ "check": "not_future", "code": "686" }), "has no reason code 686"),
    ] {
        let desk = Desk::new(market, json!([{ "check": "whole_days" }, rule]));
        let findings = desk.folder.compile().map_or_else(|findings| findings, |compiled| compiled.warnings);
        let said = Vec::from_iter(findings.iter().map(ToString::to_string).filter(|it| it.contains("rules[")));
        assert!(said.len() == 1 && said[0].contains(words), "{words}: {said:#?}");
    }
    let folder = Folder::example();
    folder.set("config_sets/allocation.json", "message_types/MeterNotice/rules", json!([{ "check": "not_negative" }]));
    assert!(folder.compile().err().unwrap()[0].remedy.contains("set `time_series`"));
}
