//! One scheduled poll, and many mailboxes.

use std::cell::Cell;

use gridpost_config::Protocol;
use gridpost_hub::{PollRequest, Polled, helpers_for, poll, poll_with_helpers};
use gridpost_runtime::ports::{CallError, Failure};
use gridpost_simulation::twin::{Function, run};

use super::*;

async fn add_mailboxes(world: &World, count: usize) {
    let add = |config: &mut gridpost_config::Config| {
        for number in 0..count {
            let mut connection = config.connections["first"].clone();
            let mut schedule = config.schedules[0].clone();
            let (Protocol::ListGet(soap) | Protocol::MmcHub(soap)) = &mut connection.protocol else { unreachable!() };
            soap.hub.receiver_ean = format!("5{number:012}").parse().unwrap();
            schedule.id = format!("m{number}");
            schedule.connection = format!("m{number}").parse().unwrap();
            config.connections.insert(schedule.connection.clone(), connection);
            config.schedules.push(schedule);
        }
    };
    world.configure(add).await;
}

/// Each helper whose number is given fails after that many seconds. Returns how many were asked.
async fn poll_all(world: &World, failing: &[(usize, u64)]) -> (Polled, usize) {
    let asked = Cell::new(0);
    let ask = async |share: &PollRequest| {
        let number = asked.replace(asked.get() + 1);
        if let Some((_, seconds)) = failing.iter().find(|(own, _)| *own == number) {
            sleep(*seconds).await;
            return Err(CallError::new(Failure::Temporary, "throttled"));
        }
        Ok(world.invoke(Function::Poll, async |invocation| poll(invocation, share).await).await.unwrap())
    };
    let request = PollRequest::default();
    let polled = world.invoke(Function::Poll, async |invocation| poll_with_helpers(invocation, &request, ask).await);
    let polled = polled.await.unwrap();
    assert_eq!(helpers_for(&world.folder.borrow().config), asked.get());
    (polled, asked.get())
}

fn mailboxes_listed(world: &World) -> (usize, usize) {
    let lists = &world.state().lists;
    (lists.len(), std::collections::BTreeSet::from_iter(lists.iter().map(|(mailbox, _)| mailbox)).len())
}

#[test]
fn two_hundred_are_each_listed_once_by_twenty_invocations() {
    run(1, async |world| {
        add_mailboxes(world, 198).await;
        let id = post(world, "Plain", "", "x");
        let (Polled { here, by_helpers }, asked) = poll_all(world, &[]).await;
        assert_eq!((here.len(), by_helpers.len(), asked, mailboxes_listed(world)), (10, 190, 19, (200, 200)));
        sleep(5).await;
        assert_eq!(arrivals(world), [id]);
    });
}

#[test]
fn ten_need_no_helper() {
    run(1, async |world| {
        add_mailboxes(world, 8).await;
        assert_eq!((poll_all(world, &[]).await.1, mailboxes_listed(world)), (0, (10, 10)));
    });
}

#[test]
fn a_share_that_is_refused_is_polled_at_once_and_one_that_fails_late_is_an_error() {
    run(1, async |world| {
        add_mailboxes(world, 28).await;
        let (Polled { here, .. }, _) = poll_all(world, &[(0, 1), (1, 60)]).await;
        let errors = here.iter().filter(|line| line.errors == ["its poll did not report back: throttled"]).count();
        assert_eq!((mailboxes_listed(world), errors), ((20, 20), 10));
    });
}

#[test]
fn each_mailbox_gets_up_to_ten_acknowledgements_at_once_however_many_functions_run() {
    run(1, async |world| {
        world.state().concurrency = 0;
        for (namespace, point) in [("a", "a1"), ("c", "c1")] {
            (0..100).for_each(|_| _ = world.post(namespace, "Plain", note("Plain", &[point], "", "x", "1")));
        }
        world.poll(true).await;
        world.state().hub_takes = Box::new(|_, _| Reaction::Hang);
        world.state().concurrency = usize::MAX;
        // It only wakes the queues.
        world.freeze(Duration::ZERO);
        sleep(5).await;
        let mut under_way = std::collections::BTreeMap::<String, usize>::new();
        for ack in &world.state().acknowledgements {
            *under_way.entry(ack.mailbox.clone()).or_default() += 1;
        }
        assert!(under_way.len() == 2 && under_way.values().all(|count| (2..=10).contains(count)), "{under_way:?}");
    });
}

#[test]
fn an_acknowledgement_that_waits_for_another_attempt_holds_up_no_other() {
    run(1, async |world| {
        let waiting = post(world, "Plain", "", "x");
        let busy = Reaction::Busy(Some(Duration::from_secs(80)));
        world.state().hub_takes =
            Box::new(move |ack, _| if ack.message_id == waiting { busy } else { Reaction::Accept });
        poll_and_wait(world, 35).await;
        let later = [(); 8].map(|()| post(world, "Plain", "", "x"));
        poll_and_wait(world, 5).await;
        assert!(later.into_iter().all(|id| reason_codes(world, id) == ["000"]));
        world.state().end_faults();
        sleep(60).await;
        assert_eq!(reason_codes(world, waiting), ["000", "000"]);
    });
}
