//! The faults stop, and an operator follows the runbook. The judge asks afterwards why each failure came about.

use std::rc::Rc;
use std::time::Duration;

use gridpost_domain::{AckState, State};
use gridpost_ledger::Message;
use gridpost_operator::{Filter, search};
use gridpost_pipeline::audit::{self, MessageChange};

use crate::add_second_version;
use crate::meddling::{set_second_connection, set_second_receiver};
use crate::story::Deed;
use crate::twin::World;

const ROUNDS: u32 = 80;
const PAUSE: Duration = Duration::from_secs(120);

pub async fn listed(world: &World, filter: &Filter) -> Vec<Message> {
    let mut messages = Vec::new();
    search(&world.services, filter, |page| messages.extend(page)).await.unwrap();
    messages
}

pub(crate) async fn settle_audit(world: &World, loses_stream: bool) {
    world.jump(Duration::from_secs(10)).await;
    let mut changes = std::mem::take(&mut world.state().stream);
    if loses_stream {
        changes = listed(world, &Filter::default())
            .await
            .into_iter()
            .map(|after| MessageChange { before: None, after })
            .collect();
    }
    audit::write(&world.services.store, world.services.audit.as_ref(), &changes).await.unwrap();
}

pub async fn calm(world: &Rc<World>) -> Result<(), String> {
    world.state().end_faults();
    world
        .configure(|config| {
            set_second_receiver(config, true);
            set_second_connection(config, true);
            add_second_version(config);
            config.receivers.values_mut().for_each(|receiver| receiver.enabled = true);
        })
        .await;
    // Until no poll of the storm has a lease or a place in the hub's minute.
    world.jump(2 * PAUSE).await;
    let mut open = Vec::new();
    for _ in 0..ROUNDS {
        world.run_minutes(1).await;
        world.jump(PAUSE).await;
        open = listed(world, &Filter { only_open: true, ..Filter::default() }).await;
        if open.is_empty() {
            // It tidies the list of what an operator has cancelled.
            world.poll(false).await;
            settle_audit(world, false).await;
            return Ok(());
        }
        for message in &open {
            mend(world, message).await;
        }
    }
    let standing = open.iter().map(|it| (it.id(), it.state(), it.phase(), it.ack_state()));
    Err(format!("the work never ended: {:?}", standing.take(5).collect::<Vec<_>>()))
}

async fn mend(world: &World, message: &Message) {
    let id = message.id();
    let is_rejected_by_hand = |deed: &Deed| *deed == Deed::Cancelled { reject: true };
    let may_name_no_sender = world.state().story.acts.iter().any(|act| act.of == id && is_rejected_by_hand(&act.deed));
    if message.ack_state() == Some(AckState::Failed) && may_name_no_sender {
        world.give_up_acknowledgement(id).await;
    } else if message.state() == State::Failed && is_beyond_help(world, message) {
        world.cancel(id, false).await;
    } else if message.state() == State::Failed || message.ack_state() == Some(AckState::Failed) {
        world.retry(id).await;
    }
}

/// By the story and the bucket, and not by what gridpost says of the message.
fn is_beyond_help(world: &World, message: &Message) -> bool {
    let state = world.state();
    let story = &state.story;
    let id = message.payload_id();
    let document = story.documents.iter().find(|it| it.id == id).unwrap();
    let era = story.eras.last().unwrap();
    if message.pair().is_some() {
        return !era.is_harmless_for(message.namespace().as_str(), document);
    }
    let is_stored = |text: &String| state.data.values().any(|blob| blob.bytes == text.as_bytes());
    let mut usable = state.gets.iter().filter(|get| get.message_id == id && get.reply.is_usable());
    let is_gone = state.hub.iter().any(|entry| entry.message_id == id && entry.is_gone);
    let is_lost = is_gone && !usable.any(|get| get.received.as_ref().is_some_and(is_stored));

    let settled = story.acts.iter().rev().find_map(|act| match &act.deed {
        Deed::Settled(namespace) if act.of == message.id() => Some(namespace),
        _ => None,
    });
    let has_owner = settled.map_or(era.owner_of(document).is_some(), |it| era.is_harmless_for(it.as_str(), document));
    is_lost || document.is_valid() && !(has_owner && story.is_routable(document))
}
