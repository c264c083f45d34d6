//! The folder's datasource files, and the points that two of them claim.

use std::collections::{BTreeMap, BTreeSet};

use gridpost_domain::{NamespaceId, Tenure};

use super::context::{Context, Declared};
use crate::datasources::{Entry, MAX_FINDINGS, read_entries, tenures_of};
use crate::report::suggest;
use crate::{Config, Namespace};

type Ids = BTreeMap<NamespaceId, BTreeSet<String>>;
type Dates = BTreeMap<NamespaceId, BTreeMap<String, Tenure>>;

/// The path of each namespace's file.
pub(super) fn find(
    context: &Context<'_>,
    namespaces: &mut Declared<NamespaceId, Namespace>,
) -> BTreeMap<NamespaceId, String> {
    let mut files = BTreeMap::new();
    for (id, path) in context.folder.list::<NamespaceId>("datasources", "csv") {
        let Some(namespace) = namespaces.get_mut(&id) else {
            let remedy = suggest(id.as_str(), namespaces.keys().map(NamespaceId::as_str), "add it or remove the file");
            context.folder.place(&path).error(format!("namespace `{id}` is not in `ewx_namespaces`"), remedy);
            continue;
        };
        namespace.iter_mut().for_each(|namespace| namespace.has_datasource_file = true);
        files.insert(id, path);
    }
    files
}

pub(super) fn read_all(context: &Context<'_>, config: &Config, files: BTreeMap<NamespaceId, String>) -> (Ids, Dates) {
    let mut entries: BTreeMap<NamespaceId, Vec<Entry>> = BTreeMap::new();
    for (namespace, path) in &files {
        let place = context.folder.place(path);
        let Some(bytes) = context.folder.bytes(path, &place) else { continue };
        let own = read_entries(&place, &bytes, &config.time_zone());
        if !own.is_empty() && keeps_others_originals(config, namespace) {
            let problem = format!("{namespace} keeps the documents that are split, with every owner's series in them");
            place.warning(problem, "poll as a namespace that is no tenant's, and make this one an owner behind it");
        }
        entries.insert(namespace.clone(), own);
    }
    report_shared_points(context, config, &files, &entries);
    let (mut ids, mut dates) = (Ids::new(), Dates::new());
    for (namespace, own) in entries {
        dates.insert(namespace.clone(), tenures_of(&own).filter(|(_, tenure)| !tenure.is_always()).collect());
        ids.insert(namespace, own.into_iter().map(|entry| entry.id).collect());
    }
    (ids, dates)
}

fn keeps_others_originals(config: &Config, namespace: &NamespaceId) -> bool {
    let splits = |name| config.config_set_of(namespace)?.message_types.get(name).filter(|it| it.splits());
    config.schedules.iter().any(|schedule| {
        schedule.namespaces.iter().any(|it| it.namespace == *namespace && !it.owners.is_empty())
            && schedule.message_types.iter().any(|name| splits(name).is_some())
    })
}

/// An owner's mailbox says who gets the point there, whoever has it elsewhere.
fn may_share(config: &Config, both: [&NamespaceId; 2]) -> bool {
    let entries = || config.schedules.iter().flat_map(|schedule| &schedule.namespaces);
    let mut with_owner = entries().filter(|entry| both.iter().any(|it| entry.owners.contains(it))).peekable();
    with_owner.peek().is_some() && with_owner.all(|entry| !both.contains(&&entry.namespace))
}

fn report_shared_points(
    context: &Context<'_>,
    config: &Config,
    files: &BTreeMap<NamespaceId, String>,
    entries: &BTreeMap<NamespaceId, Vec<Entry>>,
) {
    let mut all = Vec::from_iter(entries.iter().flat_map(|(namespace, own)| own.iter().map(move |it| (it, namespace))));
    all.sort_by_key(|(entry, _)| &entry.id);
    let rivals: BTreeMap<_, _> = entries.keys().map(|namespace| (namespace, config.rivals_of(namespace))).collect();
    let mut counts: BTreeMap<(&NamespaceId, &NamespaceId), usize> = BTreeMap::new();
    for claims in all.chunk_by(|left, right| left.0.id == right.0.id) {
        for (index, (entry, namespace)) in claims.iter().enumerate() {
            for (earlier, other) in claims[..index].iter().filter(|(_, other)| other != namespace) {
                let Some(overlap) = entry.valid.overlap(earlier.valid) else { continue };
                let (count, id) = (counts.entry((*namespace, *other)).or_default(), &entry.id);
                *count += 1;
                if rivals[namespace].contains(other) && *count <= MAX_FINDINGS {
                    context.folder.place(&files[*namespace]).key(&format!("row {}", entry.row)).error(
                        format!(
                            "datasource {id} also belongs to {other} {overlap} ({}, row {}), and they share a mailbox",
                            files[*other], earlier.row
                        ),
                        "end the one's `valid_to` where the other's `valid_from` begins",
                    );
                } else if *count == 1 && !may_share(config, [namespace, other]) {
                    context.folder.place(&files[*namespace]).warning(
                        format!("datasource {id} also belongs to {other}, so whichever polls it gets its data"),
                        "keep each datasource in one namespace",
                    );
                }
            }
        }
    }
}
