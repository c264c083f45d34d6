use std::collections::HashMap;
use std::sync::Arc;

use super::navigator::Position;

#[derive(Debug, Clone)]
pub(crate) enum Evaluated {
    Nodes(Vec<Position>),
    Text(String),
    Number(f64),
    Boolean(bool),
}

/// What XPath has done on one tree so far.
#[derive(Default)]
pub(crate) struct WorkDone {
    pub(super) steps: usize,
    pub(super) kept: Kept,
}

#[derive(Default)]
pub(super) struct Kept {
    pub(super) values: HashMap<(Arc<str>, Vec<Vec<Position>>), Evaluated>,
    pub(super) size: usize,
}
