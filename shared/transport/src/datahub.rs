//! Energinet's DataHub 3: bare documents over HTTP, under a token that decides whose queues they are.

use std::rc::Rc;
use std::time::Duration;

use async_trait::async_trait;
use gridpost_config::{Auth, DatahubSettings};
use gridpost_domain::Code;
use gridpost_market::answers::errors_in;
use gridpost_runtime::ports::{
    Blob, CallError, DatahubSession, Failure, Outgoing, Peeked, Peeking, Reply, Sending, Taken,
};
use gridpost_xml::Unwrapped;
use gridpost_xml::soap::Addressing;
use reqwest::header::{ACCEPT, CONTENT_TYPE};
use reqwest::{Method, RequestBuilder};
use url::Url;

use crate::auth::{AuthContext, Authenticator};
use crate::http::{Exchange, MAX_REPLY_BYTES, MAX_SHORT_REPLY_BYTES};
use crate::tls::{Client, Tls};

const XML: &str = "application/xml";
const MAX_DOCUMENT_BYTES: usize = 50 * 1024 * 1024;
const MAX_ID_BYTES: usize = 1024;
const MRID_ALREADY_USED: &str = "00101";

pub(crate) struct DatahubClient {
    tls: Rc<Tls>,
    authenticator: Rc<Authenticator>,
    client: Client,
    url: Url,
    auth: Auth,
}

impl DatahubClient {
    pub async fn open(
        tls: &Rc<Tls>,
        authenticator: &Rc<Authenticator>,
        settings: &DatahubSettings,
    ) -> Result<Self, CallError> {
        let client = tls.client(settings.hub.ca.as_ref(), None, settings.hub.proxy.as_ref()).await?;
        Ok(Self {
            tls: tls.clone(),
            authenticator: authenticator.clone(),
            client,
            url: settings.hub.url.clone(),
            auth: settings.auth.clone(),
        })
    }

    fn url_of(&self, last: &[&str]) -> Url {
        let mut url = self.url.clone();
        if let Ok(mut path) = url.path_segments_mut() {
            path.pop_if_empty().extend(["v1.0", "cim"]).extend(last);
        }
        url
    }

    /// The content type picks the format, even of a request with no body.
    fn request(&self, method: Method, url: &Url) -> RequestBuilder {
        self.client.http.request(method, url.clone()).header(CONTENT_TYPE, XML).header(ACCEPT, XML)
    }

    async fn call(
        &self,
        request: impl Fn() -> RequestBuilder,
        timeout: Duration,
        limit: usize,
    ) -> Result<Exchange, CallError> {
        let context = AuthContext { tls: &self.tls, client: &self.client, timeout };
        self.authenticator.send(&self.auth, &[401, 403], context, request, limit).await
    }
}

fn is_broken(exchange: &Exchange) -> bool {
    let payload = exchange.payload(None);
    if payload.is_archive() {
        return payload.is_damaged_archive();
    }
    let parsed = Unwrapped::of(payload).and_then(|document| document.parse().map(drop));
    !exchange.reply.body.starts_with(b"{") && parsed.is_err_and(|problem| problem.code == Code::NotWellFormed)
}

impl DatahubSession for DatahubClient {}

#[async_trait(?Send)]
impl Peeking for DatahubClient {
    async fn peek(&self, category: &str, timeout: Duration) -> Result<Option<Peeked>, CallError> {
        let url = self.url_of(&[category]);
        let exchange = self.call(|| self.request(Method::GET, &url), timeout, MAX_REPLY_BYTES).await?;
        match (exchange.status(), exchange.header("MessageId").filter(|id| id.len() <= MAX_ID_BYTES).map(str::to_owned))
        {
            (204, _) => Ok(None),
            (200, Some(_)) if exchange.reply.is_truncated || exchange.may_be_cut && is_broken(&exchange) => {
                Err(exchange.into_error("the reply was cut off, or is too large to keep"))
            }
            (200, Some(hub_id)) if !exchange.reply.body.is_empty() => {
                let Reply { body, content_type, .. } = exchange.reply;
                Ok(Some(Peeked { hub_id, blob: Blob::as_received(body, content_type) }))
            }
            _ if exchange.is_success() => Err(exchange.into_error("the reply lacks a `MessageId` or a body")),
            _ => exchange.by_status().map(|_| None),
        }
    }

    async fn dequeue(&self, hub_id: &str, timeout: Duration) -> Result<(), CallError> {
        let url = self.url_of(&["dequeue", hub_id]);
        self.call(|| self.request(Method::DELETE, &url), timeout, MAX_SHORT_REPLY_BYTES).await?.by_status().map(drop)
    }
}

#[async_trait(?Send)]
impl Sending for DatahubClient {
    fn wrap_document(&self, element: &str, _: Addressing) -> Result<String, CallError> {
        let file = format!("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n{element}");
        if file.len() > MAX_DOCUMENT_BYTES {
            let detail =
                format!("DataHub takes at most {} MiB, and this is {} bytes", MAX_DOCUMENT_BYTES >> 20, file.len());
            return Err(CallError::new(Failure::Permanent, detail));
        }
        Ok(file)
    }

    async fn send(&self, Outgoing { request, target, is_repeated, timeout }: Outgoing<'_>) -> Result<Taken, CallError> {
        let post = || self.request(Method::POST, &target.url).body(request.clone());
        let exchange = self.call(post, timeout, MAX_SHORT_REPLY_BYTES).await?;
        let errors = if exchange.status() == 400 { errors_in(exchange.payload(None)) } else { Vec::new() };
        match (exchange.status(), exchange.header("CorrelationId").map(str::to_owned)) {
            (202, correlation_id) => Ok(exchange.into_taken(correlation_id)),
            _ if is_repeated && errors.iter().any(|error| error.code == MRID_ALREADY_USED) => {
                let reply = Reply::summarised(format!("the hub had it already ({MRID_ALREADY_USED})"));
                Ok(Taken { reply, correlation_id: None })
            }
            _ if !errors.is_empty() => {
                let errors = Vec::from_iter(errors.iter().map(|error| format!("{} {}", error.code, error.message)));
                Err(exchange.into_error(&errors.join("; ")))
            }
            // It may have failed after it had stored the document.
            (500, _) => Err(CallError { failure: Failure::UnknownOutcome, ..exchange.into_error("") }),
            _ if exchange.is_success() => Err(exchange.into_error("DataHub takes a document with 202")),
            _ => exchange.by_status().map(|reply| Taken { reply, correlation_id: None }),
        }
    }
}
