use gridpost_domain::Code;
use gridpost_support::pki::{Authority, Credential};
use gridpost_support::xmlsec;
use gridpost_xml::soap::envelope;
use gridpost_xml::{Payload, signature};

const BODY: &str =
    "<doc xmlns=\"urn:d\" b='2' a=\"é\">\r\n<value>1 &amp; <![CDATA[<2>]]></value><!-- note --><empty/></doc>";

fn verdict(envelope: &str, trusted: &[&Credential]) -> Result<(), Code> {
    let leaf = |it: &&Credential| gridpost_keys::read_chain(it.chain.as_bytes(), None).unwrap().remove(0);
    signature::verify(Payload::new(envelope.as_bytes()), &trusted.iter().map(leaf).collect::<Vec<_>>())
        .map_err(|it| it.code)
}

#[test]
fn xmlsec1_verifies_what_we_sign_and_not_after_a_change() {
    let signer = Authority::new("CA").issue_rsa("party");
    let signed = signature::signed_envelope(
        gridpost_xml::soap::SoapVersion::V1_1,
        "<h/>",
        BODY,
        &signer.identity().signing_key().unwrap(),
    )
    .unwrap();
    assert!(xmlsec::verifies(&signed, &signer));
    assert!(!xmlsec::verifies(&signed.replace("<value>1", "<value>2"), &signer));
}

#[test]
fn we_verify_what_xmlsec1_signs_with_any_of_the_trusted_keys() {
    let authority = Authority::new("CA");
    let old = authority.issue_rsa("old");
    let new = authority.issue_rsa("new");
    for prefixes in ["", "soapenv", "soapenv v1"] {
        for signer in [&old, &new] {
            assert_eq!(verdict(&xmlsec::sign(BODY, prefixes, signer), &[&old, &new]), Ok(()), "{prefixes}");
        }
    }
}

#[test]
fn an_altered_unsigned_foreign_or_rewrapped_envelope_is_refused() {
    let authority = Authority::new("CA");
    let hub = authority.issue_rsa("hub");
    let stranger = authority.issue_rsa("stranger");
    let signed = xmlsec::sign(BODY, "", &hub);
    let body = &signed[signed.find("<soapenv:Body").unwrap()..signed.find("</soapenv:Envelope").unwrap()];
    let forged = body.replace("<value>1", "<value>2");
    let moved = |new_body: &str| {
        signed.replace(body, new_body).replace("</soapenv:Header>", &format!("<Old>{body}</Old></soapenv:Header>"))
    };
    let cases = [
        signed.replace(body, &forged),
        envelope("", BODY),
        xmlsec::sign(BODY, "", &stranger),
        moved(&forged.replace("Id=\"body\"", "Id=\"other\"")),
        moved(&forged),
        signed.replace(body, &format!("{body}<soapenv:Body><doc/></soapenv:Body>")),
        signed.replace("URI=\"#body\"", "URI=\"Cargo.toml\""),
    ];
    for (index, case) in cases.iter().enumerate() {
        assert_eq!(verdict(case, &[&hub]), Err(Code::BadSignature), "case {index}");
    }
}
