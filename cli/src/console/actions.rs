//! The buttons. They do what `gridpost retry` and `gridpost cancel` do.

use anyhow::{Result, bail};
use gridpost_domain::MessageId;
use gridpost_pipeline::operator::{Cancellation, Mended, Operator};

use super::page::{self, Response};
use super::{Console, Fields};
use crate::Misuse;

impl Console {
    pub(super) async fn act(&self, id: &str, action: &str, form: &Fields) -> Result<Response> {
        let id: MessageId = id.parse().map_err(|error| Misuse(format!("{error}")))?;
        let (settings, name) = (self.stack.settings().await?, self.stack.operator().await?);
        let operator = Operator { store: self.stack.store(), config: &settings.config, name: &name };
        let cancellation = Cancellation { reject: form.contains_key("reject"), reason: form.get("reason").cloned() };
        let mended = match action {
            "retry" => operator.retry(id, None).await?,
            "cancel" => operator.cancel(id, &cancellation).await?,
            "cancel-acknowledgement" => operator.cancel_acknowledgement(id, cancellation.reason.as_deref()).await?,
            _ => bail!(Misuse(format!("there is no action `{action}`"))),
        };
        self.notice.set(Some(match mended {
            Mended::Done(detail) => format!("Done for {id}: {detail}."),
            Mended::Unchanged(detail) => format!("Nothing changed for {id}: {detail}."),
            Mended::Refused(detail) => format!("Refused for {id}: {detail}."),
            Mended::NotFound => format!("{id} has left the ledger."),
        }));
        match form.get("back").map(String::as_str) {
            Some("queues") => page::redirect(&format!("{}/queues", self.guard.base())),
            _ => page::redirect(&format!("{}/messages/{id}", self.guard.base())),
        }
    }
}
