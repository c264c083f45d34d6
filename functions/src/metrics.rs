//! CloudWatch embedded metrics. The only dimension is the stack, because each value of one is billed.

use serde_json::json;

use crate::App;

/// The alarms and the dashboard in `template.yaml` use these names.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Metric {
    MessagesFetched,
    PollErrors,
    CertificateDaysLeft,
    Sweeps,
    RingsRepeated,
    UnfinishedMessages,
    FailedMessages,
    AwaitingMessages,
    RefusedMessages,
    OldestUnfinishedSeconds,
    FailedAcknowledgements,
    OldestAcknowledgementSeconds,
    PollOverdueSeconds,
    ReceiversDown,
    RingsSetAside,
    AuditItems,
    AuditItemsSkipped,
    AuditHeartbeats,
}

impl App {
    pub(crate) fn publish(&self, values: &[(Metric, f64)]) {
        let names: Vec<_> = values.iter().map(|(metric, _)| json!({ "Name": format!("{metric:?}") })).collect();
        let mut line = json!({
            "_aws": {
                "Timestamp": self.services.store.now().as_millisecond(),
                "CloudWatchMetrics": [{ "Namespace": "gridpost", "Dimensions": [["Stack"]], "Metrics": names }],
            },
            "Stack": self.resources.stack,
        });
        for (metric, value) in values {
            line[format!("{metric:?}")] = json!(value);
        }
        println!("{line}");
    }
}
