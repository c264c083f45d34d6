//! Documents for the exchange, and what else turns up in its mailbox.

use std::rc::Rc;
use std::time::Duration;

use fastrand::Rng;
use gridpost_config::ProtocolName;
use gridpost_domain::State;
use gridpost_ledger::Message;

use crate::chance::pick;
use crate::features::ExchangeSetting;
use crate::note;
use crate::sending::{EANS, WITHIN, offer};
use crate::twin::World;
use crate::twin::exchange::{Form, Habit, Naming, verdict};

pub(super) const PEEKED: &str = "Peeked";

/// Both namespaces give their documents the same names.
pub(super) async fn send_offers(world: &Rc<World>, random: &mut Rng, namespace: &'static str) {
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

pub(super) async fn stir_exchange(world: &Rc<World>, random: &mut Rng, setting: ExchangeSetting) {
    let now = world.now();
    let count = world.state().exchange.mailbox.len();
    let is_failed = |message: &&Message| message.state() == State::Failed;
    let failed = Vec::from_iter(world.state().messages.values().filter(is_failed).map(Message::id));
    match (random.u8(..9), random.choice(failed)) {
        (0, _) => drop(world.state().exchange.post(verdict("nothing", EANS[0].1, "stray", "no"), now)),
        (1, _) => drop(world.state().exchange.post(verdict("doc0", EANS[2].1, "stray", "no"), now)),
        (2..5, _) if setting.protocol == ProtocolName::Datahub => {
            world.state().exchange.post(note(PEEKED, &["a1"], "p", "x", &count.to_string()), now);
        }
        (5..7, Some(id)) => drop(world.retry(id).await),
        (7, _) => world.state().exchange.deaf_until = Some(now + 2 * WITHIN),
        _ => drop(world.poll(true).await),
    }
}
