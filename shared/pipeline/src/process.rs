//! Decide once, then carry out: the record, the branches, and last the finish with its acknowledgement.

use gridpost_decide::record::{Content, Record};
use gridpost_decide::{Case, Outcome};
use gridpost_domain::{Code, Problem, State, cause_chain};
use gridpost_ledger::commands::{self, Claimed, Findings, Verdict, Want};
use gridpost_ledger::{Arrival, Decision, Message, Result, Stage, StorageError, keys};
use gridpost_runtime::ports::Blob;
use gridpost_runtime::settings::Settings;
use gridpost_runtime::{Invocation, Slots, StackLookups, as_payload, trusted_certificates};

use crate::split;

/// What an accepted document gives its record, and the days that are expected.
type Yield = (Content, Vec<Arrival>);

pub(crate) async fn attempt(invocation: &Invocation<'_>, claimed: Claimed) -> Result<()> {
    let Err(error) = decide_and_carry_out(invocation, &claimed).await else { return Ok(()) };
    let code = if error.is_missing() { Code::PayloadMissing } else { Code::StorageUnavailable };
    let problem = Problem::new(code, cause_chain(&error));
    tracing::warn!(error = problem.detail, "could not process a message");
    invocation.record(|draft| commands::report_trouble(draft, &claimed, &problem)).await
}

async fn decide_and_carry_out(invocation: &Invocation<'_>, claimed: &Claimed) -> Result<()> {
    let payload = invocation.services.payload_of(&claimed.message).await?;
    let decided = match claimed.message.stage {
        Stage::Process => decide(invocation, claimed, &payload).await?,
        _ => Some((claimed.message.clone(), None)),
    };
    let Some((message, content)) = decided else { return Ok(()) };
    let (content, arrivals) = match (&message.stage, content) {
        (Stage::Split(division), _) => {
            return split::carry_out(invocation, claimed, (&message, division), payload).await;
        }
        (Stage::CarryOut(_), Some(content)) => content,
        (Stage::CarryOut(decision), None) => read_again(invocation, &message, decision, &payload).await?,
        (Stage::Fetch | Stage::Process | Stage::Deliver(_) | Stage::Await(_) | Stage::Done, _) => return Ok(()),
    };
    drop(payload);

    // Only now is the namespace final. A record written earlier could end up with two tenants.
    if let Some(record_key) = message.record_key() {
        let record = Record::new(&message, content).to_json();
        invocation.services.data.create(&record_key, Blob::new(record, "application/json")).await?;
    }
    invocation.store.enter_arrivals(&arrivals).await?;

    while invocation.store.apply(|draft| commands::advance(draft, invocation.config(), claimed)).await? {}
    Ok(())
}

async fn judge(lookups: &StackLookups<'_>, message: &Message, payload: &Blob) -> Result<(Findings, Outcome)> {
    let invocation = lookups.invocation;
    let needs_proof = !message.is_excerpt && !message.replay.as_ref().is_some_and(|it| it.was_trusted);
    let trust = match message.hub().filter(|_| needs_proof).map(|hub| &hub.connection) {
        None => &[][..],
        Some(id) => match invocation.config().connections.get(id) {
            Some(connection) => &connection.trusted_signers,
            // Nobody knows any more whose signature it must have.
            None => {
                return Ok((
                    Findings { is_shared: message.is_shared, ..Findings::default() },
                    Outcome::Error(commands::removed_connection(id)),
                ));
            }
        },
    };
    let trusted_signers = &trusted_certificates(trust, invocation.services.secrets.as_ref()).await?;
    let payload = as_payload(payload, message.wrapper());
    Case { config: invocation.config(), lookups, message, payload, trusted_signers }.decide().await
}

/// Stores the verdict. Only a message that is accepted or to be split, and still held by this claim, has more to do.
async fn decide(
    invocation: &Invocation<'_>,
    claimed: &Claimed,
    payload: &Blob,
) -> Result<Option<(Message, Option<Yield>)>> {
    let (message, lookups) = (&claimed.message, StackLookups::new(invocation, &claimed.message.polled.0));
    let (mut findings, outcome) = judge(&lookups, message, payload).await?;
    findings.owners_edition = invocation.settings.owners_edition;
    let record_size = if let Outcome::Accepted { content, .. } = &outcome { content.size() } else { 0 };
    let want = match Slots::are_too_few(message, record_size) {
        true => Some(Want::Memory { record_size }),
        false => lookups.newer_version().await?.map(|version| Want::Configuration { version }),
    };
    if let Some(want) = want {
        drop(outcome);
        return invocation.store.apply(|draft| commands::give_back(draft, claimed, want)).await.map(|()| None);
    }
    invocation.store.enter_keys(message, &findings.keys).await?;
    if let Outcome::Rejected(_) | Outcome::Error(_) = outcome {
        enter_unaccepted(invocation, message, payload).await?;
    }
    let (plan_key, rejection);
    let verdict = match &outcome {
        Outcome::Split(plan) => {
            let json = plan.to_json();
            (plan_key, rejection) = (keys::plan_of_parts(message.id, &json), plan.rejection());
            invocation.services.data.create(&plan_key, Blob::new(json, "application/json")).await?;
            Verdict::Split { plan_key: &plan_key, parts: plan.parts.len(), rejection: rejection.as_ref() }
        }
        Outcome::Accepted { targets, .. } => Verdict::Accepted(targets),
        Outcome::Rejected(problem) => Verdict::Rejected(problem),
        Outcome::Error(problem) => Verdict::Error(problem),
    };
    let main_answer = findings.main_answer(&verdict);
    for (_, answer) in findings.answers.iter().enumerate().filter(|(index, _)| Some(*index) != main_answer) {
        invocation.store.apply(|draft| commands::settle(draft, message, &findings, answer)).await?;
    }
    let rules = (invocation.config(), invocation.settings.version);
    let decided =
        invocation.store.apply(|draft| commands::decide(draft, rules, claimed, (&findings, &verdict))).await?;
    let content = if let Outcome::Accepted { content, .. } = outcome { Some(content) } else { None };
    // Only that transaction knows of a version that came first.
    if decided.is_none() && !findings.identities.is_empty() {
        let stored: Option<Message> = invocation.store.recall(Message::key_of(message.id)).await?;
        if stored.is_some_and(|stored| stored.state == State::Rejected) {
            enter_unaccepted(invocation, message, payload).await?;
        }
    }
    Ok(decided.map(|decided| (decided, content.map(|content| (content, findings.arrivals)))))
}

pub(crate) async fn enter_unaccepted(invocation: &Invocation<'_>, message: &Message, payload: &Blob) -> Result<()> {
    let (lookups, payload) =
        (&StackLookups::new(invocation, &message.polled.0), as_payload(payload, message.wrapper()));
    let case = Case { config: invocation.config(), lookups, message, payload, trusted_signers: &[] };
    invocation.store.enter_arrivals(&case.unaccepted_arrivals().await?).await
}

async fn read_again(
    invocation: &Invocation<'_>,
    message: &Message,
    decision: &Decision,
    payload: &Blob,
) -> Result<Yield> {
    let settings = Settings::load(&invocation.store, decision.config_version).await?;
    gridpost_decide::read_again(&settings.config, message, as_payload(payload, message.wrapper()))
        .map_err(|problem| StorageError::unreadable("the payload", problem))
}
