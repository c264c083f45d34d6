//! Calls to the hub, and to receivers over HTTP, SOAP and SFTP.

mod auth;
mod courier;
mod datahub;
mod http;
mod hub;
mod renegotiation;
mod sftp;
mod tls;

use std::rc::Rc;

use gridpost_pipeline::ports::{Courier, Hub, Secrets};

/// The hub client and the courier, sharing their TLS clients.
pub fn network(secrets: Rc<dyn Secrets>) -> (Rc<dyn Hub>, Rc<dyn Courier>) {
    let tls = Rc::new(tls::Tls::new(secrets));
    (Rc::new(hub::HubClient::new(tls.clone())), Rc::new(courier::NetworkCourier::new(tls)))
}
