//! Everything that looks at a hub's reply before it is known to be XML.

#![no_main]

use gridpost_market::Parties;
use gridpost_xml::soap::{ListShape, classify_reply, read_listing};
use gridpost_xml::{Payload, signature};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let payload = Payload::new(bytes);
    let shape = ListShape { response: "ListResponse".into(), entry: None, id: "CorrelationId".into() };
    classify_reply(payload);
    Parties::read(payload);
    let _ = read_listing(payload, &shape);
    assert!(signature::verify(payload, &[]).is_err(), "it verified with no trusted signer");
});
