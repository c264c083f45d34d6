//! Retrying and cancelling, for the commands and for the console's buttons.

use std::cmp::Reverse;

use anyhow::Result;
use gridpost_domain::{AckState, MessageId, State};
use gridpost_hub::PollRequest;
use gridpost_ledger::commands::{Cancellation, Mended};
use gridpost_ledger::{Choice, Message, Step};
use gridpost_operator::{Filter, Kind, Operator, search};
use serde::Serialize;

use crate::stack::Stack;

#[derive(Clone)]
pub enum Remedy {
    Retry(Option<Choice>),
    Cancel(Cancellation),
    GiveUpAcknowledgement(Option<String>),
}

/// Enough of a message to mend it in its turn.
#[derive(Clone)]
pub struct Mendable {
    pub id: MessageId,
    is_holding: bool,
    sequence: Option<u64>,
    is_unfetched: bool,
}

impl From<&Message> for Mendable {
    fn from(message: &Message) -> Self {
        Self {
            id: message.id(),
            is_holding: message.state() == State::Holding,
            sequence: message.place().map(|place| place.sequence),
            is_unfetched: message.step() == Step::Fetch && is_stuck(message),
        }
    }
}

#[derive(Default, Clone, Serialize)]
pub struct Total {
    pub done: usize,
    pub unchanged: usize,
    pub refused: usize,
}

impl Total {
    /// Returns the outcome's name, and its detail.
    pub fn add(&mut self, mended: Mended) -> (&'static str, String) {
        let (count, outcome, detail) = match mended {
            Mended::Done(detail) => (&mut self.done, "done", detail),
            Mended::Unchanged(detail) => (&mut self.unchanged, "unchanged", detail),
            Mended::Refused(detail) => (&mut self.refused, "refused", detail),
            Mended::NotFound => (&mut self.refused, "refused", "it has left the ledger".to_owned()),
        };
        *count += 1;
        (outcome, detail)
    }
}

fn is_stuck(message: &Message) -> bool {
    matches!(message.state(), State::Failed | State::Waiting) || message.ack_state() == Some(AckState::Failed)
}

impl Remedy {
    /// The matches that it can do something for, oldest first.
    pub async fn mendables(&self, stack: &Stack, filter: Filter) -> Result<Vec<Mendable>> {
        let asks_for_any_owed = filter.kind == Some(Kind::OwesAck) || filter.ack == Some(AckState::Pending);
        let is_relevant = |message: &&Message| match self {
            Self::Retry(_) => is_stuck(message) || asks_for_any_owed,
            Self::Cancel(_) => !message.state().is_final() || message.is_unheard(),
            Self::GiveUpAcknowledgement(_) => asks_for_any_owed || message.ack_state() == Some(AckState::Failed),
        };
        let mut mendables = Vec::new();
        let keep = |page: Vec<Message>| mendables.extend(page.iter().filter(is_relevant).map(Mendable::from));
        search(&stack.services, &Filter { only_open: filter.kind != Some(Kind::Unheard), ..filter }, keep).await?;
        Ok(mendables)
    }

    /// A cancellation goes last first: cancelling a head would release a successor that is about to be cancelled too.
    pub fn put_in_order(&self, mendables: &mut [Mendable]) {
        if !matches!(self, Self::Retry(_)) {
            mendables.sort_by_key(|mendable| (!mendable.is_holding, Reverse(mendable.sequence)));
        }
    }

    pub async fn apply(&self, operator: &Operator<'_>, id: MessageId) -> Result<Mended> {
        Ok(match self {
            Self::Retry(choice) => operator.retry(id, choice.as_ref()).await,
            Self::Cancel(cancellation) => operator.cancel(id, cancellation).await,
            Self::GiveUpAcknowledgement(reason) => operator.cancel_acknowledgement(id, reason.as_deref()).await,
        }?)
    }

    /// No queue leads to `poll`. If this fails, the schedule's next poll does it.
    pub async fn follow_up(&self, stack: &Stack, mendables: &[Mendable]) -> Result<()> {
        if matches!(self, Self::Retry(_)) && mendables.iter().any(|mendable| mendable.is_unfetched) {
            crate::commands::poll::invoke(stack, &PollRequest { only_fetch: true, ..PollRequest::default() }).await?;
        }
        Ok(())
    }
}
