use gridpost_config::Config;
use gridpost_domain::{AckState, Code, MessageId, NamespaceId, Problem, ResolvedNamespace, State, shorten};

use crate::Result;
use crate::delivery::Breaker;
use crate::ledger::{AckJob, Happened, Message, Stage, Step, Store, Transaction};

pub struct Operator<'a> {
    pub store: &'a Store,
    pub config: &'a Config,
    /// Who they are, for the audit.
    pub name: &'a str,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Mended {
    Done(String),
    /// It was already so, perhaps by someone else's hand.
    Unchanged(String),
    Refused(String),
    NotFound,
}

#[derive(Debug, Clone, Default)]
pub struct Cancellation {
    /// Send a negative acknowledgement.
    pub reject: bool,
    pub reason: Option<String>,
}

/// Says where a message stands, and who put it there if an operator did.
fn standing(message: &Message) -> String {
    let by = message.history.iter().rev().take(3).find_map(|event| match &event.happened {
        Happened::Retried { operator, .. } => Some(format!(" (retried by {operator})")),
        Happened::Cancelled { operator, .. } => Some(format!(" (by {operator})")),
        _ => None,
    });
    format!("it is {}{}", message.state, by.unwrap_or_default())
}

impl Operator<'_> {
    /// Gives a failed or waiting message, and a failed or waiting acknowledgement, a new allowance from now.
    pub async fn retry(&self, id: MessageId, settle: Option<&NamespaceId>) -> Result<Mended> {
        self.store
            .transact(async |transaction| {
                let Some(mut message) = transaction.get::<Message>(Message::key_of(id)).await? else {
                    return Ok(Mended::NotFound);
                };
                if settle.is_some_and(|namespace| namespace != message.namespace())
                    && (message.is_routed() || message.state.is_final())
                {
                    return Ok(Mended::Refused(format!("its namespace is settled as {}", message.namespace())));
                }
                let (now, mut done) = (transaction.now, Vec::new());
                let retried = |step| Happened::Retried {
                    operator: self.name.to_owned(),
                    step,
                    settled_namespace_id: settle.cloned(),
                };
                let is_stuck = matches!(message.state, State::Failed | State::Waiting) && !message.job.is_running(now);
                let is_unsettled = !message.is_routed() && !message.state.is_final() && !message.job.is_running(now);
                let settlement = settle
                    .cloned()
                    .map(ResolvedNamespace)
                    .filter(|new| is_unsettled && message.settled.as_ref() != Some(new));
                if is_stuck || settlement.is_some() {
                    message.note(now, retried(message.step()));
                    message.settled = settlement.or(message.settled);
                    done.push(if is_stuck { "queued again" } else { "its namespace is settled" });
                }
                if is_stuck {
                    message.job.renew();
                    transaction.make_due(&mut message);
                    if let Some(pair) = &message.pair {
                        Breaker::allow_probe(transaction, &pair.receiver).await?;
                    }
                }
                let ack: Option<AckJob> = transaction.get(AckJob::key_of(id)).await?;
                if let Some(mut ack) = ack.filter(|ack| ack.problem.is_some() && !ack.job.is_running(now)) {
                    ack.problem = None;
                    ack.job.renew();
                    ack.job.schedule(now, now);
                    transaction.ring(ack.ringing());
                    transaction.put(&ack);
                    message.ack = Some(AckState::Pending);
                    message.note(now, retried(Step::Acknowledge));
                    done.push("acknowledgement queued again");
                }
                if done.is_empty() {
                    return Ok(Mended::Unchanged(format!("nothing to retry: {}", standing(&message))));
                }
                transaction.save(message);
                Ok(Mended::Done(done.join("; ")))
            })
            .await
    }

    pub async fn cancel(&self, id: MessageId, cancellation: &Cancellation) -> Result<Mended> {
        self.store
            .transact(async |transaction| {
                let Some(mut message) = transaction.get::<Message>(Message::key_of(id)).await? else {
                    return Ok(Mended::NotFound);
                };
                if message.state == State::Cancelled {
                    return Ok(Mended::Unchanged(standing(&message)));
                }
                if let Some(reason) = objection_to_cancelling(&message, cancellation, transaction) {
                    return Ok(Mended::Refused(reason));
                }
                let reason = cancellation.reason.as_deref().map(|reason| shorten(reason, 500));
                message.note(
                    transaction.now,
                    Happened::Cancelled {
                        operator: self.name.to_owned(),
                        step: message.step(),
                        reason: reason.clone(),
                    },
                );
                if cancellation.reject {
                    // Our own problem's words may name namespaces and routes, which are not the sender's business.
                    let is_unknown =
                        message.problem.as_ref().is_some_and(|problem| problem.code == Code::UnknownDatasource);
                    let code = if is_unknown { Code::UnknownDatasource } else { Code::Cancelled };
                    let rejection = Problem::new(
                        code,
                        reason.as_deref().unwrap_or("the receiving party does not accept this message"),
                    );
                    transaction.owe_acknowledgement(&mut message, self.config, None, Some(&rejection));
                }
                let is_answered = cancellation.reject && message.owes_ack;
                let problem = message.problem.clone();
                transaction.finish(&mut message, State::Cancelled, problem).await?;
                transaction.save(message);
                Ok(Mended::Done(
                    if is_answered { "cancelled; a negative acknowledgement follows" } else { "cancelled" }.to_owned(),
                ))
            })
            .await
    }

    /// Gives up an acknowledgement that has failed, so that it stops raising the alarm and its message can expire.
    pub async fn cancel_acknowledgement(&self, id: MessageId, reason: Option<&str>) -> Result<Mended> {
        self.store
            .transact(async |transaction| {
                let Some(mut message) = transaction.get::<Message>(Message::key_of(id)).await? else {
                    return Ok(Mended::NotFound);
                };
                match transaction.get::<AckJob>(AckJob::key_of(id)).await? {
                    None => return Ok(Mended::Unchanged("it owes no acknowledgement".to_owned())),
                    Some(ack) if ack.job.due.is_some() => {
                        return Ok(Mended::Refused("its acknowledgement is still being tried".to_owned()));
                    }
                    Some(_) => {}
                }
                let reason = reason.map(|reason| shorten(reason, 500));
                message.note(
                    transaction.now,
                    Happened::Cancelled { operator: self.name.to_owned(), step: Step::Acknowledge, reason },
                );
                transaction.settle_acknowledgement(&mut message, AckState::Failed);
                transaction.save(message);
                Ok(Mended::Done("its acknowledgement is given up".to_owned()))
            })
            .await
    }
}

fn objection_to_cancelling(
    message: &Message,
    cancellation: &Cancellation,
    transaction: &Transaction<'_>,
) -> Option<String> {
    Some(match message.stage {
        Stage::Done if message.state == State::Branched => "it is branched; cancel its branches instead".to_owned(),
        Stage::Done => format!("too late: {}", standing(message)),
        // Its call could otherwise land after its successor's.
        _ if message.job.is_running(transaction.now) => "an attempt is under way; try again in a minute".to_owned(),
        Stage::CarryOut(_) => "its branches are decided, so it can only be retried".to_owned(),
        Stage::Deliver(_) if cancellation.reject => {
            "it is routed and accepted, so it can no longer be rejected".to_owned()
        }
        _ => return None,
    })
}
