//! What receivers get, through `gridpost route --print`.

use gridpost_tests::documents::{example, notice};
use gridpost_tests::folder::Folder;
use gridpost_tests::stack::Ran;
use gridpost_xml::escape;
use serde_json::{Value, json};

use super::route_with;

const HOSTILE: &str = "=1+1\",\"x\": </a>&\n../../up";

fn print(settings: Value, template: &str, message: &str) -> Ran {
    let folder = Folder::example().without_rules();
    settings.as_object().unwrap().iter().for_each(|(key, value)| {
        folder.set("receivers/archive.json", &format!("interfaces/raw/{key}"), value.clone());
    });
    folder.route(
        "enrx_org_004",
        &[("MeasurementSeriesNotification", "archive/raw"), ("MeterNotice", "billing/documents")],
    );
    folder.write("templates/t", template);
    route_with(&folder, message, &["--print", "archive/raw", "--json"])
}

fn body(ran: Ran) -> String {
    ran.expect(0).lines()[0]["body"].as_str().unwrap().to_owned()
}

fn template(output: &str, source: &str, message: &str) -> Ran {
    print(json!({ "format": "template", "template": "templates/t", "output": output }), source, message)
}

#[test]
fn csv_defuses_formulas_and_keeps_negative_numbers() {
    let message =
        example("1-stays.xml").replace(">stays<", ">=cmd();x<").replace("0.250", "-0.250").replace("KWH", "@a");
    let csv = body(print(json!({ "format": "csv", "delimiter": ";" }), "", &message));
    let expected = [
        "series;datasource;start;end;quantity;unit;product;business_type;direction;quality",
        "\"'=cmd();x\";871687120000020002;2026-03-29T00:00:00Z;2026-03-29T00:15:00Z;-0.250;'@a;8716867000030;;E17;VLD",
    ];
    assert_eq!((&csv.lines().collect::<Vec<_>>()[..2], csv.lines().count()), (&expected[..], 13));
}

#[test]
fn a_value_stays_one_value_in_each_kind_of_template_however_it_is_put_together() {
    let message = notice("n", &escape(HOSTILE));
    let ways = [
        "{{ fields.text }}",
        "{{ document | xpath('//n:text') }}",
        "{{ '' ~ fields.text }}",
        "{{ [fields.text] | join }}",
        "{{ fields.text | replace('q', 'r') }}",
        "{% for node in document | xpath_all('//n:text') %}{{ node }}{% endfor %}",
        "{% macro m(value) %}{{ value }}{% endmacro %}{{ m(fields.text) }}",
    ];
    for way in ways {
        let as_json: Value = serde_json::from_str(&body(template("json", &format!("[{way}]"), &message))).unwrap();
        assert_eq!(as_json, json!([HOSTILE]), "{way}");
        let as_xml = body(template("xml", &format!("<a>{way}</a>"), &message));
        let document = gridpost_xml::Document::extract(gridpost_xml::Payload::new(as_xml.as_bytes())).unwrap();
        assert_eq!(
            gridpost_xml::XPaths::new(&Default::default()).values(&document.parse().unwrap(), "/a").unwrap(),
            [HOSTILE]
        );
        assert_eq!(body(template("csv", way, &message)), format!("\"'{}\"", HOSTILE.replace('"', "\"\"")), "{way}");
    }
}

#[test]
fn a_template_can_walk_nodes_and_readings() {
    let source = "{% for p in document | xpath_all('//m:Point[m:quantity > 0.9]') %}{{ p | xpath('m:position') }} {% endfor %}\
                  of {{ document | xpath('count(//m:Point)') }} from {{ readings[0].start }}";
    assert_eq!(body(template("text", source, &example("1-stays.xml"))), "7 8 of 12 from 2026-03-29T00:00:00Z");
}

#[test]
fn a_failing_template_names_its_line() {
    let endless =
        "\n{% for a in range(99999) %}{% for b in range(99999) %}{{ a // 0 if b > 9 }}{% endfor %}{% endfor %}";
    for source in
        ["\n{{ fields.missing }}", "\n{{ document | xpath('//x:y') }}", "\n{% include 'service' ~ '.toml' %}", endless]
    {
        let said = template("text", source, &notice("n", "")).expect(1).stderr;
        assert!(said.contains("templates/t, line 2"), "{said}");
    }
}

#[test]
fn a_file_name_cannot_leave_its_folder() {
    let name =
        |text: &str| print(json!({ "file_name": "in/{{ fields.text }}/a.{{ extension }}" }), "", &notice("n", text));
    for (text, expected) in [("../../up", "in/______up/a.xml"), ("..", "in/__/a.xml"), ("/a\\b\n", "in/_a_b_/a.xml")] {
        assert_eq!(name(text).expect(0).lines()[0]["file_name"], expected);
    }
    assert!(name("").expect(1).stderr.contains("not a usable name"));
}
