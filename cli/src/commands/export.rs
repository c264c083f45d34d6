//! `gridpost export`.

use std::path::Path;

use anyhow::{Context, Result};
use gridpost_domain::{Interval, NamespaceId, counted};
use gridpost_operator::{CurrentReading, Export, ReadingsQuery};
use gridpost_runtime::datasources::Datasources;
use gridpost_runtime::settings::Settings;

use crate::commands::readings::warn_of_earlier_messages;
use crate::exit::Exit;
use crate::lines::{DatasourceLine, ExportedLine};
use crate::output::Output;
use crate::progress::Progress;
use crate::stack::Stack;
use crate::summed_folder::SummedFolder;

const READINGS: &str = "readings.jsonl";
const SHOWN_MISSING: usize = 10;

pub async fn run(out: &Output, stack: &Stack, namespace: &NamespaceId, dir: &Path) -> Result<Exit> {
    let folder = SummedFolder::new(dir)?;
    stack.expect_namespace(namespace).await?;
    warn_of_earlier_messages(stack).await?;
    let settings = &*stack.settings().await?;
    let cannot_write = || format!("cannot write to {}", dir.display());

    let progress = Progress::unbounded("Files");
    let write = |path: &str, bytes: &[u8]| folder.append(path, bytes).inspect(|()| progress.advance(1));
    let mut exported = Export { services: &stack.services, settings, namespace, write: &write }.run().await?;
    drop(progress);
    exported.missing.extend(write_readings(stack, settings, namespace, &folder).await?);
    let datasources = Datasources { store: stack.store(), namespace }.list(settings.version).await?;
    let lines = datasources.iter().flat_map(|(id, tenure)| {
        tenure.intervals().iter().map(move |valid| DatasourceLine::dated(id, namespace, *valid))
    });
    folder.append_lines("datasources.jsonl", &Vec::from_iter(lines)).with_context(cannot_write)?;
    let files = folder.seal().with_context(cannot_write)?.len();

    out.json(&ExportedLine { folder: dir, files, exported: &exported });
    out.say(format!("Wrote {} of {namespace} to {}, with SHA256SUMS.", counted(files, "file"), dir.display()));
    if !exported.cut.is_empty() {
        out.say(format!(
            "Readings that have become another's are left out of {}.",
            counted(exported.cut.len(), "message")
        ));
    }
    if !exported.missing.is_empty() {
        let some = Vec::from_iter(exported.missing.iter().take(SHOWN_MISSING).map(String::as_str)).join(", ");
        out.say(format!("Incomplete: the bucket lacks {}, such as {some}.", counted(exported.missing.len(), "object")));
    }
    Ok(Exit::good_if(exported.missing.is_empty()))
}

/// Returns the keys of the payloads that are missing.
async fn write_readings(
    stack: &Stack,
    settings: &Settings,
    namespace: &NamespaceId,
    folder: &SummedFolder<'_>,
) -> Result<Vec<String>> {
    let query = ReadingsQuery { namespace, span: Interval::ALWAYS, datasource: None, message_type: None };
    let mut written = folder.append(READINGS, b"");
    let write = |readings: Vec<CurrentReading>| {
        if written.is_ok() {
            written = folder.append_lines(READINGS, &readings);
        }
    };
    let missing = query.run(&stack.services, settings, write).await?;
    written.with_context(|| format!("cannot write {READINGS}"))?;
    Ok(Vec::from_iter(missing))
}
