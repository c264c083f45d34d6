//! CloudWatch embedded metrics. Most have the stack as their only dimension, because each value of one is billed.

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
    UnheardRejections,
    OldestUnfinishedSeconds,
    FailedAcknowledgements,
    OldestAcknowledgementSeconds,
    PollOverdueSeconds,
    ReceiversDown,
    CompleteShare,
    IncompleteDays,
    RingsSetAside,
    AuditItems,
    AuditItemsSkipped,
    AuditHeartbeats,
}

impl App {
    pub(crate) fn publish(&self, values: &[(Metric, f64)]) {
        self.publish_for(&[], values);
    }

    pub(crate) fn publish_for(&self, dimensions: &[(&str, &str)], values: &[(Metric, f64)]) {
        let dimension_names = Vec::from_iter(["Stack"].into_iter().chain(dimensions.iter().map(|(name, _)| *name)));
        let names: Vec<_> = values.iter().map(|(metric, _)| json!({ "Name": format!("{metric:?}") })).collect();
        let mut line = json!({
            "_aws": {
                "Timestamp": self.services.store.now().as_millisecond(),
                "CloudWatchMetrics": [{ "Namespace": "gridpost", "Dimensions": [dimension_names], "Metrics": names }],
            },
            "Stack": self.resources.stack,
        });
        for (name, value) in dimensions {
            line[name] = json!(value);
        }
        for (metric, value) in values {
            line[format!("{metric:?}")] = json!(value);
        }
        println!("{line}");
    }
}
