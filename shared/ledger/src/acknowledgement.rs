//! Where a message's acknowledgement stands.
//!
//! What must hold:
//! - A sender is told once. So nothing leads back to `NotOwed`, and only that state can become owed.
//! - An acknowledgement never waits for a delivery or delays one. So it has a [`Work`] and a lease of its own.
//! - A message does not expire while it owes one, because the acknowledgement is written from it.
//!
//! It starts inline, in its message's item, which saves two transactions. But an item has only one entry in the index.
//! So as soon as either has trouble and must be found by that, the acknowledgement moves to an item of its own.

use gridpost_domain::{AckState, ElementName, Problem};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::work::Work;

#[derive(Debug, Clone, PartialEq)]
pub enum Acknowledgement {
    /// Not yet, or never.
    NotOwed,
    /// Owed, and it has had no trouble.
    Inline(Box<InlineAck>),
    /// Owed, in an item of its own.
    Apart,
    /// Owed, in an item of its own, and left to an operator.
    Failed,
    Sent,
    /// By an operator.
    GivenUp,
}

#[derive(Debug, Clone, PartialEq)]
pub struct InlineAck {
    pub(crate) created_at: Timestamp,
    pub(crate) root: Option<ElementName>,
    pub(crate) receipt: Receipt,
    pub(crate) work: Work,
}

/// What a sender is told.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Receipt {
    /// `None` makes it positive.
    pub rejection: Option<Problem>,
    /// Set where only some parts are rejected, which this plan names.
    pub plan_key: Option<String>,
}

impl Acknowledgement {
    /// As users see it.
    pub fn state(&self) -> Option<AckState> {
        match self {
            Self::NotOwed => None,
            Self::Inline(_) | Self::Apart => Some(AckState::Pending),
            Self::Failed | Self::GivenUp => Some(AckState::Failed),
            Self::Sent => Some(AckState::Sent),
        }
    }

    pub fn is_owed(&self) -> bool {
        matches!(self, Self::Inline(_) | Self::Apart | Self::Failed)
    }

    pub fn has_own_item(&self) -> bool {
        matches!(self, Self::Apart | Self::Failed)
    }

    pub(crate) fn inline(&self) -> Option<&InlineAck> {
        match self {
            Self::Inline(inline) => Some(inline),
            _ => None,
        }
    }
}

impl Receipt {
    pub(crate) fn without_values(&self) -> Self {
        Self { rejection: self.rejection.as_ref().map(Problem::without_values), plan_key: self.plan_key.clone() }
    }

    pub(crate) fn negative(rejection: Problem) -> Self {
        Self { rejection: Some(rejection), plan_key: None }
    }

    pub fn for_parts(rejection: Option<&Problem>, plan_key: &str) -> Self {
        match rejection {
            Some(rejection) => Self { rejection: Some(rejection.clone()), plan_key: Some(plan_key.to_owned()) },
            None => Self::default(),
        }
    }
}
