//! Any series gives readings that take time, or an error.

#![no_main]

use gridpost_xml::{Document, Payload, SeriesFormat, SeriesOptions, read_series};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(document) = Document::extract(Payload::new(bytes)) else { return };
    let Ok(tree) = document.parse() else { return };
    for format in [SeriesFormat::Nedu, SeriesFormat::Cim] {
        let time_zone = jiff::tz::TimeZone::get("Europe/Amsterdam").expect("a known zone");
        let readings = read_series(&tree, &SeriesOptions { format, time_zone, value_element: "quantity" });
        assert!(readings.iter().flatten().all(|reading| reading.start < reading.end));
    }
});
