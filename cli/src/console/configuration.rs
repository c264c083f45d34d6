//! What is deployed, and who changed it.

use anyhow::Result;
use gridpost_domain::shorten;
use gridpost_operator::history::Revision;
use serde_json::{Value, json};

use super::Console;
use super::form::{FormFields, parsed};
use super::page::Response;
use crate::commands::config::{changes_between, pick};
use crate::exit::Misuse;
use crate::lines::RevisionLine;

const VERSIONS_A_PAGE: usize = 100;
const SHOWN_CHARACTERS: usize = 20_000;

impl Console {
    pub(super) async fn history(&self, query: &FormFields) -> Result<Response> {
        let all = Revision::all(self.stack.store()).await?;
        let skipped = parsed::<usize>(query, "skip")?.filter(|skipped| *skipped < all.len()).unwrap_or(0);
        let revisions: Vec<_> = all.iter().rev().skip(skipped).take(VERSIONS_A_PAGE).map(RevisionLine::of).collect();
        let values =
            json!({ "revisions": revisions, "count": all.len(), "skipped": skipped, "page_size": VERSIONS_A_PAGE });
        self.show("history.html", values)
    }

    pub(super) async fn revision(&self, version: &str) -> Result<Response> {
        let all = Revision::all(self.stack.store()).await?;
        let revision = pick(&all, Some(version.parse().map_err(|_| Misuse(format!("{version:?} is not a version")))?))?;
        let before = pick(&all, Some(revision.version - 1)).cloned().unwrap_or_default();
        let changes = changes_between(&self.stack, &before, revision).await?.into_iter().map(|change| {
            let shown = change.diff.as_ref().map(|diff| shorten(diff, SHOWN_CHARACTERS));
            let lines = Vec::from_iter(shown.iter().flat_map(|diff| diff.lines().skip(2)));
            json!({ "text": change.to_string(), "lines": lines, "is_cut": shown != change.diff })
        });
        let values = json!({ "revision": RevisionLine::of(revision), "current": all.len(), "changes": changes.collect::<Value>() });
        self.show("revision.html", values)
    }
}
