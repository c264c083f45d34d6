//! Decide once, then carry out: the index, the record, the branches, and last the finish with its acknowledgement.

use gridpost_decide::record::Record;
use gridpost_decide::{AcceptedContent, Case, Outcome, Product, RecordWriter, entries_of, measured_time};
use gridpost_domain::{Code, Interval, Problem, cause_chain};
use gridpost_ledger::commands::{Advanced, Claimed, Decided, Decision, Want};
use gridpost_ledger::{
    Consignment, Findings, FollowUp, Message, Placement, Provenance, Result, Routing, Stamp, StorageError, Task,
    commands,
};
use gridpost_runtime::ports::Blob;
use gridpost_runtime::{Invocation, Slots, StackLookups, as_payload, trusted_certificates};

use crate::follow_up::follow_up;
use crate::indexing::Entered;
use crate::needless::why_needless;
use crate::unaccepted::{count_unaccepted, enter_unaccepted};
use crate::{indexing, split, unpack};

/// A message whose decision is stored, and is still to be carried out.
struct ToCarryOut {
    message: Message,
    /// Nothing, unless this attempt has made the decision, and so has read the document.
    product: Product,
}

pub(crate) async fn attempt(invocation: &Invocation<'_>, claimed: Claimed) -> Result<()> {
    let Err(error) = decide_and_carry_out(invocation, &claimed).await else { return Ok(()) };
    let code = if error.is_missing() { Code::PayloadMissing } else { Code::StorageUnavailable };
    let problem = Problem::new(code, cause_chain(&error));
    tracing::warn!(error = problem.detail, "could not process a message");
    invocation.record(|transaction| commands::report_trouble(transaction, &claimed, &problem)).await
}

async fn decide_and_carry_out(invocation: &Invocation<'_>, claimed: &Claimed) -> Result<()> {
    let payload = invocation.services.payload_of(&claimed.message).await?;
    let decided = match claimed.message.phase().task() {
        Some(Task::Decide(_)) => decide(invocation, claimed, &payload).await?,
        _ => Some(ToCarryOut { message: claimed.message.clone(), product: Product::Nothing }),
    };
    let Some(ToCarryOut { message, product }) = decided else { return Ok(()) };
    match message.phase().task() {
        Some(Task::Split(_, splitting)) => split::carry_out(invocation, claimed, &message, splitting, payload).await,
        Some(Task::CarryOut(_, routing)) => {
            let accepted = match product {
                Product::Accepted(accepted) => accepted,
                _ => read_again(invocation, &message, routing.config_version, &payload).await?,
            };
            drop(payload);
            carry_out(invocation, claimed, &message, routing, accepted).await
        }
        Some(Task::FollowUp(_, FollowUp { pair, .. })) => {
            let accepted = read_again(invocation, &message, message.config_version(), &payload).await?;
            drop(payload);
            follow_up(invocation, claimed, pair, accepted).await
        }
        Some(Task::Decide(_)) if let Product::Archive(archive) = product => {
            drop(payload);
            unpack::carry_out(invocation, claimed, &message, *archive).await
        }
        Some(Task::Fetch | Task::Decide(_) | Task::Send(..)) | None => Ok(()),
    }
}

/// Makes the decision and stores it. `None` means that this attempt has nothing more to do.
async fn decide(invocation: &Invocation<'_>, claimed: &Claimed, payload: &Blob) -> Result<Option<ToCarryOut>> {
    let message = &claimed.message;
    let lookups = StackLookups::new(invocation, &message.polled().0);
    let Outcome { findings, decision, product } = outcome_of(&lookups, message, payload).await?;
    if let Some(want) = what_is_lacking(&lookups, message, &product).await? {
        drop(product);
        invocation.store.apply(|transaction| commands::give_back(transaction, claimed, want)).await?;
        return Ok(None);
    }

    let is_unaccepted = matches!(decision, Decision::Reject(_) | Decision::Fail(_));
    let placed = message.clone().as_placed(&findings.placement);
    match &decision {
        // It may yet turn out to be another namespace's, and is entered if it is cancelled.
        Decision::Fail(_) if findings.datasources.is_empty() => count_unaccepted(invocation, message, payload).await?,
        _ if is_unaccepted => enter_unaccepted(invocation, &placed, payload, &findings.datasources).await?,
        _ => {}
    }
    if let (Decision::Split(order), Product::Plan(plan)) = (&decision, &product) {
        invocation.services.data.create(&order.plan_key, Blob::new(plan.to_json(), "application/json")).await?;
    }
    match invocation.store_decision(claimed, &findings, &decision).await? {
        Decided::ToCarryOut(message) => {
            // A plan is large, and is read again when it is needed.
            let product = if let Product::Plan(_) = product { Product::Nothing } else { product };
            Ok(Some(ToCarryOut { message: *message, product }))
        }
        // Only that transaction knew of a version that came first.
        Decided::Rejected if !is_unaccepted => {
            enter_unaccepted(invocation, &placed, payload, &findings.datasources).await?;
            invocation.store.remove_unread(&placed, &findings.datasources).await?;
            Ok(None)
        }
        Decided::Duplicate => {
            let measured = measured_time(invocation.config(), as_payload(payload, message.wrapper()));
            invocation.store.enter_datasources(&placed, &findings.datasources, measured).await?;
            invocation.store.remove_unread(&placed, &findings.datasources).await?;
            Ok(None)
        }
        Decided::Failed if !findings.datasources.is_empty() => {
            let points = findings.datasources.into_iter().map(|point| (point, Interval::ALWAYS));
            invocation.store.doubt_if_owners_changed(invocation.settings.owners_edition, points).await?;
            Ok(None)
        }
        Decided::Rejected | Decided::Failed | Decided::Deferred | Decided::ClaimLost => Ok(None),
    }
}

async fn outcome_of(lookups: &StackLookups<'_>, message: &Message, payload: &Blob) -> Result<Outcome> {
    let invocation = lookups.invocation;
    let is_from_another = message.is_excerpt() || message.packed().is_some();
    let has_been_trusted = is_from_another || message.replay().is_some_and(|replay| replay.was_trusted);
    let mut trusted_signers = Vec::new();
    if !has_been_trusted && let Some(hub) = message.hub() {
        let Some(connection) = invocation.config().connections.get(&hub.connection) else {
            // Nobody knows any more whose signature it must have.
            let findings = Findings { placement: Placement::unresolved(message.is_shared()), ..Findings::default() };
            let decision = Decision::Fail(commands::removed_connection(&hub.connection));
            return Ok(Outcome { findings, decision, product: Product::Nothing });
        };
        trusted_signers =
            trusted_certificates(connection.trusted_signers(), invocation.services.secrets.as_ref()).await?;
    }
    let payload = as_payload(payload, message.wrapper());
    Case { config: invocation.config(), lookups, message, payload, trusted_signers: &trusted_signers }.decide().await
}

/// What another attempt would have that this one lacks.
async fn what_is_lacking(lookups: &StackLookups<'_>, message: &Message, product: &Product) -> Result<Option<Want>> {
    if let Product::Accepted(accepted) = product {
        let record_size = accepted.content.size();
        if Slots::are_too_few(message, record_size) {
            return Ok(Some(Want::Memory { record_size }));
        }
    }
    Ok(lookups.newer_version().await?.map(|version| Want::Configuration { version }))
}

async fn read_again(
    invocation: &Invocation<'_>,
    message: &Message,
    config_version: u64,
    payload: &Blob,
) -> Result<AcceptedContent> {
    let settings = invocation.services.settings.of_version(&invocation.store, config_version).await?;
    gridpost_decide::read_again(&settings.config, message, as_payload(payload, message.wrapper()))
        .map_err(|problem| StorageError::unreadable("the payload", problem))
}

async fn carry_out(
    invocation: &Invocation<'_>,
    claimed: &Claimed,
    message: &Message,
    routing: &Routing,
    accepted: AcceptedContent,
) -> Result<()> {
    let consignment = Consignment::of(message, routing.pairs(), routing.config_version);
    let entries = entries_of(message.id(), message.received_at(), &consignment, accepted.outlines);
    if routing.branches_made == 0 {
        if let Some(needless) = why_needless(&invocation.store, message, &entries).await? {
            let datasources = &accepted.content.datasources;
            let measured =
                entries.iter().filter(|entry| !entry.is_of_key()).map(|it| it.span).reduce(Interval::spanning);
            invocation.store.enter_datasources(message, datasources, measured).await?;
            return invocation
                .store
                .apply(|transaction| commands::leave_out(transaction, invocation.config(), claimed, needless))
                .await;
        }
        if indexing::enter(invocation, claimed, message, routing, &entries).await? == Entered::LeftToNextAttempt {
            return Ok(());
        }
    }
    // Only now is the namespace final. A record written earlier could end up with two tenants.
    if let Some(record_key) = message.record_key() {
        let record = RecordWriter::new(Record::new(message, accepted.content));
        let provenance = Provenance::Accepted { basis: consignment.basis };
        let stamp = Stamp { at: invocation.now(), config_version: routing.config_version, provenance };
        invocation
            .services
            .data
            .create_from(&record_key, "application/json", stamp, &|json| record.write(json))
            .await?;
    }
    invocation.store.enter_arrivals(&accepted.arrivals).await?;
    loop {
        match invocation.store.apply(|transaction| commands::advance(transaction, invocation.config(), claimed)).await?
        {
            Advanced::Partly => {}
            Advanced::Fully | Advanced::ClaimLost => return Ok(()),
        }
    }
}
