//! A sample receiver that remembers every call.

use std::sync::{Arc, Mutex};

use crate::pki::Authority;
use crate::server::{Request, Response, Server};

type Script = Box<dyn FnMut(&Request) -> Response + Send>;

struct State {
    calls: Vec<(Request, u16)>,
    script: Script,
}

pub struct SampleReceiver {
    server: Server,
    state: Arc<Mutex<State>>,
}

impl SampleReceiver {
    pub fn start(authority: Option<&Authority>) -> Self {
        let state =
            Arc::new(Mutex::new(State { calls: Vec::new(), script: Box::new(|_| Response::new(200, "thanks")) }));
        let shared = state.clone();
        let server = Server::start(authority, move |request| {
            let mut state = shared.lock().unwrap();
            let response = (state.script)(&request);
            state.calls.push((request, response.status));
            response
        });
        Self { server, state }
    }

    pub fn url(&self, path: &str) -> String {
        format!("{}{path}", self.server.url)
    }

    pub fn answer_with(&self, script: impl FnMut(&Request) -> Response + Send + 'static) {
        self.state.lock().unwrap().script = Box::new(script);
    }

    pub fn calls(&self) -> Vec<Request> {
        self.state.lock().unwrap().calls.iter().map(|(request, _)| request.clone()).collect()
    }

    /// The calls that it took, whether or not the caller waited for the answer.
    pub fn accepted(&self) -> Vec<Request> {
        let state = self.state.lock().unwrap();
        state
            .calls
            .iter()
            .filter(|(request, status)| *status < 300 && request.method == "POST")
            .map(|(request, _)| request.clone())
            .collect()
    }
}
