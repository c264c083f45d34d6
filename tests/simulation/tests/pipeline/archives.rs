//! Archives, by each way in.

use std::cell::Cell;
use std::rc::Rc;

use gridpost_domain::{Code, MessageId, Qos};
use gridpost_ledger::commands::Replayed;
use gridpost_ledger::{Overrides, keys};
use gridpost_pipeline::ingest::{Caller, Submission, SubmitError, submit};
use gridpost_runtime::Invocation;
use gridpost_runtime::ports::Blob;
use gridpost_simulation::archives::{as_get_response, gzip_of, zip_of};
use gridpost_simulation::erasing::{erasure_of, stored_readings};
use gridpost_simulation::features::MeterSetting;
use gridpost_simulation::meters::{self, Series};
use gridpost_simulation::note;
use gridpost_simulation::twin::{self, Fault, Function, Operation, World};

use super::{HOUR, arrivals, poll_and_wait, post, shown};

fn ordered(value: usize) -> String {
    note("Ordered", &["a1"], "p", "x", &value.to_string())
}

fn notes(count: usize) -> Vec<u8> {
    zip_of((0..count).rev().map(|number| (format!("{number:03}.xml"), ordered(number))))
}

fn post_archive(world: &World, archive: &[u8]) -> MessageId {
    world.post("a", "Ordered", as_get_response(archive))
}

async fn submit_bytes(
    world: &Rc<World>,
    bytes: &[u8],
    overrides: Overrides,
    schedule: Option<&str>,
) -> Result<MessageId, SubmitError> {
    let namespace = || "a".parse().unwrap();
    let request = async |invocation: &Invocation<'_>| {
        let submission = Submission {
            caller: Caller::Operator("ann".to_owned()),
            namespace: namespace(),
            idempotency_key: Some("key".to_owned()),
            overrides: overrides.clone(),
            schedule: schedule.map(str::to_owned),
            payload: Blob::as_received(bytes.to_vec().into(), None),
        };
        submit(invocation, submission).await.map(drop)
    };
    world.invoke(Function::Ingest, &request).await.unwrap()?;
    Ok(MessageId::from_submission(&namespace(), "key"))
}

#[test]
fn one_crash_at_any_write_keeps_its_files_once_each_and_between_their_neighbours() {
    let mut victim = 0;
    while crash_while_unpacking(victim) {
        victim += 1;
    }
    assert!(victim > 60, "only {victim} calls were struck");
}

fn crash_while_unpacking(victim: u32) -> bool {
    twin::run(1, async |world| {
        let before = post(world, "Ordered", "p", "x");
        let archive = post_archive(world, &notes(35));
        let after = post(world, "Ordered", "p", "x");
        let count = Rc::new(Cell::new(0));
        let counted = count.clone();
        world.state().faults = Box::new(move |operation, _| {
            let is_write = matches!(operation, Operation::Commit | Operation::WriteBlob);
            (is_write && counted.replace(counted.get() + 1) == victim).then_some(Fault::CrashAfter)
        });
        world.run_minutes(6).await;
        let expected = [before].into_iter().chain((0..35).map(|index| archive.packed(index))).chain([after]);
        let mut landed = arrivals(world);
        landed.dedup();
        assert_eq!(landed, Vec::from_iter(expected), "at write {victim}");
        assert_eq!(shown(world, archive), "unpacked");
        assert!(world.message(archive.packed(34)).rank() < world.message(after).rank());
        count.get() > victim && victim < 70
    })
}

#[test]
fn its_files_stay_before_a_long_queue_that_has_formed_behind_it() {
    twin::run(1, async |world| {
        let archive = post_archive(world, &notes(2));
        let later = Vec::from_iter((0..30).map(|_| post(world, "Ordered", "p", "x")));
        world.state().faults = Box::new(|operation, _| (operation == Operation::ReadBlob).then_some(Fault::Refuse));
        poll_and_wait(world, 20).await;
        assert_eq!(shown(world, later[29]), "holding");
        world.state().end_faults();
        world.run_minutes(3).await;
        assert_eq!(arrivals(world), [vec![archive.packed(0), archive.packed(1)], later].concat());
    });
}

#[test]
fn a_file_that_fails_holds_its_queue_where_nothing_is_split() {
    twin::run(1, async |world| {
        let unrouted = note("Ordered", &["a1"], "p", "", "1");
        let archive = post_archive(world, &zip_of([("1.xml", unrouted)]));
        poll_and_wait(world, 40).await;
        let [same, other] = ["p", "q"].map(|queue| post(world, "Ordered", queue, "x"));
        poll_and_wait(world, 40).await;
        let states = [archive.packed(0), same, other].map(|id| shown(world, id));
        assert_eq!(states, ["failed no_receiver", "holding", "delivered"]);
    });
}

#[test]
fn one_that_cannot_be_unpacked_is_rejected_and_stops_nothing() {
    twin::run(1, async |world| {
        let nested = post_archive(world, &zip_of([("inner.zip", notes(1))]));
        let with_text = post_archive(world, &zip_of([("1.txt", "Dear partner".to_owned()), ("2.xml", ordered(1))]));
        let after = post(world, "Ordered", "p", "x");
        poll_and_wait(world, 20).await;
        assert_eq!(
            [nested, with_text.packed(0)].map(|id| shown(world, id)),
            ["rejected bad_archive", "rejected not_well_formed"]
        );
        assert!(world.message(nested).is_unheard() && world.message(with_text.packed(0)).is_unheard());
        assert_eq!(arrivals(world), [with_text.packed(1), after]);
        let acknowledged = Vec::from_iter(world.state().acknowledgements.iter().map(|ack| ack.message_id));
        assert_eq!(acknowledged.len(), 2);
        assert!(acknowledged.contains(&with_text.packed(1)));
    });
}

#[test]
fn its_files_can_be_replayed_and_it_cannot() {
    twin::run(1, async |world| {
        let archive = post_archive(world, &gzip_of(ordered(1)));
        poll_and_wait(world, 20).await;
        let replay = async |id| world.as_operator("ann", async |it| it.replay(id, None, "1").await).await;
        assert!(matches!(replay(archive).await, Replayed::Refused(reason) if reason.contains("replay its files")));
        let Replayed::As(again) = replay(archive.packed(0)).await else { panic!("it was refused") };
        world.run_minutes(1).await;
        assert_eq!(arrivals(world), [archive.packed(0), again]);
    });
}

#[test]
fn a_submitters_choices_go_to_each_file_once() {
    twin::run(1, async |world| {
        let overrides = Overrides { qos: Some(Qos::ExactlyOnceInOrder), queue_name: Some("mine".parse().unwrap()) };
        let archive = zip_of([1, 2].map(|number| (number, note("Plain", &["a1"], "p", "x", "1"))));
        let id = submit_bytes(world, &archive, overrides.clone(), None).await.unwrap();
        world.run_minutes(1).await;
        world.jump(100 * 24 * HOUR).await;
        submit_bytes(world, &archive, overrides, None).await.unwrap();
        world.run_minutes(1).await;
        assert_eq!(arrivals(world), [id.packed(0), id.packed(1)]);
        assert!(world.state().deliveries.iter().all(|call| call.headers["Gridpost-Queue-Name"] == "mine"));
    });
}

#[test]
fn a_submitted_one_that_is_cut_off_stores_nothing() {
    twin::run(1, async |world| {
        let refusal = submit_bytes(world, &notes(3)[..200], Overrides::default(), None).await;
        assert!(matches!(refusal, Err(SubmitError::Unusable(problem)) if problem.code == Code::NotWellFormed));
        assert!(!world.state().data.keys().any(|key| key.starts_with("payloads/")));
    });
}

#[test]
fn a_submitted_bundle_has_the_owners_of_its_namespaces_schedule_only() {
    twin::run(1, async |world| {
        MeterSetting::PROVIDER.publish(world).await;
        let bundle = meters::document("k", 1, "p", &[Series::of("of-b", 1), Series::of("of-c", 1)]);
        let archive = zip_of([("bundle.xml", bundle)]);
        for others in ["second", "none"] {
            let refusal = submit_bytes(world, &archive, Overrides::default(), Some(others)).await;
            assert!(matches!(refusal, Err(SubmitError::UnknownSchedule)));
        }
        let id = submit_bytes(world, &archive, Overrides::default(), Some(meters::CONNECTION)).await.unwrap();
        world.run_minutes(1).await;
        let mut takers = Vec::from_iter(world.state().deliveries.iter().map(|call| call.namespace().to_owned()));
        takers.sort();
        assert_eq!(takers, ["b", "c"]);
        assert_eq!([id, id.packed(0)].map(|id| world.message(id).namespace().to_string()), ["gridpost.shared"; 2]);
    });
}

#[test]
fn it_goes_with_the_first_reading_that_is_erased_and_its_other_files_stay() {
    twin::run(1, async |world| {
        MeterSetting::PROVIDER.publish(world).await;
        let files = ["of-b", "of-c"].map(|point| (point, meters::document(point, 1, "p", &[Series::of(point, 1)])));
        let archive = meters::post(world, as_get_response(&zip_of(files)));
        world.run_minutes(2).await;
        world.jump(100 * 24 * HOUR).await;
        let is_gone = || world.state().data[&keys::payload(archive)].marks.is_wholly_erased();
        world.erase(&erasure_of("a", Some("of-b"), None)).await.unwrap();
        assert!(!is_gone());
        world.erase(&erasure_of("b", Some("of-b"), None)).await.unwrap();
        assert!(is_gone() && world.state().old_versions[&keys::payload(archive)].iter().all(Option::is_none));
        let left = stored_readings(&world.state());
        assert!(left.values().flatten().all(|booking| booking.slot.point == "of-c"));
        assert!(left.contains_key(&keys::part(archive.packed(1))));
    });
}
