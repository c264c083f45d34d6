use std::fmt;

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ElementName {
    pub xml_namespace: String,
    pub local: String,
}

impl ElementName {
    /// Reads `{xml-namespace}Local`, or a bare `Local`.
    pub fn from_braces(text: &str) -> Self {
        let (xml_namespace, local) = text.strip_prefix('{').and_then(|rest| rest.split_once('}')).unwrap_or(("", text));
        Self { xml_namespace: xml_namespace.to_owned(), local: local.to_owned() }
    }
}

impl fmt::Display for ElementName {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.xml_namespace.as_str() {
            "" => write!(formatter, "{}", self.local),
            uri => write!(formatter, "{{{uri}}}{}", self.local),
        }
    }
}
