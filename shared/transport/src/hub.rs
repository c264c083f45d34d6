//! The protocols `list-get` and `mmc-hub`. They differ only in their dialect, and in the addressing header.

use std::rc::Rc;
use std::time::Duration;

use async_trait::async_trait;
use gridpost_config::keys::Identity;
use gridpost_config::template::HubRequest;
use gridpost_config::{AckSettings, Connection, Namespace, Protocol};
use gridpost_domain::{Ean13, MessageTypeName};
use gridpost_pipeline::decide::ALREADY_HAD;
use gridpost_pipeline::ports::{Answer, Blob, CallError, Failure, Hub, HubSession, Outgoing, Taken};
use gridpost_pipeline::trusted_certificates;
use gridpost_xml::answers::correlation_id_in;
use gridpost_xml::signature;
use gridpost_xml::soap::{Addressing, Listed, read_listing};
use jiff::Timestamp;
use url::Url;

use crate::auth::Authenticator;
use crate::datahub;
use crate::http::{self, Exchange, MAX_ANSWER_BYTES, MAX_REPLY_BYTES, soap_envelope, soap_headers};
use crate::tls::{Client, Tls};

pub(crate) struct HubClient {
    tls: Rc<Tls>,
    authenticator: Rc<Authenticator>,
}

struct Session {
    tls: Rc<Tls>,
    client: Client,
    connection: Connection,
    signer: Option<Rc<Identity>>,
    expires_at: Option<Timestamp>,
}

impl HubClient {
    pub fn new(tls: Rc<Tls>) -> Self {
        Self { tls, authenticator: Rc::default() }
    }
}

#[async_trait(?Send)]
impl Hub for HubClient {
    async fn open(&self, connection: &Connection, namespace: &Namespace) -> Result<Box<dyn HubSession>, CallError> {
        if connection.protocol == Protocol::Datahub {
            return Ok(Box::new(datahub::Session::open(&self.tls, &self.authenticator, connection).await?));
        }
        let identity = self.tls.identity(namespace.client_identity.as_ref()).await?;
        let signer = self.tls.identity(namespace.signing_identity.as_ref()).await?;
        Ok(Box::new(Session {
            tls: self.tls.clone(),
            client: self.tls.client(connection.ca.as_ref(), identity.as_deref()).await?,
            connection: connection.clone(),
            expires_at: identity.iter().chain(&signer).map(|identity| identity.leaf().not_after).min(),
            signer,
        }))
    }
}

impl Session {
    fn envelope(
        &self,
        name: &str,
        template: &str,
        request: HubRequest<'_>,
        addressing: &Addressing,
    ) -> Result<String, CallError> {
        let request = HubRequest { receiver_ean: self.connection.receiver_ean.as_str(), ..request };
        let body =
            request.render(name, template).map_err(|error| CallError::new(Failure::Permanent, error.to_string()))?;
        self.wrap(&body, addressing)
    }

    fn wrap(&self, body: &str, addressing: &Addressing) -> Result<String, CallError> {
        let header = if self.connection.protocol == Protocol::MmcHub { addressing.to_header() } else { String::new() };
        soap_envelope(self.connection.dialect.soap_version, (&header, body), self.signer.as_deref())
    }

    fn own_addressing(&self) -> Addressing {
        let dialect = &self.connection.dialect;
        let party = |custom: &Option<Ean13>| Some(custom.as_ref().unwrap_or(&self.connection.receiver_ean).to_string());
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
        let dialect = &self.connection.dialect;
        let headers = soap_headers(dialect.soap_version, &dialect.http_content_type, action);
        let request = self.client.http.post(url.clone()).body(envelope);
        let request = headers.into_iter().fold(request, |request, (name, value)| request.header(name, value));
        http::send((&self.tls, &self.client), request, timeout, limit).await
    }
}

#[async_trait(?Send)]
impl HubSession for Session {
    async fn list(
        &self,
        types: &[(&MessageTypeName, Option<&str>)],
        timeout: Duration,
    ) -> Result<Vec<Listed>, CallError> {
        let Connection { dialect, url, trusted_signers, .. } = &self.connection;
        let trusted = trusted_certificates(trusted_signers, self.tls.secrets.as_ref()).await?;
        let request = HubRequest {
            message_type: types.first().map_or("", |(name, _)| name.as_str()),
            message_types: types.iter().map(|(name, _)| name.as_str()).collect(),
            content_types: types.iter().filter_map(|(_, content_type)| *content_type).collect(),
            ..HubRequest::default()
        };
        let envelope = self.envelope("list_template", &dialect.list_template, request, &self.own_addressing())?;
        let reply =
            self.post(url, &dialect.list_action, envelope, timeout, MAX_REPLY_BYTES).await?.into_soap_content(None)?;
        let verified = if trusted.is_empty() { Ok(()) } else { signature::verify(reply.payload(None), &trusted) };
        match verified.and_then(|()| read_listing(reply.payload(None), &dialect.list_shape)) {
            Ok(listing) => Ok(listing),
            Err(problem) => Err(reply.into_error(&format!("the reply cannot be used: {problem}"))),
        }
    }

    async fn get(&self, hub_id: &str, timeout: Duration) -> Result<Blob, CallError> {
        let Connection { dialect, get_url, .. } = &self.connection;
        let request = HubRequest { id: hub_id, ..HubRequest::default() };
        let envelope = self.envelope("get_template", &dialect.get_template, request, &self.own_addressing())?;
        let reply = self.post(get_url, &dialect.get_action, envelope, timeout, MAX_REPLY_BYTES).await?;
        let Answer { body, content_type, .. } = reply.into_soap_content(dialect.get_wrapper.as_deref())?.answer;
        Ok(Blob { bytes: body, content_type })
    }

    fn wrap_acknowledgement(&self, document: &str, addressing: Addressing) -> Result<String, CallError> {
        let request = HubRequest { document, ..HubRequest::default() };
        self.envelope("ack_template", &self.connection.dialect.ack_template, request, &addressing)
    }

    async fn acknowledge(
        &self,
        request: String,
        settings: &AckSettings,
        timeout: Duration,
    ) -> Result<Answer, CallError> {
        let url = settings.url.as_ref().unwrap_or(&self.connection.ack_url);
        let action = settings.action.as_ref().unwrap_or(&self.connection.dialect.ack_action);
        self.post(url, action, request, timeout, MAX_ANSWER_BYTES).await?.into_soap_receipt()
    }

    fn wrap_document(&self, element: &str, addressing: Addressing) -> Result<String, CallError> {
        self.wrap(element, &addressing)
    }

    async fn send(&self, Outgoing { request, target, is_repeated, timeout }: Outgoing<'_>) -> Result<Taken, CallError> {
        let reply = self.post(&target.url, &target.action, request, timeout, MAX_ANSWER_BYTES).await?;
        if is_repeated && String::from_utf8_lossy(&reply.answer.body).contains(ALREADY_HAD) {
            return Ok(Taken {
                answer: Answer::summarised(format!("the hub had it already ({ALREADY_HAD})")),
                correlation_id: None,
            });
        }
        let reply = reply.into_soap_content(None)?;
        match correlation_id_in(reply.payload(None)) {
            Ok(correlation_id) => Ok(reply.into_taken(correlation_id)),
            Err(reason) => Err(reply.into_error(&format!("the reply cannot be used: {reason}"))),
        }
    }

    fn certificates_expire_at(&self) -> Option<Timestamp> {
        self.expires_at
    }
}
