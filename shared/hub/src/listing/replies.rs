//! What the hub gave for a message. Each reply under a good status is stored, and only then judged.

use std::time::Duration;

use gridpost_decide::{classification_of, identify};
use gridpost_domain::{Code, Problem, sha256_hex};
use gridpost_ledger::{Classification, Message, Overrides, PayloadFacts, Result, Stamp, keys};
use gridpost_runtime::ports::Blob;
use gridpost_runtime::{Invocation, as_payload};
use gridpost_xml::soap::{ReplyKind, classify_reply};

const STORING_PERCENT: i32 = 90;

#[derive(Clone)]
pub(super) enum ReplyContent {
    /// Valid or not, it can take its place in line.
    Message(Classification),
    /// A document with no type or no queue name, which takes an operator.
    Unplaced(Problem),
    /// The hub said no, or was cut off.
    NoMessage(String),
    /// It may hold the message, in a form that we do not know.
    Unreadable(String),
}

#[derive(Clone)]
pub(super) struct StoredReply {
    pub number: u32,
    pub facts: PayloadFacts,
    pub finding: ReplyContent,
}

pub(super) struct Replies<'a> {
    pub invocation: &'a Invocation<'a>,
    pub message: &'a Message,
    pub wrapper: Option<&'a str>,
    /// From the first.
    pub stored: Vec<StoredReply>,
}

/// A stored reply with which a listed message can take its place in line.
pub struct UsableReply {
    pub number: u32,
    pub facts: PayloadFacts,
    pub classification: Classification,
}

impl UsableReply {
    /// The first, as a poll would find it.
    pub async fn of(invocation: &Invocation<'_>, message: &Message, wrapper: Option<&str>) -> Result<Option<Self>> {
        let mut replies = Replies { invocation, message, wrapper, stored: Vec::new() };
        replies.read_earlier().await?;
        Ok(replies.stored.into_iter().find_map(|StoredReply { number, facts, finding }| match finding {
            ReplyContent::Message(classification) => Some(Self { number, facts, classification }),
            _ => None,
        }))
    }
}

impl Replies<'_> {
    /// The hub may have dropped the message since an earlier get, and the configuration may have learned to read it.
    pub async fn read_earlier(&mut self) -> Result<()> {
        while self.usable().is_none()
            && let Some(blob) = self.invocation.services.data.get(&self.next_key()).await?
        {
            self.judge(&blob);
        }
        Ok(())
    }

    /// If a get removes the message, this copy is the only one: keep trying for as long as there is time.
    pub async fn keep(&mut self, reply: Blob) -> Result<&StoredReply> {
        let sha256 = sha256_hex(&reply.bytes);
        loop {
            if let Some(same) = self.stored.iter().position(|stored| stored.facts.sha256 == sha256) {
                return Ok(&self.stored[same]);
            }
            match self.store_next(&reply).await {
                Ok(stored) => self.judge(&stored),
                Err(_) if self.invocation.is_within(STORING_PERCENT) => {
                    tokio::time::sleep(Duration::from_secs(1)).await
                }
                Err(error) => return Err(error),
            }
        }
    }

    /// Returns what lies there, which is another reply if a poll that outlived its lease came first.
    async fn store_next(&self, reply: &Blob) -> Result<Blob> {
        let services = self.invocation.services;
        let key = self.next_key();
        let stamped = reply.clone().stamped(Stamp::of_received(self.message, self.invocation.now()));
        if services.data.create(&key, stamped).await? { Ok(reply.clone()) } else { services.stored(&key).await }
    }

    fn next_key(&self) -> String {
        keys::reply(self.message.id(), self.stored.len() as u32)
    }

    pub fn usable(&self) -> Option<&StoredReply> {
        self.stored.iter().find(|reply| matches!(reply.finding, ReplyContent::Message(_)))
    }

    /// The one that counts as the payload. Short of a usable one, that is the likeliest to hold the document.
    pub fn best(&self) -> Option<&StoredReply> {
        self.usable().or_else(|| self.stored.iter().rev().max_by_key(|reply| reply.facts.size))
    }

    pub fn has_unreadable(&self) -> bool {
        self.stored.iter().any(|reply| matches!(reply.finding, ReplyContent::Unreadable(_)))
    }

    fn judge(&mut self, reply: &Blob) {
        let sha256 = sha256_hex(&reply.bytes);
        let wrapper = self.wrapper.map(str::to_owned);
        let facts = PayloadFacts { id: self.message.id(), sha256, size: reply.bytes.len(), wrapper };
        self.stored.push(StoredReply { number: self.stored.len() as u32, facts, finding: self.finding_in(reply) });
    }

    fn finding_in(&self, reply: &Blob) -> ReplyContent {
        let payload = as_payload(reply, self.wrapper);
        let message = self.message;
        let kind = classify_reply(payload);
        match kind {
            ReplyKind::Fault(_) | ReplyKind::CutOff => return ReplyContent::NoMessage(kind.describe()),
            ReplyKind::HtmlPage | ReplyKind::EmptyBody => return ReplyContent::Unreadable(kind.describe()),
            ReplyKind::Archive if payload.is_damaged_archive() => {
                return ReplyContent::NoMessage("an archive that is damaged or cut off".to_owned());
            }
            ReplyKind::Content | ReplyKind::Archive | ReplyKind::NotSoap => {}
        }
        let Some(set) = self.invocation.config().config_set_of(&message.polled().0) else {
            let detail = format!("namespace {} is not in the configuration", message.polled().0);
            return ReplyContent::Unplaced(Problem::new(Code::UnknownNamespace, detail));
        };
        let content_type = message.hub().and_then(|hub| hub.content_type.as_deref());
        let none = Overrides::default();
        let problem = match identify(set, payload, content_type, Some(message.message_type()), &none) {
            Ok(classification) => return ReplyContent::Message(classification),
            Err(problem) => problem,
        };
        match problem.code {
            Code::UnknownMessageType | Code::BadConfiguration => ReplyContent::Unplaced(problem),
            Code::NotWellFormed if kind == ReplyKind::NotSoap => ReplyContent::Unreadable(kind.describe()),
            // `process` rejects it, so its place matters to nobody.
            _ => match set.named_type(message.message_type(), None).map(|it| classification_of(it, None, &none)) {
                Some(Ok(as_listed)) => ReplyContent::Message(as_listed),
                _ => ReplyContent::Message(Classification::unknown(&none)),
            },
        }
    }
}
