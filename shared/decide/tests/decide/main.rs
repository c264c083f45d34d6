//! One test binary, because each further one would cost a link.

#![expect(clippy::unwrap_used, reason = "a test's helpers may panic")]

mod last_check;
mod last_check_property;
mod records;
mod removal;
mod splitting;
mod switches;
