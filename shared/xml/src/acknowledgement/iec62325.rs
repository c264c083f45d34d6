use gridpost_domain::{Ean13, Interval, shorten};

use super::facts::{Acknowledgement, RejectedSeries, reason};
use crate::writer::Elements;

pub(super) const ROOT: &str =
    "{urn:iec62325.351:tc57wg16:451-1:acknowledgementdocument:7:0}Acknowledgement_MarketDocument";

const GS1_SCHEME: &str = "A10";
const EIC_SCHEME: &str = "A01";
const NATIONAL_SCHEMES: &str = "NAD NAL NAM NAT NAZ NBA NBE NBG NCH NCS NCZ NDE NDK NEE NES NFI NFR NGB NGE NGI NGR \
    NHR NHU NIE NIT NKG NKZ NLI NLT NLU NLV NMA NMD NMK NNL NNN NNO NPL NPT NRO NRU NSE NSI NSK NTR NUA";
const BALANCE_RESPONSIBLE_PARTY: &str = "A08";
const UNSPECIFIED_ERROR: &str = "999";
const ERRORS_IN_SERIES: &str = "A03";
const SERIES_REJECTED: &str = "A20";
const ERRORS_IN_INTERVALS: &str = "A21";
const MAX_ID_CHARS: usize = 35;

pub(super) fn content(xml: &mut Elements, ack: &Acknowledgement<'_>, addressee: &str, rejected: &[RejectedSeries<'_>]) {
    let original = ack.original;
    let our_role = ack.style.market_role.as_deref().or(standard_role(&original.receiver.role));
    let stated_scheme = original.sender.coding_scheme.as_deref();
    let scheme = match stated_scheme.filter(|scheme| NATIONAL_SCHEMES.split_whitespace().any(|known| known == *scheme))
    {
        Some(national) => national,
        None if addressee.parse::<Ean13>().is_ok() => GS1_SCHEME,
        None => EIC_SCHEME,
    };
    // A shortened reference would name another document.
    let reference = ack.reference.or(original.document_id.as_deref()).filter(|id| id.chars().count() <= MAX_ID_CHARS);
    xml.leaf("mRID", &*ack.message_id.related("acknowledgement").simple().to_string());
    xml.leaf("createdDateTime", &*ack.created_at());
    let own_id = ack.source_ean.as_str();
    xml.with_attribute("sender_MarketParticipant.mRID", Some(("codingScheme", GS1_SCHEME)), |xml| xml.text(own_id));
    xml.leaf("sender_MarketParticipant.marketRole.type", our_role.unwrap_or(BALANCE_RESPONSIBLE_PARTY));
    xml.with_attribute("receiver_MarketParticipant.mRID", Some(("codingScheme", scheme)), |xml| xml.text(addressee));
    xml.leaf("receiver_MarketParticipant.marketRole.type", standard_role(&original.sender.role));
    xml.leaf("received_MarketDocument.mRID", reference);
    let own_code = Some(ack.reason_code()).filter(|code| *code != ack.style.format.default_codes().unknown_datasource);
    for pieces in rejected.chunk_by(|left, right| left.id == right.id) {
        xml.parent("Rejected_TimeSeries", |xml| {
            // The reason has the whole id.
            xml.leaf("mRID", &*String::from_iter(pieces[0].id.chars().take(MAX_ID_CHARS)));
            for piece in pieces {
                let code = if piece.window == Interval::ALWAYS { SERIES_REJECTED } else { ERRORS_IN_INTERVALS };
                reason(xml, own_code.unwrap_or(code), Some(&piece.text(512)));
            }
        });
    }
    reason(xml, if rejected.is_empty() { ack.reason_code() } else { ERRORS_IN_SERIES }, None);
    if let Some(problem) = ack.rejection {
        reason(xml, UNSPECIFIED_ERROR, Some(&shorten(&problem.to_string(), 512)));
    }
}

/// National roles such as `MDR` are not in ENTSO-E's code list.
fn standard_role(role: &Option<String>) -> Option<&str> {
    let is_standard = |role: &&str| {
        let number = role.strip_prefix('A').filter(|digits| digits.len() == 2 && !digits.starts_with('+'));
        number.and_then(|digits| digits.parse::<u8>().ok()).is_some_and(|number| (1..=51).contains(&number))
    };
    role.as_deref().filter(is_standard)
}
