use anyhow::Result;
use futures::{StreamExt, TryStreamExt};
use gridpost_domain::{NamespaceId, ReceiverId, State};
use gridpost_ledger::Message;
use gridpost_ledger::commands::can_be_rejected;
use gridpost_operator::{QueueReport, stuck_queues};
use serde_json::json;

use super::Console;
use super::form::{FormFields, parsed};
use super::page::{Response, refreshing};
use crate::lines::MessageLine;
use crate::view::{queue_title, remedy_for};

const QUEUES_A_PAGE: usize = 50;
const SHOWN_SUCCESSORS: usize = 8;

impl Console {
    pub(super) async fn queues(&self, query: &FormFields) -> Result<Response> {
        let store = self.stack.store();
        let config = &self.stack.settings().await?.config;
        let namespace = parsed::<NamespaceId>(query, "namespace")?;
        let receiver = parsed::<ReceiverId>(query, "receiver")?;
        let mut reports = stuck_queues(store).await?;
        let unfiltered = reports.len();
        reports.retain(|it| {
            namespace.iter().all(|id| it.namespace_id == *id) && (receiver.is_none() || it.receiver == receiver)
        });
        let skipped = parsed::<usize>(query, "skip")?.filter(|skipped| *skipped < reports.len()).unwrap_or(0);
        let card = async |report: &QueueReport| {
            let head: Option<Message> = store.get(Message::key_of(report.blocked_by)).await?;
            anyhow::Ok(json!({
                "report": report,
                "title": queue_title(report),
                "remedy": report.code.and_then(|code| remedy_for(&report.message_type, code)),
                "may_reject": head.is_some_and(|head| can_be_rejected(config, &head)),
                "behind": report.behind(store, SHOWN_SUCCESSORS).await?.iter().map(MessageLine::of).collect::<Vec<_>>(),
            }))
        };
        let cards = futures::stream::iter(reports.iter().skip(skipped).take(QUEUES_A_PAGE)).map(card).buffered(8);
        let values = json!({
            "queues": cards.try_collect::<Vec<_>>().await?,
            "scope": { "namespace": namespace, "receiver": receiver },
            "count": reports.len(),
            "others": unfiltered - reports.len(),
            "skipped": skipped,
            "page_size": QUEUES_A_PAGE,
        });
        let response = self.show("queues.html", values)?;
        // Not while a head has failed, because somebody may be typing why it is cancelled.
        let is_moving = !reports.is_empty() && reports.iter().all(|report| report.state == State::Queued);
        Ok(if is_moving { refreshing(response, 5) } else { response })
    }
}
