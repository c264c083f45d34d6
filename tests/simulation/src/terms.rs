//! A receiver's rate, closing hours and limit of one call.

use gridpost_config::Config;
use gridpost_domain::ClosingHours;

use crate::features::ReceiverTerms;

impl ReceiverTerms {
    pub fn apply_to(self, config: &mut Config) {
        let receiver = config.receivers.get_mut("one").unwrap();
        receiver.rate = self.rate.map(|rate| rate.parse().unwrap());
        receiver.closed = ClosingHours(self.closed.iter().map(|stretch| stretch.parse().unwrap()).collect());
        receiver.max_concurrency = if self.is_one_at_a_time { 1 } else { 5 };
    }
}
