//! The promises of `docs/guarantees.md`, held against what hub, receivers, submitters and buckets saw.
//!
//! Nothing here reads a message in the ledger, and the audit is believed only where it admits a failure.

mod acknowledgements;
mod audit;
mod causes;
mod deliveries;
mod files;
mod metered;
mod order;
mod parts;
mod readings;
mod sending;
mod terms;
mod versions;

use std::collections::BTreeMap;
use std::time::Duration;

use gridpost_domain::{MessageId, Pair, sha256_hex};
use gridpost_ledger::{Happened, Item};
use gridpost_pipeline::audit::AuditItem;

pub use self::terms::broken_terms;
use crate::fixture::is_note;
use crate::story::{Act, Deed, Response, Sent, Source};
use crate::twin::{Call, ReceiverCall, State};

/// A slow call, and the writing of its outcome, fit in this.
const TIME_TO_RECORD: Duration = Duration::from_secs(20);

/// A note's way to its receivers. Each replay makes another.
struct Journey<'a> {
    id: MessageId,
    document: &'a Sent,
    is_replay: bool,
    pairs: Vec<&'a Pair>,
    calls: Vec<&'a ReceiverCall>,
    acts: Vec<&'a Act>,
    /// Of the original and its branches, each once.
    audit: Vec<AuditItem>,
}

struct Judge<'a> {
    state: &'a State,
    /// Each item once.
    audit: Vec<AuditItem>,
    broken: Vec<String>,
}

/// For a world in which all work has ended.
pub fn broken_promises(state: &State) -> Vec<String> {
    let mut judge = Judge { state, audit: Vec::new(), broken: state.violations.clone() };
    judge.audit = judge.audit_items();
    let journeys = judge.journeys();
    for journey in journeys.values() {
        judge.deliveries(journey);
        judge.acknowledgements(journey);
        judge.audit(journey);
        judge.causes(journey);
    }
    judge.order(&journeys);
    judge.replies_are_kept();
    judge.broken.extend(left_behind(state));
    let features = state.story.features;
    judge.broken.extend(broken_terms(state, features.terms));
    if features.versions.is_some() {
        judge.broken.extend(versions::broken_promises(state));
    }
    if let Some(setting) = features.meters {
        let metered = metered::Metered::read(state, setting, &judge.audit);
        judge.broken.extend(readings::broken_promises(&metered));
        judge.broken.extend(parts::broken_promises(&metered));
        judge.broken.extend(files::broken_promises(&metered));
    }
    if let Some(setting) = features.sending {
        judge.broken.extend(sending::broken_promises(state, setting));
    }
    judge.broken
}

impl<'a> Journey<'a> {
    fn did(&self, is_it: impl Fn(&Act) -> bool) -> bool {
        self.acts.iter().any(|act| is_it(act))
    }

    /// Whether an operator cancelled it before it had been routed, and if so, with a rejection.
    fn cancellation(&self) -> Option<bool> {
        self.acts.iter().find_map(|act| match act.deed {
            Deed::Cancelled { reject } if act.pair.is_none() => Some(reject),
            Deed::CancelledItsArchive => Some(false),
            _ => None,
        })
    }

    fn is_refused_at_the_door(&self) -> bool {
        matches!(&self.document.source, Source::Submitter(got) if matches!(got.first(), Some(Response::Refused(_))))
    }

    fn calls_to(&self, pair: &Pair) -> Vec<&'a ReceiverCall> {
        self.calls.iter().copied().filter(|call| call.pair == *pair).collect()
    }

    fn retries(&self, pair: Option<&Pair>) -> usize {
        let is_retry = |act: &&&Act| matches!(act.deed, Deed::Retried | Deed::Settled(_));
        self.acts.iter().filter(is_retry).filter(|act| pair.is_none() || act.pair.as_ref() == pair).count()
    }
}

impl<'a> Judge<'a> {
    fn demand(&mut self, holds: bool, promise: &str, journey: &Journey<'_>) {
        if !holds {
            self.broken.push(format!("{promise}: {} {}", journey.id, journey.document.text));
        }
    }

    fn journeys(&mut self) -> BTreeMap<MessageId, Journey<'a>> {
        let story = &self.state.story;
        let journey = |id, document: &'a Sent, to: Option<&'a Pair>| Journey {
            id,
            document,
            is_replay: id != document.id,
            pairs: to.map_or_else(|| story.pairs_of(document).into_iter().collect(), |pair| vec![pair]),
            calls: Vec::new(),
            acts: story.acts.iter().filter(|act| act.of == id).collect(),
            audit: Vec::new(),
        };
        let notes = story.documents.iter().filter(|document| is_note(document.root()));
        let mut journeys: BTreeMap<_, _> = notes.map(|it| (it.id, journey(it.id, it, None))).collect();
        for act in &story.acts {
            if let Deed::Replayed { as_id, to } = &act.deed
                && journeys.contains_key(&act.of)
            {
                journeys.insert(*as_id, journey(*as_id, journeys[&act.of].document, to.as_ref()));
            }
        }
        for call in self.state.deliveries.iter().filter(|call| is_note(call.message_type())) {
            let id = call.original();
            match journeys.get_mut(&id) {
                Some(journey) => journey.calls.push(call),
                None => self.broken.push(format!("a receiver got what nobody sent: {id}")),
            }
        }
        for item in self.audit.iter().filter(|item| !matches!(item.event.happened, Happened::Erased { .. })) {
            match (journeys.get_mut(&item.parent_message_id.unwrap_or(item.message_id)), &item.event.happened) {
                (Some(journey), _) => journey.audit.push(item.clone()),
                (None, Happened::Received { message_type, connection_id, .. })
                    if is_note(message_type.as_str())
                        && !story
                            .documents
                            .iter()
                            .any(|it| it.id == item.message_id || it.archive == Some(item.message_id)) =>
                {
                    self.broken.push(format!("the audit has what nobody sent: {} {connection_id:?}", item.message_id));
                }
                (None, _) => {}
            }
        }
        journeys
    }

    /// Whether the caller had no chance to learn the outcome, or none to write it down.
    fn is_in_doubt(&self, call: &Call) -> bool {
        let life = &self.state.lives[call.life];
        self.state.story.is_forgotten(call.at)
            || call.is_reply_lost
            || life.stopped_at.is_some_and(|at| life.was_throttled || at < call.at + TIME_TO_RECORD)
    }

    /// The hub may have no other copy, whatever it is that it gave.
    fn replies_are_kept(&mut self) {
        let kept: std::collections::BTreeSet<&[u8]> = self.state.data.values().map(|blob| &blob.bytes[..]).collect();
        let marks = self.state.data.values().filter_map(|blob| blob.marks.erasure.as_ref());
        let erased = Vec::from_iter(marks.map(|mark| mark.original_sha256.clone()));
        for get in self.state.gets.iter().filter(|get| self.state.lives[get.life].stopped_at.is_none()) {
            if get
                .received
                .as_ref()
                .is_some_and(|text| !kept.contains(text.as_bytes()) && !erased.contains(&sha256_hex(text.as_bytes())))
            {
                self.broken.push(format!("a reply to a get was not stored: {} {:?}", get.message_id, get.reply));
            }
        }
    }
}

fn left_behind(state: &State) -> impl Iterator<Item = String> {
    let is_left = |item: &&Item| {
        let is_occupied_lane = item.key.partition.starts_with("lane#") && !item.body.contains("\"head\":null");
        is_occupied_lane
            || ["entries#", "fetch#", "acknowledgement#", "stand-ins#"]
                .iter()
                .any(|it| item.key.partition.starts_with(it))
    };
    state.items.values().filter(is_left).map(|item| format!("left in the table: {}", item.body))
}
