//! Senders and operators. What they do goes into the story.

use std::cell::RefMut;
use std::time::Duration;

use bytes::Bytes;
use gridpost_config::Config;
use gridpost_domain::{ConnectionId, DatasourceId, MessageId, NamespaceId, Pair};
use gridpost_ledger::commands::{Cancellation, Mended, Replayed};
use gridpost_ledger::{Choice, Message, Token};
use gridpost_operator::migration::migrate;
use gridpost_operator::{
    CurrentReading, Operator, Publication, ReadingsQuery, Reassigned, Reassigning, Reindexing, Remark,
};
use gridpost_pipeline::ingest::{Caller, Submission, SubmitError, Submitted, submit};
use gridpost_pipeline::sweep;
use gridpost_runtime::ports::Blob;
use gridpost_runtime::{ApplyLock, Invocation, Locking, Survey};
use jiff::Timestamp;

use super::{Function, HubEntry, TwinFolder, World};
use crate::fixture::{FIXTURE, copy_of};
use crate::story::{Act, Deed, Era, Response, Sent, Source};

impl World {
    pub async fn take_apply_lock(&self) -> Token {
        let token = self.shared.random();
        while ApplyLock::take(&self.services.store, token, "operator").await.unwrap() != Locking::Ours {
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
        token
    }

    pub async fn publish(&self) {
        let store = &self.services.store;
        let token = self.take_apply_lock().await;
        let compiled = copy_of(&self.folder.borrow());
        migrate(&self.services, token).await.unwrap();
        let publication = Publication::plan(&self.services, &compiled).await.unwrap();
        // A freeze can cost it the lock.
        if publication.stage(token, &|_| {}).await.is_err()
            || publication.switch(token, &Remark::default()).await.is_err()
        {
            return;
        }
        {
            let eras = &mut self.state().story.eras;
            eras.iter_mut().for_each(|era| _ = era.until.get_or_insert(self.now()));
            eras.push(Era::of(&compiled));
        }
        Survey::run(&self.services, Some(token)).await.unwrap();
        ApplyLock::release(store, token).await.unwrap();
        sweep::wake_receivers(store, &compiled.config).await.unwrap();
    }

    pub async fn configure(&self, change: impl FnOnce(&mut Config)) {
        change(&mut self.folder.borrow_mut().config);
        self.publish().await;
    }

    /// Gives the document its serial number.
    pub(crate) fn send(
        &self,
        namespace: &'static str,
        document: &str,
        source: Source,
        id_of: impl Fn(&str) -> MessageId,
    ) -> Sent {
        let documents = &mut self.state().story.documents;
        let serial = documents.len();
        let text = document.replacen("</Source>", &format!("<Serial>{serial}</Serial></Source>"), 1);
        documents.push(Sent {
            serial,
            id: id_of(&format!("h{serial}")),
            archive: None,
            source,
            namespace,
            text,
            at: self.now(),
            answered_at: None,
        });
        documents[serial].clone()
    }

    /// Puts a document in the mailbox that this namespace polls.
    pub fn post(&self, namespace: &'static str, root: &str, document: String) -> MessageId {
        let config = &FIXTURE.config;
        let schedule = config.schedules.iter().find(|it| it.namespaces[0].namespace.as_str() == namespace).unwrap();
        let mailbox = config.connections[&schedule.connection].protocol.hub().unwrap().receiver_ean.to_string();
        self.post_to(&schedule.connection, mailbox, namespace, root, document)
    }

    /// `None` for a folder.
    pub(crate) fn mailbox_of(&self, connection: &str) -> Option<String> {
        Some(self.folder.borrow().config.connections[connection].protocol.hub()?.receiver_ean.to_string())
    }

    pub fn folder_twin(&self, connection: &str) -> RefMut<'_, TwinFolder> {
        RefMut::map(self.state(), |state| state.folders.entry(connection.to_owned()).or_default())
    }

    pub fn write_file(&self, connection: &str, name: &str, bytes: impl Into<Bytes>) {
        let now = self.now();
        self.folder_twin(connection).write(name, bytes, now);
    }

    pub(crate) fn post_to(
        &self,
        connection: &ConnectionId,
        mailbox: String,
        polled: &'static str,
        root: &str,
        document: String,
    ) -> MessageId {
        let source = Source::Hub { mailbox: mailbox.clone() };
        let sent = self.send(polled, &document, source, |hub_id| MessageId::from_hub(connection, hub_id));
        let hub_id = format!("h{}", sent.serial);
        let root = root.to_owned();
        self.state().hub.push(HubEntry {
            mailbox,
            hub_id,
            message_id: sent.id,
            root,
            document: sent.text,
            is_gone: false,
        });
        sent.id
    }

    /// As an application does: again under the same key, until it gets an answer.
    pub async fn submit(&self, namespace: &'static str, document: String) -> (Sent, Response) {
        let id_of = |key: &str| MessageId::from_submission(&namespace.parse().unwrap(), key);
        let sent = self.send(namespace, &document, Source::Submitter(Vec::new()), id_of);
        let response = self.submit_again(&sent).await;
        (sent, response)
    }

    pub async fn submit_again(&self, sent: &Sent) -> Response {
        let request = async |invocation: &Invocation<'_>| {
            let submission = Submission {
                caller: Caller::Operator("application".to_owned()),
                namespace: sent.namespace.parse().unwrap(),
                idempotency_key: Some(format!("h{}", sent.serial)),
                overrides: Default::default(),
                schedule: None,
                payload: Blob::new(sent.text.clone(), "text/xml"),
            };
            submit(invocation, submission).await
        };
        let response = loop {
            match self.invoke(Function::Ingest, &request).await {
                None | Some(Err(SubmitError::Storage(_))) => tokio::time::sleep(Duration::from_secs(2)).await,
                Some(Err(error)) => break Response::Refused(error.to_string()),
                Some(Ok(Submitted::Attempted { reply: Some(Ok(answer)), .. })) => {
                    break Response::Reply(String::from_utf8_lossy(&answer.body).into_owned());
                }
                Some(Ok(_)) => break Response::Taken,
            }
        };
        let noted = &mut self.state().story.documents[sent.serial];
        noted.answered_at.get_or_insert(self.now());
        if let Source::Submitter(responses) = &mut noted.source {
            responses.push(response.clone());
        }
        response
    }

    pub async fn as_operator<T>(
        &self,
        name: &str,
        act: impl AsyncFnOnce(Operator<'_>) -> gridpost_ledger::Result<T>,
    ) -> T {
        let config = self.folder.borrow().config.clone();
        act(Operator { store: &self.services.store, config: &config, name }).await.unwrap()
    }

    fn payload_text(&self, id: MessageId) -> String {
        let key = self.message(id).payload_key();
        self.state().data.get(&key).map(|blob| String::from_utf8_lossy(&blob.bytes).into_owned()).unwrap_or_default()
    }

    fn note_act(&self, id: MessageId, deed: Deed, mended: Mended) -> Mended {
        if matches!(mended, Mended::Done(_)) {
            let shown = self.message(id);
            let payload = self.payload_text(id);
            self.state().story.acts.push(Act {
                payload,
                at: self.now(),
                of: shown.parent().unwrap_or(id),
                pair: shown.pair().cloned(),
                deed,
            });
        }
        mended
    }

    pub async fn retry(&self, id: MessageId) -> Mended {
        self.note_act(id, Deed::Retried, self.as_operator("ann", async |it| it.retry(id, None).await).await)
    }

    pub async fn retry_as(&self, id: MessageId, namespace: &str) -> Mended {
        let namespace: NamespaceId = namespace.parse().unwrap();
        let mended = self
            .as_operator("ann", async |it| {
                it.retry(id, Some(&Choice { namespace: namespace.clone(), is_forced: false })).await
            })
            .await;
        self.note_act(id, Deed::Settled(namespace), mended)
    }

    pub async fn cancel(&self, id: MessageId, reject: bool) -> Mended {
        let mended =
            self.as_operator("ann", async |it| it.cancel(id, &Cancellation { reject, reason: None }).await).await;
        if matches!(mended, Mended::Done(_)) {
            let files_unpacked = self.message(id).files_unpacked();
            let state = &mut *self.state();
            let story = &mut state.story;
            for sent in story.documents.iter().filter(|sent| sent.archive == Some(id)).skip(files_unpacked) {
                // After a restore the archive counts from its first file again, but those that are messages go on.
                if state.items.contains_key(&Message::key_of(sent.id)) {
                    continue;
                }
                let (deed, payload) = (Deed::CancelledItsArchive, sent.text.clone());
                story.acts.push(Act { at: self.now(), of: sent.id, pair: None, deed, payload });
            }
        }
        self.note_act(id, Deed::Cancelled { reject }, mended)
    }

    /// Returns whether it found anything to do.
    pub async fn reassign(&self) -> bool {
        self.reassign_point(None).await.transfers > 0
    }

    pub async fn reassign_point(&self, only_point: Option<&DatasourceId>) -> Reassigned {
        let token = self.take_apply_lock().await;
        let invocation = Invocation::begin(&self.services, Timestamp::MAX).await.unwrap();
        let reassigning = Reassigning { invocation: &invocation, operator: "ann", only_point, report: &|_| {} };
        let outcome = reassigning.run(token).await.unwrap();
        ApplyLock::release(&self.services.store, token).await.unwrap();
        outcome
    }

    pub async fn current_readings(&self, query: &ReadingsQuery<'_>) -> Vec<CurrentReading> {
        let services = &self.services;
        let settings = services.settings.current(&services.store, services.secrets.as_ref()).await.unwrap();
        let mut all = Vec::new();
        let missing = query.run(services, &settings, |readings| all.extend(readings)).await.unwrap();
        assert!(missing.is_empty(), "{missing:?}");
        all
    }

    pub async fn reindex(&self) {
        let invocation = Invocation::begin(&self.services, Timestamp::MAX).await.unwrap();
        Reindexing::plan(&invocation).await.unwrap().run(&|_| {}).await.unwrap();
    }

    pub async fn give_up_acknowledgement(&self, id: MessageId) -> Mended {
        let mended = self.as_operator("ann", async |it| it.cancel_acknowledgement(id, None).await).await;
        self.note_act(id, Deed::GaveUpAcknowledgement, mended)
    }

    pub async fn replay(&self, id: MessageId, to: Option<Pair>) {
        let run = self.shared.random().to_string();
        if let Replayed::As(as_id) = self.as_operator("ann", async |it| it.replay(id, to.as_ref(), &run).await).await {
            let payload = self.payload_text(id);
            self.state().story.acts.push(Act {
                payload,
                at: self.now(),
                of: id,
                pair: None,
                deed: Deed::Replayed { as_id, to },
            });
        }
    }
}
