//! A message as the commands would leave it, or had it before, for those who only read it. None of these is ever saved.

use gridpost_domain::{Pair, PlannedDelivery};

use crate::findings::Placement;
use crate::lineage::Descent;
use crate::message::Message;
use crate::phase::{Outbound, Phase, Task, Via};
use crate::work::{Tally, Work};

impl Message {
    pub fn as_placed(mut self, placement: &Placement) -> Self {
        self.tenancy.resolved = placement.namespace().cloned();
        self.tenancy.is_shared = placement.is_shared();
        self
    }

    /// For an answer, so that a decision looks for its documents again.
    pub fn as_unmatched(mut self) -> Self {
        self.links.answer_to = None;
        self
    }

    /// `delivery` is the one that its routes give for that pair, if they give one.
    pub fn as_sent_to(mut self, pair: &Pair, delivery: Option<&PlannedDelivery>) -> Self {
        if let Some(delivery) = delivery {
            self.id = delivery.message_id;
            self.lineage.descent = delivery.parent_message_id.map_or(self.lineage.descent, Descent::BranchOf);
            self.document.qos = delivery.qos;
            self.document.queue_name = delivery.queue_name.clone();
        }
        let task = Task::Send(None, Outbound { pair: pair.clone(), via: Via::ReceiverQueue });
        self.phase = Phase::Active(task, Work::due(Tally::default(), self.received_at()));
        self
    }
}
