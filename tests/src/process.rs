//! The processes that a test causes: its own children, and the daemon with its children.

use std::path::Path;
use std::process::{Child, ExitStatus};
use std::sync::Arc;
use std::time::Duration;
use std::{fs, iter};

use parking_lot::Mutex;
use rustix::process::{Signal, kill_process};
use sysinfo::{Pid, ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, System, UpdateKind};

use crate::wait::{eventually, poll};

/// Remembers when it started, so that a later process with the same id is never signalled.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Process {
    pub pid: u32,
    started: u64,
}

impl Process {
    /// The live process with this id. A zombie is not live.
    pub fn find(pid: u32) -> Option<Self> {
        let id = Pid::from_u32(pid);
        let system = survey(ProcessesToUpdate::Some(&[id]));
        let found = system.process(id).filter(|found| found.status() != ProcessStatus::Zombie)?;
        Some(Self { pid, started: found.start_time() })
    }

    /// The processes that were started with this `NAME=value`.
    pub fn with_variable(assignment: &str) -> Vec<Self> {
        let environments = ProcessRefreshKind::nothing().with_environ(UpdateKind::Always);
        let system = survey_with(ProcessesToUpdate::All, environments);
        let found = system.processes().values();
        let found = found.filter(|process| process.environ().iter().any(|it| it == assignment));
        found.map(|it| Self { pid: it.pid().as_u32(), started: it.start_time() }).collect()
    }

    pub fn cpu_time(self) -> Duration {
        let id = Pid::from_u32(self.pid);
        let cpu = ProcessRefreshKind::nothing().with_cpu();
        let system = survey_with(ProcessesToUpdate::Some(&[id]), cpu);
        Duration::from_millis(system.process(id).expect("a live process").accumulated_cpu_time())
    }

    pub fn is_alive(self) -> bool {
        Self::find(self.pid) == Some(self)
    }

    /// Its session's id. That can be 0, as in a container, where rustix's `getsid` panics.
    pub fn session(self) -> u32 {
        let id = Pid::from_u32(self.pid);
        let system = survey(ProcessesToUpdate::Some(&[id]));
        system.process(id).and_then(sysinfo::Process::session_id).expect("a live process").as_u32()
    }

    /// Does nothing to a process that has ended.
    pub fn signal(self, signal: Signal) {
        let pid = rustix::process::Pid::from_raw(self.pid.cast_signed());
        if self.is_alive()
            && let Some(pid) = pid
        {
            let _ = kill_process(pid, signal);
        }
    }

    #[track_caller]
    pub fn await_exit(self) {
        eventually(&format!("process {} exits", self.pid), || !self.is_alive());
    }

    /// Its children, theirs, and so on.
    pub fn descendants(self) -> Vec<Self> {
        let children = children_of(self.pid).into_iter().filter_map(Self::find);
        children.flat_map(|child| iter::once(child).chain(child.descendants())).collect()
    }
}

/// A child process, killed when this value or its world is dropped.
pub struct Spawned(pub(crate) Arc<Mutex<Child>>);

impl Spawned {
    pub fn pid(&self) -> u32 {
        self.0.lock().id()
    }

    pub fn signal(&self, signal: Signal) {
        let mut child = self.0.lock();
        if let Ok(None) = child.try_wait() {
            let _ = rustix::process::kill_process(rustix::process::Pid::from_child(&child), signal);
        }
    }

    /// Sends SIGKILL and waits for the exit.
    pub fn kill(&self) {
        let mut child = self.0.lock();
        let _ = child.kill();
        let _ = child.wait();
    }

    /// Waits for the exit.
    #[track_caller]
    pub fn exit_status(&self) -> ExitStatus {
        poll(|| self.0.lock().try_wait().ok()?).expect("the program exits")
    }
}

impl Drop for Spawned {
    fn drop(&mut self) {
        self.kill();
    }
}

/// Reads Linux's own lists where there are any, since a survey of all processes is slow.
fn children_of(pid: u32) -> Vec<u32> {
    if !Path::new("/proc/thread-self/children").exists() {
        let system = survey(ProcessesToUpdate::All);
        let all = system.processes().values();
        let children = all.filter(|process| process.parent() == Some(Pid::from_u32(pid)));
        return children.map(|child| child.pid().as_u32()).collect();
    }
    let mut children = Vec::new();
    // The process, or any of its threads, may end meanwhile.
    for thread in fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten() {
        let list = fs::read_to_string(thread.path().join("children")).unwrap_or_default();
        children.extend(list.split_whitespace().filter_map(|id| id.parse::<u32>().ok()));
    }
    children
}

fn survey(which: ProcessesToUpdate) -> System {
    survey_with(which, ProcessRefreshKind::nothing())
}

fn survey_with(which: ProcessesToUpdate, details: ProcessRefreshKind) -> System {
    let mut system = System::new();
    system.refresh_processes_specifics(which, true, details.without_tasks());
    system
}
