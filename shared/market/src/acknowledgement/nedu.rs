use gridpost_domain::shorten;
use gridpost_xml::soap::is_uuid;
use gridpost_xml::writer::Elements;

use super::facts::{AckFacts, RejectedSeries, charges, reason};

pub(super) const ROOT: &str =
    "{urn:nedu:measurements:data:measurementseriesacknowledgement:3:standard}MeasurementSeriesAcknowledgement";

pub(super) fn content(xml: &mut Elements, ack: &AckFacts<'_>, addressee: &str, rejected: &[RejectedSeries<'_>]) {
    let original = ack.original;
    let id = ack.message_id.related("acknowledgement").to_string();
    let own_id = ack.message_id.to_string();
    let reference = ack.reference.or(original.series_id.as_deref()).or(original.document_id.as_deref());
    let reference: String = reference.unwrap_or(&own_id).chars().take(40).collect();
    let our_role = ack.style.market_role.as_deref().or(code(&original.receiver.role));
    let text = ack.rejection.map(|problem| shorten(&problem.to_string(), 200));
    let correlation_id = original.correlation_id.as_deref().filter(|id| is_uuid(id) || ack.original_was_valid());
    xml.parent("EDSNBusinessDocumentHeader", |xml| {
        xml.leaf("CorrelationID", correlation_id);
        xml.leaf("CreationTimestamp", &*ack.created_at());
        xml.leaf("MessageID", &*id);
        xml.leaf("ProcessTypeID", code(&original.process_type));
        xml.parent("Destination", |xml| party(xml, "Receiver", "ReceiverID", code(&original.sender.role), addressee));
        party(xml, "Source", "SenderID", our_role, ack.source_ean.as_str());
    });
    xml.parent("Acknowledgement_MarketDocument", |xml| {
        xml.leaf("mRID", &*id);
        xml.leaf("createdDateTime", &*ack.created_at());
        xml.parent("Received_MarketDocument", |xml| xml.leaf("mRID", &*reference));
        match ack.reasons() {
            [] => reason(xml, ack.reason_code(), text.as_deref()),
            [first, ..] if !rejected.is_empty() => reason(xml, &first.code, text.as_deref()),
            all => all.iter().for_each(|it| reason(xml, &it.code, Some(&it.text))),
        }
        for charge in charges(rejected, 200) {
            let text = charge.text.unwrap_or_else(|| shorten(&format!("series {}", charge.series.id), 200));
            reason(xml, charge.code.unwrap_or(&ack.style.codes.unknown_datasource), Some(&text));
        }
    });
}

fn party(xml: &mut Elements, name: &str, id_name: &str, role: Option<&str>, id: &str) {
    xml.parent(name, |xml| {
        xml.leaf("ContactTypeIdentifier", role);
        xml.leaf(id_name, id);
    });
}

fn code(text: &Option<String>) -> Option<&str> {
    text.as_deref().filter(|text| text.len() == 3 && text.bytes().all(|byte| byte.is_ascii_alphanumeric()))
}
