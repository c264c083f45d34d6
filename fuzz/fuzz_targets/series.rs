//! Any series gives readings that take time, or an error.

#![no_main]

use gridpost_market::{SeriesFormat, SeriesOptions, SeriesShape, read_series};
use gridpost_xml::{Document, Payload, XPaths};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(document) = Document::extract(Payload::new(bytes)) else { return };
    let Ok(tree) = document.parse() else { return };
    for format in [SeriesFormat::Nedu, SeriesFormat::Cim] {
        let calendar = jiff::tz::TimeZone::get("Europe/Amsterdam").expect("a known zone").into();
        let options = SeriesOptions { format, calendar, value_element: "quantity" };
        let readings = read_series(&tree, &options, &SeriesShape::default(), &XPaths::new(&Default::default()));
        assert!(readings.iter().flatten().all(|reading| reading.start < reading.end));
    }
});
