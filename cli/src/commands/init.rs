use std::path::Path;

use anyhow::{Context, Result, bail};
use serde_json::json;

use crate::arguments::StarterHub;
use crate::output::Output;
use crate::{Misuse, Verdict};

macro_rules! starter_files {
    ($folder:literal: $($path:literal),+) => {
        [$(($path, include_str!(concat!("../../starters/", $folder, "/", $path)))),+]
    };
}

const DATAHUB_SCHEMAS: &str = "Its schemas are stand-ins. Energinet publishes the real ones at \
    https://github.com/Energinet-DataHub/opengeh-edi; README.md says which to copy.";

fn files_for(hub: StarterHub) -> Vec<(&'static str, &'static str)> {
    match hub {
        StarterHub::Mmc => {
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
        StarterHub::Datahub => starter_files!["datahub": "README.md", "service.toml", "connections/datahub.json",
            "schedules/schedule_config.json", "config_sets/ediel.json", "routes/my_org.json", "receivers/billing.json",
            "receivers/datahub.json", "datasources/my_org.csv", "sample.xml",
            "schemas/urn-ediel-org-measure-notifyvalidatedmeasuredata-0-1.xsd",
            "schemas/urn-ediel-org-measure-requestaggregatedmeasuredata-0-1.xsd",
            "schemas/urn-ediel-org-general-acknowledgement-0-1.xsd"]
        .to_vec(),
    }
}

pub fn run(out: &Output, dir: &Path, hub: StarterHub) -> Result<Verdict> {
    let ignored = [(".gitignore", "# Private keys stay out of git.\ncerts/*.key\ncerts/*.p12\ncerts/*.pfx\n")];
    let schemas =
        gridpost_config::json_schemas().map(|(name, it)| (format!("json-schemas/{name}.json"), format!("{it:#}\n")));
    let schemas = schemas.iter().map(|(path, text)| (path.as_str(), text.as_str()));
    // A repository's own two files are left as they are.
    let is_the_repositorys = |path: &str| matches!(path, "README.md" | ".gitignore") && dir.join(path).exists();
    let files: Vec<_> = files_for(hub)
        .into_iter()
        .chain(ignored)
        .chain(schemas)
        .filter(|(path, _)| !is_the_repositorys(path))
        .collect();
    if let Some((path, _)) = files.iter().find(|(path, _)| dir.join(path).exists()) {
        bail!(Misuse(format!("{} already has {path}, and nothing was written; name a new folder", dir.display())));
    }
    for (path, content) in files {
        let target = dir.join(path);
        let written =
            std::fs::create_dir_all(target.parent().unwrap_or(dir)).and_then(|()| std::fs::write(&target, content));
        written.with_context(|| format!("cannot write {}", target.display()))?;
        out.json(&json!({ "file": path }));
    }
    let dir = dir.display();
    out.say(format!("Wrote a starter configuration to {dir}. Try it:"));
    out.say_lines(format!(
        "  gridpost check {dir}\n  gridpost route --config {dir} --namespace my_org {dir}/sample.xml"
    ));
    if let StarterHub::Datahub = hub {
        out.say(DATAHUB_SCHEMAS);
    }
    Ok(Verdict::Good)
}
