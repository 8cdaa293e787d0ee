//! A turn that is larger than the cache, a 7 MB answer, and a thousand tells on one thread.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use roomd_tests::cloudroom::{CloudThread, PERSONAL, Route, Turns};
use roomd_tests::{Agent, Cloud};
use serde_json::{Value, json};

use crate::following::wake_up;
use crate::inputs::Inputs;
use crate::measure::{millis, peak_memory, row, sample, table, time, timed, written_bytes};

const ANSWER_BYTES: usize = 7_000_000;
const TURN_BYTES: usize = 600_000_000;
const OUTPUT_BYTES: usize = 300_000;

pub fn run() {
    table(&["Measure", "Figure", "Target"]);
    huge_answer();
    long_queue();
    huge_turn();
}

fn held_thread(cloud: &Cloud) -> CloudThread {
    let thread = cloud.cloudroom.add_thread(PERSONAL);
    thread.set_turns(Turns::Hold);
    thread
}

fn wait(agent: &mut Agent, id: &str, wait_ms: u64) -> Value {
    let arguments = json!({ "ids": [id], "wait_ms": wait_ms });
    agent.call("thread_wait", arguments).ok()["results"][0].take()
}

fn daemon_pid(cloud: &Cloud) -> u32 {
    cloud.world.daemon_pid().expect("a daemon")
}

fn huge_answer() {
    let (cloud, mut inputs) = (Cloud::new(), Inputs::new());
    cloud.cloudroom.stop_logging_requests();
    let (thread, mut agent) = (held_thread(&cloud), cloud.agent());
    let (other_thread, mut other) = (cloud.cloudroom.add_thread(PERSONAL), cloud.agent());
    let mut read_other = || {
        other.call("thread_get", json!({ "thread_id": other_thread.id })).ok();
    };
    read_other();

    let (answer, id) = (inputs.text(ANSWER_BYTES), thread.id.as_str());
    let mut measure = |label: &str, work: &mut dyn FnMut()| {
        let delay = worst_delay(&mut read_other, work);
        row(&format!("Another agent's worst delay, {label}"), format!("{delay:.1}"), "25");
        row("… the daemon's peak so far, MiB RSS", peak_memory(daemon_pid(&cloud)).round(), "80");
    };
    measure("while a 7 MB answer arrives", &mut || {
        wake_up(&mut agent, &thread, &answer);
        // The list waits until the answer has been stored.
        agent.call("thread_list", json!({})).ok();
    });
    measure("while `thread_get` and `thread_log` read it", &mut || {
        agent.call("thread_get", json!({ "thread_id": id })).ok();
        agent.call("thread_log", json!({ "id": id })).ok();
    });
    for command in ["wait", "show", "logs"] {
        let label = format!("while `roomd {command}` reads it");
        measure(&label, &mut || drop(cloud.world.roomd(&[command, id]).ok()));
    }

    let wake = sample(50, || wake_up(&mut agent, &thread, &inputs.text(1 << 20)));
    row("From a turn's end to the waiting agent, 1 MiB answer", wake, "23");
}

/// The longest that `probe` takes, in ms, when it is repeated throughout `work`.
fn worst_delay(probe: &mut (dyn FnMut() + Send), work: &mut dyn FnMut()) -> f64 {
    let (working, is_done) = mpsc::channel::<()>();
    std::thread::scope(|scope| {
        let prober = scope.spawn(move || {
            let mut worst = Duration::ZERO;
            while is_done.recv_timeout(Duration::from_millis(1)) == Err(RecvTimeoutError::Timeout) {
                worst = worst.max(time(&mut *probe));
            }
            millis(worst)
        });
        work();
        drop(working);
        prober.join().expect("the probe ends")
    })
}

fn long_queue() {
    let (few, many) = (cpu_of_queue(250), cpu_of_queue(1000));
    for (index, label) in ["to queue 250 and 1,000 tells", "to end them"].into_iter().enumerate() {
        let (few, many) = (few[index], many[index]);
        row(&format!("The daemon's CPU time {label}"), format!("{few:.0}, {many:.0}"), "");
        row("… their ratio", format!("{:.1}", many / few), "4");
    }
}

/// The daemon's CPU time in ms, to queue this many tells and then to follow each to its end.
fn cpu_of_queue(tells: usize) -> [f64; 2] {
    let (cloud, mut inputs) = (Cloud::new(), Inputs::new());
    cloud.cloudroom.stop_logging_requests();
    let (thread, mut agent) = (held_thread(&cloud), cloud.agent());
    thread.send("Keep the thread busy");
    wait(&mut agent, &thread.id, 0);
    let cpu = || millis(cloud.world.daemon().expect("a daemon").cpu_time());

    let at_start = cpu();
    for _ in 0..tells {
        let tell = json!({ "thread_id": thread.id, "prompt": inputs.text(200) });
        agent.call("thread_tell", tell).ok();
    }
    assert_eq!(wait(&mut agent, &thread.id, 0)["state"], "queued");
    let when_queued = cpu();
    for _ in 0..=tells {
        thread.finish();
        std::thread::sleep(Duration::from_millis(2));
    }
    assert_eq!(wait(&mut agent, &thread.id, 45_000)["state"], "completed");
    [when_queued - at_start, cpu() - when_queued]
}

fn huge_turn() {
    let (cloud, mut inputs) = (Cloud::new(), Inputs::new());
    let (thread, mut agent) = (held_thread(&cloud), cloud.agent());
    thread.send("Print everything");
    wait(&mut agent, &thread.id, 0);
    cloud.world.terminate_daemon();
    let output = inputs.text(OUTPUT_BYTES);
    (0..TURN_BYTES / OUTPUT_BYTES).for_each(|_| thread.call_tool("cat", json!({}), &output));
    thread.complete("Done.");

    for label in ["read on from its start", "read back from its end, with no cache"] {
        cloud.cloudroom.forget_requests();
        let (took, result) = timed(|| wait(&mut agent, &thread.id, 45_000));
        let state = result["state"].as_str().unwrap_or_default();
        row(&format!("A turn of 600 MB, {label}"), state, "completed");
        row("… seconds", format!("{:.1}", took.as_secs_f64()), "");
        row(
            "… requests for events, in pages of 4 MiB",
            cloud.cloudroom.count(Route::Events),
            "170",
        );
        row("… MB written", (written_bytes(daemon_pid(&cloud)) / 1e6).round(), "");
        row("… the daemon's peak, MiB RSS", peak_memory(daemon_pid(&cloud)).round(), "80");
        cloud.world.lose_cache();
    }
}
