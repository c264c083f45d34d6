//! `gridpost missing`.

use anyhow::{Result, bail};
use gridpost_config::Config;
use gridpost_domain::{MessageTypeName, NamespaceId};
use gridpost_operator::{Completeness, Gap, Watch};
use gridpost_template::defuse_formula;
use jiff::Timestamp;
use jiff::civil::Date;

use crate::arguments::MissingArguments;
use crate::exit::{Exit, Misuse};
use crate::output::{Output, or_dash};
use crate::stack::{Stack, expect_among};

pub async fn run(out: &Output, stack: &Stack, arguments: &MissingArguments) -> Result<Exit> {
    if arguments.csv && out.is_json {
        bail!(Misuse("use either --csv or --json".into()));
    }
    let store = stack.store();
    let settings = stack.settings().await?;
    let watch = watch_for(&settings.config, &arguments.namespace, arguments.message_type.as_ref())?;
    let day = day_in(&watch, &arguments.day, store.now())?;
    let (count, gaps) = Completeness::read(store, &watch, settings.version).await?.gaps(day).await?;
    if let Some(caveat) = watch.caveat(store, settings.version, day).await?
        && !gaps.is_empty()
    {
        eprintln!("{caveat}");
    }
    if arguments.csv {
        out.bytes(&as_csv(&gaps)?);
        return Ok(Exit::good_if(gaps.is_empty()));
    }
    for gap in &gaps {
        out.json(gap);
    }
    if !gaps.is_empty() {
        let row = |it: &Gap| {
            let ids = or_dash(Some(message_ids(it)).filter(|ids| !ids.is_empty()));
            [it.datasource.to_string(), it.status.to_string(), it.have.to_string(), or_dash(it.want), ids]
        };
        out.table(["DATASOURCE", "STATUS", "HAVE", "WANT", "MESSAGES"], gaps.iter().map(row));
    }
    out.say(format!("{} of the {} point(s) of {} have all of {day}.", count.complete, count.points, watch.namespace));
    Ok(Exit::good_if(gaps.is_empty()))
}

pub fn watch_for<'c>(config: &'c Config, namespace: &NamespaceId, name: Option<&MessageTypeName>) -> Result<Watch<'c>> {
    expect_among("namespace", namespace, config.namespaces.keys())?;
    let types = config.config_set_of(namespace).into_iter().flat_map(|set| set.message_types.keys());
    if let Some(name) = name {
        expect_among("type", name, types)?;
    }
    let mut watches = Watch::all(config);
    watches.retain(|it| it.namespace == namespace && name.is_none_or(|name| name == it.message_type));
    if watches.len() > 1 {
        let names = Vec::from_iter(watches.iter().map(|it| it.message_type.as_str())).join(", ");
        bail!(Misuse(format!("{namespace} expects several types; give one of them as --type: {names}")));
    }
    let subject = name.map_or(format!("no type of {namespace} has"), |name| format!("{name} has no"));
    let remedy = r#"add "expect": {"daily_by": "09:00"} to the type, apply, and run `gridpost reindex`"#;
    Ok(watches.pop().ok_or_else(|| Misuse(format!("{subject} `expect`; {remedy}")))?)
}

pub fn day_in(watch: &Watch<'_>, text: &str, now: Timestamp) -> Result<Date, Misuse> {
    match text.trim().to_lowercase().as_str() {
        "yesterday" => Ok(watch.yesterday(now)),
        "today" => Ok(watch.calendar.day_of(now)),
        date => Date::strptime("%Y-%m-%d", date)
            .ok()
            .filter(|day| (1970..9000).contains(&day.year()))
            .ok_or_else(|| Misuse(format!("{text:?} is not a day; write 2026-03-01, yesterday or today"))),
    }
}

fn message_ids(gap: &Gap) -> String {
    Vec::from_iter(gap.message_ids.iter().map(ToString::to_string)).join(" ")
}

pub fn as_csv(gaps: &[Gap]) -> Result<Vec<u8>> {
    let mut writer = csv::Writer::from_writer(Vec::new());
    writer.write_record(["datasource", "status", "have", "want", "message_ids"])?;
    for gap in gaps {
        writer.serialize((defuse_formula(&gap.datasource), gap.status, gap.have, gap.want, message_ids(gap)))?;
    }
    Ok(writer.into_inner()?)
}
