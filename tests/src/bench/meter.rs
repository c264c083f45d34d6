//! Counts the calls to AWS, and works out their billed units from the items that pass.

use std::collections::BTreeMap;

use gridpost_runtime::ports::{Clock, SystemClock};
use gridpost_support::server::{Request, Response};
use serde_json::{Value, json};

#[derive(Debug, Default, Clone)]
pub struct Usage {
    pub calls: BTreeMap<String, usize>,
    pub table_writes: f64,
    pub index_writes: f64,
    pub reads: f64,
    pub s3_puts: f64,
    pub s3_gets: f64,
    pub sqs_requests: f64,
    pub largest_message_item: usize,
}

/// DynamoDB bills this much more for each item, and for each entry of an index.
const OVERHEAD_BYTES: usize = 100;
const SECONDS_IN_A_DAY: f64 = 86_400.0;

/// What the functions have left in both buckets and the table.
#[derive(Debug, Default, Clone)]
pub struct Stored {
    /// By the first folder of their keys.
    pub object_bytes: BTreeMap<String, f64>,
    /// Of the items that never expire.
    pub lasting_bytes: f64,
    /// Of the others: each one's bytes times the days until it expires.
    pub item_byte_days: f64,
    pub index_byte_days: f64,
}

impl Stored {
    /// What each of so many messages has added.
    pub fn growth_since(&self, before: &Self, messages: usize) -> Self {
        let each = |now: f64, then: f64| (now - then) / messages as f64;
        let grown = |(folder, bytes): (&String, &f64)| {
            (folder.clone(), each(*bytes, before.object_bytes.get(folder).copied().unwrap_or(0.0)))
        };
        Self {
            object_bytes: self.object_bytes.iter().map(grown).collect(),
            lasting_bytes: each(self.lasting_bytes, before.lasting_bytes),
            item_byte_days: each(self.item_byte_days, before.item_byte_days),
            index_byte_days: each(self.index_byte_days, before.index_byte_days),
        }
    }
}

#[derive(Default)]
pub struct Meter {
    pub usage: Usage,
    /// What the ledger's stream would carry.
    pub stream: Vec<Value>,
    items: BTreeMap<String, Value>,
    object_bytes: BTreeMap<String, f64>,
}

/// Names and values, as DynamoDB counts them.
fn size(item: &Value) -> usize {
    let of = |value: &Value| match (value["S"].as_str(), value["B"].as_str(), value["N"].as_str()) {
        (Some(text), ..) => text.len(),
        (_, Some(base64), _) => base64.trim_end_matches('=').len() * 3 / 4,
        (.., number) => number.unwrap().len().div_ceil(2) + 1,
    };
    item.as_object().into_iter().flatten().map(|(name, value)| name.len() + of(value)).sum()
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn units(bytes: usize, unit: usize) -> f64 {
    bytes.div_ceil(unit).max(1) as f64
}

impl Meter {
    pub fn note(&mut self, request: &Request, response: &Response) {
        let target = request.header("x-amz-target");
        let operation = target.rsplit_once('.').map_or(request.method.as_str(), |(_, name)| name);
        *self.usage.calls.entry(operation.to_owned()).or_default() += 1;
        let parse = |bytes: &[u8]| serde_json::from_slice::<Value>(bytes).unwrap();
        let is_done = response.status == 200;
        match operation {
            _ if target.starts_with("AmazonSQS") => self.usage.sqs_requests += units(request.body.len(), 65_536),
            "PUT" => {
                self.usage.s3_puts += 1.0;
                // The bucket comes first. It has versions, so a replaced object stays too.
                let folder = request.path.split('/').nth(2).unwrap().to_owned();
                let metadata = request
                    .headers
                    .iter()
                    .filter_map(|(name, value)| Some(name.strip_prefix("x-amz-meta-")?.len() + value.len()));
                let bytes = request.body.len() + metadata.sum::<usize>();
                *self.object_bytes.entry(folder).or_default() += if is_done { bytes as f64 } else { 0.0 };
            }
            "GET" | "HEAD" => self.usage.s3_gets += 1.0,
            "PutItem" | "DeleteItem" => self.write(&parse(&request.body), 1.0, is_done),
            "TransactWriteItems" => {
                for action in list(&parse(&request.body)["TransactItems"]) {
                    self.write(action.get("Put").unwrap_or(&action["Delete"]), 2.0, is_done);
                }
            }
            "BatchGetItem" => {
                let asked = parse(&request.body);
                let answer = parse(&response.body);
                for (table, wanted) in asked["RequestItems"].as_object().unwrap() {
                    let found = list(&answer["Responses"][table]);
                    let missing = (list(&wanted["Keys"]).len() - found.len()) as f64;
                    self.usage.reads += missing + found.iter().map(|item| units(size(item), 4096)).sum::<f64>();
                }
            }
            "Query" => {
                let factor = if parse(&request.body)["ConsistentRead"] == true { 1.0 } else { 0.5 };
                self.usage.reads += factor * units(list(&parse(&response.body)["Items"]).iter().map(size).sum(), 4096);
            }
            "GetSecretValue" | "DELETE" => {}
            other => panic!("the meter has no price for {other}"),
        }
    }

    pub fn stored(&self) -> Stored {
        let mut stored = Stored { object_bytes: self.object_bytes.clone(), ..Stored::default() };
        let now = SystemClock.now().as_second() as f64;
        for item in self.items.values().filter(|item| item.is_object()) {
            let bytes = (size(item) + OVERHEAD_BYTES) as f64;
            let Some(expires_at) = item["expires_at"]["N"].as_str() else {
                stored.lasting_bytes += bytes;
                continue;
            };
            let days = ((expires_at.parse::<f64>().unwrap() - now) / SECONDS_IN_A_DAY).round();
            stored.item_byte_days += bytes * days;
            if item["shelf"].is_object() {
                let projected = ["pk", "sk", "shelf", "spot", "summary"].map(|name| (name, item[name].clone()));
                stored.index_byte_days += (size(&Value::from_iter(projected)) + OVERHEAD_BYTES) as f64 * days;
            }
        }
        stored
    }

    /// A write whose condition fails is billed too.
    fn write(&mut self, action: &Value, factor: f64, is_done: bool) {
        let new = &action["Item"];
        let keys = action.get("Key").unwrap_or(&action["Item"]);
        let key = format!("{}{}", keys["pk"]["S"], keys["sk"]["S"]);
        let old = self.items.get(&key).cloned().unwrap_or_default();
        self.usage.table_writes += factor * units(size(&old).max(size(new)), 1024);
        if !is_done {
            return;
        }
        self.usage.index_writes += if (&old["shelf"], &old["spot"]) == (&new["shelf"], &new["spot"]) {
            f64::from(old["summary"] != new["summary"])
        } else {
            f64::from(old["shelf"].is_object()) + f64::from(new["shelf"].is_object())
        };
        if key.starts_with("\"message#") {
            self.usage.largest_message_item = self.usage.largest_message_item.max(size(new));
            self.stream.push(json!({ "dynamodb": { "OldImage": old, "NewImage": new } }));
        }
        self.items.insert(key, new.clone());
    }
}
