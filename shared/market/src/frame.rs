//! What surrounds a document's series, as stretches of its text.
//!
//! Series may come in groups: several elements of one name that each hold some. What else a group holds is about its
//! own series, and goes only where one of those goes. Comments go nowhere, because they may be about any series.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::ops::Range;

use gridpost_xml::Element;
use uppsala::dom::NodeKindTag;

/// The document itself, which every series lies in.
const OUTERMOST: usize = 0;

#[derive(Default)]
struct Group {
    outer: usize,
    text: Vec<Range<usize>>,
}

pub(crate) struct Frame<'t> {
    groups: Vec<Group>,
    group_of_series: Vec<usize>,
    /// All that lie outside the series, in document order, also those that are left out.
    pub elements: Vec<Element<'t>>,
}

impl<'t> Frame<'t> {
    /// `left_out` holds indexes of [`Frame::elements`].
    pub fn around(root: Element<'t>, series: &[Element<'t>], left_out: &BTreeSet<usize>) -> Self {
        let frame = Self { groups: vec![Group::default()], group_of_series: Vec::new(), elements: Vec::new() };
        let mut walk = FrameWalk { series, left_out, frame, copied: 0 };
        walk.visit(root, OUTERMOST);
        walk.copy_until(root.tree.size(), OUTERMOST);
        walk.frame
    }

    /// What every excerpt repeats.
    pub fn repeated_bytes(&self) -> usize {
        self.groups[OUTERMOST].text.iter().map(Range::len).sum()
    }

    /// What goes with these series, in order.
    pub fn text_for(&self, series: impl Iterator<Item = usize>) -> Vec<Range<usize>> {
        let mut groups = BTreeSet::from([OUTERMOST]);
        for index in series {
            let mut group = self.group_of_series[index];
            while groups.insert(group) {
                group = self.groups[group].outer;
            }
        }
        let mut text = Vec::from_iter(groups.into_iter().flat_map(|group| self.groups[group].text.iter().cloned()));
        text.sort_by_key(|range| range.start);
        text
    }
}

/// Whether the element is one of these series, or holds one. They are in document order.
pub(crate) fn covers_series(element: Element<'_>, series: &[Element<'_>]) -> bool {
    let Range { start, end } = element.range();
    series.get(series.partition_point(|it| it.range().start < start)).is_some_and(|next| next.range().start < end)
}

struct FrameWalk<'a, 't> {
    series: &'a [Element<'t>],
    left_out: &'a BTreeSet<usize>,
    frame: Frame<'t>,
    copied: usize,
}

impl<'t> FrameWalk<'_, 't> {
    /// The parser has limited the depth.
    fn visit(&mut self, element: Element<'t>, group: usize) {
        let dom = &element.tree.dom;
        let names_of_groups = self.names_of_groups_in(element);
        for node in dom.children_iter(element.id) {
            let child = Element { tree: element.tree, id: node };
            let next_series = self.series.get(self.frame.group_of_series.len());
            match dom.node_kind_tag_of(node) {
                Some(NodeKindTag::Comment | NodeKindTag::ProcessingInstruction) => self.skip(child, group),
                Some(NodeKindTag::Element) if next_series.is_some_and(|series| series.id == node) => {
                    self.frame.group_of_series.push(group);
                    self.skip(child, group);
                }
                Some(NodeKindTag::Element) => {
                    if self.left_out.contains(&self.frame.elements.len()) {
                        self.skip(child, group);
                    }
                    self.frame.elements.push(child);
                    if names_of_groups.contains(child.name()) {
                        self.visit_group(child, group);
                    } else {
                        self.visit(child, group);
                    }
                }
                _ => {}
            }
        }
    }

    fn visit_group(&mut self, element: Element<'t>, outer: usize) {
        self.copy_until(element.range_with_indentation().start, outer);
        let group = self.frame.groups.len();
        self.frame.groups.push(Group { outer, text: Vec::new() });
        self.visit(element, group);
        self.copy_until(element.range().end, group);
    }

    fn names_of_groups_in(&self, parent: Element<'t>) -> HashSet<&'t str> {
        let mut counts = HashMap::<&str, usize>::new();
        let mut with_series = HashSet::new();
        for child in parent.children() {
            *counts.entry(child.name()).or_default() += 1;
            if covers_series(child, self.series) {
                with_series.insert(child.name());
            }
        }
        with_series.retain(|name| counts[name] > 1);
        with_series
    }

    fn skip(&mut self, node: Element<'t>, group: usize) {
        let skipped = node.range_with_indentation();
        self.copy_until(skipped.start, group);
        self.copied = self.copied.max(skipped.end);
    }

    fn copy_until(&mut self, end: usize, group: usize) {
        if self.copied < end {
            self.frame.groups[group].text.push(self.copied..end);
            self.copied = end;
        }
    }
}
