use std::collections::{BTreeMap, BTreeSet};

use gridpost_domain::{Calendar, ElementName, MessageTypeName, OnNoDatasource, OnUnknownDatasource, Qos, QueueName};
use gridpost_market::acknowledgement::Style;
use gridpost_market::rules::Rule;
use gridpost_market::{SeriesFormat, SeriesShape};
use gridpost_xml::XmlNamespaces;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use url::Url;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ConfigSet {
    pub xml_namespaces: XmlNamespaces,
    pub message_types: BTreeMap<MessageTypeName, MessageType>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct MessageType {
    /// The type's own root first, then its `versions`.
    pub versions: Vec<TypeVersion>,
    pub content_type: Option<String>,
    pub qos: Qos,
    pub on_unknown_datasource: OnUnknownDatasource,
    /// `None` goes by the mailbox.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub on_no_datasource: Option<OnNoDatasource>,
    pub time_zone: String,
    /// `None` is midnight.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub day_starts_at: Option<jiff::civil::Time>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub expect: Option<Expected>,
    #[serde(default = "yes", skip_serializing_if = "Clone::clone")]
    pub store_record: bool,
}

fn yes() -> bool {
    true
}

/// Each of a namespace's points has readings for every day.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Expected {
    /// On the next day, in the type's time zone.
    pub daily_by: jiff::civil::Time,
    pub alarm_below: f64,
}

impl MessageType {
    pub fn calendar(&self) -> Result<Calendar, jiff::Error> {
        let zone = jiff::tz::TimeZone::get(&self.time_zone)?;
        Ok(Calendar { zone, day_starts_at: self.day_starts_at.unwrap_or_default() })
    }

    /// Whether its documents say when their points were measured.
    pub(crate) fn has_dated_points(&self) -> bool {
        let is_dated = |version: &TypeVersion| version.time_series.is_some() || version.effective_path().is_some();
        self.versions.iter().any(|version| version.datasource.is_some() && is_dated(version))
    }

    pub fn has_answers(&self) -> bool {
        self.versions.iter().any(|version| version.answers.is_some())
    }

    pub fn splits(&self) -> bool {
        self.versions.iter().any(|version| version.split.is_some())
    }
}

/// All that depends on the schema version.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct TypeVersion {
    pub root: ElementName,
    pub schema: String,
    /// The config set's prefixes, with those that this version rebinds.
    pub xml_namespaces: XmlNamespaces,
    pub datasource: Option<String>,
    pub queue_name: Option<QueueNameRule>,
    pub fields: BTreeMap<String, String>,
    pub time_series: Option<SeriesFormat>,
    pub value_element: String,
    #[serde(default, flatten)]
    pub series: SeriesShape,
    pub acknowledgement: Option<AckSettings>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub effective_at: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub split: Option<Split>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub rules: Vec<Rule>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub identity: Option<IdentityPaths>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub answers: Option<AnswerPaths>,
    /// Names of `fields`, and `datasource`.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub search: BTreeSet<String>,
}

impl TypeVersion {
    /// The value of `effective_at` that is no XPath.
    pub const RECEPTION: &str = "reception";

    pub fn is_always_an_answer(&self) -> bool {
        self.answers.as_ref().is_some_and(|paths| paths.when.is_none())
    }

    pub fn counts_reception(&self) -> bool {
        self.effective_at.as_deref() == Some(Self::RECEPTION)
    }

    pub fn effective_path(&self) -> Option<&str> {
        self.effective_at.as_deref().filter(|text| *text != Self::RECEPTION)
    }
}

/// How to read a hub's verdict on something that we sent.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct AnswerPaths {
    /// A document of which this is false is an ordinary message.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub when: Option<String>,
    pub reference: Option<String>,
    pub accepted_when: String,
    pub reasons: Option<String>,
}

/// The XPaths of what a document is known by, and of its version.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct IdentityPaths {
    pub key: Vec<String>,
    pub version: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Split {
    pub each: String,
    pub by: SplitBy,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum SplitBy {
    #[default]
    Namespace,
    Datasource,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum QueueNameRule {
    Xpath(String),
    Fixed(QueueName),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct AckSettings {
    pub style: Style,
    pub url: Option<Url>,
    pub action: Option<String>,
    pub content_type: Option<String>,
    pub reference: Option<String>,
}

/// A message type, and the version of it that a document is in.
#[derive(Debug, Clone, Copy)]
pub struct TypeMatch<'a> {
    pub name: &'a MessageTypeName,
    pub settings: &'a MessageType,
    pub version: &'a TypeVersion,
}

impl ConfigSet {
    /// Finds a type by root element. Among types that share a root, `content_type` decides, and then `expected`.
    pub fn find_type(
        &self,
        root: &ElementName,
        content_type: Option<&str>,
        expected: Option<&MessageTypeName>,
    ) -> Option<TypeMatch<'_>> {
        let claims = self.message_types.iter().filter_map(|(name, settings)| {
            let version = settings.versions.iter().find(|version| version.root == *root)?;
            Some(TypeMatch { name, settings, version })
        });
        claims.min_by_key(|claim| {
            let own = claim.settings.content_type.as_deref();
            (own.is_none() || own != content_type, Some(claim.name) != expected, own.is_some())
        })
    }

    /// The type of that name, in the version with that root or else its first.
    pub fn named_type(&self, name: &MessageTypeName, root: Option<&ElementName>) -> Option<TypeMatch<'_>> {
        let (name, settings) = self.message_types.get_key_value(name)?;
        let version = settings.versions.iter().find(|version| Some(&version.root) == root);
        Some(TypeMatch { name, settings, version: version.or(settings.versions.first())? })
    }
}
