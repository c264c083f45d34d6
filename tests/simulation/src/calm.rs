//! The faults stop, and an operator follows the runbook. The judge asks afterwards why each failure came about.

use std::rc::Rc;
use std::time::Duration;

use gridpost_config::Config;
use gridpost_domain::{AckState, Code, Interval, NamespaceId, State};
use gridpost_ledger::commands::{Cancellation, Mended};
use gridpost_ledger::{Message, Step};
use gridpost_operator::{Filter, Kind, ReadingsQuery, search};
use gridpost_pipeline::audit;
use gridpost_pipeline::audit::MessageChange;

use crate::books::booking_of;
use crate::features::Afterwards;
use crate::fixture::{is_note, set_second_connection, set_second_receiver};
use crate::folders::DONE_SUFFIX;
use crate::meters::MOVING_POINTS;
use crate::story::{Deed, Era};
use crate::twin::{GetReply, World};
use crate::{add_second_version, meters};

/// With the owners as they stay, a retry changes none of these.
const HOPELESS: [Code; 5] = [
    Code::UnmatchedAnswer,
    Code::UnknownDatasource,
    Code::MixedDatasources,
    Code::ForeignDatasource,
    Code::SpansOwners,
];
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
    let features = world.state().story.features;
    world.state().end_faults();
    put_configuration_right(world).await;
    // Until no poll of the storm has a lease or a place in the hub's minute.
    world.jump(2 * PAUSE).await;
    // By then the exchange's slowest verdict has come.
    let (pause, quiet_rounds_needed) = if features.sending.is_some() { (3 * PAUSE, 3) } else { (PAUSE, 1) };
    let mut quiet_rounds = 0;
    let mut open = Vec::new();
    for _ in 0..ROUNDS {
        world.run_minutes(1).await;
        world.jump(pause).await;
        let has_reassigned = features.meters.is_some() && world.reassign().await;
        open = listed(world, &Filter { only_open: true, ..Filter::default() }).await;
        open.retain(|message| !has_code(message, Code::NoAnswer));
        quiet_rounds =
            if open.is_empty() && !has_reassigned && !has_files_to_remove(world) { quiet_rounds + 1 } else { 0 };
        if quiet_rounds == quiet_rounds_needed {
            // It tidies the list of what an operator has cancelled.
            world.poll(false).await;
            dismiss_rejections(world).await;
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

/// A marker may be left, by a poll that died between removing its file and it.
fn has_files_to_remove(world: &World) -> bool {
    let state = world.state();
    let mut names = state.folders.values().flat_map(|folder| folder.names());
    state.story.features.folder.is_some_and(|it| it.after != Afterwards::Keep)
        && names.any(|name| !name.ends_with(DONE_SUFFIX))
}

/// Those of files, whose sender cannot be told.
async fn dismiss_rejections(world: &World) {
    let cancellation = &Cancellation { reject: false, reason: Some("the partner knows".to_owned()) };
    for message in listed(world, &Filter { kind: Some(Kind::Unheard), ..Filter::default() }).await {
        if message.hub().is_some_and(|hub| hub.file.is_some()) {
            world.as_operator("ann", async |it| it.cancel(message.id(), cancellation).await).await;
        }
    }
}

/// Puts back what was removed or paused, and gives each point an owner for the hours in which it has none.
async fn put_configuration_right(world: &World) {
    let meters = world.state().story.features.meters;
    if meters.is_some() {
        let last = Era::of(&world.folder.borrow());
        for point in MOVING_POINTS {
            let owners = std::array::from_fn(|number| last.holder_at(point, meters::hour(number as i64)).or(Some("b")));
            meters::set_owners(&mut world.folder.borrow_mut(), point, owners);
        }
    }
    let change = |config: &mut Config| {
        set_second_receiver(config, true);
        set_second_connection(config, true);
        add_second_version(config);
        for receiver in config.receivers.values_mut() {
            receiver.enabled = true;
        }
        if let Some(setting) = meters {
            for namespace in meters::TENANTS {
                setting.add_routes(config, namespace);
            }
        }
    };
    world.configure(change).await;
}

fn has_code(message: &Message, code: Code) -> bool {
    message.problem().is_some_and(|problem| problem.code == code)
}

async fn mend(world: &World, message: &Message) {
    let id = message.id();
    let is_rejected_by_hand = |deed: &Deed| *deed == Deed::Cancelled { reject: true };
    let may_name_no_sender = world.state().story.acts.iter().any(|act| act.of == id && is_rejected_by_hand(&act.deed));
    if let Some(namespace) = forgotten_choice(world, message)
        && let Mended::Done(_) = world.retry_as(id, namespace.as_str()).await
    {
        return;
    }
    if message.ack_state() == Some(AckState::Failed) && may_name_no_sender {
        world.give_up_acknowledgement(id).await;
    } else if message.state() == State::Failed && is_beyond_help(world, message) {
        world.cancel(id, false).await;
    } else if message.state() == State::Failed || message.ack_state() == Some(AckState::Failed) {
        world.retry(id).await;
    }
}

/// The audit of an undecided message is held back, so a restore loses a `retry --as` of it.
fn forgotten_choice(world: &World, message: &Message) -> Option<NamespaceId> {
    let story = &world.state().story;
    let is_open = message.state() == State::Failed && !message.phase().is_routed() && message.choice().is_none();
    let mut acts = story.acts.iter().rev().filter(|act| act.of == message.id() && is_open && story.forgotten.is_some());
    acts.find_map(|act| if let Deed::Settled(namespace) = &act.deed { Some(namespace.clone()) } else { None })
}

/// For a note, by the story and the bucket, and not by what gridpost says of it.
fn is_beyond_help(world: &World, message: &Message) -> bool {
    let state = world.state();
    let story = &state.story;
    let id = message.payload_id();
    let document = story.documents.iter().find(|it| it.id == id);
    let is_stored = |text: &String| {
        state.data.iter().any(|(key, blob)| blob.bytes == text.as_bytes() && key.contains(&id.to_string()))
    };
    let usable = state.gets.iter().filter(|get| get.message_id == id && get.reply.is_usable());
    let is_gone = state.hub.iter().any(|entry| entry.message_id == id && entry.is_gone);
    // Without its envelope, a wrapper is no reply that gridpost knows.
    let is_archive = story.documents.iter().any(|it| it.archive == Some(id));
    let mut usable = usable.filter(|get| !is_archive || get.reply == GetReply::Proper);
    let is_lost =
        message.step() == Step::Fetch && is_gone && !usable.any(|get| get.received.as_ref().is_some_and(is_stored));
    let Some(document) = document.filter(|document| is_note(document.root())) else {
        let has_no_owner = message.pair().is_none() && HOPELESS.iter().any(|code| has_code(message, *code));
        // Its code may be from before the owners were put right.
        let is_retried = story.acts.iter().any(|act| act.of == message.id() && Some(act.at) > story.last_change());
        // A replay of what was cancelled in `fetch` has only the hub's odd reply.
        let is_no_document = message.replay().is_some() && has_code(message, Code::UnknownMessageType);
        return is_lost || is_no_document || has_no_owner && is_retried;
    };
    let era = story.eras.last().unwrap();
    if message.pair().is_some() {
        return !era.is_harmless_for(message.namespace().as_str(), document);
    }
    let settled = story.acts.iter().rev().find_map(|act| match &act.deed {
        Deed::Settled(namespace) if act.of == message.id() => Some(namespace),
        _ => None,
    });
    let has_owner = settled.map_or(era.owner_of(document).is_some(), |it| era.is_harmless_for(it.as_str(), document));
    is_lost || document.is_valid() && !(has_owner && story.is_routable(document))
}

/// What `gridpost readings` then says goes into the story.
pub(crate) async fn ask_for_readings(world: &World) {
    if world.state().story.features.meters.is_none() {
        return;
    }
    for tenant in meters::TENANTS {
        let span = Interval::between(meters::hour(0), meters::hour(meters::HOURS));
        let query = ReadingsQuery { namespace: &tenant.parse().unwrap(), span, datasource: None, message_type: None };
        let current = world.current_readings(&query).await;
        let bookings = current.iter().map(|reading| booking_of(&serde_json::json!(reading)));
        world.state().story.readings.insert(tenant, bookings.map(|booking| (booking.slot, booking.value)).collect());
    }
}
