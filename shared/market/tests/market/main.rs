//! One test binary, because each further one would cost a link.

#![expect(clippy::unwrap_used, reason = "a test's helpers may panic")]

mod acknowledgements;
mod iec_acknowledgements;
mod rules;
mod series;
mod shapes;
mod surroundings;
