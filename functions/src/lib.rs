//! Turns each function's Lambda event into a call on the pipeline, and its result into a response.

mod audit;
mod ingest;
mod metrics;
mod probe;
mod queues;
mod schedule;

use gridpost_aws::Resources;
use gridpost_domain::cause_chain;
use gridpost_runtime::Services;
use jiff::Timestamp;
use lambda_runtime::{Error, LambdaEvent};
use serde::Deserialize;
use serde_json::Value;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Function {
    Poll,
    Process,
    Deliver,
    Ack,
    Audit,
    Sweep,
    Ingest,
    Expire,
}

pub struct App {
    pub services: Services,
    pub resources: Resources,
    pub function: Function,
    pub has_detailed_metrics: bool,
}

impl App {
    pub async fn handle(&self, event: LambdaEvent<Value>) -> Result<Value, Error> {
        let deadline = Timestamp::from_millisecond(event.context.deadline.try_into()?)?;
        let response = match self.function {
            Function::Poll => self.poll(event.payload, event.context.invoked_function_arn, deadline).await,
            Function::Deliver if event.payload["probe"].is_object() => self.probe(event.payload, deadline).await,
            Function::Process | Function::Deliver | Function::Ack => self.handle_queue(event.payload, deadline).await,
            Function::Audit => self.audit(event.payload).await,
            Function::Sweep => self.sweep(deadline).await,
            Function::Expire => self.expire(deadline).await,
            Function::Ingest => Ok(self.ingest(event.payload, deadline).await),
        };
        response.map_err(|error| cause_chain(error.as_ref()).into())
    }
}
