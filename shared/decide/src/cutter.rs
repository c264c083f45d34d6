//! Cuts an accepted document down to some of its points, each for a stretch of time.

use std::collections::{BTreeMap, BTreeSet};

use gridpost_domain::{DatasourceId, Interval};
use gridpost_market::{Excerpts, Mentions, Subject, Timing};
use gridpost_xml::Schema;

use crate::classify::{series_options, subject_paths};
use crate::entered::EnteredDocument;
use crate::last_check::mentions_in;
use crate::owners::Owners;
use crate::surroundings::Surroundings;

/// How a point's readings within a stretch of time can be taken from the rest.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fit {
    Exact,
    /// They come only with others, as where the stretch begins inside an interval.
    Loose,
    /// There are none.
    Empty,
}

pub struct Written {
    pub bytes: Vec<u8>,
    pub fit: Fit,
}

pub struct Cutter<'t> {
    entered: &'t EnteredDocument<'t>,
    mentions: Mentions<'t>,
    /// `None` for a document that can only go whole.
    series: Option<AllSeries<'t>>,
}

struct AllSeries<'t> {
    excerpts: Excerpts<'t>,
    subjects: Vec<Subject>,
    by_point: BTreeMap<DatasourceId, Vec<usize>>,
}

/// A series, and the time that it is cut to.
struct Cut {
    index: usize,
    window: Interval,
    fit: Fit,
}

impl<'t> Cutter<'t> {
    pub fn of(entered: &'t EnteredDocument<'t>) -> Self {
        let EnteredDocument { config, tree, found, xpaths, datasources, .. } = entered;
        Self {
            entered,
            mentions: mentions_in(config, tree, Some(*found), xpaths, datasources),
            series: AllSeries::of(entered),
        }
    }

    /// Whatever may be a point, also outside the series.
    pub fn mentioned(&self) -> Vec<DatasourceId> {
        Vec::from_iter(BTreeSet::from_iter(self.mentions.all().iter().map(|mention| mention.id.as_str().into())))
    }

    pub fn fit(&self, point: &DatasourceId, window: Interval) -> Fit {
        let Some(series) = &self.series else { return Fit::Loose };
        match series.cuts(point, window).as_slice() {
            [] => Fit::Empty,
            cuts if cuts.iter().all(|cut| cut.fit == Fit::Exact) => Fit::Exact,
            _ => Fit::Loose,
        }
    }

    pub fn whole(&self, fit: Fit) -> Written {
        Written { bytes: self.entered.document.to_file(), fit }
    }

    /// What cannot be cut goes whole. The last check then says whether it may. `owners` are those of [`Self::mentioned`].
    pub fn write(&mut self, wanted: &BTreeMap<DatasourceId, Interval>, schema: &Schema, owners: &Owners) -> Written {
        let Some(series) = &mut self.series else { return self.whole(Fit::Loose) };
        let mut cuts = Vec::from_iter(wanted.iter().flat_map(|(point, window)| series.cuts(point, *window)));
        cuts.sort_by_key(|cut| cut.index);
        cuts.dedup_by_key(|cut| cut.index);
        let fit = if cuts.iter().all(|cut| cut.fit == Fit::Exact) { Fit::Exact } else { Fit::Loose };
        if cuts.len() == series.subjects.len() && cuts.iter().all(|cut| cut.window == Interval::ALWAYS) {
            return self.whole(fit);
        }
        let points_of_series = series.subjects.iter().map(|subject| &subject.datasources[..]).collect();
        let surroundings = Surroundings { mentions: &self.mentions, owners, points_of_series, sample: 0 };
        let cleared = surroundings.clear(schema, &mut series.excerpts);
        match series.excerpts.write(cuts.iter().map(|cut| (cut.index, cut.window))) {
            Ok(text) if cleared.is_ok() => Written { bytes: text.into_bytes(), fit },
            _ => self.whole(Fit::Loose),
        }
    }
}

impl<'t> AllSeries<'t> {
    fn of(entered: &'t EnteredDocument<'t>) -> Option<Self> {
        let paths = subject_paths(entered.found, &entered.xpaths)?;
        let options = || series_options(entered.found).ok().flatten();
        let (excerpts, mut subjects) = Excerpts::of_time_series(entered.tree, &paths, options()?).ok()??;
        let calendar = &options()?.calendar;
        let timing = Timing { series: options(), effective_at: None, calendar, is_faulty: &|_| false };
        subjects.read_times(&entered.xpaths, &timing).ok()?;
        let mut by_point = BTreeMap::<DatasourceId, Vec<usize>>::new();
        for (index, subject) in subjects.all.iter().enumerate() {
            for point in &subject.datasources {
                by_point.entry(point.clone()).or_default().push(index);
            }
        }
        Some(Self { excerpts, subjects: subjects.all, by_point })
    }

    fn cuts(&self, point: &DatasourceId, window: Interval) -> Vec<Cut> {
        let mut cuts = Vec::new();
        for &index in self.by_point.get(point).into_iter().flatten() {
            let Subject { times, datasources, .. } = &self.subjects[index];
            if times.iter().all(|time| time.overlap(window).is_none()) {
                continue;
            }
            let window = if times.iter().all(|time| window.covers(*time)) { Interval::ALWAYS } else { window };
            let fit = if datasources.len() == 1 { Fit::Exact } else { Fit::Loose };
            match self.excerpts.has_piece(index, window) {
                Ok(true) => cuts.push(Cut { index, window, fit }),
                Ok(false) => {}
                Err(_) => cuts.push(Cut { index, window: Interval::ALWAYS, fit: Fit::Loose }),
            }
        }
        cuts
    }
}
