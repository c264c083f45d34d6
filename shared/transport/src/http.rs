//! Sending one request, and what each way of failing means.

use std::time::{Duration, UNIX_EPOCH};

use gridpost_domain::limits::{MAX_CONTENT_TYPE_BYTES, MAX_MESSAGE_BYTES};
use gridpost_domain::{cause_chain, shorten};
use gridpost_keys::Identity;
use gridpost_runtime::ports::{About, CallError, Clock, Failure, Reply, SystemClock, Taken};
use gridpost_xml::soap::{self, ReplyKind, check_receipt, classify_reply};
use gridpost_xml::{Payload, signature};
use reqwest::header::{CONTENT_TYPE, HeaderMap, RETRY_AFTER, TRANSFER_ENCODING};
use reqwest::{RequestBuilder, Response, Version};

use crate::tls::{Client, RENEGOTIATION_HINT, Tls, hint};

/// How much of a receiver's or a hub's reply to a message is read.
pub(crate) const MAX_SHORT_REPLY_BYTES: usize = 1024 * 1024;

/// A hub's oversized message is rejected, but is still kept whole up to here.
pub(crate) const MAX_REPLY_BYTES: usize = 2 * MAX_MESSAGE_BYTES;

pub(crate) struct Exchange {
    pub reply: Reply,
    /// Only the closing of the connection ended its body, so a break looks like the end.
    pub may_be_cut: bool,
    headers: HeaderMap,
    retry_after: Option<Duration>,
    /// Why the body ended early, if it did.
    broken_body: Option<String>,
    hint: Option<&'static str>,
}

pub(crate) async fn send(
    tls: &Tls,
    client: &Client,
    request: RequestBuilder,
    timeout: Duration,
    limit: usize,
) -> Result<Exchange, CallError> {
    let mut response = request.timeout(timeout).send().await.map_err(|error| {
        let failure = match (error.is_builder(), error.is_connect()) {
            (true, _) => Failure::Permanent,
            (_, true) => Failure::Temporary,
            _ => Failure::UnknownOutcome,
        };
        // A refused handshake may mean that the certificate has been rotated.
        if !error.is_timeout() {
            tls.secrets.forget();
        }
        let may_have_renegotiated = client.has_certificate && failure == Failure::UnknownOutcome;
        let causes = describe(error, timeout);
        let hint = hint(&causes).or(may_have_renegotiated.then_some(RENEGOTIATION_HINT));
        CallError::new(failure, with_hint(&causes, hint))
    })?;
    let header = |name| response.headers().get(name)?.to_str().ok().map(str::to_owned);
    let content_type = header(CONTENT_TYPE);
    let retry_after = header(RETRY_AFTER).and_then(|text| parse_retry_after(&text));
    let status = response.status();
    if matches!(status.as_u16(), 401 | 403 | 407) {
        tls.secrets.forget();
    }
    let may_be_cut = response.version() <= Version::HTTP_11
        && response.content_length().is_none()
        && !response.headers().contains_key(TRANSFER_ENCODING);
    let mut body = Vec::new();
    let outcome = read_up_to(&mut response, limit, &mut body).await;
    let reply = Reply {
        summary: format!("HTTP {}", status.as_u16()),
        status: Some(status.as_u16()),
        content_type: content_type.filter(|text| text.len() <= MAX_CONTENT_TYPE_BYTES),
        body: body.into(),
        is_truncated: !matches!(outcome, Ok(true)),
    };
    Ok(Exchange {
        reply,
        may_be_cut,
        headers: std::mem::take(response.headers_mut()),
        retry_after,
        broken_body: outcome.err().map(|error| describe(error, timeout)),
        hint: None,
    })
}

/// Returns whether that was all of it. The limit applies after decompression.
async fn read_up_to(response: &mut Response, limit: usize, body: &mut Vec<u8>) -> reqwest::Result<bool> {
    while let Some(chunk) = response.chunk().await? {
        let room = limit - body.len();
        body.extend_from_slice(&chunk[..chunk.len().min(room)]);
        if chunk.len() > room {
            return Ok(false);
        }
    }
    Ok(true)
}

fn describe(error: reqwest::Error, timeout: Duration) -> String {
    if error.is_timeout() {
        return format!("timed out after {:.1} s", timeout.as_secs_f64());
    }
    // An address may carry a token in its query.
    cause_chain(&error.without_url())
}

fn with_hint(detail: &str, hint: Option<&str>) -> String {
    hint.map_or(detail.to_owned(), |hint| format!("{detail} (hint: {hint})"))
}

fn parse_retry_after(text: &str) -> Option<Duration> {
    if let Ok(seconds) = text.trim().parse() {
        return Some(Duration::from_secs(seconds));
    }
    let at = httpdate::parse_http_date(text.trim()).ok()?.duration_since(UNIX_EPOCH).ok()?;
    Some(at.saturating_sub(Duration::from_secs(SystemClock.now().as_second().try_into().ok()?)))
}

impl Exchange {
    pub fn status(&self) -> u16 {
        self.reply.status.unwrap_or_default()
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        Some(self.headers.get(name)?.to_str().ok()?.trim()).filter(|text| !text.is_empty())
    }

    pub fn is_success(&self) -> bool {
        (200..300).contains(&self.status())
    }

    pub fn payload<'a>(&'a self, wrapper: Option<&'a str>) -> Payload<'a> {
        Payload { bytes: &self.reply.body, content_type: self.reply.content_type.as_deref(), wrapper }
    }

    /// The status decides whether it is worth another try. A bad reply under a good status is.
    pub fn into_error(self, what: &str) -> CallError {
        let failure = match self.status() {
            200..=299 => Failure::UnknownOutcome,
            409 if self.retry_after.is_some() => Failure::Temporary,
            408 | 429 | 500.. => Failure::Temporary,
            _ => Failure::Permanent,
        };
        let detail =
            if what.is_empty() { self.reply.summary.clone() } else { format!("{}: {what}", self.reply.summary) };
        let about = if matches!(self.status(), 300..=399 | 401..=405 | 407 | 410 | 421) {
            About::Access
        } else {
            About::Message
        };
        let detail = with_hint(&detail, self.hint);
        CallError { failure, about, detail, retry_after: self.retry_after, reply: Some(Box::new(self.reply)) }
    }

    /// For a hub's yes to a document.
    pub fn into_taken(mut self, correlation_id: Option<String>) -> Taken {
        if let Some(id) = &correlation_id {
            self.reply.summary.push_str(&format!(", correlation id {}", shorten(id, 80)));
        }
        Taken { reply: self.reply, correlation_id }
    }

    /// For plain HTTP, where the status says it all.
    pub fn by_status(self) -> Result<Reply, CallError> {
        if self.is_success() {
            return Ok(self.reply);
        }
        let start = String::from_utf8_lossy(&self.reply.body[..self.reply.body.len().min(800)]);
        let excerpt = shorten(&start.split_whitespace().collect::<Vec<_>>().join(" "), 200);
        Err(self.into_error(&excerpt))
    }

    /// For a SOAP call that must bring something back.
    pub fn into_soap_content(self, wrapper: Option<&str>) -> Result<Self, CallError> {
        if let Some(reason) = self.broken_body.clone() {
            return Err(self.into_error(&format!("the reply was cut off: {reason}")));
        }
        match classify_reply(self.payload(wrapper)) {
            ReplyKind::Content if self.is_success() => Ok(self),
            other => Err(self.into_soap_error(&other.describe())),
        }
    }

    /// For a SOAP call that hands something over. An empty reply will do; one that is not understood never does.
    pub fn into_soap_receipt(mut self) -> Result<Reply, CallError> {
        if let Some(reason) = self.broken_body.clone() {
            return Err(self.into_error(&format!("the reply was cut off: {reason}")));
        }
        let receipt = match classify_reply(self.payload(None)) {
            // A long reply is judged by its start.
            ReplyKind::CutOff if self.reply.is_truncated => Ok(()),
            // An error page is quoted.
            ReplyKind::NotSoap if !self.is_success() => Ok(()),
            _ => check_receipt(self.payload(None)),
        };
        self.hint_at_version("");
        match receipt {
            Ok(()) => self.by_status(),
            Err(what) => Err(self.into_soap_error(&what)),
        }
    }

    fn into_soap_error(mut self, what: &str) -> CallError {
        self.hint_at_version(what);
        self.into_error(&format!("the reply is {what}"))
    }

    fn hint_at_version(&mut self, complaint: &str) {
        if self.status() == 415 || complaint.contains("VersionMismatch") {
            self.hint = Some("the server may want another `soap_version`");
        }
    }
}

/// An envelope, signed if there is a signer.
pub(crate) fn soap_envelope(
    version: soap::SoapVersion,
    header: &str,
    body: &str,
    signer: Option<&Identity>,
) -> Result<String, CallError> {
    let Some(signer) = signer else { return Ok(version.envelope(header, body)) };
    let key = signer.signing_key().map_err(|error| CallError::new(Failure::NotAttempted, error.to_string()))?;
    signature::signed_envelope(version, header, body, &key)
        .map_err(|error| CallError::new(Failure::Permanent, cause_chain(&error)))
}

/// SOAP 1.2 moved the action from a header of its own into the content type.
pub(crate) fn soap_headers(
    version: soap::SoapVersion,
    content_type: &str,
    action: &str,
) -> Vec<(&'static str, String)> {
    let action = action.trim_matches('"');
    let as_given = ("Content-Type", content_type.to_owned());
    match version {
        soap::SoapVersion::V1_1 => vec![as_given, ("SOAPAction", format!("\"{action}\""))],
        soap::SoapVersion::V1_2 if action.is_empty() || content_type.contains("action=") => vec![as_given],
        soap::SoapVersion::V1_2 => vec![("Content-Type", format!("{content_type}; action=\"{action}\""))],
    }
}
