use std::fmt::Display;
use std::str::FromStr;

use aws_lambda_events::apigw::ApiGatewayV2httpRequest as HttpRequest;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use gridpost_domain::limits::MAX_CONTENT_TYPE_BYTES;
use gridpost_ledger::{Overrides, keys};
use gridpost_pipeline::ingest::{Caller, Submission, SubmitError};
use gridpost_runtime::ports::{Blob, Blobs};
use percent_encoding::percent_decode_str;
use serde::Deserialize;
use serde_json::Value;
use uuid::Uuid;

use super::response::ProblemDocument;

/// Lambda's own limit on a request.
const MAX_BODY_BYTES: usize = 6 * 1024 * 1024;
const MAX_KEY_BYTES: usize = 256;

fn malformed(detail: impl Display) -> ProblemDocument {
    ProblemDocument::new(400, "bad_request", detail)
}

/// A function URL sends the same event as API Gateway does in its format 2.0.
#[derive(Deserialize)]
struct IngestEvent {
    #[serde(flatten)]
    request: HttpRequest,
    /// Through the URL, Lambda writes the event's outer keys, so only a direct invocation can name an operator.
    #[serde(rename = "gridpostOperator")]
    operator: Option<String>,
    /// The same for this, which names a body that `gridpost submit` has put in the bucket.
    #[serde(rename = "gridpostUpload")]
    upload: Option<Uuid>,
}

pub(super) async fn read(event: Value, data: &dyn Blobs) -> Result<Submission, ProblemDocument> {
    let IngestEvent { request, operator, upload } = serde_json::from_value(event).map_err(malformed)?;
    let request = &request;
    let context = &request.request_context;
    let operator = operator.map(Caller::Operator);
    let iam = context.authorizer.as_ref().and_then(|authorizer| authorizer.iam.as_ref());
    let application = iam.and_then(|iam| iam.user_arn.as_deref()).filter(|arn| !arn.is_empty());
    let caller = application.map(|arn| Caller::Application(arn.to_owned())).or(operator);
    let caller = caller.ok_or_else(|| ProblemDocument::new(403, "no_caller", "the request carries no IAM identity"))?;

    let path = request.raw_path.as_deref().or(context.http.path.as_deref()).unwrap_or_default();
    let ["", "namespaces", namespace, "messages"] = path.split('/').collect::<Vec<_>>()[..] else {
        return Err(ProblemDocument::new(404, "not_found", "the only path is /namespaces/{namespace}/messages"));
    };
    if context.http.method != "POST" {
        return Err(ProblemDocument::new(405, "method_not_allowed", "the only method is POST"));
    }
    let namespace = namespace.parse().map_err(|_| SubmitError::Forbidden)?;

    let idempotency_key = header(request, "Idempotency-Key").map(str::to_owned);
    if idempotency_key
        .as_ref()
        .is_some_and(|key| key.is_empty() || key.len() > MAX_KEY_BYTES || key.contains(char::is_control))
    {
        return Err(malformed(format!("Idempotency-Key must be 1 to {MAX_KEY_BYTES} bytes of printable text")));
    }
    let overrides =
        Overrides { qos: parsed(request, "Gridpost-Qos")?, queue_name: parsed(request, "Gridpost-Queue-Name")? };
    let schedule = parsed(request, "Gridpost-Schedule")?;
    let payload = match upload {
        Some(id) => {
            let uploaded = data.get(&keys::upload(id)).await.map_err(SubmitError::from)?;
            uploaded.ok_or_else(|| malformed("its upload is not in the bucket"))?
        }
        None => payload_in(request)?,
    };
    Ok(Submission { caller, namespace, idempotency_key, overrides, schedule, payload })
}

fn payload_in(request: &HttpRequest) -> Result<Blob, ProblemDocument> {
    let is_storable =
        |text: &&str| text.len() <= MAX_CONTENT_TYPE_BYTES && text.bytes().all(|byte| (b' '..=b'~').contains(&byte));
    let bytes = body(request)?;
    // Lambda has decoded a text body already, so its original charset no longer applies.
    let content_type = if request.is_base64_encoded {
        header(request, "Content-Type").filter(is_storable)
    } else {
        Some("application/xml")
    };
    Ok(Blob::as_received(bytes.into(), content_type.map(str::to_owned)))
}

fn header<'e>(request: &'e HttpRequest, wanted: &str) -> Option<&'e str> {
    std::str::from_utf8(request.headers.get(wanted)?.as_bytes()).ok()
}

/// Percent-encoded, as in the headers that we send.
fn parsed<T: FromStr<Err: Display>>(request: &HttpRequest, name: &str) -> Result<Option<T>, ProblemDocument> {
    let Some(text) = header(request, name) else { return Ok(None) };
    let text = percent_decode_str(text)
        .decode_utf8()
        .map_err(|_| malformed(format!("{name} is not percent-encoded UTF-8")))?;
    text.parse().map(Some).map_err(|error| malformed(format!("{name}: {error}")))
}

fn body(request: &HttpRequest) -> Result<Vec<u8>, ProblemDocument> {
    let text = request.body.as_deref().unwrap_or_default();
    let is_text = !request.is_base64_encoded;
    if is_text && has_lost_bytes(text, header(request, "Content-Length")) {
        return Err(malformed(
            "the body is not UTF-8, and the function URL has damaged it by passing it on as text; \
             send it with Content-Type: application/octet-stream",
        ));
    }
    let bytes =
        if is_text { text.into() } else { STANDARD.decode(text).map_err(|_| malformed("the body is not base64"))? };
    match bytes.len() {
        0 => Err(malformed("the body is empty")),
        1..=MAX_BODY_BYTES => Ok(bytes),
        _ => Err(ProblemDocument::new(413, "too_large", "a request may be at most 6 MB")),
    }
}

/// Lambda puts U+FFFD for each byte that is not UTF-8, which makes the body longer than it was sent.
fn has_lost_bytes(text: &str, length_as_sent: Option<&str>) -> bool {
    text.contains(char::REPLACEMENT_CHARACTER) && length_as_sent != Some(&text.len().to_string())
}
