use std::error::Error;

/// Why something that an earlier release stored cannot be used yet.
pub(crate) const NOT_MIGRATED: &str = "it is as gridpost 0.1 stored it; run `gridpost apply` to migrate it";

pub type Result<T, E = StorageError> = std::result::Result<T, E>;

/// Trouble with our own storage. It never means "not found" or "duplicate".
#[derive(Debug, thiserror::Error)]
pub enum StorageError {
    /// Someone else changed an item first. Nothing was written.
    #[error("the ledger item kept changing")]
    Conflict,
    /// A write that ends this way may or may not have happened.
    #[error("could not {action}")]
    Unavailable { action: String, source: Box<dyn Error + Send + Sync> },
    #[error("{what} cannot be read")]
    Unreadable { what: String, source: Box<dyn Error + Send + Sync> },
}

#[derive(Debug, thiserror::Error)]
#[error("it is being throttled")]
struct Throttled(#[source] Box<dyn Error + Send + Sync>);

#[derive(Debug, thiserror::Error)]
#[error("it is gone from the bucket, perhaps by ObjectRetentionDays")]
struct Missing;

#[derive(Debug, thiserror::Error)]
#[error("it is erased")]
struct Erased;

impl StorageError {
    /// It counts as missing too.
    pub fn erased(key: &str) -> Self {
        Self::unreadable(key, Erased)
    }

    pub fn is_erased(&self) -> bool {
        matches!(self, Self::Unreadable { source, .. } if source.is::<Erased>())
    }

    /// Unreadable for good.
    pub fn missing(key: &str) -> Self {
        Self::unreadable(key, Missing)
    }

    /// Never "not found": it is there, in a form that only the migration reads.
    pub fn not_migrated(what: &str) -> Self {
        Self::unreadable(what, NOT_MIGRATED)
    }

    pub fn is_missing(&self) -> bool {
        matches!(self, Self::Unreadable { source, .. } if source.is::<Missing>()) || self.is_erased()
    }

    /// Unavailable because too much is being asked of it.
    pub fn throttled(action: impl Into<String>, source: impl Into<Box<dyn Error + Send + Sync>>) -> Self {
        Self::unavailable(action, Throttled(source.into()))
    }

    pub fn is_throttled(&self) -> bool {
        matches!(self, Self::Unavailable { source, .. } if source.is::<Throttled>())
    }

    pub fn unavailable(action: impl Into<String>, source: impl Into<Box<dyn Error + Send + Sync>>) -> Self {
        Self::Unavailable { action: action.into(), source: source.into() }
    }

    pub fn unreadable(what: impl Into<String>, source: impl Into<Box<dyn Error + Send + Sync>>) -> Self {
        Self::Unreadable { what: what.into(), source: source.into() }
    }
}
