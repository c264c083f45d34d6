//! The stored form of a [`Message`].

use std::collections::BTreeMap;

use gridpost_domain::{
    AckState, DatasourceId, ElementName, Fallback, MessageId, MessageTypeName, NamespaceId, Pair, PolledNamespace,
    Problem, Qos, QueueName, ResolvedNamespace, State,
};
use jiff::Timestamp;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::job::Job;
use super::phase::{PhaseFields, Stage, job_of, stage_of};
use crate::acknowledgement::{Acknowledgement, InlineAck, Receipt};
use crate::collected_file::CollectedFile;
use crate::document::{
    DocumentFacts, ListedDatasources, MAX_LISTED_DATASOURCES, PayloadFacts, PayloadForm, RecordForm,
};
use crate::erasure::Erased;
use crate::event::Event;
use crate::item::is_default;
use crate::lineage::{Descent, Lineage, Replay, Resend};
use crate::message::{Links, Message};
use crate::phase::{Phase, Place};
use crate::rank::Rank;
use crate::sent::Sent;
use crate::source::{Origin, Packed, Source};
use crate::tenancy::{Choice, Tenancy};

#[derive(Serialize, Deserialize)]
struct StoredMessage {
    id: MessageId,
    parent: Option<MessageId>,
    #[serde(default, skip_serializing_if = "is_default")]
    part_of: Option<MessageId>,
    origin: Origin,
    replay: Option<StoredReplay>,
    received_at: Timestamp,
    #[serde(default, skip_serializing_if = "is_default")]
    first_received_at: Option<Timestamp>,
    ordinal: u64,
    #[serde(default, skip_serializing_if = "is_default")]
    config_version: u64,
    polled: PolledNamespace,
    fallback: Option<Fallback>,
    resolved: Option<ResolvedNamespace>,
    settled: Option<NamespaceId>,
    #[serde(default, skip_serializing_if = "is_default")]
    is_forced: bool,
    audited_under: Option<NamespaceId>,
    #[serde(default, skip_serializing_if = "is_default")]
    is_shared: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    moved_after: u32,
    #[serde(default, skip_serializing_if = "is_default")]
    checked: Option<u64>,
    message_type: MessageTypeName,
    qos: Qos,
    queue_name: Option<QueueName>,
    payload: Option<PayloadFacts>,
    #[serde(default, skip_serializing_if = "is_default")]
    is_excerpt: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    has_passed_rules: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    reply: u32,
    #[serde(default, skip_serializing_if = "is_default")]
    record_size: usize,
    #[serde(default, skip_serializing_if = "is_default")]
    lacks_record: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    gzips_record: bool,
    datasources: Vec<DatasourceId>,
    /// Set only where that list is full.
    #[serde(default, skip_serializing_if = "is_default")]
    datasource_count: usize,
    #[serde(default, skip_serializing_if = "is_default")]
    fields: BTreeMap<String, Option<String>>,
    #[serde(default, skip_serializing_if = "is_default")]
    search_digest: Option<String>,
    pair: Option<Pair>,
    #[serde(default, skip_serializing_if = "is_default")]
    identity_keys: Vec<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    supersedes: Option<MessageId>,
    #[serde(default, skip_serializing_if = "is_default")]
    duplicate_of: Option<MessageId>,
    #[serde(default, skip_serializing_if = "is_default")]
    sent: Option<Sent>,
    #[serde(default, skip_serializing_if = "is_default")]
    answer_to: Option<MessageId>,
    stage: Stage,
    state: State,
    problem: Option<Problem>,
    job: Job,
    place: Option<Place>,
    is_parked: bool,
    ack: Option<AckState>,
    owes_ack: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    is_unheard: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    lodged_ack: Option<StoredInlineAck>,
    #[serde(default, skip_serializing_if = "is_default")]
    ack_batch: Option<String>,
    keep_until: Option<Timestamp>,
    history: Vec<Event>,
    #[serde(default, skip_serializing_if = "is_default")]
    rank: Option<Rank>,
    #[serde(default, skip_serializing_if = "is_default")]
    completes: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    resend: Option<Resend>,
    #[serde(default, skip_serializing_if = "is_default")]
    branch_count: usize,
    #[serde(default, skip_serializing_if = "is_default")]
    may_land_late: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    is_recovered: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    erased: Option<Erased>,
    #[serde(default, skip_serializing_if = "is_default")]
    packed: Option<Packed>,
    #[serde(default, skip_serializing_if = "is_default")]
    files_unpacked: usize,
    #[serde(default, skip_serializing_if = "is_default")]
    collected_file: Option<Box<CollectedFile>>,
}

#[derive(Serialize, Deserialize)]
struct StoredReplay {
    of: MessageId,
    to: Option<Pair>,
    was_trusted: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    namespace: Option<NamespaceId>,
}

#[derive(Serialize, Deserialize)]
struct StoredInlineAck {
    created_at: Timestamp,
    root: Option<ElementName>,
    rejection: Option<Problem>,
    job: Job,
    #[serde(default, skip_serializing_if = "is_default")]
    plan_key: Option<String>,
}

impl Serialize for Message {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        StoredMessage::of(self).serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Message {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut stored = StoredMessage::deserialize(deserializer)?;
        stored.update_replay_of_format_2();
        stored.into_message().ok_or_else(|| serde::de::Error::custom("its fields contradict each other"))
    }
}

impl StoredMessage {
    fn of(message: &Message) -> Self {
        let Message { source, tenancy, document, links, phase, .. } = message;
        let replay = message.replay().map(|replay| StoredReplay {
            of: replay.of,
            to: replay.to.clone(),
            was_trusted: replay.was_trusted,
            namespace: replay.namespace.clone(),
        });
        let lodged_ack = message.acknowledgement.inline().map(|inline| StoredInlineAck {
            created_at: inline.created_at,
            root: inline.root.clone(),
            rejection: inline.receipt.rejection.clone(),
            job: Job::active(&inline.work),
            plan_key: inline.receipt.plan_key.clone(),
        });
        Self {
            id: message.id,
            parent: message.parent(),
            part_of: message.part_of(),
            origin: source.origin.clone(),
            replay,
            received_at: source.received_at,
            first_received_at: message.replay().map(|replay| replay.first_received_at),
            ordinal: message.ordinal,
            config_version: message.config_version,
            polled: source.polled.clone(),
            fallback: source.fallback.clone(),
            resolved: tenancy.resolved.clone(),
            settled: message.choice().map(|choice| choice.namespace.clone()),
            is_forced: tenancy.forced_choice().is_some(),
            audited_under: tenancy.audited_under.clone(),
            is_shared: tenancy.is_shared,
            moved_after: tenancy.moved_after,
            checked: tenancy.checked_under,
            message_type: document.message_type.clone(),
            qos: document.qos,
            queue_name: document.queue_name.clone(),
            payload: document.payload.clone(),
            is_excerpt: message.is_excerpt(),
            has_passed_rules: message.has_passed_rules(),
            reply: match document.form {
                PayloadForm::Received { reply_number } => reply_number,
                PayloadForm::Excerpt { .. } => 0,
            },
            record_size: document.record_size,
            lacks_record: document.record == RecordForm::Skipped,
            gzips_record: document.record == RecordForm::Gzipped,
            datasources: document.datasources.first.clone(),
            datasource_count: document.datasources.count.filter(|count| *count >= MAX_LISTED_DATASOURCES).unwrap_or(0),
            fields: document.fields.clone(),
            search_digest: document.search_digest.clone(),
            pair: phase.pair().cloned(),
            identity_keys: links.identity_keys.clone(),
            supersedes: links.supersedes,
            duplicate_of: message.duplicate_of(),
            sent: message.sent.clone(),
            answer_to: links.answer_to,
            stage: stage_of(phase),
            state: phase.state(),
            problem: phase.problem().cloned(),
            job: job_of(phase),
            place: phase.place().cloned(),
            is_parked: matches!(phase, Phase::Parked(..)),
            ack: message.ack_state(),
            owes_ack: message.owes_ack(),
            is_unheard: message.is_unheard(),
            lodged_ack,
            ack_batch: message.ack_batch.clone(),
            keep_until: message.keep_until,
            history: message.history.clone(),
            rank: links.rank.clone(),
            completes: links.completes,
            resend: message.lineage.resend.clone(),
            branch_count: message.lineage.branch_count,
            may_land_late: message.may_land_late,
            is_recovered: message.is_recovered,
            erased: document.erased,
            packed: source.packed.clone(),
            files_unpacked: document.files_unpacked,
            collected_file: document.collected_file.clone(),
        }
    }

    /// Until format 3, a replay kept its original's namespace as if an operator had forced it there.
    fn update_replay_of_format_2(&mut self) {
        if let Some(replay) = &mut self.replay
            && self.first_received_at.is_none()
        {
            replay.namespace = self.settled.take();
            self.first_received_at = Some(self.received_at);
        }
    }

    /// `None` if its fields contradict each other.
    fn into_message(self) -> Option<Message> {
        let lineage = self.lineage()?;
        let acknowledgement = self.acknowledgement()?;
        let form = self.payload_form();
        let datasource_count = self.count_datasources();
        let phase = PhaseFields {
            stage: self.stage,
            state: self.state,
            problem: self.problem,
            job: self.job,
            place: self.place,
            pair: self.pair,
            is_parked: self.is_parked,
            duplicate_of: self.duplicate_of,
            is_unheard: self.is_unheard,
        };
        Some(Message {
            id: self.id,
            lineage,
            source: Source {
                origin: self.origin,
                polled: self.polled,
                fallback: self.fallback,
                received_at: self.received_at,
                packed: self.packed,
            },
            ordinal: self.ordinal,
            config_version: self.config_version,
            tenancy: Tenancy {
                resolved: self.resolved,
                is_shared: self.is_shared,
                choice: self.settled.map(|namespace| Choice { namespace, is_forced: self.is_forced }),
                checked_under: self.checked,
                audited_under: self.audited_under,
                moved_after: self.moved_after,
            },
            document: DocumentFacts {
                message_type: self.message_type,
                qos: self.qos,
                queue_name: self.queue_name,
                payload: self.payload,
                form,
                record_size: self.record_size,
                record: match (self.lacks_record, self.gzips_record) {
                    (true, _) => RecordForm::Skipped,
                    (false, true) => RecordForm::Gzipped,
                    (false, false) => RecordForm::Plain,
                },
                datasources: ListedDatasources { first: self.datasources, count: datasource_count },
                fields: self.fields,
                search_digest: self.search_digest,
                erased: self.erased,
                files_unpacked: self.files_unpacked,
                collected_file: self.collected_file,
            },
            may_land_late: self.may_land_late,
            is_recovered: self.is_recovered,
            links: Links {
                rank: self.rank,
                completes: self.completes,
                identity_keys: self.identity_keys,
                supersedes: self.supersedes,
                answer_to: self.answer_to,
            },
            phase: phase.into_phase()?,
            sent: self.sent,
            acknowledgement,
            ack_batch: self.ack_batch,
            keep_until: self.keep_until,
            history: self.history,
        })
    }

    fn lineage(&self) -> Option<Lineage> {
        let descent = match (self.parent, self.part_of) {
            (None, None) => Descent::Original,
            (Some(parent), None) => Descent::BranchOf(parent),
            (None, Some(original)) => Descent::PartOf(original),
            (Some(_), Some(_)) => return None,
        };
        let lineage = Lineage { descent, replay: None, resend: self.resend.clone(), branch_count: self.branch_count };
        let Some(stored) = &self.replay else { return Some(lineage) };
        let replay = Replay {
            of: stored.of,
            to: stored.to.clone(),
            was_trusted: stored.was_trusted,
            namespace: stored.namespace.clone(),
            first_received_at: self.first_received_at?,
        };
        Some(Lineage { replay: Some(replay), ..lineage })
    }

    fn acknowledgement(&self) -> Option<Acknowledgement> {
        match (self.ack, self.owes_ack, &self.lodged_ack) {
            (None, false, None) => Some(Acknowledgement::NotOwed),
            (Some(AckState::Pending), true, Some(stored)) => Some(Acknowledgement::Inline(Box::new(InlineAck {
                created_at: stored.created_at,
                root: stored.root.clone(),
                receipt: Receipt { rejection: stored.rejection.clone(), plan_key: stored.plan_key.clone() },
                work: stored.job.to_work(State::Queued, None)?,
            }))),
            (Some(AckState::Pending), true, None) => Some(Acknowledgement::Apart),
            (Some(AckState::Failed), true, None) => Some(Acknowledgement::Failed),
            (Some(AckState::Sent), false, None) => Some(Acknowledgement::Sent),
            (Some(AckState::Failed), false, None) => Some(Acknowledgement::GivenUp),
            _ => None,
        }
    }

    fn payload_form(&self) -> PayloadForm {
        if self.is_excerpt {
            PayloadForm::Excerpt { has_passed_rules: self.has_passed_rules }
        } else {
            PayloadForm::Received { reply_number: self.reply }
        }
    }

    fn count_datasources(&self) -> Option<usize> {
        match (self.datasources.len(), self.datasource_count) {
            (MAX_LISTED_DATASOURCES, 0) => None,
            (MAX_LISTED_DATASOURCES, count) | (count, _) => Some(count),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use serde_json::{Value, json};

    use super::*;
    use crate::testing::*;

    fn messages_in(shapes: &str) -> Vec<Value> {
        let rows = shapes.lines().map(|line| serde_json::from_str::<(String, Value)>(line).unwrap());
        rows.filter(|(partition, _)| Message::is_key(partition)).map(|(_, body)| body).collect()
    }

    fn is_old_replay(body: &Value) -> bool {
        !body["replay"].is_null() && body["first_received_at"].is_null()
    }

    fn earlier_messages() -> Vec<Value> {
        let mut messages = messages_in(include_str!("../../../../tests/fixtures/format-1/shapes.jsonl"));
        messages.extend(messages_in(include_str!("../../../../tests/fixtures/format-2/shapes.jsonl")));
        messages
    }

    #[test]
    fn every_message_of_an_earlier_release_is_written_back_whole() {
        let mut phases = BTreeSet::new();
        for body in earlier_messages().into_iter().filter(|body| !is_old_replay(body)) {
            let message = Message::deserialize(&body).unwrap();
            phases.insert(format!("{:?}", message.phase).split('(').next().unwrap().to_owned());
            assert_eq!(json!(message), body);
        }
        assert_eq!(Vec::from_iter(phases), ["Active", "Awaiting", "Behind", "Done", "Fetched", "Parked", "Unanswered"]);
    }

    #[test]
    fn a_replay_of_an_earlier_release_keeps_its_namespace_as_no_choice() {
        let replays: Vec<Value> = earlier_messages().into_iter().filter(is_old_replay).collect();
        assert!(replays.iter().any(|body| body["is_forced"] == true));
        for mut body in replays {
            let message = Message::deserialize(&body).unwrap();
            assert_eq!(message.choice(), None);
            if !body["settled"].is_null() {
                body["replay"]["namespace"] = body["settled"].take();
            }
            body["first_received_at"] = body["received_at"].clone();
            body.as_object_mut().unwrap().remove("is_forced");
            assert_eq!(json!(message), body);
        }
    }

    #[test]
    fn fields_that_contradict_each_other_are_no_message() {
        let sound = json!(new_message("m", EO));
        assert!(Message::deserialize(&sound).is_ok());
        for (field, value) in [
            ("state", json!("holding")),
            ("stage", json!("done")),
            ("stage", json!({ "deliver": "process" })),
            ("owes_ack", json!(true)),
            ("ack", json!("pending")),
        ] {
            let mut body = sound.clone();
            body[field] = value;
            assert_eq!(Message::deserialize(&body).unwrap_err().to_string(), "its fields contradict each other");
        }
    }
}
