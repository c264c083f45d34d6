//! What each stretch of a document is about, and for when.

use std::collections::HashMap;

use gridpost_domain::{Calendar, Code, DatasourceId, Interval, Problem, shorten};
use gridpost_xml::{Element, Tree, XPaths};
use jiff::Timestamp;
use uppsala::NodeId;

use crate::SeriesOptions;
use crate::series::{Measured, Reading, SeriesShape, all_periods, instant_in, labelled_periods, periods_in};

const MAX_SHARING_SUBJECTS: usize = 4;

/// A series, or whatever else in a document has datasources of its own.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Subject {
    /// Its `mRID`.
    pub id: Option<String>,
    pub datasources: Vec<DatasourceId>,
    /// Its periods, or else its effective times, in order and apart. Empty if the document gives neither.
    pub times: Vec<Interval>,
}

/// Something of each period, with the datasources that it is about.
type Attributed<'s, T> = Vec<(&'s [DatasourceId], T)>;

/// A message type's XPaths.
pub struct SubjectPaths<'a> {
    pub xpaths: &'a XPaths,
    pub datasource: &'a str,
    pub each: Option<&'a str>,
}

/// Where a message type says when something was measured.
pub struct Timing<'a> {
    pub series: Option<SeriesOptions<'a>>,
    pub effective_at: Option<&'a str>,
    /// For an effective time that has no offset.
    pub calendar: &'a Calendar,
    /// The series that are invalid. A period of theirs that cannot be read may be of any time.
    pub is_faulty: &'a dyn Fn(usize) -> bool,
}

pub struct Subjects<'t> {
    tree: &'t Tree<'t>,
    by_node: HashMap<NodeId, usize>,
    /// Whether they are the elements that `each` selects.
    pub are_series: bool,
    pub all: Vec<Subject>,
}

fn misconfigured(reason: impl ToString) -> Problem {
    Problem::new(Code::BadConfiguration, reason.to_string())
}

/// The elements that a document is split by, in its order.
pub(crate) fn series_of<'t>(tree: &'t Tree<'t>, xpaths: &XPaths, each: &str) -> Result<Vec<Element<'t>>, Problem> {
    let mut series: Vec<Element<'t>> = Vec::new();
    for at in xpaths.nodes(tree, each).map_err(misconfigured)? {
        let element = Element { tree, id: at.node_id() };
        let is_nested = series.last().is_some_and(|last| element.range().start < last.range().end);
        if !at.is_whole_node() || element.name().is_empty() || element.parent().is_none() || is_nested {
            return Err(misconfigured(format!("`{each}` must select elements below the root, none inside another")));
        }
        series.push(element);
    }
    Ok(series)
}

impl<'t> Subjects<'t> {
    /// Without their times. Where `each` finds nothing, the document divides where its datasources part ways.
    pub fn read(tree: &'t Tree<'t>, paths: &SubjectPaths<'_>) -> Result<Self, Problem> {
        let series = match paths.each {
            Some(each) => series_of(tree, paths.xpaths, each)?,
            None => Vec::new(),
        };
        Self::among(tree, paths, &series)
    }

    /// With these series, in place of those that `each` selects.
    pub(crate) fn among(tree: &'t Tree<'t>, paths: &SubjectPaths<'_>, series: &[Element<'t>]) -> Result<Self, Problem> {
        let found = paths.xpaths.located_values(tree, paths.datasource).map_err(misconfigured)?;
        let found = found.iter().map(|(at, text)| (at.map_or(tree.root().id, |at| at.node_id()), text.trim()));
        let found = Vec::from_iter(found.filter(|(_, text)| !text.is_empty()));
        let nodes = if series.is_empty() {
            branches_to(tree, &Vec::from_iter(found.iter().map(|(node, _)| *node)))
        } else {
            series.iter().map(|element| element.id).collect()
        };
        let mut subjects = Self {
            tree,
            by_node: nodes.iter().enumerate().map(|(index, node)| (*node, index)).collect(),
            are_series: !series.is_empty(),
            all: vec![Subject::default(); nodes.len()],
        };
        let (own, mut shared) =
            subjects.share_out(found.into_iter().map(|(node, text)| (node, DatasourceId::from(text))));
        shared.sort();
        shared.dedup();
        if let (true, [first, second, ..]) = (subjects.are_series, shared.as_slice()) {
            let ids = shorten(&format!("{first}, {second}"), 100);
            return Err(misconfigured(format!("every part would show {ids}, which lie outside the series of `each`")));
        }
        for (index, (subject, mut own)) in subjects.all.iter_mut().zip(own).enumerate() {
            own.extend_from_slice(&shared);
            own.sort();
            own.dedup();
            subject.datasources = own;
            subject.id = series.get(index).and_then(|it| it.text_at("mRID")).map(|id| shorten(&id, 128));
        }
        Ok(subjects)
    }

    pub fn read_times(&mut self, xpaths: &XPaths, timing: &Timing<'_>) -> Result<(), Problem> {
        if let Some(options) = &timing.series {
            let mut periods = Vec::new();
            for period in periods_in(self.tree.root(), options.format)? {
                let interval = match period.interval(&options.calendar) {
                    Err(_) if self.subject_around(period.element.id).is_some_and(timing.is_faulty) => {
                        period.bounds(&options.calendar).unwrap_or(Interval::ALWAYS)
                    }
                    interval => interval?,
                };
                periods.push((period.element.id, interval));
            }
            self.fill_in(periods);
        }
        if self.all.iter().any(|it| it.times.is_empty())
            && let Some(expression) = timing.effective_at
        {
            let mut times = Vec::new();
            for (at, text) in xpaths.located_values(self.tree, expression).map_err(misconfigured)? {
                let node = at.map_or(self.tree.root().id, |at| at.node_id());
                times.extend(effective_time(text.trim(), timing.calendar)?.map(|it| (node, Interval::instant(it))));
            }
            self.fill_in(times);
        }
        Ok(())
    }

    /// Each period, with the datasources that it is about.
    pub fn measured(&self, options: &SeriesOptions<'_>) -> Attributed<'_, Measured> {
        let periods = all_periods(self.tree, options).unwrap_or_default();
        let measured = periods.iter().filter_map(|it| Some((it.element.id, it.measured(options)?)));
        self.attribute(measured, |period| period.labels.datasource.as_ref())
    }

    /// The same for each period's readings.
    pub fn readings(
        &self,
        options: &SeriesOptions<'_>,
        shape: &SeriesShape,
        xpaths: &XPaths,
    ) -> Result<Attributed<'_, Vec<Reading>>, Problem> {
        let mut periods = Vec::new();
        for period in labelled_periods(self.tree, options, shape, xpaths)? {
            let mut readings = Vec::new();
            period.expand(options, shape.a03, &mut readings)?;
            periods.push((period.element.id, readings));
        }
        Ok(self.attribute(periods.into_iter(), |readings| readings.first()?.labels.datasource.as_ref()))
    }

    /// A period that lies in no subject is about them all, if they are few. `label_of` gives the point that it names.
    fn attribute<T: Clone>(
        &self,
        periods: impl Iterator<Item = (NodeId, T)>,
        label_of: fn(&T) -> Option<&DatasourceId>,
    ) -> Attributed<'_, T> {
        let (own, shared) = self.share_out(periods);
        let shared = if self.all.len() <= MAX_SHARING_SUBJECTS { &shared[..] } else { &[] };
        let mut all = Vec::new();
        for (Subject { datasources, .. }, periods) in self.all.iter().zip(own) {
            let is_about_it = |period: &&T| label_of(period).is_none_or(|id| datasources.contains(id));
            for period in periods.into_iter().chain(shared.iter().filter(is_about_it).cloned()) {
                let named = label_of(&period).and_then(|id| datasources.binary_search(id).ok());
                all.push((named.map_or(&datasources[..], |index| &datasources[index..=index]), period));
            }
        }
        all
    }

    /// Their elements, in document order.
    pub(crate) fn elements(&self) -> Vec<Element<'t>> {
        let mut elements = Vec::from_iter(self.by_node.keys().map(|id| Element { tree: self.tree, id: *id }));
        elements.sort_by_key(|element| element.range().start);
        elements
    }

    /// A subject with no times yet gets its own, or else the stretch of those that are nobody's.
    fn fill_in(&mut self, times: Vec<(NodeId, Interval)>) {
        let (own, shared) = self.share_out(times.into_iter().filter(|(_, time)| !time.is_empty()));
        let stretch =
            shared.into_iter().reduce(|a, b| Interval::between(a.start().min(b.start()), a.end().max(b.end())));
        for (subject, own) in self.all.iter_mut().zip(own).filter(|(subject, _)| subject.times.is_empty()) {
            subject.times = if own.is_empty() { Vec::from_iter(stretch) } else { Interval::united(own) };
        }
    }

    fn subject_around(&self, node: NodeId) -> Option<usize> {
        ancestry(self.tree, node).find_map(|node| self.by_node.get(&node)).copied()
    }

    /// What lies within each subject, and what within none.
    fn share_out<T>(&self, found: impl Iterator<Item = (NodeId, T)>) -> (Vec<Vec<T>>, Vec<T>) {
        let mut own = Vec::from_iter(self.all.iter().map(|_| Vec::new()));
        let mut shared = Vec::new();
        for (node, value) in found {
            match self.subject_around(node) {
                Some(index) => own[index].push(value),
                None => shared.push(value),
            }
        }
        (own, shared)
    }
}

/// From the node itself upwards.
fn ancestry<'t>(tree: &'t Tree<'t>, node: NodeId) -> impl Iterator<Item = NodeId> {
    std::iter::successors(Some(node), |node| tree.dom.parent(*node))
}

/// Below the nodes' last common ancestor, the children that lead to them. The nodes are in document order.
pub(crate) fn branches_to(tree: &Tree<'_>, nodes: &[NodeId]) -> Vec<NodeId> {
    let fork = nodes.first().zip(nodes.last()).filter(|(first, last)| first != last).and_then(|(first, last)| {
        let above_first = Vec::from_iter(ancestry(tree, *first));
        ancestry(tree, *last).find(|node| above_first.contains(node))
    });
    let Some(fork) = fork else { return vec![tree.root().id] };
    let branch_to = |node: &NodeId| ancestry(tree, *node).find(|it| tree.dom.parent(*it) == Some(fork));
    let mut branches = Vec::from_iter(nodes.iter().filter_map(branch_to));
    branches.dedup();
    branches
}

fn effective_time(text: &str, calendar: &Calendar) -> Result<Option<Timestamp>, Problem> {
    (!text.is_empty())
        .then(|| instant_in(text, calendar))
        .transpose()
        .map_err(|reason| misconfigured(format!("`effective_at`: {reason}")))
}
