//! Telling the person: the delay from a job's end to the hook, and to `roomd events`.

use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::time::Duration;

use roomd_tests::cloudroom::{PERSONAL, Turns};
use roomd_tests::{Cloud, Run, programs};
use serde_json::json;

use crate::inputs::Inputs;
use crate::measure::{Timing, row, sample, table, time};

pub fn run() {
    table(&["Measure", "Figure", "Target"]);
    row("From a job's end until the hook, a shell script, has the event", to_hook(), "20");
    row("From a job's end until `roomd events` has printed it", to_events(), "");
}

fn to_hook() -> Timing {
    let cloud = Cloud::new();
    let world = &cloud.world;
    world.write_script("hook", "read -r event\nprintf '%s\\n' \"$event\" >pipe");
    world.write(".config/roomd/env", "ROOMD_HOOK=~/hook\n");
    Run::of(world.command("mkfifo").arg("pipe")).ok();
    // Open for writing too, so that it does not end when a hook does.
    let pipe = File::options().read(true).write(true).open(world.home().join("pipe")).unwrap();
    until_read(&cloud, BufReader::new(pipe))
}

fn to_events() -> Timing {
    let cloud = Cloud::new();
    let (reader, writer) = io::pipe().unwrap();
    let mut command = cloud.world.command(programs::roomd());
    command.args(["events", "--json"]);
    let _events = cloud.world.spawn(command.stdout(writer.try_clone().unwrap()).stderr(writer));
    let mut reader = BufReader::new(reader);
    // Its first line says that it listens.
    reader.read_line(&mut String::new()).unwrap();
    until_read(&cloud, reader)
}

/// Times each ending until `events` gives it. Nobody waits for the job.
fn until_read(cloud: &Cloud, events: impl BufRead) -> Timing {
    cloud.cloudroom.stop_logging_requests();
    cloud.cloudroom.set_turns(Turns::Hold);
    let (thread, mut agent) = (cloud.cloudroom.add_thread(PERSONAL), cloud.agent());
    let (mut inputs, mut lines) = (Inputs::new(), events.lines().map(Result::unwrap));
    sample(200, || {
        let told =
            agent.call("thread_tell", json!({ "thread_id": thread.id, "prompt": "work" })).ok();
        let answer = inputs.text(4000);
        std::thread::sleep(Duration::from_millis(15));
        time(|| {
            thread.complete(&answer);
            let ending = lines.find(|line| line.contains(r#""state":"completed""#)).unwrap();
            assert!(ending.contains(told["request_id"].as_str().unwrap()), "{ending}");
        })
    })
}
