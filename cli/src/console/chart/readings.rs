//! Each series gets a panel of its own, so that none hides another and each has the axis of its unit.

use std::fmt::Write;

use gridpost_market::Reading;
use serde_json::{Value, json};

use super::axes::{TimeAxis, ValueAxis, rounded};

const PANELS_A_PAGE: usize = 4;
/// Past this many, neighbours share a value to point at.
const MOST_SLOTS: usize = 200;
const MOST_ROWS: usize = 500;

/// From the series with this index on.
pub fn panels(readings: &[Reading], first: usize) -> Value {
    let all = Vec::from_iter(readings.chunk_by(|left, right| left.labels == right.labels && left.start < right.start));
    let first = first.min(all.len().saturating_sub(1));
    json!({
        "count": all.len(),
        "first": first,
        "previous": (first > 0).then(|| first.saturating_sub(PANELS_A_PAGE)),
        "next": Some(first + PANELS_A_PAGE).filter(|next| *next < all.len()),
        "panels": all.iter().skip(first).take(PANELS_A_PAGE).map(|series| panel(series)).collect::<Value>(),
    })
}

fn number_of(reading: &Reading) -> Option<f64> {
    reading.quantity.as_ref()?.parse().ok().filter(|number: &f64| number.is_finite())
}

fn panel(readings: &[Reading]) -> Value {
    let labels = &readings[0].labels;
    let time =
        TimeAxis { start: readings[0].start, end: readings.iter().map(|it| it.end).fold(readings[0].end, Ord::max) };
    let numbers = readings.iter().filter_map(number_of);
    let values = ValueAxis::spanning(numbers.clone().fold(0.0, f64::min), numbers.fold(0.0, f64::max), 0.001);
    let mut path = String::new();
    let mut pen = None;
    for (reading, number) in readings.iter().filter_map(|reading| Some((reading, number_of(reading)?))) {
        // A gap in the readings stays a gap.
        let step = if pen == Some(reading.start) { "V".to_owned() } else { format!("M{} ", time.x(reading.start)) };
        let _ = write!(path, "{step}{}H{}", values.y(number), time.x(reading.end));
        pen = Some(reading.end);
    }
    let slot = |group: &[Reading]| {
        let start = group[0].start;
        let end = group[group.len() - 1].end;
        let mut known = Vec::from_iter(group.iter().filter_map(|it| Some((number_of(it)?, it.quantity.as_ref()?))));
        known.sort_by(|left, right| left.0.total_cmp(&right.0));
        let value = match known.first().zip(known.last()) {
            None => "no value".to_owned(),
            Some(((_, low), (_, high))) if low == high => low.to_string(),
            Some(((_, low), (_, high))) => format!("{low} to {high}"),
        };
        json!({ "x": time.x(start), "width": rounded(time.x(end) - time.x(start)), "start": start, "value": value })
    };
    let row =
        |it: &Reading| json!({ "start": it.start, "end": it.end, "quantity": it.quantity, "quality": it.quality });
    let name = [
        labels.series.as_deref(),
        labels.datasource.as_deref(),
        labels.product.as_deref(),
        labels.business_type.as_deref(),
        labels.direction.as_deref(),
    ];
    let name = name.into_iter().chain(labels.fields.values().map(Option::as_deref));
    json!({
        "name": Vec::from_iter(name.flatten()).join(" · "),
        "unit": labels.unit,
        "start": time.start,
        "end": time.end,
        "count": readings.len(),
        "path": path,
        "slots": readings.chunks(readings.len().div_ceil(MOST_SLOTS)).map(slot).collect::<Value>(),
        "rows": readings.iter().take(MOST_ROWS).map(row).collect::<Value>(),
        "x_ticks": time.ticks(),
        "y_ticks": values.ticks(),
    })
}
