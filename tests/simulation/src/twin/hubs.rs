//! Which twin a connection leads to.

use std::rc::Rc;

use async_trait::async_trait;
use gridpost_config::{Connection, DatahubSettings, Namespace, SoapSettings};
use gridpost_runtime::ports::{CallError, DatahubSession, Hubs, SoapSession};

use super::process::Process;
use super::{exchange, hub};

pub(super) struct TwinHub(pub Rc<Process>);

#[async_trait(?Send)]
impl Hubs for TwinHub {
    async fn open_soap(
        &self,
        connection: &Connection,
        _: &SoapSettings,
        _: &Namespace,
    ) -> Result<Rc<dyn SoapSession>, CallError> {
        if connection.url.host_str() == Some(exchange::NAME) {
            return Ok(Rc::new(exchange::Session { process: self.0.clone(), is_soap: true }));
        }
        Ok(Rc::new(hub::Session { process: self.0.clone(), mailbox: connection.receiver_ean.to_string() }))
    }

    async fn open_datahub(&self, _: &Connection, _: &DatahubSettings) -> Result<Rc<dyn DatahubSession>, CallError> {
        Ok(Rc::new(exchange::Session { process: self.0.clone(), is_soap: false }))
    }
}
