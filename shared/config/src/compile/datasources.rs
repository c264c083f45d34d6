//! The folder's datasource files, and the points that two of them claim.

use std::collections::{BTreeMap, BTreeSet};

use gridpost_domain::{DatasourceId, Interval, NamespaceId, Tenure};

use super::context::{Context, Declared};
use super::folder::SERVICE_FILE;
use crate::datasources::{Entry, SAY_WHAT_ENDS_MEAN, read_entries, tenures_of};
use crate::report::{Location, MAX_FINDINGS, nearest, suggest};
use crate::{Config, Namespace};

const DIRECTORY: &str = "datasources";

type Ids = BTreeMap<NamespaceId, BTreeSet<DatasourceId>>;
type Dates = BTreeMap<NamespaceId, BTreeMap<DatasourceId, Tenure>>;

/// The path of each namespace's file.
pub(super) fn find(
    context: &Context<'_>,
    namespaces: &mut Declared<NamespaceId, Namespace>,
) -> BTreeMap<NamespaceId, String> {
    let mut files = BTreeMap::new();
    for (id, path) in context.folder.list_strictly::<NamespaceId>(DIRECTORY, "csv") {
        let Some(namespace) = namespaces.get_mut(&id) else {
            let remedy = suggest(id.as_str(), namespaces.keys().map(NamespaceId::as_str), "add it or remove the file");
            context.folder.place(&path).error(format!("namespace `{id}` is not in `ewx_namespaces`"), remedy);
            continue;
        };
        if let Some(namespace) = namespace {
            namespace.has_datasource_file = true;
        }
        if let Some(twin) = files.insert(id, path.clone()) {
            context.folder.place(&path).error(format!("{twin} is for the same namespace"), "remove one of them");
        }
    }
    for name in context.folder.names_in("") {
        let is_misnamed = name != DIRECTORY && nearest(&name, [DIRECTORY]).is_some();
        let owner = name.strip_suffix(".csv").filter(|stem| namespaces.contains_key(*stem));
        if is_misnamed && files.is_empty() || owner.is_some_and(|owner| !files.contains_key(owner)) {
            context.folder.place(&name).error("this is not read", "put each namespace's file in datasources/");
        }
    }
    files
}

pub(super) fn read_all(
    context: &Context<'_>,
    config: &Config,
    files: &BTreeMap<NamespaceId, String>,
    without_datasources: &BTreeSet<NamespaceId>,
) -> (Ids, Dates) {
    let mut entries = BTreeMap::from_iter(without_datasources.iter().map(|id| (id.clone(), Vec::new())));
    for (namespace, path) in files {
        let place = context.folder.place(path);
        let Some(bytes) = context.folder.bytes(path, &place) else { continue };
        let own = read_entries(&place, &bytes, Some(namespace), &config.calendar());
        review_count(namespace, own.len(), without_datasources.contains(namespace), &place);
        entries.insert(namespace.clone(), own);
    }
    let has_dates = entries.values().flatten().any(|entry| entry.valid != Interval::ALWAYS);
    if has_dates && let Some(doubt) = config.doubt_about_time_zone() {
        context
            .folder
            .place(SERVICE_FILE)
            .key("time_zone")
            .error(doubt, "set it to the zone of the datasources' dates");
    }
    review_points(context, config, files, &entries);
    let mut ids = Ids::new();
    let mut dates = Dates::new();
    for (namespace, own) in entries {
        dates.insert(namespace.clone(), tenures_of(&own).filter(|(_, tenure)| !tenure.is_always()).collect());
        ids.insert(namespace, own.into_iter().map(|entry| entry.id).collect());
    }
    (ids, dates)
}

fn review_count(namespace: &NamespaceId, count: usize, is_said_to_have_none: bool, place: &Location<'_>) {
    if count > 0 && is_said_to_have_none {
        place.error(
            format!("it has ids, and service.toml says that {namespace} has none"),
            "remove `has_datasources` there, or this file",
        );
    } else if count == 0 && !is_said_to_have_none && !place.file_has_error() {
        place.error(
            "it has a header and no ids, as after an export that failed",
            format!(
                "export it again; if {namespace} has none, set `has_datasources = false` in its block of service.toml"
            ),
        );
    }
}

/// An owner's mailbox says who gets the point there, whoever has it elsewhere.
fn may_share(config: &Config, both: [&NamespaceId; 2]) -> bool {
    let entries = || config.schedules.iter().flat_map(|schedule| &schedule.namespaces);
    let mut with_owner = entries().filter(|entry| both.iter().any(|it| entry.owners.contains(it))).peekable();
    with_owner.peek().is_some() && with_owner.all(|entry| !both.contains(&&entry.namespace))
}

/// Holds the rows of each point against each other, whichever files they are in.
fn review_points(
    context: &Context<'_>,
    config: &Config,
    files: &BTreeMap<NamespaceId, String>,
    entries: &BTreeMap<NamespaceId, Vec<Entry>>,
) {
    let mut all = Vec::from_iter(entries.iter().flat_map(|(namespace, own)| own.iter().map(move |it| (it, namespace))));
    all.sort_by_key(|(entry, _)| &entry.id);
    let rivals: BTreeMap<_, _> = entries.keys().map(|namespace| (namespace, config.rivals_of(namespace))).collect();
    let row_of = |entry: &Entry, namespace| context.folder.place(&files[namespace]).key(&format!("row {}", entry.row));
    let calendar = config.calendar();
    let mut gaps = 0;
    let mut counts: BTreeMap<(&NamespaceId, &NamespaceId), usize> = BTreeMap::new();
    for claims in all.chunk_by(|left, right| left.0.id == right.0.id).filter(|claims| claims.len() > 1) {
        let intervals = Vec::from_iter(claims.iter().map(|(entry, _)| entry.valid));
        if gaps < MAX_FINDINGS
            && let Some(index) = calendar.end_in_doubt(&intervals)
        {
            let (entry, namespace) = claims[index];
            row_of(entry, namespace).error(calendar.describe_gap(&entry.id, entry.valid), SAY_WHAT_ENDS_MEAN);
            gaps += 1;
        }
        for (index, (entry, namespace)) in claims.iter().enumerate() {
            for (earlier, other) in claims[..index].iter().filter(|(_, other)| other != namespace) {
                let Some(overlap) = entry.valid.overlap(earlier.valid) else { continue };
                let count = counts.entry((*namespace, *other)).or_default();
                let id = &entry.id;
                *count += 1;
                if rivals[namespace].contains(other) && *count <= MAX_FINDINGS {
                    row_of(entry, namespace).error(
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
