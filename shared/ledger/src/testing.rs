//! A table in memory, and the way to each phase, for the tests beside the commands.

use std::collections::BTreeMap;
use std::time::Duration;

use gridpost_domain::{
    Code, ConnectionId, ElementName, LedgerConfig, MessageId, MessageTypeName, NamespaceId, Pair, PolledNamespace,
    Problem, Qos, ReceiverAccess, ReceiverId, ResolvedNamespace, RetryPolicy, State, Target, Terms, Tuning,
};
use jiff::Timestamp;

use crate::commands;
use crate::commands::{Acceptance, ClaimRequest, Claimed, ClaimedAck, Decided, Decision, Reported, SentAck};
use crate::*;

pub const EO: Qos = Qos::ExactlyOnce;
pub const EOIO: Qos = Qos::ExactlyOnceInOrder;
pub const LEASE: Duration = Duration::from_secs(60);
pub const RETENTION: Duration = Duration::from_secs(100 * 24 * 3600);

/// Every type is acknowledged, and every peer gets two attempts.
#[derive(Default)]
pub struct TestConfig {
    pub tuning: Tuning,
    pub is_paused: bool,
    pub is_removed: bool,
    pub splits: bool,
}

const RETRY: RetryPolicy =
    RetryPolicy { max_attempts: 2, first_delay: Duration::from_secs(10), max_delay: Duration::from_secs(100) };

impl LedgerConfig for TestConfig {
    type AckSettings = ();

    fn answer_terms(&self, _: &Pair) -> Option<gridpost_domain::AnswerTerms> {
        None
    }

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

    fn access(&self, receiver: &ReceiverId, _: &NamespaceId) -> ReceiverAccess {
        if self.is_removed {
            ReceiverAccess::NoSuchReceiver
        } else if receiver.as_str() == "anothers" {
            ReceiverAccess::Denied
        } else {
            ReceiverAccess::Allowed
        }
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

pub fn failed_attempt(code: Code, kind: FailureKind) -> FailedAttempt {
    FailedAttempt { problem: problem(code), kind, was_sent: true, may_have_arrived: false, retry_after: None }
}

pub fn connection() -> ConnectionId {
    "hub".parse().unwrap()
}

pub fn pair(receiver: &str) -> Pair {
    Pair { receiver: receiver.parse().unwrap(), interface: "in".parse().unwrap() }
}

/// From the hub, with its payload. All that are EOIO share one queue name.
pub fn new_message(hub_id: &str, qos: Qos) -> Message {
    let classification = Classification {
        message_type: "Note".parse().unwrap(),
        qos,
        queue_name: (qos == EOIO).then(|| "meter".parse().unwrap()),
        keys: SearchKeys::default(),
    };
    let origin = Origin::Hub(HubOrigin::new(&connection(), hub_id, "hub"));
    let source = Source::new(origin, PolledNamespace("a".parse().unwrap()), None, Timestamp::UNIX_EPOCH);
    let payload = PayloadFacts::of(MessageId::from_hub(&connection(), hub_id), b"<Note/>");
    let incoming = Incoming {
        source,
        classification,
        payload,
        ordinal: 0,
        reply_number: 0,
        stored_at: Timestamp::UNIX_EPOCH,
        config_version: 0,
    };
    Message::received(&incoming)
}

pub fn root() -> ElementName {
    ElementName::from_braces("Note")
}

pub fn accept(receivers: &[&str]) -> Decision {
    let targets = receivers.iter().map(|receiver| Target { pair: pair(receiver), route: None }).collect();
    Decision::Accept(Acceptance {
        root: root(),
        targets,
        business_keys: Vec::new(),
        skips_record: false,
        owners_edition: 0,
    })
}

#[derive(Default)]
pub struct TestLedger {
    pub items: BTreeMap<Key, Item>,
    pub now: Timestamp,
    pub config: TestConfig,
    /// Of the last command.
    pub effects: Effects,
    last_token: Token,
}

impl TestLedger {
    pub fn apply<T>(&mut self, command: impl Fn(&mut Transaction, &TestConfig) -> Applied<T>) -> T {
        let mut transaction = Transaction { now: self.now, retention: RETENTION, ..Transaction::default() };
        let outcome = loop {
            let keys = match command(&mut transaction, &self.config) {
                Ok(outcome) => break outcome,
                Err(Halt::Trouble(error)) => panic!("{error}"),
                Err(Halt::Need(Need::Items(keys))) => keys,
                Err(Halt::Need(
                    Need::ItemToChange(key)
                    | Need::ItemToChangeIf(key, _)
                    | Need::ItemToCreate(key)
                    | Need::RareItem(key),
                )) => vec![key],
                Err(Halt::Need(Need::FirstItemOf(partition))) => {
                    let first = self.items.values().find(|item| item.key.partition == partition).cloned();
                    transaction.first_items.insert(partition, first);
                    Vec::new()
                }
            };
            transaction.items.extend(keys.into_iter().map(|key| (key.clone(), self.items.get(&key).cloned())));
            transaction.effects = Effects::default();
        };
        self.effects = transaction.effects;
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
        AckJob::inline_in(&self.message(id)).or_else(own_item)
    }

    pub fn page(&self) -> Option<FetchPage> {
        self.items.values().find(|item| item.key.partition == "fetch#hub").map(|item| decode(item).unwrap())
    }

    pub fn standing(&self, id: MessageId) -> (State, Option<Code>) {
        let message = self.message(id);
        (message.state(), message.problem().map(|problem| problem.code))
    }

    pub fn rung(&self) -> Vec<Queue> {
        self.effects.rings.iter().map(|ringing| ringing.queue.clone()).collect()
    }

    pub fn claim_request(&mut self, queue: Option<Queue>) -> ClaimRequest {
        self.last_token += 1;
        ClaimRequest {
            lease: Lease { token: self.last_token, until: self.now + LEASE },
            config_version: 1,
            queue,
            is_early: false,
        }
    }

    /// By the worker whose message it is.
    pub fn claim(&mut self, id: MessageId) -> Option<Claimed> {
        let seen = self.message(id);
        let claim_request = self.claim_request(seen.phase.queue());
        self.apply(|transaction, config| commands::claim(transaction, config, &claim_request, &seen))
    }

    pub fn claim_acknowledgement(&mut self, id: MessageId) -> Option<ClaimedAck> {
        let seen = self.ack(id).unwrap();
        let claim_request = self.claim_request(Some(Queue::Acknowledgements));
        self.apply(|transaction, config| {
            commands::claim_acknowledgement(transaction, config, &claim_request, &seen, None)
        })
    }

    pub fn listed(&mut self, hub_id: &str, qos: Qos) -> MessageId {
        let Message { id, source, document, .. } = new_message(hub_id, qos);
        let listed = [Message::listed(id, source, document.message_type, qos, 0)];
        self.apply(|transaction, _| commands::list(transaction, &connection(), &listed));
        let pages = self.items.values().filter(|item| item.key.partition == "fetch#hub");
        for page in Vec::<FetchPage>::from_iter(pages.map(|item| decode(item).unwrap())) {
            self.apply(|transaction, _| commands::tidy(transaction, &page, &BTreeMap::new()));
        }
        listed[0].id
    }

    pub fn admitted(&mut self, hub_id: &str, qos: Qos) -> MessageId {
        let new = new_message(hub_id, qos);
        self.apply(|transaction, config| commands::admit(transaction, config, &new));
        new.id
    }

    pub fn decide(&mut self, claimed: &Claimed, decision: Decision) -> Decided {
        let namespace = ResolvedNamespace("b".parse().unwrap());
        let placement = Placement::Resolved { namespace, reason: "it has the datasource".to_owned() };
        let findings = Findings { root: Some(root()), placement, ..Findings::default() };
        self.apply(|transaction, config| commands::decide(transaction, config, 1, claimed, &findings, &decision))
    }

    pub fn accepted(&mut self, hub_id: &str, qos: Qos, receivers: &[&str]) -> Claimed {
        let id = self.admitted(hub_id, qos);
        let claimed = self.claim(id).unwrap();
        self.decide(&claimed, accept(receivers));
        claimed
    }

    /// To one receiver, with its acknowledgement owed.
    pub fn routed(&mut self, hub_id: &str, qos: Qos) -> MessageId {
        let claimed = self.accepted(hub_id, qos, &["billing"]);
        self.apply(|transaction, config| commands::advance(transaction, config, &claimed));
        claimed.message.id
    }

    /// One attempt, which succeeds if there is no fault.
    pub fn deliver(&mut self, id: MessageId, kind: Option<FailureKind>) -> Reported {
        let claimed = self.claim(id).unwrap();
        let failed_attempt = kind.map(|kind| failed_attempt(Code::DeliveryFailed, kind));
        self.apply(|transaction, _| {
            commands::report_delivery(transaction, &claimed, failed_attempt.as_ref().map_or(Ok("200"), Err))
        })
    }

    pub fn acknowledge(&mut self, id: MessageId, kind: Option<FailureKind>) -> Reported {
        let claimed = self.claim_acknowledgement(id).unwrap().claim;
        let sent = SentAck { key: "key".into(), sha256: "sha".into(), reply: "200".into() };
        let failed_attempt = kind.map(|kind| failed_attempt(Code::AckFailed, kind));
        let outcome = failed_attempt.as_ref().map_or(Ok(&sent), Err);
        self.apply(|transaction, _| commands::report_acknowledgement(transaction, &claimed, outcome))
    }

    /// Three messages fail their first attempt. Returns a fourth, which has had none.
    pub fn outage(&mut self, attempt: fn(&mut Self, MessageId, Option<FailureKind>) -> Reported) -> MessageId {
        for hub_id in ["o1", "o2", "o3"] {
            let id = self.routed(hub_id, EO);
            attempt(self, id, Some(FailureKind::Temporary));
        }
        self.routed("o4", EO)
    }
}
