//! Which twin a connection leads to.

use std::rc::Rc;

use async_trait::async_trait;
use gridpost_config::{Connection, DatahubSettings, Namespace, SoapSettings};
use gridpost_runtime::ports::{CallError, DatahubSession, Hubs, SoapSession};

use super::exchange;
use super::process::Process;

pub(super) struct TwinHub(pub Rc<Process>);

#[async_trait(?Send)]
impl Hubs for TwinHub {
    async fn open_soap(
        &self,
        _: &Connection,
        SoapSettings { hub, .. }: &SoapSettings,
        _: &Namespace,
    ) -> Result<Rc<dyn SoapSession>, CallError> {
        if hub.url.host_str() == Some(exchange::NAME) {
            return Ok(Rc::new(exchange::Session { process: self.0.clone(), is_soap: true }));
        }
        Ok(Rc::new(super::hub::Session { process: self.0.clone(), mailbox: hub.receiver_ean.to_string() }))
    }

    async fn open_datahub(&self, _: &DatahubSettings) -> Result<Rc<dyn DatahubSession>, CallError> {
        Ok(Rc::new(exchange::Session { process: self.0.clone(), is_soap: false }))
    }
}
