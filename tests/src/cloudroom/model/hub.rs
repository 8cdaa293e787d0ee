//! The open WebSockets, what each subscribed to, and the change notices that go out to them.

use std::collections::{BTreeMap, HashSet};

use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

#[derive(Clone, Debug, Deserialize, PartialEq, Eq, Hash)]
#[serde(tag = "kind", rename_all = "kebab-case", rename_all_fields = "camelCase")]
#[serde(deny_unknown_fields)]
pub enum Target {
    ThreadDetail { thread_id: String },
    ThreadList {},
    ProjectDetail { project_id: String },
    ProjectList {},
    System {},
}

#[derive(Default)]
pub struct Hub {
    sockets: BTreeMap<u64, Socket>,
    opened: u64,
}

pub struct Socket {
    pub targets: HashSet<Target>,
    /// A frozen socket stays open and says nothing, like one whose peer has vanished.
    frozen: bool,
    outbox: UnboundedSender<String>,
}

impl Socket {
    pub fn send(&self, frame: &Value) {
        if !self.frozen {
            // The receiver goes away just before the socket is removed.
            let _ = self.outbox.send(frame.to_string());
        }
    }
}

impl Hub {
    /// Adds a socket. Its frames come out of the receiver, which ends if the socket is dropped.
    pub fn open(&mut self) -> (u64, UnboundedReceiver<String>) {
        let (outbox, frames) = unbounded_channel();
        self.opened += 1;
        self.sockets.insert(self.opened, Socket { targets: HashSet::new(), frozen: false, outbox });
        (self.opened, frames)
    }

    pub fn socket(&mut self, id: u64) -> Option<&mut Socket> {
        self.sockets.get_mut(&id)
    }

    pub fn close(&mut self, id: u64) {
        self.sockets.remove(&id);
    }

    pub fn drop_all(&mut self) {
        self.sockets.clear();
    }

    pub fn freeze_all(&mut self) {
        self.sockets.values_mut().for_each(|socket| socket.frozen = true);
    }

    pub fn live(&self) -> impl Iterator<Item = &Socket> {
        self.sockets.values().filter(|socket| !socket.frozen)
    }

    /// Sends a frame once to each socket that subscribed to any of `targets`.
    pub fn publish(&self, targets: &[Target], frame: &Value) {
        let subscribed = |socket: &&Socket| targets.iter().any(|t| socket.targets.contains(t));
        self.live().filter(subscribed).for_each(|socket| socket.send(frame));
    }

    pub fn project_changed(&self, id: &str, change: &str) {
        let targets = [Target::ProjectList {}, Target::ProjectDetail { project_id: id.to_owned() }];
        let notice = json!({"type": "changed", "entity": "project", "id": id, "changes": [change]});
        self.publish(&targets, &notice);
    }
}
