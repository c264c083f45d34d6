//! Our parser and validator are young, so their verdicts are compared with libxml2's.

use std::collections::BTreeMap;

use fastrand::Rng;
use gridpost_support::documents::{example, schema};
use gridpost_support::folder::Folder;
use gridpost_support::process::{Ran, python};
use gridpost_xml::{Document, Payload, Schema};

const VALUES: &str = "| |0|-0|+7|007|1.|.5|1e3|1,5|- 1|NaN|٣|abc|ab|abcd|éé😀|a&amp;b|&#x41;BC|&#0;|&nbsp;|a]]>b|<![CDATA[023]]>|0<!-- -->23\
|8716867000000|871686700000| 8716867000000|871687120000020002|87168712000002000x|1234567890123456789012345678901234567890\
|12345678901234567890123456789012345678901|2026-02-29T00:00:00Z|2028-02-29T00:00:00Z|2026-03-29T24:00:00Z|2026-03-29T24:00:01Z\
|2026-03-29T01:00Z|2026-03-29T01:00:00|2026-03-29T01:00:00.123+14:00|2026-03-29T01:00:00+15:00|2026-03-29 01:00:00|2026-03-29\
|P|PT|P1D|PT1.5S|PT1.5M|-P1M|P1W|pt15m|<extra/>";

const INSERTS: &str = "<extra/>|text| |<!-- a -->|<!-- a -- b -->|<?note a?>|<?xml a?>|<p:a/>|&|<|</a>|<![CDATA[]]]>|\u{1}\
|<ContentHash>QUJD\nREVG</ContentHash>|<ContentHash>QUJ</ContentHash>|<Manifest><any a='1'>x</any></Manifest>\
|<repairMethod>ABC</repairMethod>|<Domain/>|<text/>";

const ATTRIBUTES: &str = " a='1'| a='1' a='2'| a=1| a='<'| xmlns=''| xmlns:p='urn:p'| p:a='1'| xml:lang='nl'| xsi:nil='true'\
| xsi:type='Code'| xsi:type='Ean13'| xsi:type='Missing'| xsi:schemaLocation='urn:a a.xsd'";

fn mutate(document: &str, random: &mut Rng) -> String {
    let starts =
        document.match_indices('<').map(|(at, _)| at).filter(|at| document[at + 1..].starts_with(char::is_alphabetic));
    let start = random.choice(starts.skip(1).collect::<Vec<_>>()).unwrap();
    let content = start + document[start..].find('>').unwrap();
    let closing = format!("</{}>", &document[start + 1..content]);
    let Some(content_end) = document[content..].find(&closing).map(|at| content + at) else {
        return document.to_owned();
    };
    let end = content_end + closing.len();
    let kind = random.u8(..10);
    let mut pick = |options: &'static str| random.choice(options.split('|').collect::<Vec<_>>()).unwrap();
    let (range, new) = match kind {
        0 => (start..end, ""),
        1 => (start..start, &document[start..end]),
        2 | 3 => (start..start, pick(INSERTS)),
        4 => (content..content, pick(ATTRIBUTES)),
        5 => (content_end..end, pick("|</other>|</>")),
        _ => (content + 1..content_end, pick(VALUES)),
    };
    [&document[..range.start], new, &document[range.end..]].concat()
}

#[test]
fn three_thousand_mutations_get_the_verdict_of_libxml2() {
    let folder = Folder::example();
    let mut random = Rng::with_seed(1);
    let mut tally = BTreeMap::new();
    for (file, schema_file) in
        [("4-in-order-1.xml", "MeasurementSeriesNotification.xsd"), ("3-branches.xml", "MeterNotice.xsd")]
    {
        let original =
            example(file).replacen(" xmlns=", " xmlns:xsi='http://www.w3.org/2001/XMLSchema-instance' xmlns=", 1);
        let mut documents = std::collections::BTreeSet::new();
        while documents.len() < if schema_file == "MeterNotice.xsd" { 1000 } else { 2000 } {
            documents.insert(mutate(&original, &mut random));
        }
        let list = folder.write("documents.json", serde_json::to_vec(&documents).unwrap());
        let mut libxml2 = python("checks", "libxml2_verdicts.py");
        let theirs = Ran::of(libxml2.arg(folder.path("schemas").join(schema_file)).arg(list)).expect(0).stdout;
        let schema = schema(schema_file);
        let mut differences = Vec::new();
        for (document, expected) in documents.iter().zip(theirs.lines()) {
            let outcome =
                Document::extract(Payload::new(document.as_bytes())).and_then(|it| schema.validate(&it.parse()?));
            if outcome.as_ref().map_or_else(|problem| problem.code.as_str(), |()| "valid") != expected {
                let changed: Vec<&str> = document.lines().filter(|line| !original.contains(line)).collect();
                differences.push(format!("libxml2 says {expected}, and we {outcome:?}: {changed:?}"));
            }
            *tally.entry(expected.to_owned()).or_insert(0) += 1;
        }
        assert!(differences.is_empty(), "{} differ:\n{}", differences.len(), differences.join("\n"));
    }
    assert!(
        tally.values().sum::<usize>() == 3000 && tally.values().filter(|count| **count > 200).count() == 3,
        "{tally:?}"
    );
}

/// Each is a schema's content, and the children of documents in which a later child differs from those before it.
const REPEATS: [(&str, &str); 13] = [
    (
        "<element name='p' type='int' maxOccurs='unbounded'/>",
        "<p>1</p><p>2</p>+<p>3</p>|<p>x</p>|<p/>|<p a='1'>3</p>|<q>3</q>|x|<p xmlns='u'>3</p>|<p>3<p/></p>",
    ),
    ("<element name='p' type='int' maxOccurs='2'/>", "<p>1</p><p>2</p>+|<p>3</p>"),
    ("<element name='p' type='int'/>", "<p>1</p>+|<p>1</p>"),
    ("<element ref='t:top'/>", "<t:top>1</t:top>+|<t:top>1</t:top>"),
    ("<any namespace='##targetNamespace'/>", "<t:top>1</t:top>+|<t:top>1</t:top>"),
    ("<element name='p' type='int' minOccurs='3' maxOccurs='unbounded'/>", "<p>1</p><p>2</p>+|<p>3</p>"),
    (
        "<element name='p' type='int' maxOccurs='unbounded'/><element name='q' type='int'/>",
        "<p>1</p><q>2</q>+|<p>1</p>",
    ),
    ("<element name='p' type='int' fixed='1' maxOccurs='unbounded'/>", "<p>1</p><p>1</p>+<p>1</p>|<p>2</p>"),
    (
        "<element name='p' type='ID' maxOccurs='unbounded'/><element name='q' type='IDREF'/>",
        "<p>a</p><p>b</p>+<q>b</q>",
    ),
    ("<element name='p' type='QName' maxOccurs='unbounded'/>", "<p>t:a</p><p>t:a</p>+<p>t:b</p>|<p>none:a</p>"),
    (
        "<element name='p' type='t:pair' maxOccurs='unbounded'/>",
        "<p><a>1</a><b>1</b></p>+<p><a>2</a><b>2</b></p>|<p><a>1</a></p>|<p><b>1</b><a>1</a></p>|<p><a>1</a>x<b>1</b></p>|<p><a>1</a><b>x</b></p>|<p><a>1</a><b>1</b><b>1</b></p>",
    ),
    (
        "<element name='p' type='t:tagged' maxOccurs='unbounded'/>",
        "<p n='1'><a>1</a></p>+<p n='2'><a>1</a></p>|<p><a>1</a></p>",
    ),
    ("<element name='k' type='int' maxOccurs='unbounded'/>", "<k>1</k><k>2</k>+<k>3</k>|<k>2</k>"),
];

#[test]
fn a_repeat_gets_the_verdict_of_libxml2() {
    let folder = Folder::example();
    let mut verdicts = Vec::new();
    for (content, children) in REPEATS {
        let key = if content.contains("'k'") {
            "<unique name='u'><selector xpath='k'/><field xpath='.'/></unique>"
        } else {
            ""
        };
        let text = format!(
            "<schema xmlns='http://www.w3.org/2001/XMLSchema' xmlns:t='t' targetNamespace='t'>\
             <element name='root'><complexType><sequence>{content}</sequence></complexType>{key}</element>\
             <element name='top' type='int'/>\
             <complexType name='pair'><sequence><element name='a' type='int'/><element name='b' type='int'/></sequence></complexType>\
             <complexType name='tagged'><sequence><element name='a' type='int'/></sequence><attribute name='n' use='required'/></complexType>\
             </schema>"
        );
        let (first, endings) = children.split_once('+').unwrap();
        let documents =
            Vec::from_iter(endings.split('|').map(|last| format!("<t:root xmlns:t='t'>{first}{last}</t:root>")));
        let files = [
            folder.write("repeats.xsd", &text),
            folder.write("documents.json", serde_json::to_vec(&documents).unwrap()),
        ];
        let theirs = Ran::of(python("checks", "libxml2_verdicts.py").args(files)).expect(0).stdout;
        let schema = Schema::compile("repeats.xsd", move |_| Some(text.as_bytes().into())).unwrap();
        for (document, expected) in documents.iter().zip(theirs.lines()) {
            let ours = schema.validate(&Document::extract(Payload::new(document.as_bytes())).unwrap().parse().unwrap());
            assert_eq!(ours.is_ok(), expected == "valid", "{content}: {document}: {ours:?}");
            verdicts.push(ours.is_ok());
        }
    }
    assert_eq!((verdicts.iter().filter(|it| **it).count(), verdicts.len()), (13, 35));
}
