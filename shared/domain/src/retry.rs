use std::time::Duration;

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct RetryPolicy {
    pub max_attempts: u32,
    pub first_delay: Duration,
    pub max_delay: Duration,
}

impl Default for RetryPolicy {
    /// Outlasts three days, even when every jitter comes out short.
    fn default() -> Self {
        Self { max_attempts: 120, first_delay: Duration::from_secs(5), max_delay: Duration::from_secs(3600) }
    }
}

impl RetryPolicy {
    /// A mistyped `Retry-After` must not put a message away for years.
    pub const MAX_RETRY_AFTER: Duration = Duration::from_secs(24 * 3600);

    /// The wait after the `failures`th failure: doubled each time, then up to a quarter taken off by `random`.
    pub fn delay(&self, failures: u32, retry_after: Option<Duration>, random: u64) -> Duration {
        let doubled = self.first_delay.saturating_mul(2u32.saturating_pow(failures.saturating_sub(1)));
        let full = doubled.min(self.max_delay);
        let jittered = full - (full / 4000) * (random % 1001) as u32;
        jittered.max(retry_after.unwrap_or_default().min(Self::MAX_RETRY_AFTER))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn waits_double_up_to_the_maximum() {
        let policy = RetryPolicy::default();
        let waits = [1, 2, 3, 11, 4000].map(|failures| policy.delay(failures, None, 0).as_secs());
        assert_eq!(waits, [5, 10, 20, 3600, 3600]);
        assert_eq!(policy.delay(3, None, 1000).as_secs(), 15);
    }

    #[test]
    fn retry_after_lengthens_a_wait_up_to_a_day() {
        let wait = |seconds| RetryPolicy::default().delay(1, Some(Duration::from_secs(seconds)), 0).as_secs();
        assert_eq!([wait(1), wait(7200), wait(u64::MAX)], [5, 7200, 86_400]);
    }

    #[test]
    fn the_default_outlasts_three_days_at_its_shortest() {
        let policy = RetryPolicy::default();
        let total: Duration = (1..policy.max_attempts).map(|failures| policy.delay(failures, None, 1000)).sum();
        assert!(total > Duration::from_secs(72 * 3600), "{total:?}");
    }
}
