//! The `roomd` command and the `curl` routes, against a simulated Cloudroom.

mod archive;
mod call;
mod compare;
mod completions;
mod conveniences;
mod events;
mod example_plans;
mod group_ids;
mod ids;
mod logs;
mod ls;
mod manual;
mod narrow;
mod output;
mod plan_files;
mod requests;
mod retry;
mod routes;
mod run;
mod send;
mod statusline;
mod stop;
mod tasks;
mod wait;
mod wait_all;
mod watch;

use std::fs::File;
use std::process::{Command, Stdio};

use roomd_tests::cloudroom::{CloudThread, NewThread, Turns};
use roomd_tests::json::text;
use roomd_tests::process::Spawned;
use roomd_tests::{Cloud, Run, World, eventually, eventually_some, programs};
use serde_json::Value;

/// Tries to clear the screen, set the title, forge a line and turn the text around.
const HOSTILE: &str =
    "evil\u{1b}[2J\u{1b}]0;owned\u{7}\r\nthr_forged0000  completed\u{202e}\u{9b}31m";

fn roomd(world: &World, arguments: &[&str]) -> Command {
    let mut command = world.command(programs::roomd());
    command.args(arguments);
    command
}

fn with_input(world: &World, arguments: &[&str], input: impl AsRef<[u8]>) -> Run {
    Run::of(roomd(world, arguments).stdin(File::open(world.write("input", input)).unwrap()))
}

#[track_caller]
fn json(world: &World, arguments: &[&str]) -> Value {
    Run::of(roomd(world, arguments).arg("--json")).json()
}

/// The error of a command that must fail.
#[track_caller]
fn error(world: &World, arguments: &[&str]) -> Value {
    let run = Run::of(roomd(world, arguments).arg("--json"));
    assert_eq!(run.status.code(), Some(1), "{run:#?}");
    serde_json::from_str::<Value>(&run.stdout).unwrap()["error"].take()
}

#[track_caller]
fn assert_in_order(shown: &str, parts: &[&str]) {
    let mut rest = shown;
    for part in parts {
        rest =
            rest.split_once(part).unwrap_or_else(|| panic!("no {part:?} in turn in:\n{shown}")).1;
    }
}

/// An idle thread that the person made in the app.
fn titled(cloud: &Cloud, title: &str) -> CloudThread {
    cloud.cloudroom.add_thread_with(NewThread { title: Some(title.into()), ..Default::default() })
}

/// Spawns a thread whose turns go on until the test ends them. Gives it with its request id.
fn running(cloud: &Cloud, prompt: &str) -> (CloudThread, String) {
    cloud.cloudroom.set_turns(Turns::Hold);
    let spawned = json(&cloud.world, &["spawn", prompt]);
    (cloud.cloudroom.thread(&text(&spawned["thread_id"])), text(&spawned["request_id"]))
}

/// Starts a plan whose turns go on until the test ends them, and gives its group.
fn run_plan(cloud: &Cloud, jobs: Value) -> String {
    cloud.cloudroom.set_turns(Turns::Hold);
    cloud.world.write("nightly.json", serde_json::json!({ "jobs": jobs }).to_string());
    text(&json(&cloud.world, &["run", "nightly.json"])["group"])
}

fn nth_thread(cloud: &Cloud, index: usize) -> CloudThread {
    eventually_some("the job starts", || cloud.cloudroom.threads().get(index).cloned())
}

/// A command that goes on, with its output in a file.
struct Background {
    program: Spawned,
    output: tempfile::NamedTempFile,
}

impl Background {
    fn start(world: &World, arguments: &[&str]) -> Self {
        let output = tempfile::NamedTempFile::new().unwrap();
        let mut command = roomd(world, arguments);
        command.stdout(output.reopen().unwrap()).stderr(Stdio::null());
        Self { program: world.spawn(&mut command), output }
    }

    fn printed(&self) -> String {
        String::from_utf8_lossy(&std::fs::read(self.output.path()).unwrap()).into_owned()
    }

    #[track_caller]
    fn expect(&self, text: &str) {
        eventually(&format!("{text:?} is printed"), || self.printed().contains(text));
    }
}
