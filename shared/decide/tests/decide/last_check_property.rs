//! Random configurations with keys left out. Under each that `check` accepts, no tenant is sent another's reading.
//!
//! Each reading has a quantity that no other has. So the judge needs only the text that a receiver would get.

use std::collections::BTreeMap;

use fastrand::Rng;
use gridpost_support::command::gridpost;
use gridpost_support::folder::Folder;
use gridpost_support::provider::{ENTRY, set_type};
use gridpost_support::suppliers::{self, CONFIG_SET, SCHEDULES, SUPPLIERS, bundle_of, period, series};
use serde_json::{Value, json};

const CONFIGURATIONS: u64 = 150;
const DOCUMENTS: usize = 10;
const POINTS: usize = 7;
/// Midnight in Amsterdam on the days from 27 February. Every switch is at the third.
const MIDNIGHTS: [&str; 5] = ["02-26", "02-27", "02-28", "03-01", "03-02"];
const POINT_ELEMENT: &str = "marketEvaluationPoint.mRID";

struct Market {
    random: Rng,
    has_gs1_ids: bool,
    /// Of each point, before and after the switch.
    owners: Vec<[Option<&'static str>; 2]>,
    /// By quantity.
    owner_of_reading: BTreeMap<usize, Option<&'static str>>,
}

impl Market {
    fn new(seed: u64) -> Self {
        let mut random = Rng::with_seed(seed);
        let mut owners = Vec::from(SUPPLIERS.map(|supplier| [Some(supplier); 2]));
        let mut any = || random.choice([None, Some("sup_a"), Some("sup_b"), Some("sup_c")]).unwrap();
        owners.extend((owners.len()..POINTS).map(|_| [any(), any()]));
        Self { has_gs1_ids: random.bool(), random, owners, owner_of_reading: BTreeMap::new() }
    }

    fn id(&self, point: usize) -> String {
        if self.has_gs1_ids { format!("87168713000000{point:03}1") } else { format!("MP-{point}") }
    }

    fn pick(&mut self, choices: Value) -> Value {
        self.random.choice(choices.as_array().unwrap()).unwrap().clone()
    }

    fn folder(&mut self) -> Folder {
        let folder = suppliers::folder().without_rules();
        folder.remove_questions();
        self.write_datasources(&folder);
        let path = format!("/*/d:Series/d:{POINT_ELEMENT}");
        for (key, choices) in [
            ("datasource", json!([path, path, format!("string({path})"), format!("({path})[last()]"), null])),
            ("split", json!([{ "each": "/*/d:Series" }, { "each": "/*/d:Series", "by": "datasource" }, null, null])),
            ("time_series", json!(["cim", "cim", "nedu", null])),
            ("effective_at", json!(["reception", "/*/d:createdDateTime", "//d:timeInterval/d:start", null, null])),
            ("on_no_datasource", json!(["accept", "error", null, null])),
            ("on_unknown_datasource", json!(["accept", "reject", null, null])),
            ("identity", json!([{ "key": ["/*/d:mRID"] }, null])),
            ("store_record", json!([false, null])),
        ] {
            set_type(&folder, key, self.pick(choices));
        }
        let polled = self.pick(json!(["intake", "sup_a"]));
        let entry = json!({
            "namespace_id": polled,
            "owner_namespace_ids": self.pick(json!([["sup_b", "sup_c"], ["sup_b"], null])),
            "fallback_namespace_id": self.pick(json!(["sup_c", null])),
            "verify_fallback": self.pick(json!([true, null, null])),
        });
        folder.set(SCHEDULES, ENTRY, entry);
        let keys = "[namespaces.sup_a]\nsource_ean = '8712345000004'\nclient_cert_path = 'secretsmanager:a'";
        folder.replace("service.toml", "[namespaces.sup_a]", keys);
        folder.write(
            "receivers/all.json",
            json!({ "interfaces": { "xml": { "channel": "s3", "bucket": "inbox" } } }).to_string(),
        );
        SUPPLIERS.into_iter().for_each(|supplier| folder.route(supplier, &[("MeteredData", "all/xml")]));
        Self::widen_schema(&folder);
        folder
    }

    fn write_datasources(&self, folder: &Folder) {
        for supplier in SUPPLIERS {
            let mut file = "datasource_id,valid_from,valid_to\n".to_owned();
            for (point, owners) in self.owners.iter().enumerate() {
                match owners.map(|owner| owner == Some(supplier)) {
                    [true, true] => file += &format!("{},,\n", self.id(point)),
                    [true, false] => file += &format!("{},,2026-03-01\n", self.id(point)),
                    [false, true] => file += &format!("{},2026-03-01,\n", self.id(point)),
                    [false, false] => {}
                }
            }
            folder.write(&format!("datasources/{supplier}.csv"), file);
        }
    }

    /// A series may name its point by another element, and a second kind of series may follow.
    fn widen_schema(folder: &Folder) {
        let schema = "schemas/MeteredData.xsd";
        let point = format!("<xs:element name=\"{POINT_ELEMENT}\" type=\"xs:string\"/>");
        folder.replace(
            schema,
            &point,
            &format!("<xs:choice>{point}{}</xs:choice>", point.replace(POINT_ELEMENT, "meter")),
        );
        let series = r#"<xs:element name="Series" type="Series" maxOccurs="unbounded"/>"#;
        folder.replace(schema, series, &format!(r#"{series}<xs:element name="Gas" type="Series" minOccurs="0"/>"#));
    }

    fn series(&mut self) -> String {
        let point = self.random.usize(..POINTS);
        let first = self.random.usize(..4);
        let days = first..self.random.usize(first + 1..5);
        let mut readings = Vec::new();
        for (position, day) in (1..).zip(days.clone()) {
            let quantity = 9_000_000 + self.owner_of_reading.len();
            self.owner_of_reading.insert(quantity, self.owners[point][day / 2]);
            readings.push((position, quantity));
        }
        let [start, end] = [days.start, days.end].map(|day| format!("2026-{}T23:00Z", MIDNIGHTS[day]));
        let text = series("s", &self.id(point), &period(&start, &end, "P1D", readings));
        if self.random.u8(..8) == 0 { text.replace(POINT_ELEMENT, "meter") } else { text }
    }

    fn document(&mut self) -> String {
        let mut all = String::from_iter((0..self.random.usize(1..4)).map(|_| self.series()));
        if self.random.u8(..6) == 0 {
            all += &self.series().replace("Series>", "Gas>");
        }
        bundle_of(&all)
    }
}

/// Returns how many bodies it has judged. `None` if `check` refuses the configuration.
fn judge(seed: u64) -> Option<usize> {
    let mut market = Market::new(seed);
    let folder = market.folder();
    if gridpost(&["check", folder.root()]).code != 0 {
        return None;
    }
    let files = Vec::from_iter((0..DOCUMENTS).map(|number| folder.write(&format!("{number}.xml"), market.document())));
    let route = ["route", "--config", folder.root(), "--schedule", "bundles", "--json"];
    let lines = gridpost(&[&route[..], &Vec::from_iter(files.iter().map(String::as_str))].concat()).lines();
    assert_eq!(lines.len(), DOCUMENTS);
    let mut judged = 0;
    for supplier in SUPPLIERS {
        let is_its = |it: &Value| it["namespace_id"] == supplier && it["outcome"] == "routed";
        let has_any = |line: &&Value| is_its(line) || line["parts"].as_array().unwrap().iter().any(is_its);
        for line in lines.iter().filter(has_any) {
            let print = ["--print", "all/xml", "--part", supplier, line["file"].as_str().unwrap()];
            let parts = line["parts"].as_array().unwrap().iter().chain([line]).filter(|it| is_its(it));
            let sent =
                gridpost(&[&route[..], &print].concat()).stdout + &String::from_iter(parts.map(Value::to_string));
            let mut readings = market.owner_of_reading.iter().filter(|(quantity, _)| {
                sent.contains(&format!(">{quantity}<")) || sent.contains(&format!("\"{quantity}\""))
            });
            let leak = readings.find(|(_, owner)| owner.is_some_and(|owner| owner != supplier));
            assert_eq!(leak, None, "seed {seed}, to {supplier}: {}\n{sent}", folder.read(CONFIG_SET));
            // `--print` stops at a part of that supplier's that has failed.
            judged += usize::from(sent.contains("<quantity>"));
        }
    }
    Some(judged)
}

#[test]
fn no_configuration_that_check_accepts_sends_a_tenant_anothers_reading() {
    let seeds = gridpost_simulation::seeds(CONFIGURATIONS);
    let judged = Vec::from_iter(seeds.clone().filter_map(judge));
    assert!(judged.len() * 2 > seeds.count(), "check accepted only {}", judged.len());
    assert!(judged.iter().sum::<usize>() > judged.len() * 2, "hardly anything was routed");
}
