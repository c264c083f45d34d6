//! Restores each message by its story. Where that ends too early, a record or a part still shows what was decided.
//! Receivers may have had those, so that decision stands.

use std::cell::RefCell;
use std::collections::BTreeMap;

use futures::{StreamExt, TryStreamExt};
use gridpost_decide::{Case, Parts, Plan, Redecided};
use gridpost_domain::{MessageId, NamespaceId, ResolvedNamespace, plan_deliveries, sha256_hex};
use gridpost_hub::UsableReply;
use gridpost_ledger::commands::{self, Fetched, FetchedPayload, Reread, Restoration};
use gridpost_ledger::{
    Choice, Event, Happened, Message, NewPart, Phase, Provenance, Receipt, Result, SearchKeys, Splitting, Step,
    StorageError, Story, Task, keys,
};
use gridpost_pipeline::split::store_part;
use gridpost_runtime::{Invocation, Pace, as_payload};
use gridpost_xml::Document;
use jiff::Timestamp;

use super::collected::LostFile;
use super::leads::{Leads, PARALLEL_MESSAGES, StoredPlan};
use super::origins::{Origins, Sequel, facts_of};

pub(super) struct Restorer<'a> {
    invocation: &'a Invocation<'a>,
    leads: &'a Leads,
    progress: &'a dyn Fn(),
    restored: RefCell<BTreeMap<MessageId, Message>>,
}

/// Where a message joins the line.
#[derive(Clone, Copy)]
enum Standing {
    InTurn,
    /// An ordered message that was listed before it is still to be fetched.
    BehindUnfetched,
    Part {
        of: MessageId,
        index: usize,
    },
}

/// What is known of a decision beyond the events.
#[derive(Default)]
struct Decision {
    document: Option<Reread>,
    receipt: Option<Receipt>,
    choice: Option<Choice>,
}

impl<'a> Restorer<'a> {
    pub fn new(invocation: &'a Invocation<'a>, leads: &'a Leads, progress: &'a dyn Fn()) -> Self {
        Self { invocation, leads, progress, restored: RefCell::default() }
    }

    /// No order holds between two sources, so they are restored side by side.
    pub async fn restore_all(self) -> Result<BTreeMap<MessageId, Message>> {
        let Origins { by_source, sequels } = Origins::find(self.invocation, self.leads).await?;
        let sources = futures::stream::iter(by_source.values()).map(|messages| self.restore_source(messages));
        sources.buffer_unordered(PARALLEL_MESSAGES).try_collect::<()>().await?;
        // A copy's sender hears what its original's did, and that may have come later.
        for copy in by_source.values().flatten().filter(|message| self.is_copy(message)) {
            self.restore(copy, Standing::InTurn).await?;
        }
        for sequel in sequels {
            let first = match sequel {
                Sequel::Made(message) => Some(*message),
                Sequel::Replay { of, event } => {
                    let version = self.invocation.settings.version;
                    self.stored(of).await?.and_then(|original| original.replayed_as(&event.happened, version, event.at))
                }
            };
            if let Some(first) = first {
                self.restore(&first, Standing::InTurn).await?;
            }
        }
        let files = LostFile::find_all(self.leads, &self.restored.borrow());
        for file in files {
            if !self.restore(&file.first, Standing::InTurn).await?.state().is_final() {
                file.list_members(&self.invocation.services.store).await?;
            }
        }
        Ok(self.restored.into_inner())
    }

    fn is_copy(&self, message: &Message) -> bool {
        let mut events = self.leads.stories.get(&message.id()).into_iter().flat_map(|story| &story.events);
        events.any(|event| matches!(event.happened, Happened::Duplicate { .. }))
    }

    async fn restore_source(&self, messages: &[Message]) -> Result<()> {
        let mut standing = Standing::InTurn;
        // Files take the place of their archive or their stand-in, so those end last.
        let mut holding_a_place = Vec::new();
        for first in messages.iter().filter(|message| !self.is_copy(message)) {
            let story = self.story_of(first.id());
            let told = first.clone().caught_up_with(&story);
            let message = if told.is_archive() || told.is_stand_in() {
                holding_a_place.push(first);
                self.follow(first, &before_its_end(story), standing).await?
            } else if self.was_never_made(first).await? {
                continue;
            } else {
                self.restore(first, standing).await?
            };
            if message.step() == Step::Fetch && message.is_ordered() {
                standing = Standing::BehindUnfetched;
            }
        }
        for first in holding_a_place {
            self.restore(first, standing).await?;
        }
        Ok(())
    }

    fn story_of(&self, id: MessageId) -> Story {
        self.leads.stories.get(&id).cloned().unwrap_or(Story { namespace: None, events: Vec::new() })
    }

    /// A file's payload is stored before its message is made, and its archive may have been cancelled in between.
    async fn was_never_made(&self, file: &Message) -> Result<bool> {
        let Some(packed) = file.packed().filter(|_| file.is_as_received()) else { return Ok(false) };
        let Some(archive) = self.stored(packed.archive_id).await? else { return Ok(false) };
        let archive = archive.caught_up_with(&self.story_of(packed.archive_id));
        let mut made = 0;
        for event in archive.history() {
            match event.happened {
                Happened::Unpacked { files, .. } => made = files,
                Happened::Cancelled { .. } => return Ok(packed.index >= made),
                _ => {}
            }
        }
        Ok(false)
    }

    /// With its parts and its branches.
    async fn restore(&self, first: &Message, standing: Standing) -> Result<Message> {
        let id = first.id();
        if let Some(restored) = self.restored.borrow().get(&id) {
            return Ok(restored.clone());
        }
        let story = self.story_of(id);
        let mut message = match self.leads.splits.get(&id) {
            Some(plan) => self.restore_split(first, &story, standing, plan).await?,
            None => self.follow(first, &story, standing).await?,
        };
        if is_undecided(&message) {
            message = self.route_by_record(message, standing).await?;
        }
        message = self.note_sending(message).await?;
        self.restored.borrow_mut().insert(id, message.clone());
        (self.progress)();

        for event in message.history().iter().chain(&story.events).filter(|event| event.at >= self.leads.since) {
            if let Happened::Routed { deliveries } = &event.happened
                && deliveries.iter().all(|delivery| delivery.message_id != id)
            {
                for index in 0..deliveries.len() {
                    Box::pin(self.restore(&message.branch(deliveries, index, event.at), standing)).await?;
                }
            }
        }
        Ok(message)
    }

    async fn stored(&self, id: MessageId) -> Result<Option<Message>> {
        self.invocation.services.store.get(Message::key_of(id)).await
    }

    /// The message with the facts of its story, and the phase that it has in the table.
    async fn as_told(&self, first: &Message, story: &Story) -> Result<Message> {
        let stored = self.stored(first.id()).await?;
        let mut message = stored.clone().unwrap_or_else(|| first.clone());
        message.catch_up(story, stored.is_none());
        if let Some(wrapper) = self.wrapper_of(&message).await? {
            message.set_wrapper(Some(&wrapper));
        }
        Ok(message)
    }

    /// For a message that is still to be fetched, as far as the table knows.
    async fn wrapper_of(&self, message: &Message) -> Result<Option<String>> {
        let Some(hub) = message.hub().filter(|_| message.step() == Step::Fetch) else { return Ok(None) };
        let services = self.invocation.services;
        let settings = services.settings.of_version(&services.store, message.config_version()).await?;
        let connection = settings.config.connections.get(&hub.connection);
        Ok(connection.and_then(|connection| connection.protocol.soap()?.dialect.get_wrapper.clone()))
    }

    async fn follow(&self, first: &Message, story: &Story, standing: Standing) -> Result<Message> {
        let told = self.as_told(first, story).await?;
        let mut decision = Decision::default();
        let has_happened = |is_it: fn(&Happened) -> bool| told.history().iter().any(|event| is_it(&event.happened));
        if is_undecided(&told) && told.parent().is_none() && has_happened(Happened::is_decision) {
            let is_routed = has_happened(|happened| matches!(happened, Happened::Routed { .. }));
            decision.document = self.redecide(&told, told.resolved()).await?.map(|it| it.document);
            decision.receipt = is_routed.then(Receipt::default);
        }
        self.commit(first, story, standing, &decision).await
    }

    /// `None` if its document is erased, or cannot be read.
    async fn redecide(&self, message: &Message, owner: Option<&ResolvedNamespace>) -> Result<Option<Redecided>> {
        let services = self.invocation.services;
        let Some(blob) = services.data.get(&message.payload_key()).await? else { return Ok(None) };
        let config = &services.settings.of_version(&services.store, message.config_version()).await?.config;
        let payload = as_payload(&blob, message.wrapper());
        let case = Case { config, lookups: self.invocation, message, payload, trusted_signers: &[] };
        Ok(case.redecide(owner.map(|owner| &owner.0)).ok())
    }

    async fn commit(&self, first: &Message, story: &Story, standing: Standing, decision: &Decision) -> Result<Message> {
        let store = &self.invocation.services.store;
        let told = self.as_told(first, story).await?;
        let wrapper = self.wrapper_of(&told).await?;
        let has_decision = decision.receipt.is_some() || told.history().iter().any(|it| it.happened.is_decision());
        let mut reply = None;
        if told.step() == Step::Fetch && !has_decision {
            reply = UsableReply::of(self.invocation, &told, wrapper.as_deref()).await?;
        }
        store.enter_hub_id(&told).await?;
        let classifications = decision.document.iter().map(|it| &it.classification);
        for classification in classifications.chain(reply.iter().map(|it| &it.classification)) {
            store.enter_keys(&told, &classification.keys).await?;
        }
        let restoration = Restoration {
            first,
            story,
            document: decision.document.as_ref(),
            receipt: decision.receipt.as_ref(),
            choice: decision.choice.as_ref(),
            wrapper: wrapper.as_deref(),
            fetched: reply.as_ref().map(|UsableReply { number, facts, classification }| Fetched {
                payload: FetchedPayload { reply_number: *number, facts, classification: Some(classification) },
                is_in_turn: !matches!(standing, Standing::BehindUnfetched),
            }),
            part_of: if let Standing::Part { of, index } = standing { Some((of, index)) } else { None },
        };
        let restore = |transaction: &mut _| commands::restore(transaction, self.invocation.config(), &restoration);
        Pace::default().patiently(async || store.apply(restore).await).await
    }

    /// A record is stored after the decision, and before any delivery. An answer is decided again, to settle its document.
    async fn route_by_record(&self, message: Message, standing: Standing) -> Result<Message> {
        let id = message.id();
        let polled = &message.polled().0;
        let chosen = message.choice().map(|choice| &choice.namespace);
        let mut namespaces = self.invocation.config().rivals_of(polled);
        namespaces.extend([polled, message.namespace()].into_iter().chain(chosen));
        for namespace in namespaces.into_iter().filter(|_| message.payload().is_some()) {
            let owner = ResolvedNamespace(namespace.clone());
            let record_key = keys::record(&owner, id);
            let head = self.invocation.services.data.head(&record_key).await?;
            let Some(stamp) = head.and_then(|head| head.marks.stamp) else { continue };
            let Provenance::Accepted { basis } = stamp.provenance else { continue };
            let decided = message.clone().under_configuration(stamp.config_version);
            let Some(Redecided { document, targets: Some(targets), is_answer: false }) =
                self.redecide(&decided, Some(&owner)).await?
            else {
                break;
            };
            let classification = &document.classification;
            let deliveries = plan_deliveries(id, classification.qos, classification.queue_name.as_ref(), &targets);
            let mut happened = vec![Happened::Persisted { record_key }, Happened::Routed { deliveries }];
            if !message.phase().is_routed() {
                let reason = "its record lies here, as `recover` has found".to_owned();
                let schema = "the schema of its type".to_owned();
                let validated = Happened::Validated { schema, config_version: stamp.config_version };
                happened.splice(0..0, [Happened::NamespaceResolved { reason }, validated]);
            }
            let story = continued(&message, Some(namespace), stamp.at, happened);
            let choice = basis.as_choice_of(namespace);
            let decision = Decision { document: Some(document), receipt: Some(Receipt::default()), choice };
            return self.commit(&message, &story, standing, &decision).await;
        }
        Ok(message)
    }

    /// A request is stored before it is sent, and the hub's answer may be here already.
    async fn note_sending(&self, message: Message) -> Result<Message> {
        let connection = message.pair().and_then(|pair| self.invocation.config().hub_connection_of(pair));
        let key = self.leads.sent.get(&message.id()).and_then(|keys| keys.last());
        let is_news = message.sent().is_none() && !message.state().is_final();
        let (Some(connection), Some(key), true) = (connection, key, is_news) else { return Ok(message) };
        let sha256 = sha256_hex(&self.invocation.services.stored(key).await?.bytes);
        let sending = Happened::Sending { connection_id: connection.clone(), request_key: key.clone(), sha256 };
        let story = continued(&message, None, self.invocation.now(), vec![sending]);
        self.commit(&message, &story, Standing::InTurn, &Decision::default()).await
    }

    /// Its parts take its place, so it keeps that until they are all made.
    async fn restore_split(
        &self,
        first: &Message,
        story: &Story,
        standing: Standing,
        stored_plan: &StoredPlan,
    ) -> Result<Message> {
        let told = self.as_told(first, story).await?;
        let ends_it = |event: &Event| matches!(event.happened, Happened::Split { .. } | Happened::Cancelled { .. });
        let end = story.events.iter().position(ends_it);
        let made_parts = match end.map(|end| &story.events[end].happened) {
            Some(Happened::Split { parts, .. }) => Some(*parts),
            // It was cancelled before any part was made.
            Some(_) => return self.follow(first, story, standing).await,
            None => None,
        };
        if told.state().is_final() {
            return self.follow(first, story, standing).await;
        }
        let before = Story { events: story.events[..end.unwrap_or(story.events.len())].to_vec(), ..story.clone() };
        let told = match end {
            Some(_) => told,
            None => self.follow(first, &before, standing).await?,
        };
        let plan = self.invocation.services.plan(&stored_plan.key).await?;
        let deciding = told.clone().under_configuration(stored_plan.config_version);
        let document = self.redecide(&deciding, None).await?.map(|it| it.document);
        let receipt = Receipt::for_parts(plan.rejection().as_ref(), &stored_plan.key);
        let decision = Decision { document, receipt: Some(receipt), choice: None };
        let original = self.commit(first, &before, standing, &decision).await?;

        let count = made_parts.unwrap_or(plan.parts.len());
        for part in self.parts_of(&original, stored_plan, &plan, count).await? {
            let standing = Standing::Part { of: original.id(), index: part.0 };
            Box::pin(self.restore(&part.1, standing)).await?;
        }
        if end.is_some() {
            return self.commit(first, story, standing, &decision).await;
        }
        let is_shared =
            plan.parts.iter().any(|part| part.namespace_id.as_ref().is_some_and(|it| it != &told.polled().0));
        let namespace = if is_shared { NamespaceId::shared() } else { original.namespace() };
        let split = Splitting::event_of(original.id(), count, &stored_plan.key, plan.rejection().as_ref());
        let story = continued(&original, Some(namespace), self.invocation.now(), vec![split]);
        self.commit(first, &story, standing, &decision).await
    }

    /// Each with its index. Those that were still to be written are written now.
    async fn parts_of(
        &self,
        original: &Message,
        stored_plan: &StoredPlan,
        plan: &Plan,
        count: usize,
    ) -> Result<Vec<(usize, Message)>> {
        let data = &self.invocation.services.data;
        let read = async |index: usize| {
            let planned = &plan.parts[index];
            let Some(blob) = data.get(&keys::part(planned.message_id)).await? else { return Ok(None) };
            let Some((at, Provenance::Part { queue_name, .. })) =
                blob.marks.stamp.clone().map(|it| (it.at, it.provenance))
            else {
                return Ok(None);
            };
            let facts = facts_of(planned.message_id, &blob);
            let new = NewPart {
                index,
                sha256: facts.sha256,
                size: facts.size,
                queue_name,
                owner: planned.namespace_id.clone(),
                datasources: planned.datasources(),
                rejection: planned.rejection(),
                keys: SearchKeys::default(),
            };
            Result::Ok(Some((index, original.part_received(&new, at))))
        };
        let stored: Vec<_> =
            futures::stream::iter(0..count).map(read).buffered(PARALLEL_MESSAGES).try_collect().await?;
        let unwritten = Vec::from_iter((0..count).filter(|index| stored[*index].is_none()));
        let mut parts = Vec::from_iter(stored.into_iter().flatten());
        if !unwritten.is_empty() {
            parts.extend(self.write_parts(original, stored_plan, plan, &unwritten).await?);
            parts.sort_by_key(|(index, _)| *index);
        }
        Ok(parts)
    }

    async fn write_parts(
        &self,
        original: &Message,
        StoredPlan { key, config_version }: &StoredPlan,
        plan: &Plan,
        indexes: &[usize],
    ) -> Result<Vec<(usize, Message)>> {
        let unreadable = |problem| StorageError::unreadable(original.payload_key(), problem);
        let services = self.invocation.services;
        let config = &services.settings.of_version(&services.store, *config_version).await?.config;
        let payload = services.payload_of(original).await?;
        let document = Document::extract(as_payload(&payload, original.wrapper())).map_err(unreadable)?;
        let tree = document.parse().map_err(unreadable)?;
        let writer = Parts::of(config, original, plan, &tree).map_err(unreadable)?;
        let mut parts = Vec::new();
        for &index in indexes {
            let written = writer.write(index, &plan.parts[index]).map_err(unreadable)?;
            let new = store_part(self.invocation, original, (key, *config_version), written).await?;
            let new = NewPart { keys: SearchKeys::default(), ..new };
            parts.push((index, original.part_received(&new, self.invocation.now())));
        }
        Ok(parts)
    }
}

/// One that is being carried out counts too, since it has no deliveries yet.
fn is_undecided(message: &Message) -> bool {
    let is_carried_out = matches!(message.phase(), Phase::Active(Task::CarryOut(..), _));
    is_carried_out || !message.phase().is_routed() && !message.state().is_final()
}

/// For an archive or a stand-in.
fn before_its_end(mut story: Story) -> Story {
    let ends_it = |event: &Event| event.happened.is_decision() || matches!(event.happened, Happened::Unpacked { .. });
    story.events.truncate(story.events.iter().position(ends_it).unwrap_or(usize::MAX));
    story
}

/// The events that follow the message's last.
fn continued(message: &Message, namespace: Option<&NamespaceId>, at: Timestamp, all: Vec<Happened>) -> Story {
    let next = message.history().last().map_or(1, |last| last.number + 1);
    let events = (next..).zip(all).map(|(number, happened)| Event { number, at, happened }).collect();
    Story { namespace: namespace.cloned(), events }
}
