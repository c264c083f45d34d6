//! The web console: pages rendered here, with no script and nothing loaded from elsewhere.

mod actions;
mod bulk;
mod chart;
mod configuration;
mod form;
mod guard;
mod memory;
mod message;
mod missing;
mod overview;
mod page;
mod point;
mod queues;
mod reassign;
mod search;

use std::convert::Infallible;
use std::net::Ipv4Addr;
use std::rc::Rc;

use anyhow::{Result, anyhow};
use gridpost_domain::cause_chain;
use http_body_util::{BodyExt, Limited};
use hyper::body::Incoming;
use hyper::service::service_fn;
use hyper::{Method, Request, StatusCode};
use hyper_util::rt::TokioIo;
use serde_json::json;
use tokio::net::TcpListener;
use tokio::task::{LocalSet, spawn_local};

use self::form::{FormFields, fields_in};
use self::guard::Guard;
use self::memory::{Actions, Batches};
use self::page::{Pages, Response};
use crate::exit::{Exit, Misuse};
use crate::lines::ConsoleLine;
use crate::output::Output;
use crate::stack::Stack;
use crate::trouble;

const MAX_FORM_BYTES: usize = 16 * 1024;

struct Console {
    stack: Stack,
    guard: Guard,
    pages: Pages,
    actions: Actions,
    batches: Batches,
}

pub async fn serve(out: &Output, stack: Stack, port: u16) -> Result<Exit> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await;
    let listener = listener.map_err(|error| Misuse(format!("cannot listen on port {port} ({error}); try another")))?;
    let guard = Guard::new(listener.local_addr()?.port());
    out.json(&ConsoleLine { url: &guard.url() });
    out.say_lines(format!("The console of {} is at\n  {}", stack.resources.stack, guard.url()));
    out.say("Whoever has this address acts with your AWS credentials. Ctrl-C ends it.");

    let pages = Pages::new(&guard.base(), &stack.resources.stack)?;
    let console = Rc::new(Console { stack, guard, pages, actions: Actions::default(), batches: Batches::default() });
    let accept = async {
        loop {
            let (stream, _) = listener.accept().await?;
            let console = console.clone();
            spawn_local(async move {
                let service = service_fn(async |request| Ok::<_, Infallible>(console.respond(request).await));
                // A browser that hangs up is no news.
                let _ =
                    hyper::server::conn::http1::Builder::new().serve_connection(TokioIo::new(stream), service).await;
            });
        }
    };
    LocalSet::new().run_until(accept).await
}

/// In words for a person: the advice where there is one, and else the causes.
fn explained(error: &anyhow::Error) -> String {
    trouble::advice(error).map_or_else(|| cause_chain(error.as_ref()), str::to_owned)
}

impl Console {
    async fn respond(self: &Rc<Self>, request: Request<Incoming>) -> Response {
        let (head, body) = request.into_parts();
        let path = match self.guard.admit(&head) {
            Ok(path) => Vec::from_iter(path.split('/')),
            Err(reason) => return page::text(StatusCode::FORBIDDEN, reason),
        };
        let response = match head.method {
            Method::GET => self.get(&path, &fields_in(head.uri.query().unwrap_or_default().as_bytes())).await,
            Method::POST => match Limited::new(body, MAX_FORM_BYTES).collect().await {
                Ok(form) => self.post(&path, fields_in(&form.to_bytes())).await,
                Err(error) => Err(anyhow!(Misuse(format!("the form cannot be read: {error}")))),
            },
            _ => Ok(self.no_such_page()),
        };
        response.unwrap_or_else(|error| {
            let status = if error.is::<Misuse>() { StatusCode::BAD_REQUEST } else { StatusCode::BAD_GATEWAY };
            self.pages.error(status, &explained(&error))
        })
    }

    async fn get(&self, path: &[&str], query: &FormFields) -> Result<Response> {
        match *path {
            [""] => self.overview(query).await,
            ["style.css"] => Ok(page::stylesheet()),
            ["messages"] => self.search(query).await,
            ["messages", id] => self.message(id, query).await,
            ["messages", id, "replay"] => self.propose_replay(id).await,
            ["messages", id, object] if let Ok(object) = object.parse() => self.download(id, object).await,
            ["all", action] => self.propose(action, query).await,
            ["batches", id] => self.progress(id),
            ["queues"] => self.queues(query).await,
            ["point"] => self.point(query).await,
            ["reassign"] => self.preview_reassign(query).await,
            ["hubs"] => self.hubs().await,
            ["missing"] => self.missing(query).await,
            ["missing.csv"] => self.missing_as_csv(query).await,
            ["configuration"] => self.history(query).await,
            ["configuration", version] => self.revision(version).await,
            _ => Ok(self.no_such_page()),
        }
    }

    async fn post(self: &Rc<Self>, path: &[&str], form: FormFields) -> Result<Response> {
        match *path {
            ["messages", id, action] => self.act(id, action, form).await,
            ["batches", id] => self.begin(id, &form),
            ["point"] => self.give_owner(form).await,
            ["reassign"] => self.run_reassign(form).await,
            _ => Ok(self.no_such_page()),
        }
    }

    fn no_such_page(&self) -> Response {
        self.pages.error(StatusCode::NOT_FOUND, "There is no such page.")
    }

    fn go_to(&self, page: &str) -> Result<Response> {
        page::redirect(&format!("{}/{page}", self.guard.base()))
    }

    fn show(&self, template: &str, mut values: serde_json::Value) -> Result<Response> {
        values["notice"] = json!(self.actions.take_notice());
        values["now"] = json!(self.stack.store().now());
        self.pages.render(StatusCode::OK, template, &values)
    }
}
