//! Whatever the configuration leaves out, no namespace gets a reading that was only another's.

use gridpost_support::documents::{example, notice};
use gridpost_support::folder::Folder;
use gridpost_support::provider::*;
use gridpost_support::suppliers::*;
use serde_json::{Value, json};

const SCHEMA: &str = "schemas/MeteredData.xsd";
const POINT_ELEMENT: &str = "marketEvaluationPoint.mRID";

/// Without `split`, and without what needs `datasource` or `time_series`.
fn unsplit() -> Folder {
    let folder = provider();
    folder.remove_questions();
    set_type(&folder, "split", Value::Null);
    set_type(&folder, "on_no_datasource", Value::Null);
    folder
}

/// `sup_a` polls, with the others as owners.
fn polled_by_a(folder: Folder) -> Folder {
    folder.replace(
        "service.toml",
        "[namespaces.sup_a]",
        "[namespaces.sup_a]\nsource_ean = '8712345000004'\nclient_cert_path = 'secretsmanager:a'",
    );
    folder.set(SCHEDULES, ENTRY, json!({ "namespace_id": "sup_a", "owner_namespace_ids": ["sup_b", "sup_c"] }));
    folder
}

fn february(point: &str) -> String {
    series("s", point, &period("2026-02-09T23:00Z", "2026-02-10T23:00Z", "P1D", [(1, 7)]))
}

#[test]
fn a_point_that_has_had_two_owners_fails_where_nothing_says_when_it_was_measured() {
    for folder in [unsplit(), provider()] {
        folder.remove_questions();
        set_type(&folder, "time_series", Value::Null);
        let line = route(&folder, &bundle_of(&february(SWITCHING_POINT)));
        assert_eq!(fates(&line), ["intake spans_owners"]);
        assert!(line["detail"].as_str().unwrap().contains("`effective_at`"), "{line}");
        assert_eq!(fates(&route(&folder, &bundle_of(&february(POINT_OF_B)))), ["sup_b routed"]);
    }
}

#[test]
fn a_type_can_say_that_the_reception_counts_but_not_against_a_period() {
    let folder = unsplit();
    set_type(&folder, "time_series", Value::Null);
    set_type(&folder, "effective_at", json!("reception"));
    folder.replace(SCHEMA, "type=\"Period\"", "type=\"Period\" minOccurs=\"0\"");
    assert_eq!(fates(&route(&folder, &bundle_of(&series("s", SWITCHING_POINT, "")))), ["sup_c routed"]);
    assert_eq!(fates(&route(&folder, &bundle_of(&february(SWITCHING_POINT)))), ["intake foreign_datasource"]);
}

#[test]
fn a_switch_that_is_still_to_come_leaves_no_doubt() {
    let folder = unsplit();
    set_type(&folder, "time_series", Value::Null);
    for file in ["datasources/sup_a.csv", "datasources/sup_c.csv"] {
        folder.replace(file, "2026-03-01", "2999-03-01");
    }
    assert_eq!(fates(&route(&folder, &bundle_of(&february(SWITCHING_POINT)))), ["sup_a routed"]);
}

#[test]
fn the_fallback_gets_a_point_that_is_in_no_file_and_none_whose_dates_have_ended() {
    let folder = provider();
    with_fallback(&folder);
    for (file, point) in [("sup_b", POINT_OF_B), ("fallback", POINT_OF_FALLBACK)] {
        folder.write(&format!("datasources/{file}.csv"), format!("datasource_id,valid_to\n{point},2026-01-01\n"));
        assert_eq!(fates(&route(&folder, &bundle_for(&[point]))), ["intake unknown_datasource"]);
        let line = route(&folder, &bundle_for(&[point, "stray1", POINT_OF_A]));
        assert_eq!(fates(&line), ["fallback ignored", "sup_a routed", "intake unknown_datasource"]);
    }
}

#[test]
fn a_datasource_that_misses_a_series_gives_its_readings_to_nobody_else() {
    let path = format!("/*/d:Series/d:{POINT_ELEMENT}");
    let paths = [format!("string({path})"), format!("normalize-space({path})"), path.replace("Series", "Series[1]")];
    for datasource in paths.map(Value::from).into_iter().chain([Value::Null]) {
        for time_series in [json!("cim"), Value::Null] {
            for (own, others) in [(POINT_OF_A, POINT_OF_B), ("own-1", "MP_2")] {
                let folder = polled_by_a(unsplit());
                folder.write("datasources/sup_a.csv", format!("datasource_id\n{own}\n"));
                folder.write("datasources/sup_b.csv", format!("datasource_id\n{others}\n"));
                set_type(&folder, "datasource", datasource.clone());
                set_type(&folder, "time_series", time_series.clone());
                assert_eq!(fates(&route(&folder, &bundle_for(&[own, own]))), ["sup_a routed"]);
                let line = route(&folder, &bundle_for(&[own, others]));
                assert_eq!(fates(&line), ["gridpost.shared foreign_datasource"], "{datasource}");
                let submitted = route_with(&folder, &bundle_for(&[own, others]), &["--namespace", "sup_a", "--json"]);
                assert_eq!(fates(&submitted.lines()[0]), ["sup_a foreign_datasource"], "{datasource}");
            }
        }
    }
}

#[test]
fn a_point_that_the_sender_names_by_another_element_is_seen_too() {
    for element in ["accountingPoint.mRID", "connection"] {
        for others in [POINT_OF_B, "MP_2"] {
            let folder = polled_by_a(unsplit());
            folder.write("datasources/sup_b.csv", format!("datasource_id\n{others}\n"));
            let own = format!("<xs:element name=\"{POINT_ELEMENT}\" type=\"xs:string\"/>");
            folder.replace(
                SCHEMA,
                &own,
                &format!("<xs:choice>{own}{}</xs:choice>", own.replace(POINT_ELEMENT, element)),
            );
            let renamed = days(others, "").replace(POINT_ELEMENT, element).replace(&format!("of-{others}"), "s");
            let fate = |series: &str| fates(&route(&folder, &bundle_of(series)));
            assert_eq!(fate(&renamed), ["gridpost.shared no_datasource"]);
            assert_eq!(fate(&(days(POINT_OF_A, "") + &renamed)), ["gridpost.shared foreign_datasource"]);
            set_type(&folder, "on_no_datasource", json!("accept"));
            assert_eq!(fate(&renamed), ["gridpost.shared foreign_datasource"]);
            set_type(&folder, "split", json!({ "each": "/*/d:Series" }));
            assert_eq!(
                fate(&(days(POINT_OF_A, "") + &renamed)),
                ["sup_a routed", "gridpost.shared foreign_datasource"]
            );
        }
    }
}

#[test]
fn a_series_that_names_anothers_point_fails_alone() {
    let remark = format!("<curveType>estimated from {POINT_OF_B}</curveType>");
    let line = route(&provider(), &bundle_of(&(days(POINT_OF_A, &remark) + &days(POINT_OF_B, &remark))));
    assert_eq!(fates(&line), ["sup_b routed", "intake foreign_datasource"]);
}

#[test]
fn a_namespace_may_write_about_anothers_point_where_there_are_no_readings() {
    let folder = Folder::example();
    for key in ["datasource", "search"] {
        folder.set("config_sets/allocation.json", &format!("message_types/MeterNotice/{key}"), Value::Null);
    }
    let request = notice("n", "").replace("871687120000020002", "871687120000060008");
    assert_eq!(gridpost_support::command::route(&folder, &request)["outcome"], "routed");
    let polled = route_with(&folder, &request, &["--schedule", "measurements", "--json"]).lines().remove(0);
    assert_eq!(polled["code"], "foreign_datasource");
}

#[test]
fn a_party_or_a_grid_area_in_a_document_is_no_point() {
    let folder = Folder::example();
    let area = "871687910000219120";
    folder.write("datasources/enrx_org_006.csv", format!("datasource_id\n{area}\n8712345000011\n"));
    let schema = "schemas/MeasurementSeriesNotification.xsd";
    let product = "<xs:element name=\"product\"";
    folder.replace(schema, product, &format!("<xs:element name='domain.mRID' type='xs:string'/>{product}"));
    let document = example("1-stays.xml").replace("<product>", &format!("<domain.mRID>{area}</domain.mRID><product>"));
    assert_eq!(gridpost_support::command::route(&folder, document)["outcome"], "routed");
}

#[test]
fn a_bundle_lies_under_no_tenant_that_polls_it() {
    let folder = polled_by_a(provider());
    let line = route(&folder, &bundle_for(&[POINT_OF_A, POINT_OF_B]));
    assert_eq!((&line["namespace_id"], fates(&line).len()), (&json!("gridpost.shared"), 2));
    let cut_off = &bundle_for(&[POINT_OF_A, POINT_OF_B]).replace("</MeteredData_MarketDocument>", "");
    assert_eq!(fates(&route(&folder, cut_off)), ["gridpost.shared not_well_formed"]);
    assert_eq!(fates(&route(&folder, &cut_off.replace(POINT_OF_B, POINT_OF_A))), ["sup_a not_well_formed"]);
}

#[test]
fn a_gas_day_is_not_cut_at_midnight() {
    let hours = |start, end, count| period(start, end, "PT1H", (1..=count).map(|position| (position, 1)));
    let whole_day = series("s", SWITCHING_POINT, &hours("2026-02-28T05:00Z", "2026-03-01T05:00Z", 24));
    let part_of_day = series("s", SWITCHING_POINT, &hours("2026-02-28T05:00Z", "2026-03-01T02:00Z", 21));
    let folder = provider();
    for gas in [&whole_day, &part_of_day.replace("KWH", "MTQ")] {
        let line = route(&folder, &bundle_of(gas));
        assert!(line["code"] == "spans_owners" && line["detail"].as_str().unwrap().contains("gas day"), "{line}");
    }
    assert_eq!(fates(&route(&folder, &bundle_of(&part_of_day))), ["sup_a routed", "sup_c routed"]);
    for file in ["datasources/sup_a.csv", "datasources/sup_c.csv"] {
        folder.replace(file, "2026-03-01", "2026-03-01 06:00");
    }
    assert_eq!(fates(&route(&folder, &bundle_of(&whole_day))), ["sup_a routed"]);
}
