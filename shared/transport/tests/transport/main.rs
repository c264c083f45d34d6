//! One test binary, because each further one would cost a link.

#![expect(clippy::unwrap_used, reason = "a test's helpers may panic")]

mod hub_client;
mod proxy;
mod sftp;
mod soap;
