//! `gridpost missing`.

use anyhow::{Result, bail};
use gridpost_config::Config;
use gridpost_domain::{MessageTypeName, NamespaceId, counted, printable};
use gridpost_operator::{Completeness, DayCount, Gap, Watch};
use gridpost_template::defuse_formula;

use crate::arguments::MissingArguments;
use crate::dates::{day_in, days_between};
use crate::exit::{Exit, Misuse};
use crate::lines::GapLine;
use crate::output::{Output, or_dash};
use crate::progress::{Progress, above_progress};
use crate::stack::{Stack, expect_among};

/// One namespace's day.
pub type CountedDay = (DayCount, Vec<Gap>);

pub async fn run(out: &Output, stack: &Stack, arguments: &MissingArguments) -> Result<Exit> {
    if arguments.csv && out.is_json {
        bail!(Misuse("use either --csv or --json".into()));
    }
    let settings = stack.settings().await?;
    let watches = watches_for(&settings.config, arguments.namespace.as_ref(), arguments.message_type.as_ref())?;
    let mut days = count(stack, &watches, settings.version, arguments).await?;
    days.sort_by(|(one, _), (other, _)| one.share().total_cmp(&other.share()));
    let is_one_day = arguments.namespace.is_some() && watches.len() == 1 && arguments.from.is_none();
    if arguments.csv {
        out.bytes(&as_csv(&days, is_one_day)?);
    } else {
        // A namespace with no points has nothing to say, unless it was asked for.
        days.iter().filter(|(count, _)| count.points > 0 || is_one_day).for_each(|day| print(out, day));
    }
    Ok(Exit::good_if(days.iter().all(|(_, gaps)| gaps.is_empty())))
}

async fn count(
    stack: &Stack,
    watches: &[Watch<'_>],
    version: u64,
    arguments: &MissingArguments,
) -> Result<Vec<CountedDay>> {
    let store = stack.store();
    let _progress = Progress::waiting("Counting");
    let mut counted = Vec::new();
    let mut caveats = Vec::new();
    for watch in watches {
        let day = |text: &str| day_in(&watch.calendar, text, store.now());
        let days = match &arguments.from {
            Some(from) => days_between(day(from)?, day(arguments.to.as_deref().unwrap_or("today"))?)?,
            None => vec![day(&arguments.day)?],
        };
        let completeness = Completeness::read(store, watch, version).await?;
        for day in days {
            let (count, gaps) = completeness.gaps(day).await?;
            let caveat = watch.caveat(store, version, day).await?;
            if let Some(caveat) = caveat.filter(|caveat| !gaps.is_empty() && !caveats.contains(caveat)) {
                above_progress(|| eprintln!("{caveat}"));
                caveats.push(caveat);
            }
            counted.push((count, gaps));
        }
    }
    Ok(counted)
}

fn print(out: &Output, (count, gaps): &CountedDay) {
    let (namespace_id, message_type, day) = (&count.of.namespace, &count.of.message_type, count.of.day);
    for gap in gaps {
        out.json(&GapLine { gap, namespace_id, message_type, day });
    }
    let points = counted(count.points, "point");
    out.say_wrapped(
        "",
        &format!("{namespace_id} has all {message_type} of {day} for {} of its {points}.", count.complete),
    );
    if !gaps.is_empty() {
        let row = |it: &Gap| {
            let ids = or_dash(Some(message_ids(it)).filter(|ids| !ids.is_empty()));
            [it.datasource.to_string(), it.status.to_string(), it.have.to_string(), or_dash(it.want), ids]
        };
        out.table(["DATASOURCE", "STATUS", "HAVE", "WANT", "MESSAGES"], gaps.iter().map(row));
    }
}

/// At least one.
pub fn watches_for<'c>(
    config: &'c Config,
    namespace: Option<&NamespaceId>,
    name: Option<&MessageTypeName>,
) -> Result<Vec<Watch<'c>>> {
    if let Some(namespace) = namespace {
        expect_among("namespace", namespace, config.namespaces.keys())?;
    }
    if let Some(name) = name {
        let types = config.config_sets.values().flat_map(|set| set.message_types.keys());
        expect_among("type", name, std::collections::BTreeSet::from_iter(types))?;
    }
    let mut watches = Watch::all(config);
    watches
        .retain(|it| namespace.is_none_or(|id| id == it.namespace) && name.is_none_or(|name| name == it.message_type));
    if watches.is_empty() {
        let whose = namespace.map(|namespace| format!(" of {namespace}")).unwrap_or_default();
        let subject = name.map_or(format!("no type{whose} has"), |name| format!("{name}{whose} has no"));
        let remedy = r#"add "expect": {"daily_by": "09:00"} to the type, apply, and run `gridpost reindex`"#;
        bail!(Misuse(format!("{subject} `expect`; {remedy}")));
    }
    Ok(watches)
}

fn message_ids(gap: &Gap) -> String {
    Vec::from_iter(gap.message_ids.iter().map(ToString::to_string)).join(" ")
}

/// For more than one namespace's day, each row says which it is of.
pub fn as_csv(days: &[CountedDay], is_one_day: bool) -> Result<Vec<u8>> {
    let header = ["datasource", "status", "have", "want", "message_ids", "namespace_id", "message_type", "day"];
    let columns = if is_one_day { header.len() - 3 } else { header.len() };
    let mut writer = csv::Writer::from_writer(Vec::new());
    writer.write_record(&header[..columns])?;
    for (DayCount { of, .. }, gaps) in days {
        for gap in gaps {
            let row = [
                defuse_formula(&printable(&gap.datasource)).to_string(),
                gap.status.to_string(),
                gap.have.to_string(),
                gap.want.map(|want| want.to_string()).unwrap_or_default(),
                message_ids(gap),
                of.namespace.to_string(),
                of.message_type.to_string(),
                of.day.to_string(),
            ];
            writer.write_record(&row[..columns])?;
        }
    }
    Ok(writer.into_inner()?)
}
