//! Reading results: the tables of many jobs, a long turn's transcript, and the catalog.

use roomd_tests::cloudroom::{Execution, Harness, NewThread, Turns};
use roomd_tests::{Agent, Cloud};
use serde_json::{Value, json};

use crate::inputs::Inputs;
use crate::measure::{millis, row, sample, table, time, timed};

pub fn run() {
    table(&["Measure", "Figure", "Target"]);
    many_jobs();
    long_turn();
}

fn measure(label: &str, agent: &mut Agent, tool: &str, arguments: Value) {
    row(label, sample(200, || time(|| agent.call(tool, arguments.clone()).ok())), "");
}

fn many_jobs() {
    let (cloud, mut inputs) = (Cloud::new(), Inputs::new());
    cloud.cloudroom.stop_logging_requests();
    cloud.cloudroom.add_project("acme/widgets");
    cloud.world.set("CLOUDROOM_GITHUB_REPO", "acme/widgets").set("ROOMD_MAX_RUNNING", "100");
    let mut agent = cloud.agent();
    // The simulator's answer repeats the prompt.
    let job = |number| json!({ "name": format!("job-{number}"), "prompt": inputs.text(2000) });
    let batch = json!({ "jobs": Vec::from_iter((0..100).map(job)) });
    let started = agent.call("thread_batch", batch).ok();
    let wait = json!({ "ids": [started["group"]] });
    assert_eq!(agent.call("thread_wait", wait.clone()).ok()["counts"]["completed"], 100);

    let listed = cloud.world.roomd(&["ls", "--group", "batch", "-n", "50", "--json"]).json();
    let ids =
        Vec::from_iter(listed["threads"].as_array().unwrap().iter().map(|it| &it["request_id"]));
    measure("`thread_wait` on 50 ended jobs", &mut agent, "thread_wait", json!({ "ids": ids }));
    measure("`thread_wait` on an ended group of 100, a page", &mut agent, "thread_wait", wait);
    let group = json!({ "group": started["group"] });
    measure("`thread_list` of that group, a page", &mut agent, "thread_list", group);
    measure("`thread_list` with `mine`", &mut agent, "thread_list", json!({ "mine": true }));

    cloud.cloudroom.edit_catalog(|catalog| *catalog = Harness::realistic());
    measure("`thread_models`", &mut agent, "thread_models", json!({}));
}

fn long_turn() {
    let (cloud, mut inputs) = (Cloud::new(), Inputs::new());
    cloud.cloudroom.stop_logging_requests();
    let execution = Execution::new("codex", "gpt-6.1-sol", "high");
    let thread = cloud.cloudroom.add_thread_with(NewThread { execution, ..Default::default() });
    thread.set_turns(Turns::Hold);
    thread.send("Fix the cart");
    let output = format!("{}\nFAIL rounds after tax\n{}", inputs.text(20_000), inputs.text(20_000));
    thread.run_command("npm test", &output, 1);
    (0..500).for_each(|_| thread.run_command("cat a.js", &inputs.text(2000), 0));
    thread.complete("Done.");

    let (mut agent, failures) = (cloud.agent(), json!({ "id": thread.id, "failures_only": true }));
    let (took, reply) = timed(|| agent.call("thread_log", failures.clone()));
    assert!(reply.text().contains("FAIL rounds after tax"));
    let label = "`thread_log` finds the failing test before 500 other commands: the first call";
    row(label, format!("{:.1}", millis(took)), "");
    row("… bytes read", reply.text().len().max(reply.ok().to_string().len()), "10000");
    measure("… later calls", &mut agent, "thread_log", failures);
    measure(
        "`thread_log`, the newest entries",
        &mut agent,
        "thread_log",
        json!({ "id": thread.id }),
    );
}
