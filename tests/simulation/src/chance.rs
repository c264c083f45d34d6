//! Choices and moments that a seed makes.

use std::time::Duration;

use fastrand::Rng;
use tokio::task::{JoinHandle, spawn_local};

pub(crate) fn pick<T: Copy>(random: &mut Rng, options: &[T]) -> T {
    options[random.usize(..options.len())]
}

/// Most of a minute's work happens in its first seconds.
pub(crate) fn at_some_moment(random: &mut Rng, act: impl AsyncFnOnce(&mut Rng) + 'static) -> JoinHandle<()> {
    let within = pick(random, &[1, 2000, 10_000, 50_000]);
    let mut random = random.fork();
    spawn_local(async move {
        tokio::time::sleep(Duration::from_millis(random.u64(..within))).await;
        act(&mut random).await;
    })
}
