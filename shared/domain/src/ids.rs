use std::borrow::Borrow;
use std::fmt;
use std::hash::Hash;
use std::str::FromStr;
use std::sync::LazyLock;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::digest::hash_parts;
use crate::limits::MAX_QUEUE_NAME_CHARS;
use crate::shorten;

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{text:?} is not a valid {what}: it must be {rule}")]
pub struct InvalidName {
    text: String,
    what: &'static str,
    rule: &'static str,
}

impl InvalidName {
    pub(crate) fn new(text: &str, what: &'static str, rule: &'static str) -> Self {
        Self { text: shorten(text, 80), what, rule }
    }
}

macro_rules! checked_text {
    ($(#[$doc:meta])* $name:ident, $what:literal, $is_valid:expr, $rule:expr) => {
        $(#[$doc])*
        #[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, schemars::JsonSchema)]
        #[serde(try_from = "String")]
        pub struct $name(String);

        impl $name {
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl TryFrom<String> for $name {
            type Error = InvalidName;

            fn try_from(text: String) -> Result<Self, InvalidName> {
                if $is_valid(&text) { Ok(Self(text)) } else { Err(InvalidName::new(&text, $what, $rule)) }
            }
        }

        impl FromStr for $name {
            type Err = InvalidName;

            fn from_str(text: &str) -> Result<Self, InvalidName> {
                text.to_owned().try_into()
            }
        }

        impl Borrow<str> for $name {
            fn borrow(&self) -> &str {
                &self.0
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                formatter.pad(&self.0)
            }
        }
    };
}

const NAME_RULE: &str = "1 to 100 letters, digits, `_`, `-` or `.`, starting with a letter or digit";

/// Such names go into object keys, secret names and headers as they are.
fn is_name(text: &str) -> bool {
    text.len() <= 100
        && text.starts_with(|first: char| first.is_ascii_alphanumeric())
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-.".contains(&byte))
}

fn is_queue_name(text: &str) -> bool {
    !text.is_empty() && text.chars().count() <= MAX_QUEUE_NAME_CHARS
}

fn is_ean13(text: &str) -> bool {
    text.len() == 13 && text.bytes().all(|byte| byte.is_ascii_digit())
}

checked_text!(
    /// One organisation.
    NamespaceId, "namespace", is_name, NAME_RULE
);
checked_text!(
    /// One mailbox at a hub.
    ConnectionId, "connection id", is_name, NAME_RULE
);
checked_text!(
    /// A downstream system.
    ReceiverId, "receiver id", is_name, NAME_RULE
);
checked_text!(
    /// One way into a receiver.
    InterfaceId, "interface name", is_name, NAME_RULE
);
checked_text!(MessageTypeName, "message type name", is_name, NAME_RULE);
checked_text!(
    /// The key within which EOIO keeps order. It is users' text: hash or encode it wherever it goes.
    QueueName, "queue name", is_queue_name, "1 to 128 characters"
);
checked_text!(
    /// A market party's number. The check digit is not enforced, because test parties get it wrong.
    Ean13, "EAN", is_ean13, "13 digits"
);

/// GS1's, for a number of any length. Anything but digits has none.
pub fn has_valid_check_digit(id: &str) -> bool {
    let terms =
        id.chars().rev().zip([1, 3].into_iter().cycle()).map(|(it, weight)| Some(it.to_digit(10)? * weight % 10));
    terms.sum::<Option<u32>>().is_some_and(|sum| sum.is_multiple_of(10))
}

impl QueueName {
    /// Of the files that one interface gets of one type. Two that are cut to the same name only share their order.
    pub fn for_files(interface: &InterfaceId, message_type: &MessageTypeName) -> Self {
        Self(format!("gridpost.collected/{interface}/{message_type}").chars().take(MAX_QUEUE_NAME_CHARS).collect())
    }
}

impl NamespaceId {
    /// Where a message lies that is no one tenant's, such as a bundle. No configuration may use this name.
    pub fn shared() -> &'static Self {
        static SHARED: LazyLock<NamespaceId> = LazyLock::new(|| NamespaceId("gridpost.shared".to_owned()));
        &SHARED
    }
}

impl MessageTypeName {
    /// No configuration may define one of these.
    pub fn is_built_in(&self) -> bool {
        [Self::withdrawal(), Self::archive(), Self::stand_in(), Self::collected()].contains(&self)
    }

    /// Of a zip or gzip file, whose files are messages of their own.
    pub fn archive() -> &'static Self {
        static ARCHIVE: LazyLock<MessageTypeName> = LazyLock::new(|| MessageTypeName("gridpost.archive".to_owned()));
        &ARCHIVE
    }

    /// Of the message that keeps the turn of a file which cannot be taken from its folder yet.
    pub fn stand_in() -> &'static Self {
        static STAND_IN: LazyLock<MessageTypeName> = LazyLock::new(|| MessageTypeName("gridpost.stand-in".to_owned()));
        &STAND_IN
    }

    /// Of the message that takes readings back.
    pub fn withdrawal() -> &'static Self {
        static WITHDRAWAL: LazyLock<MessageTypeName> =
            LazyLock::new(|| MessageTypeName("gridpost.withdrawal".to_owned()));
        &WITHDRAWAL
    }

    /// A file with the readings of many messages, for one interface.
    pub fn collected() -> &'static Self {
        static NAME: LazyLock<MessageTypeName> = LazyLock::new(|| MessageTypeName("gridpost.collected".to_owned()));
        &NAME
    }
}

impl Ean13 {
    pub fn has_valid_check_digit(&self) -> bool {
        has_valid_check_digit(&self.0)
    }
}

impl From<&MessageTypeName> for QueueName {
    fn from(name: &MessageTypeName) -> Self {
        Self(name.0.clone())
    }
}

impl QueueName {
    /// The queue that orders an EO message's branches to one receiver.
    pub fn generated_for(original: MessageId) -> Self {
        Self(format!("eo-{original}"))
    }
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Pair {
    pub receiver: ReceiverId,
    pub interface: InterfaceId,
}

impl fmt::Display for Pair {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}/{}", self.receiver, self.interface)
    }
}

/// Always derived, never random, so that a repeat of any step arrives at the same id.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct MessageId(Uuid);

impl MessageId {
    fn derive(parts: &[&str]) -> Self {
        Self(Uuid::new_v5(&Uuid::NAMESPACE_OID, &hash_parts(parts)))
    }

    pub fn from_hub(connection: &ConnectionId, hub_id: &str) -> Self {
        Self::derive(&["hub", connection.as_str(), hub_id])
    }

    /// The same name with other content is another message.
    pub fn from_file(connection: &ConnectionId, name: &str, content: &str) -> Self {
        Self::derive(&["file", connection.as_str(), name, content])
    }

    pub fn from_submission(namespace: &NamespaceId, idempotency_key: &str) -> Self {
        Self::derive(&["submission", namespace.as_str(), idempotency_key])
    }

    pub fn branch(self, pair: &Pair) -> Self {
        Self::derive(&["branch", &self.to_string(), pair.receiver.as_str(), pair.interface.as_str()])
    }

    pub fn part(self, index: usize) -> Self {
        Self::derive(&["part", &self.to_string(), &index.to_string()])
    }

    /// Of one of the files in this archive.
    pub fn packed(self, index: usize) -> Self {
        Self::derive(&["packed", &self.to_string(), &index.to_string()])
    }

    /// What stands for a message in the audit items of a datasource's move.
    pub fn from_move(datasource: &str, at: jiff::Timestamp) -> Self {
        Self::derive(&["move", datasource, &at.to_string()])
    }

    /// The same for one step of a command that changes a namespace's datasources, by the first of those.
    pub fn from_change(namespace: &NamespaceId, datasource: &str, at: jiff::Timestamp) -> Self {
        Self::derive(&["change", namespace.as_str(), datasource, &at.to_string()])
    }

    /// The same for the audit items of an `apply`.
    pub fn from_apply(version: u64, namespace: &NamespaceId) -> Self {
        Self::derive(&["apply", &version.to_string(), namespace.as_str()])
    }

    /// For a message that gridpost makes because of this one. `purpose` tells it from all others.
    pub fn sequel(self, purpose: &str) -> Self {
        Self::derive(&["sequel", &self.to_string(), purpose])
    }

    pub fn replay(self, run: &str) -> Self {
        Self::derive(&["replay", &self.to_string(), run])
    }

    /// A stable id for something that belongs to this message, such as its acknowledgement.
    pub fn related(self, purpose: &str) -> Uuid {
        Self::derive(&["related", &self.to_string(), purpose]).0
    }
}

impl FromStr for MessageId {
    type Err = InvalidName;

    fn from_str(text: &str) -> Result<Self, InvalidName> {
        text.parse().map(Self).map_err(|_| InvalidName::new(text, "message id", "a UUID"))
    }
}

impl fmt::Display for MessageId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ids_do_not_collide_when_text_moves_between_parts() {
        let first = MessageId::from_hub(&"ab".parse().unwrap(), "c");
        assert_ne!(first, MessageId::from_hub(&"a".parse().unwrap(), "bc"));
        assert_ne!(first, MessageId::from_submission(&"ab".parse().unwrap(), "c"));
    }

    #[test]
    fn names_cannot_leave_a_prefix() {
        for text in ["", "../x", "a/b", "a b", ".hidden", "a#b", "é"] {
            assert!(text.parse::<NamespaceId>().is_err(), "{text}");
        }
    }

    #[test]
    fn queue_names_count_characters() {
        assert!("é".repeat(128).parse::<QueueName>().is_ok());
        assert!("e".repeat(129).parse::<QueueName>().is_err());
    }

    #[test]
    fn a_wrong_check_digit_parses_and_is_noticed() {
        assert!(!"8716867000000".parse::<Ean13>().unwrap().has_valid_check_digit());
        assert!("8716867000030".parse::<Ean13>().unwrap().has_valid_check_digit());
    }
}
