//! One test binary, because each further one would cost a link.

#![expect(clippy::unwrap_used, reason = "a test's helpers may panic")]

mod archives;
mod documents;
mod libxml2;
mod properties;
mod signatures;
mod xpath;
mod xpath_libxml2;
