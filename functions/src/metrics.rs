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
    OtherConcerns,
    ReceiversDown,
    CompleteShare,
    IncompleteDays,
    RingsSetAside,
    AuditItems,
    AuditItemsSkipped,
    AuditHeartbeats,
}

impl Metric {
    fn feeds_an_alarm(self) -> bool {
        matches!(
            self,
            Self::CertificateDaysLeft
                | Self::Sweeps
                | Self::FailedMessages
                | Self::RefusedMessages
                | Self::UnheardRejections
                | Self::OldestUnfinishedSeconds
                | Self::OldestAcknowledgementSeconds
                | Self::PollOverdueSeconds
                | Self::OtherConcerns
                | Self::IncompleteDays
                | Self::AuditHeartbeats
        )
    }
}

impl App {
    pub(crate) fn publish(&self, values: &[(Metric, f64)]) {
        self.publish_for(&[], values);
    }

    /// Every value is logged. CloudWatch makes a metric, and bills for it, only of those that the line declares.
    pub(crate) fn publish_for(&self, dimensions: &[(&str, &str)], values: &[(Metric, f64)]) {
        let dimension_names = Vec::from_iter(["Stack"].into_iter().chain(dimensions.iter().map(|(name, _)| *name)));
        let declared = values.iter().filter(|(metric, _)| self.has_detailed_metrics || metric.feeds_an_alarm());
        let names: Vec<_> = declared.map(|(metric, _)| json!({ "Name": format!("{metric:?}") })).collect();
        let mut line = json!({ "Stack": self.resources.stack });
        if !names.is_empty() {
            line["_aws"] = json!({
                "Timestamp": self.services.store.now().as_millisecond(),
                "CloudWatchMetrics": [{ "Namespace": "gridpost", "Dimensions": [dimension_names], "Metrics": names }],
            });
        }
        for (name, value) in dimensions {
            line[name] = json!(value);
        }
        for (metric, value) in values {
            line[format!("{metric:?}")] = json!(value);
        }
        println!("{line}");
    }
}
