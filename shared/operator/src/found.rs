//! One message, with all that belongs to it.

use gridpost_domain::{MessageId, Problem, Qos, State};
use gridpost_hub::waiting_to_be_fetched;
use gridpost_ledger::{AckJob, Event, Happened, Lane, Message, Result, Step, Task};
use gridpost_runtime::Store;

pub struct Found {
    pub message: Message,
    pub history: Vec<Event>,
    pub branches: Vec<Message>,
    pub parts: Vec<Message>,
    /// Of an archive.
    pub files: Vec<Message>,
    /// The collected files that it has gone into.
    pub collected_in: Vec<Message>,
    /// While an acknowledgement is owed.
    pub ack: Option<AckJob>,
}

/// Those that are still to be made too.
pub(crate) fn branch_ids(message: &Message, history: &[Event]) -> Vec<MessageId> {
    let routed = history.iter().find_map(|event| match &event.happened {
        Happened::Routed { deliveries } => Some(deliveries.clone()),
        _ => None,
    });
    let planned = match message.phase().task() {
        Some(Task::CarryOut(_, routing)) => Some(message.deliveries(routing)),
        _ => routed,
    };
    planned.iter().flatten().map(|delivery| delivery.message_id).filter(|id| *id != message.id()).collect()
}

/// The files that a message with this history was collected in.
pub(crate) async fn collected_files(store: &Store, history: &[Event]) -> Result<Vec<Message>> {
    let memberships = history.iter().flat_map(|event| match &event.happened {
        Happened::Collected { files } => &files[..],
        _ => &[],
    });
    let keys = Vec::from_iter(memberships.map(|it| Message::key_of(it.file.file_id)));
    Ok(store.get_many(&keys).await?.into_iter().flatten().collect())
}

impl Found {
    pub async fn read(store: &Store, message: Message) -> Result<Self> {
        let history = store.whole_history(&message).await?;
        let branch_keys = Vec::from_iter(branch_ids(&message, &history).into_iter().map(Message::key_of));
        let branches = store.get_many(&branch_keys).await?;
        let part_count = match message.phase().task() {
            Some(Task::Split(_, splitting)) => Some(splitting.parts_made),
            _ => history
                .iter()
                .find_map(|it| if let Happened::Split { parts, .. } = it.happened { Some(parts) } else { None }),
        };
        let part_keys =
            Vec::from_iter((0..part_count.unwrap_or(0)).map(|index| Message::key_of(message.id().part(index))));
        let parts = store.get_many(&part_keys).await?.into_iter().flatten().collect();
        let file_keys = (0..message.files_unpacked()).map(|index| Message::key_of(message.id().packed(index)));
        let files = store.get_many(&Vec::from_iter(file_keys)).await?.into_iter().flatten().collect();
        let collected_in = collected_files(store, &history).await?;
        let ack = store.acknowledgement_of(&message).await?;
        let branches = branches.into_iter().flatten().collect();
        Ok(Self { message, history, branches, parts, files, collected_in, ack })
    }

    pub fn ack_problem(&self) -> Option<&Problem> {
        self.ack.as_ref()?.problem()
    }

    /// The messages that it was sent again as.
    pub fn replays(&self) -> Vec<MessageId> {
        let replay_in = |event: &Event| match event.happened {
            Happened::Replayed { replay_message_id, .. } if replay_message_id != self.message.id() => {
                Some(replay_message_id)
            }
            _ => None,
        };
        self.history.iter().filter_map(replay_in).collect()
    }

    /// The head of the queue in which it holds.
    pub async fn blocker(&self, store: &Store) -> Result<Option<MessageId>> {
        let message = &self.message;
        let head = match (message.step(), message.hub(), message.place()) {
            _ if message.state() != State::Holding => None,
            (Step::Fetch, Some(hub), _) => {
                let waiting = waiting_to_be_fetched(store, &hub.connection).await?;
                waiting.iter().find(|it| it.qos() == Qos::ExactlyOnceInOrder).map(|head| head.id())
            }
            (.., Some(place)) => store.get::<Lane>(Lane::key_of(&place.lane)).await?.and_then(|lane| lane.head),
            (.., None) => None,
        };
        Ok(head.filter(|head| *head != message.id()))
    }
}
