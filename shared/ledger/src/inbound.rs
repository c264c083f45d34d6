//! The lanes in which a message waits to be decided.
//!
//! What must hold:
//! - Two ordered messages with one queue name are decided in the order in which they came. That includes a part and
//!   a later whole message, although the part is made only after the later one has come.
//! - A message that fails holds its own queue, and no other tenant's.
//!
//! An ordered message has one lane, by its queue name. But a document's parts may have other queue names than it has.
//! So where documents are split, all pass one gate first. From there a message goes on only as far as others are
//! waiting: to the lane of its queue name, and then to that of its owner. A failure steps aside into its owner's lane.
//!
//! An archive, a stand-in or a document of no type may stand for any queue. It stays at the gate, even where nothing is
//! split, and all ordered messages pass there for as long as any waits there. An archive's files take its place.
//!
//! A failure that has no owner to hold up gives up its place. A retry lines it up again, at the end of its queue name.

use gridpost_domain::{InboundToOutbound, LedgerConfig, NamespaceId, Qos, QueueName, shard_of};

use crate::lane;
use crate::lane::{Lane, LaneName};
use crate::message::Message;
use crate::phase::Place;
use crate::source::Origin;
use crate::transaction::{Applied, Transaction};

/// A message's own copy of what its lanes are named after.
struct Names {
    origin: Origin,
    polled: NamespaceId,
    source: String,
    owner: Option<NamespaceId>,
    queue: Option<QueueName>,
}

impl Names {
    fn of(message: &Message) -> Self {
        let polled = message.polled().0.clone();
        Self {
            origin: message.origin().clone(),
            source: message.hub().map_or_else(|| format!("submitter {polled}"), |hub| hub.connection.to_string()),
            polled,
            owner: message.resolved().map(|resolved| resolved.0.clone()),
            queue: if message.is_ordered() { message.queue_name().cloned() } else { None },
        }
    }

    fn gate(&self) -> LaneName<'_> {
        LaneName::Gate(&self.source)
    }

    fn by_queue<'a>(&'a self, queue: &'a QueueName) -> LaneName<'a> {
        match &self.origin {
            Origin::Hub(hub) => LaneName::FromConnection(&hub.connection, queue),
            Origin::Submitted { .. } => LaneName::FromSubmitter(&self.polled, queue),
        }
    }

    /// `None` for a message that keeps no order.
    fn first(&self, config: &impl LedgerConfig, message: &Message) -> Option<LaneName<'_>> {
        let tuning = config.tuning();
        if message.qos() == Qos::ExactlyOnce && tuning.inbound_to_outbound == InboundToOutbound::Never {
            // A worker that was rung for a part meets no original, whose parts would make the chain of rings longer.
            let first = if message.part_of().is_some() { tuning.inbound_parallel } else { 0 };
            let number = first + shard_of(&message.id.to_string(), tuning.inbound_parallel);
            return Some(LaneName::Parallel(&self.source, number));
        }
        let queue = self.queue.as_ref()?;
        let may_split = message.part_of().is_none() && config.splits_in_order(&self.polled, message.message_type());
        let has_gate = may_split || message.may_be_of_any_queue();
        Some(if has_gate { self.gate() } else { self.by_queue(queue) })
    }
}

/// Hands a message whose payload is stored to `process`.
pub(crate) fn line_up(transaction: &mut Transaction, config: &impl LedgerConfig, message: &mut Message) -> Applied<()> {
    let names = Names::of(message);
    let Some(mut name) = names.first(config, message) else {
        lane::start(transaction, message, None, None);
        return Ok(());
    };
    if message.is_ordered() && !message.is_excerpt() {
        transaction.prefetch([&name, &names.gate()].map(|lane| Lane::key_of(&lane.id())))?;
        if is_occupied(transaction, &names.gate())? {
            name = names.gate();
        }
    }
    lane::join(transaction, message, &name, None)
}

/// An ordered file stays before all that came after its archive.
pub(crate) fn line_up_packed(
    transaction: &mut Transaction,
    config: &impl LedgerConfig,
    archive: &Message,
    file: &mut Message,
) -> Applied<()> {
    match (archive.place(), file.packed().map(|packed| packed.index)) {
        (Some(place), Some(index)) if file.is_ordered() => lane::take_over(transaction, file, place, index),
        _ => line_up(transaction, config, file),
    }
}

/// Reads the lanes of many messages at once, for `line_up` to find.
pub(crate) fn prefetch(transaction: &Transaction, config: &impl LedgerConfig, messages: &[Message]) -> Applied<()> {
    let key_of_lane = |message: &Message| Some(Lane::key_of(&Names::of(message).first(config, message)?.id()));
    transaction.prefetch(messages.iter().filter_map(key_of_lane))
}

/// An original that is past the gate has had later messages line up behind it. Its parts stay before those.
pub(crate) fn line_up_part(
    transaction: &mut Transaction,
    config: &impl LedgerConfig,
    original: &Message,
    index: usize,
    part: &mut Message,
) -> Applied<()> {
    let shares_its_queue = part.queue_name().is_some() && part.queue_name() == original.queue_name();
    match original.place() {
        Some(place) if shares_its_queue && place.lane != Names::of(original).gate().id() => {
            lane::take_over(transaction, part, place, index)
        }
        _ => line_up(transaction, config, part),
    }
}

/// After a restore, earlier messages may be at the gate again. So the parts of an original that is there stay there.
pub(crate) fn line_up_restored_part(
    transaction: &mut Transaction,
    config: &impl LedgerConfig,
    original: &Message,
    index: usize,
    part: &mut Message,
) -> Applied<()> {
    match original.place() {
        Some(place) if part.is_ordered() && place.lane == Names::of(original).gate().id() => {
            lane::take_over(transaction, part, place, index)
        }
        _ => line_up_part(transaction, config, original, index, part),
    }
}

/// What a message's decision would do to those behind it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Prospect {
    Accepted,
    Failing,
    /// It fails for points that nobody has, and others' points share its mailbox.
    Stray,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Standing {
    /// Nothing that must go first is left, so its decision counts.
    First,
    /// It now waits behind others, and is decided again in its turn.
    Behind,
}

/// Moves a message that has been decided on to the lane in which that decision may count.
pub(crate) fn move_on(
    transaction: &mut Transaction,
    config: &impl LedgerConfig,
    message: &mut Message,
    prospect: Prospect,
) -> Applied<Standing> {
    let names = Names::of(message);
    let (Some(place), Some(queue)) = (message.place().cloned(), &names.queue) else { return Ok(Standing::First) };
    let is_at_gate = place.lane == names.gate().id();
    if is_at_gate && message.may_be_of_any_queue() {
        return Ok(Standing::First);
    }
    if names.owner.is_none() && !is_at_gate && message.choice().is_some() {
        // An operator's mistake must not cost it its place.
        return Ok(Standing::First);
    }
    // Where the queue name is its one point, it holds up that point alone, whoever turns out to own it.
    let is_its_point = message.datasources() == [queue.as_str()];
    if names.owner.is_none() && !is_its_point && (prospect == Prospect::Stray || message.part_of().is_some()) {
        lane::leave(transaction, message.id, Some(place))?;
        lane::start(transaction, message, None, None);
        return Ok(Standing::First);
    }
    let has_owners_lanes = message.is_excerpt() || config.splits_in_order(&names.polled, message.message_type());
    if !is_at_gate && !has_owners_lanes {
        return Ok(Standing::First);
    }
    let by_queue = names.by_queue(queue);
    let by_owner =
        names.owner.as_ref().filter(|_| has_owners_lanes).map(|owner| LaneName::OfOwner(&names.source, owner, queue));
    // One after the other, or a message that is moving between them could be seen in neither.
    for name in is_at_gate.then_some(&by_queue).into_iter().chain(&by_owner) {
        if name.id() != place.lane && is_occupied(transaction, name)? {
            return step_aside(transaction, message, place, name);
        }
    }
    match (prospect, &by_owner) {
        (Prospect::Accepted, _) => Ok(Standing::First),
        (Prospect::Failing | Prospect::Stray, Some(by_owner)) => step_aside(transaction, message, place, by_owner),
        (Prospect::Failing | Prospect::Stray, None) if is_at_gate => step_aside(transaction, message, place, &by_queue),
        (Prospect::Failing | Prospect::Stray, None) => Ok(Standing::First),
    }
}

/// For the retry of an ordered message that gave up its place. It has passed the gate before.
pub(crate) fn line_up_again(transaction: &mut Transaction, message: &mut Message) -> Applied<()> {
    let names = Names::of(message);
    match &names.queue {
        Some(queue) => lane::join(transaction, message, &names.by_queue(queue), None),
        None => Ok(()),
    }
}

fn step_aside(
    transaction: &mut Transaction,
    message: &mut Message,
    place: Place,
    name: &LaneName<'_>,
) -> Applied<Standing> {
    if name.id() == place.lane {
        return Ok(Standing::First);
    }
    let position = if is_occupied(transaction, name)? { Standing::Behind } else { Standing::First };
    lane::leave(transaction, message.id, Some(place))?;
    lane::join(transaction, message, name, None)?;
    Ok(position)
}

fn is_occupied(transaction: &Transaction, name: &LaneName<'_>) -> Applied<bool> {
    Ok(transaction.get::<Lane>(Lane::key_of(&name.id()))?.is_some())
}
