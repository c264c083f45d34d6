//! The hub.

use std::rc::Rc;
use std::time::Duration;

use async_trait::async_trait;
use gridpost_config::AckSettings;
use gridpost_decide::Plan;
use gridpost_domain::{ElementName, MessageId};
use gridpost_runtime::ports::{
    Acknowledging, Blob, CallError, Failure, Listing, Outgoing, Reply, Sending, SoapSession, Taken, WantedType,
};
use gridpost_xml::soap::{Addressing, Listed, classify_reply, envelope};
use gridpost_xml::{Payload, soap};
use jiff::Timestamp;

use super::process::Process;
use super::receivers::{call_error, replied, timed_out};
use super::{Call, Operation, State};
use crate::between;

const MINUTE: Duration = Duration::from_secs(60);

#[derive(Debug, Clone)]
pub struct HubEntry {
    /// The receiver's EAN.
    pub mailbox: String,
    pub hub_id: String,
    pub message_id: MessageId,
    /// What the list calls its type.
    pub root: String,
    pub document: String,
    pub is_gone: bool,
}

/// The first four hold the document, and so remove it from a hub that removes on get.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum GetReply {
    Proper,
    /// With no envelope.
    Bare,
    CutOff,
    /// In a form that gridpost does not know.
    Garbled,
    /// `<Error>` where the document should be, under 200.
    ErrorDocument,
    HtmlPage,
    Fault(u16),
    Hang,
}

#[derive(Debug, Clone)]
pub struct GetCall {
    pub at: Timestamp,
    pub message_id: MessageId,
    pub reply: GetReply,
    /// What reached the caller under 200.
    pub received: Option<String>,
    pub life: usize,
}

#[derive(Debug, Clone)]
pub struct AckCall {
    pub call: Call,
    pub message_id: MessageId,
    pub mailbox: String,
    pub document: String,
}

pub(super) struct Session {
    pub process: Rc<Process>,
    pub mailbox: String,
}

/// Counts a call for as long as it lasts, even if its process dies.
struct UnderWay<'a>(&'a Session, (Operation, String, Timestamp));

impl<'a> UnderWay<'a> {
    fn begin(session: &'a Session, operation: Operation, most: usize) -> Self {
        let state = &mut *session.process.shared.state.borrow_mut();
        let now = session.process.shared.now();
        // Those from before a freeze have long been answered.
        let is_alike = |(kind, mailbox, began): &&(Operation, String, Timestamp)| {
            *kind == operation && *mailbox == session.mailbox && *began + MINUTE > now
        };
        if state.calls_under_way.iter().filter(is_alike).count() >= most {
            state.violations.push(format!("more than {most} calls at once: {operation:?}"));
        }
        let call = (operation, session.mailbox.clone(), now);
        state.calls_under_way.push(call.clone());
        Self(session, call)
    }
}

impl Drop for UnderWay<'_> {
    fn drop(&mut self) {
        let calls = &mut self.0.process.shared.state.borrow_mut().calls_under_way;
        calls.remove(calls.iter().position(|call| *call == self.1).unwrap());
    }
}

impl GetReply {
    pub fn is_usable(self) -> bool {
        matches!(self, Self::Proper | Self::Bare)
    }

    fn write(self, document: &str, number: usize) -> (u16, String) {
        let fault = format!("<soapenv:Fault><faultstring>no such message ({number})</faultstring></soapenv:Fault>");
        match self {
            Self::Proper => (200, envelope("", document)),
            Self::Bare => (200, document.to_owned()),
            Self::CutOff => (200, envelope("", document).replace("</soapenv:Body></soapenv:Envelope>", "")),
            Self::Garbled => (200, format!("PK{}", document.replace(['<', '>'], "|"))),
            Self::ErrorDocument => (200, envelope("", "<GetResponse><Error><Code>7</Code></Error></GetResponse>")),
            Self::HtmlPage => (200, "<html><body>Closed for maintenance</body></html>".to_owned()),
            Self::Fault(status) => (status, envelope("", &fault)),
            Self::Hang => (0, String::new()),
        }
    }
}

impl Session {
    fn give(&self, state: &mut State, hub_id: &str) -> (usize, u16, String) {
        let entry = state.hub.iter_mut().find(|it| it.mailbox == self.mailbox && it.hub_id == hub_id).unwrap();
        let reply = if entry.is_gone { GetReply::Fault(500) } else { (state.hub_gives)(entry, &mut state.random) };
        entry.is_gone |=
            state.get_removes && (reply.is_usable() || matches!(reply, GetReply::CutOff | GetReply::Garbled));
        state.gets.push(GetCall {
            at: self.process.shared.now(),
            message_id: entry.message_id,
            reply,
            received: None,
            life: self.process.life,
        });
        let (status, text) = reply.write(&entry.document, state.gets.len());
        (state.gets.len() - 1, status, text)
    }
}

#[async_trait(?Send)]
impl Listing for Session {
    async fn list(&self, _: &[WantedType<'_>], timeout: Duration) -> Result<Vec<Listed>, CallError> {
        let now = self.process.shared.now();
        let delay = self.process.shared.state.borrow().list_delay;
        tokio::time::sleep(delay.min(timeout)).await;
        if delay >= timeout {
            return Err(timed_out());
        }
        let list = |state: &mut State, _| {
            let window = MINUTE - 2 * state.skew;
            if state.lists.iter().filter(|(mailbox, at)| *mailbox == self.mailbox && *at + window > now).count() >= 2 {
                state.violations.push("more than two lists in a minute".to_owned());
            }
            state.lists.push((self.mailbox.clone(), now));
            let entries = state.hub.iter().filter(|entry| entry.mailbox == self.mailbox && !entry.is_gone);
            let listed = |entry: &HubEntry| Listed {
                hub_id: entry.hub_id.clone(),
                root: state.list_names_types.then(|| ElementName::from_braces(&entry.root)),
                ..Listed::default()
            };
            entries.map(listed).collect()
        };
        self.process.perform(Operation::List, list).await.map_err(call_error)
    }

    async fn get(&self, hub_id: &str, timeout: Duration) -> Result<Blob, CallError> {
        if timeout.is_zero() {
            return Err(timed_out());
        }
        let _counted = UnderWay::begin(self, Operation::Get, 2);
        tokio::time::sleep(Duration::from_millis(self.process.shared.random() % 400)).await;
        let given = self.process.perform(Operation::Get, |state, _| self.give(state, hub_id)).await;
        let (number, status, text) = given.map_err(call_error)?;
        match status {
            0 => {
                tokio::time::sleep(timeout).await;
                return Err(timed_out());
            }
            200 => self.process.shared.state.borrow_mut().gets[number].received = Some(text.clone()),
            _ => return Err(replied(status, CallError::new(Failure::Temporary, format!("HTTP {status}")))),
        }
        // As the real client does.
        match classify_reply(Payload::new(text.as_bytes())) {
            soap::ReplyKind::Content => Ok(Blob::new(text, "text/xml")),
            other => Err(CallError {
                reply: Some(Box::new(Reply { status: Some(200), body: text.into(), ..Reply::default() })),
                ..CallError::new(Failure::UnknownOutcome, format!("HTTP 200: the reply is {}", other.describe()))
            }),
        }
    }
}

#[async_trait(?Send)]
impl Acknowledging for Session {
    fn wrap_acknowledgement(&self, document: &str, _: Addressing) -> Result<String, CallError> {
        Ok(document.to_owned())
    }

    async fn acknowledge(&self, document: String, _: &AckSettings, timeout: Duration) -> Result<Reply, CallError> {
        let _counted = UnderWay::begin(self, Operation::Acknowledge, 10);
        let call = Call::begin(&self.process);
        let receive = |state: &mut State| {
            // An original with no serial number to quote is referred to by gridpost's own id.
            let reference = between(&document, "<Received_MarketDocument><mRID>", "<").unwrap();
            let by_serial = reference.parse().ok().map(|serial: usize| state.story.documents[serial].id);
            let message_id = by_serial.unwrap_or_else(|| reference.parse().unwrap());
            let has_record = |name| state.data.contains_key(&format!("records/namespace={name}/{message_id}.json.gz"));
            let is_plan =
                |key: &str| key.starts_with(&format!("payloads/parts/{message_id}.")) && key.ends_with(".json");
            let plans = state.data.iter().filter(|(key, _)| is_plan(key));
            let mut plans = plans.map(|(_, blob)| serde_json::from_slice::<Plan>(&blob.bytes).unwrap());
            let has_parts =
                plans.any(|plan| plan.parts.iter().all(|part| state.messages.contains_key(&part.message_id)));
            let own_text = state.story.documents.iter().find(|it| it.id == message_id).map(|it| &it.text);
            let has_copy = state.story.documents.iter().any(|it| it.id != message_id && Some(&it.text) == own_text);
            if document.contains("<code>000<")
                && state.story.stores_records()
                && !["a", "b", "c"].into_iter().any(has_record)
                && !has_parts
                && !has_copy
            {
                state.violations.push(format!("it was accepted before its record was stored: {message_id}"));
            }
            let mut ack = AckCall { call, message_id, mailbox: self.mailbox.clone(), document };
            let reply = (state.hub_takes)(&ack, &mut state.random);
            ack.call.decide(reply);
            state.acknowledgements.push(ack);
            state.acknowledgements.len() - 1
        };
        self.process
            .hand_over(Operation::Acknowledge, timeout, receive, |state, at| &mut state.acknowledgements[at].call)
            .await?;
        Ok(Reply::default())
    }
}

#[async_trait(?Send)]
impl Sending for Session {
    fn wrap_document(&self, _: &str, _: Addressing) -> Result<String, CallError> {
        panic!("only the exchange takes documents")
    }

    async fn send(&self, _: Outgoing<'_>) -> Result<Taken, CallError> {
        panic!("only the exchange takes documents")
    }
}

impl SoapSession for Session {
    fn certificates_expire_at(&self) -> Option<Timestamp> {
        None
    }
}
