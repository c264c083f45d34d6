//! The real clients of the network channels, called with no stack around them.

use std::collections::BTreeMap;
use std::rc::Rc;

use async_trait::async_trait;
use bytes::Bytes;
use gridpost_config::{Channel, Interface, SecretRef};
use gridpost_domain::MessageId;
use gridpost_runtime::ports::{CallError, ChannelClient, Delivery, NetworkChannels, Reply, Secrets};
use secrecy::{ExposeSecret, SecretString};
use serde_json::Value;

use crate::folder::Folder;
use crate::server::RUNTIME;

pub const MESSAGE_ID: &str = "0b0e7c58-51a6-4f0c-8d5b-2f6d0a1c9e11";

pub struct FolderSecrets(pub BTreeMap<String, SecretString>);

#[async_trait(?Send)]
impl Secrets for FolderSecrets {
    async fn read(&self, secret: &SecretRef) -> gridpost_ledger::Result<Bytes> {
        let (SecretRef::Managed(name) | SecretRef::External(name)) = secret;
        Ok(self.0[name].expose_secret().to_owned().into())
    }

    fn forget(&self) {}
}

pub struct DirectClient {
    network: Rc<dyn NetworkChannels>,
    interface: Interface,
    pub file_name: String,
    pub may_have_arrived: bool,
}

impl DirectClient {
    /// `secrets` are those that the interface names as `secretsmanager:…`.
    pub fn new(folder: &Folder, interface: Value, secrets: &[(&str, &str)]) -> Self {
        folder.set("receivers/billing.json", "interfaces/documents", interface);
        let mut compiled = folder.compile().unwrap();
        compiled.secrets.extend(secrets.iter().map(|(name, value)| ((*name).to_owned(), (*value).into())));
        let interface = compiled.config.receivers["billing"].interfaces["documents"].clone();
        let network = gridpost_transport::network(Rc::new(FolderSecrets(compiled.secrets))).channels;
        Self { network, interface, file_name: format!("{MESSAGE_ID}.xml"), may_have_arrived: false }
    }

    fn client(&self) -> Box<dyn ChannelClient + '_> {
        match &self.interface.channel {
            Channel::Http(endpoint) => self.network.http(endpoint),
            Channel::Soap(target) => self.network.soap(target),
            Channel::Sftp(target) => self.network.sftp(target),
            other => panic!("{} is no channel of the network", other.name()),
        }
    }

    pub fn deliver(&self, body: &str) -> Result<Reply, CallError> {
        RUNTIME.block_on(self.client().deliver(&Delivery {
            message_id: MESSAGE_ID.parse::<MessageId>().unwrap(),
            interface: &self.interface,
            headers: Vec::new(),
            own_headers: Vec::new(),
            query: Vec::new(),
            has_one_call: false,
            order_group: String::new(),
            file_name: self.file_name.clone(),
            body: body.to_owned().into(),
            content_type: "application/xml".to_owned(),
            timeout: self.interface.timeout,
            may_have_arrived: self.may_have_arrived,
        }))
    }

    pub fn probe(&self) -> Result<String, CallError> {
        RUNTIME.block_on(self.client().probe(self.interface.timeout))
    }
}
