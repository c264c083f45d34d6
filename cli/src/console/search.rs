use std::fmt::Display;
use std::str::FromStr;
use std::time::Duration;

use anyhow::Result;
use gridpost_pipeline::ledger::{Message, Summary};
use gridpost_pipeline::operator::{Filter, find, matching, summaries};
use gridpost_pipeline::settings::Pointer;
use serde_json::{Value, json};

use super::page::{self, Response};
use super::{Console, Fields};
use crate::Misuse;
use crate::arguments::{Filters, parse_time};
use crate::view::message_json;

const PAGE_MESSAGES: usize = 100;
/// The index is read this many hours back, and further only while the page is not full.
const REACHES: [u64; 4] = [1, 12, 72, 480];

fn parsed<T: FromStr<Err: Display>>(query: &Fields, name: &str) -> Result<Option<T>, Misuse> {
    query.get(name).map(|text| text.parse().map_err(|error| Misuse(format!("{name}: {error}")))).transpose()
}

fn filter_in(query: &Fields) -> Result<Filter, Misuse> {
    let time = |name| query.get(name).map(|text| parse_time(text).map_err(Misuse)).transpose();
    Ok(Filter::from(Filters {
        namespace: parsed(query, "namespace")?,
        state: parsed(query, "state")?,
        code: parsed(query, "code")?,
        message_type: parsed(query, "type")?,
        receiver: parsed(query, "receiver")?,
        datasource: query.get("datasource").cloned(),
        ack: parsed(query, "ack")?,
        since: time("since")?,
        until: time("until")?,
    }))
}

impl Console {
    pub(super) async fn search(&self, query: &Fields) -> Result<Response> {
        let found = match query.get("id") {
            Some(id) => Ok((find(self.stack.store(), id).await?, None)),
            None => self.newest(query).await,
        };
        let ((messages, older), mistake) = match found {
            Ok((messages, _)) if messages.len() == 1 && query.contains_key("id") => {
                return page::redirect(&format!("{}/messages/{}", self.guard.base(), messages[0].id));
            }
            Ok(found) => (found, None),
            Err(error) if error.is::<Misuse>() => (Default::default(), Some(error.to_string())),
            Err(error) => return Err(error),
        };
        let values = json!({
            "query": query,
            "mistake": mistake,
            "namespaces": Pointer::read(self.stack.store()).await?.namespaces_ever,
            "messages": messages.iter().map(message_json).collect::<Value>(),
            "older": older,
        });
        self.show("search.html", values)
    }

    /// One page, newest first, and how many candidates the next page must skip.
    async fn newest(&self, query: &Fields) -> Result<(Vec<Message>, Option<usize>)> {
        let (filter, skipped) = (filter_in(query)?, parsed::<u32>(query, "skip")?.unwrap_or(0) as usize);
        let end = skipped + PAGE_MESSAGES;
        let candidates = self.candidates(&filter, end + 1).await?;
        let page: Vec<Summary> = candidates.iter().rev().take(end).skip(skipped).cloned().collect();
        Ok((matching(&self.stack.services, &filter, &page).await?, (candidates.len() > end).then_some(end)))
    }

    async fn candidates(&self, filter: &Filter, enough: usize) -> Result<Vec<Summary>> {
        let store = self.stack.store();
        for hours in REACHES {
            let since = filter.until.unwrap_or(store.now()).checked_sub(Duration::from_secs(3600 * hours)).ok();
            let found = summaries(store, &Filter { since: since.max(filter.since), ..filter.clone() }).await?;
            if found.len() >= enough || since <= filter.since {
                return Ok(found);
            }
        }
        Ok(summaries(store, filter).await?)
    }
}
