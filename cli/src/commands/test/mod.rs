//! `gridpost test`.

mod outcome;

use std::collections::BTreeSet;

use anyhow::{Context, Result, bail};
use gridpost_config::{Purpose, TestCase};
use gridpost_domain::{counted, decode_text};
use serde_json::Value;

pub use self::outcome::files_of;
use self::outcome::{Files, OUTCOME, is_ours};
use super::check;
use crate::arguments::FolderArguments;
use crate::exit::{Exit, Misuse};
use crate::lines::{CaseLine, FileDifference};
use crate::offline::OfflineFolder;
use crate::output::{Output, diff};

pub async fn run(out: &Output, FolderArguments { dir, environment }: &FolderArguments, update: bool) -> Result<Exit> {
    let folder = OfflineFolder::from(check::load(out, dir, environment.name.as_deref(), Purpose::Route)?);
    let cases =
        TestCase::read_all(dir, &folder.compiled.config).map_err(|findings| check::refuse(out, dir, &findings))?;
    if cases.is_empty() {
        let remedy = "add tests/<case>/ with an input.xml and a case.toml, and run this with --update";
        bail!(Misuse(format!("{} has no test cases; {remedy}", dir.display())));
    }
    let mut differing = 0;
    for case in &cases {
        let expected = expected_of(case)?;
        let actual = files_of(&folder, case).await?;
        let differences = differences(&case.name, &expected, &actual);
        let result = match (differences.is_empty(), update) {
            (true, _) => "passed",
            (false, true) => "updated",
            (false, false) => "failed",
        };
        differing += usize::from(!differences.is_empty());
        let files = differences.iter().map(|(file, diff)| FileDifference { file, diff });
        out.json(&CaseLine { case: &case.name, result, differences: files.collect() });
        out.say(format!("{}: {result}", case.name));
        for (name, diff) in &differences {
            if !update {
                out.say_lines(diff.replace('\t', "    "));
                continue;
            }
            let path = case.folder.join(name);
            let written =
                actual.get(name).map_or_else(|| std::fs::remove_file(&path), |text| std::fs::write(&path, text));
            written.with_context(|| format!("cannot write {}", path.display()))?;
        }
    }
    out.say(match (update, differing) {
        (true, _) => format!("{differing} of {} updated.", counted(cases.len(), "case")),
        (false, 0) => format!("{} passed.", counted(cases.len(), "case")),
        (false, _) => {
            format!(
                "{differing} of {} failed. If the change is meant, run this with --update.",
                counted(cases.len(), "case")
            )
        }
    });
    Ok(Exit::good_if(update || differing == 0))
}

fn expected_of(case: &TestCase) -> Result<Files> {
    let mut files = Files::new();
    for entry in case.folder.read_dir()? {
        let (path, name) = entry.map(|entry| (entry.path(), entry.file_name().to_string_lossy().into_owned()))?;
        if is_ours(&name) {
            let bytes = std::fs::read(&path).with_context(|| format!("cannot read {}", path.display()))?;
            let text = decode_text(&bytes);
            // A formatter may have laid it out anew. In a body that would be a change.
            let outcome = if name == OUTCOME { serde_json::from_str::<Value>(&text).ok() } else { None };
            files.insert(name, outcome.map_or(text.into_owned(), |outcome| format!("{outcome:#}")));
        }
    }
    Ok(files)
}

/// Each file that differs, with its diff. Line endings do not count, since git and editors change those.
fn differences(case: &str, expected: &Files, actual: &Files) -> Vec<(String, String)> {
    let difference = |name: &String| {
        let plain = |text: &String| format!("{}\n", Vec::from_iter(text.trim_end().lines()).join("\n"));
        let [old, new] = [expected, actual].map(|files| files.get(name).map(plain));
        let label = |text: &Option<String>, side| match text {
            Some(_) => format!("tests/{case}/{name} ({side})"),
            None => format!("no such file ({side})"),
        };
        let old_label = label(&old, "expected");
        let new_label = label(&new, "now");
        (old != new).then(|| {
            // XML that is all on one line would show as changed as a whole.
            let spread = |text: &Option<String>| text.as_deref().unwrap_or_default().replace("><", ">\n<");
            let texts = if spread(&old) == spread(&new) {
                [old, new].map(Option::unwrap_or_default)
            } else {
                [&old, &new].map(spread)
            };
            (name.clone(), diff((&old_label, &texts[0]), (&new_label, &texts[1])))
        })
    };
    BTreeSet::from_iter(expected.keys().chain(actual.keys())).into_iter().filter_map(difference).collect()
}
