use gridpost_domain::{Ean13, Interval, shorten};

use super::facts::{Acknowledgement, RejectedSeries, charges, reason};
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
    let unknown = ack.style.codes.unknown_datasource.as_str();
    let own_unknown = Some(unknown).filter(|code| *code != ack.style.format.default_codes().unknown_datasource);
    for charges in charges(rejected, 512).chunk_by(|left, right| left.series.id == right.series.id) {
        xml.parent("Rejected_TimeSeries", |xml| {
            let id = charges[0].series.id;
            xml.leaf("mRID", &*String::from_iter(id.chars().take(MAX_ID_CHARS)));
            if charges[0].code.is_some() {
                reason(xml, SERIES_REJECTED, None);
            }
            for charge in charges {
                let extent =
                    if charge.series.window == Interval::ALWAYS { SERIES_REJECTED } else { ERRORS_IN_INTERVALS };
                let whole_id = id.chars().nth(MAX_ID_CHARS).map(|_| id);
                reason(xml, charge.code.or(own_unknown).unwrap_or(extent), charge.text.as_deref().or(whole_id));
            }
        });
    }
    reason(xml, if rejected.is_empty() { ack.reason_code() } else { ERRORS_IN_SERIES }, None);
    match (ack.rejection, ack.reasons()) {
        (None, _) => {}
        (_, all @ [_, ..]) if rejected.is_empty() => all.iter().for_each(|it| reason(xml, &it.code, Some(&it.text))),
        (Some(problem), all) => {
            let code = all.first().map_or(UNSPECIFIED_ERROR, |first| &first.code);
            reason(xml, code, Some(&shorten(&problem.to_string(), 512)));
        }
    }
}

/// Whether ENTSO-E's code list has it.
pub(super) fn is_standard_reason(code: &str) -> bool {
    let number = code.get(1..).filter(|digits| !digits.starts_with('+')).and_then(|digits| digits.parse::<u8>().ok());
    code == UNSPECIFIED_ERROR
        || matches!((code.chars().next(), number), (Some('A'), Some(1..=10 | 20..=30 | 41..)) | (Some('B'), Some(1..=64)))
}

/// National roles such as `MDR` are not in ENTSO-E's code list.
fn standard_role(role: &Option<String>) -> Option<&str> {
    let is_standard = |role: &&str| {
        let number = role.strip_prefix('A').filter(|digits| digits.len() == 2 && !digits.starts_with('+'));
        number.and_then(|digits| digits.parse::<u8>().ok()).is_some_and(|number| (1..=51).contains(&number))
    };
    role.as_deref().filter(is_standard)
}
