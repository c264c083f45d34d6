//! Enters the messages that came before their type had `search` or `expect`, or before there was an index by point.

use futures::{StreamExt, TryStreamExt};
use gridpost_decide::{Case, Entries, datasources_again, entries_again, measured_time};
use gridpost_domain::State;
use gridpost_ledger::{Happened, Message, Result, SearchKeys, Summary, Transaction, keep_keys_with_payload};
use gridpost_runtime::{Invocation, Pace, Pointer, StackLookups, as_payload};

use crate::earlier::enter_audited;
use crate::earlier_trails::enter_trails;
use crate::filter::Filter;
use crate::history::Revision;
use crate::keyed::CHANGEOVER;
use crate::search::summaries;

const PARALLEL_MESSAGES: usize = 8;

/// It can be cut short and run again: nothing counts twice, and only its end tells the searches to rely on it.
pub struct Reindexing<'a> {
    invocation: &'a Invocation<'a>,
    revision: Revision,
    /// Those that the ledger has.
    pub messages: Vec<Summary>,
    lacks_points: bool,
}

impl<'a> Reindexing<'a> {
    pub async fn plan(invocation: &'a Invocation<'a>) -> Result<Self> {
        let store = &invocation.services.store;
        let revision = Revision::read(store, invocation.settings.version).await?.unwrap_or_default();
        let lacks_points = Pointer::read(store).await?.lacks_earlier_points();
        let mut messages = Vec::new();
        if lacks_points {
            messages = summaries(store, &Filter::default()).await?;
        } else if let Some(latest) = revision.late_starts.values().flat_map(|starts| starts.values()).max() {
            messages = summaries(store, &Filter { until: Some(*latest + CHANGEOVER), ..Filter::default() }).await?;
        }
        messages.retain(|summary| !summary.is_branch);
        Ok(Self { invocation, revision, messages, lacks_points })
    }

    /// Returns how many had no payload left. Those are entered under their datasources alone.
    pub async fn run(&self, progress: &dyn Fn(usize)) -> Result<usize> {
        let enter = async |summary: &Summary| {
            let has_payload = Pace::default().patiently(async || self.enter(summary).await).await?;
            progress(1);
            Result::Ok(usize::from(!has_payload))
        };
        let entering = futures::stream::iter(&self.messages).map(enter).buffer_unordered(PARALLEL_MESSAGES);
        let without_payload = entering.try_fold(0, async |count, one| Ok(count + one)).await?;
        if self.lacks_points {
            enter_audited(self.invocation.services).await?;
            enter_trails(self.invocation).await?;
            let note_index = |transaction: &mut Transaction| {
                let pointer: Pointer = transaction.get(Pointer::only_key())?.unwrap_or_default();
                transaction.put(&Pointer { has_point_index: true, ..pointer });
                Ok(())
            };
            self.invocation.services.store.apply(note_index).await?;
        }
        // An `apply` may have come since, with later starts of its own.
        let forget_starts = |transaction: &mut Transaction| {
            let version = transaction.get::<Pointer>(Pointer::only_key())?.unwrap_or_default().version;
            let Some(mut current) = transaction.get::<Revision>(Revision::key_of(version))? else { return Ok(()) };
            for (namespace, starts) in &mut current.late_starts {
                starts.retain(|name, at| self.revision.began(namespace, name) != Some(*at));
            }
            transaction.put(&current);
            Ok(())
        };
        if self.revision.late_starts.values().any(|starts| !starts.is_empty()) {
            self.invocation.services.store.apply(forget_starts).await?;
        }
        Ok(without_payload)
    }

    async fn enter(&self, summary: &Summary) -> Result<bool> {
        let services = self.invocation.services;
        let config = self.invocation.config();
        let stored: Option<Message> = services.store.get(Message::key_of(summary.id)).await?;
        let Some(message) = stored.filter(|message| message.payload().is_some()) else { return Ok(true) };
        let blob = services.data.get(&message.payload_key()).await?;
        let mut keys = SearchKeys::default();
        let mut arrivals = Vec::new();
        let mut is_entered_otherwise = false;
        let mut datasources = message.datasources().to_vec();
        if let Some(payload) = blob.as_ref().map(|blob| as_payload(blob, message.wrapper())) {
            Entries { keys, arrivals } = entries_again(config, &message, payload).unwrap_or_default();
            let history = services.store.whole_history(&message).await?;
            let is_routed = history.iter().any(|event| matches!(event.happened, Happened::Routed { .. }));
            if !is_routed {
                arrivals.clear();
            }
            datasources = datasources_again(config, &message, payload).unwrap_or(datasources);
            is_entered_otherwise =
                is_routed || matches!(message.state(), State::Split | State::Unpacked) || message.is_stand_in();
            if message.pair().is_none() && matches!(message.state(), State::Rejected | State::Failed | State::Cancelled)
            {
                let lookups = &StackLookups::new(self.invocation, &message.polled().0);
                let case = Case { config, lookups, message: &message, payload, trusted_signers: &[] };
                arrivals.extend(case.unaccepted_arrivals().await?);
            }
        }
        if self.lacks_points && !is_entered_otherwise && (message.state().is_final() || !datasources.is_empty()) {
            let measured = blob.as_ref().and_then(|blob| measured_time(config, as_payload(blob, message.wrapper())));
            services.store.enter_datasources(&message, &datasources, measured).await?;
        }
        if self.lacks_points {
            services.store.apply(|transaction| keep_keys_with_payload(transaction, &message)).await?;
        }
        services.store.enter_hub_id(&message).await?;
        services.store.enter_keys(&message, &keys).await?;
        services.store.enter_arrivals(&arrivals).await?;
        Ok(blob.is_some())
    }
}
