//! What a dry run's receivers and its sender would get.

use anyhow::Result;
use gridpost_config::{Config, Interface};
use gridpost_decide::Plan;
use gridpost_domain::Pair;
use gridpost_render::{Acknowledger, Rendered, Sources, check_output, render};
use gridpost_xml::Payload;

use super::{DryRun, OfflineFolder};

impl DryRun {
    /// An error says why there would be none.
    pub fn acknowledgement(&self, config: &Config) -> Result<String, &'static str> {
        let plan = self.plan.as_ref();
        let of_parts = self.plan.as_ref().and_then(Plan::rejection);
        let message = &self.message;
        let root = self.findings.root.as_ref();
        let rejection = self.problem.as_ref().or(of_parts.as_ref());
        let acknowledger = Acknowledger { config, message, root, created_at: message.received_at(), rejection, plan };
        Ok(acknowledger.write(Payload::new(&self.payload))?.document)
    }

    /// As its route would send it, or as one would. The inner error is the delivery's.
    pub async fn body(
        &self,
        folder: &OfflineFolder,
        pair: &Pair,
        interface: &Interface,
    ) -> Result<Result<Rendered, String>> {
        let delivery = self.deliveries.iter().find(|delivery| delivery.target.pair == *pair);
        let message = self.message.clone().as_sent_to(pair, delivery);
        let record = self.whole_record(&folder.compiled.config)?.map(|record| record.to_json().into());
        let sources = Sources { payload: Some(Payload::new(&self.payload)), record };
        Ok(match render(&folder.compiled.config, &message, interface, &sources) {
            Ok(rendered) => check_output(folder, interface, &rendered.body).await?.map(|()| rendered),
            failure => failure,
        })
    }
}
