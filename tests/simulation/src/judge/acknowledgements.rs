//! The sender hears once, from the right party, and the truth.

use std::collections::BTreeSet;

use super::{Journey, Judge};
use crate::story::{Deed, Source};
use crate::twin::{AckCall, Reaction};

impl<'a> Judge<'a> {
    pub(super) fn acknowledgements_of(&self, journey: &Journey<'_>) -> Vec<&'a AckCall> {
        self.state.acknowledgements.iter().filter(|ack| ack.message_id == journey.id).collect()
    }

    pub(super) fn acknowledgements(&mut self, journey: &Journey<'_>) {
        let sent = self.acknowledgements_of(journey);
        let verdict =
            journey.cancellation().map_or(Some(journey.document.is_valid()), |reject| reject.then_some(false));
        let (Source::Hub { mailbox }, false, Some(is_accepted)) =
            (&journey.document.source, journey.is_replay, verdict)
        else {
            return self.demand(sent.is_empty(), "it was acknowledged for nothing", journey);
        };
        let is_given_up = journey.did(|act| act.deed == Deed::GaveUpAcknowledgement);
        self.demand(
            is_given_up || sent.iter().any(|ack| ack.call.landed_at.is_some()),
            "its sender never heard",
            journey,
        );
        let documents: BTreeSet<&String> =
            sent.iter().filter(|ack| !self.state.story.is_forgotten(ack.call.at)).map(|ack| &ack.document).collect();
        self.demand(documents.len() <= 1, "it has two different acknowledgements", journey);
        for ack in &sent {
            let is_from_poller = ack.mailbox == *mailbox && ack.document.contains(&format!("<SenderID>{mailbox}<"));
            self.demand(is_from_poller, "the wrong party answered", journey);
            let is_true = ack.document.contains("<code>000<") == is_accepted;
            self.demand(is_true, "its acknowledgement has the wrong verdict", journey);
        }
        for (earlier, later) in sent.iter().zip(sent.iter().skip(1)) {
            let is_taken = matches!(earlier.call.reply, Reaction::Accept | Reaction::AcceptSlowly);
            let is_needed = (!is_taken || self.is_in_doubt(&earlier.call)) && earlier.call.ends_at() <= later.call.at;
            self.demand(is_needed, "it was acknowledged again for no reason", journey);
        }
    }
}
