//! Random switches against random series. What each reading should be is worked out here, and not read back.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;

use fastrand::Rng;
use gridpost_simulation::between;
use gridpost_support::command::gridpost;
use gridpost_support::documents::{METER, example};
use gridpost_support::folder::Folder;
use gridpost_support::process::{Ran, python};
use gridpost_support::suppliers::{self, CONFIG_SET, SUPPLIERS, bundle_of, period, series};
use jiff::civil::Date;
use jiff::{Span, Timestamp, ToSpan};
use serde_json::{Value, json};

const POINTS: usize = 40;
const DAYS: i64 = 6;
const DOCUMENTS: usize = 30;
/// Six days from each hold a day of 23 hours, one of 25, or neither.
const FIRST_DAYS: [&str; 3] = ["2026-03-26", "2026-10-22", "2026-02-26"];
const NOBODY: &str = "intake";

/// Owner, point, start, end and quantity.
type Reading = (String, String, Timestamp, Timestamp, String);

struct Market {
    first_day: Date,
    /// For each point, the owner of each day.
    owners: Vec<Vec<&'static str>>,
    random: Rng,
    last_quantity: usize,
}

fn point_id(number: usize) -> String {
    format!("87168713{number:09}1")
}

impl Market {
    fn new(seed: u64) -> Self {
        let mut random = Rng::with_seed(seed);
        let mut history = |_| {
            let odds = random.choice([2, 4, 100]).unwrap();
            let mut owner = None;
            let day = |_| {
                owner.take_if(|_| random.u8(..odds) == 0);
                *owner.get_or_insert(if random.u8(..10) == 0 { NOBODY } else { random.choice(SUPPLIERS).unwrap() })
            };
            (0..DAYS).map(day).collect()
        };
        let owners = (0..POINTS).map(&mut history).collect();
        Self { first_day: FIRST_DAYS[seed as usize % 3].parse().unwrap(), owners, random, last_quantity: 0 }
    }

    fn midnight(&self, day: i64) -> jiff::Zoned {
        (self.first_day + day.days()).in_tz("Europe/Amsterdam").unwrap()
    }

    fn write_files(&self, folder: &Folder) {
        for supplier in SUPPLIERS {
            let mut file = "datasource_id,valid_from,valid_to\n".to_owned();
            for (point, owners) in self.owners.iter().enumerate() {
                for day in (0..DAYS).filter(|day| owners[*day as usize] == supplier) {
                    writeln!(
                        file,
                        "{},{},{}",
                        point_id(point),
                        self.midnight(day).date(),
                        self.midnight(day + 1).date()
                    )
                    .unwrap();
                }
            }
            folder.write(&format!("datasources/{supplier}.csv"), file);
        }
    }

    /// The resolution, and the positions that are sent with their quantities. Adds what those mean to `readings`.
    fn measure(
        &mut self,
        (point, days): (usize, (i64, i64)),
        repeats: bool,
        readings: &mut Vec<Reading>,
    ) -> (&'static str, Vec<(usize, usize)>) {
        let resolution = self.random.choice(["PT15M", "PT1H", "PT1H", "P1D"]).unwrap();
        let (step, odds): (Span, _) = (resolution.parse().unwrap(), self.random.choice([1, 1, 3, 40]).unwrap());
        let mut start = self.midnight(days.0);
        let mut sent = Vec::new();
        for position in 1.. {
            let end = &start + step;
            let is_sent = position == 1 || self.random.u8(..odds) == 0;
            self.last_quantity += usize::from(is_sent);
            sent.extend(is_sent.then_some((position, self.last_quantity)));
            if is_sent || repeats {
                let owner = self.owners[point][(start.date() - self.first_day).get_days() as usize].to_owned();
                readings.push((
                    owner,
                    point_id(point),
                    start.timestamp(),
                    end.timestamp(),
                    self.last_quantity.to_string(),
                ));
            }
            start = end;
            if start >= self.midnight(days.1) {
                break;
            }
        }
        (resolution, sent)
    }

    fn some_days(&mut self) -> (i64, i64) {
        let first = self.random.i64(0..DAYS - 1);
        (first, self.random.i64(first + 1..=DAYS))
    }

    fn cim(&mut self, readings: &mut Vec<Reading>) -> String {
        let mut all = String::new();
        for number in 0..self.random.usize(1..12) {
            let point = self.random.usize(..POINTS);
            let (first, end) = self.some_days();
            let repeats = self.random.bool();
            let middle = self.random.i64(first..=end);
            let mut rest = format!("<curveType>{}</curveType>", if repeats { "A03" } else { "A01" });
            for days in [(first, middle), (middle, end)].into_iter().filter(|days| days.0 < days.1) {
                let (resolution, sent) = self.measure((point, days), repeats, readings);
                let [start, end] =
                    [days.0, days.1].map(|day| self.midnight(day).timestamp().strftime("%FT%RZ").to_string());
                rest += &period(&start, &end, resolution, sent);
            }
            writeln!(all, "<!-- {} -->{}", point_id(point), series(&format!("s{number}"), &point_id(point), &rest))
                .unwrap();
        }
        bundle_of(&all)
    }

    fn nedu(&mut self, readings: &mut Vec<Reading>) -> String {
        let point = self.random.usize(..POINTS);
        let days = self.some_days();
        let model = example("1-stays.xml");
        let old_detail = between(&model, "<Detail_Series>", "</Detail_Series>").unwrap();
        let details = ["E17", "E18"].map(|direction| {
            let (resolution, sent) = self.measure((point, days), false, readings);
            let write = |(position, quantity)| {
                format!(
                    "<Point><position>{position}</position><quantity>{quantity}</quantity><origin>MSR</origin></Point>"
                )
            };
            old_detail.split_once("<Point>").unwrap().0.replace("PT15M", resolution).replace("E17", direction)
                + &String::from_iter(sent.into_iter().map(write))
        });
        let format = self.random.choice(["%FT%T%:z", "%FT%T", "%FT%T.000%:z"]).unwrap();
        let [start, end] = [days.0, days.1].map(|day| self.midnight(day).strftime(format).to_string());
        let document = model.replace("2026-03-29T00:00:00Z", &start).replace("2026-03-29T03:00:00Z", &end);
        document.replace(METER, &point_id(point)).replace(old_detail, &details.join("</Detail_Series><Detail_Series>"))
    }
}

/// Both types are split, and what nobody has stays with the provider, so that it can be read too.
fn folder_for(by: &str) -> Folder {
    let folder = suppliers::folder().without_rules();
    let example = Folder::example().without_rules();
    for file in ["schemas/Header.xsd", "schemas/MeasurementSeriesNotification.xsd"] {
        folder.write(file, example.read(file));
    }
    let allocation: Value = serde_json::from_str(&example.read("config_sets/allocation.json")).unwrap();
    folder.set(CONFIG_SET, "xml_namespaces/m", allocation["xml_namespaces"]["m"].clone());
    folder.set(CONFIG_SET, "message_types/Nedu", allocation["message_types"]["MeasurementSeriesNotification"].clone());
    for (name, each) in [("MeteredData", "/*/d:Series"), ("Nedu", "/*/m:Measurement_Series")] {
        folder.set(CONFIG_SET, &format!("message_types/{name}/split"), json!({ "each": each, "by": by }));
        folder.set(CONFIG_SET, &format!("message_types/{name}/on_unknown_datasource"), json!("accept"));
    }
    folder.replace("service.toml", "time_zone =", "valid_to_is_included = false\ntime_zone =");
    folder.set("receivers/billing_a.json", "allowed_namespaces", json!([NOBODY, "sup_a", "sup_b", "sup_c"]));
    folder.set("receivers/billing_a.json", "interfaces/readings/format", json!("xml"));
    for namespace in SUPPLIERS.into_iter().chain([NOBODY]) {
        folder.route(namespace, &[("MeteredData", "billing_a/readings"), ("Nedu", "billing_a/readings")]);
    }
    folder
}

fn readings_in(line: &Value) -> Vec<Reading> {
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let time = |value| text(value).parse().unwrap();
    let read = |it| {
        let it: &Value = it;
        (
            text(&line["namespace_id"]),
            text(&it["datasource"]),
            time(&it["start"]),
            time(&it["end"]),
            text(&it["quantity"]),
        )
    };
    line["record"]["readings"].as_array().unwrap_or_else(|| panic!("{line}")).iter().map(read).collect()
}

/// Returns the parts' payloads, by their schema.
fn judge(seed: u64) -> BTreeMap<&'static str, Vec<String>> {
    let mut market = Market::new(seed);
    let by = ["namespace", "datasource"][seed as usize % 2];
    let folder = folder_for(by);
    let mut payloads = BTreeMap::<_, Vec<String>>::new();
    market.write_files(&folder);
    let route = ["route", "--config", folder.root(), "--schedule", "bundles", "--json"];
    let mut documents = Vec::new();
    for number in 0..DOCUMENTS {
        let mut readings = Vec::new();
        let text = if number % 2 == 0 { market.cim(&mut readings) } else { market.nedu(&mut readings) };
        readings.sort();
        documents.push((folder.write(&format!("{number}.xml"), text), readings));
    }
    let files = Vec::from_iter(documents.iter().map(|(file, _)| file.as_str()));
    let lines = gridpost(&[&route[..], &files].concat()).expect(0).lines();
    let mut parts_of: BTreeMap<&str, Vec<(&str, &Value)>> = BTreeMap::new();
    for (line, (file, expected)) in lines.iter().zip(&documents) {
        let parts = line["parts"].as_array().unwrap();
        let mut got = if parts.is_empty() { readings_in(line) } else { parts.iter().flat_map(readings_in).collect() };
        got.sort();
        assert!(got == *expected, "seed {seed}: {}", std::fs::read_to_string(file).unwrap());
        parts
            .iter()
            .for_each(|part| parts_of.entry(part["namespace_id"].as_str().unwrap()).or_default().push((file, part)));
    }
    for (owner, parts) in parts_of {
        let mut files = Vec::from_iter(parts.iter().map(|(file, _)| *file));
        files.dedup();
        let printed = gridpost(&[&route[..], &["--print", "billing_a/readings", "--part", owner], &files].concat());
        let printed = printed.expect(0).lines();
        assert_eq!(printed.len(), parts.len());
        for ((_, part), printed) in parts.iter().zip(printed) {
            let body = printed["body"].as_str().unwrap();
            let own = BTreeSet::from_iter(readings_in(part).into_iter().map(|it| it.1));
            let shown =
                BTreeSet::from_iter((0..POINTS).map(point_id).filter(|id| format!("{part}{body}").contains(id)));
            assert!(shown == own && (by == "namespace" || own.len() == 1), "seed {seed}: {body}");
            let schema =
                if part["message_type"] == "Nedu" { "MeasurementSeriesNotification.xsd" } else { "MeteredData.xsd" };
            payloads.entry(schema).or_default().push(body.to_owned());
        }
    }
    payloads
}

#[test]
fn every_reading_reaches_exactly_its_owner_in_a_part_that_libxml2_finds_valid() {
    let folder = folder_for("namespace");
    let mut all = BTreeMap::<_, Vec<String>>::new();
    let seeds = gridpost_simulation::seeds(24);
    for (schema, payloads) in seeds.clone().flat_map(judge) {
        all.entry(schema).or_default().extend(payloads);
    }
    assert_eq!(all.len(), 2);
    for (schema, payloads) in all {
        let list = folder.write("parts.json", json!(payloads).to_string());
        let verdicts =
            Ran::of(python("checks", "libxml2_verdicts.py").arg(folder.path("schemas").join(schema)).arg(list));
        assert_eq!(verdicts.expect(0).stdout.lines().filter(|verdict| *verdict == "valid").count(), payloads.len());
        assert!(payloads.len() > 4 * seeds.clone().count(), "only {} parts for {schema}", payloads.len());
    }
}
