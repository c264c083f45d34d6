use gridpost_domain::{Code, ElementName, MessageId, Problem};
use gridpost_market::Parties;
use gridpost_market::acknowledgement::{AckFacts, AckFormat, Style};
use gridpost_simulation::between;
use gridpost_support::documents::{acknowledgement_schema, example};
use gridpost_xml::{Document, Payload, escape};
use proptest::prelude::*;

fn style(format: AckFormat) -> Style {
    Style { format, root: format.default_root(), market_role: None, codes: format.default_codes() }
}

fn answer(style: &Style, original: &str, rejection: Option<&str>) -> Option<String> {
    let rejection = rejection.map(|detail| Problem::new(Code::SchemaInvalid, detail));
    let acknowledgement = AckFacts {
        style,
        message_id: MessageId::from_hub(&"mmc".parse().unwrap(), "1"),
        created_at: "2026-03-30T06:00:00.5Z".parse().unwrap(),
        source_ean: &"8716867000000".parse().unwrap(),
        original: &Parties::read(Payload::new(original.as_bytes())),
        reference: None,
        rejection: rejection.as_ref(),
    };
    acknowledgement.write(&[])
}

#[test]
fn a_nedu_answer_swaps_the_parties_and_escapes_the_reference_under_any_root() {
    let style =
        Style { root: ElementName::from_braces("{urn:volumes}VolumeSeriesAcknowledgement"), ..style(AckFormat::Nedu) };
    let text = answer(&style, &example("1-stays.xml").replace(">stays<", ">A &amp; <![CDATA[<B>]]><"), None).unwrap();
    assert!(text.starts_with("<VolumeSeriesAcknowledgement xmlns=\"urn:volumes\">"));
    let values = ["<SenderID>", "<ReceiverID>", "<Received_MarketDocument><mRID>", "<code>"]
        .map(|tag| between(&text, tag, "<").unwrap());
    assert_eq!(values, ["8716867000000", "8712345000011", "A &amp; &lt;B&gt;", "000"]);
}

#[test]
fn an_iec_answer_gives_a_second_reason_and_leaves_out_what_would_not_fit() {
    let original = |id: &str| {
        format!(
            "<Doc><mRID>{id}</mRID><sender_MarketParticipant.mRID codingScheme='A10'>5790001330552</sender_MarketParticipant.mRID>\
             <sender_MarketParticipant.marketRole.type>MDR</sender_MarketParticipant.marketRole.type><Series><mRID>s</mRID></Series></Doc>"
        )
    };
    let accepted = answer(&style(AckFormat::Iec62325), &original("doc-1"), None).unwrap();
    assert!(accepted.contains("doc-1</received_MarketDocument.mRID><Reason><code>A01</code></Reason></"), "{accepted}");
    assert!(between(&accepted, "<mRID>", "<").unwrap().len() <= 35 && !accepted.contains("MDR"));

    let rejected = answer(&style(AckFormat::Iec62325), &original(&"x".repeat(36)), Some(&"y".repeat(700))).unwrap();
    assert!(rejected.contains("<code>A02</code></Reason><Reason>") && !rejected.contains("received_MarketDocument"));
    assert_eq!(between(&rejected, "<text>", "<").unwrap().chars().count(), 512);
}

#[test]
fn an_original_that_names_no_sender_cannot_be_answered() {
    for format in [AckFormat::Nedu, AckFormat::Iec62325] {
        assert_eq!(answer(&style(format), "<Unknown/>", Some("no")), None);
    }
}

#[test]
fn a_nedu_answer_is_valid_whatever_the_original_held() {
    let schema = acknowledgement_schema();
    proptest!(gridpost_support::properties::config(), |(value in "(?s).{0,60}", reason in "(?s).{0,300}", length in 700..1200usize)| {
        let original = [">stays<", ">N10<", ">MDR<", ">DDK<"]
            .iter()
            .fold(example("1-stays.xml"), |text, old| text.replace(old, &format!(">{}<", escape(&value))));
        let end = original.find("</Source>").unwrap() + length - 700;
        let text = answer(&style(AckFormat::Nedu), &original[..original.floor_char_boundary(end)], Some(&reason)).unwrap();
        let document = Document::extract(Payload::new(text.as_bytes())).unwrap();
        prop_assert_eq!(schema.validate(&document.parse().unwrap()), Ok(()));
    });
}
