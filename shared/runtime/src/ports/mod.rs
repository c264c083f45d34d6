//! The seams between the pipeline and the world. Everything runs on one thread, so no future needs to be `Send`.

mod calls;
mod channels;
mod folder;
mod hub;
mod storage;

use std::rc::Rc;

use jiff::Timestamp;

pub use self::calls::*;
pub use self::channels::*;
pub use self::folder::*;
pub use self::hub::*;
pub use self::storage::*;

/// Time and chance, which the simulation must control to replay a seed.
pub trait Clock {
    fn now(&self) -> Timestamp;
    fn random(&self) -> u64;
}

pub struct SystemClock;

impl Clock for SystemClock {
    #[expect(clippy::disallowed_methods, reason = "the one place that reads the real time")]
    fn now(&self) -> Timestamp {
        let now = Timestamp::now();
        Timestamp::from_millisecond(now.as_millisecond()).unwrap_or(now)
    }

    fn random(&self) -> u64 {
        let (high, low) = uuid::Uuid::new_v4().as_u64_pair();
        high ^ low
    }
}

/// The parts that talk to the world outside AWS.
pub struct Network {
    pub hubs: Rc<dyn Hubs>,
    pub channels: Rc<dyn NetworkChannels>,
}
