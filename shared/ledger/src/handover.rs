use gridpost_domain::{MessageId, NamespaceId};
use serde::{Deserialize, Serialize};

use crate::event::Event;
use crate::item::{Entity, Key};
use crate::sort_key::sortable;

/// An event of a namespace, from which the audit is derived. Its side of a datasource's move is written with the move.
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
