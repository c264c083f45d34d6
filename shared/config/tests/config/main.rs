//! One test binary, because each further one would cost a link.

#![expect(clippy::unwrap_used, reason = "a test's helpers may panic")]

mod check_mistakes;
mod datasource_files;
mod doubts;
mod environments;
mod folders;
mod json_schemas;
mod ownership;
mod terms;
