//! Hostile text, odd terminals, signals and outages.

use roomd_tests::cloudroom::Route;
use roomd_tests::screen::Screen;
use roomd_tests::{eventually, programs};
use rustix::process::Signal;

use crate::{ENTER, SIZES, Scene};

const HOSTILE: &str =
    "evil\u{1b}[2J\u{1b}]0;owned\u{7}\r\ncompleted\u{202e}\u{9b}31m 漢字👩‍👩‍👧 \u{1b}[41m";

#[test]
fn remote_text_stays_inert_and_inside_its_box() {
    Scene::at_each_size(|scene, size| {
        let thread = scene.spawn("Plain");
        thread.set_title(&HOSTILE.repeat(5));
        thread.checkout().write("hostile.txt", HOSTILE);
        thread.complete(HOSTILE);
        let mut screen = scene.watch(size);
        screen.expect_line(&["›", "completed", "evil"]);
        screen.press(ENTER);
        screen.expect("Esc back");
        for (tab, sign) in [("1", "thr_"), ("2", "│ evil"), ("3", "Branch")] {
            screen.press(tab);
            screen.expect(sign);
            screen.press("G");
            screen.expect_line(&["│ ", "漢字"]);
            eventually("the border is whole", || {
                let cells = screen.cells();
                (2..size.1 - 2).all(|row| cells.cell(row, size.0 - 1).unwrap().contents() == "│")
            });
        }
        let printed = String::from_utf8(screen.terminal.printed()).unwrap();
        for code in ["\u{1b}]", "\u{7}", "\u{9b}", "\u{202e}", "\u{1b}[41m"] {
            assert!(!printed.contains(code), "{code:?} reached the terminal");
        }
    });
}

#[test]
fn it_follows_the_terminal_through_any_size() {
    let scene = Scene::new();
    scene.spawn("Job");
    let mut screen = scene.watch((80, 24));
    for keys in ["", "?", "?r"] {
        screen.press(keys);
        for (columns, rows) in [(2, 2), (3, 40), (300, 2), (20, 5)].into_iter().chain(SIZES) {
            let printed = screen.terminal.printed().len();
            screen.resize(columns, rows);
            eventually("a new frame", || screen.terminal.printed().len() > printed);
        }
        screen
            .until("the widest frame", |text| text.lines().any(|line| line.chars().count() == 200));
    }
    screen.press("\x03");
    assert!(screen.expect_restored().success());
}

#[test]
fn no_color_leaves_out_every_colour() {
    let scene = Scene::new();
    scene.0.cloud.world.set("NO_COLOR", "1");
    scene.spawn("Broken").fail("Out of memory");
    let mut screen = scene.watch((80, 24));
    screen.expect_line(&["thr_", "failed"]);
    assert!(!String::from_utf8(screen.terminal.printed()).unwrap().contains("38;5"));
    assert!(screen.cells().cell(3, 3).unwrap().inverse(), "the selection still shows");
}

#[test]
fn a_signal_gives_the_terminal_back() {
    let scene = Scene::new();
    for (signal, status) in [(Signal::TERM, 143), (Signal::INT, 130), (Signal::HUP, 129)] {
        let mut screen = scene.watch((80, 24));
        assert!(!screen.terminal.echoes());
        screen.terminal.signal(signal);
        assert_eq!(screen.expect_restored().code(), Some(status));
    }
}

/// The panic is a real one: Rust's, when the system has no room for another thread's stack.
#[cfg(target_os = "linux")]
#[test]
fn a_panic_gives_the_terminal_back_and_is_then_shown() {
    use rustix::process::{Pid, Resource, Rlimit, prlimit};
    const STACK_BYTES: u64 = 256 << 20;

    let scene = Scene::new();
    scene.spawn("Job");
    scene.0.cloud.world.set("RUST_MIN_STACK", STACK_BYTES.to_string());
    let mut screen = scene.watch((80, 24));
    let pid = screen.terminal.pid();
    let sizes = std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    let size = sizes.lines().find_map(|line| line.strip_prefix("VmSize:")).unwrap();
    let kilobytes: u64 = size.trim_end_matches("kB").trim().parse().unwrap();
    let limit = Rlimit { current: Some(kilobytes * 1024 + STACK_BYTES / 2), maximum: None };
    prlimit(Pid::from_raw(pid as i32), Resource::As, limit).unwrap();

    // A new filter is read on a new thread.
    screen.press(&format!("/word{ENTER}"));
    assert_eq!(screen.expect_restored().code(), Some(101));
    screen.expect("panicked");
}

#[test]
fn a_filter_that_is_refused_ends_it_with_the_reason() {
    let scene = Scene::new();
    let mut command = scene.0.command(programs::roomd());
    let command = command.args(["watch", "--repo", "no-owner"]);
    let mut screen = Screen::start(&scene.0.cloud.world, command, 80, 24);
    assert_eq!(screen.expect_restored().code(), Some(1));
    screen.expect("invalid_input");
}

#[test]
fn it_outlives_the_daemon_and_an_outage() {
    Scene::at_each_size(|scene, size| {
        let (first, second) = (scene.spawn("First"), scene.spawn("Second"));
        let mut screen = scene.watch(size);
        scene.0.cloud.world.kill_daemon();
        first.complete("Done");
        screen.expect_line(&["completed", "First"]);

        scene.0.cloud.cloudroom.down();
        assert!(screen.expect("Cloudroom is not answering").contains("Second"));
        second.complete("Done");
        scene.0.cloud.cloudroom.up();
        screen.expect_line(&["completed", "Second"]);
        screen.expect_no("not answering");
    });
}

#[test]
fn it_says_when_no_daemon_can_be_had_and_recovers() {
    let scene = Scene::new();
    let thread = scene.spawn("Job");
    let mut screen = scene.watch((80, 24));
    // A folder in the lock file's place keeps the next daemon from starting.
    let lock = scene.0.cloud.world.paths().lifetime_lock();
    std::fs::remove_file(&lock).unwrap();
    std::fs::create_dir(&lock).unwrap();
    scene.0.cloud.world.signal_daemon(Signal::KILL);
    assert!(screen.expect("The daemon gives no list").contains("Job"));
    std::fs::remove_dir(&lock).unwrap();
    thread.complete("Done");
    screen.expect_line(&["completed", "Job"]);
    screen.expect_no("gives no list");
}

#[test]
fn the_clock_runs_without_any_request() {
    let scene = Scene::new();
    scene.spawn("Job");
    let mut screen = scene.watch((80, 24));
    let seconds = |text: &str| {
        let row = text.lines().find(|line| line.contains('›'))?;
        row.split_whitespace().find_map(|word| word.strip_suffix('s')?.parse::<u32>().ok())
    };
    let at = seconds(&screen.until("a second", |text| seconds(text) >= Some(1))).unwrap();
    scene.0.cloud.cloudroom.forget_requests();
    screen.until("two more", |text| seconds(text) >= Some(at + 2));
    for route in [Route::ListThreads, Route::GetThread, Route::Events] {
        assert_eq!(scene.0.cloud.cloudroom.count(route), 0, "{route:?}");
    }
}
