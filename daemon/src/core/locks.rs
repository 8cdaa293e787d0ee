//! Locks that make writes to one thing run one at a time, in order of arrival. A lock exists only in
//! memory, and only while someone holds it or waits for it, so there is nothing to clean up.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use serde::Serialize;
use tokio::sync::OwnedMutexGuard;

use super::journal::RequestId;
use super::{Code, Error, Result};

/// How many writes may hold or wait for one lock.
pub const MAX_QUEUE: usize = 256;

#[derive(Clone, PartialEq, Eq, Hash, Serialize)]
pub struct LockName {
    pub server: String,
    /// What it locks, such as `thread`.
    pub kind: &'static str,
    pub key: String,
}

#[derive(Default)]
pub struct KeyedLocks(Mutex<HashMap<LockName, Queue>>);

#[derive(Default)]
struct Queue {
    mutex: Arc<tokio::sync::Mutex<()>>,
    /// The holder and those who wait.
    members: usize,
    holder: Option<RequestId>,
}

/// The lock is held until this is dropped.
#[must_use]
pub struct LockGuard {
    locks: &'static KeyedLocks,
    name: LockName,
    guard: Option<OwnedMutexGuard<()>>,
}

#[derive(Serialize)]
pub struct HeldLock {
    #[serde(flatten)]
    name: LockName,
    request_id: Option<RequestId>,
    waiting: usize,
}

impl KeyedLocks {
    /// Dropping the future leaves the queue.
    pub async fn enter(&'static self, name: LockName, request: &RequestId) -> Result<LockGuard> {
        let mutex = self.join(&name)?;
        let mut lock = LockGuard { locks: self, name, guard: None };
        lock.guard = Some(mutex.lock_owned().await);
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
        if queue.members >= MAX_QUEUE {
            let message =
                format!("{MAX_QUEUE} writes already wait for {} {}.", name.kind, name.key);
            return Err(Error::new(Code::Overloaded, message));
        }
        queue.members += 1;
        Ok(queue.mutex.clone())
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
