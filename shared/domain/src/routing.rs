use serde::{Deserialize, Serialize};

use crate::limits::MAX_PAIRS;
use crate::spelled_enum::spelled_enum;
use crate::{Code, MessageId, Pair, Problem, QueueName};

spelled_enum!(Qos, "QoS" {
    BestEffort = "BE",
    ExactlyOnce = "EO",
    ExactlyOnceInOrder = "EOIO",
});

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum OnNoReceiver {
    #[default]
    Error,
    Ignore,
    SendTo(Pair),
}

/// A pair, and why it was chosen.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Target {
    #[serde(flatten)]
    pub pair: Pair,
    /// The index of the first route that gave it, if a route did.
    pub route: Option<usize>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct PlannedDelivery {
    pub message_id: MessageId,
    pub parent_message_id: Option<MessageId>,
    #[serde(flatten)]
    pub target: Target,
    pub qos: Qos,
    pub queue_name: Option<QueueName>,
}

/// Turns the routes that matched, in file order, into the pairs to serve. None means "store only".
pub fn choose_targets(matched: Vec<Target>, on_no_receiver: &OnNoReceiver, qos: Qos) -> Result<Vec<Target>, Problem> {
    let mut targets: Vec<Target> = Vec::new();
    for candidate in matched {
        if !targets.iter().any(|target| target.pair == candidate.pair) {
            targets.push(candidate);
        }
    }
    match (targets.len(), on_no_receiver) {
        (0, OnNoReceiver::Error) => Err(Problem::new(Code::NoReceiver, "no route matches this message")),
        (0, OnNoReceiver::SendTo(pair)) => Ok(vec![Target { pair: pair.clone(), route: None }]),
        (count @ 2.., _) if qos == Qos::BestEffort => Err(Problem::new(
            Code::BestEffortMultipleReceivers,
            format!("a best-effort message goes to one receiver/interface pair, and {count} match"),
        )),
        (count, _) if count > MAX_PAIRS => Err(Problem::new(
            Code::TooManyPairs,
            format!("{count} receiver/interface pairs match, and the limit is {MAX_PAIRS}"),
        )),
        _ => Ok(targets),
    }
}

/// One pair keeps the original's id; several get a branch each.
pub fn plan_deliveries(
    original: MessageId,
    qos: Qos,
    queue_name: Option<&QueueName>,
    targets: &[Target],
) -> Vec<PlannedDelivery> {
    let is_branched = targets.len() > 1;
    let plan = |target: &Target| {
        let at_this_receiver = targets.iter().filter(|other| other.pair.receiver == target.pair.receiver).count();
        let (qos, queue_name) = match qos {
            Qos::ExactlyOnceInOrder => (qos, queue_name.cloned()),
            Qos::ExactlyOnce if at_this_receiver > 1 => {
                (Qos::ExactlyOnceInOrder, Some(QueueName::generated_for(original)))
            }
            _ => (qos, None),
        };
        PlannedDelivery {
            message_id: if is_branched { original.branch(&target.pair) } else { original },
            parent_message_id: is_branched.then_some(original),
            target: target.clone(),
            qos,
            queue_name,
        }
    };
    targets.iter().map(plan).collect()
}
