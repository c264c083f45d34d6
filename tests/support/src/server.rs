//! A small HTTP server on loopback, with or without mutual TLS, that the sample hub and receivers share.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::WebPkiClientVerifier;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpListener;
use tokio::runtime::Runtime;
use tokio::task::{AbortHandle, JoinSet};
use tokio_rustls::TlsAcceptor;

use crate::pki::Authority;

/// Like a real hub, the servers close a connection that stays idle.
pub const IDLE_LIMIT: Duration = Duration::from_secs(3);

/// The servers run here, so that the tests themselves can be plain blocking code.
pub static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());

#[derive(Debug, Clone)]
pub struct Request {
    pub method: String,
    /// With its query.
    pub path: String,
    pub headers: BTreeMap<String, String>,
    pub body: Bytes,
    /// The common name in the client's certificate.
    pub client: Option<String>,
}

impl Request {
    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.body).into_owned()
    }

    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", String::as_str)
    }
}

#[derive(Debug, Clone)]
pub struct Response {
    pub status: u16,
    pub headers: Vec<(&'static str, String)>,
    pub body: Vec<u8>,
    pub delay: Duration,
}

impl Response {
    pub fn new(status: u16, body: impl Into<Vec<u8>>) -> Self {
        Self { status, headers: Vec::new(), body: body.into(), delay: Duration::ZERO }
    }

    pub fn with(mut self, name: &'static str, value: &str) -> Self {
        self.headers.push((name, value.to_owned()));
        self
    }

    pub fn after(self, delay: Duration) -> Self {
        Self { delay, ..self }
    }
}

type Handler = Arc<dyn Fn(Request) -> Response + Send + Sync>;

/// It stops when it is dropped.
pub struct Server {
    pub url: String,
    task: AbortHandle,
}

impl Server {
    /// With an `authority`, it speaks TLS and demands a client certificate from that authority.
    pub fn start(authority: Option<&Authority>, handler: impl Fn(Request) -> Response + Send + Sync + 'static) -> Self {
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        let scheme = if authority.is_some() { "https" } else { "http" };
        let url = format!("{scheme}://{}", listener.local_addr().unwrap());
        let acceptor = authority.map(acceptor);
        let handler = Arc::new(handler) as Handler;
        let task = RUNTIME.spawn(async move {
            let listener = TcpListener::from_std(listener).unwrap();
            let mut connections = JoinSet::new();
            while let Ok((stream, _)) = listener.accept().await {
                stream.set_nodelay(true).unwrap();
                let acceptor = acceptor.clone();
                let handler = handler.clone();
                connections.spawn(async move {
                    let Some(acceptor) = acceptor else { return serve(stream, None, handler).await };
                    let Ok(stream) = acceptor.accept(stream).await else { return };
                    let client = stream.get_ref().1.peer_certificates().map(|chain| common_name(&chain[0]));
                    serve(stream, client, handler).await;
                });
                while connections.try_join_next().is_some() {}
            }
        });
        Self { url, task: task.abort_handle() }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.task.abort();
    }
}

fn acceptor(authority: &Authority) -> TlsAcceptor {
    let mut roots = rustls::RootCertStore::empty();
    roots.add(CertificateDer::from_pem_slice(authority.root.as_bytes()).unwrap()).unwrap();
    let own = authority.issue("sample server");
    let chain = CertificateDer::pem_slice_iter(own.chain.as_bytes()).map(Result::unwrap).collect();
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let config = rustls::ServerConfig::builder_with_provider(provider.clone())
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_client_cert_verifier(WebPkiClientVerifier::builder_with_provider(roots.into(), provider).build().unwrap())
        .with_single_cert(chain, PrivateKeyDer::from_pem_slice(own.key.as_bytes()).unwrap());
    Arc::new(config.unwrap()).into()
}

fn common_name(der: &[u8]) -> String {
    let subject = gridpost_keys::CertificateFacts::read(der).unwrap().subject;
    subject.trim_start_matches("CN=").to_owned()
}

async fn serve(stream: impl AsyncRead + AsyncWrite + Unpin, client: Option<String>, handler: Handler) {
    let service = service_fn(move |request: hyper::Request<hyper::body::Incoming>| {
        let client = client.clone();
        let handler = handler.clone();
        async move {
            let (head, body) = request.into_parts();
            let response = match body.collect().await {
                Ok(body) => handler(Request {
                    method: head.method.to_string(),
                    path: head.uri.to_string(),
                    headers: head
                        .headers
                        .iter()
                        .map(|(name, value)| (name.to_string(), value.to_str().unwrap().to_owned()))
                        .collect(),
                    body: body.to_bytes(),
                    client,
                }),
                Err(_) => Response::new(400, "the request was cut off"),
            };
            tokio::time::sleep(response.delay).await;
            let reply = hyper::Response::builder().status(response.status);
            let reply = response.headers.into_iter().fold(reply, |reply, (name, value)| reply.header(name, value));
            Ok::<_, Infallible>(reply.body(Full::new(Bytes::from(response.body))).unwrap())
        }
    });
    let mut http = hyper::server::conn::http1::Builder::new();
    let _ = http
        .timer(TokioTimer::new())
        .header_read_timeout(IDLE_LIMIT)
        .serve_connection(TokioIo::new(stream), service)
        .await;
}
