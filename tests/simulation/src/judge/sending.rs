//! The hub has each document once and in order, and each shows the verdict on it.

use std::collections::BTreeSet;

use gridpost_config::ProtocolName;
use gridpost_domain::{HubVerdict, MessageId, State};
use gridpost_ledger::Happened;

use crate::features::ExchangeSetting;
use crate::sending::EANS;
use crate::story::Sent;
use crate::twin;
use crate::twin::exchange::{Form, Waiting, field, id_of};

pub(super) fn broken_promises(state: &twin::State, setting: ExchangeSetting) -> Vec<String> {
    let mut broken = Vec::new();
    let exchange = &state.exchange;
    let documents = Vec::from_iter(state.story.documents.iter().filter(|document| document.root() == "Offer"));
    for (namespace, ean) in EANS {
        let taken = exchange.sendings.iter().filter(|it| it.is_new && field(&it.request, "senderId") == ean);
        let sent = documents.iter().filter(|it| it.namespace == namespace).map(|it| field(&it.text, "value"));
        if !taken.map(|it| field(&it.request, "value")).eq(sent) {
            broken.push(format!("the hub has not each document once and in order: {namespace}"));
        }
    }
    let requests = BTreeSet::from_iter(exchange.sendings.iter().map(|it| &it.request));
    if requests.len() != documents.len()
        || !requests.iter().all(|it| state.data.values().any(|blob| blob.bytes == it.as_bytes()))
    {
        broken.push("the bytes sent differ between attempts, or are not kept".to_owned());
    }
    broken.extend(documents.iter().filter_map(|document| wrong_standing(state, document, setting)));
    for waiting in &exchange.mailbox {
        let is_about = |it: &&Sent| waiting.text.contains(&format!("<about>{}<", field(&it.text, "value")));
        let subjects = Vec::from_iter(documents.iter().copied().filter(is_about));
        let id = id_of(&waiting.hub_id);
        let shown = state.messages.get(&id_of(&waiting.hub_id));
        let has_record_in = |namespace| state.data.contains_key(&format!("records/namespace={namespace}/{id}.json.gz"));
        let is_right = shown.is_some_and(|shown| match (subjects.first(), field(&waiting.text, "about")) {
            (Some(subject), _) => {
                subjects.iter().any(|it| shown.answer_to() == Some(it.id))
                    && (has_record_in(subject.namespace) || !state.story.stores_records())
            }
            (None, "stray") => shown.state() == State::Cancelled && !EANS.iter().any(|(name, _)| has_record_in(name)),
            (None, _) => true,
        });
        if !is_right || waiting.is_gone != (setting.protocol == ProtocolName::Datahub) {
            broken.push(format!("what the hub had went astray: {}", waiting.text));
        }
    }
    let notes = exchange.mailbox.iter().filter(|it| it.text.starts_with("<Peeked>")).map(|it| id_of(&it.hub_id));
    let calls = state.deliveries.iter().filter(|call| call.landed_at.is_some() && call.message_type() == "Peeked");
    // What a restore has forgotten is sent again.
    let mut landed =
        Vec::from_iter(calls.filter(|call| !state.story.is_forgotten(call.at)).map(|call| call.message_id));
    landed.dedup();
    let is_acknowledged =
        |waiting: &Waiting| state.messages.get(&id_of(&waiting.hub_id)).is_some_and(|it| it.ack_state().is_some());
    if landed != notes.collect::<Vec<MessageId>>() || exchange.mailbox.iter().any(is_acknowledged) {
        broken.push("what was peeked is not delivered once and in order, or is acknowledged".to_owned());
    }

    broken
}

/// What an operator is shown of it, against what the hub said.
fn wrong_standing(state: &twin::State, document: &Sent, setting: ExchangeSetting) -> Option<String> {
    let value = field(&document.text, "value");
    let shown = &state.messages[&document.id];
    let expected = match state.exchange.habits[value].copies {
        0 if !setting.accepts_silence => (State::Failed, None),
        1.. if value.starts_with("bad") => (State::Refused, Some(HubVerdict::Refused)),
        _ => (State::Delivered, Some(HubVerdict::Accepted)),
    };
    // A verdict that took no time was there before the deadline.
    let was_prompt = state.exchange.habits[value].delay.is_zero() && state.exchange.habits[value].form != Form::Bundled;
    if expected.0 == State::Refused
        && was_prompt
        && shown.history().iter().any(|event| event.happened == Happened::AcceptedBySilence)
    {
        return Some(format!("silence counted while a refusal lay at the hub: {value}"));
    }
    let found = (shown.state(), shown.sent().and_then(|sent| sent.answer));
    (found != expected).then(|| format!("it does not show the hub's verdict: {value} {found:?}"))
}
