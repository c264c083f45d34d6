//! One seed's events in order, for whoever has to find out why it broke a promise.

use gridpost_pipeline::audit::AuditItem;

use crate::books::bookings_in;
use crate::meters::{self, HOURS, MOVING_POINTS};
use crate::twin::State;

pub(crate) fn timeline(state: &State) -> String {
    let mut lines = Vec::new();
    for sent in &state.story.documents {
        lines
            .push((sent.at, format!("{} sent by {} {:?}: {}", sent.id, sent.namespace, sent.source, gist(&sent.text))));
    }
    for message in state.messages.values().filter(|message| message.parent().is_none()) {
        lines.push((message.received_at(), format!("{} ranks at {:?}", message.id(), message.rank().turn)));
    }
    if let Some((from, to)) = state.story.forgotten {
        lines.extend([(from, "the audit ends".to_owned()), (to, "the table is restored".to_owned())]);
    }
    for act in &state.story.acts {
        lines.push((act.at, format!("{} operator {:?}", act.of, act.deed)));
    }
    for (ended, era) in state.story.eras.iter().zip(&state.story.eras[1..]) {
        let holders =
            |point| Vec::from_iter((0..HOURS).map(|hour| era.holder_at(point, meters::hour(hour)).unwrap_or("-")));
        let holders = MOVING_POINTS.map(|point| format!("{point} {}", holders(point).concat()));
        lines.extend(ended.until.map(|at| (at, format!("applied: {holders:?}"))));
    }
    for call in state.deliveries.iter().chain(&state.files) {
        let text = format!(
            "{} to {} of {} {:?}: {}",
            call.message_id,
            call.pair,
            call.namespace(),
            call.reply,
            gist(&call.text())
        );
        lines.push((call.landed_at.unwrap_or(call.at), text));
    }
    for ack in &state.acknowledgements {
        lines.push((ack.call.at, format!("{} to the hub {:?}: {}", ack.message_id, ack.call.reply, ack.document)));
    }
    for blob in state.audit.values() {
        for item in serde_json::Deserializer::from_slice(&blob.bytes).into_iter::<AuditItem>().map(Result::unwrap) {
            lines.push((
                item.event.at,
                format!("{} audit of {}: {:?}", item.message_id, item.namespace_id, item.event.happened),
            ));
        }
    }
    lines.sort();
    lines.dedup();
    String::from_iter(lines.iter().map(|(at, text)| format!("{at:.3} {text}\n")))
}

fn gist(body: &str) -> String {
    let bookings = bookings_in(body);
    if bookings.is_empty() {
        return body.to_owned();
    }
    let root = if body.starts_with('{') { "" } else { body.split("<Source").next().unwrap() };
    let readings = bookings.iter().map(|it| {
        let mark = if it.is_broken { " broken" } else { "" };
        format!(" {} {} {}h={}{mark};", it.slot.point, it.slot.direction, it.slot.start.strftime("%-H"), it.value)
    });
    root.replace('\n', "") + &String::from_iter(readings)
}
