use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::NamespaceId;

/// The namespace whose request brought a message in. Its keys send the acknowledgement.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct PolledNamespace(pub NamespaceId);

/// The namespace that owns a message's data. Its routes apply, and it holds the record and the audit.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct ResolvedNamespace(pub NamespaceId);

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fallback {
    pub namespace: NamespaceId,
    pub verify: bool,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum OnUnknownDatasource {
    #[default]
    Error,
    Reject,
    Accept,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum OnNoDatasource {
    Accept,
    Error,
}
