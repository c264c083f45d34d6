//! The protocols `list-get` and `mmc-hub`: list a mailbox, record what is new, and get each message.

mod agenda;
mod fetch;
mod fetch_list;
mod fetcher;
mod get;
mod list;
mod replies;
mod still_listed;
mod turn;

use std::cell::Cell;
use std::time::Duration;

use futures::future::join_all;
use gridpost_ledger::{Result, until};
use tokio::sync::{Mutex, Notify};

use self::fetch::Pass;
pub(crate) use self::fetch_list::is_long_ago;
pub use self::fetch_list::{fetch_list_of, pages_of, still_to_fetch, tidy, waiting_to_be_fetched};
use self::fetcher::Fetcher;
pub use self::replies::UsableReply;
use crate::mailbox::{ListTurn, Mailbox};
use crate::mailbox_poll::MailboxPoll;
use crate::sessions::SoapConnection;

/// How long a namespace lets the one before it on its connection go first.
const HEAD_START: Duration = Duration::from_secs(3);

/// Lists in schedule order, and fetches at once and after each list, so that a silent one holds up nothing.
pub(crate) async fn collect(
    poll: &MailboxPoll<'_>,
    hub: SoapConnection<'_>,
    turns: &[ListTurn<'_>],
    mailbox: &Mailbox,
) -> Result<()> {
    let fetcher = Mutex::new(Fetcher::new(poll, hub));
    let lists_to_come = Cell::new(turns.len());
    let fetch = async || {
        let mut fetcher = fetcher.lock().await;
        fetcher.fetch_pending(if lists_to_come.get() == 0 { Pass::Last } else { Pass::Early }).await
    };
    let lists_done: Vec<Notify> = turns.iter().map(|_| Notify::new()).collect();
    let list_and_fetch = async |(index, ListTurn { task, not_before }): (usize, &ListTurn<'_>)| {
        tokio::time::sleep(until(poll.invocation.now(), *not_before)).await;
        if let Some(predecessor) = lists_done[..index].last() {
            let _ = tokio::time::timeout(HEAD_START, predecessor.notified()).await;
        }
        let listed = poll.list(hub, task, mailbox).await;
        lists_done[index].notify_one();
        lists_to_come.set(lists_to_come.get() - 1);
        fetch().await.and(listed)
    };
    let (left_over, outcomes) = futures::join!(fetch(), join_all(turns.iter().enumerate().map(list_and_fetch)));
    fetcher.into_inner().report_pending();
    outcomes.into_iter().chain([left_over]).collect()
}
