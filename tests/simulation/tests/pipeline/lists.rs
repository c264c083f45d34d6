//! The lists behind `queues` and the console's pages.

use std::collections::BTreeSet;
use std::time::Duration;

use gridpost_domain::{AckState, MessageId, State};
use gridpost_ledger::{Shelf, Summary};
use gridpost_operator::{Filter, Kind, Page, Start, stuck_queues};
use gridpost_runtime::Newest;
use gridpost_runtime::ports::TimeRange;
use gridpost_simulation::altered;
use gridpost_simulation::questions::found_by;
use gridpost_simulation::twin::{Reaction, World, run};

use super::{arrivals, post, reply_to};

async fn pause(world: &World, is_paused: bool) {
    world.configure(|config| config.receivers.values_mut().for_each(|it| it.enabled = !is_paused)).await;
}

fn ids(page: &Page) -> Vec<MessageId> {
    page.messages.iter().map(|message| message.id()).collect()
}

#[test]
fn a_backlog_that_is_draining_shows_at_every_look_although_the_index_lags() {
    for (root, seed) in [("Ordered", 1), ("Ordered", 2), ("Plain", 3)] {
        run(seed, async |world| {
            pause(world, true).await;
            (0..45).for_each(|_| _ = post(world, root, "q", "x"));
            world.run_minutes(4).await;
            world.state().is_unruly = true;
            let sweeping = world.clone();
            let mut looks = 0;
            tokio::task::spawn_local(async move { sweeping.run_minutes(20).await });
            pause(world, false).await;
            while arrivals(world).len() < 45 {
                let most = 45 - arrivals(world).len();
                let queues = stuck_queues(&world.services.store).await.unwrap();
                let least = 45 - arrivals(world).len();
                let depth = queues.iter().map(|it| it.depth as usize).sum::<usize>();
                assert!(least < 3 || depth > 0, "{least} of {root} wait, and no queue shows");
                assert!(
                    root == "Plain" || least < 3 || (least..=most + 1).contains(&depth),
                    "{depth}, of {least} to {most}"
                );
                looks += 1;
                tokio::time::sleep(Duration::from_millis(20)).await;
            }
            assert!(root == "Plain" || looks > 5, "{looks}");
        });
    }
}

#[test]
fn each_row_shows_once_whatever_comes_or_goes_between_two_pages() {
    run(1, async |world| {
        let all = Vec::from_iter((0..109).map(|_| post(world, "Ordered", "q", "x")));
        reply_to(world, all[0], Reaction::Refuse, 1);
        world.run_minutes(5).await;
        let holding = Filter { state: Some(State::Holding), ..Filter::default() };
        let read = async |start| Page::read(&world.services, &holding, start, 100).await.unwrap();
        let first = read(Start::Skipping(0)).await;
        assert_eq!((first.messages.len(), first.total), (100, Some(108)));
        for id in &ids(&first)[..5] {
            world.cancel(*id, false).await;
        }
        (0..2).for_each(|_| _ = post(world, "Ordered", "q", "x"));
        world.run_minutes(2).await;
        let second = read(Start::OlderThan(first.older.unwrap())).await;
        assert_eq!((second.skipped, second.total, second.older, second.newer), (97, Some(105), None, None));
        assert!([ids(&first), ids(&second)].concat().iter().rev().eq(&all[1..]));
    });
}

#[test]
fn a_page_is_filled_after_filtering_and_reads_little_of_a_long_history() {
    run(1, async |world| {
        world.state().get_removes = true;
        let unanswered = [(); 2].map(|()| post(world, "Plain", "q", "x"));
        world.state().hub_takes = Box::new(|_, _| Reaction::Refuse);
        world.run_minutes(2).await;
        world.state().end_faults();
        for _ in 0..40 {
            (0..10).for_each(|_| _ = post(world, "Plain", "q", "x"));
            world.run_minutes(1).await;
        }
        let read = async |filter: &Filter, start| Page::read(&world.services, filter, start, 10).await.unwrap();
        for filter in [
            Filter { kind: Some(Kind::OwesAck), ..Filter::default() },
            Filter { ack: Some(AckState::Failed), ..Filter::default() },
        ] {
            let page = read(&filter, Start::Skipping(0)).await;
            assert_eq!((ids(&page), page.older), (vec![unanswered[1], unanswered[0]], None));
        }

        let all = Filter::default();
        let mut pages = Vec::new();
        world.state().items_read = 0;
        pages.push(read(&all, Start::Skipping(0)).await);
        assert!(world.state().items_read < 100, "{}", world.state().items_read);
        while let Some(cursor) = pages.last().unwrap().older {
            pages.push(read(&all, Start::OlderThan(cursor)).await);
        }
        assert!(pages.iter().flat_map(ids).rev().eq(found_by(world, all.clone()).await));
        assert_eq!(ids(&read(&all, Start::OlderThan(pages[7].newer.unwrap())).await), ids(&pages[6]));
    });
}

#[test]
fn a_queues_id_finds_its_own_rows_and_no_others() {
    run(1, async |world| {
        let mut expected = BTreeSet::new();
        for (root, queue, to) in [("Ordered", "p", "x"), ("Ordered", "q", "x"), ("Plain", "", "x"), ("Plain", "", "")] {
            expected.insert(Vec::from_iter((0..3).map(|_| post(world, root, queue, to))));
        }
        world.state().receiver = Box::new(|_, _| Reaction::Refuse);
        world.run_minutes(3).await;
        let mut listed = BTreeSet::new();
        for report in stuck_queues(&world.services.store).await.unwrap() {
            listed.insert(found_by(world, Filter { queue: Some(report.queue_id), ..Filter::default() }).await);
        }
        assert_eq!(listed, expected);
    });
}

#[test]
fn a_shelf_of_several_pages_is_read_whole_or_down_to_its_horizon() {
    run(1, async |world| {
        let store = &world.services.store;
        let id = post(world, "Plain", "q", "x");
        world.run_minutes(2).await;
        let first = world.message(id);
        let shelf = Shelf::Finished("a".parse().unwrap());
        for hundreds in 0..90 {
            let copy = |number: usize| {
                let received_at = first.received_at() + Duration::from_millis(number as u64 / 3);
                altered(&first, serde_json::json!({ "id": id.part(number), "received_at": received_at }))
            };
            store
                .apply(|transaction| Ok((0..100).map(|it| transaction.overwrite(&copy(100 * hundreds + it))).count()))
                .await
                .unwrap();
        }
        let Newest { found: all, horizon } = store.browse_newest(&shelf, TimeRange::ALL, usize::MAX).await.unwrap();
        assert_eq!((all.len(), BTreeSet::from_iter(all.iter().map(|it| it.id)).len(), horizon), (9001, 9001, None));
        let Newest { found: some, horizon } = store.browse_newest(&shelf, TimeRange::ALL, 2100).await.unwrap();
        let newer = |entries: &[Summary]| entries.iter().filter(|it| it.received_at > horizon.unwrap()).count();
        assert_eq!((some.len(), newer(&some)), (4 * 2100, newer(&all)));
    });
}
