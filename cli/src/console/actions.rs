//! The buttons of one message. They do what `gridpost retry` and `gridpost cancel` do.

use std::rc::Rc;
use std::time::Duration;

use anyhow::{Result, bail};
use gridpost_domain::MessageId;
use gridpost_ledger::Message;
use gridpost_ledger::commands::{Cancellation, Mended};
use gridpost_operator::Operator;
use tokio::time::Instant;

use super::form::{FormFields, page_with};
use super::memory::Notice;
use super::page::Response;
use super::{Console, explained};
use crate::exit::Misuse;
use crate::remedy::{Mendable, Remedy};

const DOUBLE_CLICK: Duration = Duration::from_secs(3);

pub(super) fn remedy_named(action: &str, form: &FormFields) -> Result<Remedy> {
    let reason = form.get("reason").cloned();
    Ok(match action {
        "retry" => Remedy::Retry(None),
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
    pub(super) async fn act(self: &Rc<Self>, id: &str, action: &str, form: FormFields) -> Result<Response> {
        let id: MessageId = id.parse().map_err(|error| Misuse(format!("{error}")))?;
        let remedy = remedy_named(action, &form)?;
        let console = self.clone();
        let asked = (id, action.to_owned());
        let back = match form.get("back").map(String::as_str) {
            Some("queues") => page_with("queues", &form, &["namespace", "receiver", "skip"]),
            _ => format!("messages/{id}"),
        };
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
            console.actions.notice.set(Some(Notice { text, is_bad, message_id: Some(id), form }));
        });
        work.await?;
        self.go_to(&back)
    }

    async fn mend(self: &Rc<Self>, id: MessageId, remedy: &Remedy) -> Result<Mended> {
        if let Some(objection) = objection_to(remedy) {
            return Ok(Mended::Refused(objection.to_owned()));
        }
        let store = self.stack.store();
        let settings = self.stack.settings().await?;
        let name = self.stack.operator().await?;
        let mendable = store.get::<Message>(Message::key_of(id)).await?.as_ref().map(Mendable::from);
        let mended = remedy.apply(&Operator { store, config: &settings.config, name: &name }, id).await?;
        let console = self.clone();
        let remedy = remedy.clone();
        // A poll can take a minute, and no page should wait for it.
        tokio::task::spawn_local(async move { remedy.follow_up(&console.stack, mendable.as_slice()).await });
        Ok(mended)
    }
}
