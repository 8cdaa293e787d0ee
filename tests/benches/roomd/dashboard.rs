//! `roomd watch` on a terminal.

use std::thread;
use std::time::Duration;

use roomd_tests::cloudroom::{PERSONAL, Turns};
use roomd_tests::process::Process;
use roomd_tests::screen::Screen;
use roomd_tests::{Cloud, programs};

use crate::measure::{row, sample, table, timed};

const IDLE: Duration = Duration::from_secs(5);

pub fn run() {
    let cloud = Cloud::new();
    cloud.cloudroom.stop_logging_requests();
    cloud.cloudroom.seed_threads(PERSONAL, 10_000, 1);
    cloud.cloudroom.set_turns(Turns::Hold);
    let first_frame = || {
        timed(|| {
            let mut watch = cloud.world.command(programs::roomd());
            let mut screen = Screen::start(&cloud.world, watch.arg("watch"), 200, 60);
            await_text(&mut screen, " under way");
            screen
        })
    };
    table(&["Measure", "Figure", "Target"]);
    let cold = format!("{:.0}", first_frame().0.as_secs_f64() * 1000.0);
    row("First frame with 10,000 threads, with no daemon and no cache", cold, "");
    row("First frame with 10,000 threads", sample(30, || first_frame().0), "50");

    let (_, mut screen) = first_frame();
    let spawn = || cloud.cloudroom.thread(cloud.world.roomd(&["spawn", "-q", "Go"]).ok().trim());
    let ending = sample(30, || {
        let thread = spawn();
        screen.expect(" 1 under way");
        thread::sleep(Duration::from_millis(150));
        let end = || {
            thread.complete("Done");
            await_text(&mut screen, " 0 under way");
        };
        timed(end).0
    });
    row("From a job's end to the screen", ending, "20");

    spawn();
    screen.expect(" 1 under way");
    thread::sleep(Duration::from_secs(1));
    let dashboard = Process::find(screen.terminal.pid()).expect("the dashboard runs");
    let before = dashboard.cpu_time();
    thread::sleep(IDLE);
    let used = (dashboard.cpu_time() - before).as_millis();
    row("CPU in 5 idle seconds with a clock running, ms, to the nearest 10", used, "");
}

/// Looks far more often than a test does, so that the wait adds little to the figure.
fn await_text(screen: &mut Screen, text: &str) {
    while !screen.cells().contents_between(0, 0, 0, 60).contains(text) {
        thread::sleep(Duration::from_micros(200));
    }
}
