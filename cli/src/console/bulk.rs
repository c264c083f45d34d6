//! Work that is first counted and then confirmed: all that a search found, or a replay.
//!
//! What was counted is kept, so that a confirmation reaches those messages and no others.

use std::cell::RefCell;
use std::rc::Rc;

use anyhow::{Result, bail};
use gridpost_domain::counted;
use gridpost_ledger::commands::{Mended, Replayed};
use gridpost_operator::{Filter, Found, Operator};
use serde_json::json;

use super::actions::{objection_to, remedy_named};
use super::form::FormFields;
use super::memory::Batch;
use super::page::{Response, refreshing};
use super::{Console, explained};
use crate::exit::Misuse;
use crate::remedy::{Mendable, Remedy};

const KEPT_BATCHES: usize = 20;
const SHOWN_REFUSALS: usize = 50;
const REPLAY: &str = "replay";

impl Console {
    pub(super) async fn propose(&self, action: &str, query: &FormFields) -> Result<Response> {
        let remedy = remedy_named(action, &FormFields::new())?;
        let filter = Self::filter_in(query)?;
        if filter == Filter::default() {
            bail!(Misuse("Search first, for instance by state or namespace.".into()));
        }
        self.stack.review(&filter).await?;
        let mut mendables = remedy.mendables(&self.stack, filter).await?;
        remedy.put_in_order(&mut mendables);
        self.keep(action, mendables, query.clone(), None)
    }

    pub(super) async fn propose_replay(&self, id: &str) -> Result<Response> {
        let Found { message, branches, parts, .. } = Found::read(self.stack.store(), self.lookup(id).await?).await?;
        if let Some(original) = message.parent() {
            return self.go_to(&format!("messages/{original}/replay"));
        }
        let pairs = Vec::from_iter(branches.iter().chain([&message]).filter_map(|it| Some(it.pair()?.to_string())));
        let earlier = match (parts.len(), pairs.len()) {
            (0, 0) => "It went to no receiver before.".to_owned(),
            (0, count) => format!("It went to {} before: {}.", counted(count, "interface"), pairs.join(", ")),
            (count, _) => format!("It was split into {}, and each owner gets its part again.", counted(count, "part")),
        };
        self.keep(
            REPLAY,
            vec![Mendable::from(&message)],
            FormFields::from([("id".into(), message.id().to_string())]),
            Some(earlier),
        )
    }

    fn keep(
        &self,
        action: &str,
        mendables: Vec<Mendable>,
        query: FormFields,
        earlier: Option<String>,
    ) -> Result<Response> {
        let id = format!("{:016x}", self.stack.store().clock.random());
        let batch = Batch {
            id: id.clone(),
            action: action.to_owned(),
            mendables,
            query,
            earlier,
            progress: RefCell::default(),
        };
        let mut batches = self.batches.0.borrow_mut();
        let oldest_idle = batches.iter().rposition(|it| !it.is_running());
        if batches.len() >= KEPT_BATCHES
            && let Some(index) = oldest_idle
        {
            batches.remove(index);
        }
        batches.push_front(Rc::new(batch));
        self.go_to(&format!("batches/{id}"))
    }

    fn batch(&self, id: &str) -> Result<Rc<Batch>, Misuse> {
        let batch = self.batches.0.borrow().iter().find(|batch| batch.id == id).cloned();
        batch.ok_or_else(|| Misuse("This count is no longer kept. Search again.".into()))
    }

    pub(super) fn progress(&self, id: &str) -> Result<Response> {
        let batch = self.batch(id)?;
        let Batch { action, mendables, query, earlier, progress, .. } = &*batch;
        let values = json!({
            "id": id, "action": action, "count": mendables.len(), "query": query, "earlier": earlier,
            "progress": *progress.borrow(),
        });
        let response = self.show("batch.html", values)?;
        Ok(if batch.is_running() { refreshing(response, 1) } else { response })
    }

    /// A second confirmation changes nothing.
    pub(super) fn begin(self: &Rc<Self>, id: &str, form: &FormFields) -> Result<Response> {
        let batch = self.batch(id)?;
        let console = self.clone();
        let remedy = (batch.action != REPLAY).then(|| remedy_named(&batch.action, form)).transpose()?;
        if let Some(objection) = remedy.as_ref().and_then(objection_to) {
            bail!(Misuse(format!("Nothing was changed: {objection}.")));
        }
        if !std::mem::replace(&mut batch.progress.borrow_mut().has_begun, true) {
            tokio::task::spawn_local(async move {
                let outcome = console.carry_out(&batch, remedy.as_ref()).await;
                let mut progress = batch.progress.borrow_mut();
                progress.has_ended = true;
                progress.error = outcome.err().as_ref().map(explained);
            });
        }
        self.go_to(&format!("batches/{id}"))
    }

    /// With no remedy, it replays.
    async fn carry_out(&self, batch: &Batch, remedy: Option<&Remedy>) -> Result<()> {
        let settings = self.stack.settings().await?;
        let name = self.stack.operator().await?;
        let operator = Operator { store: self.stack.store(), config: &settings.config, name: &name };
        for mendable in &batch.mendables {
            let mended = match remedy {
                Some(remedy) => remedy.apply(&operator, mendable.id).await?,
                None => match operator.replay(mendable.id, None, &batch.id).await? {
                    Replayed::Refused(reason) => Mended::Refused(reason),
                    Replayed::As(id) => {
                        batch.progress.borrow_mut().replayed_as = Some(id);
                        Mended::Done(String::new())
                    }
                },
            };
            let progress = &mut *batch.progress.borrow_mut();
            if let ("refused", detail) = progress.total.add(mended)
                && progress.refusals.len() < SHOWN_REFUSALS
            {
                progress.refusals.push((mendable.id, detail));
            }
        }
        if let Some(remedy) = remedy {
            // If this fails, the next poll fetches them.
            let _ = remedy.follow_up(&self.stack, &batch.mendables).await;
        }
        Ok(())
    }
}
