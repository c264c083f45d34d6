use std::cell::RefCell;
use std::fmt;

use gridpost_domain::printable;
use serde::Serialize;

/// Of one kind in one file. More would bury the rest.
pub(crate) const MAX_FINDINGS: usize = 25;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Severity {
    Error,
    Warning,
}

/// One thing wrong with a configuration: where it is, and what to do about it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Finding {
    pub severity: Severity,
    pub file: String,
    pub place: String,
    pub problem: String,
    pub remedy: String,
}

impl fmt::Display for Finding {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let severity = if self.severity == Severity::Error { "error" } else { "warning" };
        let separator = if self.place.is_empty() { "" } else { ", " };
        let Self { file, place, problem, remedy, .. } = self;
        let what = printable(&format!("{file}{separator}{place}: {problem}"));
        write!(formatter, "{severity}: {what}\n  remedy: {}", printable(remedy))
    }
}

#[derive(Default)]
pub(crate) struct Report(RefCell<Vec<Finding>>);

impl Report {
    pub fn file(&self, file: &str) -> Location<'_> {
        Location { report: self, file: file.to_owned(), path: String::new() }
    }

    pub fn into_findings(self) -> Vec<Finding> {
        let mut findings = self.0.into_inner();
        findings.sort_by(|left, right| (left.severity, &left.file).cmp(&(right.severity, &right.file)));
        findings.dedup();
        findings
    }
}

/// A spot in a file, such as `routes[2].receiver`, that findings can be pinned to.
#[derive(Clone)]
pub(crate) struct Location<'r> {
    report: &'r Report,
    file: String,
    path: String,
}

impl Location<'_> {
    pub fn key(&self, key: &str) -> Self {
        let separator = if self.path.is_empty() { "" } else { "." };
        Self { path: format!("{}{separator}{key}", self.path), ..self.clone() }
    }

    pub fn index(&self, index: usize) -> Self {
        Self { path: format!("{}[{index}]", self.path), ..self.clone() }
    }

    pub fn error(&self, problem: impl fmt::Display, remedy: impl fmt::Display) {
        self.add(Severity::Error, problem, remedy);
    }

    pub fn warning(&self, problem: impl fmt::Display, remedy: impl fmt::Display) {
        self.add(Severity::Warning, problem, remedy);
    }

    /// Reports an error and gives up on the value.
    pub fn refuse<T>(&self, problem: impl fmt::Display, remedy: impl fmt::Display) -> Option<T> {
        self.error(problem, remedy);
        None
    }

    /// For a key that is absent. One that was left out for being wrong has its error already.
    pub fn demand(&self, key: &str, wanted: &str) {
        if !self.is_faulty(key) {
            self.key(key).error(format!("`{key}` is missing"), format!("set it to {wanted}"));
        }
    }

    pub fn is_faulty(&self, key: &str) -> bool {
        self.key(key).has_error()
    }

    pub fn has_error(&self) -> bool {
        let is_here = |it: &Finding| it.place == self.path && it.file == self.file && it.severity == Severity::Error;
        self.report.0.borrow().iter().any(is_here)
    }

    /// Anywhere in its file.
    pub fn file_has_error(&self) -> bool {
        self.report.0.borrow().iter().any(|it| it.file == self.file && it.severity == Severity::Error)
    }

    pub fn add(&self, severity: Severity, problem: impl fmt::Display, remedy: impl fmt::Display) {
        let file = self.file.clone();
        let place = self.path.clone();
        let finding = Finding { severity, file, place, problem: problem.to_string(), remedy: remedy.to_string() };
        self.report.0.borrow_mut().push(finding);
    }
}

/// Suggests the nearest known name, or else lists them.
pub fn suggest<'a>(wrong: &str, known: impl IntoIterator<Item = &'a str>, otherwise: &str) -> String {
    let known: Vec<&str> = known.into_iter().collect();
    match nearest(wrong, known.iter().copied()) {
        Some(nearest) => format!("did you mean `{nearest}`? If not, {otherwise}"),
        None if (1..=24).contains(&known.len()) => format!("{otherwise}, or use one of: {}", known.join(", ")),
        _ => otherwise.to_owned(),
    }
}

/// The known name that is at most two slips away.
pub fn nearest<'a>(wrong: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let distance = |name: &&str| strsim::damerau_levenshtein(&wrong.trim().to_lowercase(), &name.to_lowercase());
    known.into_iter().min_by_key(distance).filter(|name| distance(name) <= 2)
}
