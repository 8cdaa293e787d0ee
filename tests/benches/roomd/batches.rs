//! Batches: accepting a large one, and the delay between one job's end and the start of the next.

use std::time::Duration;

use roomd_tests::cloudroom::{Route, Turns};
use roomd_tests::{Cloud, eventually_some};
use serde_json::{Value, json};

use crate::inputs::Inputs;
use crate::measure::{Timing, row, sample, table, time, timed};

pub fn run() {
    table(&["Measure", "Figure", "Target"]);
    row("`thread_batch` accepts 100 jobs", accept(), "20");
    row("From a job's end until Cloudroom has the next, in a chain of 100", hand_over(), "10");
}

fn setting() -> Cloud {
    let cloud = Cloud::new();
    cloud.cloudroom.stop_logging_requests();
    cloud.cloudroom.set_turns(Turns::Hold);
    cloud.cloudroom.add_project("acme/widgets");
    cloud.world.set("CLOUDROOM_GITHUB_REPO", "acme/widgets").set("ROOMD_MAX_RUNNING", "1000");
    cloud
}

/// 100 jobs with a shared prompt of 1 kB and 200 bytes of their own, each after the one before.
fn chain(inputs: &mut Inputs) -> Value {
    let shared = inputs.text(1000);
    let job = |number: usize| {
        let after = Vec::from_iter(number.checked_sub(1).map(|before| format!("job{before}")));
        json!({ "name": format!("job{number}"), "prompt": inputs.text(200), "after": after })
    };
    json!({ "prompt": shared, "jobs": Vec::from_iter((0..100).map(job)) })
}

fn accept() -> Timing {
    let (cloud, mut inputs) = (setting(), Inputs::new());
    let mut agent = cloud.agent();
    sample(50, || {
        let batch = chain(&mut inputs);
        let (took, reply) = timed(|| agent.call("thread_batch", batch));
        agent.call("thread_stop", json!({ "group": reply.ok()["group"] })).ok();
        took
    })
}

fn hand_over() -> Timing {
    let (cloud, mut inputs) = (setting(), Inputs::new());
    cloud.agent().call("thread_batch", chain(&mut inputs)).ok();
    let mut number = 0;
    sample(98, || {
        let thread = eventually_some("the job runs", || {
            let thread = cloud.cloudroom.threads().into_iter().nth(number)?;
            (cloud.cloudroom.watcher_count(&thread.id) > 0).then_some(thread)
        });
        number += 1;
        // A real job runs for long enough that the reads after its start are over.
        std::thread::sleep(Duration::from_millis(15));
        let (answer, next) = (inputs.text(4000), cloud.cloudroom.hold_request(Route::Spawn));
        time(|| {
            thread.complete(&answer);
            next.wait_for_request();
        })
    })
}
