//! The protocols `list-get` and `mmc-hub`. They differ only in their dialect, and in the addressing header.

use std::rc::Rc;
use std::time::Duration;

use async_trait::async_trait;
use gridpost_config::{AckSettings, Connection, Namespace, ProtocolName, SoapSettings};
use gridpost_domain::Ean13;
use gridpost_keys::Identity;
use gridpost_market::answers::{ALREADY_HAD, correlation_id_in};
use gridpost_runtime::ports::{
    Acknowledging, Blob, CallError, Failure, Listing, Outgoing, Reply, Sending, SoapSession, Taken, WantedType,
};
use gridpost_runtime::trusted_certificates;
use gridpost_template::HubRequest;
use gridpost_xml::signature;
use gridpost_xml::soap::{Addressing, Listed, ReplyKind, classify_reply, read_listing};
use jiff::Timestamp;
use url::Url;

use crate::http;
use crate::http::{Exchange, MAX_REPLY_BYTES, MAX_SHORT_REPLY_BYTES, soap_envelope, soap_headers};
use crate::tls::{Client, Tls};

pub(crate) struct SoapClient {
    tls: Rc<Tls>,
    client: Client,
    has_addressing: bool,
    settings: SoapSettings,
    signer: Option<Rc<Identity>>,
    expires_at: Option<Timestamp>,
}

impl SoapClient {
    pub async fn open(
        tls: &Rc<Tls>,
        connection: &Connection,
        settings: &SoapSettings,
        namespace: &Namespace,
    ) -> Result<Self, CallError> {
        let identity = tls.identity(namespace.client_identity.as_ref()).await?;
        let signer = tls.identity(namespace.signing_identity.as_ref()).await?;
        Ok(Self {
            tls: tls.clone(),
            client: tls.client(settings.hub.ca.as_ref(), identity.as_deref(), settings.hub.proxy.as_ref()).await?,
            has_addressing: connection.protocol.name() == ProtocolName::MmcHub,
            settings: settings.clone(),
            expires_at: identity.iter().chain(&signer).map(|identity| identity.leaf().not_after).min(),
            signer,
        })
    }

    fn envelope(
        &self,
        name: &str,
        template: &str,
        request: HubRequest<'_>,
        addressing: &Addressing,
    ) -> Result<String, CallError> {
        let request = HubRequest { receiver_ean: self.settings.hub.receiver_ean.as_str(), ..request };
        let body =
            request.render(name, template).map_err(|error| CallError::new(Failure::Permanent, error.to_string()))?;
        self.wrap(&body, addressing)
    }

    fn wrap(&self, body: &str, addressing: &Addressing) -> Result<String, CallError> {
        let header = if self.has_addressing { addressing.to_header() } else { String::new() };
        soap_envelope(self.settings.dialect.soap_version, &header, body, self.signer.as_deref())
    }

    fn own_addressing(&self) -> Addressing {
        let dialect = &self.settings.dialect;
        let party =
            |custom: &Option<Ean13>| Some(custom.as_ref().unwrap_or(&self.settings.hub.receiver_ean).to_string());
        Addressing {
            technical_message_id: Some(uuid::Uuid::new_v4().to_string()),
            sender_id: party(&dialect.sender_id),
            receiver_id: party(&dialect.receiver_id),
            carrier_id: party(&dialect.carrier_id),
            ..Addressing::default()
        }
    }

    async fn post(
        &self,
        url: &Url,
        action: &str,
        envelope: impl Into<reqwest::Body>,
        timeout: Duration,
        limit: usize,
    ) -> Result<Exchange, CallError> {
        let dialect = &self.settings.dialect;
        let headers = soap_headers(dialect.soap_version, &dialect.http_content_type, action);
        let request = self.client.http.post(url.clone()).body(envelope);
        let request = headers.into_iter().fold(request, |request, (name, value)| request.header(name, value));
        http::send(&self.tls, &self.client, request, timeout, limit).await
    }
}

#[async_trait(?Send)]
impl Listing for SoapClient {
    async fn list(&self, types: &[WantedType<'_>], timeout: Duration) -> Result<Vec<Listed>, CallError> {
        let SoapSettings { dialect, trusted_signers, .. } = &self.settings;
        let trusted = trusted_certificates(trusted_signers, self.tls.secrets.as_ref()).await?;
        let request = HubRequest {
            message_type: types.first().map_or("", |wanted| wanted.name.as_str()),
            message_types: types.iter().map(|wanted| wanted.name.as_str()).collect(),
            content_types: types.iter().filter_map(|wanted| wanted.content_type).collect(),
            ..HubRequest::default()
        };
        let envelope = self.envelope("list_template", &dialect.list_template, request, &self.own_addressing())?;
        let exchange = self
            .post(&self.settings.hub.url, &dialect.list_action, envelope, timeout, MAX_REPLY_BYTES)
            .await?
            .into_soap_content(None)?;
        let verified = if trusted.is_empty() { Ok(()) } else { signature::verify(exchange.payload(None), &trusted) };
        match verified.and_then(|()| read_listing(exchange.payload(None), &dialect.list_shape)) {
            Ok(listing) => Ok(listing),
            Err(problem) => Err(exchange.into_error(&format!("the reply cannot be used: {problem}"))),
        }
    }

    async fn get(&self, hub_id: &str, timeout: Duration) -> Result<Blob, CallError> {
        let SoapSettings { dialect, get_url, .. } = &self.settings;
        let request = HubRequest { id: hub_id, ..HubRequest::default() };
        let envelope = self.envelope("get_template", &dialect.get_template, request, &self.own_addressing())?;
        let exchange = self.post(get_url, &dialect.get_action, envelope, timeout, MAX_REPLY_BYTES).await?;
        let is_archive = exchange.is_success() && classify_reply(exchange.payload(None)) == ReplyKind::Archive;
        let exchange =
            if is_archive { exchange } else { exchange.into_soap_content(dialect.get_wrapper.as_deref())? };
        let Reply { body, content_type, .. } = exchange.reply;
        Ok(Blob::as_received(body, content_type))
    }
}

#[async_trait(?Send)]
impl Acknowledging for SoapClient {
    fn wrap_acknowledgement(&self, document: &str, addressing: Addressing) -> Result<String, CallError> {
        let request = HubRequest { document, ..HubRequest::default() };
        self.envelope("ack_template", &self.settings.dialect.ack_template, request, &addressing)
    }

    async fn acknowledge(
        &self,
        request: String,
        settings: &AckSettings,
        timeout: Duration,
    ) -> Result<Reply, CallError> {
        let url = settings.url.as_ref().unwrap_or(&self.settings.ack_url);
        let action = settings.action.as_ref().unwrap_or(&self.settings.dialect.ack_action);
        self.post(url, action, request, timeout, MAX_SHORT_REPLY_BYTES).await?.into_soap_receipt()
    }
}

#[async_trait(?Send)]
impl Sending for SoapClient {
    fn wrap_document(&self, element: &str, addressing: Addressing) -> Result<String, CallError> {
        self.wrap(element, &addressing)
    }

    async fn send(&self, Outgoing { request, target, is_repeated, timeout }: Outgoing<'_>) -> Result<Taken, CallError> {
        let exchange = self.post(&target.url, &target.action, request, timeout, MAX_SHORT_REPLY_BYTES).await?;
        if is_repeated && String::from_utf8_lossy(&exchange.reply.body).contains(ALREADY_HAD) {
            return Ok(Taken {
                reply: Reply::summarised(format!("the hub had it already ({ALREADY_HAD})")),
                correlation_id: None,
            });
        }
        let exchange = exchange.into_soap_content(None)?;
        match correlation_id_in(exchange.payload(None)) {
            Ok(correlation_id) => Ok(exchange.into_taken(correlation_id)),
            Err(reason) => Err(exchange.into_error(&format!("the reply cannot be used: {reason}"))),
        }
    }
}

impl SoapSession for SoapClient {
    fn certificates_expire_at(&self) -> Option<Timestamp> {
        self.expires_at
    }
}
