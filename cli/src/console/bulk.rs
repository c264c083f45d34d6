//! Work that is first counted and then confirmed: all that a search found, or a replay.
//!
//! What was counted is kept, so that a confirmation reaches those messages and no others.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::rc::Rc;

use anyhow::{Result, bail};
use gridpost_domain::MessageId;
use gridpost_pipeline::operator::{Filter, Found, Mended, Operator, Replayed};
use hyper::header::{HeaderValue, REFRESH};
use serde::Serialize;
use serde_json::json;

use super::actions::{objection_to, remedy_named};
use super::page::Response;
use super::{Console, Fields, explained};
use crate::Misuse;
use crate::remedy::{Patient, Remedy, Total};

const KEPT_BATCHES: usize = 20;
const SHOWN_REFUSALS: usize = 50;
const REPLAY: &str = "replay";

#[derive(Default)]
pub(super) struct Batches(RefCell<VecDeque<Rc<Batch>>>);

struct Batch {
    id: String,
    action: String,
    patients: Vec<Patient>,
    /// The search, to go back to.
    query: Fields,
    /// For a replay: where the message went before, or into how many parts.
    earlier: Option<String>,
    progress: RefCell<Progress>,
}

#[derive(Default, Serialize)]
struct Progress {
    has_begun: bool,
    has_ended: bool,
    total: Total,
    refusals: Vec<(MessageId, String)>,
    replayed_as: Option<MessageId>,
    error: Option<String>,
}

impl Console {
    pub(super) async fn propose(&self, action: &str, query: &Fields) -> Result<Response> {
        let (remedy, filter) = (remedy_named(action, &Fields::new())?, Self::filter_in(query)?);
        if filter == Filter::default() {
            bail!(Misuse("Search first, for instance by state or namespace.".into()));
        }
        self.stack.review(&filter).await?;
        let mut patients = remedy.patients(&self.stack, filter).await?;
        remedy.put_in_order(&mut patients);
        self.keep(action, patients, query.clone(), None)
    }

    pub(super) async fn propose_replay(&self, id: &str) -> Result<Response> {
        let Found { message, branches, parts, .. } = Found::read(self.stack.store(), self.lookup(id).await?).await?;
        if let Some(original) = message.parent {
            return self.go_to(&format!("messages/{original}/replay"));
        }
        let pairs =
            Vec::from_iter(branches.iter().chain([&message]).filter_map(|it| Some(it.pair.as_ref()?.to_string())));
        let earlier = match (parts.len(), pairs.len()) {
            (0, 0) => "It went to no receiver before.".to_owned(),
            (0, count) => format!("It went to {count} interface(s) before: {}.", pairs.join(", ")),
            (count, _) => format!("It was split into {count} part(s), and each owner gets its part again."),
        };
        self.keep(
            REPLAY,
            vec![Patient::from(&message)],
            Fields::from([("id".into(), message.id.to_string())]),
            Some(earlier),
        )
    }

    fn keep(&self, action: &str, patients: Vec<Patient>, query: Fields, earlier: Option<String>) -> Result<Response> {
        let id = format!("{:016x}", self.stack.store().clock.random());
        let batch =
            Batch { id: id.clone(), action: action.to_owned(), patients, query, earlier, progress: RefCell::default() };
        let mut batches = self.batches.0.borrow_mut();
        let oldest_idle = batches.iter().rposition(|it| !it.is_running());
        oldest_idle.filter(|_| batches.len() >= KEPT_BATCHES).and_then(|index| batches.remove(index));
        batches.push_front(Rc::new(batch));
        self.go_to(&format!("batches/{id}"))
    }

    fn batch(&self, id: &str) -> Result<Rc<Batch>, Misuse> {
        let batch = self.batches.0.borrow().iter().find(|batch| batch.id == id).cloned();
        batch.ok_or_else(|| Misuse("This count is no longer kept. Search again.".into()))
    }

    pub(super) fn progress(&self, id: &str) -> Result<Response> {
        let batch = self.batch(id)?;
        let Batch { action, patients, query, earlier, progress, .. } = &*batch;
        let values = json!({
            "id": id, "action": action, "count": patients.len(), "query": query, "earlier": earlier,
            "progress": *progress.borrow(),
        });
        let mut response = self.show("batch.html", values)?;
        if batch.is_running() {
            response.headers_mut().insert(REFRESH, HeaderValue::from_static("1"));
        }
        Ok(response)
    }

    /// A second confirmation changes nothing.
    pub(super) fn begin(self: &Rc<Self>, id: &str, form: &Fields) -> Result<Response> {
        let (batch, console) = (self.batch(id)?, self.clone());
        let remedy = (batch.action != REPLAY).then(|| remedy_named(&batch.action, form)).transpose()?;
        if let Some(objection) = remedy.as_ref().and_then(objection_to) {
            bail!(Misuse(format!("Nothing was changed: {objection}.")));
        }
        if !std::mem::replace(&mut batch.progress.borrow_mut().has_begun, true) {
            tokio::task::spawn_local(async move {
                let outcome = console.carry_out(&batch, remedy.as_ref()).await;
                let mut progress = batch.progress.borrow_mut();
                (progress.has_ended, progress.error) = (true, outcome.err().as_ref().map(explained));
            });
        }
        self.go_to(&format!("batches/{id}"))
    }

    /// With no remedy, it replays.
    async fn carry_out(&self, batch: &Batch, remedy: Option<&Remedy>) -> Result<()> {
        let (settings, name) = (self.stack.settings().await?, self.stack.operator().await?);
        let operator = Operator { store: self.stack.store(), config: &settings.config, name: &name };
        for patient in &batch.patients {
            let mended = match remedy {
                Some(remedy) => remedy.apply(&operator, patient.id).await?,
                None => match operator.replay(patient.id, None, &batch.id).await? {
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
                progress.refusals.push((patient.id, detail));
            }
        }
        if let Some(remedy) = remedy {
            // If this fails, the next poll fetches them.
            let _ = remedy.follow_up(&self.stack, &batch.patients).await;
        }
        Ok(())
    }
}

impl Batch {
    fn is_running(&self) -> bool {
        matches!(*self.progress.borrow(), Progress { has_begun: true, has_ended: false, .. })
    }
}
