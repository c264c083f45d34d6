use gridpost_support::documents::utf16;
use gridpost_support::properties::config;
use gridpost_xml::soap::{ListShape, ReplyKind, classify_reply, envelope, read_listing};
use gridpost_xml::{Document, Payload, XPaths, escape};
use proptest::prelude::*;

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
        prop_assert!(matches!(classify_reply(part), ReplyKind::CutOff | ReplyKind::NotSoap));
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
}
