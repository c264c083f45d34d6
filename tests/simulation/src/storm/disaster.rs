//! The table is put back to an earlier moment, and an operator follows the runbook.

use std::rc::Rc;
use std::time::Duration;

use fastrand::Rng;
use gridpost_pipeline::audit;
use tokio::task::spawn_local;

use crate::chance::pick;
use crate::twin::{Backup, World};

/// For a world in which the audit has each operator's command. The functions die at any moment of the next minute.
pub(super) async fn lose_table(world: &Rc<World>, random: &mut Rng, backup: Backup) {
    let mut audited_until = world.now();
    let running = world.clone();
    spawn_local(async move { running.run_minutes(1).await });
    let within = pick(random, &[500, 2000, 6000, 50_000]);
    tokio::time::sleep(Duration::from_millis(random.u64(..within))).await;
    // With neither a record nor an audit item, nothing shows whom a message went to.
    let stores_records = world.state().story.stores_records();
    if !stores_records || random.u8(..4) == 0 {
        while !world.state().stream.is_empty() {
            let changes = std::mem::take(&mut world.state().stream);
            world.kill_functions();
            audit::write(&world.services.store, world.services.audit.as_ref(), &changes).await.unwrap();
        }
        audited_until = world.now();
    }
    world.state().story.forgotten = Some((audited_until, world.now()));
    world.restore(backup).await;
    let recovered = world.recover().await;
    world.state().violations.extend(recovered.unplaced.iter().map(|id| format!("it could not be restored: {id}")));
}
