//! `gridpost show`, for a metering point.

use anyhow::Result;
use gridpost_domain::{DatasourceId, MessageId};
use gridpost_operator::DayOfPoint;

use super::messages;
use crate::arguments::ShowArguments;
use crate::exit::Exit;
use crate::output::{Output, or_dash};
use crate::point::Point;
use crate::stack::Stack;

pub async fn run(out: &Output, stack: &Stack, id: &DatasourceId, arguments: &ShowArguments) -> Result<Exit> {
    let point = Point::read(stack, id, arguments.from.as_deref(), arguments.to.as_deref()).await?;
    out.say_wrapped("", &format!("Metering point {id}. {}", point.headline));
    out.say(" ");
    if point.owners.is_empty() {
        out.say("No namespace has it. `gridpost datasources add` gives it an owner.");
    } else {
        let rows = point.owners.iter().map(|(held, namespace)| {
            [namespace.to_string(), or_dash(point.date(held.valid_from)), or_dash(point.date(held.valid_to))]
        });
        out.table(["OWNER", "VALID FROM", "VALID TO"], rows);
    }
    out.say(" ");
    out.table(["DAY", "STATUS", "OWNER", "READINGS", "MESSAGES"], point.report.days.iter().map(row));
    for key in &point.report.missing_payloads {
        out.say(format!("The readings of {key} are left out, since it is gone from the bucket."));
    }
    let with_readings = point.report.readings.iter().filter(|(_, readings)| !readings.is_empty());
    if let [first, .., last] | [first @ last] = &point.report.days[..] {
        let range = format!("--from {} --to {}", first.day, last.day.tomorrow()?);
        for (namespace, _) in with_readings {
            out.say_wrapped(
                "Values: ",
                &format!("gridpost readings --namespace {namespace} --datasource {id} {range}"),
            );
        }
    }
    if !point.messages.is_empty() {
        out.say_lines(" \nIts latest messages:");
        messages::print_table(out, point.messages.iter().rev().map(messages::row));
    }
    Ok(Exit::Good)
}

fn row(day: &DayOfPoint) -> [String; 5] {
    let joined = |words: Vec<String>| or_dash(Some(words.join(" ")).filter(|text| !text.is_empty()));
    let ids = if day.current_messages.is_empty() { &day.other_messages } else { &day.current_messages };
    [
        day.day.to_string(),
        day.status.to_string(),
        joined(day.owners.iter().map(ToString::to_string).collect()),
        day.readings.to_string(),
        joined(ids.iter().map(MessageId::to_string).collect()),
    ]
}
