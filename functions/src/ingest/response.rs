use std::fmt::Display;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use gridpost_domain::{Code, Qos, State, cause_chain};
use gridpost_ledger::{Message, Via};
use gridpost_pipeline::ingest::{SubmitError, Submitted};
use gridpost_runtime::ports::Reply;
use serde_json::{Value, json};

/// RFC 9457, with our `code`.
pub(super) struct ProblemDocument(Value);

impl ProblemDocument {
    pub fn new(status: u16, code: &str, detail: impl Display) -> Self {
        let kind = format!("urn:gridpost:problem:{code}");
        let title = code.replace('_', " ");
        Self(json!({ "type": kind, "title": title, "status": status, "detail": detail.to_string(), "code": code }))
    }

    fn with(mut self, name: &str, value: impl Into<Value>) -> Self {
        self.0[name] = value.into();
        self
    }

    pub fn into_response(self) -> Value {
        let mut headers = json!({ "content-type": "application/problem+json" });
        if self.0["status"] == 405 {
            headers["allow"] = "POST".into();
        }
        json!({ "statusCode": self.0["status"], "headers": headers, "body": self.0.to_string(), "isBase64Encoded": false })
    }
}

impl From<SubmitError> for ProblemDocument {
    fn from(error: SubmitError) -> Self {
        match &error {
            SubmitError::Forbidden => Self::new(403, "forbidden", error),
            SubmitError::UnknownSchedule => Self::new(422, "unknown_schedule", error),
            SubmitError::MissingKey => Self::new(400, "idempotency_key_required", error),
            SubmitError::KeyReused | SubmitError::KeyExpired => Self::new(409, "idempotency_key_reused", error),
            SubmitError::Unusable(problem) => {
                let status =
                    if matches!(problem.code, Code::UnknownMessageType | Code::BadConfiguration) { 422 } else { 400 };
                Self::new(status, problem.code.as_str(), &problem.detail)
            }
            SubmitError::Storage(cause) => {
                tracing::error!(error = cause_chain(cause), "could not take a submission");
                Self::new(503, Code::StorageUnavailable.as_str(), "send it again with the same Idempotency-Key")
            }
        }
    }
}

pub(super) fn for_outcome(submitted: Submitted) -> Result<Value, ProblemDocument> {
    let (message, attempted) = match submitted {
        Submitted::Durable { message, is_repeat } => return Ok(receipt(202, &message, is_repeat)),
        Submitted::Attempted { message, reply: attempted } => (message, attempted),
        Submitted::Expired(message) => {
            let status = if message.qos() == Qos::BestEffort { 200 } else { 202 };
            return Ok(receipt_in_state(status, &message, "expired", true));
        }
    };
    let reply = match attempted {
        Some(Ok(reply)) if reply.status.is_some() => return Ok(passed_on(&message, &reply)),
        Some(Ok(_)) => return Ok(receipt(200, &message, false)),
        Some(Err(error)) => error.reply,
        None if matches!(message.state(), State::Delivered | State::Stored) => {
            return Ok(receipt(200, &message, message.state() == State::Delivered));
        }
        None if message.state() == State::Split || is_left_to_ack(&message) => {
            return Ok(receipt(202, &message, false));
        }
        None => None,
    };
    let (status, code, detail) = match message.problem() {
        _ if !message.state().is_final() && message.state() != State::Failed => {
            (504, "in_progress", "it is stored, and may still be sent once; ask again with the same Idempotency-Key")
        }
        Some(problem) => {
            let status = match problem.code {
                Code::DeliveryFailed => 502,
                Code::ReceiverPaused
                | Code::ReceiverClosed
                | Code::ReceiverBusy
                | Code::StorageUnavailable
                | Code::WorkerCrashed => 503,
                _ => 422,
            };
            (status, problem.code.as_str(), problem.detail.as_str())
        }
        None => (409, Code::Cancelled.as_str(), "an operator cancelled it"),
    };
    let problem = ProblemDocument::new(status, code, detail).with("message_id", message.id().to_string());
    let problem = match message.problem().filter(|it| !it.reasons.is_empty()) {
        Some(rejection) => problem.with("reasons", json!(rejection.reasons)),
        None => problem,
    };
    Err(match reply {
        Some(reply) => {
            problem.with("receiver_status", reply.status).with("receiver_body", String::from_utf8_lossy(&reply.body))
        }
        None => problem,
    })
}

/// Only that function has the keys for a hub.
fn is_left_to_ack(message: &Message) -> bool {
    let is_for_hub = message.phase().outbound().is_some_and(|outbound| outbound.via == Via::Hub);
    message.state() == State::Awaiting || is_for_hub && message.state() != State::Failed
}

fn receipt(status: u16, message: &Message, is_repeat: bool) -> Value {
    receipt_in_state(status, message, message.state().as_str(), is_repeat)
}

fn receipt_in_state(status: u16, message: &Message, state: &str, is_repeat: bool) -> Value {
    let mut body = json!({
        "message_id": message.id(),
        "message_type": message.message_type(),
        "qos": message.qos(),
        "queue_name": message.queue_name(),
        "state": state,
        "repeated": is_repeat,
    });
    if let Some(first) = message.duplicate_of() {
        body["duplicate_of"] = json!(first);
    }
    let headers = json!({ "content-type": "application/json", "gridpost-message-id": message.id() });
    json!({ "statusCode": status, "headers": headers, "body": body.to_string(), "isBase64Encoded": false })
}

fn passed_on(message: &Message, reply: &Reply) -> Value {
    let mut headers = json!({
        "content-type": reply.content_type.as_deref().unwrap_or("application/octet-stream"),
        "gridpost-message-id": message.id(),
        "gridpost-receiver-status": reply.status.unwrap_or_default().to_string(),
    });
    if reply.is_truncated {
        headers["gridpost-answer-truncated"] = "true".into();
    }
    let (body, is_base64) = match std::str::from_utf8(&reply.body) {
        Ok(text) => (text.to_owned(), false),
        Err(_) => (STANDARD.encode(&reply.body), true),
    };
    json!({ "statusCode": 200, "headers": headers, "body": body, "isBase64Encoded": is_base64 })
}
