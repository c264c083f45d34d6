//! What an operator's questions read as the history grows. It is counted on the in-memory twin of the table.

use std::path::Path;

use gridpost_simulation::questions::items_read;

use super::Figure;

const POINTS: usize = 20_000;

pub fn run(_: &Path) -> Vec<Figure> {
    let [one_day, ten_days] = items_read(POINTS);
    let names = ["a search by key", "one by datasource, for a day", "`missing` of 20,000 points"];
    let figures = |index: usize| {
        let before = one_day[index] as f64;
        let after = ten_days[index] as f64;
        [
            Figure::new(format!("Items read by {}", names[index]), [before]),
            Figure::new("  with ten times the history", [after]).at_most(before),
        ]
    };
    (0..names.len()).flat_map(figures).collect()
}
