//! One series may not give two values for one moment.

use std::collections::BTreeMap;

use gridpost_domain::{Interval, Problem};
use gridpost_xml::Element;

use super::period::{Period, invalid};
use super::reading::{A03, SeriesFormat, SeriesOptions};

/// The periods are in document order.
pub(super) fn refuse(periods: &[Period<'_>], options: &SeriesOptions<'_>) -> Result<(), Problem> {
    for of_one_series in periods.chunk_by(|one, next| one.series.id == next.series.id) {
        if of_one_series.len() == 1 {
            continue;
        }
        let mut by_channel: BTreeMap<Vec<String>, Vec<&Period<'_>>> = BTreeMap::new();
        for period in of_one_series {
            by_channel.entry(channel_of(period)).or_default().push(period);
        }
        for channel in by_channel.values().filter(|channel| channel.len() > 1) {
            refuse_among(channel, options)?;
        }
    }
    Ok(())
}

/// NEDU gives each product, direction or tariff a period of its own, over the same time.
fn channel_of(period: &Period<'_>) -> Vec<String> {
    if period.format == SeriesFormat::Cim {
        return Vec::new();
    }
    let labels = period.element.children().filter(|child| !matches!(child.name(), "Point" | "resolution"));
    let leaves = labels.flat_map(Element::descendants).filter(|it| it.children().next().is_none());
    leaves.map(Element::text).collect()
}

fn refuse_among(periods: &[&Period<'_>], options: &SeriesOptions<'_>) -> Result<(), Problem> {
    let mut spans = Vec::new();
    for period in periods {
        let mut readings = Vec::new();
        period.expand(options, A03::Blocks, &mut readings)?;
        let own = readings.iter().map(|reading| Interval::between(reading.start, reading.end)).collect();
        spans.extend(Interval::united(own).into_iter().map(|span| (span, period.element)));
    }
    spans.sort_by_key(|(span, _)| *span);
    for [(earlier, first), (later, second)] in spans.array_windows() {
        if let Some(shared) = earlier.overlap(*later) {
            let reason = format!("this period and the one on line {} both have a value {shared}", first.line());
            return Err(invalid(*second, &reason));
        }
    }
    Ok(())
}
