//! `make bench`. The functions run as real processes behind a runtime API of our own, and only their own CPU counts.

mod bill;
mod comparison;
mod cost;
mod documents;
mod files;
mod function;
mod limits;
mod meter;
mod questions;
mod rig;
mod splitting;
mod terms;
mod till;

use std::path::Path;

use serde::Serialize;

#[derive(Debug, Clone, Copy, Serialize)]
pub struct Spread {
    pub median: f64,
    pub lowest: f64,
    pub highest: f64,
}

impl Spread {
    fn of(values: impl IntoIterator<Item = f64>) -> Self {
        let mut values = Vec::from_iter(values);
        values.sort_by(f64::total_cmp);
        Self { median: values[values.len() / 2], lowest: values[0], highest: values[values.len() - 1] }
    }
}

impl std::fmt::Display for Spread {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { median, lowest, highest } = self;
        let digits = if *median < 100.0 { 2 } else { 0 };
        let range = if lowest < highest { format!(" ({lowest:.digits$}-{highest:.digits$})") } else { String::new() };
        formatter.pad(&format!("{median:.digits$}{range}"))
    }
}

#[derive(Debug, Serialize)]
pub struct Figure {
    pub name: String,
    pub gridpost: Spread,
    pub baseline: Option<Spread>,
    /// In words, and whether the median meets it.
    pub goal: Option<(String, bool)>,
}

impl Figure {
    fn new(name: impl Into<String>, values: impl IntoIterator<Item = f64>) -> Self {
        Self { name: name.into(), gridpost: Spread::of(values), baseline: None, goal: None }
    }

    fn at_most(self, limit: f64) -> Self {
        Self { goal: Some((format!("at most {limit}"), self.gridpost.median <= limit)), ..self }
    }

    fn at_least(self, limit: f64) -> Self {
        Self { goal: Some((format!("at least {limit}"), self.gridpost.median >= limit)), ..self }
    }

    fn beside(self, baseline: impl IntoIterator<Item = f64>, percent: u8) -> Self {
        let baseline = Spread::of(baseline);
        let share = 100.0 * self.gridpost.median / baseline.median;
        let goal = (format!("{share:.0}% of it, and at most {percent}%"), share.round() <= f64::from(percent));
        Self { baseline: Some(baseline), goal: Some(goal), ..self }
    }
}

type Part = fn(&Path) -> Vec<Figure>;

/// Each takes the functions' release binary. All but the last start an emulator of their own.
pub const PARTS: [(&str, Part); 12] = [
    ("comparison", comparison::run),
    ("cost", cost::run),
    ("bill", bill::run),
    ("memory", limits::memory),
    ("fetching", limits::fetching),
    ("mailboxes", limits::mailboxes),
    ("scale", limits::scale),
    ("splitting", splitting::run),
    ("files", files::run),
    ("collecting", terms::collecting),
    ("rate", terms::rate),
    ("questions", questions::run),
];
