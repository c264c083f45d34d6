//! A sample hub. It demands client certificates, and tells the two protocols apart by the request.

use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use gridpost_domain::ElementName;
use gridpost_market::Parties;
use gridpost_simulation::between;
use gridpost_xml::soap::{Addressing, envelope};
use gridpost_xml::{Document, Payload, escape, signature};

use crate::pki::{Authority, Credential};
use crate::server::{Request, Response, Server};

pub const HUB_NAMESPACE: &str = "http://sys.svc.tennet.nl/MMCHub/v1";
pub const CORRELATION_ID: &str = "11111111-2222-4333-8444-555555555555";
pub const CONTENT_TYPE: &str = "MEASUREMENTS";

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Call {
    List,
    Get(String),
    Acknowledgement,
    /// Of a document, to a business service.
    Send,
}

struct Entry {
    id: String,
    root: ElementName,
    element: String,
    correlation_id: String,
    content_type: String,
}

/// Turns the proper response into the one to send.
type Script = Box<dyn FnMut(&Call, Response) -> Response + Send>;

pub struct HubState {
    entries: Vec<Entry>,
    pub calls: Vec<(Call, Request, u16)>,
    pub get_removes: bool,
    pub get_delay: Duration,
    pub signer: Option<Credential>,
    gets_end_at: Vec<Instant>,
    pub most_gets_at_once: usize,
    script: Script,
    /// The `technicalMessageId` of each document that it has taken.
    taken: Vec<String>,
}

pub struct SampleHub {
    server: Server,
    state: Arc<Mutex<HubState>>,
}

pub fn fault(status: u16, text: &str) -> Response {
    let fault = format!(
        "<soapenv:Fault><faultcode>soapenv:Server</faultcode><faultstring>{text}</faultstring></soapenv:Fault>"
    );
    Response::new(status, envelope("", &fault))
}

/// With a `refusal` it is negative.
pub fn verdict(reference: &str, receiver: &str, refusal: Option<&str>) -> String {
    let reasons = refusal.map_or("<Reason><code>A01</code></Reason>".to_owned(), |text| {
        format!("<Reason><code>A02</code></Reason><Reason><code>999</code><text>{text}</text></Reason>")
    });
    format!(
        "<Acknowledgement_MarketDocument xmlns='urn:iec62325.351:tc57wg16:451-1:acknowledgementdocument:7:0'>\
         <mRID>verdict</mRID><createdDateTime>2026-03-02T06:00:00Z</createdDateTime>\
         <sender_MarketParticipant.mRID>8716867111163</sender_MarketParticipant.mRID>\
         <sender_MarketParticipant.marketRole.type>A04</sender_MarketParticipant.marketRole.type>\
         <receiver_MarketParticipant.mRID>{receiver}</receiver_MarketParticipant.mRID>\
         <received_MarketDocument.mRID>{reference}</received_MarketDocument.mRID>{reasons}</Acknowledgement_MarketDocument>"
    )
}

impl SampleHub {
    pub fn start(authority: &Authority) -> Self {
        let state = Arc::new(Mutex::new(HubState {
            entries: Vec::new(),
            calls: Vec::new(),
            get_removes: false,
            get_delay: Duration::ZERO,
            signer: None,
            gets_end_at: Vec::new(),
            most_gets_at_once: 0,
            script: Box::new(|_, response| response),
            taken: Vec::new(),
        }));
        let shared = state.clone();
        Self { server: Server::start(Some(authority), move |request| shared.lock().unwrap().answer(request)), state }
    }

    pub fn url(&self) -> &str {
        &self.server.url
    }

    pub fn state(&self) -> MutexGuard<'_, HubState> {
        self.state.lock().unwrap()
    }

    pub fn post(&self, id: &str, document: &str) {
        self.post_as(id, document, CONTENT_TYPE);
    }

    pub fn post_as(&self, id: &str, document: &str, content_type: &str) {
        self.state().add(id, document, CORRELATION_ID, content_type);
    }

    pub fn misbehave(&self, script: impl FnMut(&Call, Response) -> Response + Send + 'static) {
        self.state().script = Box::new(script);
    }

    pub fn requests(&self, is_wanted: impl Fn(&Call) -> bool) -> Vec<Request> {
        self.state().calls.iter().filter(|(call, ..)| is_wanted(call)).map(|(_, request, _)| request.clone()).collect()
    }

    /// Those that it took.
    pub fn acknowledgements(&self) -> Vec<Request> {
        let state = self.state();
        state
            .calls
            .iter()
            .filter(|(call, _, status)| *call == Call::Acknowledgement && *status == 200)
            .map(|it| it.1.clone())
            .collect()
    }
}

impl HubState {
    fn add(&mut self, id: &str, document: &str, correlation_id: &str, content_type: &str) {
        let document = Document::extract(Payload::new(document.as_bytes())).unwrap();
        let root = document.parse().unwrap().root_name();
        let element = document.element().to_owned();
        let correlation_id = correlation_id.to_owned();
        let content_type = content_type.to_owned();
        self.entries.push(Entry { id: id.to_owned(), root, element, correlation_id, content_type });
    }

    /// Its verdict can be listed at once, under an id of the hub's own. It refuses a negative quantity, and a repeat.
    fn take(&mut self, request: &str) -> Response {
        let field = |name: &str| between(request, &format!("<{name}>"), "<").unwrap_or_default().to_owned();
        let reason = if self.taken.contains(&field("technicalMessageId")) {
            Some("TEN-500023")
        } else {
            field("quantity").starts_with('-').then_some("TEN-100243")
        };
        self.taken.push(field("technicalMessageId"));
        let number = self.taken.len();
        let answer = verdict(&field("mRID"), &field("senderId"), reason);
        let correlation_id = format!("00000000-0000-4000-8000-{number:012}");
        self.add(&format!("verdict-{number}"), &answer, &correlation_id, &format!("ACK_{}", field("contentType")));
        let root = Document::extract(Payload::new(request.as_bytes())).unwrap().parse().unwrap().root_name().local;
        self.reply(
            "",
            &format!(
                "<{root}Response xmlns='urn:any'><correlationId>{correlation_id}</correlationId></{root}Response>"
            ),
        )
    }

    fn answer(&mut self, request: Request) -> Response {
        let text = request.text();
        let body = text.split_once(":Body").map_or("", |(_, body)| body);
        let (call, response) = if let Some(wanted) = between(body, "<RequestType>", "<") {
            let ids = self.entries.iter().filter(|entry| entry.root.local == wanted);
            let ids: String =
                ids.map(|it| format!("<Message><CorrelationId>{}</CorrelationId></Message>", escape(&it.id))).collect();
            (Call::List, self.reply("", &format!("<ListResponse xmlns=\"{HUB_NAMESPACE}\">{ids}</ListResponse>")))
        } else if body.contains("<listMessageMetadataRequest") {
            let entries: String = self.entries.iter().map(metadata).collect();
            let list = format!(
                "<listMessageMetadataResponse xmlns=\"{HUB_NAMESPACE}\">{entries}</listMessageMetadataResponse>"
            );
            (Call::List, self.reply("", &list))
        } else if request.path.starts_with("/AncillaryServices/") {
            (Call::Send, self.take(&text))
        } else if let Some(id) = between(body, "<CorrelationId>", "<").or(between(body, "<technicalMessageId>", "<")) {
            (Call::Get(id.to_owned()), self.get(id, body.contains("<GetRequest")))
        } else {
            (
                Call::Acknowledgement,
                self.reply(
                    "",
                    &format!(
                        "<Response xmlns=\"{HUB_NAMESPACE}\"><correlationId>{CORRELATION_ID}</correlationId></Response>"
                    ),
                ),
            )
        };
        let response = (self.script)(&call, response);
        if let (Call::Get(id), 200) = (&call, response.status) {
            self.entries.retain(|entry| !self.get_removes || escape(&entry.id) != *id);
        }
        self.calls.push((call, request, response.status));
        response
    }

    fn get(&mut self, id: &str, is_list_get: bool) -> Response {
        let now = Instant::now();
        self.gets_end_at.retain(|end| *end > now);
        self.gets_end_at.push(now + self.get_delay);
        self.most_gets_at_once = self.most_gets_at_once.max(self.gets_end_at.len());
        let Some(entry) = self.entries.iter().find(|entry| escape(&entry.id) == id) else {
            return fault(500, "no such message");
        };
        if is_list_get {
            let wrapped = format!("<hub:GetResponse xmlns:hub=\"{HUB_NAMESPACE}\">{}</hub:GetResponse>", entry.element);
            return self.reply("", &wrapped).after(self.get_delay);
        }
        let parties = Parties::read(Payload::new(entry.element.as_bytes()));
        let addressing = Addressing {
            technical_message_id: Some(entry.id.clone()),
            correlation_id: Some(entry.correlation_id.clone()),
            sender_id: parties.sender.id.clone(),
            receiver_id: parties.receiver.id,
            carrier_id: parties.sender.id,
            content_type: Some(entry.content_type.clone()),
        };
        self.reply(&addressing.to_header(), &entry.element).after(self.get_delay)
    }

    fn reply(&self, header: &str, body: &str) -> Response {
        let text = match &self.signer {
            Some(signer) => signature::signed_envelope(
                gridpost_xml::soap::SoapVersion::V1_1,
                header,
                body,
                &signer.identity().signing_key().unwrap(),
            )
            .unwrap(),
            None => envelope(header, body),
        };
        Response::new(200, text).with("content-type", "text/xml; charset=utf-8")
    }
}

fn metadata(entry: &Entry) -> String {
    format!(
        "<messageMetadata><technicalMessageId>{}</technicalMessageId><receivedTimestamp>2026-03-30T06:00:00Z</receivedTimestamp>\
         <messageType>{}</messageType><contentType>{}</contentType><correlationId>{}</correlationId>\
         </messageMetadata>",
        escape(&entry.id),
        entry.root,
        entry.content_type,
        entry.correlation_id
    )
}
