//! `gridpost reassign`: readings that went to the wrong namespace are withdrawn from it, and sent to their owner.
//!
//! It takes them from the former owner in the index, stops the deliveries that still hold them, withdraws them, and
//! gives them to the new owner. Each step is noted in the index as it is done, so it can be cut short and run again.

use std::collections::{BTreeMap, BTreeSet};

use futures::{StreamExt, TryStreamExt};
use gridpost_decide::{Gift, Reassignment, withdrawal_document};
use gridpost_domain::{
    Code, DatasourceId, Interval, MessageId, MessageTypeName, NamespaceId, State, Tenure, digest_parts,
};
use gridpost_ledger::commands::ENTRIES_PER_TRANSACTION;
use gridpost_ledger::{
    Cause, Doubts, Message, Misplaced, PointEntry, Provenance, Resend, Result, Routed, Token, commands,
};

use gridpost_runtime::{Invocation, PARALLEL_POINTS, Pieces, PointHistory, ResendOrder, Survey};
use jiff::Timestamp;
use serde::Serialize;

use crate::erasure::end_earlier_in_table;
use crate::filter::Filter;
use crate::mend::Operator;
use crate::search::summaries;
use crate::stopping::stop_deliveries;

/// A document is read once for this many points.
const POINTS_PER_BATCH: usize = 2000;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Action {
    Withdraw,
    Give,
}

/// What one namespace loses or gets of one point.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Transfer {
    pub datasource_id: DatasourceId,
    pub action: Action,
    pub namespace_id: NamespaceId,
    pub start: Timestamp,
    pub end: Timestamp,
    pub readings: u64,
}

#[derive(Debug, Default)]
pub struct Reassigned {
    pub transfers: usize,
    /// They have lost readings, and have no route for withdrawals.
    pub to_tell: BTreeSet<NamespaceId>,
    /// They hold readings that are to be withdrawn, and could not be stopped yet.
    pub under_way: BTreeSet<MessageId>,
    /// The keys of payloads that are gone, whose readings nobody can be given.
    pub missing: BTreeSet<String>,
}

pub struct Reassigning<'a> {
    pub invocation: &'a Invocation<'a>,
    pub operator: &'a str,
    pub only_point: Option<&'a DatasourceId>,
    /// Hears of each transfer before it is made.
    pub report: &'a dyn Fn(&Transfer),
}

/// One point's entries, in the time that is in doubt.
struct PointInDoubt {
    point: DatasourceId,
    span: Interval,
    history: PointHistory,
}

impl Reassigning<'_> {
    /// Writes nothing.
    pub async fn rehearse(&self) -> Result<Reassigned> {
        self.for_each_batch(async |_, _| Ok(())).await
    }

    /// `token` holds the apply lock, so that the owners stay as they are.
    pub async fn run(&self, token: Token) -> Result<Reassigned> {
        let services = self.invocation.services;
        end_earlier_in_table(services).await?;
        let mend = async |batch: &[(&PointInDoubt, Reassignment<'_>)], outcome: &mut Reassigned| {
            let withdrawals = Vec::from_iter(batch.iter().flat_map(|(_, plan)| &plan.withdrawals));
            self.withdraw(&withdrawals, outcome).await?;
            self.give(batch.iter().flat_map(|(_, plan)| &plan.gifts).collect(), outcome).await?;
            let count = |(doubt, _): &(&'_ PointInDoubt, _)| (doubt.point.clone(), doubt.span);
            let counts = futures::stream::iter(batch.iter().map(count))
                .map(async |(point, span)| Survey::count_misplaced(services, &point, span).await.map(drop));
            counts.buffer_unordered(PARALLEL_POINTS).try_collect().await
        };
        let outcome = self.for_each_batch(mend).await?;
        Survey::run(services, Some(token)).await?;
        self.retry_files().await?;
        Ok(outcome)
    }

    /// A collected file that the last check has stopped can now go without the readings that were taken.
    async fn retry_files(&self) -> Result<()> {
        let store = &self.invocation.services.store;
        let filter = Filter {
            state: Some(State::Failed),
            code: Some(Code::ForeignDatasource),
            message_type: Some(MessageTypeName::collected().clone()),
            ..Filter::default()
        };
        let operator = Operator { store, config: self.invocation.config(), name: self.operator };
        for summary in summaries(store, &filter).await? {
            operator.retry(summary.id, None).await?;
        }
        Ok(())
    }

    async fn for_each_batch(
        &self,
        mend: impl AsyncFn(&[(&PointInDoubt, Reassignment<'_>)], &mut Reassigned) -> Result<()>,
    ) -> Result<Reassigned> {
        let store = &self.invocation.services.store;
        let config = self.invocation.config();
        let mut outcome = Reassigned::default();
        for spans in Vec::from_iter(self.points_in_doubt().await?).chunks(POINTS_PER_BATCH) {
            let points = Vec::from_iter(spans.iter().map(|(point, _)| point.clone()));
            let owners = self.invocation.settings.owner_index().owners(store, config, &points).await?;
            let read = async |(point, span): &(DatasourceId, Interval)| {
                Result::Ok(PointInDoubt {
                    point: point.clone(),
                    span: *span,
                    history: store.point_history(point, *span).await?,
                })
            };
            let doubts: Vec<PointInDoubt> =
                futures::stream::iter(spans).map(read).buffered(PARALLEL_POINTS).try_collect().await?;
            let mut batch = Vec::new();
            for doubt in &doubts {
                let plan = Reassignment::plan(config, &owners, &doubt.history.entries, &doubt.history.void, doubt.span);
                for transfer in transfers_of(&doubt.point, &plan) {
                    (self.report)(&transfer);
                    outcome.transfers += 1;
                    if transfer.action == Action::Withdraw && !config.routes_withdrawals_of(&transfer.namespace_id) {
                        outcome.to_tell.insert(transfer.namespace_id);
                    }
                }
                batch.push((doubt, plan));
            }
            mend(&batch, &mut outcome).await?;
        }
        Ok(outcome)
    }

    /// Those that a survey has found, and those that none has looked at yet.
    async fn points_in_doubt(&self) -> Result<BTreeMap<DatasourceId, Interval>> {
        let store = &self.invocation.services.store;
        // In this order, since a survey may be turning the one into the other.
        let doubts = store.all_in::<Doubts>(Doubts::PARTITION.to_owned()).await?;
        let misplaced: Vec<Misplaced> = match self.only_point {
            Some(point) => Vec::from_iter(store.get::<Misplaced>(Misplaced::key_of(point)).await?),
            None => store.all_in(Misplaced::PARTITION.to_owned()).await?,
        };
        let unsurveyed = doubts.into_iter().flat_map(|doubts| doubts.points);
        let all = unsurveyed.chain(misplaced.into_iter().map(|it| (it.datasource_id, it.span)));
        Ok(Doubts::merge(all.filter(|(point, _)| self.only_point.is_none_or(|only| only == point))))
    }

    async fn withdraw(&self, all: &[&(&PointEntry, Tenure)], outcome: &mut Reassigned) -> Result<()> {
        let store = &self.invocation.services.store;
        let take = async |(entry, time): &&(&PointEntry, Tenure)| {
            store.apply(|transaction| commands::take_readings(transaction, entry, time)).await
        };
        futures::stream::iter(all).map(take).buffer_unordered(PARALLEL_POINTS).try_collect::<()>().await?;

        let mut by_message = BTreeMap::<MessageId, Vec<(&PointEntry, &Tenure)>>::new();
        for (entry, time) in all {
            by_message.entry(entry.message_id).or_default().push((entry, time));
        }
        let mut by_holder = BTreeMap::<_, Vec<(&PointEntry, &Tenure)>>::new();
        let mut in_order = Vec::from_iter(by_message);
        in_order.sort_by_key(|(_, taken)| taken[0].0.routed.as_ref().map(|routed| &routed.consignment.rank));
        for (id, taken) in in_order {
            if stop_deliveries(self.invocation, self.operator, id, &taken).await? == commands::Stopped::UnderWay {
                outcome.under_way.insert(id);
                continue;
            }
            for (entry, time) in taken {
                let Some(Routed { consignment, .. }) = &entry.routed else { continue };
                by_holder.entry((&entry.point, &consignment.namespace)).or_default().push((entry, time));
            }
        }
        for ((_, namespace), mut entries) in by_holder {
            entries.sort_by_key(|(entry, _)| entry.span);
            for some in entries.chunks(ENTRIES_PER_TRANSACTION) {
                let withdrawal = self.write_withdrawal(namespace, some).await?;
                let config = self.invocation.config();
                store
                    .apply(|transaction| commands::admit_withdrawal(transaction, config, withdrawal.as_ref(), some))
                    .await?;
            }
        }
        Ok(())
    }

    /// `None` for a namespace that has been removed.
    async fn write_withdrawal(
        &self,
        namespace: &NamespaceId,
        entries: &[(&PointEntry, &Tenure)],
    ) -> Result<Option<Message>> {
        let latest = entries.iter().map(|(entry, _)| entry).max_by_key(|entry| entry.received_at);
        let Some((latest, routed)) = latest.and_then(|entry| Some((entry, entry.routed.as_ref()?))) else {
            return Ok(None);
        };
        if !self.invocation.config().namespaces.contains_key(namespace) {
            return Ok(None);
        }
        let time = entries.iter().flat_map(|(_, time)| time.intervals()).copied().collect();
        let text = withdrawal_document(&latest.point, &time);
        let ids = String::from_iter(entries.iter().map(|(entry, _)| entry.message_id.to_string()));
        let id = latest.message_id.sequel(&digest_parts(&[&self.occasion(), &ids, &text]));
        let made = Provenance::Made {
            namespace: namespace.clone(),
            by: self.operator.to_owned(),
            queue_name: routed.consignment.queue_for_sequels(),
            cut_from: None,
        };
        self.invocation.make(id, made, text.into_bytes(), std::slice::from_ref(&latest.point)).await.map(Some)
    }

    async fn give(&self, gifts: Vec<&Gift<'_>>, outcome: &mut Reassigned) -> Result<()> {
        let by_source = Pieces::by_source(gifts.into_iter().map(|gift| (gift.entry, gift.time.clone(), &gift.to)));
        for (Pieces { source, consignment, pieces }, namespace) in by_source {
            let resend = Resend { cause: Cause::Reassigned, to: None };
            let order = ResendOrder {
                source,
                consignment,
                pieces,
                namespace,
                resend,
                by: self.operator,
                occasion: self.occasion(),
            };
            match self.invocation.resend(&order).await {
                Err(error) if error.is_missing() => drop(outcome.missing.insert(consignment.payload_key.clone())),
                sent => drop(sent?),
            }
        }
        Ok(())
    }

    /// The same readings can be given or withdrawn twice only after a change of owners.
    fn occasion(&self) -> String {
        format!("reassign {}", self.invocation.settings.owners_edition)
    }
}

fn transfers_of(point: &DatasourceId, plan: &Reassignment<'_>) -> Vec<Transfer> {
    let mut all = BTreeMap::<(Action, &NamespaceId), Vec<(&PointEntry, &Tenure)>>::new();
    for (entry, time) in &plan.withdrawals {
        if let Some(routed) = &entry.routed {
            all.entry((Action::Withdraw, &routed.consignment.namespace)).or_default().push((entry, time));
        }
    }
    for Gift { entry, to, time } in &plan.gifts {
        all.entry((Action::Give, to)).or_default().push((entry, time));
    }
    let transfer = |((action, namespace), pieces): ((Action, &NamespaceId), Vec<(&PointEntry, &Tenure)>)| {
        let span = pieces.iter().filter_map(|(_, time)| time.span()).reduce(Interval::spanning)?;
        let readings = Reassignment::count(pieces.into_iter());
        Some(Transfer {
            datasource_id: point.clone(),
            action,
            namespace_id: namespace.clone(),
            start: span.start(),
            end: span.end(),
            readings,
        })
    };
    all.into_iter().filter_map(transfer).collect()
}
