//! What a message carries.

use std::collections::BTreeMap;

use gridpost_domain::{DatasourceId, MessageId, MessageTypeName, Qos, QueueName};

use super::Message;
use crate::classification::Classification;
use crate::document::{PayloadFacts, PayloadForm, RecordForm};
use crate::erasure::Erased;
use crate::keys;

impl Message {
    pub fn message_type(&self) -> &MessageTypeName {
        &self.document.message_type
    }

    pub fn qos(&self) -> Qos {
        self.document.qos
    }

    pub fn is_ordered(&self) -> bool {
        self.qos() == Qos::ExactlyOnceInOrder
    }

    pub fn queue_name(&self) -> Option<&QueueName> {
        self.document.queue_name.as_ref()
    }

    /// Whether it may have come in before its document could be read, so that its queue name is yet to be found.
    pub fn has_provisional_queue_name(&self) -> bool {
        let is_default = self.queue_name().is_none_or(|name| name.as_str() == self.message_type().as_str());
        self.is_ordered() && is_default && self.hub().is_some()
    }

    /// Whether any later ordered message may turn out to belong behind it.
    pub(crate) fn may_be_of_any_queue(&self) -> bool {
        self.is_ordered()
            && (self.is_archive() || self.is_stand_in() || Classification::is_unknown(self.message_type()))
    }

    /// For an archive: how many of its files are messages.
    pub fn files_unpacked(&self) -> usize {
        self.document.files_unpacked
    }

    pub fn payload(&self) -> Option<&PayloadFacts> {
        self.document.payload.as_ref()
    }

    pub fn payload_id(&self) -> MessageId {
        self.payload().map_or(self.id, |payload| payload.id)
    }

    pub fn payload_key(&self) -> String {
        match self.document.form {
            _ if self.collected_file().is_some() => keys::manifest(self.id),
            PayloadForm::Received { reply_number } if self.packed().is_none() => {
                keys::reply(self.payload_id(), reply_number)
            }
            PayloadForm::Received { .. } | PayloadForm::Excerpt { .. } => keys::part(self.payload_id()),
        }
    }

    pub fn wrapper(&self) -> Option<&str> {
        self.payload()?.wrapper.as_deref()
    }

    /// Whether its payload is a part's, which we wrote.
    pub fn is_excerpt(&self) -> bool {
        matches!(self.document.form, PayloadForm::Excerpt { .. })
    }

    /// Whether it is a part that the rules have passed within its original.
    pub fn has_passed_rules(&self) -> bool {
        self.document.form == PayloadForm::Excerpt { has_passed_rules: true }
    }

    /// A branch shares its original's record.
    pub fn record_key(&self) -> Option<String> {
        let key_of = match self.document.record {
            RecordForm::Plain => keys::plain_record,
            RecordForm::Gzipped => keys::record,
            RecordForm::Skipped => return None,
        };
        Some(key_of(self.resolved()?, self.parent().unwrap_or(self.id)))
    }

    pub fn lacks_record(&self) -> bool {
        self.document.record == RecordForm::Skipped
    }

    /// Zero, unless its record takes more memory than its payload suggests.
    pub fn record_size(&self) -> usize {
        self.document.record_size
    }

    /// The first hundred.
    pub fn datasources(&self) -> &[DatasourceId] {
        &self.document.datasources.first
    }

    /// Listed or not. `None` where that was not stored.
    pub fn datasource_count(&self) -> Option<usize> {
        self.document.datasources.count
    }

    pub fn erased(&self) -> Option<Erased> {
        self.document.erased
    }

    pub fn fields(&self) -> &BTreeMap<String, Option<String>> {
        &self.document.fields
    }
}
