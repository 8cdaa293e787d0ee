//! Writes to one thing take turns, first come first served. A lane exists only while someone holds
//! it or waits for it, and dies with the daemon, so there is nothing to clean up.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use serde::Serialize;
use tokio::sync::OwnedMutexGuard;

use super::journal::RequestId;
use super::{Code, Error, Result};

/// How many writes may hold or wait for one lane.
pub const DEPTH: usize = 256;

#[derive(Clone, PartialEq, Eq, Hash, Serialize)]
pub struct LockName {
    pub server: String,
    /// What the lane is for, such as `thread`.
    pub kind: &'static str,
    pub key: String,
}

#[derive(Default)]
pub struct KeyedLocks(Mutex<HashMap<LockName, Queue>>);

#[derive(Default)]
struct Queue {
    turn: Arc<tokio::sync::Mutex<()>>,
    members: usize,
    holder: Option<RequestId>,
}

/// The lane is held until this is dropped.
#[must_use]
pub struct LockGuard {
    locks: &'static KeyedLocks,
    name: LockName,
    turn: Option<OwnedMutexGuard<()>>,
}

#[derive(Serialize)]
pub struct HeldLock {
    #[serde(flatten)]
    name: LockName,
    request_id: Option<RequestId>,
    waiting: usize,
}

impl KeyedLocks {
    /// Dropping the future gives up the place in the queue.
    pub async fn enter(&'static self, name: LockName, request: &RequestId) -> Result<LockGuard> {
        let turn = self.join(&name)?;
        let mut lock = LockGuard { locks: self, name, turn: None };
        lock.turn = Some(turn.lock_owned().await);
        if let Some(queue) = self.0.lock().get_mut(&lock.name) {
            queue.holder = Some(request.clone());
        }
        Ok(lock)
    }

    pub fn held(&self) -> Vec<HeldLock> {
        let describe = |(name, queue): (&LockName, &Queue)| HeldLock {
            name: name.clone(),
            request_id: queue.holder.clone(),
            waiting: queue.members - 1,
        };
        let mut held: Vec<HeldLock> = self.0.lock().iter().map(describe).collect();
        held.sort_by_cached_key(|lock| (lock.name.kind, lock.name.key.clone()));
        held
    }

    fn join(&self, name: &LockName) -> Result<Arc<tokio::sync::Mutex<()>>> {
        let mut queues = self.0.lock();
        let queue = queues.entry(name.clone()).or_default();
        if queue.members >= DEPTH {
            let message = format!("{DEPTH} writes already wait for {} {}.", name.kind, name.key);
            return Err(Error::new(Code::Overloaded, message));
        }
        queue.members += 1;
        Ok(queue.turn.clone())
    }
}

impl Drop for LockGuard {
    fn drop(&mut self) {
        let mut queues = self.locks.0.lock();
        let Some(queue) = queues.get_mut(&self.name) else { return };
        queue.members -= 1;
        if queue.members == 0 {
            queues.remove(&self.name);
        }
    }
}
