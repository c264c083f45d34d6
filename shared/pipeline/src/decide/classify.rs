use gridpost_config::{ConfigSet, QueueNameRule, TypeMatch};
use gridpost_domain::{MessageTypeName, Qos, QueueName};
use gridpost_xml::{Document, Payload, Tree};

use crate::ledger::Message;
use crate::record::distinct_values;

/// Type, QoS and queue name, which are fixed when a message comes in.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Classification {
    pub message_type: MessageTypeName,
    pub qos: Qos,
    pub queue_name: Option<QueueName>,
}

/// A submitter's own choices.
#[derive(Debug, Clone, Default)]
pub struct Overrides {
    pub qos: Option<Qos>,
    pub queue_name: Option<QueueName>,
}

/// Goes by the root element. A document that cannot be read, or that no type claims, counts as `expected`.
pub fn classify(
    set: &ConfigSet,
    payload: Payload<'_>,
    listed_content_type: Option<&str>,
    expected: Option<&MessageTypeName>,
    overrides: &Overrides,
) -> Option<Classification> {
    let document = Document::extract(payload).ok();
    let tree = document.as_ref().and_then(|document| document.parse().ok());
    let content_type = listed_content_type.or_else(|| document.as_ref()?.addressing().content_type.as_deref());
    match tree.as_ref().and_then(|tree| set.find_type(&tree.root_name(), content_type, expected)) {
        Some(found) => Some(Classification::of(found, tree.as_ref(), overrides)),
        None => Some(Classification::of(set.named_type(expected?, None)?, None, overrides)),
    }
}

impl Classification {
    pub(super) fn of(found: TypeMatch<'_>, tree: Option<&Tree<'_>>, overrides: &Overrides) -> Self {
        let qos = overrides.qos.unwrap_or(found.settings.qos);
        let by_rule = || match found.version.queue_name.as_ref()? {
            QueueNameRule::Fixed(name) => Some(name.clone()),
            QueueNameRule::Xpath(expression) => match distinct_values(tree?, found, expression).ok()?.as_slice() {
                [only] => only.parse().ok(),
                _ => None,
            },
        };
        let queue_name = (qos == Qos::ExactlyOnceInOrder)
            .then(|| overrides.queue_name.clone().or_else(by_rule).unwrap_or_else(|| found.name.into()));
        Self { message_type: found.name.clone(), qos, queue_name }
    }

    /// For a document that nothing is known about. It is only ever rejected or failed.
    pub fn unknown(overrides: &Overrides) -> Self {
        let message_type: MessageTypeName = "unknown".parse().expect("a valid name");
        let qos = overrides.qos.unwrap_or(Qos::ExactlyOnce);
        let queue_name = overrides.queue_name.clone().unwrap_or_else(|| (&message_type).into());
        Self { message_type, qos, queue_name: (qos == Qos::ExactlyOnceInOrder).then_some(queue_name) }
    }

    pub fn apply_to(&self, message: &mut Message) {
        message.message_type = self.message_type.clone();
        message.qos = self.qos;
        message.queue_name = self.queue_name.clone();
    }
}
