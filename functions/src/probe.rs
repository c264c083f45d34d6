//! `gridpost doctor` has `deliver` try a receiver, because only the function has the right role and network.

use std::time::Duration;

use gridpost_domain::Pair;
use gridpost_runtime::Invocation;
use gridpost_runtime::ports::{Carrier, Failure};
use jiff::Timestamp;
use lambda_runtime::Error;
use serde_json::{Value, json};

use crate::App;

const LONGEST_PROBE: Duration = Duration::from_secs(10);

impl App {
    pub(crate) async fn probe(&self, mut event: Value, deadline: Timestamp) -> Result<Value, Error> {
        let pair: Pair = serde_json::from_value(event["probe"].take())?;
        let invocation = Invocation::begin(&self.services, deadline).await?;
        let (_, interface) = invocation.config().interface(&pair).ok_or("there is no such interface")?;
        let Carrier::Client(client) = self.services.channels.carrier_for(&interface.channel) else {
            return Err("only a document can test an interface to a hub".into());
        };
        self.services.secrets.forget();
        Ok(match client.probe(interface.timeout.min(LONGEST_PROBE)).await {
            Ok(detail) => json!({ "ok": true, "detail": detail }),
            Err(error) if error.failure == Failure::UnknownOutcome && error.reply.is_some() => {
                json!({ "ok": true, "is_doubtful": true, "detail": error.detail })
            }
            Err(error) => json!({ "ok": false, "detail": error.detail }),
        })
    }
}
