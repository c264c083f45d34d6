//! The configuration: its compiled form, and the one compiler that `check`, `route` and `apply` share.

mod compile;
pub mod datasources;
mod model;
mod report;
mod sheet;

pub use compile::{Compiled, FolderSource, Options, Purpose, TestCase, compile, json_schemas};
pub use model::*;
pub use report::{Finding, Severity, nearest, suggest};
