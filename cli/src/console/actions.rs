//! The buttons of one message. They do what `gridpost retry` and `gridpost cancel` do.

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Result, bail};
use gridpost_domain::MessageId;
use gridpost_pipeline::ledger::Message;
use gridpost_pipeline::operator::{Cancellation, Mended, Operator};
use serde::Serialize;
use tokio::sync::Mutex;
use tokio::time::Instant;

use super::page::Response;
use super::{Console, Fields, explained};
use crate::Misuse;
use crate::remedy::{Patient, Remedy};

const DOUBLE_CLICK: Duration = Duration::from_secs(3);

/// The outcome of an action.
#[derive(Clone, Serialize)]
pub(super) struct Notice {
    text: String,
    is_bad: bool,
    /// So that a form that was refused opens again as it was.
    message_id: MessageId,
    form: Fields,
}

/// What was asked, when it was done, and the detail.
type Deed = ((MessageId, String), Instant, String);

#[derive(Default)]
pub(super) struct Actions {
    /// For the next page. It is not in the address, so no link can fake one.
    notice: Cell<Option<Notice>>,
    /// Held during each action, so that the second click of two waits for the first.
    last_done: Mutex<Option<Deed>>,
}

impl Actions {
    pub fn take_notice(&self) -> Option<Notice> {
        self.notice.take()
    }
}

pub(super) fn remedy_named(action: &str, form: &Fields) -> Result<Remedy> {
    let reason = form.get("reason").cloned();
    Ok(match action {
        "retry" => Remedy::Retry { settle: None, force: false },
        "cancel" => Remedy::Cancel(Cancellation { reject: form.contains_key("reject"), reason }),
        "cancel-acknowledgement" => Remedy::GiveUpAcknowledgement(reason),
        _ => bail!(Misuse(format!("there is no action `{action}`"))),
    })
}

pub(super) fn objection_to(remedy: &Remedy) -> Option<&'static str> {
    let lacks_reason =
        matches!(remedy, Remedy::Cancel(Cancellation { reason: None, .. }) | Remedy::GiveUpAcknowledgement(None));
    lacks_reason.then_some("give a reason, for the audit")
}

impl Console {
    pub(super) async fn act(self: &Rc<Self>, id: &str, action: &str, form: Fields) -> Result<Response> {
        let id: MessageId = id.parse().map_err(|error| Misuse(format!("{error}")))?;
        let (remedy, console, asked) = (remedy_named(action, &form)?, self.clone(), (id, action.to_owned()));
        let is_from_queues = form.get("back").is_some_and(|page| page == "queues");
        // A task of its own, because a browser that goes on to another request drops this one wherever it is.
        let work = tokio::task::spawn_local(async move {
            let mut last_done = console.actions.last_done.lock().await;
            let repeated = last_done.clone().filter(|(deed, at, _)| *deed == asked && at.elapsed() < DOUBLE_CLICK);
            let (text, is_bad) = match (console.mend(id, &remedy).await, repeated) {
                (Ok(Mended::Done(detail)), _) | (Ok(Mended::Unchanged(_)), Some((.., detail))) => {
                    *last_done = Some((asked, Instant::now(), detail.clone()));
                    (format!("Done for {id}: {detail}."), false)
                }
                (Ok(Mended::Unchanged(detail)), None) => (format!("Nothing changed for {id}: {detail}."), false),
                (Ok(Mended::Refused(detail)), _) => (format!("Refused for {id}: {detail}."), true),
                (Ok(Mended::NotFound), _) => (format!("{id} has left the ledger."), true),
                (Err(error), _) => (format!("That did not work. {}", explained(&error)), true),
            };
            console.actions.notice.set(Some(Notice { text, is_bad, message_id: id, form }));
        });
        work.await?;
        self.go_to(&if is_from_queues { "queues".to_owned() } else { format!("messages/{id}") })
    }

    async fn mend(self: &Rc<Self>, id: MessageId, remedy: &Remedy) -> Result<Mended> {
        if let Some(objection) = objection_to(remedy) {
            return Ok(Mended::Refused(objection.to_owned()));
        }
        let (store, settings, name) = (self.stack.store(), self.stack.settings().await?, self.stack.operator().await?);
        let patient = store.get::<Message>(Message::key_of(id)).await?.as_ref().map(Patient::from);
        let mended = remedy.apply(&Operator { store, config: &settings.config, name: &name }, id).await?;
        let (console, remedy) = (self.clone(), remedy.clone());
        // A poll can take a minute, and no page should wait for it.
        tokio::task::spawn_local(async move { remedy.follow_up(&console.stack, patient.as_slice()).await });
        Ok(mended)
    }
}
