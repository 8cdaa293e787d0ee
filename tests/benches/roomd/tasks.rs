//! Local tasks, with the real Pi and a scripted model.

use std::thread;
use std::time::Duration;

use roomd_tests::model::{Ending, Reply};
use roomd_tests::pi::{Lab, await_end, dispatch};
use roomd_tests::{Agent, Run, eventually, tools};
use serde_json::json;

use crate::floors;
use crate::measure::{Timing, memory, row, sample, table, time, timed};

const PAIRS: usize = 20;

/// What a task runs with, less the guard and the RPC mode.
const BARE: [&str; 11] = [
    "-p",
    "--no-session",
    "--offline",
    "--no-extensions",
    "--no-mcp",
    "--no-approve",
    "--no-skills",
    "--no-prompt-templates",
    "--no-themes",
    "--tools",
    "read,grep,find,ls",
];

pub fn run() {
    if tools::find("pi").is_none() {
        return println!("Skipped: Pi is not installed. Run `bash .ci/tools`.");
    }
    let lab = Lab::new();
    let mut agent = lab.world.agent();
    table(&["Measure", "Figure", "Target"]);
    calls(&lab, &mut agent);
    whole_task(&lab, &mut agent);
    flood(&lab, &mut agent);
}

fn calls(lab: &Lab, agent: &mut Agent) {
    let endless = || lab.task([read(), Reply::say("So far").ending(Ending::Stalled)]);
    let sync = floors::commit(&lab.world);
    let dispatched = sample(100, || {
        let task = endless();
        let (took, id) = timed(|| dispatch(agent, task));
        agent.call("cancel_task", json!({"taskId": id})).ok();
        took
    });
    row("`dispatch_task`", dispatched, &format!("5 over one sync, which takes {sync}"));

    let task = json!({"taskId": dispatch(agent, endless())});
    let status = |agent: &mut Agent| agent.call("get_status", task.clone()).ok();
    eventually("the task speaks", || status(agent)["text"] == "So far");
    row("`get_status`, running", sample(2000, || time(|| status(agent))), "0.3");
    agent.call("cancel_task", task.clone()).ok();
    row("`get_status`, ended", sample(2000, || time(|| status(agent))), "0.3");
}

/// The two take turns, so that a change in the machine's load falls on both.
fn whole_task(lab: &Lab, agent: &mut Agent) {
    let script = || lab.task([read(), Reply::say("It is grey.")]);
    let (mut bare, mut delegated) = (Vec::new(), Vec::new());
    for _ in 0..PAIRS {
        let mut pi = lab.world.command(tools::program("pi"));
        pi.current_dir(&lab.project).args(BARE).arg(script()["prompt"].as_str().unwrap());
        bare.push(time(|| assert_eq!(Run::of(&mut pi).ok().trim(), "It is grey.")));

        let task = script();
        delegated.push(time(|| {
            let id = dispatch(agent, task);
            assert_eq!(await_end(agent, &id)["state"], "done");
            assert_eq!(agent.call("get_result", json!({"taskId": id})).ok()["text"], "It is grey.");
        }));
        let daemon = lab.world.daemon().unwrap();
        eventually("Pi has exited", || daemon.descendants().is_empty());
    }
    let (bare, delegated) = (Timing::of(bare), Timing::of(delegated));
    row("A bare `pi -p` with one tool call", bare, "");
    row("The same as a task, from dispatch to result", delegated, "");
    row("Their ratio", format!("{:.3}", delegated.median / bare.median), "1.05");
}

fn flood(lab: &Lab, agent: &mut Agent) {
    let daemon = [lab.world.daemon_pid().unwrap()];
    row("The daemon so far, MiB RSS", format!("{:.1}", memory("Rss", &daemon)), "");
    for megabytes in [10, 100, 200] {
        let id = dispatch(agent, lab.task([Reply::say("x".repeat(megabytes * 1_000_000))]));
        let peak = thread::scope(|scope| {
            let ending = scope.spawn(|| assert_eq!(await_end(agent, &id)["state"], "done"));
            let mut peak = memory("Rss", &daemon);
            while !ending.is_finished() {
                thread::sleep(Duration::from_millis(5));
                peak = peak.max(memory("Rss", &daemon));
            }
            peak
        });
        row(&format!("Its peak while a task prints {megabytes} MB"), format!("{peak:.1}"), "flat");
    }
}

fn read() -> Reply {
    Reply::call("read", json!({"path": "notes.txt"}))
}
