//! A sample DataHub, with its token server.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard};

use gridpost_simulation::between;

use crate::server::{Request, Response, Server};

pub const CLIENT_SECRET: &str = "open-sesame";

const QUOTE: &str = "originalTransactionIDReference_Series.mRID";
const NO_DATA: &str = "<c:Reason><c:code>E0H</c:code><c:text>No data available</c:text></c:Reason>";
pub const RESULT: &str = "<c:quantity_Measure_Unit.name>KWH</c:quantity_Measure_Unit.name><c:Period>\
    <c:resolution>PT1H</c:resolution><c:timeInterval><c:start>2026-03-01T10:00Z</c:start><c:end>2026-03-01T11:00Z</c:end>\
    </c:timeInterval><c:Point><c:position>1</c:position><c:quantity>42.5</c:quantity></c:Point></c:Period>";

pub fn market_document(kind: &str, receiver: &str, content: &str) -> String {
    let area = if kind == "Acknowledgement" { "general" } else { "measure" };
    format!(
        "<c:{kind}_MarketDocument xmlns:c='urn:ediel.org:{area}:{}:0:1'><c:mRID>{}</c:mRID>\
         <c:receiver_MarketParticipant.mRID codingScheme='A10'>{receiver}</c:receiver_MarketParticipant.mRID>{content}\
         </c:{kind}_MarketDocument>",
        kind.to_lowercase(),
        uuid::Uuid::new_v4()
    )
}

/// Energinet's writer puts all refused series into one `Series`, which its own schema forbids.
pub fn refusal_of_metered_data(receiver: &str, document: &str, series: &[&str]) -> String {
    let reason = "<c:Reason><c:code>E10</c:code><c:text>unknown point</c:text></c:Reason>";
    let all = String::from_iter(series.iter().map(|id| format!("<c:mRID>{id}</c:mRID>{reason}")));
    let reference = format!("<c:received_MarketDocument.mRID>{document}</c:received_MarketDocument.mRID>");
    market_document("Acknowledgement", receiver, &format!("{reference}<c:Series>{all}</c:Series>"))
}

/// Turns the proper response into the one to send. What the call does has happened by then.
type Script = Box<dyn FnMut(&Request, Response) -> Response + Send>;

#[derive(Default)]
pub struct DatahubState {
    /// By category: each message's id and body, oldest first.
    queues: BTreeMap<String, VecDeque<(String, String)>>,
    pub dequeued: Vec<String>,
    /// The documents that it has taken.
    pub taken: Vec<String>,
    used_ids: BTreeSet<String>,
    pub tokens_given: usize,
    /// Those before this one are refused.
    pub first_valid_token: usize,
    pub is_down: bool,
    pub script: Option<Script>,
    /// It then answers no request.
    pub is_mute: bool,
}

pub struct SampleDatahub {
    server: Server,
    state: Arc<Mutex<DatahubState>>,
}

impl SampleDatahub {
    pub fn start() -> Self {
        let state = Arc::<Mutex<DatahubState>>::default();
        let shared = state.clone();
        let answer = move |request: Request| {
            let mut state = shared.lock().unwrap();
            let response = state.answer(&request);
            match &mut state.script {
                Some(script) => script(&request, response),
                None => response,
            }
        };
        Self { server: Server::start(None, answer), state }
    }

    pub fn url(&self) -> &str {
        &self.server.url
    }

    pub fn state(&self) -> MutexGuard<'_, DatahubState> {
        self.state.lock().unwrap()
    }

    pub fn post(&self, category: &str, id: &str, body: &str) {
        self.state().queues.entry(category.to_owned()).or_default().push_back((id.to_owned(), body.to_owned()));
    }
}

impl DatahubState {
    fn answer(&mut self, request: &Request) -> Response {
        if request.path == "/token" {
            if !request.text().contains(&format!("client_secret={CLIENT_SECRET}")) {
                return Response::new(401, r#"{"error": "invalid_client"}"#);
            }
            self.tokens_given += 1;
            return Response::new(200, format!(r#"{{"access_token": "{}", "expires_in": 3599}}"#, self.tokens_given));
        }
        let token = request.header("authorization").strip_prefix("Bearer ").and_then(|it| it.parse::<usize>().ok());
        let name = request.path.strip_prefix("/v1.0/cim/").unwrap_or_default();
        match (request.method.as_str(), name.strip_prefix("dequeue/")) {
            _ if self.is_down => Response::new(503, ""),
            _ if token.is_none_or(|token| token < self.first_valid_token) => Response::new(403, ""),
            ("DELETE", Some(id)) => self.dequeue(id),
            _ if request.header("content-type") != "application/xml" => Response::new(415, ""),
            ("GET", None) => match self.queues.get(name).and_then(VecDeque::front) {
                Some((id, body)) => Response::new(200, body.clone()).with("MessageId", id),
                None => Response::new(204, ""),
            },
            ("POST", None) => self.take(request.text()),
            _ => Response::new(404, ""),
        }
    }

    fn dequeue(&mut self, id: &str) -> Response {
        if let Some(queue) = self.queues.values_mut().find(|queue| queue.front().is_some_and(|(first, _)| first == id))
        {
            self.dequeued.extend(queue.pop_front().map(|(id, _)| id));
        }
        Response::new(if self.dequeued.iter().any(|it| it == id) { 200 } else { 400 }, "")
    }

    /// As Energinet's writers do, it quotes each series of a request, and never the request. It has no data for area 000.
    fn answer_request(&mut self, request: &str) {
        let receiver = between(request, "sender_MarketParticipant.mRID>", "<").unwrap_or_default();
        for series in request.split("<Series>").skip(1) {
            let id = between(series, "<mRID>", "<").unwrap_or_default();
            let (root, content) = if series.contains(">000<") {
                ("RejectRequestAggregatedMeasureData", NO_DATA)
            } else {
                ("NotifyAggregatedMeasureData", RESULT)
            };
            let quote = format!("<c:{QUOTE}>{id}</c:{QUOTE}>");
            let answer =
                market_document(root, receiver, &format!("<c:Series><c:mRID>own</c:mRID>{quote}{content}</c:Series>"));
            self.queues.entry("aggregations".to_owned()).or_default().push_back((format!("answer-{id}"), answer));
        }
    }

    fn take(&mut self, document: String) -> Response {
        let id = between(&document, "mRID>", "<").unwrap_or_default().to_owned();
        if !self.used_ids.insert(id.clone()) {
            let error = format!(
                "<Error><Code>00101</Code><Message>Message id '{id}' is not unique</Message><Target>MessageId</Target></Error>"
            );
            return Response::new(
                400,
                format!(
                    "<Error><Code>BadRequest</Code><Message>Multiple errors</Message><Details>{error}</Details></Error>"
                ),
            );
        }
        if !self.is_mute {
            self.answer_request(&document);
        }
        self.taken.push(document);
        Response::new(202, "").with("CorrelationId", &format!("call-{}", self.taken.len()))
    }
}
