//! The ways to a receiver, to a folder and to a function.

use std::rc::Rc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use gridpost_config::{
    BucketTarget, Channel, Endpoint, FolderPlace, HubTarget, Interface, MappingFunction, QueueTarget, SftpTarget,
    SoapTarget,
};
use gridpost_domain::MessageId;

use super::calls::{CallError, Reply};
use super::folder::Folder;

pub struct Delivery<'a> {
    pub message_id: MessageId,
    pub interface: &'a Interface,
    /// `Idempotency-Key` and the `Gridpost-` headers; printable ASCII.
    pub headers: Vec<(&'static str, String)>,
    /// What the interface's templates give, beside those. These headers are printable ASCII too.
    pub own_headers: Vec<(String, String)>,
    pub query: Vec<(String, String)>,
    /// Deliveries with the same group must stay in order.
    pub order_group: String,
    /// One safe path, relative to the channel's folder or prefix.
    pub file_name: String,
    pub body: Bytes,
    pub content_type: String,
    pub timeout: Duration,
    /// Whether the outcome of an earlier attempt is unknown.
    pub may_have_arrived: bool,
    /// Its receiver counts calls, so the attempt may make only one.
    pub has_one_call: bool,
}

/// The client for one interface's channel.
#[async_trait(?Send)]
pub trait ChannelClient {
    /// Fetches what a call needs first, so that one can then begin at a set time.
    async fn get_ready(&self, _timeout: Duration) -> Result<(), CallError> {
        Ok(())
    }
    /// One attempt. `Ok` means that the receiver has it; a repeat must not leave a second file or object.
    async fn deliver(&self, delivery: &Delivery<'_>) -> Result<Reply, CallError>;
    /// Goes as far towards the receiver as it can without delivering anything, and says how far that was.
    async fn probe(&self, timeout: Duration) -> Result<String, CallError>;
}

#[async_trait(?Send)]
pub trait NetworkChannels {
    fn http<'a>(&'a self, endpoint: &'a Endpoint) -> Box<dyn ChannelClient + 'a>;
    fn soap<'a>(&'a self, target: &'a SoapTarget) -> Box<dyn ChannelClient + 'a>;
    fn sftp<'a>(&'a self, target: &'a SftpTarget) -> Box<dyn ChannelClient + 'a>;
    async fn sftp_folder(&self, target: &SftpTarget, timeout: Duration) -> Result<Box<dyn Folder>, CallError>;
}

#[async_trait(?Send)]
pub trait AwsChannels {
    fn s3<'a>(&'a self, target: &'a BucketTarget) -> Box<dyn ChannelClient + 'a>;
    fn sqs<'a>(&'a self, target: &'a QueueTarget) -> Box<dyn ChannelClient + 'a>;
    async fn s3_folder(&self, target: &BucketTarget) -> Box<dyn Folder>;
}

#[derive(Clone)]
pub struct Channels {
    pub network: Rc<dyn NetworkChannels>,
    pub aws: Rc<dyn AwsChannels>,
}

pub enum Carrier<'a> {
    Client(Box<dyn ChannelClient + 'a>),
    /// It takes a session with the namespace's own keys.
    Hub(&'a HubTarget),
}

impl Channels {
    /// A folder is reached in the same way as the channel of its kind.
    pub async fn open_folder(&self, place: &FolderPlace, timeout: Duration) -> Result<Box<dyn Folder>, CallError> {
        match place {
            FolderPlace::S3(target) => Ok(self.aws.s3_folder(target).await),
            FolderPlace::Sftp(target) => self.network.sftp_folder(target, timeout).await,
        }
    }

    pub fn carrier_for<'a>(&'a self, channel: &'a Channel) -> Carrier<'a> {
        Carrier::Client(match channel {
            Channel::Http(endpoint) => self.network.http(endpoint),
            Channel::Soap(target) => self.network.soap(target),
            Channel::Sftp(target) => self.network.sftp(target),
            Channel::S3(target) => self.aws.s3(target),
            Channel::Sqs(target) => self.aws.sqs(target),
            Channel::Hub(target) => return Carrier::Hub(target),
        })
    }
}

#[async_trait(?Send)]
pub trait Functions {
    /// Calls a function once, and returns its reply. No failure of this means that a receiver has anything.
    async fn invoke(&self, function: &MappingFunction, event: Vec<u8>, timeout: Duration) -> Result<Bytes, CallError>;
}
