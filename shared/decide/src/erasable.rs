//! Reads any stored document for what it has of which point, with no message at hand. It need not be valid.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use gridpost_config::{Config, TypeMatch};
use gridpost_domain::{DatasourceId, Interval, Tenure};
use gridpost_ledger::{PointEntry, SearchKeys};
use gridpost_market::{Excerpts, Subject, SubjectPaths, Subjects, Timing};
use gridpost_xml::{Payload, Tree, Unwrapped, XPaths};

use crate::classify::{calendar_of, series_options, subject_paths};
use crate::search_keys::add_search_keys;

/// For a type that has no `datasource`.
const SELECTS_NOTHING: &str = "/*[false()]";

/// The configurations that may know a document's type: the one that it came under, and today's.
#[derive(Clone, Copy)]
pub struct Reader<'a> {
    pub configs: &'a [&'a Config],
}

#[derive(Debug, Default)]
pub struct Inventory {
    /// When each point was measured, which is never for one with no times. Series with no point are under the empty one.
    pub times: BTreeMap<DatasourceId, Tenure>,
    pub keys: SearchKeys,
}

pub(crate) struct ReadDocument<'t> {
    pub config: &'t Config,
    pub tree: &'t Tree<'t>,
    pub found: TypeMatch<'t>,
    pub xpaths: &'t XPaths,
    /// Each has at least one point. One whose times cannot be read has none.
    pub series: Vec<Subject>,
    /// `None` where the document is its only series.
    pub excerpts: Option<Excerpts<'t>>,
}

impl Reader<'_> {
    /// `None` for what is no document of a known type.
    pub fn inventory(self, payload: Payload<'_>) -> Option<Inventory> {
        self.read(payload, |document| {
            let mut inventory = Inventory::default();
            for Subject { datasources, times, .. } in &document.series {
                for point in datasources {
                    let all = inventory.times.entry(point.clone()).or_insert(Tenure::NEVER);
                    *all = all.with(&times.iter().copied().collect());
                }
            }
            for (_, found) in self.types_of(document.tree) {
                add_search_keys(&mut inventory.keys, document.tree, found);
            }
            inventory
        })
    }

    /// Only a hub's connection knows the element that wraps its documents.
    pub(crate) fn read<T>(self, payload: Payload<'_>, work: impl FnOnce(ReadDocument<'_>) -> T) -> Option<T> {
        let connections = self.configs.iter().flat_map(|config| config.connections.values());
        let wrappers = connections.filter_map(|connection| connection.protocol.soap()?.dialect.get_wrapper.as_deref());
        for wrapper in [payload.wrapper].into_iter().chain(wrappers.map(Some)) {
            let Ok(document) = Unwrapped::of(Payload { wrapper, ..payload }) else { continue };
            let Ok(tree) = document.parse() else { continue };
            let Some((config, found)) = self.keenest_type_of(&tree) else { continue };
            let xpaths = XPaths::new(&found.version.xml_namespaces);
            let (excerpts, series) = series_in(&tree, found, &xpaths)?;
            return Some(work(ReadDocument { config, tree: &tree, found, xpaths: &xpaths, series, excerpts }));
        }
        None
    }
}

impl<'a> Reader<'a> {
    /// Several types may have its root, and one's paths may miss points that another's find.
    fn keenest_type_of(self, tree: &Tree<'_>) -> Option<(&'a Config, TypeMatch<'a>)> {
        let mut types = self.types_of(tree);
        types.dedup_by(|(_, one), (_, other)| one.version == other.version);
        if types.len() < 2 {
            return types.pop();
        }
        types.into_iter().min_by_key(|(_, found)| {
            let xpaths = XPaths::new(&found.version.xml_namespaces);
            let series = series_in(tree, *found, &xpaths).map(|(_, series)| series).unwrap_or_default();
            let points = series.iter().flat_map(|series| &series.datasources).filter(|point| !point.is_empty());
            (Reverse(BTreeSet::from_iter(points).len()), found.version.time_series.is_none(), Reverse(series.len()))
        })
    }

    fn types_of(self, tree: &Tree<'_>) -> Vec<(&'a Config, TypeMatch<'a>)> {
        let root = tree.root_name();
        let sets = self.configs.iter().flat_map(|config| config.config_sets.values().map(move |set| (*config, set)));
        sets.filter_map(|(config, set)| Some((config, set.find_type(&root, None, None)?))).collect()
    }
}

fn series_in<'t>(
    tree: &'t Tree<'t>,
    found: TypeMatch<'t>,
    xpaths: &XPaths,
) -> Option<(Option<Excerpts<'t>>, Vec<Subject>)> {
    let paths =
        subject_paths(found, xpaths).unwrap_or(SubjectPaths { xpaths, datasource: SELECTS_NOTHING, each: None });
    let options = || series_options(found).ok().flatten();
    let as_time_series = options().and_then(|options| Excerpts::of_time_series(tree, &paths, options).ok().flatten());
    let (excerpts, mut subjects) = match as_time_series {
        Some((excerpts, subjects)) => (Some(excerpts), subjects),
        None => {
            let subjects = Subjects::read(tree, &paths).ok()?;
            (Excerpts::of_subjects(tree, &subjects), subjects)
        }
    };
    let calendar = &calendar_of(found).ok()?;
    // What cannot be read goes by the time of reception.
    let _ =
        subjects.read_times(xpaths, &Timing { series: options(), effective_at: None, calendar, is_faulty: &|_| true });
    for subject in &mut subjects.all {
        if subject.times.contains(&Interval::ALWAYS) {
            subject.times.clear();
        }
        if subject.datasources.is_empty() {
            subject.datasources.push(PointEntry::any_point());
        }
    }
    Some((excerpts, subjects.all))
}

/// From the first reading of a document to its last, if it has any that can be read.
pub fn measured_time(config: &Config, payload: Payload<'_>) -> Option<Interval> {
    let times = Reader { configs: &[config] }.read(payload, |document| {
        document.series.into_iter().flat_map(|series| series.times).reduce(Interval::spanning)
    });
    times.flatten()
}
