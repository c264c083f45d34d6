use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Result, bail};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use gridpost_domain::limits::MAX_MESSAGE_BYTES;
use gridpost_domain::{Code, State};
use gridpost_ledger::keys;
use gridpost_runtime::ports::Blob;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use uuid::Uuid;

use crate::arguments::SubmitArguments;
use crate::exit::{Exit, Misuse};
use crate::offline::{WayIn, read_message};
use crate::output::Output;
use crate::stack::Stack;

/// In base64, this is well within Lambda's 6 MB.
const MAX_INLINE_BYTES: usize = 4 * 1024 * 1024;

pub async fn run(out: &Output, stack: &Stack, arguments: &SubmitArguments) -> Result<Exit> {
    WayIn::of(&stack.settings().await?.config, Some(&arguments.namespace), None, arguments.schedule.as_ref())?;
    if let Some(missing) = arguments.files.iter().find(|file| !file.exists() || file.is_dir()) {
        bail!(Misuse(format!("there is no file {}, and nothing was sent", missing.display())));
    }
    let operator = stack.operator().await?;
    let mut exit = Exit::Good;
    for file in &arguments.files {
        let key = match (&arguments.id, arguments.files.len()) {
            (None, _) => Uuid::new_v4().to_string(),
            (Some(key), 1) => key.clone(),
            (Some(key), _) => format!("{key}/{}", file.display()),
        };
        let response = send(stack, event_for(arguments, &operator, &key), read_message(file)?).await;
        let response = response.map_err(|error| error.context(format!("{} (key {key})", file.display())))?;
        let response: IngestResponse = serde_json::from_value(response)?;
        report(out, file, &key, &response)?;
        if !(200..300).contains(&response.status_code) {
            exit = Exit::Bad;
        }
    }
    Ok(exit)
}

/// The event that the function URL would make, with the operator in place of a caller, and no body yet.
fn event_for(arguments: &SubmitArguments, operator: &str, key: &str) -> Value {
    let encoded = |text: &str| utf8_percent_encode(text, NON_ALPHANUMERIC).to_string();
    let mut headers = json!({ "idempotency-key": key });
    if let Some(qos) = arguments.overrides.qos {
        headers["gridpost-qos"] = qos.as_str().into();
    }
    if let Some(name) = &arguments.overrides.queue_name {
        headers["gridpost-queue-name"] = encoded(name.as_str()).into();
    }
    if let Some(id) = &arguments.schedule {
        headers["gridpost-schedule"] = encoded(id).into();
    }
    json!({
        "gridpostOperator": operator,
        "rawPath": format!("/namespaces/{}/messages", arguments.namespace),
        "requestContext": { "http": { "method": "POST" } },
        "headers": headers,
    })
}

/// A file that the event cannot hold goes by way of the bucket.
async fn send(stack: &Stack, mut event: Value, bytes: Vec<u8>) -> Result<Value> {
    if bytes.len() > MAX_MESSAGE_BYTES {
        let detail = format!("the file is larger than the limit of {} MiB", MAX_MESSAGE_BYTES >> 20);
        let problem = json!({ "status": 413, "code": Code::TooLarge, "detail": detail });
        return Ok(json!({ "statusCode": 413, "body": problem.to_string() }));
    }
    if bytes.len() <= MAX_INLINE_BYTES {
        event["body"] = STANDARD.encode(bytes).into();
        event["isBase64Encoded"] = true.into();
        return stack.invoke("ingest", &event).await;
    }
    let data = &stack.services.data;
    let id = Uuid::new_v4();
    let key = keys::upload(id);
    data.create(&key, Blob::as_received(bytes.into(), None)).await?;
    event["gridpostUpload"] = json!(id);
    let response = stack.invoke("ingest", &event).await;
    for version in data.versions(&key).await? {
        data.delete_version(&key, &version.id).await?;
    }
    response
}

/// What `ingest` returns to a function URL.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct IngestResponse {
    status_code: u16,
    #[serde(default)]
    headers: BTreeMap<String, String>,
    #[serde(default)]
    body: String,
    #[serde(default)]
    is_base64_encoded: bool,
}

/// The keys of `--json`.
#[derive(Serialize)]
struct SubmitLine<'a> {
    file: String,
    idempotency_key: &'a str,
    status: u16,
    message_id: Option<&'a str>,
    #[serde(flatten)]
    details: SubmitDetails,
}

#[derive(Serialize)]
#[serde(untagged)]
enum SubmitDetails {
    Delivered {
        state: State,
        receiver_status: u16,
        receiver_body: String,
    },
    /// The other keys of the receipt or the problem that `docs/openapi.yaml` describes.
    Body(Map<String, Value>),
}

fn report(out: &Output, file: &Path, key: &str, response: &IngestResponse) -> Result<()> {
    let IngestResponse { status_code, headers, body, is_base64_encoded } = response;
    let body = if *is_base64_encoded { STANDARD.decode(body)? } else { body.clone().into_bytes() };
    let name = file.display().to_string();
    let mut message_id = headers.get("gridpost-message-id").cloned();
    let details = if let Some(receiver_status) = headers.get("gridpost-receiver-status") {
        let receiver_body = String::from_utf8_lossy(&body).into_owned();
        let id = message_id.as_deref().unwrap_or_default();
        out.say(format!("{name}: delivered as {id}; the receiver answered HTTP {receiver_status}"));
        for line in receiver_body.lines() {
            out.say(format!("  {line}"));
        }
        SubmitDetails::Delivered { state: State::Delivered, receiver_status: receiver_status.parse()?, receiver_body }
    } else {
        let mut fields: Map<String, Value> = serde_json::from_slice(&body)?;
        out.say(format!("{name}: {}", in_words(*status_code, &fields)));
        fields.shift_remove("status");
        if let Some(Value::String(id)) = fields.shift_remove("message_id") {
            message_id = Some(id);
        }
        SubmitDetails::Body(fields)
    };
    out.json(&SubmitLine {
        file: name,
        idempotency_key: key,
        status: *status_code,
        message_id: message_id.as_deref(),
        details,
    });
    Ok(())
}

fn in_words(status: u16, fields: &Map<String, Value>) -> String {
    let text_of = |key: &str| fields.get(key).and_then(Value::as_str).unwrap_or_default();
    if !(200..300).contains(&status) {
        return format!("{}: {}", text_of("code"), text_of("detail"));
    }
    let repeat = if fields.get("repeated") == Some(&Value::Bool(true)) { " (sent before under this key)" } else { "" };
    format!("{} as {}{repeat}", text_of("state"), text_of("message_id"))
}
