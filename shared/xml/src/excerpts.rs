//! Writes a document again with only some of its series, by copying its text.

use std::ops::Range;

use gridpost_domain::{Interval, Problem};
use uppsala::dom::NodeKindTag;

use crate::series::{Edit, check_series_except, cut};
use crate::subjects::series_of;
use crate::tree::Element;
use crate::{SeriesOptions, Tree, XPaths};

pub struct Excerpts<'t> {
    tree: &'t Tree<'t>,
    text: &'t str,
    series: Vec<Element<'t>>,
    /// What every excerpt has, in order. Comments are left out, because they may be about any series.
    frame: Vec<Range<usize>>,
    options: Option<SeriesOptions<'t>>,
}

impl<'t> Excerpts<'t> {
    pub fn of(
        tree: &'t Tree<'t>,
        (xpaths, each): (&XPaths, &str),
        options: Option<SeriesOptions<'t>>,
    ) -> Result<Self, Problem> {
        let (dom, series) = (&tree.dom, series_of(tree, xpaths, each)?);
        let mut excerpts = Self { tree, text: dom.input_text(), series, frame: Vec::new(), options };
        let (mut copied, mut next_series, mut unvisited) = (0, 0, vec![tree.root().id]);
        while let Some(node) = unvisited.pop() {
            let is_series = excerpts.series.get(next_series).is_some_and(|it| it.id == node);
            let is_remark =
                matches!(dom.node_kind_tag_of(node), Some(NodeKindTag::Comment | NodeKindTag::ProcessingInstruction));
            if is_series || is_remark {
                let left_out = excerpts.with_indentation(dom.node_range(node).unwrap_or_default());
                excerpts.frame.extend(Some(copied..left_out.start).filter(|range| !range.is_empty()));
                (copied, next_series) = (left_out.end, next_series + usize::from(is_series));
            } else {
                unvisited.extend(dom.children_iter(node).rev());
            }
        }
        excerpts.frame.push(copied..excerpts.text.len());
        Ok(excerpts)
    }

    pub fn frame_bytes(&self) -> usize {
        self.frame.iter().map(Range::len).sum()
    }

    /// As [`crate::check_series`], but for the series that are exempt.
    pub fn check_series(&self, is_exempt: impl Fn(usize) -> bool) -> Result<(), Problem> {
        let Some(options) = &self.options else { return Ok(()) };
        check_series_except(self.tree, options, |period| self.series_around(period).is_some_and(&is_exempt))
    }

    pub(crate) fn series_around(&self, element: Element<'_>) -> Option<usize> {
        let start = element.range().start;
        let index = self.series.partition_point(|series| series.range().end <= start);
        self.series.get(index).is_some_and(|series| series.range().contains(&start)).then_some(index)
    }

    /// Whether the series has readings within the window. An error says why it cannot be cut to that.
    pub fn has_piece(&self, series: usize, window: Interval) -> Result<bool, String> {
        Ok(self.edits(series, window)?.is_some())
    }

    /// A complete file. The pieces are series by their index, in order, each cut to its window.
    pub fn write(&self, pieces: impl IntoIterator<Item = (usize, Interval)>) -> Result<String, String> {
        let mut file = "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n".to_owned();
        let mut frame = self.frame.iter().cloned().peekable();
        for (series, window) in pieces {
            let Some(edits) = self.edits(series, window)? else { continue };
            let Range { start: mut copied, end } = self.with_indentation(self.series[series].range());
            while let Some(range) = frame.next_if(|range| range.end <= copied) {
                file.push_str(&self.text[range]);
            }
            for (range, new) in edits {
                file.extend([&self.text[copied..range.start], &new]);
                copied = range.end;
            }
            file.push_str(&self.text[copied..end]);
        }
        file.extend(frame.map(|range| &self.text[range]));
        Ok(file)
    }

    fn edits(&self, series: usize, window: Interval) -> Result<Option<Vec<Edit>>, String> {
        let series = *self.series.get(series).ok_or("there is no such series")?;
        match &self.options {
            _ if window == Interval::ALWAYS => Ok(Some(Vec::new())),
            Some(options) => cut(series, window, options),
            None => Err("it is not a time series".to_owned()),
        }
    }

    fn with_indentation(&self, range: Range<usize>) -> Range<usize> {
        self.text[..range.start].trim_ascii_end().len()..range.end
    }
}
