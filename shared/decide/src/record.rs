//! The JSON form of a message, which is stored under its resolved namespace and sent as the format `json`.

use std::collections::BTreeMap;

use gridpost_config::TypeMatch;
use gridpost_domain::limits::max_record_bytes;
use gridpost_domain::{
    Code, ConnectionId, DatasourceId, MessageId, MessageTypeName, NamespaceId, PolledNamespace, Problem, Qos, QueueName,
};
use gridpost_ledger::Message;
use gridpost_market::{Reading, read_series};
use gridpost_xml::{Tree, XPaths};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::classify::series_options;
use crate::values::misconfigured;

const FORMAT_VERSION: u32 = 1;

/// What is read from the document itself.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Content {
    pub datasources: Vec<DatasourceId>,
    pub fields: BTreeMap<String, Option<String>>,
    pub readings: Vec<Reading>,
    /// Only of a withdrawal.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub withdrawn: Vec<Withdrawn>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Record {
    pub format_version: u32,
    pub message_id: MessageId,
    pub replay_of: Option<MessageId>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub part_of: Option<MessageId>,
    /// The message that had the document's version before this one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub supersedes: Option<MessageId>,
    /// The message that this is a hub's verdict on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub answer_to: Option<MessageId>,
    pub hub_message_id: Option<String>,
    pub connection_id: Option<ConnectionId>,
    pub inbound_source: String,
    pub namespace_id: NamespaceId,
    pub polled_namespace_id: PolledNamespace,
    pub message_type: MessageTypeName,
    pub qos: Qos,
    pub queue_name: Option<QueueName>,
    pub received_at: Timestamp,
    pub payload_sha256: Option<String>,
    pub datasources: Vec<DatasourceId>,
    pub fields: BTreeMap<String, Option<String>>,
    pub readings: Vec<Reading>,
    /// Only of a withdrawal.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub withdrawn: Vec<Withdrawn>,
}

/// Every reading of this point that overlaps this time is no longer the namespace's.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Withdrawn {
    pub datasource: DatasourceId,
    pub start: Timestamp,
    pub end: Timestamp,
}

impl Record {
    pub fn new(message: &Message, content: Content) -> Self {
        Self {
            format_version: FORMAT_VERSION,
            message_id: message.id(),
            replay_of: message.replay().map(|replay| replay.of),
            part_of: message.part_of(),
            supersedes: message.supersedes(),
            answer_to: message.answer_to(),
            hub_message_id: message.hub().map(|hub| hub.hub_id.clone()),
            connection_id: message.hub().map(|hub| hub.connection.clone()),
            inbound_source: message.inbound_source().to_owned(),
            namespace_id: message.namespace().clone(),
            polled_namespace_id: message.polled().clone(),
            message_type: message.message_type().clone(),
            qos: message.qos(),
            queue_name: message.queue_name().cloned(),
            received_at: message.received_at(),
            payload_sha256: message.payload().map(|payload| payload.sha256.clone()),
            datasources: content.datasources,
            fields: content.fields,
            readings: content.readings,
            withdrawn: content.withdrawn,
        }
    }

    /// After an erasure. Its `payload_sha256` stays that of the bytes that came.
    pub fn with_content(self, Content { datasources, fields, readings, withdrawn }: Content) -> Self {
        Self { datasources, fields, readings, withdrawn, ..self }
    }

    pub fn to_json(&self) -> Vec<u8> {
        let mut json = Vec::with_capacity(Reading::json_size(&self.readings));
        serde_json::to_writer(&mut json, self).expect("a record has only text keys");
        json
    }
}

impl Content {
    pub(crate) fn read(tree: &Tree<'_>, found: TypeMatch<'_>, datasources: Vec<DatasourceId>) -> Result<Self, Problem> {
        let version = found.version;
        let xpaths = XPaths::new(&version.xml_namespaces);
        let mut fields = BTreeMap::new();
        for (name, expression) in &version.fields {
            fields.insert(name.clone(), xpaths.first_value(tree, expression).map_err(misconfigured)?);
        }
        let mut readings = Vec::new();
        if let Some(options) = series_options(found)? {
            readings = read_series(tree, &options, &version.series, &xpaths)?;
        }
        let content = Self { datasources, fields, readings, withdrawn: Vec::new() };
        let limit = max_record_bytes(tree.size());
        if content.size() > limit {
            let detail = format!("its record would be larger than the limit of {} MiB", limit >> 20);
            return Err(Problem::new(Code::TooLarge, detail));
        }
        Ok(content)
    }

    /// About what it takes as JSON. Until it is written out, readings share their labels.
    pub fn size(&self) -> usize {
        let texts =
            self.datasources.iter().map(DatasourceId::as_str).chain(self.fields.values().flatten().map(String::as_str));
        texts.map(str::len).sum::<usize>() + Reading::json_size(&self.readings)
    }
}
