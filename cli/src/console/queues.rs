use anyhow::Result;
use futures::{StreamExt, TryStreamExt};
use gridpost_pipeline::operator::{QueueReport, stuck_queues};
use serde_json::{Value, json};

use super::Console;
use super::page::Response;
use crate::view::{message_json, queue_title};

const SHOWN_QUEUES: usize = 100;
const SHOWN_SUCCESSORS: usize = 8;

impl Console {
    pub(super) async fn queues(&self) -> Result<Response> {
        let reports = stuck_queues(self.stack.store()).await?;
        let card = async |report: &QueueReport| {
            let behind: Value =
                report.behind(self.stack.store(), SHOWN_SUCCESSORS).await?.iter().map(message_json).collect();
            anyhow::Ok(json!({ "report": report, "title": queue_title(report), "behind": behind }))
        };
        let cards = futures::stream::iter(reports.iter().take(SHOWN_QUEUES)).map(card).buffered(8);
        self.show("queues.html", json!({ "queues": cards.try_collect::<Vec<_>>().await?, "count": reports.len() }))
    }
}
