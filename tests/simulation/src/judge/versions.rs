//! Of each version one copy is delivered, each receiver ends on the newest, and each sender hears the truth.

use std::collections::{BTreeMap, BTreeSet};

use gridpost_domain::{MessageId, Qos};
use serde_json::Value;

use crate::between;
use crate::copies::VERSIONED;
use crate::story::{Deed, Sent, Source};
use crate::twin::exchange::field;
use crate::twin::{State, first_landings};

fn version_of(document: &Sent) -> u32 {
    field(&document.text, "value").parse().unwrap()
}

pub(super) fn broken_promises(state: &State) -> Vec<String> {
    let mut broken = Vec::new();
    let landed = first_landings(state, VERSIONED);
    let originals = landed.iter().filter(|call| !call.headers.contains_key("Gridpost-Replay-Of"));
    let delivered: BTreeSet<MessageId> = originals.map(|call| call.original()).collect();
    let mut by_key: BTreeMap<_, Vec<&Sent>> = BTreeMap::new();
    // An operator cancels only what the hub has lost.
    let is_cancelled =
        |id| state.story.acts.iter().any(|act| act.of == id && matches!(act.deed, Deed::Cancelled { .. }));
    for document in state.story.documents.iter().filter(|it| it.root() == VERSIONED && !is_cancelled(it.id)) {
        by_key.entry((field(&document.text, "datasource"), field(&document.text, "queue"))).or_default().push(document);
    }
    for (key, sent) in by_key {
        let mut accepted = Vec::from_iter(sent.iter().copied().filter(|it| delivered.contains(&it.id)));
        accepted.sort_by_key(|it| version_of(it));
        if accepted.windows(2).any(|pair| version_of(pair[0]) == version_of(pair[1])) {
            broken.push(format!("a version was delivered twice: {key:?}"));
        }
        if accepted.last().map(|it| version_of(it)) != sent.iter().map(|it| version_of(it)).max() {
            broken.push(format!("the newest version was not delivered: {key:?}"));
        }
        let at_x = landed.iter().filter(|call| call.pair.interface.as_str() == "x").map(|call| call.text());
        let last = at_x.rev().find(|body| (field(body, "datasource"), field(body, "queue")) == key);
        if last.map(|body| field(&body, "value").parse().unwrap()) != accepted.last().map(|it| version_of(it)) {
            broken.push(format!("a receiver did not end on the newest version: {key:?}"));
        }
        // An ordered one that came first is accepted even after its successor, which then names an earlier one.
        // After a restore, one that was accepted but not yet stored is decided again.
        let is_chain = state.story.features.versions == Some(Qos::ExactlyOnce)
            && state.story.stores_records()
            && state.story.forgotten.is_none();
        let predecessors = [None].into_iter().chain(accepted.iter().map(|it| Some(it.id)));
        if is_chain && !accepted.iter().map(|it| superseded_by(state, it.id)).eq(predecessors.take(accepted.len())) {
            broken.push(format!("the records do not supersede each other in order: {key:?}"));
        }
        for document in sent.iter().filter(|it| matches!(it.source, Source::Hub { .. })) {
            let answers = state
                .acknowledgements
                .iter()
                .filter(|ack| ack.message_id == document.id && !state.story.is_forgotten(ack.call.at));
            let codes = BTreeSet::from_iter(answers.map(|ack| between(&ack.document, "<code>", "<").unwrap()));
            let is_true = match Vec::from_iter(&codes)[..] {
                // After a restore, the one that it is a copy of may have been decided again, and found outdated.
                [&"000"] => accepted.iter().any(|it| {
                    it.text == document.text || state.story.forgotten.is_some() && version_of(it) > version_of(document)
                }),
                _ if delivered.contains(&document.id) => false,
                [&"704"] => accepted.iter().any(|it| version_of(it) > version_of(document)),
                [&"999"] => {
                    accepted.iter().any(|it| version_of(it) == version_of(document) && it.text != document.text)
                }
                _ => false,
            };
            broken.extend(
                (!is_true).then(|| format!("it has not one true acknowledgement: {} {codes:?}", document.serial)),
            );
        }
    }

    broken
}

fn superseded_by(state: &State, id: MessageId) -> Option<MessageId> {
    let (_, record) =
        state.data.iter().find(|(key, _)| key.starts_with("records/") && key.contains(&id.to_string()))?;
    serde_json::from_slice::<Value>(&record.bytes).unwrap()["supersedes"].as_str().map(|id| id.parse().unwrap())
}
