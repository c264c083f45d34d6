//! Stands between a function and the emulator, to watch or withhold its calls.

use crate::server::{RUNTIME, Request, Response, Server};

pub fn client() -> reqwest::Client {
    reqwest::Client::builder().no_proxy().no_gzip().redirect(reqwest::redirect::Policy::none()).build().unwrap()
}

/// Sends a request to one of our own servers, from blocking code or from a server's handler.
#[expect(clippy::disallowed_methods, reason = "the reply comes from our own server")]
pub fn send(request: reqwest::RequestBuilder) -> Response {
    let exchange = async {
        let Ok(reply) = request.send().await else { return Response::new(502, "") };
        let kept = ["content-type", "content-encoding", "last-modified", "location"].into_iter();
        let headers = kept.filter_map(|name| Some((name, reply.headers().get(name)?.to_str().ok()?.to_owned())));
        Response { headers: headers.collect(), ..Response::new(reply.status().as_u16(), reply.bytes().await.unwrap()) }
    };
    tokio::task::block_in_place(|| RUNTIME.block_on(exchange))
}

/// `handler` gets each request, and a way to pass it on to `upstream`.
pub fn start(
    upstream: &str,
    handler: impl Fn(&Request, &dyn Fn() -> Response) -> Response + Send + Sync + 'static,
) -> Server {
    let upstream = upstream.to_owned();
    let client = client();
    Server::start(None, move |request| {
        handler(&request, &|| {
            let call = client.request(request.method.parse().unwrap(), format!("{upstream}{}", request.path));
            let call = request.headers.iter().fold(call, |call, (name, value)| call.header(name, value));
            send(call.body(request.body.clone()))
        })
    })
}
