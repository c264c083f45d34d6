//! What stands around a document's series, and must stay out of an excerpt that has only some of them.

use std::collections::BTreeMap;

use gridpost_domain::{Code, DatasourceId, Interval, Problem};
use gridpost_market::{Excerpts, LeftOut, Mentions, Reach};
use gridpost_xml::{Payload, Schema, Unwrapped};

use crate::owners::{Owners, some_of};

pub(crate) struct Surroundings<'a, 't> {
    pub mentions: &'a Mentions<'t>,
    pub owners: &'a Owners,
    pub points_of_series: Vec<&'a [DatasourceId]>,
    /// The index of a valid series.
    pub sample: usize,
}

impl<'t> Surroundings<'_, 't> {
    /// Returns what the excerpts now leave out. Fails if the schema does not allow that.
    pub fn clear(&self, schema: &Schema, excerpts: &mut Excerpts<'t>) -> Result<Vec<LeftOut>, Problem> {
        let mut series_by_point: BTreeMap<&str, usize> = BTreeMap::new();
        for id in self.points_of_series.iter().copied().flatten() {
            *series_by_point.entry(id).or_default() += 1;
        }
        let is_some_point = |id: &str| match series_by_point.get(id) {
            Some(count) => *count < self.points_of_series.len(),
            None => self.owners.of(id).next().is_some(),
        };
        let unsplittable = |reason: String| {
            Problem::new(
                Code::MixedDatasources,
                format!("it cannot be split, since every part would show it: {reason}"),
            )
        };
        let mut obstacle = String::new();
        for reach in [Reach::Narrow, Reach::Wide] {
            let left_out = excerpts.what_to_leave_out(self.mentions, &is_some_point, reach).map_err(unsplittable)?;
            if left_out.is_empty() {
                return Ok(left_out);
            }
            excerpts.leave_out(&left_out);
            if is_valid_excerpt(schema, excerpts, [(self.sample, Interval::ALWAYS)]) {
                return Ok(left_out);
            }
            obstacle = some_of(&Vec::from_iter(left_out.iter().map(ToString::to_string)));
        }
        Err(unsplittable(format!("the schema does not allow leaving out {obstacle}")))
    }
}

pub(crate) fn is_valid_excerpt(
    schema: &Schema,
    excerpts: &Excerpts<'_>,
    pieces: impl IntoIterator<Item = (usize, Interval)>,
) -> bool {
    let Ok(file) = excerpts.write(pieces) else { return false };
    Unwrapped::of(Payload::new(file.as_bytes())).and_then(|document| schema.validate(&document.parse()?)).is_ok()
}
