//! What stands outside the series of a document that is split.

use gridpost_support::folder::Folder;
use gridpost_support::provider::*;
use gridpost_support::suppliers::*;
use serde_json::json;

const SCHEMA: &str = "schemas/MeteredData.xsd";
const SERIES: &str = r#"<xs:element name="Series" type="Series" maxOccurs="unbounded"/>"#;

/// The schema has this further element after the series, with any content.
fn allowing(name: &str, least: usize) -> Folder {
    let folder = provider();
    folder.replace(SCHEMA, SERIES, &format!("{SERIES}<xs:element name='{name}' minOccurs='{least}' maxOccurs='9'/>"));
    folder.set("receivers/billing_a.json", "interfaces/readings/format", json!("xml"));
    folder
}

fn bundle_with(rest: &str) -> String {
    bundle_of(&(days(POINT_OF_A, "") + &days(POINT_OF_B, "") + rest))
}

fn part_of_a(folder: &Folder, document: &str) -> String {
    let flags = ["--schedule", "bundles", "--print", "billing_a/readings", "--part", "sup_a"];
    route_with(folder, document, &flags).expect(0).stdout
}

fn about_all_or_one() -> [(&'static str, String); 6] {
    let sums = period("2026-02-27T23:00Z", "2026-03-01T23:00Z", "P1D", [(1, 777), (2, 777)]);
    [
        ("total.quantity", "<total.quantity>777</total.quantity>".to_owned()),
        ("balance", "<balance>777.5</balance>".to_owned()),
        ("Aggregate", format!("<Aggregate><mRID>777</mRID>{sums}</Aggregate>")),
        ("Totals", format!("<Totals><point>{POINT_OF_B}</point><net>777</net></Totals>")),
        ("Reason", format!("<Reason><code>777</code><text>{POINT_OF_B} is estimated.</text></Reason>")),
        ("Reason", format!("<Reason about='{SWITCHING_POINT}'>777</Reason>")),
    ]
}

#[test]
fn a_total_or_a_word_on_one_point_is_in_no_part() {
    for (name, element) in about_all_or_one() {
        let folder = allowing(name, 0);
        let document = bundle_with(&element);
        assert_eq!(fates(&route(&folder, &document)), ["sup_a routed", "sup_b routed"], "{element}");
        assert_eq!(part_of_a(&folder, &document), part_of_a(&folder, &bundle_with("")), "{element}");
        let explained = route_with(&folder, &document, &["--schedule", "bundles"]).stdout;
        assert!(explained.contains(&format!("in no part  `{name}` on line")), "{explained}");
    }
}

#[test]
fn it_is_not_split_where_the_schema_demands_such_an_element() {
    for (name, element) in about_all_or_one() {
        let line = route(&allowing(name, 1), &bundle_with(&element));
        assert_eq!(fates(&line), ["intake mixed_datasources"], "{element}");
        assert!(line["detail"].as_str().unwrap().contains(&format!("leaving out `{name}`")), "{line}");
    }
}

#[test]
fn what_is_about_no_point_stays_in_every_part() {
    let header =
        "<Header><schemaVersion>1.2</schemaVersion><text>All is well</text><totalQuantity>7</totalQuantity></Header>";
    let part = part_of_a(&allowing("Header", 1), &bundle_with(header));
    assert!(part.contains("<Header><schemaVersion>1.2</schemaVersion><text>All is well</text></Header>"), "{part}");
}

#[test]
fn a_second_kind_of_series_is_neither_copied_nor_lost() {
    for point in [POINT_OF_B, "stray1"] {
        let folder = allowing("Gas", 0);
        let document = bundle_with(&days(point, "").replace("Series>", "Gas>"));
        let line = route(&folder, &document);
        assert!(line["outcome"] == "error" && line["detail"].as_str().unwrap().contains("`split.each`"), "{line}");
    }
    let folder = allowing("Gas", 0);
    let document = bundle_with(&days(POINT_OF_B, "").replace("Series>", "Gas>"));
    set_type(&folder, "split/each", json!("/*/d:Series | /*/d:Gas"));
    set_type(&folder, "datasource", json!("/*/*/d:marketEvaluationPoint.mRID"));
    let line = route(&folder, &document);
    assert_eq!(line["parts"][1]["record"]["readings"].as_array().unwrap().len(), 4, "{line}");
}

#[test]
fn a_group_goes_only_where_one_of_its_series_goes() {
    let folder = allowing("Unused", 0);
    let group = format!(
        "<xs:element name='Customer' maxOccurs='unbounded'><xs:complexType><xs:sequence>\
         <xs:element name='name' type='xs:string'/>{SERIES}</xs:sequence></xs:complexType></xs:element>"
    );
    folder.replace(SCHEMA, SERIES, &group);
    set_type(&folder, "split/each", json!("/*/d:Customer/d:Series"));
    set_type(&folder, "datasource", json!("/*/d:Customer/d:Series/d:marketEvaluationPoint.mRID"));
    let customer = |name: &str, point: &str| format!("<Customer><name>{name}</name>{}</Customer>", days(point, ""));
    let document = bundle_of(
        &[("Ann", POINT_OF_A), ("Bob", POINT_OF_B), ("Cy", POINT_OF_A)].map(|it| customer(it.0, it.1)).concat(),
    );
    let part = part_of_a(&folder, &document);
    assert_eq!(["Ann", "Bob", "Cy"].map(|name| part.contains(name)), [true, false, true], "{part}");
}
