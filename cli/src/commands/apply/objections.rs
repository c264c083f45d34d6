//! What `check` cannot know, because it depends on the stack.

use anyhow::{Result, bail};
use gridpost_aws::SecretStore;
use gridpost_config::{BucketTarget, Channel, Config, FolderPlace, SecretRef};
use gridpost_domain::{ConnectionId, LedgerConfig, MessageTypeName, NamespaceId, Qos, counted};
use gridpost_hub::waiting_to_be_fetched;
use gridpost_ledger::acknowledgement_settings;
use gridpost_operator::{Filter, search};
use gridpost_runtime::Pointer;

use crate::arguments::PublishArguments;
use crate::exit::Misuse;
use crate::stack::Stack;

/// A receiver that pointed at gridpost's own storage could forge records or audit items, or be handed a hub key.
/// A folder there would take every tenant's payloads as its own, and delete them.
pub(super) fn refuse_own_resources(stack: &Stack, config: &Config) -> Result<()> {
    let own = &stack.resources;
    let hub_keys: Vec<&SecretRef> = config
        .namespaces
        .values()
        .flat_map(|it| it.client_identity.iter().chain(&it.signing_identity))
        .map(|it| &it.key)
        .collect();
    let is_own_secret = |secret: &SecretRef| match secret {
        SecretRef::Managed(_) => false,
        SecretRef::External(name) => {
            name.rsplit(':').next().is_some_and(|name| name.starts_with(&format!("{}/hub/", own.stack)))
        }
    };
    let is_own_bucket = |target: &BucketTarget| [&own.data_bucket, &own.audit_bucket].contains(&&target.bucket);
    let is_hub_key = |secret: &SecretRef| is_own_secret(secret) || hub_keys.contains(&secret);
    for (id, connection) in &config.connections {
        let Some(folder) = connection.protocol.folder() else { continue };
        if matches!(&folder.place, FolderPlace::S3(bucket) if is_own_bucket(bucket)) {
            bail!(Misuse(format!(
                "connections/{id}.json names one of gridpost's own buckets; give the partner its own"
            )));
        } else if folder.secrets().into_iter().any(is_hub_key) {
            bail!(Misuse(format!(
                "connections/{id}.json names a secret that holds a hub key; give the folder its own"
            )));
        }
    }
    for (id, receiver) in &config.receivers {
        for (name, interface) in &receiver.interfaces {
            let (bucket, queue) = match &interface.channel {
                Channel::S3(target) => (Some(target), None),
                Channel::Sqs(target) => (target.large_bodies.as_ref(), Some(&target.name)),
                _ => (None, None),
            };
            let own_queues = ["receiver-", "integration-service-inbound.fifo", "acknowledgements.fifo"];
            let target = if bucket.is_some_and(is_own_bucket) {
                "one of gridpost's own buckets"
            } else if queue
                .is_some_and(|queue| own_queues.iter().any(|it| queue.starts_with(&format!("{}-{it}", own.stack))))
            {
                "one of gridpost's own queues"
            } else if interface.channel.secrets().into_iter().any(is_hub_key) {
                "a secret that holds a hub key"
            } else {
                continue;
            };
            bail!(Misuse(format!("receivers/{id}.json, interfaces.{name} names {target}; give the receiver its own")));
        }
    }
    Ok(())
}

/// `make deploy` refuses this too, but a stack can be deployed without it.
pub(super) fn refuse_short_retention(stack: &Stack) -> Result<()> {
    let days = |output: &str| stack.outputs.get(output).and_then(|days| days.parse::<u32>().ok());
    match days("ObjectRetentionDays").zip(days("LedgerRetentionDays")) {
        Some((objects, ledger)) if (1..ledger).contains(&objects) => bail!(Misuse(format!(
            "the stack's ObjectRetentionDays ({objects}) is below its LedgerRetentionDays ({ledger}), so messages would \
             lose their payloads; deploy it with 0, or with at least {ledger}"
        ))),
        _ => Ok(()),
    }
}

/// A dry run only warns, so that a pipeline can show the change.
pub(super) async fn refuse_shorter_keep_for(
    stack: &Stack,
    old: &Config,
    new: &Config,
    arguments: &PublishArguments,
) -> Result<()> {
    let pointer = Pointer::read(stack.store()).await?;
    let cutoff =
        |config: &Config, id| Some(config.namespaces.get(id)?.keep_for?.cutoff(stack.store().now(), &new.time_zone()));
    for id in pointer.namespaces_with_messages().filter(|_| !arguments.allow_shorter_keep_for) {
        let Some(until) = cutoff(new, id).filter(|until| Some(*until) > cutoff(old, id)) else { continue };
        let day = new.time_zone().to_datetime(until).date();
        let objection = format!(
            "the `keep_for` of {id} would erase its readings from before {day}, for good; if that is meant, pass --allow-shorter-keep-for"
        );
        if !arguments.dry_run {
            bail!(Misuse(objection));
        }
        eprintln!("gridpost: warning: {objection}");
    }
    Ok(())
}

pub(super) async fn refuse_lost_secrets(store: &SecretStore, secrets: &[&SecretRef]) -> Result<()> {
    for secret in secrets {
        if !store.is_kept(secret, false).await? {
            bail!(Misuse(format!(
                "that version needs the secret {}, which is gone; run `gridpost config export`, add its key or variable, and apply that",
                store.name_of(secret)
            )));
        }
    }
    Ok(())
}

pub(super) async fn refuse_harmful_removals(
    stack: &Stack,
    old: &Config,
    new: &Config,
    allow_rename: bool,
) -> Result<()> {
    for (id, connection) in old.connections.iter().filter(|(id, _)| !new.connections.contains_key(*id)) {
        let mut added = new.connections.iter().filter(|(id, _)| !old.connections.contains_key(*id));
        if !allow_rename && let Some((twin, _)) = added.find(|(_, other)| other.mailbox() == connection.mailbox()) {
            bail!(Misuse(format!(
                "connection `{twin}` looks like `{id}` renamed, which would give everything that its hub or folder still has a new id \
                 and deliver it again; keep the old name, or pass --allow-renamed-connection"
            )));
        }
        let unfetched = waiting_to_be_fetched(stack.store(), id).await?.len();
        if unfetched > 0 {
            bail!(Misuse(format!(
                "connection `{id}` still has {} to fetch; keep it until `gridpost queues` is clear",
                counted(unfetched, "message")
            )));
        }
    }
    refuse_stranding(stack, old, new).await?;
    refuse_removing_busy_namespaces(stack, old, new).await?;
    refuse_ending_split_early(stack, old, new).await?;
    refuse_ending_collect_early(stack, old, new).await?;
    for (id, receiver) in &old.receivers {
        let kept = new.receivers.get(id);
        let is_removed = |interface: &_| kept.is_none_or(|kept| !kept.interfaces.contains_key(interface));
        if kept.is_some() && !receiver.interfaces.keys().any(is_removed) {
            continue;
        }
        let filter = Filter { receiver: Some(id.clone()), only_open: true, ..Filter::default() };
        let mut unfinished = Vec::new();
        search(&stack.services, &filter, |page| {
            let open = page
                .into_iter()
                .filter(|message| !message.state().is_final())
                .filter_map(|message| message.pair().cloned());
            unfinished.extend(open.filter(|pair| is_removed(&pair.interface)));
        })
        .await?;
        if let Some(pair) = unfinished.first() {
            bail!(Misuse(format!(
                "receiver `{id}` has {}, such as for {pair}, so that cannot be removed yet; remove only its \
                 routes and let them finish, or run `gridpost cancel --receiver {id}`",
                counted(unfinished.len(), "unfinished message")
            )));
        }
    }
    Ok(())
}

/// Later messages would pass the readings that are still in a file.
async fn refuse_ending_collect_early(stack: &Stack, old: &Config, new: &Config) -> Result<()> {
    for pair in old.pairs().filter(|pair| old.collects(pair) && new.interface(pair).is_some() && !new.collects(pair)) {
        let filter = Filter {
            receiver: Some(pair.receiver.clone()),
            message_type: Some(MessageTypeName::collected().clone()),
            only_open: true,
            ..Filter::default()
        };
        let mut files = Vec::new();
        search(&stack.services, &filter, |page| files.extend(page)).await?;
        if let Some(file) = files.iter().find(|file| file.pair() == Some(&pair) && !file.state().is_final()) {
            bail!(Misuse(format!(
                "{pair} has not got all its files, so `collect` cannot be removed yet; `gridpost retry {}` sends one now",
                file.id()
            )));
        }
    }
    Ok(())
}

async fn refuse_removing_busy_namespaces(stack: &Stack, old: &Config, new: &Config) -> Result<()> {
    for id in old.namespaces.keys().filter(|id| !new.namespaces.contains_key(*id)) {
        let filter = Filter { namespace: Some(id.clone()), only_open: true, ..Filter::default() };
        let mut count = 0;
        search(&stack.services, &filter, |page| count += page.iter().filter(|it| !it.state().is_final()).count())
            .await?;
        if count > 0 {
            bail!(Misuse(format!(
                "namespace `{id}` has {}, so it cannot be removed yet; let them finish, \
                 or run `gridpost cancel --namespace {id}`",
                counted(count, "unfinished message")
            )));
        }
    }
    Ok(())
}

/// Where documents are split, ordered messages wait in other lanes, which later ones would no longer look at.
async fn refuse_ending_split_early(stack: &Stack, old: &Config, new: &Config) -> Result<()> {
    let stops_splitting = |polled: &NamespaceId, name: &MessageTypeName| {
        old.splits_in_order(polled, name) && !new.splits_in_order(polled, name)
    };
    let types_of = |id| old.config_set_of(id).into_iter().flat_map(|set| set.message_types.keys());
    if !old.namespaces.keys().any(|id| types_of(id).any(|name| stops_splitting(id, name))) {
        return Ok(());
    }
    let mut count = 0;
    search(&stack.services, &Filter { only_open: true, ..Filter::default() }, |page| {
        for message in page.iter().filter(|it| it.qos() == Qos::ExactlyOnceInOrder && it.pair().is_none()) {
            count +=
                usize::from(message.place().is_some() && stops_splitting(&message.polled().0, message.message_type()));
        }
    })
    .await?;
    if count > 0 {
        bail!(Misuse(format!(
            "{} must still be routed, and without `split` later ones could get ahead; \
             keep it until `gridpost queues` is clear",
            counted(count, "ordered message")
        )));
    }
    Ok(())
}

/// A message needs its connection until it is routed, and that and its type's `acknowledgement` until it is answered.
async fn refuse_stranding(stack: &Stack, old: &Config, new: &Config) -> Result<()> {
    let is_removed = |id: &ConnectionId| old.connections.contains_key(id) && !new.connections.contains_key(id);
    let changes_answers = old.config_sets != new.config_sets
        || old
            .namespaces
            .iter()
            .any(|(id, it)| new.namespaces.get(id).is_none_or(|new| new.config_set != it.config_set));
    if !changes_answers && !old.connections.keys().any(is_removed) {
        return Ok(());
    }
    let mut unrouted = Vec::new();
    let mut unanswered = Vec::new();
    search(&stack.services, &Filter { only_open: true, ..Filter::default() }, |page| {
        for message in page {
            let Some(connection) = message.hub().map(|hub| &hub.connection) else { continue };
            let answers = |config| acknowledgement_settings(config, &message, None).is_some();
            if message.owes_ack() && (is_removed(connection) || answers(old) && !answers(new)) {
                unanswered.push(connection.clone());
            } else if is_removed(connection) && !message.phase().is_routed() && !message.state().is_final() {
                unrouted.push(connection.clone());
            }
        }
    })
    .await?;
    match (unanswered.first(), unrouted.first()) {
        (Some(connection), _) => bail!(Misuse(format!(
            "we still owe {}, such as over connection `{connection}`, which could no longer be sent; wait \
             until `gridpost queues` is clear, or give them up with `gridpost cancel --acknowledgement`",
            counted(unanswered.len(), "acknowledgement")
        ))),
        (_, Some(connection)) => bail!(Misuse(format!(
            "connection `{connection}` still has messages to route; keep it until `gridpost queues` is clear"
        ))),
        _ => Ok(()),
    }
}
