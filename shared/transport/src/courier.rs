//! The channels `http` and `soap`, and the way in to `sftp`.

use std::rc::Rc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use gridpost_config::{Channel, Endpoint, IdentityRef, Interface};
use gridpost_pipeline::ports::{Answer, CallError, Courier, Delivery, Failure};
use gridpost_xml::{Document, Payload, soap};
use tokio::time::Instant;

use crate::auth::{Authenticator, Context, webhook_headers};
use crate::http::{self, Exchange, MAX_ANSWER_BYTES, soap_envelope, soap_headers};
use crate::sftp;
use crate::tls::{Client, Tls};

pub(crate) struct NetworkCourier {
    tls: Rc<Tls>,
    authenticator: Authenticator,
}

struct Post {
    body: Bytes,
    /// Those that say what the body is.
    headers: Vec<(&'static str, String)>,
}

impl NetworkCourier {
    pub fn new(tls: Rc<Tls>) -> Self {
        Self { tls, authenticator: Authenticator::default() }
    }

    async fn probe_endpoint(&self, endpoint: &Endpoint, timeout: Duration) -> Result<String, CallError> {
        let client = self.client_for(endpoint).await?;
        let mut request = client.http.head(endpoint.url.clone());
        if let Some(auth) = &endpoint.auth {
            let context = Context { tls: &self.tls, client: &client, timeout };
            let (name, value) = self.authenticator.header(auth, &context, None).await?;
            request = request.header(name, value);
        }
        let reply = http::send((&self.tls, &client), request, timeout, 0).await?;
        match reply.status() {
            401 | 502..=504 => Err(reply.into_error("in answer to a HEAD request")),
            // The last three are how an address that takes only POST turns a HEAD down.
            status @ (200..=299 | 400 | 405 | 415) => Ok(format!("reachable (HTTP {status} to a HEAD request)")),
            _ => {
                let doubt =
                    "in answer to a HEAD request, so a delivery may fail; check the address and the credentials";
                Err(CallError { failure: Failure::UnknownOutcome, ..reply.into_error(doubt) })
            }
        }
    }

    async fn client_for(&self, endpoint: &Endpoint) -> Result<Client, CallError> {
        let identity = self.tls.identity(endpoint.client_identity.as_ref()).await?;
        self.tls.client(endpoint.ca.as_ref(), identity.as_deref()).await
    }

    async fn post(&self, endpoint: &Endpoint, delivery: &Delivery<'_>, post: Post) -> Result<Exchange, CallError> {
        let deadline = Instant::now() + delivery.timeout;
        let time_left = || deadline.saturating_duration_since(Instant::now());
        let client = self.client_for(endpoint).await?;
        let mut headers: Vec<(&str, String)> = delivery.headers.clone();
        headers.extend(endpoint.headers.iter().map(|(name, value)| (name.as_str(), value.clone())));
        headers.extend(post.headers);
        if let Some(secret) = &endpoint.webhook_secret {
            headers.extend(webhook_headers(&self.tls, secret, delivery.message_id, &post.body).await?);
        }
        let request = || {
            let request = client.http.post(endpoint.url.clone()).body(post.body.clone());
            headers.iter().fold(request, |request, (name, value)| request.header(*name, value))
        };
        let context = Context { tls: &self.tls, client: &client, timeout: time_left() };
        match &endpoint.auth {
            Some(auth) => self.authenticator.send((auth, &[401]), context, request, MAX_ANSWER_BYTES).await,
            None => http::send((&self.tls, &client), request(), time_left(), MAX_ANSWER_BYTES).await,
        }
    }

    async fn envelope_for(
        &self,
        delivery: &Delivery<'_>,
        version: soap::Version,
        signer: Option<&IdentityRef>,
    ) -> Result<Bytes, CallError> {
        let signer = self.tls.identity(signer).await?;
        let document = Document::extract(Payload::new(&delivery.body));
        let document = document.map_err(|problem| CallError::new(Failure::Permanent, problem.to_string()))?;
        Ok(soap_envelope(version, ("", document.element()), signer.as_deref())?.into())
    }
}

#[async_trait(?Send)]
impl Courier for NetworkCourier {
    async fn deliver(&self, delivery: &Delivery<'_>) -> Result<Answer, CallError> {
        match &delivery.interface.channel {
            Channel::Http(endpoint) => {
                let headers = vec![("Content-Type", delivery.content_type.clone())];
                self.post(endpoint, delivery, Post { body: delivery.body.clone(), headers }).await?.by_status()
            }
            Channel::Soap { endpoint, action, signing_identity, soap_version } => {
                let body = self.envelope_for(delivery, *soap_version, signing_identity.as_ref()).await?;
                let content_type = delivery.interface.content_type.as_deref().unwrap_or(soap_version.content_type());
                let headers = soap_headers(*soap_version, content_type, action);
                self.post(endpoint, delivery, Post { body, headers }).await?.into_soap_receipt()
            }
            Channel::Sftp(target) => sftp::deliver(&self.tls, target, delivery).await,
            other => Err(CallError::wrong_courier(other)),
        }
    }

    async fn probe(&self, interface: &Interface) -> Result<String, CallError> {
        match &interface.channel {
            Channel::Http(endpoint) => self.probe_endpoint(endpoint, interface.timeout).await,
            Channel::Soap { endpoint, signing_identity, .. } => {
                self.tls.identity(signing_identity.as_ref()).await?;
                self.probe_endpoint(endpoint, interface.timeout).await
            }
            Channel::Sftp(target) => sftp::probe(&self.tls, target, interface.timeout).await,
            other => Err(CallError::wrong_courier(other)),
        }
    }
}
