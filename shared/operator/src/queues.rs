use std::collections::{BTreeMap, BTreeSet};

use gridpost_domain::{
    Code, ConnectionId, MessageId, MessageTypeName, NamespaceId, Qos, QueueName, ReceiverId, State, digest_parts,
};
use gridpost_hub::waiting_to_be_fetched;
use gridpost_ledger::{AckJob, Lane, LaneEntry, Message, Queue, Result, Shelf, Step, Summary, Work, decode, until};
use gridpost_runtime::ports::{Query, TimeRange};
use gridpost_runtime::{Pointer, Store};
use jiff::Timestamp;
use serde::Serialize;

/// One queue that is stuck or has a backlog.
#[derive(Debug, Clone, Serialize)]
pub struct QueueReport {
    pub step: Step,
    pub namespace_id: NamespaceId,
    pub connection_id: Option<ConnectionId>,
    pub receiver: Option<ReceiverId>,
    /// `None` for the messages of a step that keep no order, where none blocks another.
    pub queue_name: Option<QueueName>,
    pub message_type: MessageTypeName,
    pub depth: u64,
    pub age_seconds: u64,
    /// The head; or, where there is no order, the oldest of those worst off.
    pub blocked_by: MessageId,
    pub state: State,
    pub code: Option<Code>,
    pub detail: Option<String>,
    pub next_attempt_at: Option<Timestamp>,
    pub lane: Option<String>,
    /// The filter `--queue` takes it.
    pub queue_id: String,
}

impl QueueReport {
    /// The first messages that wait for the blocker, in order.
    pub async fn behind(&self, store: &Store, limit: usize) -> Result<Vec<Message>> {
        let ids = match (&self.lane, self.step, &self.connection_id) {
            (Some(lane), ..) => {
                let mut by_rank = store.get::<Lane>(Lane::key_of(lane)).await?.map(|it| it.near).unwrap_or_default();
                for item in store.ledger.query(&Query::first(Lane::entries_of(lane), limit)).await? {
                    by_rank.insert(item.key.sort.clone(), decode::<LaneEntry>(&item)?.message_id);
                }
                by_rank.into_values().take(limit).collect()
            }
            (None, Step::Fetch, Some(connection)) => {
                let waiting = waiting_to_be_fetched(store, connection).await?;
                let Some(head) = waiting.iter().find(|it| it.id() == self.blocked_by).map(fetch_queue_of) else {
                    return Ok(Vec::new());
                };
                let behind = waiting.into_iter().filter(|it| fetch_queue_of(it) == head && it.id() != self.blocked_by);
                return Ok(behind.take(limit).collect());
            }
            _ => Vec::new(),
        };
        let keys: Vec<_> = ids.into_iter().map(Message::key_of).collect();
        Ok(store.get_many(&keys).await?.into_iter().flatten().collect())
    }
}

/// The queue that an entry of the index stands in.
fn queue_id_of(summary: &Summary) -> Option<String> {
    let namespace = summary.namespace.as_str();
    match (&summary.queue, &summary.lane) {
        (None, _) if summary.code != Some(Code::NoAnswer) => None,
        _ if summary.is_acknowledgement() => Some(digest_parts(&["acknowledgements", namespace])),
        (_, Some(lane)) => Some(lane.clone()),
        // One for each cause, because no message here blocks another and so none stands for the rest.
        (_, None) => {
            let receiver = summary.receiver.as_ref().map_or("", ReceiverId::as_str);
            Some(digest_parts(&["unordered", namespace, receiver, summary.code.map_or("", Code::as_str)]))
        }
    }
}

/// Those that hold count too: the entry of a head that keeps changing may be missed, or not be there yet.
async fn entries_by_queue(store: &Store, pointer: &Pointer) -> Result<BTreeMap<String, Vec<Summary>>> {
    let mut queues: BTreeMap<String, BTreeMap<MessageId, Summary>> = BTreeMap::new();
    for shelf in [Shelf::Held, Shelf::Failed, Shelf::Due].into_iter().chain(Shelf::all_parked(&pointer.receivers_ever))
    {
        for summary in store.browse(&shelf, TimeRange::ALL, usize::MAX).await? {
            queue_id_of(&summary).and_then(|id| queues.entry(id).or_default().insert(summary.id, summary));
        }
    }
    Ok(queues.into_iter().map(|(id, entries)| (id, entries.into_values().collect())).collect())
}

pub(crate) async fn members(store: &Store, pointer: &Pointer, queue_id: &str) -> Result<Vec<Summary>> {
    if let Some(entries) = entries_by_queue(store, pointer).await?.remove(queue_id) {
        return Ok(entries);
    }
    let unfetched = unfetched_by_queue(store, pointer).await?.remove(queue_id);
    Ok(unfetched.iter().flatten().map(Summary::of).collect())
}

/// The worst come first. Of each it reads the entries in the index, and one message.
pub async fn stuck_queues(store: &Store) -> Result<Vec<QueueReport>> {
    let pointer = Pointer::read(store).await?;
    let (lanes, unordered): (Vec<_>, Vec<_>) =
        entries_by_queue(store, &pointer).await?.into_iter().partition(|(_, entries)| entries[0].lane.is_some());
    let mut reports = lane_reports(store, lanes).await?;
    let mut moved = BTreeMap::new();
    for (queue_id, entries) in unordered {
        reports.extend(unordered_report(store, &queue_id, entries, &mut moved).await?);
    }
    moved.retain(|id, _| !reports.iter().any(|report| report.queue_id == *id));
    let unfetched = unfetched_by_queue(store, &pointer).await?;
    reports.extend(
        unfetched.iter().chain(&moved).map(|(id, waiting)| report(store, id, &waiting[0], waiting.len() as u64)),
    );
    reports.retain(|report| report.depth > 1 || report.state != State::Queued || report.age_seconds > 60);
    // A file that is not due yet keeps nothing waiting but the files that go on from it.
    reports.retain(|report| report.code != Some(Code::Collecting));
    reports.sort_by_key(|report| (report.state != State::Failed, std::cmp::Reverse(report.age_seconds)));
    Ok(reports)
}

/// The lane itself says how deep it is and who heads it, however the index lags.
async fn lane_reports(store: &Store, queues: Vec<(String, Vec<Summary>)>) -> Result<Vec<QueueReport>> {
    let lanes = store.get_many::<Lane>(&Vec::from_iter(queues.iter().map(|(id, _)| Lane::key_of(id)))).await?;
    let head_keys = BTreeSet::from_iter(lanes.iter().flatten().filter_map(|lane| lane.head).map(Message::key_of));
    let heads = store.get_many::<Message>(&Vec::from_iter(head_keys)).await?.into_iter().flatten();
    let heads = BTreeMap::from_iter(heads.map(|head| (head.id(), head)));
    let lane_report = |((id, entries), lane): (&(String, Vec<Summary>), Option<Lane>)| {
        let lane = lane?;
        let entry = &entries[0];
        let as_read = report(store, id, heads.get(&lane.head?)?, lane.depth);
        if as_read.lane.as_ref() == Some(id) {
            return Some(as_read);
        }
        // Its head has moved on since the lane was read, so it is being worked on.
        (lane.depth > 1).then(|| QueueReport {
            step: if entry.queue == Some(Queue::Inbound) && entry.receiver.is_none() {
                Step::Process
            } else {
                Step::Deliver
            },
            receiver: entry.receiver.clone(),
            state: State::Queued,
            code: None,
            detail: None,
            next_attempt_at: None,
            lane: Some(id.clone()),
            ..as_read
        })
    };
    Ok(queues.iter().zip(lanes).filter_map(lane_report).collect())
}

/// By the oldest of those worst off that is still there. Those before it that the index has not caught up with go
/// into `moved`, under the queue that they are in now.
async fn unordered_report(
    store: &Store,
    queue_id: &str,
    mut entries: Vec<Summary>,
    moved: &mut BTreeMap<String, Vec<Message>>,
) -> Result<Option<QueueReport>> {
    entries.sort_by_key(|it| (it.state != State::Failed, it.code.is_none(), it.received_at, it.ordinal));
    let mut depth = entries.len() as u64;
    for batch in entries[..1].chunks(1).chain(entries[1..].chunks(100)) {
        let keys = Vec::from_iter(batch.iter().map(|entry| Message::key_of(entry.id)));
        for message in store.get_many::<Message>(&keys).await? {
            let found = match message {
                Some(message) if entries[0].is_acknowledgement() && message.owes_ack() => {
                    let ack = store.acknowledgement_of(&message).await?;
                    ack.map(|ack| ack_report(report(store, queue_id, &message, depth), &ack))
                }
                Some(message) if !entries[0].is_acknowledgement() => match queue_id_of(&Summary::of(&message)) {
                    Some(id) if id == queue_id => Some(report(store, queue_id, &message, depth)),
                    Some(id) if message.place().is_none() => {
                        moved.entry(id).or_default().push(message);
                        None
                    }
                    _ => None,
                },
                _ => None,
            };
            if found.is_some() {
                return Ok(found);
            }
            depth -= 1;
        }
    }
    Ok(None)
}

/// All that is or may be EOIO stands in one line. The rest blocks nobody, and is shown by type and cause.
fn fetch_queue_of(message: &Message) -> Option<(MessageTypeName, Option<Code>)> {
    let code = message.problem().map(|problem| problem.code);
    (message.qos() != Qos::ExactlyOnceInOrder).then(|| (message.message_type().clone(), code))
}

async fn unfetched_by_queue(store: &Store, pointer: &Pointer) -> Result<BTreeMap<String, Vec<Message>>> {
    let mut queues: BTreeMap<String, Vec<Message>> = BTreeMap::new();
    for connection in &pointer.connections_ever {
        for message in waiting_to_be_fetched(store, connection).await? {
            let id = digest_parts(&["fetch", connection.as_str(), &format!("{:?}", fetch_queue_of(&message))]);
            queues.entry(id).or_default().push(message);
        }
    }
    Ok(queues)
}

fn report(store: &Store, queue_id: &str, head: &Message, depth: u64) -> QueueReport {
    QueueReport {
        step: head.step(),
        namespace_id: head.namespace().clone(),
        connection_id: head.hub().map(|hub| hub.connection.clone()),
        receiver: head.pair().map(|pair| pair.receiver.clone()),
        queue_name: head.queue_name().cloned(),
        message_type: head.message_type().clone(),
        depth,
        age_seconds: until(head.collected_file().map_or(head.received_at(), |file| file.due_at), store.now()).as_secs(),
        blocked_by: head.id(),
        state: head.state(),
        code: head.problem().map(|problem| problem.code),
        detail: head.problem().map(|problem| problem.detail.clone()),
        next_attempt_at: head.phase().work().and_then(Work::next_attempt_at),
        lane: head.place().map(|place| place.lane.clone()),
        queue_id: queue_id.to_owned(),
    }
}

fn ack_report(of_message: QueueReport, ack: &AckJob) -> QueueReport {
    QueueReport {
        step: Step::Acknowledge,
        receiver: None,
        queue_name: None,
        lane: None,
        state: ack.state(),
        code: ack.problem().map(|problem| problem.code),
        detail: ack.problem().map(|problem| problem.detail.clone()),
        next_attempt_at: ack.work().and_then(Work::next_attempt_at),
        ..of_message
    }
}
