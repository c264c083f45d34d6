//! One tenant's trouble keeps no other waiting.

use std::collections::BTreeSet;

use gridpost_domain::InboundToOutbound;
use gridpost_ledger::{Key, Queue};
use gridpost_simulation::twin::{Fault, GetReply, Operation, run};

use super::*;

/// `docs/guarantees.md` states it: for each queue that is shared, two time-outs of the peer that hangs.
const BOUND: Duration = Duration::from_secs(2 * 10 + 3);

fn post_for_c(world: &World, to: &str) -> MessageId {
    world.post("c", "Plain", note("Plain", &["c1"], "", to, "1"))
}

#[test]
fn a_tenant_whose_hub_or_receiver_hangs_delays_another_by_no_more_than_the_bound() {
    let modes = [InboundToOutbound::Always, InboundToOutbound::Never, InboundToOutbound::AfterFailure];
    for seed in 0..72 {
        run(seed, async |world| {
            let hanging = seed % 4;
            let root = ["Plain", "Ordered", "Quick"][seed as usize / 4 % 3];
            world
                .configure(|config| {
                    config.tuning.inbound_to_outbound = modes[seed as usize / 12 % 3];
                    config.connections.values_mut().for_each(|it| it.max_lists_per_minute = 100);
                })
                .await;
            (0..60).for_each(|number| _ = post(world, root, &format!("q{number}"), "x"));
            let hang_if = |hangs: bool| if hangs { Reaction::Hang } else { Reaction::Accept };
            {
                let mut state = world.state();
                state.concurrency = 1;
                state.hub_takes = Box::new(move |ack, _| hang_if(hanging == 0 && ack.mailbox.starts_with('1')));
                state.receiver = Box::new(move |call, _| hang_if(hanging >= 2 && call.pair.to_string() == "one/x"));
                state.hub_gives = Box::new(move |entry, _| {
                    if hanging == 1 && entry.mailbox.starts_with('1') { GetReply::Hang } else { GetReply::Proper }
                });
            }
            // The other has a receiver of its own, or another interface of the same one.
            let to = if hanging == 3 { "y" } else { "z" };
            let schedule = world.clone();
            tokio::task::spawn_local(async move { schedule.run_minutes(9).await });
            for _ in 0..4 {
                sleep(1 + seed % 9).await;
                let id = post_for_c(world, to);
                let posted_at = world.now();
                let polling = world.clone();
                tokio::task::spawn_local(async move { polling.poll(true).await });
                tokio::time::sleep(BOUND * 2).await;
                let state = world.state();
                let acknowledged = state.acknowledgements.iter().find(|it| it.message_id == id).map(|it| it.call.at);
                let delivered = state.deliveries.iter().find(|it| it.message_id == id).map(|it| it.at);
                let queues = if hanging == 3 && modes[seed as usize / 12 % 3] != modes[0] { 2 } else { 1 };
                let is_in_time = |at: Option<_>| at.is_some_and(|at| at < posted_at + BOUND * queues);
                assert!(
                    is_in_time(acknowledged) && is_in_time(delivered),
                    "{seed}: {posted_at} {acknowledged:?} {delivered:?}"
                );
            }
        });
    }
}

#[test]
fn down_is_a_property_of_the_pair() {
    run(1, async |world| {
        let interface_x = |reply| {
            move |call: &gridpost_simulation::twin::ReceiverCall, _: &mut _| {
                if call.pair.interface.as_str() == "x" { reply } else { Reaction::Accept }
            }
        };
        world.state().receiver = Box::new(interface_x(Reaction::Busy(None)));
        (0..30).for_each(|_| _ = post(world, "Plain", "", "x"));
        world.run_minutes(5).await;
        let calls_before = calls(world).len();
        let healthy = post_for_c(world, "y");
        poll_and_wait(world, 2).await;
        assert_eq!(arrivals(world), [healthy]);
        assert!(calls(world).len() <= calls_before + 2, "its success woke the dead interface's backlog");
    });
}

#[test]
fn one_queues_backlog_hides_no_others_work_from_sweep() {
    run(1, async |world| {
        let backlog = post(world, "Plain", "", "x");
        let other = post_for_c(world, "z");
        world.state().faults = Box::new(|operation, _| (operation == Operation::Deliver).then_some(Fault::CrashBefore));
        world.poll(false).await;
        sleep(5).await;
        world.state().end_faults();
        world.state().rings.clear();
        // The first moves them out of the fresh section, and the second lets the index catch up.
        sleep(30).await;
        world.sweep().await;
        world.sweep().await;
        // Older entries for the first queue, in the very shard of the other's.
        let entry_of =
            |id: MessageId| world.state().items[&gridpost_ledger::Message::key_of(id)].index.clone().unwrap();
        let model = entry_of(backlog);
        let partition = entry_of(other).key.partition;
        let older = model.key.sort.replace("0018000", "0017000");
        let key = |number| Key { partition: partition.clone(), sort: format!("{older}{number}") };
        world.state().index.extend((0..20_001).map(|number| (key(number), model.summary.clone())));
        sleep(120).await;
        world.sweep().await;
        sleep(5).await;
        assert_eq!(BTreeSet::from_iter(arrivals(world)), [backlog, other].into());
    });
}

#[test]
fn an_index_entry_that_cannot_be_read_stops_no_sweep() {
    run(1, async |world| {
        let ids = ["x", "z"].map(|to| post(world, "Plain", "", to));
        world.state().receiver = Box::new(|_, _| Reaction::Busy(None));
        poll_and_wait(world, 2).await;
        world.state().end_faults();
        world.state().rings.retain(|rung| !matches!(rung.queue, Queue::Receiver(_)));
        world.sweep().await;

        world.state().index.insert(Key { partition: "due#0".into(), sort: "0#".into() }, "unreadable".into());
        world.run_minutes(2).await;
        assert_eq!(BTreeSet::from_iter(arrivals(world)), ids.into());
    });
}

#[test]
fn small_documents_with_large_records_do_not_run_side_by_side() {
    run(1, async |world| {
        let with_series = |config: &mut gridpost_config::Config| {
            let plain = config.config_sets.get_mut("notes").unwrap().message_types.get_mut("Plain").unwrap();
            plain.versions[0].time_series = Some(gridpost_market::SeriesFormat::Cim);
        };
        world.configure(with_series).await;
        let label = "m".repeat(256);
        let span = "<start>2026-01-01T00:00Z</start><end>2026-02-15T00:00Z</end>";
        let series = format!(
            "<S><mRID>{label}</mRID><product>{label}</product><curveType>A03</curveType><Period><timeInterval>{span}\
             </timeInterval><resolution>PT1M</resolution><Point><position>1</position></Point></Period></S></Source>"
        );
        (0..2).for_each(|_| {
            _ = world.post("a", "Plain", note("Plain", &["a1"], "", "y", "1").replace("</Source>", &series))
        });
        world.state().receiver = Box::new(|_, _| Reaction::AcceptSlowly);
        world.state().concurrency = 1;
        world.run_minutes(1).await;
        let state = world.state();
        let [first, second] = &state.deliveries[..] else { panic!("{} calls", state.deliveries.len()) };
        assert!(first.body.len() > 40 << 20 && first.ends_at() <= second.at);
    });
}
