//! Everything the simulated server knows.

pub mod account;
pub mod agent;
pub mod attachment;
pub mod catalog;
pub mod checkout;
pub mod family;
pub mod git_reads;
pub mod history;
pub mod hub;
pub mod ids;
pub mod log;
pub mod lost_turns;
pub mod project;
pub mod record;
pub mod script;
pub mod sleep;
pub mod thread;
pub mod trace;
pub mod turn;
pub mod work;
pub mod workspace;

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Weak;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use parking_lot::Mutex;

use super::Variant;
use agent::Agent;
use thread::Thread;

pub struct State {
    pub host: Host,
    pub projects: project::Projects,
    /// In order of creation. Deleted threads stay, for the record.
    pub threads: Vec<Thread>,
    positions: HashMap<String, usize>,
}

/// What all threads share.
pub struct Host {
    pub variant: Variant,
    pub script: script::Script,
    pub catalog: Vec<catalog::Harness>,
    /// The bare repository that stands in for each GitHub repository that has one.
    pub origins: Vec<(String, PathBuf)>,
    pub account: account::Account,
    pub hub: hub::Hub,
    pub record: record::Record,
    /// The thread of each message id and the message's position there. Ids are server-wide.
    pub messages: HashMap<String, (String, usize)>,
    /// The thread of each spawn key that is still remembered.
    pub spawn_keys: HashMap<String, String>,
    /// The trace whose thread the next spawn gets.
    pub next_trace: Option<trace::Trace>,
    state: Weak<Mutex<State>>,
    runtime: tokio::runtime::Handle,
}

impl State {
    pub fn new(
        variant: Variant,
        state: Weak<Mutex<State>>,
        runtime: tokio::runtime::Handle,
    ) -> Self {
        let host = Host {
            variant,
            script: Default::default(),
            catalog: catalog::standard(),
            origins: Vec::new(),
            account: Default::default(),
            hub: Default::default(),
            record: Default::default(),
            messages: HashMap::new(),
            spawn_keys: HashMap::new(),
            next_trace: None,
            state,
            runtime,
        };
        State { host, projects: Default::default(), threads: Vec::new(), positions: HashMap::new() }
    }

    pub fn next_thread_id(&self) -> String {
        ids::opaque("thr", self.threads.len())
    }

    pub fn insert(&mut self, mut thread: Thread) {
        let project = self.projects.get(&thread.project_id);
        let is_its = |repo: &str| project.is_some_and(|project| project.is_on_github_as(repo));
        let origin = self.host.origins.iter().find(|(repo, _)| is_its(repo));
        thread.origin = origin.map(|(_, path)| path.clone());
        let source = thread.source_id.as_ref().or(thread.parent_id.as_ref());
        thread.source_checkout = source.and_then(|id| self.thread(id)?.checkout.clone());

        self.positions.insert(thread.id.clone(), self.threads.len());
        self.threads.push(thread);
    }

    /// Finds a thread, even a deleted one.
    pub fn thread(&self, id: &str) -> Option<&Thread> {
        self.positions.get(id).map(|&position| &self.threads[position])
    }

    /// Changes a thread, then lets its agent get on with whatever that made possible.
    pub fn change<T>(&mut self, id: &str, change: impl FnOnce(&mut Agent) -> T) -> Option<T> {
        let thread = &mut self.threads[*self.positions.get(id)?];
        let mut agent = Agent { thread, host: &mut self.host };
        let result = change(&mut agent);
        agent.advance();
        Some(result)
    }

    /// Changes every thread that `select` picks.
    pub fn change_all(&mut self, select: impl Fn(&Thread) -> bool, change: impl Fn(&mut Agent)) {
        for thread in self.threads.iter_mut().filter(|thread| select(thread)) {
            let mut agent = Agent { thread, host: &mut self.host };
            change(&mut agent);
            agent.advance();
        }
    }
}

impl Host {
    pub fn is_newer(&self) -> bool {
        self.variant == Variant::Newer
    }

    /// Changes a thread after a delay.
    pub fn later(
        &self,
        delay: Duration,
        thread_id: &str,
        change: impl FnOnce(&mut Agent) + Send + 'static,
    ) {
        let (state, thread_id) = (self.state.clone(), thread_id.to_owned());
        self.runtime.spawn(async move {
            tokio::time::sleep(delay).await;
            if let Some(state) = state.upgrade() {
                state.lock().change(&thread_id, change);
            }
        });
    }
}

/// Unix milliseconds.
pub fn now() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() as u64
}
