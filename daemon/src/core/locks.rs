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
pub struct LaneName {
    pub server: String,
    /// What the lane is for, such as `thread`.
    pub kind: &'static str,
    pub key: String,
}

#[derive(Default)]
pub struct Lanes(Mutex<HashMap<LaneName, Queue>>);

#[derive(Default)]
struct Queue {
    turn: Arc<tokio::sync::Mutex<()>>,
    members: usize,
    holder: Option<RequestId>,
}

/// The lane is held until this is dropped.
#[must_use]
pub struct Lane {
    lanes: &'static Lanes,
    name: LaneName,
    turn: Option<OwnedMutexGuard<()>>,
}

#[derive(Serialize)]
pub struct HeldLane {
    #[serde(flatten)]
    name: LaneName,
    request_id: Option<RequestId>,
    waiting: usize,
}

impl Lanes {
    /// Dropping the future gives up the place in the queue.
    pub async fn enter(&'static self, name: LaneName, request: &RequestId) -> Result<Lane> {
        let turn = self.join(&name)?;
        let mut lane = Lane { lanes: self, name, turn: None };
        lane.turn = Some(turn.lock_owned().await);
        if let Some(queue) = self.0.lock().get_mut(&lane.name) {
            queue.holder = Some(request.clone());
        }
        Ok(lane)
    }

    pub fn held(&self) -> Vec<HeldLane> {
        let describe = |(name, queue): (&LaneName, &Queue)| HeldLane {
            name: name.clone(),
            request_id: queue.holder.clone(),
            waiting: queue.members - 1,
        };
        let mut held: Vec<HeldLane> = self.0.lock().iter().map(describe).collect();
        held.sort_by_cached_key(|lane| (lane.name.kind, lane.name.key.clone()));
        held
    }

    fn join(&self, name: &LaneName) -> Result<Arc<tokio::sync::Mutex<()>>> {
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

impl Drop for Lane {
    fn drop(&mut self) {
        let mut queues = self.lanes.0.lock();
        let Some(queue) = queues.get_mut(&self.name) else { return };
        queue.members -= 1;
        if queue.members == 0 {
            queues.remove(&self.name);
        }
    }
}
