//! Erasing, and recovering from a restore.

use std::time::Duration;

use gridpost_operator::{Erasing, Erasure, Recovered, Tally, expire, recover};
use gridpost_runtime::{ApplyLock, Invocation, Survey};

use super::{Backup, Function, World};

const LONGEST_INVOCATION: Duration = Duration::from_secs(300);

impl World {
    /// Faults strike it as they do a function. `None` if it was cut short.
    pub async fn erase(&self, erasure: &Erasure) -> Option<Tally> {
        let token = self.take_apply_lock().await;
        self.state().story.erasures.push(erasure.clone());
        let erase = async |it: &Invocation<'_>| Erasing::new(it.services, erasure, false).run(&|_| {}).await.ok();
        let tally = self.invoke(Function::Expire, erase).await.flatten();
        ApplyLock::release(&self.services.store, token).await.unwrap();
        tally
    }

    /// One invocation of the function that carries out `keep_for`.
    pub async fn expire(&self) -> Option<Tally> {
        self.invoke(Function::Expire, async |invocation| expire(invocation).await.ok()).await.flatten()
    }

    pub fn kill_functions(&self) {
        let now = self.now();
        for life in self.state().lives.iter_mut().filter(|life| life.is_running) {
            life.is_killed = true;
            life.stopped_at.get_or_insert(now);
        }
    }

    /// Each function dies where it is, and the stack gets the table as it was.
    pub async fn restore(&self, backup: Backup) {
        self.kill_functions();
        self.state().restore(backup);
        self.jump(LONGEST_INVOCATION).await;
        self.caches.borrow_mut().clear();
    }

    pub async fn recover(&self) -> Recovered {
        let token = self.take_apply_lock().await;
        let store = &self.services.store;
        let recovering = Box::pin(recover(&self.services, token, &|| {}));
        let recovered = ApplyLock::keep_during(store, token, "operator", recovering).await.unwrap().unwrap();
        Survey::run(&self.services, None).await.unwrap();
        recovered
    }
}
