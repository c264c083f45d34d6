//! Documents of the example's types, in any size.

use std::fmt::Write;

use gridpost_simulation::between;
use gridpost_xml::Schema;
use jiff::{SignedDuration, Timestamp};

use crate::project_root;

/// A datasource of `enrx_org_004`.
pub const METER: &str = "871687120000020002";
pub const POINTS_IN_A_DAY: usize = 96;

pub fn example(name: &str) -> String {
    std::fs::read_to_string(project_root().join("examples/messages").join(name)).unwrap()
}

/// `points` quarter hours in each of two directions. A day is about 25 KB.
pub fn measurements(id: &str, meter: &str, points: usize) -> String {
    let template = example("1-stays.xml");
    let end = "2026-03-29T00:00:00Z".parse::<Timestamp>().unwrap() + SignedDuration::from_mins(15 * points as i64);
    let old_detail = between(&template, "<Detail_Series>", "</Detail_Series>").unwrap();
    let mut detail = old_detail.split_once("<Point>").unwrap().0.to_owned();
    for position in 1..=points {
        let quantity = format!("{}.{:03}", position % 7, position * 37 % 1000);
        let point = format!(
            "<position>{position}</position>\n        <quantity>{quantity}</quantity>\n        <origin>MSR</origin>"
        );
        write!(
            detail,
            "<Point>\n        {point}\n        <validationStatus>VLD</validationStatus>\n      </Point>\n      "
        )
        .unwrap();
    }
    let both = format!("{detail}</Detail_Series><Detail_Series>{}", detail.replace("E17", "E18"));
    let document = template.replace("2026-03-29T03:00:00Z", &end.to_string()).replace(">stays<", &format!(">{id}<"));
    document.replace(METER, meter).replace(old_detail, &both)
}

/// `text` is XML.
pub fn notice(id: &str, text: &str) -> String {
    example("3-branches.xml")
        .replace(">branches<", &format!(">{id}<"))
        .replace("The meter was exchanged &amp; sealed.", text)
}

pub fn fixture(path: &str) -> String {
    std::fs::read_to_string(project_root().join("tests/fixtures").join(path)).unwrap()
}

pub fn utf16(text: &str) -> Vec<u8> {
    "\u{feff}".encode_utf16().chain(text.encode_utf16()).flat_map(u16::to_le_bytes).collect()
}

pub fn acknowledgement_schema() -> Schema {
    schema("MeasurementSeriesAcknowledgement.xsd")
}

pub fn schema(entry: &str) -> Schema {
    let schemas = project_root().join("examples/config/schemas");
    Schema::compile(entry, move |file| Some(std::fs::read(schemas.join(file)).ok()?.into())).unwrap()
}
