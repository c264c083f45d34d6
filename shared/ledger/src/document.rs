//! What the ledger knows of a message's document. The document itself is in the bucket.

use std::collections::BTreeMap;

use gridpost_domain::{DatasourceId, MessageId, MessageTypeName, Qos, QueueName, shorten};
use serde::{Deserialize, Serialize};

use crate::classification::{Classification, SearchKeys};
use crate::collected_file::CollectedFile;
use crate::erasure::Erased;

pub const MAX_LISTED_DATASOURCES: usize = 100;
const MAX_LISTED_ID_CHARS: usize = 128;

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct DocumentFacts {
    pub message_type: MessageTypeName,
    pub qos: Qos,
    pub queue_name: Option<QueueName>,
    /// `None` until the hub has given something. While it is being fetched, that may be no usable document.
    pub payload: Option<PayloadFacts>,
    pub form: PayloadForm,
    /// Set only where its record takes more memory than its payload suggests.
    pub record_size: usize,
    pub record: RecordForm,
    pub datasources: ListedDatasources,
    /// Kept only for a type that has `search`.
    pub fields: BTreeMap<String, Option<String>>,
    /// Of the terms that the search index has for it.
    pub search_digest: Option<String>,
    pub erased: Option<Erased>,
    /// For an archive: how many of its files are messages.
    pub files_unpacked: usize,
    /// Set for a collected file, which has no payload.
    pub collected_file: Option<Box<CollectedFile>>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct PayloadFacts {
    /// The message that it was stored for. Branches and replays share it.
    pub id: MessageId,
    pub sha256: String,
    pub size: usize,
    pub wrapper: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum PayloadForm {
    /// The bytes as they came. A hub may have given several replies, which count from 0.
    Received { reply_number: u32 },
    /// A part's, which we wrote. On its own it may look incomplete to rules that it passed within its original.
    Excerpt { has_passed_rules: bool },
}

/// It is fixed with the decision, so that no repeat stores a second record under the other name.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum RecordForm {
    /// It was accepted before format 3, or has not been accepted.
    Plain,
    Gzipped,
    /// Its type stores none. Whoever wants it after all reads it from the payload.
    Skipped,
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct ListedDatasources {
    /// The first hundred; the record has them all.
    pub first: Vec<DatasourceId>,
    /// `None` where format 1 filled the list, and kept no count.
    pub count: Option<usize>,
}

impl ListedDatasources {
    pub fn of(ids: &[DatasourceId]) -> Self {
        let first = ids.iter().take(MAX_LISTED_DATASOURCES).map(|id| shorten(id, MAX_LISTED_ID_CHARS).into());
        Self { first: first.collect(), count: Some(ids.len()) }
    }
}

impl PayloadFacts {
    pub fn of(id: MessageId, bytes: &[u8]) -> Self {
        Self { id, sha256: gridpost_domain::sha256_hex(bytes), size: bytes.len(), wrapper: None }
    }
}

impl DocumentFacts {
    /// Of a document that has not been read yet.
    pub fn expected(message_type: MessageTypeName, qos: Qos) -> Self {
        Self {
            message_type,
            qos,
            queue_name: None,
            payload: None,
            form: PayloadForm::Received { reply_number: 0 },
            record_size: 0,
            record: RecordForm::Plain,
            datasources: ListedDatasources::of(&[]),
            fields: BTreeMap::new(),
            search_digest: None,
            erased: None,
            files_unpacked: 0,
            collected_file: None,
        }
    }

    /// For a new message with the same payload. The search index has no entries for that one yet.
    pub fn inherited(&self) -> Self {
        Self { record: RecordForm::Plain, search_digest: None, ..self.clone() }
    }

    pub fn classify(&mut self, classification: &Classification) {
        self.message_type = classification.message_type.clone();
        self.qos = classification.qos;
        self.queue_name = classification.queue_name.clone();
        self.set_keys(&classification.keys);
    }

    pub fn set_keys(&mut self, keys: &SearchKeys) {
        self.fields = keys.fields.clone();
        self.search_digest = keys.digest();
    }
}
