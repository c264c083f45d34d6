//! The flat shapes in which messages and acknowledgements are stored, and the only conversions to and from them.
//!
//! The names and the order of their fields never change: earlier releases wrote them, and the dictionary that packs an
//! item is made of them. What an earlier format stored in another way is brought up to date as it is read.
//! Fields that contradict each other are no state, and make the item unreadable.

mod ack_job;
mod job;
mod message;
mod phase;

pub(crate) use self::ack_job::with_connection;
