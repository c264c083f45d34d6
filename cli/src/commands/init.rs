use std::path::Path;

use anyhow::{Context, Result, bail};
use gridpost_config::{Options, Purpose, TestCase, compile};
use gridpost_runtime::ports::{Clock, SystemClock};

use crate::arguments::StarterHub;
use crate::exit::{Exit, Misuse};
use crate::lines::FileLine;
use crate::offline::OfflineFolder;
use crate::output::Output;

macro_rules! starter_files {
    ($folder:literal: $($path:literal),+) => {
        [$(($path, include_str!(concat!("../../starters/", $folder, "/", $path)))),+]
    };
}

const DATAHUB_SCHEMAS: &str = "Its schemas are stand-ins. Energinet publishes the real ones at \
    https://github.com/Energinet-DataHub/opengeh-edi; README.md says which to copy.";

const CASE_INPUT: &str = "tests/sample/input.xml";
const CASE: &str = "tests/sample/case.toml";

#[derive(Clone, Copy)]
pub enum Starter {
    For(StarterHub),
    Provider,
}

impl Starter {
    /// Who polls its sample: as `case.toml` says it, and as the flags of `route` do.
    fn polling(self) -> (&'static str, &'static str) {
        match self {
            Self::For(_) => (
                "# Who polled input.xml. Add `schedule` for that entry's owners and fallback.\nnamespace = \"my_org\"\n",
                "--namespace my_org",
            ),
            Self::Provider => (
                "# Who polled input.xml.\nnamespace = \"intake\"\nschedule = \"bundles\"\n",
                "--namespace intake --schedule bundles",
            ),
        }
    }
}

fn files_for(starter: Starter) -> Vec<(&'static str, &'static str)> {
    match starter {
        Starter::Provider => {
            let own = starter_files!["provider": "README.md", "service.toml", "connections/hub.json",
                "schedules/schedule_config.json", "config_sets/metered.json", "routes/intake.json", "routes/sup_a.json",
                "routes/sup_b.json", "receivers/billing_a.json", "receivers/billing_b.json", "datasources/sup_a.csv",
                "datasources/sup_b.csv"];
            let borrowed = [
                ("schemas/MeteredData.xsd", include_str!("../../../examples/suppliers/config/schemas/MeteredData.xsd")),
                ("sample.xml", include_str!("../../../examples/suppliers/bundle.xml")),
            ];
            [&own[..], &borrowed].concat()
        }
        Starter::For(StarterHub::Mmc) => {
            let own = starter_files!["mmc": "README.md", "service.toml", "connections/mmc.json",
                "schedules/schedule_config.json", "config_sets/measurements.json", "routes/my_org.json",
                "receivers/billing.json", "datasources/my_org.csv"];
            let borrowed = [
                (
                    "schemas/MeasurementSeriesNotification.xsd",
                    include_str!("../../../examples/config/schemas/MeasurementSeriesNotification.xsd"),
                ),
                ("schemas/Header.xsd", include_str!("../../../examples/config/schemas/Header.xsd")),
                ("sample.xml", include_str!("../../../examples/messages/1-stays.xml")),
            ];
            [&own[..], &borrowed].concat()
        }
        Starter::For(StarterHub::Datahub) => starter_files!["datahub": "README.md", "service.toml",
            "connections/datahub.json", "schedules/schedule_config.json", "config_sets/ediel.json", "routes/my_org.json",
            "receivers/billing.json", "receivers/datahub.json", "datasources/my_org.csv", "sample.xml",
            "schemas/urn-ediel-org-measure-notifyvalidatedmeasuredata-0-1.xsd",
            "schemas/urn-ediel-org-measure-requestaggregatedmeasuredata-0-1.xsd",
            "schemas/urn-ediel-org-measure-notifyaggregatedmeasuredata-0-1.xsd",
            "schemas/urn-ediel-org-measure-rejectrequestaggregatedmeasuredata-0-1.xsd",
            "schemas/urn-ediel-org-general-acknowledgement-0-1.xsd"]
        .to_vec(),
    }
}

pub async fn run(out: &Output, dir: &Path, starter: Starter) -> Result<Exit> {
    let ignored = [(".gitignore", "# Private keys stay out of git.\ncerts/*.key\ncerts/*.p12\ncerts/*.pfx\n")];
    let schemas =
        gridpost_config::json_schemas().map(|(name, it)| (format!("json-schemas/{name}.json"), format!("{it:#}\n")));
    let schemas = schemas.iter().map(|(path, text)| (path.as_str(), text.as_str()));
    // A repository's own two files are left as they are.
    let is_the_repositorys = |path: &str| matches!(path, "README.md" | ".gitignore") && dir.join(path).exists();
    let (case, polling_flags) = starter.polling();
    let own = files_for(starter);
    let sample = own.iter().filter(|(path, _)| *path == "sample.xml").map(|(_, text)| (CASE_INPUT, *text));
    let files: Vec<_> = (own.iter().copied().chain(sample).chain([(CASE, case)]))
        .chain(ignored)
        .chain(schemas)
        .filter(|(path, _)| !is_the_repositorys(path))
        .collect();
    if let Some((path, _)) = files.iter().find(|(path, _)| dir.join(path).exists()) {
        bail!(Misuse(format!("{} already has {path}, and nothing was written; name a new folder", dir.display())));
    }
    for (path, content) in files {
        write_file(out, dir, path, content.as_bytes())?;
    }
    // What else the folder held may keep it from compiling, which is for `check` to say.
    let options = Options { purpose: Purpose::Route, now: SystemClock.now(), environment: &|_| None };
    if let Ok(folder) = compile(None, dir, &options).map(OfflineFolder::from) {
        let cases = TestCase::read_all(dir, &folder.compiled.config).unwrap_or_default();
        for case in cases.iter().filter(|case| case.name == "sample") {
            for (name, text) in super::test::files_of(&folder, case).await? {
                write_file(out, dir, &format!("tests/sample/{name}"), text.as_bytes())?;
            }
        }
    }
    let dir = dir.display();
    out.say(format!("Wrote a starter configuration to {dir}. Try it:"));
    out.say_lines(format!(
        "  gridpost check {dir}\n  gridpost route --config {dir} {polling_flags} {dir}/sample.xml\n  gridpost test {dir}"
    ));
    if let Starter::For(StarterHub::Datahub) = starter {
        out.say(DATAHUB_SCHEMAS);
    }
    Ok(Exit::Good)
}

pub fn write_file(out: &Output, dir: &Path, path: &str, content: &[u8]) -> Result<()> {
    let target = dir.join(path);
    let written =
        std::fs::create_dir_all(target.parent().unwrap_or(dir)).and_then(|()| std::fs::write(&target, content));
    written.with_context(|| format!("cannot write {}", target.display()))?;
    out.json(&FileLine { file: path });
    Ok(())
}
