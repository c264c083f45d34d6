//! A table in memory, and the way to each phase, for the tests beside the commands.

use std::collections::BTreeMap;
use std::time::Duration;

use gridpost_domain::{
    Code, ConnectionId, ElementName, MessageId, MessageTypeName, NamespaceId, Pair, PolledNamespace, Problem, Qos,
    ReceiverId, ResolvedNamespace, RetryPolicy, Rules, State, Target, Terms, Tuning,
};
use jiff::Timestamp;

use crate::commands::{self, Bid, Claimed, Findings, Verdict};
use crate::*;

pub const EO: Qos = Qos::ExactlyOnce;
pub const EOIO: Qos = Qos::ExactlyOnceInOrder;
pub const LEASE: Duration = Duration::from_secs(60);
pub const RETENTION: Duration = Duration::from_secs(100 * 24 * 3600);

/// Every type is acknowledged, and every peer gets two attempts.
#[derive(Default)]
pub struct Book {
    pub tuning: Tuning,
    pub is_paused: bool,
    pub is_removed: bool,
    pub splits: bool,
}

const RETRY: RetryPolicy =
    RetryPolicy { max_attempts: 2, first_delay: Duration::from_secs(10), max_delay: Duration::from_secs(100) };

impl Rules for Book {
    type Ack = ();

    fn tuning(&self) -> &Tuning {
        &self.tuning
    }

    fn destination(&self, _: &Pair, _: &NamespaceId) -> Result<Terms, Problem> {
        if self.is_removed {
            Err(problem(Code::UnknownReceiver))
        } else {
            Ok(Terms { retry: RETRY, is_paused: self.is_paused })
        }
    }

    fn allows(&self, receiver: &ReceiverId, _: &NamespaceId) -> Option<bool> {
        (!self.is_removed).then_some(receiver.as_str() != "anothers")
    }

    fn hub_retry(&self, _: &ConnectionId) -> Option<RetryPolicy> {
        Some(RETRY)
    }

    fn splits_in_order(&self, _: &NamespaceId, _: &MessageTypeName) -> bool {
        self.splits
    }

    fn acknowledgement(&self, _: &NamespaceId, _: &MessageTypeName, _: Option<&ElementName>) -> Option<&()> {
        Some(&())
    }
}

pub fn problem(code: Code) -> Problem {
    Problem::new(code, "in a test")
}

pub fn setback(code: Code, fault: Fault) -> Setback {
    Setback { problem: problem(code), fault, was_sent: true, may_have_arrived: false, retry_after: None }
}

pub fn connection() -> ConnectionId {
    "hub".parse().unwrap()
}

pub fn pair(receiver: &str) -> Pair {
    Pair { receiver: receiver.parse().unwrap(), interface: "in".parse().unwrap() }
}

/// From the hub, with its payload. All that are EOIO share one queue name.
pub fn new_message(hub_id: &str, qos: Qos) -> Message {
    let (id, hub_id, inbound_source) = (MessageId::from_hub(&connection(), hub_id), hub_id.into(), "hub".into());
    let origin = HubOrigin {
        connection: connection(),
        hub_id,
        inbound_source,
        content_type: None,
        correlation_id: None,
        sender: None,
    };
    let polled = PolledNamespace("a".parse().unwrap());
    Message {
        qos,
        queue_name: (qos == EOIO).then(|| "meter".parse().unwrap()),
        payload: Some(PayloadFacts { id, sha256: String::new(), size: 1, wrapper: None }),
        ..Message::new(id, Origin::Hub(origin), polled, "Note".parse().unwrap(), Timestamp::UNIX_EPOCH)
    }
}

#[derive(Default)]
pub struct Table {
    pub items: BTreeMap<Key, Item>,
    pub now: Timestamp,
    pub book: Book,
    /// Of the last command.
    pub effects: Effects,
    last_token: Token,
}

impl Table {
    pub fn apply<T>(&mut self, command: impl Fn(&mut Draft, &Book) -> Applied<T>) -> T {
        let mut draft = Draft { now: self.now, retention: RETENTION, ..Draft::default() };
        let outcome = loop {
            let keys = match command(&mut draft, &self.book) {
                Ok(outcome) => break outcome,
                Err(Halt::Trouble(error)) => panic!("{error}"),
                Err(Halt::Need(Need::Items(keys))) => keys,
                Err(Halt::Need(Need::ItemToChange(key) | Need::ItemToCreate(key) | Need::RareItem(key))) => vec![key],
                Err(Halt::Need(Need::FirstItemOf(partition))) => {
                    let first = self.items.values().find(|item| item.key.partition == partition).cloned();
                    draft.first_items.insert(partition, first);
                    Vec::new()
                }
            };
            draft.items.extend(keys.into_iter().map(|key| (key.clone(), self.items.get(&key).cloned())));
            draft.effects = Effects::default();
        };
        self.effects = draft.effects;
        for write in self.effects.writes.values().cloned() {
            match write {
                Write::Put(item, _) => self.items.insert(item.key.clone(), item),
                Write::Delete(key, _) => self.items.remove(&key),
            };
        }
        outcome
    }

    pub fn message(&self, id: MessageId) -> Message {
        decode(&self.items[&Message::key_of(id)]).unwrap()
    }

    pub fn ack(&self, id: MessageId) -> Option<AckJob> {
        let own_item = || self.items.get(&AckJob::key_of(id)).map(|item| decode(item).unwrap());
        AckJob::lodged_in(&self.message(id)).or_else(own_item)
    }

    pub fn page(&self) -> Option<FetchPage> {
        self.items.values().find(|item| item.key.partition == "fetch#hub").map(|item| decode(item).unwrap())
    }

    pub fn standing(&self, id: MessageId) -> (State, Option<Code>) {
        let message = self.message(id);
        (message.state, message.problem.map(|problem| problem.code))
    }

    pub fn rung(&self) -> Vec<Queue> {
        self.effects.rings.iter().map(|ringing| ringing.queue.clone()).collect()
    }

    pub fn bid(&mut self, queue: Option<Queue>) -> Bid {
        self.last_token += 1;
        Bid {
            lease: Lease { token: self.last_token, until: self.now + LEASE },
            config_version: 1,
            queue,
            is_early: false,
        }
    }

    /// By the worker whose message it is.
    pub fn claim(&mut self, id: MessageId) -> Option<Claimed> {
        let seen = self.message(id);
        let bid = self.bid(seen.queue());
        self.apply(|draft, book| commands::claim(draft, book, &bid, &seen))
    }

    pub fn claim_acknowledgement(&mut self, id: MessageId) -> Option<(AckJob, Claimed)> {
        let (seen, bid) = (self.ack(id).unwrap(), self.bid(Some(Queue::Acknowledgements)));
        self.apply(|draft, book| commands::claim_acknowledgement(draft, book, &bid, (&seen, None)))
    }

    pub fn listed(&mut self, hub_id: &str, qos: Qos) -> MessageId {
        let listed = [Message { payload: None, ..new_message(hub_id, qos) }];
        self.apply(|draft, _| commands::list(draft, &connection(), &listed));
        let pages = self.items.values().filter(|item| item.key.partition == "fetch#hub");
        for page in Vec::<FetchPage>::from_iter(pages.map(|item| decode(item).unwrap())) {
            self.apply(|draft, _| commands::tidy(draft, &page, &BTreeMap::new()));
        }
        listed[0].id
    }

    pub fn admitted(&mut self, hub_id: &str, qos: Qos) -> MessageId {
        self.apply(|draft, book| commands::submit(draft, book, &new_message(hub_id, qos))).0.id
    }

    pub fn decide(&mut self, claimed: &Claimed, verdict: Verdict<'_>) -> Option<Message> {
        let resolved = Some((ResolvedNamespace("b".parse().unwrap()), "it has the datasource".to_owned()));
        let findings = Findings { root: Some(ElementName::from_braces("Note")), resolved, ..Findings::default() };
        self.apply(|draft, book| commands::decide(draft, (book, 1), claimed, (&findings, &verdict)))
    }

    pub fn accepted(&mut self, hub_id: &str, qos: Qos, receivers: &[&str]) -> Claimed {
        let id = self.admitted(hub_id, qos);
        let claimed = self.claim(id).unwrap();
        let targets = Vec::from_iter(receivers.iter().map(|receiver| Target { pair: pair(receiver), route: None }));
        self.decide(&claimed, Verdict::Accepted(&targets));
        claimed
    }

    /// To one receiver, with its acknowledgement owed.
    pub fn routed(&mut self, hub_id: &str, qos: Qos) -> MessageId {
        let claimed = self.accepted(hub_id, qos, &["billing"]);
        self.apply(|draft, book| commands::advance(draft, book, &claimed));
        claimed.message.id
    }

    /// One attempt, which succeeds if there is no fault.
    pub fn deliver(&mut self, id: MessageId, fault: Option<Fault>) -> Option<Peer> {
        let (claimed, setback) = (self.claim(id).unwrap(), fault.map(|fault| setback(Code::DeliveryFailed, fault)));
        self.apply(|draft, _| commands::report_delivery(draft, &claimed, setback.as_ref().map_or(Ok("200"), Err)))
    }

    pub fn acknowledge(&mut self, id: MessageId, fault: Option<Fault>) -> Option<Peer> {
        let (_, claimed) = self.claim_acknowledgement(id).unwrap();
        let setback = fault.map(|fault| setback(Code::AckFailed, fault));
        let outcome = setback.as_ref().map_or(Ok(("key", "sha", "200")), Err);
        self.apply(|draft, _| commands::report_acknowledgement(draft, &claimed, outcome))
    }

    /// Three messages fail their first attempt. Returns a fourth, which has had none.
    pub fn outage(&mut self, attempt: fn(&mut Self, MessageId, Option<Fault>) -> Option<Peer>) -> MessageId {
        for hub_id in ["o1", "o2", "o3"] {
            let id = self.routed(hub_id, EO);
            attempt(self, id, Some(Fault::Temporary));
        }
        self.routed("o4", EO)
    }
}
