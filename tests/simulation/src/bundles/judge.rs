//! What hub, receivers and buckets saw of the bundles.

use std::collections::{BTreeMap, BTreeSet};

use gridpost_config::SplitBy;
use gridpost_domain::OnUnknownDatasource;
use serde_json::Value;

use super::{LATE, Setting};
use crate::story::Sent;
use crate::twin::{ReceiverCall, State};

/// The document's serial number, the point, the quantity, and whose it is.
type Reading = (usize, String, String, String);

fn points_in(document: &Sent) -> impl Iterator<Item = &str> {
    let tag = if document.root() == "Bundle" { "<marketEvaluationPoint.mRID>" } else { "<datasource>" };
    document.text.split(tag).skip(1).map(|rest| rest.split_once('<').unwrap().0)
}

fn sent_in(document: &Sent, point: &str) -> Vec<Reading> {
    let quantities: &[&str] = if document.root() == "Bundle" { &["1", "2"] } else { &[""] };
    let owner = |quantity| match (point, quantity) {
        ("switching", "1") => "b",
        ("switching", _) => "c",
        _ => &point.trim_start_matches("late")[..1],
    };
    quantities.iter().map(|it| (document.serial, point.to_owned(), (*it).to_owned(), owner(*it).to_owned())).collect()
}

/// From the XML, which is what the fixture's receiver gets.
fn received_in(call: &ReceiverCall) -> Vec<Reading> {
    let body = String::from_utf8_lossy(&call.body);
    let serial = crate::between(&body, "<Serial>", "<").unwrap().parse().unwrap();
    let reading = |point: &str, quantity: &str| {
        (serial, point.into(), quantity.into(), call.headers["Gridpost-Namespace"].clone())
    };
    let mut readings = Vec::from_iter(crate::between(&body, "<datasource>", "<").map(|point| reading(point, "")));
    for series in body.split("<marketEvaluationPoint.mRID>").skip(1) {
        let text = |rest: &str| rest.split_once('<').unwrap().0.to_owned();
        readings.extend(series.split("<quantity>").skip(1).map(|rest| reading(&text(series), &text(rest))));
    }
    readings
}

pub(super) fn broken_promises(state: &State, setting: Setting) -> Vec<String> {
    let mut broken = state.violations.clone();
    let is_rejected = |point: &str| setting.on_unknown == OnUnknownDatasource::Reject && LATE.contains(&point);
    let sent = state.story.documents.iter().flat_map(|it| points_in(it).flat_map(move |point| sent_in(it, point)));
    let sent = BTreeSet::from_iter(sent.filter(|(_, point, ..)| !is_rejected(point)));
    let mut keys: BTreeMap<Reading, BTreeSet<_>> = BTreeMap::new();
    for call in state.deliveries.iter().filter(|call| call.landed_at.is_some()) {
        received_in(call).into_iter().for_each(|reading| _ = keys.entry(reading).or_default().insert(call.message_id));
    }
    broken.extend(sent.iter().filter(|it| !keys.contains_key(it)).map(|it| format!("a reading was lost: {it:?}")));
    let received = state.deliveries.iter().flat_map(received_in);
    broken.extend(received.filter(|it| !sent.contains(it)).map(|it| format!("a reading went astray: {it:?}")));
    broken.extend(keys.iter().filter(|(_, keys)| keys.len() > 1).map(|it| format!("a reading has two keys: {it:?}")));
    for document in &state.story.documents {
        let answers = Vec::from_iter(state.acknowledgements.iter().filter(|ack| ack.message_id == document.id));
        let texts = BTreeSet::from_iter(answers.iter().map(|ack| &ack.document));
        let names_rejected = |text: &&String| points_in(document).all(|it| !is_rejected(it) || text.contains(it));
        let is_true = |text: &&String| {
            text.contains("<code>000<") != points_in(document).any(is_rejected) && names_rejected(text)
        };
        if texts.len() != 1 || !texts.iter().all(is_true) || answers.iter().all(|ack| ack.call.landed_at.is_none()) {
            broken.push(format!("it has not one true acknowledgement: {} {texts:?}", document.serial));
        }
    }
    broken.extend(overtakings(state, setting));
    broken.extend(leaks(state));
    broken.extend(crate::judge::left_behind(state));
    broken
}

fn overtakings(state: &State, setting: Setting) -> Vec<String> {
    let mut landed = Vec::from_iter(state.deliveries.iter().filter(|call| call.landed_at.is_some()));
    landed.sort_by_key(|call| call.landed_at);
    // A part that has no owner holds only what is about its own point, and other parts that have none.
    let late_points_keep_order = setting.by == SplitBy::Datasource && setting.has_queue_for_each_point;
    let mut latest = BTreeMap::new();
    let mut broken = Vec::new();
    for call in landed {
        let Some(queue) = call.headers.get("Gridpost-Queue-Name") else { continue };
        let readings = received_in(call);
        let late = readings.iter().map(|(_, point, ..)| point.clone()).find(|point| LATE.contains(&point.as_str()));
        let is_exempt = late.is_some() && !late_points_keep_order;
        if is_exempt && setting.has_queue_for_each_point {
            continue;
        }
        let lane = (&call.headers["Gridpost-Namespace"], queue, if is_exempt { late } else { None });
        if latest.insert(lane, readings[0].0).is_some_and(|before| before > readings[0].0) {
            broken.push(format!("a part was overtaken: {readings:?}"));
        }
    }
    broken
}

fn leaks(state: &State) -> Vec<String> {
    let mut leaks = Vec::new();
    for (tenant, theirs) in [("b", ["c1", "latec"]), ("c", ["b1", "lateb"])] {
        let own =
            state.data.iter().chain(&state.audit).filter(|(key, _)| key.contains(&format!("namespace={tenant}/")));
        let stored = own.flat_map(|(_, blob)| serde_json::Deserializer::from_slice(&blob.bytes).into_iter::<Value>());
        for text in stored.map(|value| value.unwrap().to_string()) {
            let mut words = text.split(|c: char| !c.is_alphanumeric() && c != '-');
            leaks.extend(
                words
                    .find(|word| theirs.contains(word))
                    .map(|word| format!("a tenant has another's point: {word} {text}")),
            );
        }
    }
    leaks
}
