//! Silence is a yes only where a no would have been heard.

use std::collections::{BTreeMap, BTreeSet};

use gridpost_config::Config;
use gridpost_domain::{Code, ConnectionId, MessageTypeName};
use gridpost_ledger::commands::Hearing;
use gridpost_ledger::{Classification, Message, Result, Shelf, Summary};
use gridpost_runtime::Store;
use gridpost_runtime::ports::TimeRange;
use jiff::Timestamp;

use crate::listing::waiting_to_be_fetched;
use crate::mailbox::Mailbox;
use crate::task::ListTask;

/// It looks in the order in which a message moves, so that one that moves meanwhile is met further on.
pub async fn hearing_of(
    store: &Store,
    config: &Config,
    connections: BTreeSet<&ConnectionId>,
) -> Result<BTreeMap<ConnectionId, Hearing>> {
    let mut all = BTreeMap::new();
    for connection in connections {
        let polled_until = polled_until(store, config, connection).await?;
        let unread = waiting_to_be_fetched(store, connection).await?.iter().map(|it| it.received_at()).collect();
        all.insert(connection.clone(), Hearing { polled_until, unread });
    }
    if all.values().all(|hearing| hearing.polled_until.is_none()) {
        return Ok(all);
    }
    for message in undecided_answers(store, config).await? {
        if let Some(hearing) = message.hub().and_then(|hub| all.get_mut(&hub.connection)) {
            hearing.unread.push(message.received_at());
        }
    }
    Ok(all)
}

/// By the list that is furthest behind, among those that can bring an answer.
async fn polled_until(store: &Store, config: &Config, connection: &ConnectionId) -> Result<Option<Timestamp>> {
    let brings_answers = |task: &ListTask<'_>| {
        let is_answer = |name| task.config_set.message_types.get(name).is_some_and(|it| it.has_answers());
        task.connection_id() == connection && task.types.iter().any(is_answer)
    };
    let tasks = Vec::from_iter(ListTask::all(config).into_iter().filter(brings_answers));
    let Some(first) = tasks.first() else { return Ok(None) };
    let Some(mailbox) = store.get::<Mailbox>(Mailbox::key_of(&first.connection.mailbox())).await? else {
        return Ok(None);
    };
    Ok(tasks.iter().map(|task| mailbox.history(task).last_emptied).min().flatten())
}

/// Those of an answer's type, and those of which nobody can tell what they are.
async fn undecided_answers(store: &Store, config: &Config) -> Result<Vec<Message>> {
    let types = config.config_sets.values().flat_map(|set| &set.message_types);
    let answer_types: BTreeSet<&MessageTypeName> =
        types.filter(|(_, it)| it.has_answers()).map(|(name, _)| name).collect();
    let may_be_one = |summary: &Summary| {
        let is_unreadable = matches!(
            summary.code,
            Some(Code::FetchFailed | Code::BadSignature | Code::NotWellFormed | Code::UnknownMessageType)
        );
        is_unreadable
            || Classification::is_unknown(&summary.message_type)
            || [MessageTypeName::archive(), MessageTypeName::stand_in()].contains(&&summary.message_type)
            || answer_types.contains(&summary.message_type)
    };
    let mut keys = BTreeSet::new();
    for shelf in [Shelf::Held, Shelf::Due, Shelf::Failed, Shelf::Unheard] {
        let summaries = store.browse(&shelf, TimeRange::ALL, usize::MAX).await?;
        keys.extend(summaries.iter().filter(|it| may_be_one(it)).map(|it| Message::key_of(it.id)));
    }
    let messages = store.get_many::<Message>(&Vec::from_iter(keys)).await?.into_iter().flatten();
    Ok(messages.filter(|it| it.is_unheard() || !it.phase().is_routed() && !it.state().is_final()).collect())
}
