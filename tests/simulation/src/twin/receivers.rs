//! The receivers. They know a call only by its address, headers and body.

use std::collections::BTreeMap;
use std::time::Duration;

use async_trait::async_trait;
use gridpost_config::{BucketTarget, Endpoint, MappingFunction, QueueTarget, SftpTarget, SoapTarget};
use gridpost_domain::{MessageId, Pair};
use gridpost_runtime::ports::{
    AwsChannels, CallError, ChannelClient, Delivery, Failure, Folder, Functions, NetworkChannels, Reply,
};
use jiff::Timestamp;

use super::folders;
use super::process::Process;
use super::{Fault, Operation, State};

const SLOW_CALL: Duration = Duration::from_secs(8);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Reaction {
    Accept,
    /// Takes it only after a while, whatever has become of the caller.
    AcceptSlowly,
    Busy(Option<Duration>),
    /// 400: something is wrong with this message.
    Refuse,
    /// 403 or 404, which say nothing about the message.
    Deny,
    /// Takes it, and never answers.
    Hang,
    KillWorker,
}

/// What became of a call that hands something over.
#[derive(Debug, Clone)]
pub struct Call {
    pub at: Timestamp,
    pub reply: Reaction,
    /// When the peer took it, if it did.
    pub landed_at: Option<Timestamp>,
    pub is_reply_lost: bool,
    /// The caller's place in [`State::lives`].
    pub life: usize,
}

#[derive(Debug, Clone)]
pub struct ReceiverCall {
    pub call: Call,
    /// Its `Idempotency-Key`.
    pub message_id: MessageId,
    pub pair: Pair,
    pub headers: BTreeMap<&'static str, String>,
    pub body: bytes::Bytes,
}

impl std::ops::Deref for ReceiverCall {
    type Target = Call;

    fn deref(&self) -> &Call {
        &self.call
    }
}

impl Call {
    pub(super) fn begin(process: &Process) -> Self {
        Self {
            at: process.shared.now(),
            reply: Reaction::Accept,
            landed_at: None,
            is_reply_lost: true,
            life: process.life,
        }
    }

    pub(super) fn decide(&mut self, reply: Reaction) {
        self.reply = reply;
        self.landed_at = match reply {
            Reaction::Accept | Reaction::Hang => Some(self.at),
            Reaction::AcceptSlowly => Some(self.at + SLOW_CALL),
            Reaction::Busy(_) | Reaction::Refuse | Reaction::Deny | Reaction::KillWorker => None,
        };
    }

    pub fn ends_at(&self) -> Timestamp {
        self.landed_at.unwrap_or(self.at)
    }
}

pub(super) fn call_error(fault: Fault) -> CallError {
    let is_refused = matches!(fault, Fault::Refuse | Fault::Conflict);
    CallError::new(if is_refused { Failure::Temporary } else { Failure::UnknownOutcome }, format!("{fault:?}"))
}

pub(super) fn timed_out() -> CallError {
    CallError::new(Failure::UnknownOutcome, "timed out")
}

pub(super) fn replied(status: u16, error: CallError) -> CallError {
    CallError { reply: Some(Box::new(Reply { status: Some(status), ..Reply::default() })), ..error }
}

impl Process {
    /// `receive` records the call and returns its number, by which `recorded` finds it again.
    pub(super) async fn hand_over(
        &self,
        operation: Operation,
        timeout: Duration,
        receive: impl FnOnce(&mut State) -> usize,
        recorded: fn(&mut State, usize) -> &mut Call,
    ) -> Result<usize, CallError> {
        if timeout.is_zero() {
            return Err(timed_out());
        }
        let outcome = self.perform(operation, |state, _| receive(state)).await;
        if matches!(outcome, Err(Fault::LoseReply | Fault::RepeatedWrite)) {
            tokio::time::sleep(timeout).await;
        }
        let number = outcome.map_err(call_error)?;
        let reply = recorded(&mut self.shared.state.borrow_mut(), number).reply;
        match reply {
            Reaction::AcceptSlowly if timeout >= SLOW_CALL => tokio::time::sleep(SLOW_CALL).await,
            Reaction::AcceptSlowly | Reaction::Hang => {
                tokio::time::sleep(timeout).await;
                return Err(timed_out());
            }
            Reaction::KillWorker => self.die().await,
            _ => {}
        }
        recorded(&mut self.shared.state.borrow_mut(), number).is_reply_lost = false;
        match reply {
            Reaction::Busy(retry_after) => {
                Err(replied(503, CallError { retry_after, ..CallError::new(Failure::Temporary, "HTTP 503") }))
            }
            Reaction::Refuse => Err(replied(400, CallError::new(Failure::Permanent, "HTTP 400"))),
            Reaction::Deny => Err(replied(404, CallError::denial("HTTP 404"))),
            _ => Ok(number),
        }
    }
}

const ONLY_HTTP: &str = "the twins speak only HTTP";

#[async_trait(?Send)]
impl NetworkChannels for Process {
    fn http<'a>(&'a self, endpoint: &'a Endpoint) -> Box<dyn ChannelClient + 'a> {
        Box::new(TwinReceiver { process: self, endpoint })
    }

    fn soap<'a>(&'a self, _: &'a SoapTarget) -> Box<dyn ChannelClient + 'a> {
        panic!("{ONLY_HTTP}")
    }

    fn sftp<'a>(&'a self, _: &'a SftpTarget) -> Box<dyn ChannelClient + 'a> {
        panic!("{ONLY_HTTP}")
    }

    async fn sftp_folder(&self, target: &SftpTarget, _: Duration) -> Result<Box<dyn Folder>, CallError> {
        Ok(Box::new(folders::Session {
            process: self.itself.upgrade().unwrap(),
            name: target.host.clone(),
            is_sftp: true,
        }))
    }
}

#[async_trait(?Send)]
impl AwsChannels for Process {
    fn s3<'a>(&'a self, _: &'a BucketTarget) -> Box<dyn ChannelClient + 'a> {
        panic!("{ONLY_HTTP}")
    }

    fn sqs<'a>(&'a self, _: &'a QueueTarget) -> Box<dyn ChannelClient + 'a> {
        panic!("{ONLY_HTTP}")
    }

    async fn s3_folder(&self, target: &BucketTarget) -> Box<dyn Folder> {
        Box::new(folders::Session {
            process: self.itself.upgrade().unwrap(),
            name: target.bucket.clone(),
            is_sftp: false,
        })
    }
}

#[async_trait(?Send)]
impl Functions for Process {
    async fn invoke(&self, _: &MappingFunction, _: Vec<u8>, _: Duration) -> Result<bytes::Bytes, CallError> {
        panic!("{ONLY_HTTP}")
    }
}

struct TwinReceiver<'a> {
    process: &'a Process,
    endpoint: &'a Endpoint,
}

#[async_trait(?Send)]
impl ChannelClient for TwinReceiver<'_> {
    async fn deliver(&self, delivery: &Delivery<'_>) -> Result<Reply, CallError> {
        let Self { process, endpoint } = self;
        // The format-1 fixture gives all its interfaces one address.
        let (receiver, interface) = endpoint.url.path()[1..].split_once('/').unwrap_or(("one", "x"));
        let headers: BTreeMap<_, _> = delivery.headers.iter().cloned().collect();
        let is_file = headers.contains_key("Gridpost-File-Name");
        let mut call = ReceiverCall {
            call: Call::begin(process),
            message_id: headers["Idempotency-Key"].parse().unwrap(),
            pair: Pair { receiver: receiver.parse().unwrap(), interface: interface.parse().unwrap() },
            headers,
            body: delivery.body.clone(),
        };
        let receive = |state: &mut State| {
            let reply = (state.receiver)(&call, &mut state.random);
            call.call.decide(reply);
            let calls = if is_file { &mut state.files } else { &mut state.deliveries };
            calls.push(call);
            calls.len() - 1
        };
        let recorded: fn(&mut State, usize) -> &mut Call =
            if is_file { |state, at| &mut state.files[at].call } else { |state, at| &mut state.deliveries[at].call };
        process.hand_over(Operation::Deliver, delivery.timeout, receive, recorded).await?;
        // It echoes what it got, so that an answer shows whose it is.
        Ok(Reply { status: Some(200), body: delivery.body.clone(), ..Reply::default() })
    }

    async fn probe(&self, _: Duration) -> Result<String, CallError> {
        Ok("the twin is always reachable".to_owned())
    }
}

impl ReceiverCall {
    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.body).into_owned()
    }

    pub fn message_type(&self) -> &str {
        &self.headers["Gridpost-Message-Type"]
    }

    pub fn namespace(&self) -> &str {
        &self.headers["Gridpost-Namespace"]
    }

    /// The message that it is a branch of, or else its own.
    pub fn original(&self) -> MessageId {
        self.headers.get("Gridpost-Parent-Id").map_or(self.message_id, |id| id.parse().unwrap())
    }
}
