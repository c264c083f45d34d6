use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use anyhow::Result;
use gridpost_domain::{Calendar, DatasourceId, Interval, MessageId, State};
use gridpost_ledger::Message;
use gridpost_operator::{Filter, Kind, Lookup, Page, Start, look_up, measured_times, newest_originals};
use gridpost_runtime::Pointer;
use jiff::civil::Date;
use serde_json::json;
use strum::VariantNames;

use super::Console;
use super::form::{FormFields, parsed};
use super::page::Response;
use super::point::page_of_point;
use crate::arguments::{Filters, parse_field, parse_time};
use crate::exit::Misuse;
use crate::lines::MessageLine;

const PAGE_MESSAGES: usize = 100;

enum SearchResult {
    Only(Box<Message>),
    Point(DatasourceId),
    /// With what it may lack.
    List(Page, Vec<String>),
}

impl Console {
    /// `key` is a searchable field's value.
    pub(super) fn filter_in(query: &FormFields) -> Result<Filter> {
        let time = |name| query.get(name).map(|text| parse_time(text).map_err(Misuse)).transpose();
        let field = query.get("field").map(|text| parse_field(text).map_err(|it| Misuse(format!("field: {it}"))));
        let filters = Filters {
            unheard: false,
            namespace: parsed(query, "namespace")?,
            state: parsed(query, "state")?,
            code: parsed(query, "code")?,
            message_type: parsed(query, "type")?,
            receiver: parsed(query, "receiver")?,
            datasource: query.get("datasource").map(|id| id.as_str().into()),
            fields: Vec::from_iter(field.transpose()?),
            queue: query.get("queue").cloned(),
            ack: parsed(query, "ack")?,
            since: time("since")?,
            until: time("until")?,
        };
        Ok(Filter { kind: parsed(query, "kind")?, key: query.get("key").cloned(), ..filters.into() })
    }

    pub(super) async fn search(&self, query: &FormFields) -> Result<Response> {
        let mut query = query.clone();
        let (page, caveats, mistake) = match self.result_of(&mut query).await {
            Ok(SearchResult::Only(message)) => return self.go_to(&format!("messages/{}", message.id())),
            Ok(SearchResult::Point(id)) => return self.go_to(&page_of_point(&id)),
            Ok(SearchResult::List(page, caveats)) => (page, caveats, None),
            Err(error) if error.is::<Misuse>() => (Page::default(), Vec::new(), Some(error.to_string())),
            Err(error) => return Err(error),
        };
        query.retain(|name, _| name != "before" && name != "skip");
        let pointer = Pointer::read(self.stack.store()).await?;
        let settings = self.stack.settings().await?;
        let types = settings.config.config_sets.values().flat_map(|set| set.message_types.keys());
        let may_be_open = page.older.is_some()
            || page.skipped > 0
            || page.messages.iter().any(|it| !it.state().is_final() || it.owes_ack());
        let can_be_mended = may_be_open && !query.is_empty() && !query.contains_key("id");
        let is_over = query.get("state").and_then(|it| it.parse().ok()).is_some_and(State::is_final);
        let is_about_acks =
            query.get("ack").is_some_and(|it| it != "sent") || parsed(&query, "kind").ok() == Some(Some(Kind::OwesAck));
        let bulk = if can_be_mended && is_about_acks {
            Some("acknowledgements")
        } else if can_be_mended && !is_over {
            Some("messages")
        } else {
            None
        };
        let values = json!({
            "mistake": mistake,
            "caveats": caveats,
            "options": {
                "namespace": Vec::from_iter(pointer.namespaces_with_messages()),
                "type": BTreeSet::from_iter(types),
                "kind": Kind::VARIANTS,
            },
            "messages": page.messages.iter().map(MessageLine::of).collect::<Vec<_>>(),
            "measured": self.measured_days(&page.messages).await?,
            "skipped": page.skipped,
            "total": page.total,
            "older": page.older.map(|cursor| cursor.to_string()),
            "newer": page.newer.map(|cursor| cursor.to_string()),
            "bulk": bulk,
            "query": query,
        });
        self.show("search.html", values)
    }

    /// By each message's id, the first and the last day of its readings.
    async fn measured_days(&self, messages: &[Message]) -> Result<BTreeMap<MessageId, [Date; 2]>> {
        let calendar = Calendar::from(self.stack.settings().await?.config.time_zone());
        let days = |span: Interval| [span.start(), span.end() - Duration::from_millis(1)].map(|it| calendar.day_of(it));
        Ok(measured_times(self.stack.store(), messages).await?.into_iter().map(|(id, span)| (id, days(span))).collect())
    }

    /// An id that many messages have becomes the filter that finds them.
    async fn result_of(&self, query: &mut FormFields) -> Result<SearchResult> {
        let services = &self.stack.services;
        if let Some(text) = query.get("id").cloned() {
            let (mut found, filter) = match look_up(services, &*self.stack.settings().await?, &text).await? {
                Lookup::Named(messages) => (messages, None),
                Lookup::Matching(filter) if let Some(id) = filter.datasource.clone() => {
                    return Ok(SearchResult::Point(id));
                }
                Lookup::Matching(filter) => {
                    let newest = newest_originals(services, &filter, 1).await?;
                    if newest.has_more { (Vec::new(), Some(*filter)) } else { (newest.messages, None) }
                }
            };
            match filter {
                Some(_) => *query = FormFields::from([("key".into(), text)]),
                None if found.len() == 1 => return Ok(SearchResult::Only(found.remove(0).into())),
                None => {
                    let caveats = self.stack.review(&Filter { key: Some(text), ..Filter::default() }).await?;
                    return Ok(SearchResult::List(
                        Page { total: Some(found.len()), messages: found, ..Page::default() },
                        caveats,
                    ));
                }
            }
        }
        let filter = Self::filter_in(query)?;
        let caveats = self.stack.review(&filter).await?;
        let skipping = Start::Skipping(parsed::<u32>(query, "skip")?.unwrap_or(0) as usize);
        let start = parsed(query, "before")?.map_or(skipping, Start::OlderThan);
        Ok(SearchResult::List(Page::read(services, &filter, start, PAGE_MESSAGES).await?, caveats))
    }
}
