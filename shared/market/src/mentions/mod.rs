//! Finds what may be a metering point's id anywhere in a document, and when its readings were measured.
//!
//! It goes by the document alone, so that it still sees a point that a message type's XPaths miss. It may find too
//! much: a text counts as a point only once the caller has found an owner for it.

mod search;

use std::cell::{OnceCell, RefCell};
use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::rc::Rc;

use gridpost_domain::{DatasourceId, Interval};
use gridpost_xml::{Element, Tree};
use uppsala::NodeId;

use self::search::FoundMentions;
pub use self::search::{Hints, Mention, point_numbers};
use crate::SeriesFormat;
use crate::series::{instant_in, periods_in};

/// A stretch of the text, and when what it holds was measured.
type Timed = (Range<usize>, Interval);

struct Timeline {
    /// In document order. They are the periods, or else the effective times.
    timed: Vec<Timed>,
    /// The elements that hold periods.
    series: HashSet<NodeId>,
    /// For each id that a series names, the first such series.
    series_of_id: HashMap<DatasourceId, NodeId>,
}

pub struct Mentions<'t> {
    tree: &'t Tree<'t>,
    hints: Hints<'t>,
    /// In document order.
    all: Vec<Mention>,
    /// Where each amount stands, and the first point of each period. In document order.
    amounts: Vec<usize>,
    timeline: OnceCell<Timeline>,
    times_by_scope: RefCell<HashMap<NodeId, Rc<[Interval]>>>,
}

impl<'t> Mentions<'t> {
    pub fn find(tree: &'t Tree<'t>, hints: Hints<'t>) -> Self {
        let FoundMentions { mentions: all, amounts } = search::run(tree.root(), &hints);
        Self { tree, hints, all, amounts, timeline: OnceCell::new(), times_by_scope: RefCell::default() }
    }

    pub fn all(&self) -> &[Mention] {
        &self.all
    }

    /// Whether the document holds anything that could be a reading.
    pub fn has_amounts(&self) -> bool {
        !self.amounts.is_empty()
    }

    pub(crate) fn within(&self, range: Range<usize>) -> &[Mention] {
        let first = self.all.partition_point(|mention| mention.offset < range.start);
        &self.all[first..self.all.partition_point(|mention| mention.offset < range.end)]
    }

    pub(crate) fn has_amount_within(&self, range: Range<usize>) -> bool {
        let first = self.amounts.partition_point(|offset| *offset < range.start);
        self.amounts.get(first).is_some_and(|offset| *offset < range.end)
    }

    /// When the readings around a mention were measured. Empty if the document does not say.
    pub fn times_of(&self, mention: &Mention) -> Rc<[Interval]> {
        let timeline = self.timeline.get_or_init(|| self.read_timeline());
        let scope = self.scope_of(mention, timeline);
        let mut known = self.times_by_scope.borrow_mut();
        let times = known.entry(scope.id).or_insert_with(|| joined(timeline.within(scope.range())));
        times.clone()
    }

    /// The part of the document that a mention is about: its series, or else the least that has a time or an amount.
    fn scope_of(&self, mention: &Mention, timeline: &Timeline) -> Element<'t> {
        if let Some(series) = self.series_around(mention, timeline) {
            return series;
        }
        // An effective time counts for all below it. A period counts only for its own values.
        let is_scope = |element: &Element<'_>| {
            if timeline.series.is_empty() {
                !timeline.within(element.range()).is_empty()
            } else {
                self.has_amount_within(element.range())
            }
        };
        let scope = self.ancestry(mention).find(is_scope).unwrap_or(self.tree.root());
        // A remark on a point is about that point's series, and not about those of all the others.
        let is_remark = !mention.is_named_as_point && !timeline.within(scope.range()).is_empty();
        match timeline.series_of_id.get(&mention.id) {
            Some(series) if is_remark => Element { tree: self.tree, id: *series },
            _ => scope,
        }
    }

    fn ancestry(&self, mention: &Mention) -> impl Iterator<Item = Element<'t>> + use<'t> {
        std::iter::successors(Some(Element { tree: self.tree, id: mention.element }), |element| element.parent())
    }

    fn series_around(&self, mention: &Mention, timeline: &Timeline) -> Option<Element<'t>> {
        self.ancestry(mention).find(|element| timeline.series.contains(&element.id))
    }

    fn read_timeline(&self) -> Timeline {
        let mut timeline = Timeline { timed: Vec::new(), series: HashSet::new(), series_of_id: HashMap::new() };
        for format in [SeriesFormat::Cim, SeriesFormat::Nedu] {
            for period in periods_in(self.tree.root(), format).unwrap_or_default() {
                // A period that cannot be read may be of any time.
                let interval = period.bounds(&self.hints.series_calendar).unwrap_or(Interval::ALWAYS);
                timeline.timed.push((period.element.range(), interval));
                timeline.series.insert(period.series.id);
            }
        }
        if let (true, Some((xpaths, expression))) = (timeline.timed.is_empty(), self.hints.effective_at) {
            for (position, text) in xpaths.located_values(self.tree, expression).unwrap_or_default() {
                let Ok(at) = instant_in(text.trim(), &self.hints.effective_calendar) else { continue };
                let node = position.map_or(self.tree.root().id, |position| position.node_id());
                let start = self.tree.dom.node_range(node).unwrap_or_default().start;
                timeline.timed.push((start..start + 1, Interval::instant(at)));
            }
        }
        for mention in &self.all {
            if let Some(series) = self.series_around(mention, &timeline) {
                timeline.series_of_id.entry(mention.id.clone()).or_insert(series.id);
            }
        }
        timeline.timed.sort_by_key(|(range, _)| range.start);
        timeline
    }
}

impl Timeline {
    fn within(&self, range: Range<usize>) -> &[Timed] {
        let first = self.timed.partition_point(|(own, _)| own.start < range.start);
        &self.timed[first..self.timed.partition_point(|(own, _)| own.start < range.end)]
    }
}

fn joined(timed: &[Timed]) -> Rc<[Interval]> {
    Interval::united(timed.iter().map(|(_, interval)| *interval).collect()).into()
}
