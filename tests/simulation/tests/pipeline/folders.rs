//! Collecting files from a folder.

use std::cell::Cell;
use std::rc::Rc;

use gridpost_domain::{MessageId, State};
use gridpost_operator::find;
use gridpost_operator::health::{Health, UntakenFile};
use gridpost_simulation::features::{Afterwards, FolderSetting};
use gridpost_simulation::folders::id_of_file;
use gridpost_simulation::twin::{self, Fault, Operation, World};
use gridpost_simulation::{add_second_version, amount, note};

use super::{HOUR, arrivals, detail, poll_and_wait, shown};

const FOLDER: &str = "first";
const BUCKET: FolderSetting = FolderSetting { is_sftp: false, has_markers: false, after: Afterwards::Delete };
const SERVER: FolderSetting = FolderSetting { is_sftp: true, ..BUCKET };
const KEEPING: FolderSetting = FolderSetting { after: Afterwards::Keep, ..BUCKET };

async fn poll_folder(world: &World, setting: FolderSetting) {
    world.configure(|config| setting.apply_to(config, FOLDER)).await;
}

fn document(root: &str, value: u32) -> String {
    note(root, &["a1"], "p", "x", &value.to_string())
}

fn write(world: &World, name: &str, text: &str) -> MessageId {
    world.write_file(FOLDER, name, text.to_owned());
    id_of_file(FOLDER, name, text.as_bytes())
}

async fn untaken(world: &World) -> Vec<UntakenFile> {
    let config = world.folder.borrow().config.clone();
    Health::read(&world.services.store, &config, 100).await.unwrap().untaken_files
}

#[test]
fn one_fault_at_any_call_neither_loses_repeats_nor_reorders_a_file() {
    let settings = [BUCKET, KEEPING, FolderSetting { after: Afterwards::Move, ..SERVER }];
    for (setting, fault) in settings
        .iter()
        .flat_map(|it| [Fault::CrashBefore, Fault::CrashAfter, Fault::LoseReply].map(|fault| (*it, fault)))
    {
        let mut victim = 0;
        while strike(setting, fault, victim) {
            victim += 1;
        }
        assert!(victim > 12, "only {victim} calls were struck");
    }
}

/// Returns whether the poll made that many calls.
fn strike(setting: FolderSetting, fault: Fault, victim: u32) -> bool {
    twin::run(1, async |world| {
        poll_folder(world, setting).await;
        let ids = [3, 1, 2].map(|number| write(world, &format!("{number}.xml"), &document("Ordered", number)));
        let count = Rc::new(Cell::new(0));
        let counted = count.clone();
        world.state().concurrency = 0;
        world.state().faults = Box::new(move |_, _| (counted.replace(counted.get() + 1) == victim).then_some(fault));
        world.poll(true).await;
        world.state().end_faults();
        world.state().concurrency = usize::MAX;
        for _ in 0..3 {
            world.run_minutes(2).await;
            // Each time, what is finished leaves the ledger.
            world.jump(100 * 24 * HOUR).await;
        }
        assert_eq!(arrivals(world), [ids[1], ids[2], ids[0]], "{setting:?}, {fault:?} at call {victim}");
        let left = world.folder_twin(FOLDER).files.len();
        assert_eq!(left, if setting.after == Afterwards::Keep { 3 } else { 0 });
        count.get() > victim
    })
}

#[test]
fn a_name_is_a_new_message_only_with_other_bytes() {
    twin::run(1, async |world| {
        poll_folder(world, BUCKET).await;
        let mut ids = Vec::new();
        for value in [1, 1, 2, 1] {
            ids.push(write(world, "day.xml", &document("Plain", value)));
            poll_and_wait(world, 5).await;
            assert!(world.folder_twin(FOLDER).files.is_empty());
        }
        assert_eq!(arrivals(world), [ids[0], ids[2]]);
        let found = find(&world.services.store, "day.xml").await.unwrap();
        assert_eq!(Vec::from_iter(found.iter().map(|it| it.id())), [ids[0], ids[2]]);
    });
}

#[test]
fn a_kept_file_is_not_downloaded_again() {
    twin::run(1, async |world| {
        poll_folder(world, KEEPING).await;
        let count = amount(2000) as usize;
        for number in 0..count {
            write(world, &format!("{number:05}.xml"), &note("Plain", &["a1"], "p", "x", "1"));
        }
        while arrivals(world).len() < count {
            world.run_minutes(1).await;
        }
        world.jump(100 * 24 * HOUR).await;
        let items_read = world.state().items_read;
        world.poll(true).await;
        assert!(world.state().items_read - items_read < 20);
        assert_eq!(world.folder_twin(FOLDER).downloads, count);

        world.state().data.retain(|key, _| !key.starts_with("listed/"));
        world.run_minutes(3).await;
        assert_eq!((arrivals(world).len(), world.folder_twin(FOLDER).downloads), (count, 2 * count));
    });
}

#[test]
fn a_half_written_file_holds_only_the_ordered_files_behind_it() {
    twin::run(1, async |world| {
        poll_folder(world, SERVER).await;
        let whole = document("Ordered", 1);
        write(world, "1.xml", &whole[..50]);
        let ordered = write(world, "2.xml", &document("Ordered", 2));
        let plain = write(world, "3.xml", &document("Plain", 3));
        world.run_minutes(2).await;
        let stand_in = untaken(world).await[0].message_id;
        assert_eq!((arrivals(world), shown(world, stand_in)), (vec![plain], "waiting file_not_ready".to_owned()));
        world.run_minutes(6).await;
        assert_eq!(shown(world, stand_in), "failed file_not_ready");
        assert_eq!(world.folder_twin(FOLDER).downloads, 3);

        let first = write(world, "1.xml", &whole);
        world.run_minutes(1).await;
        assert_eq!(arrivals(world), [plain, first, ordered]);
        assert!(world.message(first).rank() < world.message(plain).rank());
        assert!(world.message(stand_in).state() == State::Cancelled && untaken(world).await.is_empty());
    });
}

#[test]
fn a_file_keeps_its_turn_through_a_renaming_and_leaves_it_to_no_other() {
    for is_renamed in [true, false] {
        twin::run(1, async |world| {
            poll_folder(world, FolderSetting { has_markers: true, ..BUCKET }).await;
            write(world, "1.xlm", &document("Ordered", 1));
            let behind = write(world, "2.xml", &document("Ordered", 2));
            write(world, "2.xml.done", "");
            world.run_minutes(1).await;
            let old = world.folder_twin(FOLDER).files.remove("1.xlm").unwrap();
            let new = write(world, "1.xml", &document("Ordered", if is_renamed { 1 } else { 3 }));
            if is_renamed {
                world.folder_twin(FOLDER).files.insert("1.xml".to_owned(), old);
            }
            write(world, "1.xml.done", "");
            world.run_minutes(1).await;
            assert_eq!(arrivals(world), if is_renamed { [new, behind] } else { [behind, new] });
        });
    }
}

#[test]
fn an_upload_with_no_file_behind_it_leaves_no_trace() {
    twin::run(1, async |world| {
        poll_folder(world, FolderSetting { has_markers: true, ..SERVER }).await;
        let id = write(world, "1.xml", &document("Ordered", 1));
        world.run_minutes(2).await;
        assert!(world.state().messages.is_empty());
        write(world, "1.xml.done", "");
        world.run_minutes(1).await;
        assert_eq!((arrivals(world), world.state().messages.len()), (vec![id], 1));
        assert!(world.folder_twin(FOLDER).files.is_empty());
    });
}

#[test]
fn a_marker_that_never_comes_needs_attention() {
    twin::run(1, async |world| {
        poll_folder(world, FolderSetting { has_markers: true, ..BUCKET }).await;
        write(world, "1.xml", &document("Ordered", 1));
        world.run_minutes(13).await;
        let stand_in = untaken(world).await[0].message_id;
        assert_eq!(shown(world, stand_in), "failed file_not_ready");
        assert_eq!(detail(world, stand_in), "the file stays in its folder: its marker 1.xml.done is not there");
    });
}

#[test]
fn a_file_that_is_given_up_stays_silent_until_it_changes() {
    twin::run(1, async |world| {
        poll_folder(world, KEEPING).await;
        write(world, "1.xml", "no XML");
        let behind = write(world, "2.xml", &document("Ordered", 2));
        poll_and_wait(world, 5).await;
        let stand_in = untaken(world).await[0].message_id;
        assert_eq!([stand_in, behind].map(|id| shown(world, id)), ["failed not_well_formed", "holding"]);
        world.cancel(stand_in, false).await;
        world.jump(100 * 24 * HOUR).await;
        world.run_minutes(2).await;
        assert_eq!((arrivals(world), untaken(world).await[0].state), (vec![behind], State::Cancelled));

        write(world, "1.xml", "still no XML");
        poll_and_wait(world, 5).await;
        assert_eq!(Vec::from_iter(untaken(world).await.iter().map(|it| it.state)), [State::Failed]);
    });
}

#[test]
fn removing_a_file_that_is_too_large_frees_those_behind_it() {
    twin::run(1, async |world| {
        poll_folder(world, BUCKET).await;
        world.write_file(FOLDER, "1.xml", vec![b' '; 64 * 1024 * 1024 + 1]);
        let behind = write(world, "2.xml", &document("Ordered", 2));
        poll_and_wait(world, 5).await;
        assert_eq!(shown(world, untaken(world).await[0].message_id), "failed too_large");
        assert_eq!(world.folder_twin(FOLDER).downloads, 1);
        assert!(arrivals(world).is_empty());
        world.folder_twin(FOLDER).files.remove("1.xml").unwrap();
        poll_and_wait(world, 5).await;
        assert_eq!((arrivals(world), untaken(world).await.len()), (vec![behind], 0));
    });
}

#[test]
fn a_document_of_no_type_holds_the_ordered_files_behind_it() {
    twin::run(1, async |world| {
        poll_folder(world, BUCKET).await;
        let ids =
            [("1.xml", "Ordered2"), ("2.xml", "Ordered")].map(|(name, root)| write(world, name, &document(root, 1)));
        poll_and_wait(world, 5).await;
        assert_eq!(ids.map(|id| shown(world, id)), ["failed unknown_message_type", "holding"]);
        world.configure(add_second_version).await;
        world.retry(ids[0]).await;
        world.run_minutes(1).await;
        assert_eq!(arrivals(world), ids);
    });
}

#[test]
fn a_server_that_fails_every_read_gets_few_stand_ins() {
    twin::run(1, async |world| {
        poll_folder(world, BUCKET).await;
        let ids = Vec::from_iter((10..40).map(|it| write(world, &format!("{it}.xml"), &document("Ordered", it))));
        world.state().faults = Box::new(|operation, _| (operation == Operation::Get).then_some(Fault::Refuse));
        poll_and_wait(world, 5).await;
        assert_eq!(untaken(world).await.len(), 3);
        world.state().end_faults();
        world.run_minutes(1).await;
        assert_eq!(arrivals(world), ids);
    });
}

#[test]
fn files_that_could_not_be_removed_go_once_they_can() {
    twin::run(1, async |world| {
        poll_folder(world, BUCKET).await;
        let ids = Vec::from_iter((10..40).map(|it| write(world, &format!("{it}.xml"), &document("Ordered", it))));
        world.folder_twin(FOLDER).is_read_only = true;
        let unremoved = async || {
            let config = world.folder.borrow().config.clone();
            Health::read(&world.services.store, &config, 1).await.unwrap().polls.swap_remove(0).unremoved
        };
        for _ in 0..2 {
            poll_and_wait(world, 30).await;
            assert_eq!(unremoved().await.unwrap(), "10.xml is taken, and cannot be removed: permission denied");
        }
        assert_eq!(world.folder_twin(FOLDER).downloads, 30 + 8);
        world.folder_twin(FOLDER).is_read_only = false;
        poll_and_wait(world, 5).await;
        assert_eq!((unremoved().await, arrivals(world)), (None, ids));
        assert!(world.folder_twin(FOLDER).files.is_empty());
    });
}

#[test]
fn a_restore_keeps_a_mended_file_before_those_that_waited_for_it() {
    twin::run(1, async |world| {
        poll_folder(world, BUCKET).await;
        write(world, "1.xml", "<Ordered>");
        let behind = write(world, "2.xml", &document("Ordered", 2));
        world.run_minutes(1).await;
        let backup = world.state().backup();
        let first = write(world, "1.xml", &document("Ordered", 1));
        world.state().concurrency = 0;
        world.poll(true).await;
        world.restore(backup).await;
        world.recover().await;
        world.state().concurrency = usize::MAX;
        write(world, "1.xml", &document("Ordered", 1));
        world.run_minutes(3).await;
        assert_eq!((arrivals(world), untaken(world).await.len()), (vec![first, behind], 0));
    });
}
