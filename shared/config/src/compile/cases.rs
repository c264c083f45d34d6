//! `tests/<case>/case.toml`: how the document beside it is taken to have come.

use std::path::{Path, PathBuf};

use gridpost_domain::NamespaceId;
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Deserialize;

use super::folder::Folder;
use crate::report::Report;
use crate::{Config, Finding, datasources};

/// After every reading and every switch, so that no case depends on the day on which it runs.
const RECEIVED_AT: Timestamp = Timestamp::constant(4_102_444_800, 0);

#[derive(Deserialize, JsonSchema)]
struct CaseFile {
    /// the namespace that polled or submitted it, in quotes
    namespace: Option<NamespaceId>,
    /// the id of a schedule entry, in quotes
    schedule: Option<String>,
    /// a date in quotes, such as "2026-03-29"
    received_at: Option<String>,
}

pub struct TestCase {
    pub name: String,
    pub folder: PathBuf,
    pub namespace: Option<NamespaceId>,
    pub schedule: Option<String>,
    pub received_at: Timestamp,
}

impl TestCase {
    pub const INPUT: &str = "input.xml";

    /// By name. Fails with all that is wrong with any of them.
    pub fn read_all(root: &Path, config: &Config) -> Result<Vec<Self>, Vec<Finding>> {
        let report = Report::default();
        let entries = std::fs::read_dir(root.join("tests")).into_iter().flatten().flatten();
        let mut names = Vec::from_iter(
            entries.filter(|it| it.path().is_dir()).map(|it| it.file_name().to_string_lossy().into_owned()),
        );
        names.retain(|name| !name.starts_with('.'));
        names.sort();
        let cases =
            names.into_iter().filter_map(|name| Self::read(&Folder::new(root, &report), config, name)).collect();
        let findings = report.into_findings();
        if findings.is_empty() { Ok(cases) } else { Err(findings) }
    }

    fn read(folder: &Folder<'_>, config: &Config, name: String) -> Option<Self> {
        let path = format!("tests/{name}");
        let missing = [Self::INPUT, "case.toml"].into_iter().find(|file| !folder.has(&format!("{path}/{file}")));
        if let Some(file) = missing {
            let remedy = "a case is an input.xml, and a case.toml with its `namespace`";
            return folder.place(&path).refuse(format!("there is no {file}"), remedy);
        }
        let (CaseFile { namespace, schedule, received_at }, file) = folder.toml(&format!("{path}/case.toml"))?;
        if namespace.is_none() && schedule.is_none() {
            file.demand("namespace", "the namespace that polled or submitted it");
        }
        let received_at = datasources::read_time(&received_at.unwrap_or_default(), &config.time_zone());
        let received_at = received_at.map_err(|reason| file.key("received_at").error(reason, "correct it")).ok()?;
        let folder = folder.root().join(path);
        let received_at = received_at.unwrap_or(RECEIVED_AT);
        Some(Self { name, folder, namespace, schedule, received_at })
    }
}
