//! The datasource files decide who sees whose data, so `check` refuses every doubt about them.

use gridpost_support::folder::Folder;
use gridpost_support::provider::*;
use gridpost_support::suppliers::*;
use serde_json::{Value, json};

const FILE_OF_A: &str = "datasources/sup_a.csv";
const FILE_OF_B: &str = "datasources/sup_b.csv";

fn set_in_service(folder: &Folder, line: &str) {
    folder.write("service.toml", format!("{line}\n{}", folder.read("service.toml")));
}

/// Who gets each of the 24 hours from this moment, as a namespace and a count for each part.
fn hours_from(folder: &Folder, start: &str, end: &str) -> Vec<String> {
    let hours = period(start, end, "PT1H", (1..=24).map(|position| (position, 1)));
    let line = route(folder, &bundle_of(&series("s", SWITCHING_POINT, &hours)));
    let parts = Some(line["parts"].as_array().unwrap().clone()).filter(|it| !it.is_empty()).unwrap_or(vec![line]);
    let count = |part: &Value| part["record"]["readings"].as_array().map_or(0, Vec::len);
    parts.iter().map(|part| format!("{} {}", part["namespace_id"].as_str().unwrap(), count(part))).collect()
}

#[test]
fn dates_in_a_column_that_is_not_read_are_refused() {
    let dates = [
        "2026-03-15",
        "15-3-2026",
        "20260315",
        "15-03-26",
        "15-mrt-2026",
        "15-mrt-26",
        "15 maart 2026",
        "Mar-26",
        "46096",
        "46096,25",
        "31.12.9999",
        "20260315235959",
        "3/15/26 0:00",
    ];
    for date in dates {
        for header in ["datasource_id;Einddatum\n", "EAN;valid_until;valid_from\n", ""] {
            let folder = provider();
            folder.write(FILE_OF_B, format!("{header}{POINT_OF_B};n.v.t.\n{POINT_OF_FALLBACK};{date}\n"));
            assert_refused(&folder, &["sup_b.csv", "holds dates", date, "add both of those headings"]);
        }
    }
}

#[test]
fn other_columns_need_no_heading_of_ours_unless_they_hold_dates() {
    let folder = provider();
    for text in [
        format!("datasource_id;valid_from;valid_to;Contract\n{POINT_OF_B};;;15-03-2026\n"),
        format!("datasource_id;usage;zip;street;phone\n{POINT_OF_B};46096;1234 AB;Markt 12;06-12345678\nb2;2900;;;\n"),
    ] {
        folder.write(FILE_OF_B, &text);
        assert_eq!(errors(&folder), [""; 0], "{text}");
    }
}

#[test]
fn a_file_that_gives_no_ids_or_the_wrong_ones_is_refused() {
    let row = format!("datasource_id\n{POINT_OF_B}\n");
    for (path, text, words) in [
        (FILE_OF_B, "datasource_id\n", "has_datasources = false"),
        (FILE_OF_B, "Report\n\nEAN;datasource_id\n;\n", "a header and no ids"),
        (FILE_OF_B, "datasource_id\n871687120000100000\n", "only 15 digits"),
        (FILE_OF_B, &format!("{row}8716871200"), "cut off"),
        (FILE_OF_B, &format!("namespace,datasource_id\nsup_c,{POINT_OF_B}\n"), "marked as sup_c's"),
        ("datasources/sup_b.xlsx", &row, "this file is not read"),
        ("datasources/sup_b.csv.txt", &row, "this file is not read"),
        ("datasources/2026/sup_b.csv", &row, "this file is not read"),
        ("sup_b.csv", &row, "put each namespace's file in datasources/"),
    ] {
        let folder = provider();
        folder.remove(FILE_OF_B);
        folder.write(path, text);
        assert_refused(&folder, &[words]);
    }
}

#[test]
fn a_workbook_may_lie_beside_its_export() {
    let folder = provider();
    folder.write("datasources/sup_b.xlsx", "PK");
    assert_eq!(errors(&folder), [""; 0]);
}

#[test]
fn a_namespace_can_be_said_to_have_no_datasources() {
    let folder = provider();
    folder.replace("service.toml", "[namespaces.sup_b]", "[namespaces.sup_b]\nhas_datasources = false");
    assert_refused(&folder, &["sup_b.csv", "has none"]);
    folder.write(FILE_OF_B, "datasource_id\n");
    assert_eq!(errors(&folder), [""; 0]);
    folder.remove(FILE_OF_B);
    assert!(folder.compile().unwrap().datasources["sup_b"].is_empty());
}

#[test]
fn a_quote_that_swallows_rows_is_refused() {
    let rows = |first: &str, last: &str| format!("datasource_id;name\nb1;{first}\nb2;Farm\nb3;{last}\n");
    let folder = provider();
    for text in [rows("\"De Molen", "Shop"), rows("\"De Molen", "\"Shop\" BV"), rows("\"De Molen", "Pipe 5\"")] {
        folder.write(FILE_OF_B, text);
        assert_refused(&folder, &["row 2", "quote"]);
    }
    folder.write(FILE_OF_B, format!("\"Points\n{}", rows("Mill", "Shop")));
    assert_refused(&folder, &["row 1", "quote"]);
    folder.write(FILE_OF_B, rows("\"De \"\"Molen\"\"\nEde; back door\"", "\"Shop\" BV"));
    assert_eq!(folder.compile().unwrap().datasources["sup_b"].len(), 3);
}

#[test]
fn an_end_on_the_day_before_the_next_start_is_refused_until_a_setting_says_what_it_means() {
    for end in ["28.02.2026", "20260228", "2026-02-28 00:00:00"] {
        for (is_included, last_day) in [(true, "sup_a 24"), (false, "intake 0")] {
            let folder = provider();
            with_fallback(&folder);
            folder.replace(FILE_OF_A, "2026-03-01", end);
            assert_refused(
                &folder,
                &["sup_a.csv: row 3", "nobody would have it on 2026-02-28", "valid_to_is_included"],
            );
            set_in_service(&folder, &format!("valid_to_is_included = {is_included}"));
            assert_eq!(hours_from(&folder, "2026-02-27T23:00Z", "2026-02-28T23:00Z"), [last_day]);
        }
    }
}

#[test]
fn the_last_second_of_a_day_is_the_next_midnight_whatever_the_setting() {
    for setting in ["", "valid_to_is_included = true"] {
        let folder = provider();
        set_in_service(&folder, setting);
        folder.replace(FILE_OF_A, "2026-03-01", "28.02.2026 23:59:59");
        assert_eq!(hours_from(&folder, "2026-02-28T11:00Z", "2026-03-01T11:00Z"), ["sup_a 12", "sup_c 12"]);
    }
}

#[test]
fn no_two_namespaces_behind_a_mailbox_share_a_point() {
    for namespace in ["intake", "fallback"] {
        let folder = provider();
        with_fallback(&folder);
        folder.write(&format!("datasources/{namespace}.csv"), format!("datasource_id\n{POINT_OF_B}\n"));
        assert_refused(&folder, &[POINT_OF_B, "they share a mailbox"]);
    }
}

#[test]
fn a_time_zone_that_is_left_out_follows_the_other() {
    let on_type = provider();
    let in_service = provider();
    on_type.replace("service.toml", "time_zone = \"Europe/Amsterdam\"", "");
    set_type(&on_type, "time_zone", json!("Europe/Helsinki"));
    in_service.replace("service.toml", "Europe/Amsterdam", "Europe/Helsinki");
    for folder in [on_type, in_service] {
        assert_eq!(hours_from(&folder, "2026-02-28T22:00Z", "2026-03-01T22:00Z"), ["sup_c 24"]);
        let day = period("2026-02-28T22:00Z", "2026-03-01T22:00Z", "P1D", [(1, 1)]);
        assert_eq!(fates(&route(&folder, &bundle_of(&series("s", SWITCHING_POINT, &day)))), ["sup_c routed"]);
    }
}

#[test]
fn types_whose_time_zones_differ_leave_the_dates_in_doubt() {
    let folder = provider();
    folder.replace("service.toml", "time_zone = \"Europe/Amsterdam\"", "");
    folder.write("config_sets/finnish.json", folder.read(CONFIG_SET));
    folder.set("config_sets/finnish.json", "message_types/MeteredData/time_zone", json!("Europe/Helsinki"));
    assert_refused(&folder, &["service.toml: time_zone", "Europe/Helsinki"]);
}
