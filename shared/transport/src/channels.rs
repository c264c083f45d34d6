//! The channels `http` and `soap`, and the way in to `sftp`.

use std::rc::Rc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use gridpost_config::{Endpoint, IdentityRef, SftpTarget, SoapTarget};
use gridpost_runtime::ports::{CallError, ChannelClient, Delivery, Failure, Folder, NetworkChannels, Reply};
use gridpost_xml::{Document, Payload, soap};
use tokio::time::Instant;

use crate::auth::{AuthContext, Authenticator, webhook_headers};
use crate::http::{Exchange, MAX_SHORT_REPLY_BYTES, soap_envelope, soap_headers};
use crate::tls::{Client, Tls};
use crate::{http, sftp};

pub(crate) struct NetworkClients {
    tls: Rc<Tls>,
    authenticator: Authenticator,
}

struct Post {
    body: Bytes,
    /// Those that say what the body is.
    headers: Vec<(&'static str, String)>,
}

impl NetworkClients {
    pub fn new(tls: Rc<Tls>) -> Self {
        Self { tls, authenticator: Authenticator::default() }
    }

    async fn probe_endpoint(&self, endpoint: &Endpoint, timeout: Duration) -> Result<String, CallError> {
        let client = self.client_for(endpoint).await?;
        let mut request = client.http.head(endpoint.url.clone());
        if let Some(auth) = &endpoint.auth {
            let context = AuthContext { tls: &self.tls, client: &client, timeout };
            let (name, value) = self.authenticator.header(auth, &context, None).await?;
            request = request.header(name, value);
        }
        let exchange = http::send(&self.tls, &client, request, timeout, 0).await?;
        match exchange.status() {
            401 | 502..=504 => Err(exchange.into_error("in answer to a HEAD request")),
            // The last three are how an address that takes only POST turns a HEAD down.
            status @ (200..=299 | 400 | 405 | 415) => Ok(format!("reachable (HTTP {status} to a HEAD request)")),
            _ => {
                let doubt =
                    "in answer to a HEAD request, so a delivery may fail; check the address and the credentials";
                Err(CallError { failure: Failure::UnknownOutcome, ..exchange.into_error(doubt) })
            }
        }
    }

    async fn client_for(&self, endpoint: &Endpoint) -> Result<Client, CallError> {
        let identity = self.tls.identity(endpoint.client_identity.as_ref()).await?;
        self.tls.client(endpoint.ca.as_ref(), identity.as_deref(), endpoint.proxy.as_ref()).await
    }

    /// Its secrets and its token are then in their caches.
    async fn get_ready(&self, endpoint: &Endpoint, timeout: Duration) -> Result<(), CallError> {
        let client = self.client_for(endpoint).await?;
        if let Some(auth) = &endpoint.auth {
            self.authenticator.header(auth, &AuthContext { tls: &self.tls, client: &client, timeout }, None).await?;
        }
        if let Some(secret) = &endpoint.webhook_secret {
            self.tls.secret_text(secret).await?;
        }
        Ok(())
    }

    async fn post(&self, endpoint: &Endpoint, delivery: &Delivery<'_>, post: Post) -> Result<Exchange, CallError> {
        let deadline = Instant::now() + delivery.timeout;
        let time_left = || deadline.saturating_duration_since(Instant::now());
        let client = self.client_for(endpoint).await?;
        let mut headers: Vec<(&str, String)> = delivery.headers.clone();
        headers.extend(endpoint.headers.iter().map(|(name, value)| (name.as_str(), value.clone())));
        headers.extend(delivery.own_headers.iter().map(|(name, value)| (name.as_str(), value.clone())));
        headers.extend(post.headers);
        if let Some(secret) = &endpoint.webhook_secret {
            headers.extend(webhook_headers(&self.tls, secret, delivery.message_id, &post.body).await?);
        }
        let mut url = endpoint.url.clone();
        for (name, value) in &delivery.query {
            url.query_pairs_mut().append_pair(name, value);
        }
        let request = || {
            let request = client.http.post(url.clone()).body(post.body.clone());
            headers.iter().fold(request, |request, (name, value)| request.header(*name, value))
        };
        let context = AuthContext { tls: &self.tls, client: &client, timeout: time_left() };
        match &endpoint.auth {
            Some(auth) if delivery.has_one_call => self.authenticator.send_once(auth, context, request()).await,
            Some(auth) => self.authenticator.send(auth, &[401], context, request, MAX_SHORT_REPLY_BYTES).await,
            None => http::send(&self.tls, &client, request(), time_left(), MAX_SHORT_REPLY_BYTES).await,
        }
    }

    async fn envelope_for(
        &self,
        delivery: &Delivery<'_>,
        version: soap::SoapVersion,
        signer: Option<&IdentityRef>,
    ) -> Result<Bytes, CallError> {
        let signer = self.tls.identity(signer).await?;
        let document = Document::extract(Payload::new(&delivery.body));
        let document = document.map_err(|problem| CallError::new(Failure::Permanent, problem.to_string()))?;
        Ok(soap_envelope(version, "", document.element(), signer.as_deref())?.into())
    }
}

#[async_trait(?Send)]
impl NetworkChannels for NetworkClients {
    fn http<'a>(&'a self, endpoint: &'a Endpoint) -> Box<dyn ChannelClient + 'a> {
        Box::new(HttpChannel { network: self, endpoint })
    }

    fn soap<'a>(&'a self, target: &'a SoapTarget) -> Box<dyn ChannelClient + 'a> {
        Box::new(SoapChannel { network: self, target })
    }

    fn sftp<'a>(&'a self, target: &'a SftpTarget) -> Box<dyn ChannelClient + 'a> {
        Box::new(SftpChannel { tls: &self.tls, target })
    }

    async fn sftp_folder(&self, target: &SftpTarget, timeout: Duration) -> Result<Box<dyn Folder>, CallError> {
        Ok(Box::new(sftp::SftpFolder::open(&self.tls, target, timeout).await?))
    }
}

struct HttpChannel<'a> {
    network: &'a NetworkClients,
    endpoint: &'a Endpoint,
}

#[async_trait(?Send)]
impl ChannelClient for HttpChannel<'_> {
    async fn get_ready(&self, timeout: Duration) -> Result<(), CallError> {
        self.network.get_ready(self.endpoint, timeout).await
    }

    async fn deliver(&self, delivery: &Delivery<'_>) -> Result<Reply, CallError> {
        let post = Post { body: delivery.body.clone(), headers: vec![("Content-Type", delivery.content_type.clone())] };
        self.network.post(self.endpoint, delivery, post).await?.by_status()
    }

    async fn probe(&self, timeout: Duration) -> Result<String, CallError> {
        self.network.probe_endpoint(self.endpoint, timeout).await
    }
}

struct SoapChannel<'a> {
    network: &'a NetworkClients,
    target: &'a SoapTarget,
}

#[async_trait(?Send)]
impl ChannelClient for SoapChannel<'_> {
    async fn get_ready(&self, timeout: Duration) -> Result<(), CallError> {
        self.network.tls.identity(self.target.signing_identity.as_ref()).await?;
        self.network.get_ready(&self.target.endpoint, timeout).await
    }

    async fn deliver(&self, delivery: &Delivery<'_>) -> Result<Reply, CallError> {
        let SoapTarget { endpoint, action, signing_identity, soap_version } = self.target;
        let body = self.network.envelope_for(delivery, *soap_version, signing_identity.as_ref()).await?;
        let content_type = delivery.interface.content_type.as_deref().unwrap_or(soap_version.content_type());
        let headers = soap_headers(*soap_version, content_type, action);
        self.network.post(endpoint, delivery, Post { body, headers }).await?.into_soap_receipt()
    }

    async fn probe(&self, timeout: Duration) -> Result<String, CallError> {
        self.network.tls.identity(self.target.signing_identity.as_ref()).await?;
        self.network.probe_endpoint(&self.target.endpoint, timeout).await
    }
}

struct SftpChannel<'a> {
    tls: &'a Tls,
    target: &'a SftpTarget,
}

#[async_trait(?Send)]
impl ChannelClient for SftpChannel<'_> {
    async fn deliver(&self, delivery: &Delivery<'_>) -> Result<Reply, CallError> {
        sftp::deliver(self.tls, self.target, delivery).await
    }

    async fn probe(&self, timeout: Duration) -> Result<String, CallError> {
        sftp::probe(self.tls, self.target, timeout).await
    }
}
