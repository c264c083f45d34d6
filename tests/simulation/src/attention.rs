//! Judges the list of what needs attention, after the storm and after the calm.

use std::collections::BTreeMap;
use std::time::Duration;

use gridpost_domain::{Code, NamespaceId, State};
use gridpost_ledger::Message;
use gridpost_operator::{Attention, Concern, Holdup, Stuck};

use crate::twin::World;

const FIVE_MINUTES: Duration = Duration::from_secs(5 * 60);

pub async fn attention(world: &World) -> Attention {
    let config = world.folder.borrow().config.clone();
    Attention::read(&world.services.store, &config, usize::MAX).await.unwrap()
}

/// Nothing runs for five minutes, so whatever was unfinished before them is stuck.
pub(crate) async fn unlisted(world: &World) -> Vec<String> {
    let began = world.now();
    world.jump(FIVE_MINUTES).await;
    let before = world.state().messages.clone();
    let concerns = attention(world).await.concerns;
    // The functions go on while the list is read.
    let has_stayed = |message: &&Message| message.received_at() <= began && before.get(&message.id()) == Some(message);
    let mut stuck = BTreeMap::<(NamespaceId, bool), usize>::new();
    for message in world.state().messages.values().filter(has_stayed) {
        let counts = [(false, is_overdue(world, message)), (true, message.owes_ack())];
        for (is_acknowledgement, _) in counts.into_iter().filter(|(_, counts)| *counts) {
            *stuck.entry((message.namespace().clone(), is_acknowledgement)).or_default() += 1;
        }
    }
    let mut broken = Vec::new();
    for ((namespace, is_acknowledgement), count) in stuck {
        let groups = concerns.iter().filter_map(|it| if let Concern::Stuck(group) = it { Some(group) } else { None });
        let groups = groups.filter(|group| group.is_of_acknowledgements() == is_acknowledgement);
        let listed: usize = groups.filter_map(|group| group.namespaces.get(&namespace)).sum();
        if listed < count {
            let kind = if is_acknowledgement { "acknowledgements" } else { "messages" };
            broken.push(format!("something stuck is not on the list: {listed} of {namespace}'s {count} {kind} are"));
        }
    }
    broken
}

/// A message may wait for a verdict, for its receiver to open, or for its own time.
fn is_overdue(world: &World, message: &Message) -> bool {
    let config = &world.folder.borrow().config;
    let since = world.now() - FIVE_MINUTES;
    let was_closed = message.pair().is_some_and(|it| !config.time_closed(&it.receiver, since, world.now()).is_zero());
    let is_early = message.collected_file().is_some_and(|file| file.due_at > since);
    match message.state() {
        State::Failed => true,
        State::Queued | State::Holding | State::Waiting => !was_closed && !is_early,
        _ => false,
    }
}

/// The calm mends all but a hub's refusals and silence, and rejections that only a hub's sender can mend.
pub(crate) async fn listed_needlessly(world: &World) -> Vec<String> {
    let is_unmended = |concern: &Concern| match concern {
        Concern::Stuck(Stuck { holdup: Holdup::Failure { code, .. }, .. }) => *code == Some(Code::NoAnswer),
        Concern::Refused(..) | Concern::Unheard(..) => true,
        _ => false,
    };
    let needless = attention(world).await.concerns.into_iter().filter(|concern| !is_unmended(concern));
    needless.map(|concern| format!("the list is not empty once all is mended: {concern:?}")).collect()
}
