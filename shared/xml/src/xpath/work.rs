use std::collections::HashMap;
use std::sync::Arc;

use super::navigator::Position;

#[derive(Debug, Clone)]
pub(crate) enum Value {
    Nodes(Vec<Position>),
    Text(String),
    Number(f64),
    Boolean(bool),
}

/// What XPath has done on one tree so far.
#[derive(Default)]
pub(crate) struct Work {
    pub(super) steps: usize,
    pub(super) kept: Kept,
}

#[derive(Default)]
pub(super) struct Kept {
    pub(super) values: HashMap<(Arc<str>, Vec<Vec<Position>>), Value>,
    pub(super) size: usize,
}
