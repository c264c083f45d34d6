//! One binary serves every function, so that `sam build` compiles once. `GRIDPOST_FUNCTION` picks the role.

use std::io;
use std::io::Write;
use std::time::Duration;

use gridpost_aws::Resources;
use gridpost_domain::printable_json;
use gridpost_functions::{App, Function};
use lambda_runtime::{Error, service_fn};
use tracing_subscriber::EnvFilter;

fn variable(name: &str) -> Result<String, Error> {
    std::env::var(name).map_err(|_| format!("the environment variable {name} is not set; see template.yaml").into())
}

/// Gets one whole line of JSON in each write.
struct PrintableLog;

impl Write for PrintableLog {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        io::stdout().write_all(printable_json(&String::from_utf8_lossy(line)).as_bytes()).map(|()| line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        io::stdout().flush()
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Error> {
    // The SDK's own debug output would show payloads and secrets, so only our crates can be turned up.
    let level = variable("GRIDPOST_LOG_LEVEL").unwrap_or("info".to_owned());
    let filter = EnvFilter::new(format!("warn,gridpost={level}"));
    let logs = tracing_subscriber::fmt().json().flatten_event(true).with_span_list(false);
    logs.with_env_filter(filter).with_writer(|| PrintableLog).init();

    let resources = Resources {
        stack: variable("GRIDPOST_STACK")?,
        table: variable("GRIDPOST_TABLE")?,
        data_bucket: variable("GRIDPOST_DATA_BUCKET")?,
        audit_bucket: variable("GRIDPOST_AUDIT_BUCKET")?,
        inbound_queue_url: variable("GRIDPOST_INBOUND_QUEUE_URL")?,
        retention: Duration::from_secs(variable("GRIDPOST_RETENTION_DAYS")?.parse::<u64>()? * 24 * 3600),
        payload_retention: Resources::retention_of(variable("GRIDPOST_OBJECT_RETENTION_DAYS")?.parse()?),
    };
    let function: Function = serde_json::from_value(variable("GRIDPOST_FUNCTION")?.into())?;
    let services =
        gridpost_aws::services(&gridpost_aws::sdk_config().load().await, &resources, gridpost_transport::network);
    let has_detailed_metrics = variable("GRIDPOST_DETAILED_METRICS")? == "ENABLED";
    let app = App { services, resources, function, has_detailed_metrics };
    lambda_runtime::run(service_fn(|event| app.handle(event))).await
}
