//! The configuration: its compiled form, and the one compiler that `check`, `route` and `apply` share.

mod compile;
pub mod datasources;
pub mod keys;
mod model;
mod report;
mod sheet;
pub mod template;
mod text;

pub use compile::{Compiled, Options, Purpose, Source, TestCase, compile, compile_in, json_schemas};
pub use model::*;
pub use report::{Finding, Severity, nearest, suggest};
pub use text::decode as decode_text;
