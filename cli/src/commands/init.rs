use std::path::Path;

use anyhow::{Context, Result, bail};
use serde_json::json;

use crate::output::Output;
use crate::{Misuse, Verdict};

macro_rules! starter_files {
    ($($path:literal),+) => { [$(($path, include_str!(concat!("../../starter/", $path)))),+] };
}

pub fn run(out: &Output, dir: &Path) -> Result<Verdict> {
    let own = starter_files![
        "README.md",
        "service.toml",
        "connections/mmc.json",
        "schedules/schedule_config.json",
        "config_sets/measurements.json",
        "routes/my_org.json",
        "receivers/billing.json",
        "datasources/my_org.csv"
    ];
    let borrowed = [
        (".gitignore", "# Private keys stay out of git.\ncerts/*.key\ncerts/*.p12\ncerts/*.pfx\n"),
        (
            "schemas/MeasurementSeriesNotification.xsd",
            include_str!("../../../examples/config/schemas/MeasurementSeriesNotification.xsd"),
        ),
        ("schemas/Header.xsd", include_str!("../../../examples/config/schemas/Header.xsd")),
        ("sample.xml", include_str!("../../../examples/messages/1-stays.xml")),
    ];
    let schemas =
        gridpost_config::json_schemas().map(|(name, it)| (format!("json-schemas/{name}.json"), format!("{it:#}\n")));
    let schemas = schemas.iter().map(|(path, text)| (path.as_str(), text.as_str()));
    // A repository's own two files are left as they are.
    let is_the_repositorys = |path: &str| matches!(path, "README.md" | ".gitignore") && dir.join(path).exists();
    let files: Vec<_> =
        own.into_iter().chain(borrowed).chain(schemas).filter(|(path, _)| !is_the_repositorys(path)).collect();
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
    Ok(Verdict::Good)
}
