//! `ingest`, behind a function URL. `docs/openapi.yaml` describes it.

mod request;
mod response;

use gridpost_pipeline::ingest::{SubmitError, submit};
use gridpost_runtime::Invocation;
use jiff::Timestamp;
use serde_json::Value;

use self::response::ProblemDocument;
use crate::App;

impl App {
    pub(crate) async fn ingest(&self, event: Value, deadline: Timestamp) -> Value {
        let handle = async {
            let submission = request::read(event, self.services.data.as_ref()).await?;
            let invocation = Invocation::begin(&self.services, deadline).await.map_err(SubmitError::from)?;
            response::for_outcome(submit(&invocation, submission).await?)
        };
        handle.await.unwrap_or_else(ProblemDocument::into_response)
    }
}
