//! A hub that takes documents and gives verdicts, by list and get or by peek and dequeue.

use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;
use std::time::Duration;

use async_trait::async_trait;
use gridpost_config::AckSettings;
use gridpost_domain::{ConnectionId, MessageId};
use gridpost_ledger::Message;
use gridpost_runtime::ports::{
    Acknowledging, Blob, CallError, DatahubSession, Failure, Listing, Outgoing, Peeked, Peeking, Reply, Sending,
    SoapSession, Taken, WantedType,
};
use gridpost_xml::soap::{Addressing, Listed, envelope};
use jiff::Timestamp;

use super::process::Process;
use super::receivers::call_error;
use super::{Call, Operation, State};
use crate::between;

/// The id of its connection, and the host of that's address.
pub const NAME: &str = "exchange";

/// How a verdict names its document.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Naming {
    OurId,
    HubsId,
    ReferenceAlone,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Form {
    Plain,
    /// Against its schema, if it is a refusal.
    Invalid,
    /// It quotes the document's series, and not the document.
    AboutSeries,
    /// It joins another verdict for the same party that is still to come, if there is one.
    Bundled,
}

/// What the hub does with a document. The document itself says whether it is good.
#[derive(Debug, Clone, Copy)]
pub struct Habit {
    pub naming: Naming,
    pub form: Form,
    pub delay: Duration,
    /// Of the verdict, each under a hub id of its own.
    pub copies: usize,
}

#[derive(Debug, Clone)]
pub struct SentRequest {
    pub call: Call,
    pub request: String,
    /// The hub took it, and had not had it before.
    pub is_new: bool,
}

#[derive(Debug, Clone)]
pub struct Waiting {
    pub hub_id: String,
    pub text: String,
    visible_at: Timestamp,
    pub is_gone: bool,
}

#[derive(Default)]
pub struct Exchange {
    pub sendings: Vec<SentRequest>,
    pub mailbox: Vec<Waiting>,
    /// By the `value` of the document. One with none gets no verdict.
    pub habits: BTreeMap<String, Habit>,
    /// Every list and peek fails until then.
    pub deaf_until: Option<Timestamp>,
    /// The next peeks give only this many bytes each.
    pub cuts: VecDeque<usize>,
    pub refuses_dequeues: bool,
}

pub fn field<'a>(text: &'a str, name: &str) -> &'a str {
    between(text, &format!("<{name}>"), "<").unwrap_or_default()
}

pub fn id_of(hub_id: &str) -> MessageId {
    MessageId::from_hub(&NAME.parse::<ConnectionId>().unwrap(), hub_id)
}

/// `about` is the document's `value`, which only the judge reads.
pub fn verdict(reference: &str, receiver: &str, about: &str, reason: &str) -> String {
    verdicts(receiver, &item(reference, about, reason))
}

pub fn verdicts(receiver: &str, items: &str) -> String {
    format!("<Verdict><receiver_MarketParticipant.mRID>{receiver}</receiver_MarketParticipant.mRID>{items}</Verdict>")
}

pub fn item(reference: &str, about: &str, reason: &str) -> String {
    let code = if reason.is_empty() { "A01" } else { "A02" };
    format!(
        "<Item><about>{about}</about><reference>{reference}</reference>\
         <Reason><code>{code}</code><text>{reason}</text></Reason></Item>"
    )
}

pub fn made_invalid(verdict: &str) -> String {
    verdict.replace("<Verdict>", "<Verdict xmlns:xsi='http://www.w3.org/2001/XMLSchema-instance' xsi:nil='true'>")
}

impl Exchange {
    pub fn post(&mut self, text: String, visible_at: Timestamp) -> MessageId {
        let hub_id = format!("x{}", self.mailbox.len());
        self.mailbox.push(Waiting { hub_id: hub_id.clone(), text, visible_at, is_gone: false });
        id_of(&hub_id)
    }

    fn answer(&mut self, request: &str, hubs_id: &str, is_new: bool, now: Timestamp) {
        let value = field(request, "value");
        let Some(habit) = self.habits.get(value).copied() else { return };
        let reason = match is_new {
            false => "TEN-500023",
            true if value.starts_with("bad") => "TEN-100243",
            true => "",
        };
        let correlation_id = match habit.naming {
            Naming::OurId => Some(field(request, "correlationId").to_owned()),
            Naming::HubsId => Some(hubs_id.to_owned()),
            Naming::ReferenceAlone => None,
        };
        let header = Addressing { correlation_id, ..Addressing::default() }.to_header();
        let series = if habit.form == Form::AboutSeries { between(request, "<Series><mRID>", "<") } else { None };
        let reference = series.unwrap_or(field(request, "mRID"));
        let receiver = field(request, "senderId");
        let is_open = |it: &&mut Waiting| {
            let is_for_them = field(&it.text, "receiver_MarketParticipant.mRID") == receiver;
            it.visible_at > now && is_for_them && !it.text.contains("xsi:nil") && !it.text.contains("TEN-500023")
        };
        if habit.form == Form::Bundled
            && is_new
            && habit.copies > 0
            && let Some(bundle) = self.mailbox.iter_mut().find(is_open)
        {
            bundle.text = bundle.text.replace("</Verdict>", &format!("{}</Verdict>", item(reference, value, reason)));
            return;
        }
        let mut text = envelope(&header, &verdict(reference, receiver, value, reason));
        if habit.form == Form::Invalid && !reason.is_empty() {
            text = made_invalid(&text);
        }
        (0..habit.copies).for_each(|_| _ = self.post(text.clone(), now + habit.delay));
    }

    fn visible(&mut self, now: Timestamp) -> impl Iterator<Item = &mut Waiting> {
        self.mailbox.iter_mut().filter(move |it| !it.is_gone && it.visible_at <= now)
    }
}

pub(super) struct Session {
    pub process: Rc<Process>,
    pub is_soap: bool,
}

impl Session {
    fn listen(&self) -> Result<(), CallError> {
        let is_deaf = self.process.shared.state.borrow().exchange.deaf_until > Some(self.process.shared.now());
        if is_deaf { Err(CallError::new(Failure::Temporary, "HTTP 503")) } else { Ok(()) }
    }

    async fn perform<T>(
        &self,
        operation: Operation,
        effect: impl FnOnce(&mut State, Timestamp) -> T,
    ) -> Result<T, CallError> {
        self.process.perform(operation, effect).await.map_err(call_error)
    }
}

#[async_trait(?Send)]
impl Listing for Session {
    async fn list(&self, _: &[WantedType<'_>], _: Duration) -> Result<Vec<Listed>, CallError> {
        self.listen()?;
        let listed = |it: &mut Waiting| Listed { hub_id: it.hub_id.clone(), ..Listed::default() };
        self.perform(Operation::List, |state, now| state.exchange.visible(now).map(listed).collect()).await
    }

    async fn get(&self, hub_id: &str, _: Duration) -> Result<Blob, CallError> {
        let find =
            |state: &mut State, _| state.exchange.mailbox.iter().find(|it| it.hub_id == hub_id).unwrap().text.clone();
        Ok(Blob::new(self.perform(Operation::Get, find).await?, "text/xml"))
    }
}

#[async_trait(?Send)]
impl Peeking for Session {
    async fn peek(&self, _: &str, _: Duration) -> Result<Option<Peeked>, CallError> {
        self.listen()?;
        let peek = |state: &mut State, now| {
            let Waiting { hub_id, mut text, .. } = state.exchange.visible(now).next()?.clone();
            text.truncate(state.exchange.cuts.pop_front().unwrap_or(usize::MAX));
            Some(Peeked { hub_id, blob: Blob::new(text, "text/xml") })
        };
        self.perform(Operation::Get, peek).await
    }

    async fn dequeue(&self, hub_id: &str, _: Duration) -> Result<(), CallError> {
        if self.process.shared.state.borrow().exchange.refuses_dequeues {
            return Err(CallError::new(Failure::Temporary, "HTTP 500"));
        }
        let dequeue = |state: &mut State, _| {
            let waiting = state.exchange.mailbox.iter_mut().find(|it| it.hub_id == hub_id).unwrap();
            waiting.is_gone = true;
            let id = id_of(hub_id);
            let text = waiting.text.as_bytes();
            let is_stored = state.data.iter().any(|(key, blob)| key.contains(&id.to_string()) && blob.bytes == text);
            if !is_stored || !state.items.contains_key(&Message::key_of(id)) {
                state.violations.push(format!("it was dequeued before it was stored: {hub_id}"));
            }
        };
        self.perform(Operation::Acknowledge, dequeue).await
    }
}

#[async_trait(?Send)]
impl Sending for Session {
    fn wrap_document(&self, element: &str, addressing: Addressing) -> Result<String, CallError> {
        Ok(envelope(&addressing.to_header(), element))
    }

    async fn send(&self, Outgoing { request, is_repeated, timeout, .. }: Outgoing<'_>) -> Result<Taken, CallError> {
        let request = String::from_utf8_lossy(&request).into_owned();
        let mut call = Call::begin(&self.process);
        let is_soap = self.is_soap;
        let receive = |state: &mut State| {
            let ack = super::AckCall {
                call: call.clone(),
                message_id: id_of(""),
                mailbox: NAME.into(),
                document: String::new(),
            };
            call.decide((state.hub_takes)(&ack, &mut state.random));
            let exchange = &mut state.exchange;
            let id = field(&request, "technicalMessageId");
            let is_known =
                exchange.sendings.iter().any(|it| it.is_new && field(&it.request, "technicalMessageId") == id);
            let number = exchange.sendings.len();
            let is_new = call.landed_at.is_some() && !is_known;
            if is_new || is_soap && call.landed_at.is_some() {
                exchange.answer(&request, &format!("hub-{number}"), is_new, call.at);
            }
            exchange.sendings.push(SentRequest { call, request, is_new });
            number
        };
        let recorded: fn(&mut State, usize) -> &mut Call = |state, at| &mut state.exchange.sendings[at].call;
        let number = self.process.hand_over(Operation::Acknowledge, timeout, receive, recorded).await?;
        if !is_soap && !is_repeated && !self.process.shared.state.borrow().exchange.sendings[number].is_new {
            self.process.shared.state.borrow_mut().violations.push("a repeat was not known to be one".to_owned());
            return Err(CallError::new(Failure::Permanent, "00101"));
        }
        Ok(Taken { reply: Reply::default(), correlation_id: Some(format!("hub-{number}")) })
    }
}

#[async_trait(?Send)]
impl Acknowledging for Session {
    fn wrap_acknowledgement(&self, _: &str, _: Addressing) -> Result<String, CallError> {
        Err(CallError::new(Failure::Permanent, "the connection's protocol has no acknowledgements"))
    }

    async fn acknowledge(&self, _: String, _: &AckSettings, _: Duration) -> Result<Reply, CallError> {
        panic!("no request was made to be sent")
    }
}

impl SoapSession for Session {
    fn certificates_expire_at(&self) -> Option<Timestamp> {
        None
    }
}

impl DatahubSession for Session {}
