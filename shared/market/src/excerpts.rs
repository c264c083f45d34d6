//! Writes a document again with only some of its series, by copying its text.

use std::collections::{BTreeSet, HashSet};
use std::fmt;
use std::ops::Range;

use gridpost_domain::{Interval, Problem};
use gridpost_xml::{Element, Tree, XPaths};
use serde::{Deserialize, Serialize};

use crate::SeriesOptions;
use crate::frame::{Frame, covers_series};
use crate::mentions::{Mention, Mentions};
use crate::series::{TextEdit, check_periods, check_values_outside, cut, periods_in};
use crate::subjects::{SubjectPaths, Subjects, series_of};

pub struct Excerpts<'t> {
    pub(crate) tree: &'t Tree<'t>,
    text: &'t str,
    series: Vec<Element<'t>>,
    frame: Frame<'t>,
    options: Option<SeriesOptions<'t>>,
}

impl<'t> Excerpts<'t> {
    pub fn of(
        tree: &'t Tree<'t>,
        xpaths: &XPaths,
        each: &str,
        options: Option<SeriesOptions<'t>>,
    ) -> Result<Self, Problem> {
        Ok(Self { options, ..Self::of_elements(tree, series_of(tree, xpaths, each)?) })
    }

    /// For a time series, split or not. It gives what each series is about too. `None` if it has no series below its root.
    pub fn of_time_series(
        tree: &'t Tree<'t>,
        paths: &SubjectPaths<'_>,
        options: SeriesOptions<'t>,
    ) -> Result<Option<(Self, Subjects<'t>)>, Problem> {
        let mut series = Vec::from_iter(periods_in(tree.root(), options.format)?.iter().map(|period| period.series));
        series.dedup_by_key(|element| element.id);
        let subjects = match Subjects::among(tree, paths, &series) {
            Ok(subjects) if paths.each.is_none() => subjects,
            // The points are named around the series, or the type says where the series are.
            _ => Subjects::read(tree, paths)?,
        };
        Ok(Self::of_subjects(tree, &subjects).map(|excerpts| (Self { options: Some(options), ..excerpts }, subjects)))
    }

    /// With each subject as a series that cannot be cut. `None` if the root is the only one.
    pub fn of_subjects(tree: &'t Tree<'t>, subjects: &Subjects<'t>) -> Option<Self> {
        let elements = subjects.elements();
        elements.iter().all(|element| element.parent().is_some()).then(|| Self::of_elements(tree, elements))
    }

    /// They lie below the root, in document order, and none inside another.
    pub(crate) fn of_elements(tree: &'t Tree<'t>, series: Vec<Element<'t>>) -> Self {
        let frame = Frame::around(tree.root(), &series, &BTreeSet::new());
        Self { tree, text: tree.dom.input_text(), series, frame, options: None }
    }

    /// From now on, no excerpt has these. It replaces any earlier list.
    pub fn leave_out(&mut self, left_out: &[LeftOut]) {
        self.frame = Frame::around(self.tree.root(), &self.series, &left_out.iter().map(|it| it.number).collect());
    }

    /// For elements outside the series.
    pub(crate) fn numbered(&self, elements: &[Element<'t>]) -> Vec<LeftOut> {
        let wanted = HashSet::<_>::from_iter(elements.iter().map(|element| element.id));
        let left_out = self.frame.elements.iter().enumerate().filter(|(_, element)| wanted.contains(&element.id));
        left_out.map(|(number, it)| LeftOut { element: it.name().to_owned(), line: it.line(), number }).collect()
    }

    pub fn frame_bytes(&self) -> usize {
        self.frame.repeated_bytes()
    }

    pub fn mentions_in<'m>(&self, series: usize, mentions: &'m Mentions<'t>) -> &'m [Mention] {
        self.series.get(series).map_or(&[], |series| mentions.within(series.range()))
    }

    pub(crate) fn covers_series(&self, element: Element<'_>) -> bool {
        covers_series(element, &self.series)
    }

    /// As [`crate::check_series`], but for the series that are exempt.
    pub fn check_series(&self, is_exempt: impl Fn(usize) -> bool) -> Result<(), Problem> {
        let Some(options) = &self.options else { return Ok(()) };
        let mut periods = periods_in(self.tree.root(), options.format)?;
        periods.retain(|period| !self.series_around(period.element).is_some_and(&is_exempt));
        check_periods(&periods, options)
    }

    /// A value outside the series that is not read would be in no part's readings either.
    pub fn check_values_outside(&self) -> Result<(), Problem> {
        let Some(options) = &self.options else { return Ok(()) };
        check_values_outside(self.tree, options, &|element| self.series_around(element).is_some())
    }

    pub fn count(&self) -> usize {
        self.series.len()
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
        let mut kept = Vec::new();
        for (series, window) in pieces {
            kept.extend(self.edits(series, window)?.map(|edits| (series, edits)));
        }
        let mut frame = self.frame.text_for(kept.iter().map(|(series, _)| *series)).into_iter().peekable();
        for (series, edits) in kept {
            let Range { start: mut copied, end } = self.series[series].range_with_indentation();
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

    fn edits(&self, series: usize, window: Interval) -> Result<Option<Vec<TextEdit>>, String> {
        let series = *self.series.get(series).ok_or("there is no such series")?;
        match &self.options {
            _ if window == Interval::ALWAYS => Ok(Some(Vec::new())),
            Some(options) => cut(series, window, options),
            None => Err("it is not a time series".to_owned()),
        }
    }
}

/// An element that no part has.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct LeftOut {
    pub element: String,
    pub line: usize,
    /// Counts the elements outside the series, in document order.
    pub(crate) number: usize,
}

impl fmt::Display for LeftOut {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "`{}` on line {}", self.element, self.line)
    }
}
