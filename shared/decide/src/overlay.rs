//! Which of several entries has the last word on each of some readings.

use std::collections::BTreeMap;

use gridpost_domain::{MessageId, Tenure};
use gridpost_ledger::Run;

/// Readings that entries are laid over, the highest rank first.
pub struct Overlay {
    /// Each run, with the time in which no entry has replaced it yet.
    open: Vec<(Run, Tenure)>,
    /// What each document has shown of each set of labels, so that its further entries add only what is new.
    shown: BTreeMap<(MessageId, String), Tenure>,
}

impl Overlay {
    pub fn on(runs: impl IntoIterator<Item = Run>) -> Self {
        Self { open: runs.into_iter().map(|run| (run.clone(), run.time())).collect(), shown: BTreeMap::new() }
    }

    /// Returns the time in which these runs of the document may have the last word.
    pub fn add(&mut self, document: MessageId, runs: &[Run]) -> Tenure {
        let mut share = Tenure::NEVER;
        for newer in runs {
            let shown = self.shown.entry((document, newer.labels.clone())).or_insert(Tenure::NEVER);
            let fresh = if newer.is_rough { newer.time().without(shown) } else { newer.time() };
            for (run, rest) in self.open.iter_mut().filter(|(run, _)| newer.meets(run)) {
                share = share.with(&rest.within(&fresh));
                if newer.replaces(run) {
                    *rest = rest.without(&fresh);
                }
            }
            if newer.is_rough {
                *shown = shown.with(&fresh);
            }
        }
        share
    }

    pub fn is_covered(&self) -> bool {
        self.open.iter().all(|(_, rest)| rest.is_never())
    }
}
