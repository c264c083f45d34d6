//! What an operator's questions read as the history grows. It is counted on the in-memory twin of the table.

use std::path::Path;

use gridpost_simulation::questions::{items_read, items_read_for_a_point, reads_of_an_erasure};

use super::Figure;

const POINTS: usize = 20_000;

pub fn run(_: &Path) -> Vec<Figure> {
    let [one_day, ten_days] = items_read(POINTS);
    let names = [
        "a search by key",
        "`missing` of 20,000 points",
        "a search by datasource, for a day",
        "`readings` of one point",
        "`reassign` of one point",
    ];
    let short = one_day.into_iter().chain(items_read_for_a_point(36));
    let long = ten_days.into_iter().chain(items_read_for_a_point(360));
    let mut figures = Vec::new();
    for (name, (before, after)) in names.into_iter().zip(short.zip(long)) {
        figures.push(Figure::new(format!("Items read by {name}"), [before as f64]));
        figures.push(Figure::new("  with ten times the history", [after as f64]).at_most(before as f64));
    }
    for (name, (before, after)) in
        ["Items", "Objects"].into_iter().zip(reads_of_an_erasure(36).into_iter().zip(reads_of_an_erasure(360)))
    {
        figures.push(Figure::new(format!("{name} read by `erase` of one point's ten days"), [before as f64]));
        figures.push(Figure::new("  with ten times the others' history", [after as f64]).at_most(before as f64));
    }
    figures
}
