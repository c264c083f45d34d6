//! Opens a session in each protocol.

use std::rc::Rc;

use async_trait::async_trait;
use gridpost_config::{Connection, DatahubSettings, Namespace, SoapSettings};
use gridpost_runtime::ports::{CallError, DatahubSession, Hubs, SoapSession};

use crate::auth::Authenticator;
use crate::datahub::DatahubClient;
use crate::soap_hub::SoapClient;
use crate::tls::Tls;

pub(crate) struct HubClients {
    tls: Rc<Tls>,
    authenticator: Rc<Authenticator>,
}

impl HubClients {
    pub fn new(tls: Rc<Tls>) -> Self {
        Self { tls, authenticator: Rc::default() }
    }
}

#[async_trait(?Send)]
impl Hubs for HubClients {
    async fn open_soap(
        &self,
        connection: &Connection,
        settings: &SoapSettings,
        namespace: &Namespace,
    ) -> Result<Rc<dyn SoapSession>, CallError> {
        Ok(Rc::new(SoapClient::open(&self.tls, connection, settings, namespace).await?))
    }

    async fn open_datahub(&self, settings: &DatahubSettings) -> Result<Rc<dyn DatahubSession>, CallError> {
        Ok(Rc::new(DatahubClient::open(&self.tls, &self.authenticator, settings).await?))
    }
}
