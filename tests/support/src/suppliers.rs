//! `examples/suppliers`: a service provider's mailbox, with three suppliers behind it.

use std::fmt::Write;

use crate::folder::Folder;
use crate::project_root;

pub const SUPPLIERS: [&str; 3] = ["sup_a", "sup_b", "sup_c"];

pub const POINT_OF_A: &str = "871687120000100018";

pub const POINT_OF_B: &str = "871687120000100025";

/// From `sup_a` to `sup_c`, on 1 March 2026.
pub const SWITCHING_POINT: &str = "871687120000100032";

pub const CONFIG_SET: &str = "config_sets/metered.json";

pub const SCHEDULES: &str = "schedules/schedule_config.json";

pub fn folder() -> Folder {
    Folder::copy_of("examples/suppliers/config")
}

pub fn bundle() -> String {
    std::fs::read_to_string(project_root().join("examples/suppliers/bundle.xml")).unwrap()
}

/// With these series in place of the example's.
pub fn bundle_of(series: &str) -> String {
    format!("{}{series}</MeteredData_MarketDocument>", bundle().split_once("<Series>").unwrap().0)
}

/// `rest` is XML: a curve type or a total, and periods.
pub fn series(id: &str, point: &str, rest: &str) -> String {
    format!(
        "<Series><mRID>{id}</mRID><marketEvaluationPoint.mRID>{point}</marketEvaluationPoint.mRID>\
         <quantity_Measure_Unit.name>KWH</quantity_Measure_Unit.name>{rest}</Series>"
    )
}

pub fn period(start: &str, end: &str, resolution: &str, points: impl IntoIterator<Item = (usize, usize)>) -> String {
    let mut text = format!(
        "<Period><timeInterval><start>{start}</start><end>{end}</end></timeInterval><resolution>{resolution}</resolution>"
    );
    for (position, quantity) in points {
        write!(text, "\n      <Point><position>{position}</position><quantity>{quantity}</quantity></Point>").unwrap();
    }
    text + "</Period>"
}
