//! What the energy market's documents say, and how one is cut into parts or acknowledged.

pub mod acknowledgement;
mod amounts;
pub mod answers;
mod excerpts;
mod frame;
mod mentions;
mod parties;
pub mod quotes;
pub mod rules;
mod series;
mod subjects;
mod surroundings;

pub use excerpts::{Excerpts, LeftOut};
pub use mentions::{Hints, Mention, Mentions, point_numbers};
pub use parties::{Parties, Party};
pub use series::{
    A03, ENERGY_QUANTITY, Measured, Reading, SeriesFormat, SeriesLabels, SeriesOptions, SeriesShape, check_series,
    check_values, instant, read_series,
};
pub use subjects::{Subject, SubjectPaths, Subjects, Timing};
pub use surroundings::Reach;
