//! What is cut out of an envelope must stand alone.

#![no_main]

use gridpost_xml::{Document, Payload};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(document) = Document::extract(Payload::new(bytes)) else { return };
    let Ok(tree) = document.parse() else { return };
    if tree.root_name().local == "Envelope" {
        return;
    }
    let again = Document::extract(Payload::new(&document.to_file())).expect("the forwarded file has a document");
    assert_eq!(again.element(), document.element());
    assert_eq!(again.parse().expect("the forwarded file is well-formed").root_name(), tree.root_name());
});
