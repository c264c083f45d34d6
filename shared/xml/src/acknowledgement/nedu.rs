use gridpost_domain::shorten;

use super::Acknowledgement;
use crate::escape::{element, optional_element};
use crate::soap::is_uuid;

pub(super) const ROOT: &str =
    "{urn:nedu:measurements:data:measurementseriesacknowledgement:3:standard}MeasurementSeriesAcknowledgement";

pub(super) fn content(ack: &Acknowledgement<'_>, addressee: &str) -> String {
    let original = ack.original;
    let id = ack.message_id.related("acknowledgement").to_string();
    let own_id = ack.message_id.to_string();
    let reference = ack.reference.or(original.series_id.as_deref()).or(original.document_id.as_deref());
    let reference: String = reference.unwrap_or(&own_id).chars().take(40).collect();
    let our_role = ack.style.market_role.as_deref().or(code(&original.receiver.role));
    let text = ack.rejection.map(|problem| shorten(&problem.to_string(), 200));
    let correlation_id = original.correlation_id.as_deref().filter(|id| is_uuid(id) || ack.original_was_valid());
    [
        "<EDSNBusinessDocumentHeader>",
        &optional_element("CorrelationID", correlation_id),
        &element("CreationTimestamp", &ack.created_at()),
        &element("MessageID", &id),
        &optional_element("ProcessTypeID", code(&original.process_type)),
        "<Destination><Receiver>",
        &optional_element("ContactTypeIdentifier", code(&original.sender.role)),
        &element("ReceiverID", addressee),
        "</Receiver></Destination><Source>",
        &optional_element("ContactTypeIdentifier", our_role),
        &element("SenderID", ack.source_ean.as_str()),
        "</Source></EDSNBusinessDocumentHeader><Acknowledgement_MarketDocument>",
        &element("mRID", &id),
        &element("createdDateTime", &ack.created_at()),
        "<Received_MarketDocument>",
        &element("mRID", &reference),
        "</Received_MarketDocument><Reason>",
        &element("code", ack.reason_code()),
        &optional_element("text", text.as_deref()),
        "</Reason></Acknowledgement_MarketDocument>",
    ]
    .concat()
}

fn code(text: &Option<String>) -> Option<&str> {
    text.as_deref().filter(|text| text.len() == 3 && text.bytes().all(|byte| byte.is_ascii_alphanumeric()))
}
