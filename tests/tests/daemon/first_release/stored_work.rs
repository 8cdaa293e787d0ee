//! Upgrading in the middle of a day's work, with the old release's agents still connected.

use roomd_tests::agent::Launch;
use roomd_tests::cloudroom::{CloudThread, Fault, Route};
use roomd_tests::hook::{RECORD, heard, set_hook};
use roomd_tests::json::with;
use roomd_tests::model::{self, Model};
use roomd_tests::pi;
use roomd_tests::terminal::Terminal;
use serde_json::Value;

use super::*;
use crate::tell_in_flight;

/// A machine on which release 0.1.0 is installed, with the real Pi.
struct OldMachine {
    cloud: Cloud,
    model: Model,
    install: Install,
}

impl OldMachine {
    fn new() -> Self {
        let (cloud, model) = (Cloud::new(), Model::start());
        pi::install(&cloud.world, &model);
        cloud.world.set("ROOMD_TOOLSETS", "threads,follow,tasks");
        cloud.world.write("project/notes.txt", "the cat is grey\n");
        let install = Install::copied_from(&cloud.world, "bin", &old_folder());
        Self { cloud, model, install }
    }

    fn launch(&self) -> Launch<'_> {
        self.cloud.world.launch().program(self.install.shim())
    }

    /// Installs this build, and has its first shim ask the old daemon to make way.
    fn begin_upgrade(&self) -> Agent {
        assert!(daemon_is_old(&self.cloud.world));
        Install::built(&self.cloud.world, "bin");
        self.launch().spawn()
    }

    fn await_new_daemon(&self) {
        eventually("the new daemon answers", || {
            let status = self.cloud.world.http("GET", "/v1/status");
            status.is_ok_and(|status| status.body.contains(env!("CARGO_PKG_VERSION")))
        });
    }

    fn task(&self, prompt: &str, reply: model::Reply) -> Value {
        self.model.play(prompt, [reply]);
        with_id(json!({"prompt": prompt, "cwd": self.cloud.world.home().join("project")}))
    }

    fn held_thread(&self) -> CloudThread {
        let thread = self.cloud.cloudroom.add_thread(PERSONAL);
        thread.set_turns(Turns::Hold);
        thread
    }

    /// The id and the tool of each request in the journal.
    fn requests(&self) -> Vec<Value> {
        let listed = self.cloud.world.get("/v1/requests").json();
        let entries = listed["requests"].as_array().unwrap().iter();
        entries.map(|entry| json!([entry["request_id"], entry["tool"]])).collect()
    }

    #[track_caller]
    fn assert_each_ran_once(&self, prompts: &[&str]) {
        for prompt in prompts {
            assert_eq!(self.cloud.cloudroom.times_ran(prompt), 1, "{prompt}");
        }
    }
}

fn with_id(arguments: Value) -> Value {
    with(arguments, "request_id", new_request_id())
}

fn spawn(prompt: &str) -> Value {
    with_id(json!({"prompt": prompt}))
}

/// The arguments of a wait for this call.
fn wait_for(call: &Value) -> Value {
    json!({"ids": [call["request_id"]]})
}

#[track_caller]
fn assert_answer(waited: &Value, answer: &str) {
    let row = &waited["results"][0];
    assert_eq!(
        json!([row["state"], row["answer"]["text"]]),
        json!(["completed", answer]),
        "{row:#}"
    );
}

#[test]
#[ignore = "needs the programs of release 0.1.0"]
fn manual_an_upgrade_keeps_requests_consents_tasks_and_running_jobs() {
    let machine = OldMachine::new();
    let (world, cloudroom) = (&machine.cloud.world, &machine.cloud.cloudroom);
    let mut agent = machine.launch().start();
    let mut waiter = machine.launch().era(Era::Modern).tasks().start();
    let mut guarded = machine.launch().env("ROOMD_CONFIRM_SPAWN", "*").start();

    // Its thread is deleted, so only the journal has the answer.
    let ended_thread = machine.held_thread();
    let ended = with_id(tell(&ended_thread, "Ended"));
    agent.call("thread_tell", ended.clone()).ok();
    ended_thread.complete("Old answer");
    assert_answer(&agent.call("thread_wait", wait_for(&ended)).ok(), "Old answer");
    let spawned = spawn("Spawned");
    let thread_id = agent.call("thread_spawn", spawned.clone()).ok()["thread_id"].take();
    agent.call("thread_wait", wait_for(&spawned)).ok();

    let task = machine.task("What colour is the cat?", model::Reply::say("It is grey."));
    let task_id = pi::dispatch(&mut agent, task.clone());
    assert_eq!(pi::await_end(&mut agent, &task_id)["state"], "done");

    let (pending, approved) = (spawn("Pending"), spawn("Approved"));
    for call in [&pending, &approved] {
        assert_eq!(
            guarded.call("thread_spawn", call.clone()).error()["code"],
            "needs_confirmation"
        );
    }
    let approve = |call: &Value| {
        let mut command = world.command(machine.install.daemon());
        command.args(["approve", call["request_id"].as_str().unwrap()]);
        let mut terminal = Terminal::start(world, &mut command);
        terminal.answer("y") + &terminal.ok()
    };
    approve(&approved);

    // Neither agent learns whether these arrived. The first has no id, and the second did not.
    let unanswered = tell(&cloudroom.add_thread(PERSONAL), "Unanswered");
    let lost = spawn("Lost");
    cloudroom.inject_always(Route::Send, Fault::DropReply);
    cloudroom.inject_always(Route::Spawn, Fault::DropRequest);
    for (tool, call) in [("thread_tell", &unanswered), ("thread_spawn", &lost)] {
        assert_eq!(agent.call(tool, call.clone()).error()["outcome_unknown"], true);
    }
    cloudroom.clear_faults();

    let busy = machine.held_thread();
    let (running, queued) = (with_id(tell(&busy, "Running")), with_id(tell(&busy, "Queued")));
    for call in [&running, &queued] {
        agent.call("thread_tell", call.clone()).ok();
    }
    let open_wait = waiter.start("thread_wait", wait_for(&running));
    waiter.tools();
    let (requests, writes) = (machine.requests(), cloudroom.count_writes());

    set_hook(world, RECORD);
    let mut newcomer = machine.begin_upgrade();
    newcomer.handshake().result();
    machine.await_new_daemon();
    ended_thread.delete();
    assert_eq!(machine.requests(), requests);

    // An old shim cannot carry on a task or a background wait, so it gets the plain result.
    busy.complete("New answer");
    assert_answer(&waiter.finish(open_wait).ok(), "New answer");
    let background = json!({"ids": [queued["request_id"]], "background": true, "wait_ms": 50});
    assert_eq!(waiter.call("thread_wait", background).ok()["will_wake"], false);
    busy.complete("Last answer");
    assert_answer(&agent.call("thread_wait", wait_for(&queued)).ok(), "Last answer");

    for agent in [&mut agent, &mut newcomer] {
        assert_answer(&agent.call("thread_wait", wait_for(&ended)).ok(), "Old answer");
        let replay = agent.call("thread_spawn", spawned.clone()).ok();
        assert_eq!(json!([replay["replayed"], replay["thread_id"]]), json!([true, thread_id]));
        assert_eq!(agent.call("thread_tell", running.clone()).ok()["replayed"], true);
        assert_eq!(pi::dispatch(agent, task.clone()), task_id);
        assert_eq!(
            agent.call("get_result", json!({"taskId": task_id})).ok()["text"],
            "It is grey."
        );
    }
    assert_eq!(guarded.call("thread_spawn", pending.clone()).error()["code"], "needs_confirmation");
    assert_eq!((cloudroom.count_writes(), machine.model.requests().len()), (writes, 1));

    agent.call("thread_tell", unanswered).ok();
    agent.call("thread_spawn", lost).ok();
    assert!(approve(&pending).contains("Pending"));
    for call in [pending, approved] {
        guarded.call("thread_spawn", call).ok();
    }
    assert_eq!(machine.requests().len(), requests.len());
    machine.assert_each_ran_once(&[
        "Ended",
        "Spawned",
        "Pending",
        "Approved",
        "Unanswered",
        "Lost",
        "Running",
        "Queued",
    ]);

    let has_heard_of = |call: &Value| {
        let is_it = |event: &Value| event["request_id"] == call["request_id"];
        heard(world).iter().any(|event| is_it(event) && event["state"] == "completed")
    };
    eventually("the hook hears of the job that ended last", || has_heard_of(&queued));
    assert!(!has_heard_of(&ended) && !has_heard_of(&spawned));
}

#[test]
#[ignore = "needs the programs of release 0.1.0"]
fn manual_an_upgrade_lets_a_task_and_a_write_in_flight_finish() {
    let machine = OldMachine::new();
    let (world, thought) = (&machine.cloud.world, model::Gate::default());
    let mut agent = machine.launch().start();
    let task = machine.task("Think it over", model::Reply::say("Yes.").after(&thought));
    let task_id = pi::dispatch(&mut agent, task);
    eventually("the task runs", || machine.model.requests().len() == 1);
    let (in_flight, gate) = tell_in_flight(&machine.cloud, &mut agent, "Across");

    let mut newcomer = machine.begin_upgrade();
    newcomer.handshake().result();
    assert!(daemon_is_old(world));
    thought.open();
    gate.release();
    machine.await_new_daemon();

    agent.finish(in_flight).ok();
    assert_eq!(agent.call("get_result", json!({"taskId": task_id})).ok()["text"], "Yes.");
    assert_eq!(machine.model.requests().len(), 1);
    machine.assert_each_ran_once(&["Across"]);
    assert_runs_a_job(&machine.cloud, &mut agent, "From the old shim");
    assert_runs_a_job(&machine.cloud, &mut newcomer, "From the new shim");
}
