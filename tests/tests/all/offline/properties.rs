use gridpost_xml::soap::{ListShape, Reply, classify_reply, envelope, read_listing};
use gridpost_xml::{Document, Payload, XPaths, escape};
use jiff::{SignedDuration, Timestamp};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::series::cim;
use super::utf16;

pub fn config() -> ProptestConfig {
    ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() }
}

/// Text that XML can hold.
const TEXT: &str = "[ -~é€😀\t\n]{0,40}";

proptest! {
    #![proptest_config(config())]

    #[test]
    fn a_list_gives_its_ids_in_order_and_no_part_of_it_passes_for_a_list(
        ids in prop::collection::vec("[!-~é]{1,20}", 0..8),
        cut in any::<prop::sample::Index>(),
    ) {
        let entries: String = ids.iter().map(|id| format!("<h:m><h:correlationID> {}\n</h:correlationID></h:m>", escape(id))).collect();
        let reply = envelope("", &format!("<h:ListResponse xmlns:h='urn:h'>{entries}</h:ListResponse>"));
        let shape = ListShape { response: "ListResponse".into(), entry: None, id: "CorrelationId".into() };
        let listed = read_listing(Payload::new(reply.as_bytes()), &shape).unwrap();
        prop_assert_eq!(listed.into_iter().map(|entry| entry.hub_id).collect::<Vec<_>>(), ids);

        let part = Payload::new(&reply.as_bytes()[..cut.index(reply.len())]);
        prop_assert!(read_listing(part, &shape).is_err());
        prop_assert!(matches!(classify_reply(part), Reply::CutOff | Reply::NotSoap));
    }

    #[test]
    fn a_document_comes_out_of_any_envelope_as_it_went_in(text in TEXT, header in TEXT, is_wrapped: bool, is_utf16: bool) {
        let element = format!("<d a=\"{0}\"><t>{0}</t></d>", escape(&text));
        let body = if is_wrapped { format!("<GetResponse><id>1</id>{element}</GetResponse>") } else { element.clone() };
        let reply = envelope(&format!("<Body><d>{}</d></Body>", escape(&header)), &body);
        let bytes = if is_utf16 { utf16(&reply) } else { reply.into() };
        let document = Document::extract(Payload::new(&bytes)).unwrap();
        prop_assert_eq!(document.element(), element);
        let values = XPaths::new(&Default::default()).values(&document.parse().unwrap(), "/d/@a | /d/t").unwrap();
        prop_assert_eq!(values, [text.clone(), text]);
    }

    #[test]
    fn curve_a03_covers_its_period_without_gap_or_overlap(
        first_hour in 0..9000i64,
        minutes in prop::sample::select(vec![1, 5, 15, 60]),
        positions in prop::collection::btree_set(2..=100i64, 0..10),
    ) {
        let start = Timestamp::constant(1_767_225_600, 0) + SignedDuration::from_hours(first_hour);
        let end = start + SignedDuration::from_mins(100 * minutes);
        let values: Vec<(i64, String)> = [1].into_iter().chain(positions).map(|position| (position, position.to_string())).collect();
        let points: Vec<(i64, &str)> = values.iter().map(|(position, value)| (*position, value.as_str())).collect();
        let readings = cim("A03", (&start.to_string(), &end.to_string()), &format!("PT{minutes}M"), &points).unwrap();
        prop_assert_eq!((readings.len(), readings[0].start, readings[99].end), (100, start, end));
        prop_assert!(readings.windows(2).all(|pair| pair[0].end == pair[1].start));
        for (position, reading) in (1..).zip(&readings) {
            let latest = points.iter().rfind(|(at, _)| *at <= position).map(|(_, value)| *value);
            prop_assert_eq!(reading.quantity.as_deref(), latest);
        }
    }
}
