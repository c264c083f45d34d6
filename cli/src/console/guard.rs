//! Keeps other web pages, and other users of this machine, from acting with the operator's credentials.

use gridpost_domain::sha256_hex;
use hyper::Method;
use hyper::header::{HOST, ORIGIN};
use hyper::http::request::Parts;
use uuid::Uuid;

pub(super) struct Guard {
    port: u16,
    /// It is part of the path and not a cookie, because a browser sends a cookie to every port of a host.
    token: String,
}

impl Guard {
    pub fn new(port: u16) -> Self {
        Self { port, token: Uuid::new_v4().simple().to_string() }
    }

    pub fn base(&self) -> String {
        format!("/{}", self.token)
    }

    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}{}/", self.port, self.base())
    }

    /// The path below the token, or why the request is refused.
    pub fn admit<'r>(&self, request: &'r Parts) -> Result<&'r str, &'static str> {
        let host = request.headers.get(HOST).and_then(|value| value.to_str().ok()).unwrap_or_default();
        if !["127.0.0.1", "localhost"].iter().any(|name| host == format!("{name}:{}", self.port)) {
            return Err("This console answers only to its own address.");
        }
        match request.headers.get(ORIGIN) {
            Some(origin) if *origin == format!("http://{host}") => {}
            None if request.method == Method::GET => {}
            _ => return Err("This request did not come from the console's own pages."),
        }
        let path = request.uri.path().trim_start_matches('/');
        let (token, rest) = path.split_once('/').unwrap_or((path, ""));
        // Hashes are compared, so that the time it takes says nothing about the token.
        if sha256_hex(token.as_bytes()) != sha256_hex(self.token.as_bytes()) {
            return Err("Open the address that `gridpost console` printed. It changes at each start.");
        }
        Ok(rest)
    }
}
