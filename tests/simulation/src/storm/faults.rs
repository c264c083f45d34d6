//! How AWS and the peers misbehave.

use std::collections::BTreeMap;
use std::time::Duration;

use fastrand::Rng;
use jiff::Timestamp;

use crate::chance::pick;
use crate::twin::{Fault, GetReply, Operation, Reaction, World};

/// One of the `rare` ones, each once in `odds` times. Odds of 0 mean never.
fn rarely<T: Copy>(random: &mut Rng, odds: usize, rare: &[T]) -> Option<T> {
    rare.get((odds > 0).then(|| random.usize(..odds))?).copied()
}

pub(super) fn raise_faults(world: &World, random: &mut Rng) {
    let mut state = world.state();
    state.get_removes = random.bool();
    state.list_names_types = random.u8(..3) > 0;
    state.is_unruly = true;
    state.list_delay = Duration::from_secs(pick(random, &[0, 0, 4]));
    state.skew = Duration::from_millis(pick(random, &[0, 100, 2000]));
    state.concurrency = pick(random, &[1, 2, usize::MAX]);

    let odds = pick(random, &[0, 90, 240, 900]);
    let throttling_odds = pick(random, &[0, 0, 8]);
    state.faults = Box::new(move |operation, random| {
        use Fault::*;
        let is_call = matches!(operation, Operation::Deliver | Operation::Acknowledge | Operation::Get);
        let odds = if operation == Operation::ReadLedger { odds * 4 } else { odds };
        rarely(random, odds, &[CrashBefore, CrashAfter, Refuse, LoseReply, RepeatedWrite, Conflict]).or_else(|| {
            let throttled = rarely(random, throttling_odds, &[ThrottleAfter]);
            if is_call { throttled } else { None }
        })
    });
    let odds = pick(random, &[0, 16, 50]);
    state.hub_gives = Box::new(move |_, random| {
        use GetReply::*;
        let odd = [Bare, CutOff, Garbled, ErrorDocument, HtmlPage, Fault(200), Fault(500), Hang];
        rarely(random, odds, &odd).unwrap_or(Proper)
    });
    let mut hub = moods(random);
    state.hub_takes = Box::new(move |ack, random| hub(ack.mailbox.clone(), ack.call.at, random));
    let mut receivers = moods(random);
    state.receiver = Box::new(move |call, random| receivers(call.pair.to_string(), call.at, random));
}

/// Peers that spoil a call now and then, and each have outages of their own.
fn moods(random: &mut Rng) -> impl FnMut(String, Timestamp, &mut Rng) -> Reaction + use<> {
    let odds = pick(random, &[0, 7, 15, 40]);
    let outage_odds = pick(random, &[0, 0, 4]);
    let mut down_until: BTreeMap<String, Timestamp> = BTreeMap::new();
    move |peer, now, random| {
        use Reaction::*;
        let down_until = down_until.entry(peer).or_default();
        if *down_until > now {
            return pick(random, &[Busy(None), Busy(None), Hang, Deny]);
        }
        if let Some(seconds) = rarely(random, outage_odds, &[100]) {
            *down_until = now + Duration::from_secs(random.u64(..seconds));
            return Busy(None);
        }
        let odd = [Busy(None), Busy(Some(Duration::from_secs(20))), Refuse, Deny, Hang, AcceptSlowly];
        rarely(random, odds, &odd).unwrap_or(Accept)
    }
}
