//! `template.yaml`, for the tests that read it.

use std::sync::LazyLock;

use serde_json::Value;

use crate::process::{Ran, python};
use crate::project_root;

pub static RESOURCES: LazyLock<Value> = LazyLock::new(|| {
    let mut print = python("sam", "template_as_json.py");
    Ran::of(print.arg(project_root().join("template.yaml"))).expect(0).lines()[0]["Resources"].take()
});

/// IAM lets one value stand for a list of one.
pub fn as_list(value: &Value) -> &[Value] {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice)
}

/// The statements of a role's own policy.
pub fn statements_of(role: &str) -> &'static [Value] {
    as_list(&RESOURCES[role]["Properties"]["Policies"][0]["PolicyDocument"]["Statement"])
}
