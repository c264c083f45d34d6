//! Sends readings of an accepted document again, as new messages that keep its rank. Follow-ups and `reassign` both do.

use std::collections::BTreeMap;

use gridpost_decide::{Cutter, EnteredDocument, Fit, Lookups, Written};
use gridpost_domain::{Interval, MessageId, NamespaceId, Tenure, digest_parts};
use gridpost_ledger::commands::ENTRIES_PER_TRANSACTION;
use gridpost_ledger::{
    Consignment, Message, NewMade, PayloadFacts, PointEntry, Resend, Result, Routed, StorageError, commands, keys,
};

use crate::invocation::Invocation;
use crate::ports::Blob;

/// Entries of one message, each with the time that is wanted of it.
pub struct Pieces<'a> {
    pub source: MessageId,
    pub consignment: &'a Consignment,
    pub pieces: Vec<(&'a PointEntry, Tenure)>,
}

impl<'a> Pieces<'a> {
    /// Groups them by message and addressee, the lowest rank first, so that each addressee ends on the current values.
    pub fn by_source<To: Ord>(all: impl Iterator<Item = (&'a PointEntry, Tenure, To)>) -> Vec<(Self, To)> {
        let mut groups = BTreeMap::new();
        for (entry, time, to) in all {
            let Some(Routed { consignment, .. }) = &entry.routed else { continue };
            let empty = Self { source: entry.message_id, consignment, pieces: Vec::new() };
            groups.entry((&consignment.rank, entry.message_id, to)).or_insert(empty).pieces.push((entry, time));
        }
        groups.into_iter().map(|((_, _, to), pieces)| (pieces, to)).collect()
    }
}

pub struct ResendOrder<'a> {
    pub source: MessageId,
    pub consignment: &'a Consignment,
    /// Entries of the source, each with the time that is wanted of it.
    pub pieces: Vec<(&'a PointEntry, Tenure)>,
    pub namespace: &'a NamespaceId,
    pub resend: Resend,
    pub by: &'a str,
    /// The same one gives the same messages, so that the order can be repeated.
    pub occasion: String,
}

/// What goes into one message. It has one stretch of each point, since a schema may allow no second series for it.
type Batch<'a> = Vec<(&'a PointEntry, Interval)>;

impl Invocation<'_> {
    pub async fn resend(&self, order: &ResendOrder<'_>) -> Result<Vec<MessageId>> {
        let payload = self.services.entered_payload(order.consignment).await?;
        let send_all = async |document: &EnteredDocument<'_>| {
            let mut cutter = Cutter::of(document);
            if order.pieces.iter().all(|(entry, _)| entry.is_of_key()) {
                let first = order.pieces.iter().take(ENTRIES_PER_TRANSACTION).map(|(entry, _)| (*entry, entry.span));
                return Ok(vec![self.admit_resend(order, &first.collect(), cutter.whole(Fit::Exact)).await?]);
            }
            let path = document.schema_path();
            let schema = self.services.schema_in(&payload.settings.config, path).await?;
            let schema = schema.map_err(|error| StorageError::unreadable(path, error.to_string()))?;
            let owners = self.owners(self.config(), &cutter.mentioned()).await?;
            let mut ids = Vec::new();
            for batch in self.batches_of(order, &cutter).await? {
                let wanted = batch.iter().map(|(entry, window)| (entry.point.clone(), *window)).collect();
                ids.push(self.admit_resend(order, &batch, cutter.write(&wanted, &schema, &owners)).await?);
            }
            Ok(ids)
        };
        payload.read(send_all).await
    }

    /// What cannot be cut may fail, and so goes apart from the rest.
    async fn batches_of<'a>(&self, order: &ResendOrder<'a>, cutter: &Cutter<'_>) -> Result<Vec<Batch<'a>>> {
        let mut sorted = BTreeMap::<(bool, usize), Batch<'a>>::new();
        for (entry, time) in &order.pieces {
            for (number, window) in time.intervals().iter().enumerate() {
                match cutter.fit(&entry.point, *window) {
                    Fit::Empty => {
                        self.store.apply(|transaction| commands::note_gap(transaction, entry, *window)).await?
                    }
                    fit => sorted.entry((fit == Fit::Loose, number)).or_default().push((entry, *window)),
                }
            }
        }
        Ok(sorted.values().flat_map(|all| all.chunks(ENTRIES_PER_TRANSACTION)).map(<[_]>::to_vec).collect())
    }

    async fn admit_resend(&self, order: &ResendOrder<'_>, batch: &Batch<'_>, written: Written) -> Result<MessageId> {
        let ResendOrder { source, consignment, namespace, resend, by, occasion, .. } = order;
        let content = String::from_iter(batch.iter().map(|(entry, window)| format!("{} {window}\n", entry.point)));
        let id = source.sequel(&digest_parts(&[occasion, namespace.as_str(), &content]));
        let new = NewMade {
            namespace,
            by,
            queue_name: consignment.queue_for_sequels(),
            payload: PayloadFacts::of(id, &written.bytes),
            datasources: batch
                .iter()
                .filter(|(entry, _)| !entry.is_of_key())
                .map(|(entry, _)| entry.point.clone())
                .collect(),
            config_version: self.settings.version,
        };
        self.services.data.create(&keys::part(id), Blob::new(written.bytes, "application/xml")).await?;
        let mut message = Message::resent(&new, resend.clone(), *source, consignment, self.now());
        let own = Consignment::of(&message, Vec::from_iter(resend.to.clone()), consignment.config_version);
        let entries = Vec::from_iter(batch.iter().filter_map(|(entry, window)| entry.cut_for(&message, &own, *window)));
        if written.fit == Fit::Loose && **namespace != consignment.namespace {
            message = message.as_shared();
        }
        let store = self.store.forgetting().ringing_all();
        store.apply(|transaction| commands::admit_resend(transaction, self.config(), &message, &entries)).await?;
        Ok(id)
    }
}
