//! A company's HTTP proxy, which wants a password. It lets calls through to loopback only.

use std::net::SocketAddr;
use std::sync::{Arc, Mutex};

use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, copy_bidirectional};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::{AbortHandle, JoinSet};

use crate::server::RUNTIME;

/// `grid` and `sesame`.
const LOGIN: &str = "Basic Z3JpZDpzZXNhbWU=";

/// It stops when it is dropped.
pub struct ForwardProxy {
    pub url: String,
    passed: Arc<Mutex<Vec<String>>>,
    task: AbortHandle,
}

impl ForwardProxy {
    pub fn start() -> Self {
        let listener = RUNTIME.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let passed = Arc::<Mutex<Vec<String>>>::default();
        let log = passed.clone();
        let task = RUNTIME.spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((stream, _)) = listener.accept().await {
                connections.spawn(pass_on(stream, log.clone()));
            }
        });
        Self { url, passed, task: task.abort_handle() }
    }

    /// The method and the target of each connection's first request.
    pub fn passed(&self) -> Vec<String> {
        self.passed.lock().unwrap().clone()
    }
}

impl Drop for ForwardProxy {
    fn drop(&mut self) {
        self.task.abort();
    }
}

async fn pass_on(stream: TcpStream, log: Arc<Mutex<Vec<String>>>) -> std::io::Result<()> {
    let mut client = BufReader::new(stream);
    let mut head = String::new();
    while client.read_line(&mut head).await? > "\r\n".len() {}
    if !head.contains(LOGIN) {
        return client.write_all(b"HTTP/1.1 407 Proxy Authentication Required\r\ncontent-length: 0\r\n\r\n").await;
    }
    let (request, _) = head.split_once(" HTTP/").unwrap();
    let (method, target) = request.split_once(' ').unwrap();
    let address: SocketAddr = target.trim_start_matches("http://").split('/').next().unwrap().parse().unwrap();
    assert!(address.ip().is_loopback());
    log.lock().unwrap().push(request.to_owned());
    let mut server = TcpStream::connect(address).await?;
    if method == "CONNECT" {
        client.write_all(b"HTTP/1.1 200 Connection established\r\n\r\n").await?;
    } else {
        server.write_all(head.as_bytes()).await?;
    }
    copy_bidirectional(&mut client, &mut server).await.map(drop)
}
