//! Dated datasource files, and what `check` says of owners.

use gridpost_config::{Config, Severity, datasources};
use gridpost_support::documents::utf16;
use gridpost_support::folder::Folder;
use gridpost_support::suppliers::{CONFIG_SET, SCHEDULES, SWITCHING_POINT, folder};
use serde_json::json;

const POINT: &str = "871687120000020002";

/// The intervals of [`POINT`], and the findings.
fn read(bytes: &[u8]) -> (Vec<String>, Vec<String>) {
    let datasources::DatasourceSheet { tenures, findings } =
        datasources::read("ids.csv", bytes, Some(&"a".parse().unwrap()), &Config::default().calendar());
    let intervals = tenures.values().filter_map(|own| own.get(POINT)).flat_map(|tenure| tenure.intervals());
    (intervals.map(ToString::to_string).collect(), findings.iter().map(ToString::to_string).collect())
}

fn findings_of(folder: &Folder) -> Vec<String> {
    folder.compile().map_or_else(|findings| findings, |it| it.warnings).iter().map(ToString::to_string).collect()
}

#[test]
fn a_dated_file_reads_the_same_however_it_was_saved() {
    let expected = ["until 2026-02-28T23:00:00Z", "from 2026-07-14T22:00:00Z"].map(String::from).to_vec();
    for (march, july, open) in [
        ("2026-03-01", "2026-07-15", ""),
        ("1-3-2026", "15-7-2026", "31-12-9999"),
        ("01.03.2026", "15.07.2026", " "),
        ("28.02.2026 23:59:59", "14.07.2026 24:00", "00.00.0000"),
        ("28-2-2026 23:59", "14-7-2026 24:00:00", "NULL"),
        ("20260301000000", "20260714235959", "00000000"),
        ("20260228 240000", "20260715", "99991231235959"),
        ("1-mrt-2026", "15 juli 2026", "0"),
        ("2026-02-28T22:59:59.999Z", "2026-07-14T24:00:00+02:00", "0000-00-00"),
        ("3/1/2026", "7/15/2026", "12/31/9999"),
        ("3/1/2026 12:00:00 AM", "7/15/2026 12:00 AM", ""),
        ("1-3-2026 0:00", "15-7-2026 00:00:00", ""),
        ("2026/03/01", "20260715", "9999-12-31"),
        ("1-Mar-2026", "July 15, 2026", ""),
        ("2026-02-28T23:00:00Z", "2026-07-15 00:00:00+02:00", ""),
        ("2026-03-01T00:00:00", "2026-07-15T01:00+03:00", ""),
    ] {
        for text in [
            format!("datasource_id,valid_from,valid_to\n{POINT},,\"{march}\"\n{POINT},\"{july}\",{open}\n"),
            format!(
                "Points\r\n\r\nValid To;Naam;EAN;Valid From\r\n{open};Café;{POINT};{july}\r\n{march};Café;'{POINT}\r\n;;;\r\n"
            ),
            format!(
                "valid_from\tdatasource_id\tvalid_to\n\t{POINT}\t{march}\n{july}\t{POINT}\t{open}\n\t{POINT}\t{march}"
            ),
        ] {
            for bytes in [text.clone().into_bytes(), utf16(&text)] {
                assert_eq!(read(&bytes), (expected.clone(), vec![]), "{text}");
            }
        }
    }
}

#[test]
fn a_dotted_date_has_the_day_first() {
    let text = format!("datasource_id;valid_from\n{POINT};01.03.2026");
    assert_eq!(read(text.as_bytes()), (vec!["from 2026-02-28T23:00:00Z".to_owned()], vec![]));
}

#[test]
fn what_datasources_list_prints_can_be_read_again() {
    let intervals = ["until 2026-02-28T23:00:00Z", "from 2026-07-14T22:00:00Z until 2027-01-01T05:00:00Z"];
    let expected = (intervals.map(String::from).to_vec(), vec![]);
    assert_eq!(
        read(format!("other1\r\n{POINT} {}\r\n{POINT} {}\r\n", intervals[0], intervals[1]).as_bytes()),
        expected
    );
    let lines = [
        json!({ "namespace_id": "a", "datasource_id": POINT, "valid_from": null, "valid_to": "2026-02-28T23:00:00Z" }),
        json!({ "datasource_id": POINT, "valid_from": "2026-07-14T22:00:00Z", "valid_to": "2027-01-01T05:00:00Z" }),
    ];
    assert_eq!(read(format!("{}\n{}\n", lines[0], lines[1]).as_bytes()), expected);
}

#[test]
fn dates_that_overlap_or_cannot_be_read_name_their_row() {
    for (rows, error) in [
        ("P,1-3-2026,", "row 2: valid_from `1-3-2026` is ambiguous: no date in the file shows which part is the day"),
        (
            "P,,13-1-2026\nQ,1-14-2026,",
            "row 2: valid_to `13-1-2026` is ambiguous: row 2 has the day first, and row 3 the month",
        ),
        ("P,15-3-26,", "row 2: valid_from `15-3-26` does not show which part is the year"),
        ("\nP,46082,", "row 3: valid_from `46082` is a date that a spreadsheet turned into a number"),
        ("P,2026-02-30,", "row 2: valid_from `2026-02-30` is not a date"),
        ("P,,########", "row 2: valid_to `########` is not a date"),
        ("P,2026-10-25 02:30,", "row 2: valid_from `2026-10-25 02:30` has no UTC offset"),
        ("P,,1900-01-01", "row 2: valid_to `1900-01-01` lies before any reading"),
        ("P,,0001-01-01", "row 2: valid_to `0001-01-01` lies before any reading"),
        ("P,03.15.2026,", "row 2: valid_from `03.15.2026` is not a day"),
        ("P,2026-03-01,2026-03-01", "row 2: it is never valid"),
        ("P,,2026-03-01\n,2026-04-01,", "row 3: it has dates and no id"),
        ("P,2026-02-01,\nQ,,\nP,,2026-03-01", "row 4: it overlaps row 2"),
    ] {
        let text =
            format!("datasource_id,valid_from,valid_to\n{}", rows.replace('P', POINT).replace('Q', SWITCHING_POINT));
        let findings = read(text.as_bytes()).1;
        assert!(findings.first().is_some_and(|it| it.starts_with(&format!("error: ids.csv, {error}"))), "{findings:?}");
    }
}

#[test]
fn owners_of_one_mailbox_share_no_point_and_those_of_different_ones_may() {
    let folder = folder();
    assert_eq!(findings_of(&folder), [""; 0]);
    folder.replace("datasources/sup_c.csv", "2026-03-01", "2026-02-28");
    let findings = findings_of(&folder);
    let expected = format!(
        "error: datasources/sup_c.csv, row 2: datasource {SWITCHING_POINT} also belongs to sup_a \
         from 2026-02-27T23:00:00Z until 2026-02-28T23:00:00Z (datasources/sup_a.csv, row 3)"
    );
    assert!(findings.len() == 1 && findings[0].starts_with(&expected), "{findings:?}");
    folder.set(SCHEDULES, "schedules/0/namespaces/0/owner_namespace_ids", json!(["sup_a", "sup_b"]));
    assert_eq!(findings_of(&folder), [""; 0]);
    folder.remove("datasources/sup_c.csv");
    folder.write("datasources/intake.csv", format!("datasource_id\n{SWITCHING_POINT}"));
    let findings = findings_of(&folder);
    assert!(findings[0].starts_with("error") && findings[0].contains("also belongs to intake"), "{findings:?}");
}

#[test]
fn a_date_begins_in_the_services_time_zone() {
    let folder = folder();
    folder.replace("service.toml", "Europe/Amsterdam", "Europe/Helsinki");
    assert_eq!(
        folder.compile().unwrap().dates["sup_c"][SWITCHING_POINT].intervals()[0].to_string(),
        "from 2026-02-28T22:00:00Z"
    );
}

#[test]
fn check_refuses_what_could_not_be_split_by_its_owners() {
    let owners = "schedules/0/namespaces/0/owner_namespace_ids";
    let kind = "message_types/MeteredData";
    for (file, path, value, problem) in [
        (SCHEDULES, owners.to_owned(), json!(["sup_a", "sup_x"]), "there is no namespace `sup_x`"),
        (SCHEDULES, owners.to_owned(), json!(["sup_a", "sup_a"]), "listed twice"),
        (SCHEDULES, owners.to_owned(), json!(["intake"]), "is the polled namespace"),
        (CONFIG_SET, format!("{kind}/split/each"), json!("/*/d:Serie"), "so nothing would be split"),
        (CONFIG_SET, format!("{kind}/split/each"), json!("count(/*/d:Series)"), "no elements"),
        (CONFIG_SET, format!("{kind}/split/by"), json!("owner"), "unknown variant"),
        (CONFIG_SET, format!("{kind}/datasource"), json!(null), "`datasource` is missing"),
        (CONFIG_SET, format!("{kind}/datasource"), json!("string(//d:marketEvaluationPoint.mRID)"), "one value"),
        (CONFIG_SET, format!("{kind}/effective_at"), json!("/*/d:created"), "no document would have a time"),
    ] {
        let folder = folder();
        folder.set(file, &path, value);
        let findings = folder.compile().err().unwrap();
        assert!(
            findings.iter().any(|it| it.severity == Severity::Error && it.problem.contains(problem)),
            "{findings:#?}"
        );
    }
}
