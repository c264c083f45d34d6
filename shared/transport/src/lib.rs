//! Calls to the hub, and to receivers over HTTP, SOAP and SFTP.

mod auth;
mod channels;
mod datahub;
mod http;
mod hubs;
mod sftp;
mod soap_hub;
mod tls;

use std::rc::Rc;

use gridpost_runtime::ports::{Network, Secrets};

/// The clients for hubs and for receivers, which share their TLS clients.
pub fn network(secrets: Rc<dyn Secrets>) -> Network {
    let tls = Rc::new(tls::Tls::new(secrets));
    Network { hubs: Rc::new(hubs::HubClients::new(tls.clone())), channels: Rc::new(channels::NetworkClients::new(tls)) }
}
