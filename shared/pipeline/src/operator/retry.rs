//! `retry`, with or without a namespace.

use gridpost_domain::{AckState, MessageId, NamespaceId, ResolvedNamespace, State};

use super::mend::{UNDER_WAY, standing};
use super::{Mended, Operator};
use crate::Result;
use crate::breaker::{Breaker, Peer};
use crate::datasources::Datasources;
use crate::decide::Owners;
use crate::ledger::{AckJob, Happened, Message, Step, Transaction};
use crate::settings::Pointer;

#[derive(Clone, Copy)]
struct Choice<'a> {
    namespace: &'a NamespaceId,
    is_forced: bool,
}

impl Operator<'_> {
    /// Gives a failed or waiting message, and a failed or waiting acknowledgement, a new allowance from now.
    pub async fn retry(&self, id: MessageId, settle: Option<&NamespaceId>) -> Result<Mended> {
        self.retry_with(id, settle.map(|namespace| Choice { namespace, is_forced: false })).await
    }

    /// As `retry`, even if that gives the namespace datasources of others.
    pub async fn retry_by_force(&self, id: MessageId, namespace: &NamespaceId) -> Result<Mended> {
        self.retry_with(id, Some(Choice { namespace, is_forced: true })).await
    }

    async fn retry_with(&self, id: MessageId, choice: Option<Choice<'_>>) -> Result<Mended> {
        // The operator has just mended something, and no worker with an older configuration may take the message.
        let version = Pointer::read(self.store).await?.version;
        let retried = |step| Happened::Retried {
            operator: self.name.to_owned(),
            step,
            settled_namespace_id: choice.map(|choice| choice.namespace.clone()),
        };
        let retry = async |transaction: &mut Transaction<'_>| {
            let Some(mut message) = transaction.get::<Message>(Message::key_of(id)).await? else {
                return Ok(Mended::NotFound);
            };
            let (now, mut done) = (transaction.now, Vec::new());
            if let Some(choice) = choice
                && let Some(reason) = self.objection_to(choice, &message, version, now).await?
            {
                return Ok(Mended::Refused(reason));
            }
            let is_settled = choice.is_some_and(|choice| settle(&mut message, choice, now));
            let is_stuck = matches!(message.state, State::Failed | State::Waiting) && !message.job.is_running(now);
            if is_stuck || is_settled {
                message.note(now, retried(message.step()));
                message.config_version = version;
                done.push(if is_stuck { "queued again" } else { "its namespace is settled" });
            }
            if is_stuck {
                message.job.renew();
                transaction.make_due(&mut message);
                if let Some(pair) = message.pair.clone() {
                    Breaker::allow_probe(transaction, &Peer::Interface(pair)).await?;
                }
            }
            if retry_acknowledgement(transaction, id, version).await? {
                message.ack = Some(AckState::Pending);
                message.note(now, retried(Step::Acknowledge));
                done.push("acknowledgement queued again");
            }
            if done.is_empty() {
                return Ok(Mended::Unchanged(format!("nothing to retry: {}", standing(&message))));
            }
            transaction.save(message);
            Ok(Mended::Done(done.join("; ")))
        };
        self.store.transact(retry).await
    }

    /// `process` asks again with all the datasources, which may not even have been read yet.
    async fn objection_to(
        &self,
        choice: Choice<'_>,
        message: &Message,
        version: u64,
        now: jiff::Timestamp,
    ) -> Result<Option<String>> {
        if !is_open_to_choice(message) {
            let is_another = choice.namespace != message.namespace();
            return Ok(is_another.then(|| format!("its namespace is settled as {}", message.namespace())));
        } else if message.job.is_running(now) {
            return Ok(Some(UNDER_WAY.to_owned()));
        } else if choice.is_forced || message.datasources.is_empty() {
            return Ok(None);
        }
        let (store, ids) = (self.store, &message.datasources);
        let owners =
            Owners::read(self.config, async |namespace| Datasources { store, namespace }.known(ids, version).await);
        let warning = |strangers| format!("{strangers}; add --force to give {} their data", choice.namespace);
        Ok(owners.await?.strangers_to(choice.namespace).map(warning))
    }
}

fn is_open_to_choice(message: &Message) -> bool {
    !message.is_routed() && !message.state.is_final()
}

/// Returns whether that changes anything.
fn settle(message: &mut Message, choice: Choice<'_>, now: jiff::Timestamp) -> bool {
    let new = (Some(ResolvedNamespace(choice.namespace.clone())), choice.is_forced);
    if !is_open_to_choice(message) || new == (message.settled.clone(), message.is_forced) {
        return false;
    }
    (message.settled, message.is_forced) = new;
    // A worker that has outlived its lease would still store a verdict that knows nothing of this.
    if message.job.lease.is_some() {
        message.job.schedule(now, now);
    }
    true
}

/// Returns whether there was one to retry.
async fn retry_acknowledgement(transaction: &mut Transaction<'_>, id: MessageId, config_version: u64) -> Result<bool> {
    let (ack, now) = (transaction.get::<AckJob>(AckJob::key_of(id)).await?, transaction.now);
    let Some(mut ack) = ack.filter(|ack| ack.problem.is_some() && !ack.job.is_running(now)) else { return Ok(false) };
    (ack.problem, ack.is_parked, ack.config_version) = (None, false, config_version);
    ack.job.renew();
    ack.job.schedule(now, now);
    transaction.ring(ack.ringing());
    transaction.put(&ack);
    if let Some(connection) = ack.connection {
        Breaker::allow_probe(transaction, &Peer::Hub(connection)).await?;
    }
    Ok(true)
}
