//! What a dry run's receivers and its sender would get.

use anyhow::Result;
use gridpost_config::{Config, Interface};
use gridpost_domain::Pair;
use gridpost_pipeline::decide::{Answering, Plan, Rendered, Sources, check_output, render};
use gridpost_pipeline::ledger::Message;
use gridpost_xml::Payload;

use super::{DryRun, Folder};

impl DryRun {
    /// An error says why there would be none.
    pub fn acknowledgement(&self, config: &Config) -> Result<String, &'static str> {
        let (plan, of_parts) = (self.plan.as_ref(), self.plan.as_ref().and_then(Plan::rejection));
        let (message, root, rejection) =
            (&self.message, self.findings.root.as_ref(), self.problem.as_ref().or(of_parts.as_ref()));
        let answering = Answering { config, message, root, created_at: message.received_at, rejection, plan };
        Ok(answering.write(Payload::new(&self.payload))?.document)
    }

    /// As its route would send it, or as one would. The inner error is the delivery's.
    pub async fn body(&self, folder: &Folder, pair: &Pair, interface: &Interface) -> Result<Result<Rendered, String>> {
        let mut message = Message { pair: Some(pair.clone()), ..self.message.clone() };
        if let Some(it) = self.deliveries.iter().find(|delivery| delivery.target.pair == *pair).cloned() {
            (message.id, message.parent, message.qos, message.queue_name) =
                (it.message_id, it.parent_message_id, it.qos, it.queue_name);
        }
        let record = self.whole_record(&folder.compiled.config)?.map(|record| record.to_json().into());
        let sources = Sources { payload: Some(Payload::new(&self.payload)), record };
        Ok(match render(&folder.compiled.config, &message, interface, &sources) {
            Ok(rendered) => check_output(folder, interface, &rendered.body).await?.map(|()| rendered),
            failure => failure,
        })
    }
}
