//! The lanes in which a message waits to be decided.
//!
//! An ordered message has one, by its queue name. But a document's parts may have other queue names than it has. So
//! where documents are split, all pass one gate first, and from there go on only as far as others are waiting: to the
//! lane of their queue name, and to that of their owner. A failure steps aside into the latter, and holds no other.
//!
//! A message whose point's dates have ended steps aside in every mailbox, into a lane of that point.

use gridpost_domain::{InboundToOutbound, NamespaceId, Qos, QueueName, Rules, shard_of};

use crate::draft::{Applied, Draft};
use crate::lane::{self, Lane, LaneName};
use crate::message::{Message, Origin, Place};

/// A message's own copy of what its lanes are named after.
struct Names {
    origin: Origin,
    polled: NamespaceId,
    source: String,
    /// What has no owner has a lane of its own, so that it holds nothing of a tenant that polls.
    owner: NamespaceId,
    queue: Option<QueueName>,
}

impl Names {
    fn of(message: &Message) -> Self {
        let polled = message.polled.0.clone();
        Self {
            origin: message.origin.clone(),
            source: message.hub().map_or_else(|| format!("submitter {polled}"), |hub| hub.connection.to_string()),
            polled,
            owner: message.resolved.as_ref().map_or(NamespaceId::shared(), |resolved| &resolved.0).clone(),
            queue: message.queue_name.clone().filter(|_| message.qos == Qos::ExactlyOnceInOrder),
        }
    }

    fn gate(&self) -> LaneName<'_> {
        LaneName::Gate(&self.source)
    }

    fn by_queue(&self) -> Option<LaneName<'_>> {
        Some(match &self.origin {
            Origin::Hub(hub) => LaneName::FromConnection(&hub.connection, self.queue.as_ref()?),
            Origin::Submitted { .. } => LaneName::FromSubmitter(&self.polled, self.queue.as_ref()?),
        })
    }

    fn by_owner(&self) -> Option<LaneName<'_>> {
        Some(LaneName::OfOwner(&self.source, &self.owner, self.queue.as_ref()?))
    }

    fn first(&self, rules: &impl Rules, message: &Message) -> Option<LaneName<'_>> {
        let tuning = rules.tuning();
        if message.qos == Qos::ExactlyOnce && tuning.inbound_to_outbound == InboundToOutbound::Never {
            // A worker that was rung for a part meets no original, whose parts would make the chain of rings longer.
            let first = if message.part_of.is_some() { tuning.inbound_parallel } else { 0 };
            return Some(LaneName::Parallel(
                &self.source,
                first + shard_of(&message.id.to_string(), tuning.inbound_parallel),
            ));
        }
        let has_gate = message.part_of.is_none() && rules.splits_in_order(&self.polled, &message.message_type);
        self.by_queue().map(|own| if has_gate { self.gate() } else { own })
    }
}

/// Hands a message whose payload is stored to `process`.
pub(crate) fn admit(draft: &mut Draft, rules: &impl Rules, message: &mut Message) -> Applied<()> {
    match Names::of(message).first(rules, message) {
        Some(name) => lane::join(draft, message, &name, None)?,
        None => lane::start(draft, message, None, None),
    }
    Ok(())
}

/// Reads the lanes of many messages at once, for `admit` to find.
pub(crate) fn prefetch(draft: &Draft, rules: &impl Rules, messages: &[Message]) -> Applied<()> {
    draft.prefetch(messages.iter().filter_map(|it| Some(Lane::key_of(&Names::of(it).first(rules, it)?.id()))))
}

/// An original that is past the gate has had later messages line up behind it. Its parts stay before those.
pub(crate) fn admit_part(
    draft: &mut Draft,
    rules: &impl Rules,
    original: &Message,
    (index, part): (usize, &mut Message),
) -> Applied<()> {
    let is_in_line = |place: &&Place| part.queue_name.is_some() && place.lane != Names::of(original).gate().id();
    match original.place.as_ref().filter(is_in_line).filter(|_| part.queue_name == original.queue_name) {
        Some(place) => lane::take_over(draft, part, place, index),
        None => admit(draft, rules, part),
    }
}

pub(crate) enum Prospect {
    Accepted,
    Failing,
    /// It fails, because its points' dates do not cover it.
    Lapsed,
}

/// Moves a message that has its verdict on to where that may count. Returns false if it now waits behind others.
pub(crate) fn take_turn(
    draft: &mut Draft,
    rules: &impl Rules,
    message: &mut Message,
    prospect: Prospect,
) -> Applied<bool> {
    let names = Names::of(message);
    let (Some(place), Some(by_queue), Some(by_owner)) = (message.place.clone(), names.by_queue(), names.by_owner())
    else {
        return Ok(true);
    };
    let is_its_point = names.queue.as_ref().is_some_and(|queue| message.datasources == [queue.as_str()]);
    if let (Prospect::Lapsed, Some(point), Some(queue)) =
        (&prospect, message.datasources.first().cloned(), &names.queue)
        && !is_its_point
    {
        return step_aside(draft, message, place, &LaneName::OfLapsedPoint(&names.source, &point, queue));
    }
    let is_at_gate = place.lane == names.gate().id();
    if !is_at_gate && !message.is_excerpt && !rules.splits_in_order(&names.polled, &message.message_type) {
        return Ok(true);
    }
    // Whoever turns out to own it, nothing of theirs may pass it. Only a part that is about other points must not wait.
    let holds_all = message.resolved.is_none() && (message.part_of.is_none() || is_its_point);
    let place_to_fail = match prospect {
        Prospect::Accepted => None,
        Prospect::Failing | Prospect::Lapsed if holds_all => is_at_gate.then_some(&by_queue),
        Prospect::Failing | Prospect::Lapsed => Some(&by_owner),
    };
    // One after the other, or a message that is moving between them could be seen in neither.
    let mut occupied = None;
    for name in is_at_gate.then_some(&by_queue).into_iter().chain([&by_owner]) {
        if occupied.is_none() && name.id() != place.lane && draft.get::<Lane>(Lane::key_of(&name.id()))?.is_some() {
            occupied = Some(name);
        }
    }
    if let Some(name) = occupied.or(place_to_fail).filter(|name| name.id() != place.lane) {
        lane::leave(draft, message.id, Some(place))?;
        lane::join(draft, message, name, None)?;
    }
    Ok(occupied.is_none())
}

/// Returns whether the message is the head of that lane.
fn step_aside(draft: &mut Draft, message: &mut Message, place: Place, name: &LaneName<'_>) -> Applied<bool> {
    if name.id() == place.lane {
        return Ok(true);
    }
    let is_free = draft.get::<Lane>(Lane::key_of(&name.id()))?.is_none();
    lane::leave(draft, message.id, Some(place))?;
    lane::join(draft, message, name, None)?;
    Ok(is_free)
}
