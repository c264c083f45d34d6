//! What a publication does to who has which point.

use anyhow::{Result, bail};
use gridpost_config::Config;
use gridpost_domain::counted;
use gridpost_operator::Publication;

use super::difference::{Change, ChangeKind};
use crate::arguments::PublishArguments;
use crate::exit::Misuse;

/// A namespace may lose this many datasources at once, or a tenth of them if that is more.
const USUAL_REMOVALS: usize = 50;

/// Says what becomes of the datasources of each namespace whose file is gone.
pub(super) fn left_without_file(publication: &Publication<'_>, new: &Config) -> Vec<Change> {
    let mut changes = Vec::new();
    for (id, planned) in &publication.datasources {
        let has_file = |config: &Config| config.namespaces.get(id).map(|namespace| namespace.has_datasource_file);
        if has_file(&publication.current.config) == Some(true) && has_file(new) == Some(false) && planned.held > 0 {
            let what = format!(
                "{id} keeps its {} with no file, and `gridpost datasources` changes them; \
                 to remove them, set `has_datasources = false`",
                counted(planned.held, "datasource")
            );
            changes.push(Change::new(ChangeKind::Changed, what));
        }
    }
    changes
}

pub(super) async fn refuse_harm(
    publication: &Publication<'_>,
    arguments: &PublishArguments,
    is_rollback: bool,
) -> Result<()> {
    for (namespace, changes) in publication.datasources.iter().filter(|(_, changes)| !changes.removed.is_empty()) {
        let count = changes.removed.len();
        let held = changes.held;
        if is_rollback && !arguments.rewrite_owners {
            bail!(Misuse(format!(
                "that version lacks {namespace}, which would lose its {}; nothing was changed. \
                 Export that version, add {namespace} and apply it, or pass --rewrite-owners",
                counted(count, "datasource")
            )));
        }
        match arguments.max_removals {
            Some(limit) if count > limit => bail!(Misuse(format!(
                "this takes {} from {namespace}, and --max-removals is {limit}; nothing was changed",
                counted(count, "datasource")
            ))),
            None if count > USUAL_REMOVALS.max(held / 10) => bail!(Misuse(format!(
                "this takes {count} of its {held} datasources from {namespace}, as an export that was cut short would; \
                 nothing was changed. If it is meant, pass --max-removals {count}"
            ))),
            _ => {}
        }
    }
    match publication.review_owners(arguments.rewrite_owners).await?.into_text() {
        Some(objections) => bail!(Misuse(objections)),
        None => Ok(()),
    }
}
