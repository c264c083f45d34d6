use gridpost_domain::{MessageId, NamespaceId};
use serde::{Deserialize, Serialize};

use crate::event::Event;
use crate::index::sortable;
use crate::item::{Entity, Key};

/// One namespace's side of a datasource's move. It is written with the move, and the audit is derived from it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Handover {
    /// The same for both sides.
    pub id: MessageId,
    pub namespace: NamespaceId,
    pub event: Event,
}

impl Handover {
    pub const PREFIX: &str = "handovers#";

    pub fn partition(namespace: &NamespaceId) -> String {
        format!("{}{namespace}", Self::PREFIX)
    }
}

impl Entity for Handover {
    fn key(&self) -> Key {
        Key { partition: Self::partition(&self.namespace), sort: format!("{}#{}", sortable(self.event.at), self.id) }
    }
}
