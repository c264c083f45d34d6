//! What needs the emulator: the local stack, the demo, chaos and the benchmark.

#![expect(clippy::unwrap_used, reason = "test support may panic")]

pub mod bench;
pub mod chaos;
pub mod console;
pub mod containers;
pub mod events;
pub mod example;
pub mod sending;
pub mod stack;
pub mod suppliers;
