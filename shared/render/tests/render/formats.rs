//! What receivers get, through `gridpost route --print`.

use gridpost_support::command::route_with;
use gridpost_support::documents::{example, notice};
use gridpost_support::folder::Folder;
use gridpost_support::process::Ran;
use gridpost_xml::escape;
use serde_json::{Value, json};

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
        "{{ fields.text | e }}",
        "{{ fields.text | escape }}",
        "{{ '%s' | safe | format(fields.text) }}",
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
fn a_value_within_a_templates_own_quotes_stays_one_value() {
    let message = notice("n", &escape(HOSTILE));
    for way in ["{{ fields.text }}", "{{ fields.text | e }}", "{%- if true %}{{- fields.text -}}{% endif %}"] {
        let csv = body(template("csv", &format!("a;\"<{way}>\";b"), &message));
        assert_eq!(csv, format!("a;\"<'{}>\";b", HOSTILE.replace('"', "\"\"")), "{way}");
        let json = body(template("json", &format!("[\"\\\"{way}\"]"), &message));
        assert_eq!(serde_json::from_str::<Value>(&json).unwrap(), json!([format!("\"{HOSTILE}")]), "{way}");
    }
}

#[test]
fn a_value_that_cannot_stay_one_cell_is_an_error() {
    assert_eq!(body(template("csv", "a;note {{ fields.text }}", &notice("n", "plain"))), "a;note plain");
    let said = template("csv", "a;note {{ fields.text }}", &notice("n", "x\n=1+1")).expect(1).stderr;
    assert!(said.contains("put that cell in quotes"), "{said}");
    let said = template("csv", "{% if qos %}\"{% endif %}{{ fields.text }}", &notice("n", "")).expect(2).stdout;
    assert!(said.contains("must do both there"), "{said}");
}

#[test]
fn a_value_in_cdata_arrives_as_it_was_sent() {
    let text_of = |xml: &str| {
        let document = gridpost_xml::Document::extract(gridpost_xml::Payload::new(xml.as_bytes())).unwrap();
        gridpost_xml::XPaths::new(&Default::default()).values(&document.parse().unwrap(), "/*").unwrap().remove(0)
    };
    for text in ["A & B", "x]]><b/>", ">x]]"] {
        let through = |source| text_of(&body(template("xml", source, &notice("n", &escape(text)))));
        assert_eq!(through("<a><![CDATA[{{ fields.text }}{{ fields.text }}]]></a>"), text.repeat(2));
        assert_eq!(through("<a><![CDATA[]]>{{ fields.text }}</a>"), text);
        assert_eq!(text_of(&through("<a><![CDATA[<inner>{{ fields.text }}</inner>]]></a>")), text);
    }
}

#[test]
fn csv_defuses_a_formula_that_follows_another_delimiter() {
    for (sent, cell) in
        [("x;=1+1;", "x;'=1+1;"), ("x\t@a", "x\t'@a"), ("x;&quot;-1", "\"x;'\"\"-1\""), ("a-b;c", "a-b;c")]
    {
        let csv = body(print(
            json!({ "format": "csv" }),
            "",
            &example("1-stays.xml").replace(">stays<", &format!(">{sent}<")),
        ));
        assert!(csv.lines().nth(1).unwrap().starts_with(&format!("{cell},")), "{csv}");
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
