//! Replies packed as MTOM.

use crate::server::Response;

pub const CONTENT_TYPE: &str = "multipart/related; type=\"application/xop+xml\"; \
    boundary=\"uuid:0ca0e16e-feb1-426c-97d8-c4508ada5e82+id=1\"; start=\"<root.message@partner.example>\"; \
    start-info=\"application/soap+xml; action=\\\"urn:partner:example:services:messages:2026:getMessageResponse\\\"\"";
pub const INCLUDE: &str =
    "<xop:Include xmlns:xop='http://www.w3.org/2004/08/xop/include' href='cid:http%3A%2F%2Fpartner.example%2F1'/>";
const BOUNDARY: &str = "--uuid:0ca0e16e-feb1-426c-97d8-c4508ada5e82+id=1";

fn part(id: &str, content_type: &str, body: &[u8]) -> Vec<u8> {
    let head = format!("Content-ID: <{id}>\r\nContent-Transfer-Encoding: binary\r\nContent-Type: {content_type}");
    [format!("\r\n{BOUNDARY}\r\n{head}\r\n\r\n").as_bytes(), body].concat()
}

/// The attachment is what [`INCLUDE`] refers to. It comes first, so only `start` tells which part is the envelope.
pub fn reply(envelope: &[u8], attachment: Option<&[u8]>) -> Response {
    let attachment = attachment.map(|bytes| part("http://partner.example/1", "application/octet-stream", bytes));
    let root = part("root.message@partner.example", "application/xop+xml; charset=utf-8; type=\"text/xml\"", envelope);
    let body = [attachment.unwrap_or_default(), root, format!("\r\n{BOUNDARY}--\r\n").into()].concat();
    Response::new(200, body).with("content-type", CONTENT_TYPE)
}
