//! Notices end dates that name the last day that counts, as SAP's do, by the day that they leave to nobody.

use gridpost_domain::Interval;
use jiff::Timestamp;

use super::DateConventions;

pub const SAY_WHAT_ENDS_MEAN: &str = "if `valid_to` is the last day that counts, as in SAP, set \
    `valid_to_is_included = true` in service.toml; if nobody has the point on that day, set it to false";

impl DateConventions {
    /// Among one point's intervals: the index of one that ends exactly a day before the next begins.
    pub fn end_in_doubt(&self, intervals: &[Interval]) -> Option<usize> {
        if self.includes_last_day.is_some() || intervals.len() < 2 {
            return None;
        }
        let is_start = |time: Timestamp| intervals.iter().any(|interval| interval.valid_from == Some(time));
        let day_after = |end: Timestamp| end.to_zoned(self.time_zone.clone()).tomorrow().map(|next| next.timestamp());
        let leaves_one_day = |end: Timestamp| !is_start(end) && day_after(end).is_ok_and(is_start);
        intervals.iter().position(|interval| interval.valid_to.is_some_and(leaves_one_day))
    }

    pub fn describe_gap(&self, id: &str, before: Interval) -> String {
        let day = self.time_zone.to_datetime(before.end()).date();
        format!("{id} ends on {day} and begins again a day later, so nobody would have it on {day}")
    }
}
