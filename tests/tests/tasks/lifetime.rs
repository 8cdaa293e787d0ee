//! What is left when a task, its Pi or the daemon goes: the record, and no process.

use std::fs;

use roomd_tests::json::merged;
use roomd_tests::model::{Gate, Reply};
use roomd_tests::pi::{Lab, await_end, dispatch};
use roomd_tests::process::Process;
use roomd_tests::{Agent, eventually, eventually_some, programs};
use rusqlite::Connection;
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::{assert_failed, result, status};

/// A task in the middle of a `bash` call.
struct Busy {
    agent: Agent,
    id: String,
    pi: Process,
    /// All of the daemon's descendants.
    processes: Vec<Process>,
    lab: Lab,
}

impl Busy {
    fn start() -> Self {
        let lab = Lab::new();
        let mut agent = lab.world.launch().env("PI_EXEC_ALLOW_TOOLS", "bash").start();
        let command = "sleep 600 & echo $PPID $! > pids.new; mv pids.new pids; wait";
        let reply = Reply::say("Running it.").and_call("bash", json!({"command": command}));
        let id = dispatch(&mut agent, merged(lab.task([reply]), json!({"tools": ["bash"]})));

        let pids = eventually_some("the command runs", || {
            fs::read_to_string(lab.project.join("pids")).ok()
        });
        let mut pids = pids.split_whitespace().map(|pid| Process::find(pid.parse().unwrap()));
        let (pi, sleep) = (pids.next().unwrap().unwrap(), pids.next().unwrap().unwrap());
        let journal = Connection::open(lab.world.paths().journal()).unwrap();
        eventually("the call is in the journal", || {
            let output = journal.query_row("SELECT output FROM tasks", [], |row| row.get(0));
            output.is_ok_and(|output: String| output.contains("sleep 600"))
        });
        let processes = lab.world.daemon().unwrap().descendants();
        assert!(processes.contains(&pi) && processes.contains(&sleep));
        Self { agent, id, pi, processes, lab }
    }

    /// Returns the last status, once it is sure that nothing is left and nothing ran again.
    fn aftermath(mut self) -> Value {
        self.processes.iter().for_each(|process| process.await_exit());
        let status = await_end(&mut self.agent, &self.id);
        assert_eq!(status["trace"][0]["state"], "error");
        assert_eq!(result(&mut self.agent, &self.id)["text"], "Running it.");
        assert_eq!(self.lab.model.requests().len(), 1);
        status
    }
}

/// After a failure, an orphaned command is nobody's descendant, so the world would miss it.
impl Drop for Busy {
    fn drop(&mut self) {
        self.processes.iter().for_each(|process| process.signal(Signal::KILL));
    }
}

#[test]
#[ignore = "needs Pi"]
fn a_cancel_inside_bash_leaves_no_process() {
    let mut busy = Busy::start();
    busy.agent.call("cancel_task", json!({"taskId": busy.id})).ok();
    assert!(!busy.pi.is_alive());
    assert_eq!(busy.aftermath()["state"], "aborted");
}

#[test]
#[ignore = "needs Pi"]
fn a_pi_that_hangs_is_killed_with_its_command() {
    let mut busy = Busy::start();
    busy.pi.signal(Signal::STOP);
    busy.agent.call("cancel_task", json!({"taskId": busy.id})).ok();
    assert_eq!(busy.aftermath()["state"], "aborted");
}

#[test]
#[ignore = "needs Pi"]
fn a_crash_of_pi_is_an_error_and_leaves_no_process() {
    let busy = Busy::start();
    busy.pi.signal(Signal::KILL);
    assert_failed(&busy.aftermath(), "pi_failed", "SIGKILL");
}

#[test]
#[ignore = "needs Pi"]
fn a_shutdown_ends_the_task_and_leaves_no_process() {
    let busy = Busy::start();
    busy.lab.world.roomd(&["shutdown"]).ok();
    assert!(!busy.pi.is_alive());
    assert_failed(&busy.aftermath(), "daemon_ended", "shut down");
}

#[test]
#[ignore = "needs Pi"]
fn a_killed_daemon_leaves_no_process_and_the_task_is_not_run_again() {
    let busy = Busy::start();
    busy.lab.world.kill_daemon();
    assert_failed(&busy.aftermath(), "daemon_ended", "killed");
}

#[test]
#[ignore = "needs Pi"]
fn an_upgrade_waits_for_a_running_task() {
    let lab = Lab::new();
    let installed = lab.world.home().join("bin");
    fs::create_dir(&installed).unwrap();
    programs::install(programs::room_mcp(), &installed.join("room-mcp"));
    let install = || {
        programs::install(programs::roomd(), &installed.join("new"));
        fs::rename(installed.join("new"), installed.join("roomd")).unwrap();
    };
    let launch = lab.world.launch().program(installed.join("room-mcp"));
    install();
    let mut agent = launch.clone().start();
    let gate = Gate::default();
    let id = dispatch(&mut agent, lab.task([Reply::say("Finished.").after(&gate)]));
    let old = lab.world.daemon().unwrap();

    install();
    let mut newcomer = launch.start();
    eventually("the model is asked", || !lab.model.requests().is_empty());
    assert_eq!(status(&mut newcomer, &id)["state"], "running");
    assert_eq!(lab.world.daemon(), Some(old));

    gate.open();
    old.await_exit();
    assert_eq!(await_end(&mut newcomer, &id)["state"], "done");
}
