use gridpost_config::{Config, Finding, datasources};
use gridpost_support::documents::utf16;

const IDS: [&str; 2] = ["871687120000020002", "871687120000020019"];

fn read(file: &str, bytes: &[u8]) -> (Vec<String>, Vec<Finding>) {
    let listing = datasources::read(file, bytes, Some(&"a".parse().unwrap()), &Config::default().calendar());
    (listing.tenures.into_values().flat_map(|own| own.into_keys()).map(|id| id.to_string()).collect(), listing.findings)
}

fn filled(shape: &str) -> String {
    shape.replace("{a}", IDS[0]).replace("{b}", IDS[1])
}

#[test]
fn a_file_from_a_spreadsheet_gives_the_same_ids() {
    let shapes = [
        "datasource_id\n{a}\n{b}\n",
        "{a}\r\n\r\n{b}",
        "\u{feff}Name;DataSource ID;City\r\nMill, old; {a} ;Ede\r\n;;\r\nFarm;\"{b}\";Epe\r\n",
        "Metering points 2026\nExported by Anna\n\nname,datasource_id\nMill,{a}\nFarm,{b}\n",
        "sep=;\nEAN;name\n=\"{a}\";Mill\n'{b};Farm\n",
        "name\tean\rMill\t{a}\rFarm\t{b}\rMill\t{a}\r",
    ];
    for text in shapes.map(filled) {
        for bytes in [text.clone().into_bytes(), utf16(text.trim_start_matches('\u{feff}'))] {
            let (ids, findings) = read("ids.csv", &bytes);
            assert_eq!((ids, findings), (IDS.map(String::from).to_vec(), vec![]), "{text:?}");
        }
    }
}

#[test]
fn a_damaged_id_names_its_row_and_the_cause() {
    let cases = [
        ("datasource_id\n{a}\n\n8,71687E+17\n", "row 4", "scientific notation"),
        ("datasource_id,name\n8.71687E+17,Mill\n", "row 2", "scientific notation"),
        ("8,71687E+17\n{a}\n", "row 1", "scientific notation"),
        ("datasource_id;x\n871.687.120.000.020.000;1\n", "row 2", "formatted as a number"),
        ("datasource_id\n871687120000021000\n", "row 2", "only 15 digits"),
        ("from,to\n{a},{b}\n", "", "which column"),
        ("PK\u{3}\u{4}", "", "workbook"),
    ];
    for (text, place, cause) in cases {
        let finding = read("ids.csv", filled(text).as_bytes()).1.remove(0);
        assert!(finding.place == place && finding.problem.contains(cause), "{finding}");
    }
}

#[test]
fn an_empty_file_is_an_error() {
    for text in ["", "\u{feff}\r\n", ";;\n", "sep=;\n"] {
        for bytes in [text.as_bytes().to_vec(), utf16(text)] {
            let findings = read("ids.csv", &bytes).1;
            assert!(matches!(&findings[..], [only] if only.problem.contains("the file is empty")), "{findings:?}");
        }
    }
}
