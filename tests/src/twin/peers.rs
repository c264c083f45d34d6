//! The hub and the receivers.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use async_trait::async_trait;
use gridpost_config::{AckSettings, Connection, Interface, Namespace};
use gridpost_domain::{MessageId, MessageTypeName, Pair};
use gridpost_pipeline::ports::*;
use gridpost_xml::ElementName;
use gridpost_xml::soap::{Addressing, Listed, envelope};
use jiff::Timestamp;

use super::{Fault, Operation, Process, State};

#[derive(Debug, Clone)]
pub struct HubEntry {
    /// The receiver's EAN.
    pub mailbox: String,
    pub hub_id: String,
    pub message_id: MessageId,
    pub root: String,
    pub document: String,
    pub is_gone: bool,
    pub gets: u32,
}

#[derive(Debug, Clone)]
pub struct AckCall {
    pub message_id: MessageId,
    pub mailbox: String,
    pub document: String,
}

#[derive(Debug, Clone)]
pub struct ReceiverCall {
    pub at: Timestamp,
    pub message_id: MessageId,
    pub original: MessageId,
    pub pair: Pair,
    pub headers: BTreeMap<&'static str, String>,
    pub body: bytes::Bytes,
    /// When the receiver took it, if it did.
    pub landed_at: Option<Timestamp>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Reply {
    Accept,
    /// Takes it only after a while, whatever has become of the caller.
    AcceptSlowly,
    Busy(Option<Duration>),
    Refuse,
    /// Takes it, and never answers.
    Hang,
    KillWorker,
}

const SLOW_CALL: Duration = Duration::from_secs(8);

fn call_error(fault: Fault) -> CallError {
    let failure =
        if matches!(fault, Fault::Refuse | Fault::Conflict) { Failure::Temporary } else { Failure::UnknownOutcome };
    CallError::new(failure, format!("{fault:?}"))
}

pub(super) struct TwinHub(pub Rc<Process>);

struct Session {
    process: Rc<Process>,
    mailbox: String,
}

#[async_trait(?Send)]
impl Hub for TwinHub {
    async fn open(&self, connection: &Connection, _: &Namespace) -> Result<Box<dyn HubSession>, CallError> {
        Ok(Box::new(Session { process: self.0.clone(), mailbox: connection.receiver_ean.to_string() }))
    }
}

/// Counts a get for as long as it lasts, even if its process dies.
struct GetUnderWay<'a>(&'a Session);

impl<'a> GetUnderWay<'a> {
    fn begin(session: &'a Session) -> Self {
        let state = &mut *session.process.shared.state.borrow_mut();
        let count = state.gets_under_way.entry(session.mailbox.clone()).or_default();
        *count += 1;
        if *count > 2 {
            state.violations.push("more than two gets at once".to_owned());
        }
        Self(session)
    }
}

impl Drop for GetUnderWay<'_> {
    fn drop(&mut self) {
        *self.0.process.shared.state.borrow_mut().gets_under_way.entry(self.0.mailbox.clone()).or_default() -= 1;
    }
}

#[async_trait(?Send)]
impl HubSession for Session {
    async fn list(&self, _: &[(&MessageTypeName, Option<&str>)], _: Duration) -> Result<Vec<Listed>, CallError> {
        let list = |state: &mut State, now: Timestamp| {
            if state
                .lists
                .iter()
                .filter(|(mailbox, at)| *mailbox == self.mailbox && *at + Duration::from_secs(60) > now)
                .count()
                >= 2
            {
                state.violations.push("more than two lists in a minute".to_owned());
            }
            state.lists.push((self.mailbox.clone(), now));
            let entries = state.hub.iter().filter(|entry| entry.mailbox == self.mailbox && !entry.is_gone);
            entries
                .map(|it| Listed {
                    hub_id: it.hub_id.clone(),
                    root: Some(ElementName::from_braces(&it.root)),
                    ..Listed::default()
                })
                .collect()
        };
        self.process.perform(Operation::List, list).await.map_err(call_error)
    }

    async fn get(&self, hub_id: &str, _: Duration) -> Result<Blob, CallError> {
        let _counted = GetUnderWay::begin(self);
        tokio::time::sleep(Duration::from_millis(self.process.shared.random() % 400)).await;
        let get = |state: &mut State, _| {
            let entry =
                state.hub.iter_mut().find(|it| it.mailbox == self.mailbox && it.hub_id == hub_id && !it.is_gone)?;
            (entry.is_gone, entry.gets) = (state.get_removes, entry.gets + 1);
            Some(Blob::new(envelope("", &entry.document), "text/xml"))
        };
        let found = self.process.perform(Operation::Get, get).await.map_err(call_error)?;
        found.ok_or_else(|| CallError::new(Failure::Temporary, "no such message"))
    }

    fn wrap_acknowledgement(&self, document: &str, _: Addressing) -> Result<String, CallError> {
        Ok(document.to_owned())
    }

    async fn acknowledge(&self, document: String, _: &AckSettings, _: Duration) -> Result<Answer, CallError> {
        let receive = |state: &mut State, _| {
            // Only the reference names the original, and here that is the original's own id.
            let reference = crate::hub::between(&document, "<Received_MarketDocument><mRID>", "<").unwrap();
            let message_id: MessageId = reference.parse().unwrap();
            if document.contains("<code>000<")
                && !state.data.keys().any(|key| key.starts_with("records/") && key.contains(reference))
            {
                state.violations.push(format!("it was accepted before its record was stored: {message_id}"));
            }
            state.acknowledgements.push(AckCall { message_id, mailbox: self.mailbox.clone(), document });
        };
        self.process.perform(Operation::Acknowledge, receive).await.map(|()| Answer::default()).map_err(call_error)
    }

    fn certificates_expire_at(&self) -> Option<Timestamp> {
        None
    }
}

#[async_trait(?Send)]
impl Courier for Process {
    async fn deliver(&self, delivery: &Delivery<'_>) -> Result<Answer, CallError> {
        let receive = |state: &mut State, now: Timestamp| {
            let message = &state.messages[&delivery.message_id];
            if !message.job.is_running(now) {
                state.violations.push(format!("it was sent without a lease: {}", message.id));
            }
            let mut call = ReceiverCall {
                at: now,
                message_id: message.id,
                original: message.parent.unwrap_or(message.id),
                pair: message.pair.clone().unwrap(),
                headers: delivery.headers.iter().cloned().collect(),
                body: delivery.body.clone(),
                landed_at: None,
            };
            let reply = (state.receiver)(&call, &mut state.random);
            call.landed_at = match reply {
                Reply::Accept | Reply::Hang => Some(now),
                Reply::AcceptSlowly => Some(now + SLOW_CALL),
                Reply::Busy(_) | Reply::Refuse | Reply::KillWorker => None,
            };
            state.deliveries.push(call);
            reply
        };
        let outcome = self.perform(Operation::Deliver, receive).await;
        if matches!(outcome, Ok(Reply::AcceptSlowly | Reply::Hang) | Err(Fault::LoseReply | Fault::RepeatedWrite)) {
            tokio::time::sleep(delivery.timeout).await;
        }
        match outcome.map_err(call_error)? {
            Reply::Accept | Reply::AcceptSlowly => Ok(Answer::default()),
            Reply::Busy(retry_after) => {
                Err(CallError { retry_after, ..CallError::new(Failure::Temporary, "HTTP 503") })
            }
            Reply::Refuse => Err(CallError::new(Failure::Permanent, "HTTP 400")),
            Reply::Hang => Err(CallError::new(Failure::UnknownOutcome, "timed out")),
            Reply::KillWorker => {
                self.die().await;
                unreachable!("the dead do not return")
            }
        }
    }

    async fn probe(&self, _: &Interface) -> Result<String, CallError> {
        Ok("the twin is always reachable".to_owned())
    }
}
