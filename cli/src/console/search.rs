use anyhow::Result;
use gridpost_domain::State;
use gridpost_pipeline::ledger::Message;
use gridpost_pipeline::operator::{Filter, Kind, Lookup, Page, Start, look_up, newest_originals};
use gridpost_pipeline::settings::Pointer;
use serde_json::{Value, json};
use strum::VariantNames;

use super::page::Response;
use super::{Console, Fields, parsed};
use crate::Misuse;
use crate::arguments::{Filters, parse_field, parse_time};
use crate::view::message_json;

const PAGE_MESSAGES: usize = 100;

enum Answer {
    Only(Box<Message>),
    /// With what it may lack.
    List(Page, Vec<String>),
}

impl Console {
    /// `key` is a searchable field's value.
    pub(super) fn filter_in(query: &Fields) -> Result<Filter> {
        let time = |name| query.get(name).map(|text| parse_time(text).map_err(Misuse)).transpose();
        let field = query.get("field").map(|text| parse_field(text).map_err(|it| Misuse(format!("field: {it}"))));
        let filters = Filters {
            unheard: false,
            namespace: parsed(query, "namespace")?,
            state: parsed(query, "state")?,
            code: parsed(query, "code")?,
            message_type: parsed(query, "type")?,
            receiver: parsed(query, "receiver")?,
            datasource: query.get("datasource").cloned(),
            fields: Vec::from_iter(field.transpose()?),
            queue: query.get("queue").cloned(),
            ack: parsed(query, "ack")?,
            since: time("since")?,
            until: time("until")?,
        };
        Ok(Filter { kind: parsed(query, "kind")?, key: query.get("key").cloned(), ..filters.into() })
    }

    pub(super) async fn search(&self, query: &Fields) -> Result<Response> {
        let mut query = query.clone();
        let (page, caveats, mistake) = match self.answer_to(&mut query).await {
            Ok(Answer::Only(message)) => return self.go_to(&format!("messages/{}", message.id)),
            Ok(Answer::List(page, caveats)) => (page, caveats, None),
            Err(error) if error.is::<Misuse>() => (Page::default(), Vec::new(), Some(error.to_string())),
            Err(error) => return Err(error),
        };
        query.retain(|name, _| name != "before" && name != "skip");
        let (pointer, settings) = (Pointer::read(self.stack.store()).await?, self.stack.settings().await?);
        let types = settings.config.config_sets.values().flat_map(|set| set.message_types.keys());
        let may_be_open = page.older.is_some()
            || page.skipped > 0
            || page.messages.iter().any(|it| !it.state.is_final() || it.owes_ack);
        let can_be_mended = may_be_open && !query.is_empty() && !query.contains_key("id");
        let is_over = query.get("state").and_then(|it| it.parse().ok()).is_some_and(State::is_final);
        let is_about_acks =
            query.get("ack").is_some_and(|it| it != "sent") || parsed(&query, "kind").ok() == Some(Some(Kind::OwesAck));
        let values = json!({
            "mistake": mistake,
            "caveats": caveats,
            "options": {
                "namespace": Vec::from_iter(pointer.namespaces_with_messages()),
                "type": std::collections::BTreeSet::from_iter(types),
                "kind": Kind::VARIANTS,
            },
            "messages": page.messages.iter().map(message_json).collect::<Value>(),
            "skipped": page.skipped,
            "total": page.total,
            "older": page.older.map(|cursor| cursor.to_string()),
            "newer": page.newer.map(|cursor| cursor.to_string()),
            "bulk": can_be_mended.then_some(if is_about_acks { "acknowledgements" } else { "messages" }).filter(|_| is_about_acks || !is_over),
            "query": query,
        });
        self.show("search.html", values)
    }

    /// An id that many messages have becomes the filter that finds them.
    async fn answer_to(&self, query: &mut Fields) -> Result<Answer> {
        let services = &self.stack.services;
        if let Some(text) = query.get("id").cloned() {
            let (mut found, filter) = match look_up(services, &*self.stack.settings().await?, &text).await? {
                Lookup::Named(messages) => (messages, None),
                Lookup::Matching(filter) => match newest_originals(services, &filter, 1).await? {
                    (originals, false) => (originals, None),
                    (_, true) => (Vec::new(), Some(*filter)),
                },
            };
            match filter {
                Some(Filter { datasource: Some(id), .. }) => *query = Fields::from([("datasource".into(), id)]),
                Some(_) => *query = Fields::from([("key".into(), text)]),
                None if found.len() == 1 => return Ok(Answer::Only(found.remove(0).into())),
                None => {
                    let caveats = self.stack.review(&Filter { key: Some(text), ..Filter::default() }).await?;
                    return Ok(Answer::List(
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
        Ok(Answer::List(Page::read(services, &filter, start, PAGE_MESSAGES).await?, caveats))
    }
}
