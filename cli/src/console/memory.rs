//! What the console remembers between requests: the last action, and the batches of bulk actions.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::rc::Rc;

use gridpost_domain::MessageId;
use serde::Serialize;
use tokio::sync::Mutex;
use tokio::time::Instant;

use super::form::FormFields;
use crate::remedy::{Mendable, Total};

/// The outcome of an action.
#[derive(Clone, Serialize)]
pub(super) struct Notice {
    pub text: String,
    pub is_bad: bool,
    /// So that a form that was refused opens again as it was.
    pub message_id: Option<MessageId>,
    pub form: FormFields,
}

/// What was asked, when it was done, and the detail.
pub(super) type Deed = ((MessageId, String), Instant, String);

#[derive(Default)]
pub(super) struct Actions {
    /// For the next page. It is not in the address, so no link can fake one.
    pub notice: Cell<Option<Notice>>,
    /// Held during each action, so that the second click of two waits for the first.
    pub last_done: Mutex<Option<Deed>>,
}

impl Actions {
    pub fn take_notice(&self) -> Option<Notice> {
        self.notice.take()
    }

    /// For an action that is about no one message.
    pub fn tell(&self, text: String, is_bad: bool, form: FormFields) {
        self.notice.set(Some(Notice { text, is_bad, message_id: None, form }));
    }
}

#[derive(Default)]
pub(super) struct Batches(pub RefCell<VecDeque<Rc<Batch>>>);

pub(super) struct Batch {
    pub id: String,
    pub action: String,
    pub mendables: Vec<Mendable>,
    /// The search, to go back to.
    pub query: FormFields,
    /// For a replay: where the message went before, or into how many parts.
    pub earlier: Option<String>,
    pub progress: RefCell<BulkProgress>,
}

#[derive(Default, Serialize)]
pub(super) struct BulkProgress {
    pub has_begun: bool,
    pub has_ended: bool,
    pub total: Total,
    pub refusals: Vec<(MessageId, String)>,
    pub replayed_as: Option<MessageId>,
    pub error: Option<String>,
}

impl Batch {
    pub fn is_running(&self) -> bool {
        matches!(*self.progress.borrow(), BulkProgress { has_begun: true, has_ended: false, .. })
    }
}
