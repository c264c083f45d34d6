//! An attempt is ready to call a receiver that has limits, and asks when it may.

use std::time::Duration;

use gridpost_domain::{CallLimits, ReceiverId};
use jiff::Timestamp;

use crate::item::Entity;
use crate::throttle::Throttle;
use crate::transaction::{Applied, Transaction};
use crate::work::{Lease, Token};

pub struct Booking<'a> {
    pub receiver: &'a ReceiverId,
    pub limits: CallLimits,
    /// It ends with the caller's invocation.
    pub lease: Lease,
    /// What this commit may take. A time that has passed when it returns is of no use.
    pub notice: Duration,
    pub latest: Timestamp,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Booked {
    At(Timestamp),
    /// Another's call is under way.
    Taken,
    /// Until after `latest`.
    Full,
}

pub fn book_call(transaction: &mut Transaction, booking: &Booking<'_>) -> Applied<Booked> {
    let Booking { receiver, limits, lease, notice, latest } = *booking;
    let unused = Throttle::unused(receiver);
    let mut throttle = transaction.get(unused.key())?.unwrap_or(unused);
    if limits.is_one_at_a_time && throttle.is_taken(transaction.now) && throttle.caller != Some(lease) {
        return Ok(Booked::Taken);
    }
    let mut at = transaction.now;
    if let Some(rate) = limits.rate {
        at = throttle.next_call_at.max(at + notice);
        if at > latest {
            return Ok(Booked::Full);
        }
        throttle.next_call_at = at + rate.spacing();
    }
    throttle.caller = limits.is_one_at_a_time.then_some(lease);
    transaction.put(&throttle);
    Ok(Booked::At(at))
}

/// Lets the next call begin.
pub fn end_call(transaction: &mut Transaction, receiver: &ReceiverId, token: Token) -> Applied<()> {
    if let Some(mut throttle) = transaction.get::<Throttle>(Throttle::unused(receiver).key())?
        && throttle.caller.take().is_some_and(|lease| lease.token == token)
    {
        transaction.put(&throttle);
    }
    Ok(())
}
