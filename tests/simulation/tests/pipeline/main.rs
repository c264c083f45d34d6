//! The real pipeline over the in-memory twins.

#![expect(clippy::unwrap_used, reason = "a test's helpers may panic")]

mod answers;
mod archives;
mod attention;
mod calls;
mod collecting;
mod crossings;
mod delivery;
mod erasing;
mod fetching;
mod folders;
mod formats;
mod identity;
mod isolation;
mod last_check;
mod lists;
mod mailboxes;
mod migration;
mod missing;
mod operators;
mod outages;
mod peeking;
mod polling;
mod readings;
mod reassigning;
mod recovering;
mod refusals;
mod routing;
mod savings;
mod searching;
mod simulation;
mod splitting;
mod tenants;
mod terms;

use std::rc::Rc;
use std::time::Duration;

use gridpost_domain::{Code, MessageId, RetryPolicy, State};
use gridpost_operator::health::Health;
use gridpost_simulation::note;
use gridpost_simulation::twin::{Reaction, World};
use jiff::Timestamp;

const HOUR: Duration = Duration::from_secs(3600);

/// A valid message with a datasource of namespace `a`.
fn post(world: &World, root: &str, queue: &str, to: &str) -> MessageId {
    world.post("a", root, note(root, &["a1"], queue, to, "1"))
}

fn standing(world: &World, id: MessageId) -> (State, Option<Code>) {
    let message = world.message(id);
    (message.state(), message.problem().map(|problem| problem.code))
}

/// Its state and code as `gridpost messages` prints them.
fn shown(world: &World, id: MessageId) -> String {
    let (state, code) = standing(world, id);
    code.map_or(state.to_string(), |code| format!("{state} {code}"))
}

fn detail(world: &World, id: MessageId) -> String {
    world.message(id).problem().unwrap().detail.clone()
}

async fn sleep(seconds: u64) {
    tokio::time::sleep(Duration::from_secs(seconds)).await;
}

/// With nothing running.
async fn jump_to(world: &World, time: &str) {
    let time: Timestamp = time.parse().unwrap();
    world.jump(time.duration_since(world.now()).unsigned_abs()).await;
}

async fn health(world: &World) -> Health {
    let config = world.folder.borrow().config.clone();
    Health::read(&world.services.store, &config, usize::MAX).await.unwrap()
}

fn calls(world: &World) -> Vec<MessageId> {
    world.state().deliveries.iter().map(|call| call.message_id).collect()
}

fn arrivals(world: &World) -> Vec<MessageId> {
    world.state().deliveries.iter().filter(|call| call.landed_at.is_some()).map(|call| call.message_id).collect()
}

fn reason_codes(world: &World, id: MessageId) -> Vec<String> {
    let state = world.state();
    let own = state.acknowledgements.iter().filter(|ack| ack.message_id == id);
    own.map(|ack| gridpost_simulation::between(&ack.document, "<code>", "<").unwrap().to_owned()).collect()
}

/// The receiver gives this reply to the first `times` calls for one message.
fn reply_to(world: &World, id: MessageId, reply: Reaction, mut times: u32) {
    world.state().receiver = Box::new(move |call, _| {
        let is_spoiled = call.message_id == id && times > 0;
        times -= u32::from(is_spoiled);
        if is_spoiled { reply } else { Reaction::Accept }
    });
}

async fn allow_attempts(world: &Rc<World>, max_attempts: u32) {
    let retry = RetryPolicy { max_attempts, first_delay: Duration::from_secs(1), max_delay: Duration::from_secs(4) };
    world.configure(|config| config.receivers.values_mut().for_each(|receiver| receiver.retry = retry)).await;
}

/// One poll and whatever its rings set off, with no sweep to help.
async fn poll_and_wait(world: &Rc<World>, seconds: u64) {
    world.poll(true).await;
    tokio::time::sleep(Duration::from_secs(seconds)).await;
}
