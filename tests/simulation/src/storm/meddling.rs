//! What an operator, an application or the platform may do at any moment.

use std::rc::Rc;
use std::time::Duration;

use fastrand::Rng;
use gridpost_domain::{MessageId, Pair, State};
use gridpost_ledger::Message;

use crate::fixture::{is_note, set_second_connection, set_second_receiver};
use crate::story::Source;
use crate::twin::World;
use crate::{add_second_version, meters};

/// Longer than any lease.
const FREEZE: Duration = Duration::from_secs(100);

fn any_message(world: &World, random: &mut Rng, is_wanted: fn(&Message) -> bool) -> Option<MessageId> {
    random.choice(world.state().messages.values().filter(|it| is_wanted(it)).map(|it| it.id()).collect::<Vec<_>>())
}

/// The judges of versions and of offers expect each of their documents to run its course.
fn is_fair_game(message: &Message) -> bool {
    let name = message.message_type().as_str();
    is_note(name) || name == meters::TYPE || message.is_archive() || message.collected_file().is_some()
}

pub(super) async fn meddle(world: &Rc<World>, random: &mut Rng) {
    let unfinished = any_message(world, random, |it| !it.state().is_final() && is_fair_game(it));
    match (random.u8(..24), unfinished) {
        (0..=2, Some(id)) => drop(world.retry(id).await),
        (3..=4, Some(id)) => drop(world.retry_as(id, random.choice(["a", "b", "c"]).unwrap()).await),
        (5..=6, Some(id)) => drop(world.cancel(id, random.bool()).await),
        (7, _) => world.configure(|config| config.receivers.get_mut("one").unwrap().enabled ^= true).await,
        (8, _) => world.configure(|config| config.namespaces.values_mut().for_each(|it| it.routes.reverse())).await,
        (9..=11, _) => move_point(world, random).await,
        (12, _) => world.configure(|config| set_second_receiver(config, !config.receivers.contains_key("two"))).await,
        (13, _) => {
            world.configure(|config| set_second_connection(config, !config.connections.contains_key("second"))).await
        }
        (14, _) => world.configure(add_second_version).await,
        (15, _) => world.state().rings.clear(),
        (16..=17, _) => replay_any(world, random).await,
        (18, _) => submit_any_again(world, random).await,
        (19..=20, _) => {
            world.freeze(FREEZE);
            tokio::join!(world.sweep(), world.poll(false));
        }
        (number, _) => drop(world.poll(number == 21).await),
    }
}

async fn move_point(world: &World, random: &mut Rng) {
    let owner = random.choice(["a", "a", "b", "c", "nobody"]).unwrap();
    for (namespace, points) in &mut world.folder.borrow_mut().datasources {
        points.remove("moving");
        points.extend((namespace.as_str() == owner).then(|| "moving".into()));
    }
    world.publish().await;
}

async fn replay_any(world: &World, random: &mut Rng) {
    let is_done = |it: &Message| {
        let is_original = it.parent().is_none() && it.replay().is_none();
        matches!(it.state(), State::Delivered | State::Branched) && is_original && is_note(it.message_type().as_str())
    };
    let to = random.bool().then(|| Pair { receiver: "one".parse().unwrap(), interface: "y".parse().unwrap() });
    if let Some(id) = any_message(world, random, is_done) {
        world.replay(id, to).await;
    }
}

async fn submit_any_again(world: &World, random: &mut Rng) {
    let documents = world.state().story.documents.clone();
    let answered = documents.iter().filter(|it| matches!(&it.source, Source::Submitter(got) if !got.is_empty()));
    if let Some(sent) = random.choice(answered.collect::<Vec<_>>()) {
        world.submit_again(sent).await;
    }
}
