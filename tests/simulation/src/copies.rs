//! A seeded storm of copies and versions, sent at the same moments from the hub and by applications.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::time::Duration;

use fastrand::Rng;
use gridpost_config::IdentityPaths;
use gridpost_domain::{InboundToOutbound, MessageId};
use serde_json::Value;

use crate::calm::calm;
use crate::storm::{at_some_moment, pick, raise_faults};
use crate::story::{Sent, Source};
use crate::twin::{State, World};
use crate::{Report, between, note, twin};

/// A note's `queue` is its key, and its `value` its version.
pub async fn know_notes_by_queue(world: &World) {
    let identity = IdentityPaths { key: vec!["/*/queue".to_owned()], version: Some("/*/value".to_owned()) };
    world
        .configure(|config| {
            let types = config.config_sets.values_mut().flat_map(|set| set.message_types.values_mut());
            types.flat_map(|it| &mut it.versions).for_each(|it| it.identity = Some(identity.clone()));
        })
        .await;
}

/// The story then finds no place for a serial number, which would make each copy different.
pub fn unnumbered(document: String) -> String {
    document.replace("</Source>", "</Source >")
}

pub fn simulate(seed: u64) -> Report {
    twin::run(seed, async |world| {
        storm(world, &mut Rng::with_seed(!seed)).await;
        let mut broken = Vec::from_iter(calm(world).await.err());
        let state = world.state();
        broken.extend(broken_promises(&state));
        Report::of(&state, broken)
    })
}

async fn storm(world: &Rc<World>, random: &mut Rng) {
    know_notes_by_queue(world).await;
    let mode = pick(random, &[InboundToOutbound::Always, InboundToOutbound::Never]);
    world.configure(|config| config.tuning.inbound_to_outbound = mode).await;
    raise_faults(world, random);
    world.state().get_removes = false;
    let mut people = Vec::new();
    for _ in 0..2 {
        for _ in 0..random.u8(1..4) {
            let root = pick(random, &["Plain", "Plain", "Ordered"]);
            let key = pick(random, &["p", "p", "q"]);
            let point = pick(random, &["a1", "a1", "a1", "b1"]);
            let world = world.clone();
            people.push(at_some_moment(random, async move |random| {
                let mut submissions = Vec::new();
                for _ in 0..random.u8(1..4) {
                    let to = pick(random, &["x", "x", "x", "xy"]);
                    let version = pick(random, &["9", "9", "10", "11"]);
                    let document = unnumbered(note(root, &[point], key, to, version));
                    match random.u8(..3) {
                        0 => submissions.push(tokio::task::spawn_local(submit(world.clone(), &point[..1], document))),
                        _ => drop(world.post("a", root, document)),
                    }
                }
                for submission in submissions {
                    submission.await.unwrap();
                }
            }));
        }
        if random.u8(..4) == 0 {
            let world = world.clone();
            people.push(at_some_moment(random, async move |_| world.freeze(Duration::from_secs(100))));
        }
        world.run_minutes(1).await;
    }
    world.state().end_faults();
    for person in people {
        person.await.unwrap();
    }
}

async fn submit(world: Rc<World>, namespace: &'static str, document: String) {
    world.submit(namespace, document).await;
}

fn field<'a>(document: &'a Sent, name: &str) -> &'a str {
    between(&document.text, &format!("<{name}>"), "<").unwrap()
}

fn version_of(document: &Sent) -> u32 {
    field(document, "value").parse().unwrap()
}

fn broken_promises(state: &State) -> Vec<String> {
    let mut broken = state.violations.clone();
    let landed = state.deliveries.iter().filter(|call| call.landed_at.is_some());
    let delivered: BTreeSet<MessageId> = landed
        .map(|call| call.headers.get("Gridpost-Parent-Id").map_or(call.message_id, |id| id.parse().unwrap()))
        .collect();
    let mut by_key: BTreeMap<_, Vec<&Sent>> = BTreeMap::new();
    for document in &state.story.documents {
        by_key
            .entry((document.root(), field(document, "datasource"), field(document, "queue")))
            .or_default()
            .push(document);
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
        let predecessors = [None].into_iter().chain(accepted.iter().map(|it| Some(it.id)));
        if !accepted.iter().map(|it| superseded_by(state, it.id)).eq(predecessors.take(accepted.len())) {
            broken.push(format!("the records do not supersede each other in order: {key:?}"));
        }
        for document in sent.iter().filter(|it| matches!(it.source, Source::Hub { .. })) {
            let answers = state.acknowledgements.iter().filter(|ack| ack.message_id == document.id);
            let codes = BTreeSet::from_iter(answers.map(|ack| between(&ack.document, "<code>", "<").unwrap()));
            let is_true = match Vec::from_iter(&codes)[..] {
                [&"000"] => accepted.iter().any(|it| it.text == document.text),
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
    broken.extend(crate::judge::left_behind(state));
    broken
}

fn superseded_by(state: &State, id: MessageId) -> Option<MessageId> {
    let (_, record) =
        state.data.iter().find(|(key, _)| key.starts_with("records/") && key.contains(&id.to_string()))?;
    serde_json::from_slice::<Value>(&record.bytes).unwrap()["supersedes"].as_str().map(|id| id.parse().unwrap())
}
