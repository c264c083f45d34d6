use anyhow::Result;
use futures::{StreamExt, TryStreamExt};
use gridpost_domain::{NamespaceId, ReceiverId};
use gridpost_pipeline::ledger::Message;
use gridpost_pipeline::operator::{QueueReport, can_be_rejected, stuck_queues};
use serde_json::{Value, json};

use super::page::Response;
use super::{Console, Fields, parsed};
use crate::view::{message_json, queue_title, remedy_for};

const QUEUES_A_PAGE: usize = 50;
const SHOWN_SUCCESSORS: usize = 8;

impl Console {
    pub(super) async fn queues(&self, query: &Fields) -> Result<Response> {
        let (store, config) = (self.stack.store(), &self.stack.settings().await?.config);
        let (namespace, receiver) =
            (parsed::<NamespaceId>(query, "namespace")?, parsed::<ReceiverId>(query, "receiver")?);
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
                "remedy": report.code.and_then(remedy_for),
                "may_reject": head.is_some_and(|head| can_be_rejected(config, &head)),
                "behind": report.behind(store, SHOWN_SUCCESSORS).await?.iter().map(message_json).collect::<Value>(),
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
        self.show("queues.html", values)
    }
}
