use std::collections::BTreeMap;

use gridpost_domain::{Code, ConnectionId, MessageId, MessageTypeName, NamespaceId, Qos, QueueName, ReceiverId, State};
use gridpost_hub::waiting_to_be_fetched;
use gridpost_ledger::{AckJob, Lane, LaneEntry, Message, Result, Shelf, Step, Summary, decode, until};
use gridpost_runtime::Store;
use gridpost_runtime::ports::Query;
use gridpost_runtime::settings::Pointer;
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
}

impl QueueReport {
    /// The first messages that wait for the blocker, in order.
    pub async fn behind(&self, store: &Store, limit: usize) -> Result<Vec<Message>> {
        let ids = match (&self.lane, self.step, &self.connection_id) {
            (Some(lane), ..) => {
                let entries = store.ledger.query(&Query::first(Lane::entries_of(lane), limit)).await?;
                entries.iter().map(|item| Ok(decode::<LaneEntry>(item)?.message_id)).collect::<Result<_>>()?
            }
            (None, Step::Fetch, Some(connection)) => {
                let waiting = waiting_to_be_fetched(store, connection).await?;
                let Some(head) = waiting.iter().find(|it| it.id == self.blocked_by).map(fetch_queue_of) else {
                    return Ok(Vec::new());
                };
                let behind = waiting.into_iter().filter(|it| fetch_queue_of(it) == head && it.id != self.blocked_by);
                return Ok(behind.take(limit).collect());
            }
            _ => Vec::new(),
        };
        let keys: Vec<_> = ids.into_iter().map(Message::key_of).collect();
        Ok(store.get_many(&keys).await?.into_iter().flatten().collect())
    }
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Group {
    Lane(String),
    /// One for each cause, because no message here blocks another and so none stands for the rest.
    Unordered(NamespaceId, Option<ReceiverId>, Option<Code>),
    Acknowledgements(NamespaceId),
}

/// Reads the heads only, so a lane of any depth costs the same. The worst come first.
pub async fn stuck_queues(store: &Store) -> Result<Vec<QueueReport>> {
    let pointer = Pointer::read(store).await?;
    let mut groups: BTreeMap<Group, Vec<Summary>> = BTreeMap::new();
    for shelf in [Shelf::Failed, Shelf::Due].into_iter().chain(Shelf::all_parked(&pointer.receivers_ever)) {
        for summary in store.browse(&shelf, (None, None), usize::MAX).await? {
            let group = match (&summary.queue, &summary.lane) {
                (None, _) if summary.code != Some(Code::NoAnswer) => continue,
                _ if summary.is_acknowledgement() => Group::Acknowledgements(summary.namespace.clone()),
                (_, Some(lane)) => Group::Lane(lane.clone()),
                (_, None) => Group::Unordered(summary.namespace.clone(), summary.receiver.clone(), summary.code),
            };
            groups.entry(group).or_default().push(summary);
        }
    }
    let worst = |summaries: &[Summary]| {
        summaries
            .iter()
            .min_by_key(|it| (it.state != State::Failed, it.code.is_none(), it.received_at, it.ordinal))
            .map(|it| it.id)
    };
    let groups: Vec<_> =
        groups.iter().filter_map(|(group, members)| Some((group, members.len() as u64, worst(members)?))).collect();
    let heads = read_each(store, groups.iter().map(|(.., id)| *id)).await?;
    let lane_keys: Vec<_> = groups
        .iter()
        .filter_map(|(group, ..)| if let Group::Lane(id) = group { Some(Lane::key_of(id)) } else { None })
        .collect();
    let lanes: Vec<Option<Lane>> = store.get_many(&lane_keys).await?;
    let depths: BTreeMap<MessageId, u64> =
        lanes.into_iter().flatten().filter_map(|lane| Some((lane.head?, lane.depth))).collect();

    let mut reports = fetch_queues(store, &pointer).await?;
    for (group, count, id) in groups {
        let Some(head) = heads.get(&id) else { continue };
        reports.extend(match group {
            Group::Lane(_) => depths.get(&id).map(|depth| report(store, head, *depth)),
            Group::Unordered(..) => Some(report(store, head, count)),
            Group::Acknowledgements(_) => {
                store.get(AckJob::key_of(id)).await?.map(|ack| ack_report(store, head, &ack, count))
            }
        });
    }
    reports.retain(|report| {
        !report.state.is_final() && (report.depth > 1 || report.state != State::Queued || report.age_seconds > 60)
    });
    reports.sort_by_key(|report| (report.state != State::Failed, std::cmp::Reverse(report.age_seconds)));
    Ok(reports)
}

async fn read_each(store: &Store, ids: impl Iterator<Item = MessageId>) -> Result<BTreeMap<MessageId, Message>> {
    let keys: Vec<_> = ids.collect::<std::collections::BTreeSet<_>>().into_iter().map(Message::key_of).collect();
    Ok(store.get_many::<Message>(&keys).await?.into_iter().flatten().map(|message| (message.id, message)).collect())
}

/// All that is or may be EOIO stands in one line. The rest blocks nobody, and is shown by type and cause.
fn fetch_queue_of(message: &Message) -> Option<(MessageTypeName, Option<Code>)> {
    let code = message.problem.as_ref().map(|problem| problem.code);
    (message.qos != Qos::ExactlyOnceInOrder).then(|| (message.message_type.clone(), code))
}

async fn fetch_queues(store: &Store, pointer: &Pointer) -> Result<Vec<QueueReport>> {
    let mut reports = Vec::new();
    for connection in &pointer.connections_ever {
        let mut queues: BTreeMap<_, (Message, u64)> = BTreeMap::new();
        for message in waiting_to_be_fetched(store, connection).await? {
            queues.entry(fetch_queue_of(&message)).or_insert((message, 0)).1 += 1;
        }
        reports.extend(queues.values().map(|(head, depth)| report(store, head, *depth)));
    }
    Ok(reports)
}

fn report(store: &Store, head: &Message, depth: u64) -> QueueReport {
    QueueReport {
        step: head.step(),
        namespace_id: head.namespace().clone(),
        connection_id: head.hub().map(|hub| hub.connection.clone()),
        receiver: head.pair.as_ref().map(|pair| pair.receiver.clone()),
        queue_name: head.queue_name.clone(),
        message_type: head.message_type.clone(),
        depth,
        age_seconds: until(head.received_at, store.now()).as_secs(),
        blocked_by: head.id,
        state: head.state,
        code: head.problem.as_ref().map(|problem| problem.code),
        detail: head.problem.as_ref().map(|problem| problem.detail.clone()),
        next_attempt_at: head.job.due.filter(|_| !head.is_parked),
        lane: head.place.as_ref().map(|place| place.lane.clone()),
    }
}

fn ack_report(store: &Store, message: &Message, ack: &AckJob, depth: u64) -> QueueReport {
    QueueReport {
        step: Step::Acknowledge,
        receiver: None,
        queue_name: None,
        lane: None,
        state: match (ack.job.due, &ack.problem) {
            (None, _) => State::Failed,
            (_, Some(_)) => State::Waiting,
            (_, None) => State::Queued,
        },
        code: ack.problem.as_ref().map(|problem| problem.code),
        detail: ack.problem.as_ref().map(|problem| problem.detail.clone()),
        next_attempt_at: ack.job.due.filter(|_| !ack.is_parked),
        ..report(store, message, depth)
    }
}
