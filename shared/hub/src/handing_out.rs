//! Shares many mailboxes out among further invocations, since one has a single thread and one function's memory.

use std::collections::BTreeSet;

use futures::future::join_all;
use gridpost_config::{Config, Connection};
use gridpost_runtime::Invocation;
use gridpost_runtime::ports::CallError;

use crate::mailbox_poll::PollRequest;
use crate::poll::poll;
use crate::report::{PollLine, PollReport};

const MAILBOXES_PER_INVOCATION: usize = 10;
/// A share whose helper has failed by then is polled here.
const TAKING_OVER_PERCENT: i32 = 25;

#[derive(Default)]
pub struct Polled {
    pub here: Vec<PollLine>,
    /// They publish their own metrics.
    pub by_helpers: Vec<PollLine>,
}

/// How many further invocations a scheduled poll asks for.
pub fn helpers_for(config: &Config) -> usize {
    all_mailboxes(config).len().saturating_sub(1) / MAILBOXES_PER_INVOCATION
}

fn all_mailboxes(config: &Config) -> BTreeSet<String> {
    config.connections.values().map(Connection::mailbox).collect()
}

/// `ask` has another invocation run [`poll`]. The mailbox's lease makes it harmless if both come to poll one.
pub async fn poll_with_helpers(
    invocation: &Invocation<'_>,
    request: &PollRequest,
    ask: impl AsyncFn(&PollRequest) -> Result<Vec<PollLine>, CallError>,
) -> Polled {
    let config = invocation.config();
    let mailboxes: BTreeSet<String> = match request.schedule {
        None => all_mailboxes(config),
        Some(_) => request.tasks(config).iter().map(|task| task.connection.mailbox()).collect(),
    };
    if request.mailboxes.is_some() || mailboxes.len() <= MAILBOXES_PER_INVOCATION {
        return Polled { here: poll(invocation, request).await, ..Polled::default() };
    }
    let serve = async |(number, share): (usize, &[String])| {
        let share = PollRequest { mailboxes: Some(share.to_vec()), ..request.clone() };
        let error = match if number == 0 { None } else { Some(ask(&share).await) } {
            None => return Polled { here: poll(invocation, &share).await, ..Polled::default() },
            Some(Ok(by_helpers)) => return Polled { by_helpers, ..Polled::default() },
            Some(Err(error)) => error.detail,
        };
        if invocation.is_within(TAKING_OVER_PERCENT) {
            tracing::warn!(error, "could not hand mailboxes out, and polls them itself");
            return Polled { here: poll(invocation, &share).await, ..Polled::default() };
        }
        let report = PollReport::default();
        for task in share.tasks(config) {
            report.error(task.connection_id(), task.namespace(), format!("its poll did not report back: {error}"));
        }
        Polled { here: report.0.take().into_values().collect(), ..Polled::default() }
    };
    let mailboxes = Vec::from_iter(mailboxes);
    let mut all = Polled::default();
    for Polled { here, by_helpers } in join_all(mailboxes.chunks(MAILBOXES_PER_INVOCATION).enumerate().map(serve)).await
    {
        all.here.extend(here);
        all.by_helpers.extend(by_helpers);
    }
    all
}
