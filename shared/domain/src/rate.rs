//! How often a receiver may be called.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Each call is booked in one item of the ledger, and more would queue up there.
const MOST_CALLS_A_SECOND: u32 = 25;
/// Calls are this much further apart than the rate demands. That covers a late start, the clocks and the network.
const MARGIN_PERCENT: u32 = 8;
const LATENESS_PERCENT: u32 = 3;
/// With four seconds between two clocks, that is what a minute's margin has left.
const MOST_LATENESS: Duration = Duration::from_millis(750);
const SECOND: Duration = Duration::from_secs(1);
const MINUTE: Duration = Duration::from_secs(60);

/// a rate such as "2/s" or "100/m"
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
pub struct Rate {
    /// No stretch of time as long as `window` has more.
    pub calls: u32,
    pub window: Duration,
}

/// What holds for all calls to one receiver, whichever function makes them.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct CallLimits {
    pub rate: Option<Rate>,
    pub is_one_at_a_time: bool,
}

impl Rate {
    /// From one call's booked time to the next one's.
    pub fn spacing(self) -> Duration {
        self.window * (100 + MARGIN_PERCENT) / 100 / self.calls
    }

    /// How long after its booked time a call may still begin.
    pub fn lateness(self) -> Duration {
        (self.window * LATENESS_PERCENT / 100).min(MOST_LATENESS)
    }
}

impl FromStr for Rate {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let malformed = || format!("{text:?} is not a whole number of calls with `/s` or `/m`");
        let (calls, unit) = text.split_once('/').ok_or_else(malformed)?;
        let calls: u32 = calls.trim().parse().ok().filter(|calls| *calls > 0).ok_or_else(malformed)?;
        let window = match unit.trim().to_ascii_lowercase().as_str() {
            "s" | "sec" | "second" => SECOND,
            "m" | "min" | "minute" => MINUTE,
            _ => return Err(malformed()),
        };
        if u64::from(calls) > u64::from(MOST_CALLS_A_SECOND) * window.as_secs() {
            return Err(format!("it is above {MOST_CALLS_A_SECOND}/s, where only `max_concurrency` limits the calls"));
        }
        Ok(Self { calls, window })
    }
}

impl fmt::Display for Rate {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}/{}", self.calls, if self.window == SECOND { "s" } else { "m" })
    }
}

impl TryFrom<String> for Rate {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<Rate> for String {
    fn from(rate: Rate) -> Self {
        rate.to_string()
    }
}
