//! A seeded storm of documents to a hub, and of its verdicts. `a` and `b` send over one connection, which `a` polls.

use std::collections::BTreeSet;
use std::rc::Rc;
use std::time::Duration;

use fastrand::Rng;
use gridpost_config::{
    AnswerPaths, Auth, Channel, Config, DatahubSettings, HubTarget, Protocol, ProtocolName, Route, Schedule, SecretRef,
};
use gridpost_domain::{AnswerTerms, Code, ElementName, HubVerdict, InboundToOutbound, MessageId, Pair, Qos, State};
use gridpost_ledger::{Happened, Message};
use gridpost_operator::Filter;

use crate::calm::{listed, settle_audit};
use crate::storm::{at_some_moment, pick, raise_faults};
use crate::story::Sent;
use crate::twin::World;
use crate::twin::exchange::{Form, Habit, NAME, Naming, field, id_of, verdict};
use crate::{Report, note, twin};

pub const EANS: [(&str, &str); 3] = [("a", "8700000000011"), ("b", "8700000000028"), ("c", "8700000000035")];
pub const WITHIN: Duration = Duration::from_secs(120);

#[derive(Debug, Clone, Copy)]
pub struct Setting {
    pub protocol: ProtocolName,
    pub accepts_silence: bool,
}

pub fn pair() -> Pair {
    Pair { receiver: "one".parse().unwrap(), interface: "hub".parse().unwrap() }
}

impl Setting {
    /// Adds the types `Offer` and `Verdict`, and leaves the exchange as the only hub.
    pub fn apply_to(self, config: &mut Config) {
        let mut connection = config.connections.values().next().unwrap().clone();
        connection.url = format!("https://{NAME}").parse().unwrap();
        connection.max_lists_per_minute = 1000;
        connection.protocol = match self.protocol {
            ProtocolName::ListGet => Protocol::ListGet(connection.protocol.soap().unwrap().clone()),
            ProtocolName::MmcHub => Protocol::MmcHub(connection.protocol.soap().unwrap().clone()),
            ProtocolName::Datahub => {
                let auth = Auth::Bearer { token: SecretRef::External("token".into()) };
                Protocol::Datahub(DatahubSettings { categories: vec!["all".into()], auth })
            }
        };
        let terms = AnswerTerms { within: WITHIN, accepts_silence: self.accepts_silence };
        let id = NAME.parse().unwrap();
        let url = connection.url.clone();
        let action = String::new();
        let target =
            HubTarget { connection: id, url, action, content_type: None, receiver_id: None, answer: Some(terms) };
        let message_types = ["Verdict", "Ordered"].map(|name| name.parse().unwrap()).to_vec();
        config.schedules =
            vec![Schedule { connection: target.connection.clone(), message_types, ..config.schedules[0].clone() }];
        config.connections = [(target.connection.clone(), connection)].into();
        let interfaces = &mut config.receivers.get_mut("one").unwrap().interfaces;
        let interface = gridpost_config::Interface { channel: Channel::Hub(target), ..interfaces["x"].clone() };
        interfaces.insert(pair().interface, interface);

        let types = &mut config.config_sets.get_mut("notes").unwrap().message_types;
        for root in ["Offer", "Verdict"] {
            let mut settings = types["Ordered"].clone();
            let version = &mut settings.versions[0];
            version.root = ElementName::from_braces(root);
            version.datasource = None;
            version.acknowledgement = None;
            if root == "Verdict" {
                let reference = Some("//reference".into());
                let reasons = Some("//Reason".into());
                version.answers =
                    Some(AnswerPaths { when: None, reference, accepted_when: "//code = 'A01'".into(), reasons });
                settings.qos = Qos::ExactlyOnce;
            }
            types.insert(root.parse().unwrap(), settings);
        }
        for (name, ean) in EANS {
            let namespace = config.namespaces.get_mut(name).unwrap();
            namespace.source_ean = Some(ean.parse().unwrap());
            namespace.routes.push(Route { message_type: "Offer".parse().unwrap(), pair: pair(), when: None });
        }
    }
}

/// Its `value` tells it from all others, and the hub refuses one that begins with `bad`.
pub fn offer(name: &str, value: &str) -> String {
    format!(
        "<Offer><mRID>{name}</mRID><Source></Source><queue>p</queue><value>{value}</value><Series><mRID>of {value}</mRID></Series></Offer>"
    )
}

pub fn simulate(seed: u64) -> Report {
    twin::run(seed, async |world| {
        let random = &mut Rng::with_seed(!seed);
        let setting = Setting {
            protocol: pick(random, &[ProtocolName::MmcHub, ProtocolName::Datahub]),
            accepts_silence: random.bool(),
        };
        storm(world, random, setting).await;
        let mut broken = Vec::from_iter(calm(world).await.err());
        let state = world.state();
        broken.extend(broken_promises(&state, setting).into_iter().map(|promise| format!("{promise} ({setting:?})")));
        Report { deliveries: state.exchange.sendings.len(), ..Report::of(&state, broken) }
    })
}

async fn storm(world: &Rc<World>, random: &mut Rng, setting: Setting) {
    let mode = pick(random, &[InboundToOutbound::Always, InboundToOutbound::Never]);
    world
        .configure(|config| {
            setting.apply_to(config);
            config.tuning.inbound_to_outbound = mode;
        })
        .await;
    raise_faults(world, random);
    let mut people = Vec::new();
    for namespace in ["a", "b"] {
        let world = world.clone();
        people.push(at_some_moment(random, async move |random| send_offers(&world, random, namespace).await));
    }
    for _ in 0..3 {
        for _ in 0..random.u8(2..8) {
            let world = world.clone();
            people.push(at_some_moment(random, async move |random| meddle(&world, random, setting).await));
        }
        world.run_minutes(1).await;
    }
    world.state().end_faults();
    for person in people {
        person.await.unwrap();
    }
}

/// Both namespaces give their documents the same names.
async fn send_offers(world: &Rc<World>, random: &mut Rng, namespace: &'static str) {
    for number in 0..random.u8(1..4) {
        let value = format!("{} {namespace}{number}", pick(random, &["good", "good", "bad"]));
        let habit = Habit {
            naming: pick(random, &[Naming::OurId, Naming::HubsId, Naming::ReferenceAlone]),
            form: pick(random, &[Form::Plain, Form::Invalid, Form::AboutSeries, Form::Bundled]),
            delay: Duration::from_secs(pick(random, &[0, 0, 0, 30, 600])),
            copies: pick(random, &[0, 1, 1, 1, 2]),
        };
        world.state().exchange.habits.insert(value.clone(), habit);
        world.submit(namespace, offer(&format!("doc{number}"), &value)).await;
        // A poll that may come while the hub's reply is on its way.
        tokio::time::sleep(Duration::from_millis(random.u64(..3000))).await;
        world.poll(true).await;
    }
}

async fn meddle(world: &Rc<World>, random: &mut Rng, setting: Setting) {
    let now = world.now();
    let count = world.state().exchange.mailbox.len();
    let failed =
        Vec::from_iter(world.state().messages.values().filter(|it| it.state() == State::Failed).map(|it| it.id()));
    match (random.u8(..10), random.choice(failed)) {
        (0, _) => drop(world.state().exchange.post(verdict("nothing", EANS[0].1, "stray", "no"), now)),
        (1, _) => drop(world.state().exchange.post(verdict("doc0", EANS[2].1, "stray", "no"), now)),
        (2..5, _) if setting.protocol == ProtocolName::Datahub => {
            world.state().exchange.post(note("Ordered", &["a1"], "p", "x", &count.to_string()), now);
        }
        (5..7, Some(id)) => drop(world.retry(id).await),
        (7, _) => {
            world.freeze(Duration::from_secs(100));
            tokio::join!(world.sweep(), world.poll(false));
        }
        (8, _) => world.state().exchange.deaf_until = Some(now + 2 * WITHIN),
        _ => drop(world.poll(true).await),
    }
}

/// An operator retries what a peer refused, cancels the answers to nothing, and leaves the rest.
async fn calm(world: &Rc<World>) -> Result<(), String> {
    let mut busy = Vec::new();
    let mut quiet_rounds = 0;
    for _ in 0..80 {
        world.jump(Duration::from_secs(350)).await;
        world.run_minutes(1).await;
        world.jump(Duration::from_secs(10)).await;
        busy = listed(world, &Filter { only_open: true, ..Filter::default() }).await;
        let has_code = |message: &Message, code| message.problem().is_some_and(|it| it.code == code);
        busy.retain(|it| !has_code(it, Code::NoAnswer));
        quiet_rounds = if busy.is_empty() { quiet_rounds + 1 } else { 0 };
        // By then the slowest verdict has come.
        if quiet_rounds == 3 {
            settle_audit(world, false).await;
            return Ok(());
        }
        for message in busy.iter().filter(|it| it.state() == State::Failed) {
            if has_code(message, Code::UnmatchedAnswer) {
                world.cancel(message.id(), false).await;
            } else {
                world.retry(message.id()).await;
            }
        }
    }
    Err(format!(
        "the work never ended: {:?}",
        Vec::from_iter(busy.iter().map(|it| (it.id(), it.state(), it.problem())))
    ))
}

fn broken_promises(state: &twin::State, setting: Setting) -> Vec<String> {
    let mut broken = state.violations.clone();
    let exchange = &state.exchange;
    let documents = &state.story.documents;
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
        let subjects = Vec::from_iter(documents.iter().filter(is_about));
        let id = id_of(&waiting.hub_id);
        let shown = state.messages.get(&id_of(&waiting.hub_id));
        let has_record_in = |namespace| state.data.contains_key(&format!("records/namespace={namespace}/{id}.json"));
        let is_right = shown.is_some_and(|shown| match (subjects.first(), field(&waiting.text, "about")) {
            (Some(subject), _) => {
                subjects.iter().any(|it| shown.answer_to() == Some(it.id)) && has_record_in(subject.namespace)
            }
            (None, "stray") => shown.state() == State::Cancelled && !EANS.iter().any(|(name, _)| has_record_in(name)),
            (None, _) => true,
        });
        if !is_right || waiting.is_gone != (setting.protocol == ProtocolName::Datahub) {
            broken.push(format!("what the hub had went astray: {}", waiting.text));
        }
    }
    let notes = exchange.mailbox.iter().filter(|it| it.text.starts_with("<Ordered>")).map(|it| id_of(&it.hub_id));
    let mut landed =
        Vec::from_iter(state.deliveries.iter().filter(|it| it.landed_at.is_some()).map(|it| it.message_id));
    landed.dedup();
    if landed != notes.collect::<Vec<MessageId>>() || state.messages.values().any(|it| it.ack_state().is_some()) {
        broken.push("what was peeked is not delivered once and in order, or is acknowledged".to_owned());
    }
    broken.extend(crate::judge::left_behind(state));
    broken
}

/// What an operator is shown of it, against what the hub said.
fn wrong_standing(state: &twin::State, document: &Sent, setting: Setting) -> Option<String> {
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
