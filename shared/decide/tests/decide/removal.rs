//! What is left of a document when some of its readings are erased.

use gridpost_decide::{Cutout, Extent, Reader, Remains, acknowledgement_without_values};
use gridpost_domain::{Interval, Tenure};
use gridpost_support::provider::{days, provider};
use gridpost_support::suppliers::{POINT_OF_A, POINT_OF_B, bundle, bundle_of};
use gridpost_xml::Payload;

/// Without what `POINT_OF_A` has measured before this time.
fn erased(document: &[u8], before: Option<&str>) -> Cutout {
    let config = provider().compile().unwrap().config;
    let time = Tenure::from(before.map_or(Interval::ALWAYS, |end| Interval::before(end.parse().unwrap())));
    let extent = Extent { protected: Tenure::default().without(&time), time, takes_undated: true };
    Reader { configs: &[&config] }.without(Payload::new(document), &[(POINT_OF_A.into(), extent)].into()).unwrap()
}

fn text_of(cutout: Cutout) -> String {
    let Remains::Some(bytes) = cutout.remains else { panic!("{cutout:?}") };
    String::from_utf8(bytes).unwrap()
}

#[test]
fn a_series_is_cut_at_the_date_however_its_document_was_saved() {
    let plain = bundle();
    let utf_16 = format!("\u{feff}{}", plain.replace("UTF-8", "UTF-16"));
    let saved = [
        plain.clone().into_bytes(),
        format!("\u{feff}{}", plain.replace('\n', "\r\n")).into_bytes(),
        utf_16.encode_utf16().flat_map(u16::to_le_bytes).collect(),
    ];
    for bytes in saved {
        let left = text_of(erased(&bytes, Some("2026-02-28T23:00:00Z")));
        assert_eq!(["8.120", "7.940", "9.305", "21.400"].map(|value| left.contains(value)), [false, false, true, true]);
        assert_eq!(erased(left.as_bytes(), Some("2026-02-28T23:00:00Z")).remains, Remains::All);
    }
}

#[test]
fn a_series_with_a_total_goes_whole_or_stays_whole() {
    let document = bundle_of(&days(POINT_OF_A, "<total.quantity>30</total.quantity>"));
    let cutout = erased(document.as_bytes(), Some("2026-02-28T23:00:00Z"));
    assert_eq!((cutout.remains, cutout.inseparable), (Remains::All, [POINT_OF_A.into()].into()));
    assert_eq!(erased(document.as_bytes(), None).remains, Remains::Nothing);
}

#[test]
fn a_total_of_the_document_does_not_give_away_what_has_gone() {
    let series = days(POINT_OF_A, "") + &days(POINT_OF_B, "");
    let left = text_of(erased(bundle_of(&format!("<total.quantity>4242</total.quantity>{series}")).as_bytes(), None));
    assert_eq!(["4242", POINT_OF_A, POINT_OF_B].map(|text| left.contains(text)), [false, false, true]);
}

#[test]
fn an_acknowledgement_loses_only_the_numbers_in_its_texts() {
    let with = |text: &str| format!("<a:Ack xmlns:a='urn:a'><a:code>999</a:code>\r\n<a:text>{text}</a:text></a:Ack>");
    for text in ["&lt;-8.12&gt; at position 3", "<![CDATA[<-8.12>]]> at position 3"] {
        assert_eq!(acknowledgement_without_values(&with(text)).unwrap(), with("&lt;-#&gt; at position 3"));
    }
}
