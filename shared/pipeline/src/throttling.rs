//! Keeps the calls to a receiver within its `rate`, and one at a time where it wants that.
//!
//! An attempt books its call once it is ready to make it. The booking is what holds the limits. Before its claim, a
//! message also waits until the bookings are nearly used up, so that few attempts wait at a time.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use gridpost_domain::{CallLimits, ReceiverId, cause_chain};
use gridpost_ledger::commands::{Booked, Booking, book_call, end_call};
use gridpost_ledger::{Entity, Lease, Message, Result, Throttle, until};
use gridpost_runtime::Invocation;
use jiff::Timestamp;
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep};

/// A message is claimed when no call is booked further ahead than this.
const CLAIMED_AHEAD: Duration = Duration::from_secs(1);
/// An attempt that would wait longer for its call is given back.
const LONGEST_WAIT: Duration = Duration::from_secs(6);
const FIRST_NOTICE: Duration = Duration::from_millis(40);
const BETWEEN_LOOKS: Duration = Duration::from_millis(200);

/// One worker's messages that are not claimed yet.
#[derive(Default)]
pub(crate) struct WaitingRoom {
    /// For each receiver: when the next may be claimed.
    doors: RefCell<BTreeMap<ReceiverId, Rc<Mutex<Instant>>>>,
}

/// Permission to make one call at once.
pub(crate) struct Permit {
    /// Set where no other call may begin until this one has ended.
    held: Option<(ReceiverId, Lease)>,
}

/// `None` unless its next attempt would call a receiver that has limits.
pub(crate) fn limits_for<'m>(
    invocation: &Invocation<'_>,
    message: &'m Message,
) -> Option<(&'m ReceiverId, CallLimits)> {
    let config = invocation.config();
    let receiver = &message.phase().outbound()?.pair.receiver;
    let limits = config.receivers.get(receiver)?.call_limits()?;
    (!message.goes_into_a_file(config)).then_some((receiver, limits))
}

impl WaitingRoom {
    /// Returns how long the message would still have to wait, if that is past `last_start`.
    pub async fn wait(
        &self,
        invocation: &Invocation<'_>,
        message: &Message,
        last_start: Timestamp,
    ) -> Result<Option<Duration>> {
        let is_held = || message.hold(invocation.config(), invocation.now()).is_some();
        let Some((receiver, limits)) = limits_for(invocation, message).filter(|_| !is_held()) else { return Ok(None) };
        let new_door = || Rc::new(Mutex::new(Instant::now()));
        let door = self.doors.borrow_mut().entry(receiver.clone()).or_insert_with(new_door).clone();
        let mut opens_at = door.lock().await;
        loop {
            let unused = Throttle::unused(receiver);
            let throttle = invocation.services.store.get(unused.key()).await?.unwrap_or(unused);
            let now = invocation.now();
            let mut wait = opens_at.saturating_duration_since(Instant::now());
            if limits.rate.is_some() {
                wait = wait.max(until(now + CLAIMED_AHEAD, throttle.next_call_at));
            }
            if limits.is_one_at_a_time && throttle.is_taken(now) {
                wait = wait.max(BETWEEN_LOOKS);
            }
            if wait.is_zero() {
                // By then this message has booked its call, as a rule.
                *opens_at = Instant::now() + limits.rate.map_or(Duration::ZERO, |rate| rate.spacing() / 2);
                return Ok(None);
            } else if now + wait > last_start {
                return Ok(Some(wait));
            }
            sleep(wait).await;
        }
    }
}

impl Permit {
    /// Returns when the call may begin. `None` if that is too far off.
    pub async fn wait_for(invocation: &Invocation<'_>, message: &Message) -> Result<Option<Self>> {
        let Some((receiver, limits)) = limits_for(invocation, message) else { return Ok(Some(Self { held: None })) };
        let store = &invocation.services.store;
        let lease = invocation.claim_request(None).lease;
        let permit = Self { held: limits.is_one_at_a_time.then(|| (receiver.clone(), lease)) };
        let latest = invocation.now() + LONGEST_WAIT;
        let mut booking = Booking { receiver, limits, lease, notice: FIRST_NOTICE, latest };
        let outcome = loop {
            let at = match store.apply(|transaction| book_call(transaction, &booking)).await {
                Ok(Booked::At(at)) => at,
                Ok(Booked::Taken) if invocation.now() < latest => {
                    sleep(BETWEEN_LOOKS).await;
                    continue;
                }
                Ok(Booked::Taken | Booked::Full) => break Ok(None),
                Err(error) => break Err(error),
            };
            sleep(until(invocation.now(), at)).await;
            let lateness = until(at, invocation.now());
            if limits.rate.is_none_or(|rate| lateness <= rate.lateness()) {
                return Ok(Some(permit));
            }
            // It would come too close to the calls that are booked after it.
            booking.notice = 2 * (booking.notice + lateness);
        };
        permit.give_up(invocation).await;
        outcome
    }

    /// After the call, or in place of it.
    pub async fn give_up(self, invocation: &Invocation<'_>) {
        let Some((receiver, lease)) = self.held else { return };
        if let Err(error) = invocation.services.store.apply(|it| end_call(it, &receiver, lease.token)).await {
            tracing::warn!(error = cause_chain(&error), "the receiver's next call waits for this one's lease to end");
        }
    }
}
