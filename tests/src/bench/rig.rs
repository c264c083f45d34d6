//! A local stack whose queues and stream we hand to the functions ourselves, in full batches, as Lambda does under load.

use std::cell::{Cell, RefCell};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, Mutex};

use aws_sdk_sqs::types::DeleteMessageBatchRequestEntry;
use aws_sdk_sqs::types::MessageSystemAttributeName::MessageGroupId;
use gridpost_aws::Resources;
use gridpost_domain::MessageId;
use gridpost_ledger::Queue;
use gridpost_support::server::{RUNTIME, Response, Server};
use gridpost_support::{project_root, proxy};
use serde_json::{Value, json};

use super::documents::Documents;
use super::function::Function;
use super::meter::{Meter, Stored, Usage};
use crate::example::Example;
use crate::stack::sdk_for;

pub const SMALL: usize = 40_000;
pub const METERS: usize = 1000;
const STREAM_BATCH: usize = 1000;

pub struct Rig {
    pub example: Example,
    pub resources: Resources,
    pub invocations: Cell<usize>,
    /// Each takes one invocation that a function makes.
    pub helpers: Arc<Mutex<Vec<Function>>>,
    binary: PathBuf,
    documents: RefCell<Documents>,
    meter: Arc<Mutex<Meter>>,
    metered: Server,
    sqs: aws_sdk_sqs::Client,
}

/// The functions that a message passes, in that order.
pub struct Chain(pub [Function; 5]);

impl Chain {
    pub const ROLES: [&str; 5] = ["poll", "process", "deliver", "ack", "audit"];

    pub fn cpu_ms(&self) -> f64 {
        self.0.iter().map(Function::cpu_ms).sum()
    }
}

pub fn meter_id(number: usize) -> String {
    format!("87168713{number:09}1")
}

impl Rig {
    pub fn start(binary: &Path) -> Self {
        let example = Example::for_test("bench");
        // The Python baseline has none.
        example.folder.remove_rules();
        example.folder.remove_questions();
        example.hub.state().get_removes = true;
        example.folder.set("connections/mmc.json", "protocol", json!("mmc-hub"));
        example
            .folder
            .write("datasources/enrx_org_004.csv", (0..METERS).map(|it| meter_id(it) + "\n").collect::<String>());
        let meter = Arc::<Mutex<Meter>>::default();
        let helpers = Arc::<Mutex<Vec<Function>>>::default();
        let counting = meter.clone();
        let idle = helpers.clone();
        let metered = proxy::start(&example.stack.environment["AWS_ENDPOINT_URL"], move |request, pass_on| {
            if request.path.ends_with("/invocations") {
                let helper = idle.lock().unwrap().pop().unwrap();
                let reply =
                    tokio::task::block_in_place(|| helper.invoke(&serde_json::from_slice(&request.body).unwrap()));
                return Response::new(200, reply.to_string());
            }
            let response = pass_on();
            counting.lock().unwrap().note(request, &response);
            response
        });
        let sqs = aws_sdk_sqs::Client::new(&RUNTIME.block_on(sdk_for(&metered.url)));
        let resources = example.stack.resources();
        let rig = Self {
            example,
            resources,
            invocations: Cell::new(0),
            helpers,
            binary: binary.to_owned(),
            documents: RefCell::new(Documents::new()),
            meter,
            metered,
            sqs,
        };
        rig.example.stack.apply(&rig.example.folder);
        rig.example.stack.aws(&["delete_mappings"]);
        rig
    }

    pub fn use_qos(&self, qos: &str) {
        self.set_on_type("qos", json!(qos));
        self.example.stack.apply(&self.example.folder);
    }

    pub fn set_on_type(&self, key: &str, value: Value) {
        let path = format!("message_types/MeasurementSeriesNotification/{key}");
        self.example.folder.set("config_sets/allocation.json", &path, value);
    }

    /// Gives the type this key as the example has it.
    pub fn restore_on_type(&self, key: &str) {
        let example = std::fs::read(project_root().join("examples/config/config_sets/allocation.json")).unwrap();
        let mut example: Value = serde_json::from_slice(&example).unwrap();
        self.set_on_type(key, example["message_types"]["MeasurementSeriesNotification"][key].take());
    }

    /// Past the meter.
    pub fn table(&self) -> gridpost_aws::Table {
        gridpost_aws::Table::new(aws_sdk_dynamodb::Client::new(&self.example.stack.sdk), &self.resources.table)
    }

    /// With the variables that the template gives this role.
    pub fn launch(&self, role: &str, command: &mut Command) -> Function {
        let stack = &self.example.stack;
        command.env_clear().envs(&stack.environment).envs(stack.variables_of(role));
        Function::start(command.env("AWS_ENDPOINT_URL", &self.metered.url))
    }

    pub fn function(&self, role: &str) -> Function {
        self.launch(role, &mut Command::new(&self.binary))
    }

    pub fn chain(&self) -> Chain {
        Chain(Chain::ROLES.map(|role| self.function(role)))
    }

    /// Since the last call.
    pub fn usage(&self) -> Usage {
        std::mem::take(&mut self.meter.lock().unwrap().usage)
    }

    pub fn stored(&self) -> Stored {
        self.meter.lock().unwrap().stored()
    }

    /// One message for each of these metering points.
    pub fn post(&self, meters: impl IntoIterator<Item = usize>, bytes: usize) -> Vec<MessageId> {
        let post = |meter| {
            let hub_id = uuid::Uuid::new_v4().to_string();
            self.example.hub.post(&hub_id, &self.documents.borrow_mut().next(&meter_id(meter), bytes));
            MessageId::from_hub(&"mmc".parse().unwrap(), &hub_id)
        };
        meters.into_iter().map(post).collect()
    }

    pub fn invoke(&self, function: &Function, event: &Value) -> Value {
        self.invocations.set(self.invocations.get() + 1);
        function.invoke(event)
    }

    /// Takes the next batch off a queue, as an event.
    pub fn receive(&self, queue: &Queue) -> Option<Value> {
        let url = self.resources.queue_url(queue);
        let receive = self.sqs.receive_message().queue_url(&url).max_number_of_messages(10);
        let messages = RUNTIME.block_on(receive.message_system_attribute_names(MessageGroupId).send());
        let messages = messages.unwrap().messages.filter(|messages| !messages.is_empty())?;
        let mut delete = self.sqs.delete_message_batch().queue_url(&url);
        let mut records = Vec::new();
        for message in messages {
            let entry = DeleteMessageBatchRequestEntry::builder().set_id(message.message_id.clone());
            delete = delete.entries(entry.set_receipt_handle(message.receipt_handle.clone()).build().unwrap());
            let group = &message.attributes().unwrap()[&MessageGroupId];
            records.push(json!({
                "messageId": message.message_id,
                "receiptHandle": message.receipt_handle,
                "body": message.body,
                "attributes": { "ApproximateReceiveCount": "1", "MessageGroupId": group },
                "eventSourceARN": format!("arn:aws:sqs:eu-west-1:000000000000:{}", url.rsplit('/').next().unwrap()),
            }));
        }
        RUNTIME.block_on(delete.send()).unwrap();
        Some(json!({ "Records": records }))
    }

    /// Takes whatever the hub holds as far as it goes.
    pub fn carry(&self, Chain([poll, process, deliver, ack, audit]): &Chain) {
        self.invoke(poll, &json!({ "force": true }));
        let billing = Queue::Receiver("billing".parse().unwrap());
        for (function, queue) in [(process, Queue::Inbound), (deliver, billing), (ack, Queue::Acknowledgements)] {
            while let Some(event) = self.receive(&queue) {
                assert_eq!(self.invoke(function, &event), json!({ "batchItemFailures": [] }));
            }
        }
        let stream = std::mem::take(&mut self.meter.lock().unwrap().stream);
        stream.chunks(STREAM_BATCH).for_each(|records| drop(self.invoke(audit, &json!({ "Records": records }))));
    }

    /// Carries these messages, and checks that each was delivered and acknowledged.
    pub fn wave(&self, chain: &Chain, meters: impl IntoIterator<Item = usize>, bytes: usize) {
        let done = || [self.example.billing.accepted().len(), self.example.hub.acknowledgements().len()];
        let before = done();
        let count = self.post(meters, bytes).len();
        self.carry(chain);
        assert_eq!(done(), before.map(|earlier| earlier + count));
    }
}
