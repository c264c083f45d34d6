use gridpost_domain::{Code, Ean13, Interval, shorten};
use gridpost_xml::writer::Elements;
use jiff::{RoundMode, Timestamp, TimestampRound, Unit};

use super::facts::{AckFacts, Charge, RejectedSeries, charges, reason};
use crate::Parties;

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
const FULLY_REJECTED: &str = "A02";

pub(super) fn content(xml: &mut Elements, ack: &AckFacts<'_>, addressee: &str, rejected: &[RejectedSeries<'_>]) {
    let original = ack.original;
    let our_role = ack.style.market_role.as_deref().or(standard_role(&original.receiver.role));
    let stated_scheme = original.sender.coding_scheme.as_deref();
    let scheme = match stated_scheme.filter(|scheme| NATIONAL_SCHEMES.split_whitespace().any(|known| known == *scheme))
    {
        Some(national) => national,
        None if addressee.parse::<Ean13>().is_ok() => GS1_SCHEME,
        None => EIC_SCHEME,
    };
    let max_id_chars = max_id_chars(&ack.style.root.xml_namespace);
    // A shortened reference would name another document.
    let reference = ack.reference.or(original.document_id.as_deref()).filter(|id| id.chars().count() <= max_id_chars);
    xml.leaf("mRID", &*ack.message_id.related("acknowledgement").simple().to_string());
    xml.leaf("createdDateTime", &*ack.created_at());
    let own_id = ack.source_ean.as_str();
    xml.with_attribute("sender_MarketParticipant.mRID", Some(("codingScheme", GS1_SCHEME)), |xml| xml.text(own_id));
    xml.leaf("sender_MarketParticipant.marketRole.type", our_role.unwrap_or(BALANCE_RESPONSIBLE_PARTY));
    xml.with_attribute("receiver_MarketParticipant.mRID", Some(("codingScheme", scheme)), |xml| xml.text(addressee));
    xml.leaf("receiver_MarketParticipant.marketRole.type", standard_role(&original.sender.role));
    xml.leaf("received_MarketDocument.mRID", reference);
    describe_original(xml, original);
    let unknown = ack.style.codes.unknown_datasource.as_str();
    let own_unknown = Some(unknown).filter(|code| *code != FULLY_REJECTED);
    for charges in charges(rejected, 512).chunk_by(|left, right| left.series.id == right.series.id) {
        xml.parent("Rejected_TimeSeries", |xml| rejected_series(xml, charges, own_unknown, max_id_chars));
    }
    let is_all_unknown = ack.rejection.is_some_and(|problem| problem.code == Code::UnknownDatasource);
    // The first reason says what became of the document, and an own code only why.
    let own_cause = if is_all_unknown { own_unknown } else { None };
    let verdict = match own_cause {
        _ if !rejected.is_empty() => ERRORS_IN_SERIES,
        Some(_) => &ack.style.codes.rejected,
        None => ack.reason_code(),
    };
    reason(xml, verdict, None);
    match (ack.rejection, ack.reasons()) {
        (None, _) => {}
        (_, all @ [_, ..]) if rejected.is_empty() => all.iter().for_each(|it| reason(xml, &it.code, Some(&it.text))),
        (Some(problem), all) => {
            let cause = match own_cause {
                Some(cause) if rejected.is_empty() => cause,
                _ => UNSPECIFIED_ERROR,
            };
            let code = all.first().map_or(cause, |first| &first.code);
            reason(xml, code, Some(&shorten(&problem.to_string(), 512)));
        }
    }
}

/// Version 8.1 made room for a UUID.
fn max_id_chars(xml_namespace: &str) -> usize {
    let version = xml_namespace.rsplit_once(":acknowledgementdocument:").and_then(|(_, it)| it.split_once(':'));
    let version = version.and_then(|(major, minor)| Some((major.parse::<u32>().ok()?, minor.parse::<u32>().ok()?)));
    if version >= Some((8, 1)) { 60 } else { 35 }
}

/// Each is left out where the schema would refuse it.
fn describe_original(xml: &mut Elements, original: &Parties) {
    let revision = original.revision.as_deref().and_then(|text| text.parse::<u16>().ok());
    let revision = revision.filter(|number| (1..=999).contains(number)).map(|number| number.to_string());
    let created_at = original.created_at.as_deref().and_then(|text| text.parse::<Timestamp>().ok());
    let created_at =
        created_at.filter(|at| at.as_second() >= 0).map(|at| at.strftime("%Y-%m-%dT%H:%M:%SZ").to_string());
    xml.leaf("received_MarketDocument.revisionNumber", revision.as_deref());
    xml.leaf("received_MarketDocument.type", original.document_type.as_deref().filter(|it| is_standard_type(it)));
    xml.leaf("received_MarketDocument.createdDateTime", created_at.as_deref());
}

/// The charges are all against one series.
fn rejected_series(xml: &mut Elements, charges: &[Charge<'_>], own_unknown: Option<&str>, max_id_chars: usize) {
    let id = charges[0].series.id;
    xml.leaf("mRID", &*String::from_iter(id.chars().take(max_id_chars)));
    for charge in charges {
        let Some(span) = charge.series.span else { continue };
        xml.parent("InError_Period", |xml| {
            xml.parent("timeInterval", |xml| {
                xml.leaf("start", &*in_minutes(span.start(), RoundMode::Floor));
                xml.leaf("end", &*in_minutes(span.end(), RoundMode::Ceil));
            });
            reason(xml, own_unknown.unwrap_or(UNSPECIFIED_ERROR), charge.text.as_deref());
        });
    }
    if charges[0].code.is_some() {
        reason(xml, SERIES_REJECTED, None);
    }
    for charge in charges {
        let extent = if charge.series.window == Interval::ALWAYS { SERIES_REJECTED } else { ERRORS_IN_INTERVALS };
        let whole_id = id.chars().nth(max_id_chars).map(|_| id);
        reason(xml, charge.code.or(own_unknown).unwrap_or(extent), charge.text.as_deref().or(whole_id));
    }
}

fn in_minutes(time: Timestamp, mode: RoundMode) -> String {
    let rounded = time.round(TimestampRound::new().smallest(Unit::Minute).mode(mode)).unwrap_or(time);
    rounded.strftime("%Y-%m-%dT%H:%MZ").to_string()
}

/// ebIX's types, such as `E66`, are not in ENTSO-E's code list.
fn is_standard_type(code: &str) -> bool {
    let digits = code.get(1..).filter(|digits| digits.len() == 2 && !digits.starts_with('+'));
    let number = digits.and_then(|digits| digits.parse::<u8>().ok());
    matches!((code.chars().next(), number), (Some('A'), Some(1..=28 | 30..)) | (Some('B'), Some(1..=46)))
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
