//! The sessions of one poll. Each is opened once, and so is each failure to open one.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use gridpost_config::{Connection, DatahubSettings, Namespace, Protocol, SoapSettings};
use gridpost_domain::{ConnectionId, NamespaceId};
use gridpost_runtime::Invocation;
use gridpost_runtime::ports::{CallError, DatahubSession, Failure, SoapSession};
use jiff::Timestamp;

use crate::task::ListTask;

type Opened<S> = RefCell<BTreeMap<(ConnectionId, NamespaceId), Result<Rc<S>, CallError>>>;

/// A connection to a SOAP hub.
#[derive(Clone, Copy)]
pub(crate) struct SoapConnection<'a> {
    pub id: &'a ConnectionId,
    pub connection: &'a Connection,
    pub settings: &'a SoapSettings,
}

pub(crate) struct Sessions<'a> {
    invocation: &'a Invocation<'a>,
    soap: Opened<dyn SoapSession>,
    datahub: Opened<dyn DatahubSession>,
}

impl<'a> Sessions<'a> {
    pub fn new(invocation: &'a Invocation<'a>) -> Self {
        Self { invocation, soap: RefCell::default(), datahub: RefCell::default() }
    }

    /// Opens a task's session, and returns when its first certificate expires.
    pub async fn open_for(&self, task: &ListTask<'_>) -> Result<Option<Timestamp>, CallError> {
        match &task.connection.protocol {
            Protocol::ListGet(settings) | Protocol::MmcHub(settings) => {
                let hub = SoapConnection { id: task.connection_id(), connection: task.connection, settings };
                Ok(self.soap(hub, task.namespace()).await?.certificates_expire_at())
            }
            Protocol::Datahub(settings) => {
                self.datahub(task, settings).await?;
                Ok(None)
            }
            Protocol::Folder(_) => Ok(None),
        }
    }

    pub async fn soap(
        &self,
        hub: SoapConnection<'_>,
        namespace: &NamespaceId,
    ) -> Result<Rc<dyn SoapSession>, CallError> {
        let hubs = &self.invocation.services.hubs;
        let open = async |namespace: &Namespace| hubs.open_soap(hub.connection, hub.settings, namespace).await;
        self.open_once(&self.soap, hub.id, namespace, open).await
    }

    pub async fn datahub(
        &self,
        task: &ListTask<'_>,
        settings: &DatahubSettings,
    ) -> Result<Rc<dyn DatahubSession>, CallError> {
        let open = async |_: &Namespace| self.invocation.services.hubs.open_datahub(settings).await;
        self.open_once(&self.datahub, task.connection_id(), task.namespace(), open).await
    }

    async fn open_once<S: ?Sized>(
        &self,
        opened: &Opened<S>,
        connection: &ConnectionId,
        namespace: &NamespaceId,
        open: impl AsyncFnOnce(&Namespace) -> Result<Rc<S>, CallError>,
    ) -> Result<Rc<S>, CallError> {
        let key = (connection.clone(), namespace.clone());
        if let Some(session) = opened.borrow().get(&key) {
            return session.clone();
        }
        let session = match self.invocation.config().namespaces.get(namespace) {
            Some(settings) => open(settings).await,
            None => Err(CallError::new(Failure::Temporary, format!("namespace {namespace} has been removed"))),
        };
        opened.borrow_mut().entry(key).or_insert(session).clone()
    }
}
