//! Sends readings of an accepted document again, as new messages that keep its rank. Follow-ups and `reassign` both do.

use std::collections::BTreeMap;

use gridpost_decide::{Cutter, EnteredDocument, Fit, Lookups, Written};
use gridpost_domain::{DatasourceId, Interval, MessageId, NamespaceId, Tenure, digest_parts};
use gridpost_ledger::commands::ENTRIES_PER_TRANSACTION;
use gridpost_ledger::{
    Consignment, CutFrom, Message, PayloadFacts, PointEntry, Provenance, Resend, Result, Routed, Stamp, StorageError,
    commands, keys,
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
        let payload = match self.services.entered_payload(order.consignment).await {
            // An erasure takes the entries last, and leaves those that stand for a key.
            Err(error) if error.is_erased() => return Ok(Vec::new()),
            payload => payload?,
        };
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

    /// Stores the payload of a resend or a withdrawal, and returns its message, which is still to be admitted.
    pub async fn make(
        &self,
        id: MessageId,
        made: Provenance,
        bytes: Vec<u8>,
        datasources: &[DatasourceId],
    ) -> Result<Message> {
        let stamp = Stamp { at: self.now(), config_version: self.settings.version, provenance: made };
        let message = Message::made(&stamp, PayloadFacts::of(id, &bytes), datasources).expect("it is made by us");
        self.services.data.create(&keys::part(id), Blob::new(bytes, "application/xml").stamped(stamp)).await?;
        Ok(message)
    }

    /// What cannot be cut may fail, and so goes apart from the rest.
    async fn batches_of<'a>(&self, order: &ResendOrder<'a>, cutter: &Cutter<'_>) -> Result<Vec<Batch<'a>>> {
        let mut sorted = BTreeMap::<(bool, usize), Batch<'a>>::new();
        // A message has one stretch of each point, and a point may be in several pieces.
        let mut counts = BTreeMap::<&DatasourceId, usize>::new();
        for (entry, time) in &order.pieces {
            for window in time.intervals() {
                let number = *counts.entry(&entry.point).and_modify(|count| *count += 1).or_default();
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
        let cut_from = CutFrom {
            message_id: *source,
            consignment: Consignment { pairs: Vec::new(), ..(*consignment).clone() },
            resend: resend.clone(),
            is_shared: written.fit == Fit::Loose && **namespace != consignment.namespace,
        };
        let made = Provenance::Made {
            namespace: (*namespace).clone(),
            by: (*by).to_owned(),
            queue_name: consignment.queue_for_sequels(),
            cut_from: Some(Box::new(cut_from)),
        };
        let points = batch.iter().filter(|(entry, _)| !entry.is_of_key()).map(|(entry, _)| entry.point.clone());
        let message = self.make(id, made, written.bytes, &Vec::from_iter(points)).await?;
        let own = Consignment::of(&message, Vec::from_iter(resend.to.clone()), consignment.config_version);
        let own = Consignment { namespace: (*namespace).clone(), ..own };
        let entries = Vec::from_iter(batch.iter().filter_map(|(entry, window)| entry.cut_for(&message, &own, *window)));
        let store = self.store.forgetting().ringing_all();
        store.apply(|transaction| commands::admit_resend(transaction, self.config(), &message, &entries)).await?;
        Ok(id)
    }
}
