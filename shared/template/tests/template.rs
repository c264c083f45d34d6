//! Value tables, shared templates, filters and `output_schema`, through `gridpost route --print` and `check`.

#![expect(clippy::unwrap_used, reason = "a test's helpers may panic")]

use gridpost_support::command::route_with;
use gridpost_support::documents::{example, utf16};
use gridpost_support::folder::Folder;
use gridpost_support::process::{Ran, python};
use serde_json::{Value, json};

const ARCHIVE: &str = "receivers/archive.json";

fn folder_with(interface: Value) -> Folder {
    let folder = Folder::example();
    for (key, value) in interface.as_object().unwrap() {
        folder.set(ARCHIVE, &format!("interfaces/raw/{key}"), value.clone());
    }
    folder.route("enrx_org_004", &[("MeasurementSeriesNotification", "archive/raw")]);
    folder.write("lookups/units.csv", "ours,theirs\nKWH,<kWh>\n");
    folder
}

fn templated(output: &str, source: &str) -> Folder {
    let folder = folder_with(json!({ "format": "template", "template": "templates/t", "output": output }));
    folder.write("templates/t", source);
    folder
}

fn print(folder: &Folder) -> Ran {
    route_with(folder, example("1-stays.xml"), &["--print", "archive/raw"])
}

fn errors(folder: &Folder) -> Vec<String> {
    let findings = folder.compile().err().unwrap_or_default();
    findings.iter().map(ToString::to_string).filter(|said| said.starts_with("error")).collect()
}

#[test]
fn the_filters_give_what_a_receiver_wants() {
    let rows = [
        ("[0.1, 0.2] | sum", "0.3"),
        ("['0.1', ' 0.2', none] | sum", "0.3"),
        ("[1, 2] | sum(start=3)", "6"),
        ("readings | sum(attribute='quantity')", "6.545"),
        ("readings | map(attribute='quantity') | map('float') | sum | round(1)", "6.5"),
        ("document | xpath_all('//m:quantity') | sum > 6.5", "true"),
        ("['12345678901234567.891', '0.001'] | sum", "12345678901234567.892"),
        ("[[1], [2]] | sum(start=[])", "[1,2]"),
        // The clocks go forward between these two.
        ("readings[3].start | local('%Y%m%d%H%M')", "\"202603290145\""),
        ("readings[4].start | local('%H:%M%:z')", "\"03:00+02:00\""),
        ("document | xpath('//m:CreationTimestamp') | local('%F %R')", "\"2026-03-30 08:00\""),
        ("readings[0].unit | lookup('units')", "\"<kWh>\""),
        (
            "['x' | lookup('units', 'a'), none | lookup('units', default='b'), 'x' | lookup('units', default=none)]",
            r#"["a","b",null]"#,
        ),
    ];
    let source = Vec::from_iter(rows.iter().map(|(expression, _)| format!("{{{{ {expression} }}}}"))).join(",\n");
    let printed = print(&templated("json", &format!("[\n{source},\n0]"))).expect(0).stdout;
    for ((expression, expected), line) in rows.iter().zip(printed.lines().skip(1)) {
        assert_eq!(line, format!("{expected},"), "{expression}");
    }
}

#[test]
fn a_filter_that_cannot_names_the_value() {
    for (expression, words) in [
        ("'MWH' | lookup('units')", "lookups/units.csv has no key `MWH`"),
        ("['1,5'] | sum", "cannot add `1,5`"),
        ("'soon' | local('%F')", "\"soon\" is not a date and time"),
        ("document | xpath('//m:Point') | xml", "`xpath` gives only their text"),
    ] {
        let said = print(&templated("text", &format!("\n{{{{ {expression} }}}}"))).expect(1).stderr;
        assert!(said.contains(words) && said.contains("templates/t, line 2"), "{said}");
    }
}

#[test]
fn a_subtree_keeps_its_xml_namespace_and_is_text_in_other_outputs() {
    let subtree = "{{ document | xpath_all('//m:FlowDirection') | first | xml }}";
    let expected = "<FlowDirection xmlns=\"urn:nedu:measurements:data:measurementseriesnotification:2:standard\">\
                    <direction>E17</direction></FlowDirection>";
    assert_eq!(
        print(&templated("xml", &format!("<a xmlns='b'>{subtree}</a>"))).stdout,
        format!("<a xmlns='b'>{expected}</a>")
    );
    assert_eq!(print(&templated("json", subtree)).stdout, json!(expected).to_string());
    assert!(example("1-stays.xml").contains(&print(&templated("xml", "{{ document | xml }}")).expect(0).stdout));
}

#[test]
fn included_files_escape_as_their_includer_does_and_name_their_own_lines() {
    let folder = templated(
        "xml",
        "{% import 'lib/tags.j2' as tags %}<a>{{ tags.unit('KWH') }}{% include 'templates/' ~ qos %}</a>",
    );
    folder.write(
        "templates/lib/tags.j2",
        utf16("{% macro unit(it) %}<é>{{ it | lookup('units') }}</é>{% endmacro %}\r\n"),
    );
    folder.write("templates/EOIO", "{{ '&' ~ datasource }}");
    assert_eq!(print(&folder).expect(0).stdout, "<a><é>&lt;kWh&gt;</é>&amp;871687120000020002</a>");
    folder.write("templates/EOIO", "\n\n{{ nothing }}");
    assert!(print(&folder).expect(1).stderr.contains("templates/EOIO, line 3"));
    folder.write("templates/EOIO", "{% include '../service.toml' %}");
    assert!(print(&folder).expect(1).stderr.contains("template not found"));
}

#[test]
fn check_finds_unknown_filters_and_missing_files_and_tables() {
    let source = "{% if false %}{{ 1 | lokal }}{% endif %} | not_this\n{% include 'gone.j2' %}{% from 'there.j2' import m %}\n\
                  {{ 1 is not odd }}{{ 1 is strange }}{% include 'optional' ignore missing %}";
    let folder = templated("text", source);
    folder.write(
        "templates/there.j2",
        "\n{{ [1] | map('lookup', 'unit') }}{% include 'there.j2' %}{% import 'broken.j2' as b %}",
    );
    folder.write("templates/broken.j2", "{% if %}");
    folder.set(ARCHIVE, "interfaces/raw/file_name", json!("{{ message_id | lookup('folders') }}"));
    let expected = [
        "interfaces.raw.file_name.line 1: there is no value table `folders`",
        "templates/broken.j2, line 1: syntax error",
        "templates/t, line 1: there is no filter `lokal`\n  remedy: did you mean `local`",
        "templates/t, line 2: there is no file `gone.j2`",
        "templates/t, line 3: there is no test `strange`",
        "templates/there.j2, line 2: there is no value table `unit`\n  remedy: did you mean `units`",
    ];
    let said = errors(&folder);
    assert!(said.len() == expected.len() && said.iter().zip(expected).all(|(said, it)| said.contains(it)), "{said:#?}");
}

#[test]
fn a_value_table_reads_the_same_however_it_was_saved() {
    let expected = json!({ "007": "1,5", "E17": "'s-Hertogenbosch", "none": "", "é": "a;b" });
    let folder = Folder::example();
    for text in [
        "code,text\n007,\"1,5\"\nE17,'s-Hertogenbosch\nnone,\né,a;b\n",
        "sep=;\r\nCode;Text;;\r\n=\"007\";1,5;;\r\n;;;\r\n E17 ;'s-Hertogenbosch\r\nnone;;\r\né;\"a;b\"\r\n007;1,5",
        "Codes of 2026\r\r\tcode\ttext\r\t'007\t1,5\r\tE17\t's-Hertogenbosch\r# old\r\tnone\t\r\té\ta;b\r",
    ] {
        for bytes in [text.as_bytes().to_vec(), utf16(text), text.chars().map(|it| it as u8).collect()] {
            folder.write("lookups/t.csv", bytes);
            assert_eq!(json!(folder.compile().unwrap().config.library.tables["t"]), expected, "{text:?}");
        }
    }
    for (text, words) in [
        ("a,b\nx,1\n\nx,2\n", "row 4: row 2 gives `x` another value"),
        ("a,b\nx,1,5\n", "row 2: it has more than two cells"),
        ("a,b\nx\n", "row 2: it lacks a key or a value"),
        ("a;b\n8,71687E+17;x\n", "row 2: `8,71687E+17` is a code that a spreadsheet turned into a number"),
        ("a,b\n", "it has a header and no rows"),
        ("a,remark,b\nx,,1\n", "row 1: its second column is for remarks"),
        ("a,b\nx,\"5 inch\ny,2\nz,3\n", "row 2: a quote (\") opens here"),
        ("a,b\nx,\"5\ny,2\nz,7\"\n", "row 2: a quote (\") opens here"),
        ("a;b\nx;#N/B\n", "row 2: `#N/B` is a spreadsheet's error"),
        ("a;b\nx;#WAARDE!\n", "row 2: `#WAARDE!` is a spreadsheet's error"),
        ("a;b\n871687120000021000;x\n", "row 2: `871687120000021000` is a code that a spreadsheet turned"),
        ("", "no two columns"),
        (&"x".repeat(5 << 20), "larger than the limit of 4 MiB"),
    ] {
        folder.write("lookups/t.csv", text);
        assert!(matches!(&errors(&folder)[..], [said] if said.contains(words)), "{words}: {:?}", errors(&folder));
    }
}

#[test]
fn a_value_table_needs_no_header_and_may_have_remarks() {
    let folder = templated("text", "{{ 'KWH' | lookup('units', 'lost') }}/{{ 'MTQ' | lookup('units', 'lost') }}");
    for (table, expected) in [
        ("KWH,kWh\nMTQ,M3\n", "kWh/M3"),
        ("KWH;1\r\nMTQ;2\r\n", "1/2"),
        ("KWH,\nMTQ,M3\nMWH,MWh\n", "/M3"),
        ("unit;sap;Opmerking\nKWH;kWh;stroom, dag\nMTQ;M3;\n", "kWh/M3"),
        ("unit;sap;\nKWH;kWh;\nMTQ;M3;gas\n", "kWh/M3"),
        ("unit,color\nKWH,#FF0000\nMTQ,\"two\nlines\"\n", "#FF0000/two\nlines"),
    ] {
        folder.write("lookups/units.csv", table);
        assert_eq!(print(&folder).expect(0).stdout, expected, "{table}");
    }
}

#[test]
fn output_is_held_to_its_schema() {
    let source = "<PROFILE><CLIENT>1</CLIENT><REFERENCE/><POINT/>\n<VALUE position='1' unit=''>{{ readings[0].quantity }}</VALUE></PROFILE>";
    let folder = templated("xml", source);
    folder.write("schemas/profile.xsd", include_str!("../../../examples/xslt/profile.xsd"));
    folder.set(ARCHIVE, "interfaces/raw/output_schema", json!("schemas/profile.xsd"));
    print(&folder).expect(0);
    folder.replace("templates/t", "quantity", "unit");
    assert!(print(&folder).expect(1).stderr.contains("the output does not fit schemas/profile.xsd: line 2"));
    folder.set(ARCHIVE, "interfaces/raw/output", json!("json"));
    assert!(errors(&folder)[0].contains("a template that writes XML"));
}

#[test]
fn a_function_is_one_function_and_is_not_run_offline() {
    let with_arn = |end: &str| {
        folder_with(json!({ "format": "function", "function_arn": format!("arn:aws:lambda:eu-west-1:{end}") }))
    };
    assert!(print(&with_arn("123456789012:function:map:7")).expect(1).stderr.contains("cannot be run from here"));
    for end in ["123456789012:function:*", "123456789012:function:$${x}", "1:function:map", "123456789012:layer:map"] {
        assert!(errors(&with_arn(end))[0].contains("is not one function's ARN"), "{end}");
    }
}

#[test]
fn the_xslt_example_reads_and_writes_no_file() {
    let folder = Folder::copy_of("examples/xslt/function");
    let secret = folder.write("secret.xml", "<a>hidden</a>");
    let target = folder.path("written").display().to_string();
    let run = |top: &str, body: &str| {
        let sheet = format!(
            "<xsl:stylesheet version='1.0' xmlns:xsl='http://www.w3.org/1999/XSL/Transform' xmlns:e='http://exslt.org/common' \
             extension-element-prefixes='e'>{top}<xsl:param name='p'/><xsl:template match='/'>{body}</xsl:template></xsl:stylesheet>"
        );
        folder.write("stylesheets/s.xsl", sheet);
        let event = json!({ "document": "<a>é</a>", "parameters": { "stylesheet": "s.xsl", "p": "'\" or 1" } });
        Ran::of(python("checks", "call_handler.py").arg(folder.root()).arg(event.to_string()))
    };
    let plain = run("<xsl:output method='text' encoding='ISO-8859-1'/>", "<xsl:value-of select='concat(a, $p)'/>");
    assert_eq!(plain.expect(0).lines(), [json!({ "body": "é'\" or 1", "content_type": "text/plain; charset=utf-8" })]);
    for (top, body) in [
        (String::new(), format!("<xsl:copy-of select='document(\"{secret}\")'/>")),
        (String::new(), format!("<e:document href='{target}'><a/></e:document>")),
        (format!("<xsl:include href='{secret}'/>"), String::new()),
    ] {
        let said = run(&top, &body).expect(1).stderr;
        assert!(said.contains("denied") || said.contains("includes another file"), "{said}");
    }
    assert!(!folder.path("written").exists());
}

#[test]
fn the_xslt_example_refuses_a_later_version() {
    let folder = Folder::copy_of("examples/xslt/function");
    for (version, separator) in [("2.0", ""), ("3.0", ""), ("1.0", "separator=';'")] {
        let sheet = format!(
            "<xsl:stylesheet version='{version}' xmlns:xsl='http://www.w3.org/1999/XSL/Transform'>\
             <xsl:template match='/'><xsl:value-of select='//b' {separator}/></xsl:template></xsl:stylesheet>"
        );
        folder.write("stylesheets/s.xsl", sheet);
        let event = json!({ "document": "<a><b>1</b><b>2</b></a>", "parameters": { "stylesheet": "s.xsl" } });
        let ran = Ran::of(python("checks", "call_handler.py").arg(folder.root()).arg(event.to_string()));
        assert!(ran.expect(1).stderr.contains("is not XSLT 1.0"));
    }
}
