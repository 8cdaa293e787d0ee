//! Following a job: the delay at its end, what the model reads meanwhile, and the large cases.

use std::time::Duration;

use roomd_tests::cloudroom::{CloudThread, PERSONAL, SEEDED_EVENTS_PER_TURN, Turns};
use roomd_tests::{Agent, Cloud, Reply, eventually};
use serde_json::{Value, json};

use crate::inputs::Inputs;
use crate::measure::{Timing, memory, millis, row, sample, table, time, timed};

pub fn run() {
    let (cloud, mut inputs) = (Cloud::new(), Inputs::new());
    cloud.cloudroom.stop_logging_requests();
    cloud.cloudroom.set_turns(Turns::Hold);
    let project = cloud.cloudroom.add_project("acme/widgets");
    cloud.world.set("CLOUDROOM_GITHUB_REPO", "acme/widgets");
    let (thread, mut agent) = (cloud.cloudroom.add_thread(&project), cloud.agent());

    table(&["Measure", "Figure", "Target"]);
    for (label, bytes, target) in
        [("4 kB", 4000, "5"), ("40 kB", 40_000, ""), ("1 MiB", 1 << 20, "")]
    {
        let wake = sample(200, || wake_up(&mut agent, &thread, &inputs.text(bytes)));
        row(&format!("From a turn's end to the waiting agent, {label} answer"), wake, target);
    }
    row(
        "Bytes read to follow a ten-minute turn with a 4 kB answer",
        bytes_read(&mut agent, &thread, &mut inputs),
        "8000",
    );
    let long_tell = sample(100, || {
        let prompt = inputs.text(48_000);
        let took = time(|| tell(&mut agent, &thread, &prompt));
        thread.complete("done");
        std::thread::sleep(Duration::from_millis(10));
        took
    });
    row("`thread_tell`, 48 kB prompt", long_tell, "");
    row(
        "`thread_tell`, 16 agents at once on their own threads, per second",
        crowd(&cloud, &project).round(),
        "",
    );
    long_thread();
}

fn tell(agent: &mut Agent, thread: &CloudThread, prompt: &str) -> Value {
    agent.call("thread_tell", json!({ "thread_id": thread.id, "prompt": prompt })).ok()["request_id"].take()
}

pub fn wake_up(agent: &mut Agent, thread: &CloudThread, answer: &str) -> Duration {
    let id = tell(agent, thread, "work");
    let waiting = agent.start("thread_wait", json!({ "ids": [id] }));
    agent.progress(waiting);
    (0..3).for_each(|_| thread.stream("a delta that will be pruned "));
    std::thread::sleep(Duration::from_millis(5));
    let (took, reply) = timed(|| {
        thread.complete(answer);
        agent.finish(waiting)
    });
    assert_eq!(reply.ok()["results"][0]["completion_verified"], true);
    agent.unclaimed();
    took
}

/// Ten minutes are 13 waits that time out at 45 s, and one that ends. Each counts in its larger form.
fn bytes_read(agent: &mut Agent, thread: &CloudThread, inputs: &mut Inputs) -> usize {
    let size = |reply: Reply| reply.text().len().max(reply.ok().to_string().len());
    let id = tell(agent, thread, "work");
    let mut read = 0;
    for _ in 0..13 {
        thread.say(&inputs.text(300));
        read += size(agent.call("thread_wait", json!({ "ids": [id], "wait_ms": 20 })));
    }
    thread.complete(&inputs.text(4000));
    read + size(agent.call("thread_wait", json!({ "ids": [id] })))
}

fn crowd(cloud: &Cloud, project: &str) -> f64 {
    const EACH: usize = 50;
    let mut pairs: Vec<_> =
        (0..16).map(|_| (cloud.agent(), cloud.cloudroom.add_thread(project))).collect();
    let took = time(|| {
        std::thread::scope(|scope| {
            for (agent, thread) in &mut pairs {
                thread.set_turns(Turns::Instant);
                scope.spawn(|| {
                    (0..EACH).for_each(|number| drop(tell(agent, thread, &format!("job {number}"))))
                });
            }
        });
    });
    (pairs.len() * EACH) as f64 / took.as_secs_f64()
}

fn long_thread() {
    let cloud = Cloud::new();
    cloud.cloudroom.stop_logging_requests();
    let ids = cloud.cloudroom.seed_threads(PERSONAL, 1, 100_000 / SEEDED_EVENTS_PER_TURN);
    let (thread, mut agent) = (cloud.cloudroom.thread(&ids[0]), cloud.agent());
    let get = |agent: &mut Agent, after: u64| {
        agent.call("thread_get", json!({ "thread_id": thread.id, "after_seq": after })).ok()
    };

    row(
        "A thread of 100,000 events: the first `thread_get`",
        format!("{:.1}", millis(time(|| get(&mut agent, 0)))),
        "",
    );
    let is_whole = || {
        cloud.world.get(&format!("/v1/threads/{}/events?limit=1", thread.id)).json()["events"][0]["seq"]
            == 1
    };
    row(
        "… its whole history, in the background",
        millis(time(|| eventually("it is cached", is_whole))).round(),
        "",
    );
    let mut random = Inputs::new().0;
    row(
        "… a page anywhere in it",
        sample(500, || time(|| get(&mut agent, random.u64(..100_000)))),
        "",
    );
    thread.set_turns(Turns::Hold);
    let wake: Timing = sample(100, || wake_up(&mut agent, &thread, "done"));
    row("… from a turn's end to the waiting agent", wake, "5");
    row(
        "… the daemon, MiB RSS",
        format!("{:.0}", memory("Rss", &[cloud.world.daemon_pid().unwrap()])),
        "",
    );
}
