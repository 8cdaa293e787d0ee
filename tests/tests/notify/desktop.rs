//! Desktop notifications on Linux. The daemon of a test has a home folder of its own, and so looks
//! for no session bus that it is not given.
#![cfg(target_os = "linux")]

use std::env;
use std::fs::File;
use std::process::{Command, Stdio};

use roomd_tests::process::Spawned;
use roomd_tests::{Run, eventually};
use rustix::process::Signal;

use crate::*;

const BUS: &str = "DBUS_SESSION_BUS_ADDRESS";

/// Puts a `gdbus` in place that keeps its arguments, one call on each line.
fn record_notices(world: &World, more_settings: &str) {
    let gdbus = world.write_script("bin/gdbus", "printf '%s\\n' \"$*\" >>notices");
    let folder = gdbus.parent().unwrap().display();
    set_settings(world, &format!("PATH={folder}\n{BUS}=unix:path={folder}/bus\n{more_settings}"));
}

#[track_caller]
fn await_notices(world: &World, words: &str) -> Vec<String> {
    eventually("a notice is shown", || read(world, "notices").contains(words));
    read(world, "notices").lines().map(str::to_owned).collect()
}

#[test]
fn a_burst_of_endings_becomes_one_notice() {
    let cloud = Cloud::new();
    record_notices(&cloud.world, "ROOMD_NOTIFY=job");
    let jobs = ["A", "B", "C", "D", "E", "F"].map(|title| start_job(&cloud, title));
    jobs[1..].iter().for_each(|job| job.thread.complete("Done"));
    jobs[0].thread.fail("Out of memory");
    let notices = await_notices(&cloud.world, "failed: A");
    assert_eq!(notices.len(), 1, "{notices:#?}");
    assert!(notices[0].contains("1 job failed, 5 jobs completed"), "{notices:#?}");
}

#[test]
fn by_default_a_consent_gives_a_notice_and_a_job_does_not() {
    let cloud = Cloud::new();
    record_notices(&cloud.world, "");
    let job = start_job(&cloud, "Quiet job");
    job.thread.complete("Done");
    await_dealt_with(&cloud.world, &job);
    ask_for_consent(&cloud);
    let notices = await_notices(&cloud.world, "thread_spawn from pi. Run: roomd approve");
    assert!(!notices.concat().contains("Quiet job"), "{notices:#?}");
}

#[test]
fn a_daemon_that_exits_first_shows_what_it_has_gathered() {
    let cloud = Cloud::new();
    record_notices(&cloud.world, "ROOMD_NOTIFY=job");
    let job = start_job(&cloud, "Last job");
    job.thread.complete("Done");
    await_dealt_with(&cloud.world, &job);
    cloud.world.terminate_daemon();
    assert_eq!(await_notices(&cloud.world, "Last job").len(), 1);
}

#[test]
fn without_a_desktop_nothing_fails() {
    let cloud = Cloud::new();
    assert_check(&cloud.world, "desktop", "ok", "none was found");
    set_hook(&cloud.world, RECORD);
    let home = cloud.world.home().display();
    let settings =
        format!("ROOMD_HOOK=~/my hook\nPATH={home}:/usr/bin:/bin\n{BUS}=unix:path={home}/bus");
    cloud.world.write_script("gdbus", "exit 1");
    set_settings(&cloud.world, &settings);

    ask_for_consent(&cloud);
    assert_eq!(await_heard(&cloud.world, 1)[0]["event"], "consent");
    await_logged(&cloud.world, "a desktop notification was not shown");
    assert_check(&cloud.world, "desktop", "warning", "gdbus ended with");
}

/// dunst, on a display and a session bus of its own. It prints each notice to the file `shown`.
struct Desktop {
    address: String,
    _dunst: Spawned,
    _bus: Spawned,
    display: Spawned,
}

impl Desktop {
    fn start(world: &World) -> Self {
        let start = |command: &mut Command, output: &str| {
            let output = File::create(world.home().join(output)).unwrap();
            world.spawn(command.stdout(output).stderr(Stdio::null()))
        };
        let first_line = |file: &str| {
            eventually_some(&format!("the {file} is ready"), || {
                Some(read(world, file).split_once('\n')?.0.to_owned())
            })
        };
        let display = start(world.command("Xvfb").args(["-displayfd", "1"]), "display");
        let listen = format!("--address=unix:path={}/session-bus", world.home().display());
        let options = ["--session", "--nofork", "--print-address", &listen];
        let bus = start(world.command("dbus-daemon").args(options), "bus");
        let (number, address) = (first_line("display"), first_line("bus"));

        world.write(".config/dunst/dunstrc", "[global]\nmarkup = full\n");
        let mut dunst = world.command("dunst");
        dunst.arg("-print").env("DISPLAY", format!(":{number}")).env(BUS, &address);
        let dunst = start(&mut dunst, "shown");
        let wait = ["wait", "--session", "--timeout", "60", "org.freedesktop.Notifications"];
        Run::of(world.command("gdbus").args(wait).env(BUS, &address)).ok();
        Self { address, _dunst: dunst, _bus: bus, display }
    }
}

impl Drop for Desktop {
    /// Lets Xvfb remove its socket.
    fn drop(&mut self) {
        self.display.signal(Signal::TERM);
        self.display.exit_status();
    }
}

#[test]
#[ignore = "needs dunst, Xvfb, gdbus and busctl"]
fn a_real_notification_daemon_receives_a_title_as_text() {
    for program in ["gdbus", "busctl"] {
        let cloud = Cloud::new();
        let (world, desktop) = (&cloud.world, Desktop::start(&cloud.world));
        let path = env::var_os("PATH").unwrap();
        let real = env::split_paths(&path).map(|it| it.join(program)).find(|it| it.exists());
        std::os::unix::fs::symlink(real.expect(program), world.home().join(program)).unwrap();
        set_settings(world, &format!("ROOMD_NOTIFY=job\nPATH={}", world.home().display()));

        // The agent that starts the daemon has no bus in its environment. A later command has.
        let job = start_job(&cloud, r#"--help <a href="x">장바구니</a> & it's \n 🛒"#);
        world.set(BUS, &desktop.address);
        assert_check(world, "desktop", "ok", "notifications for: job");
        job.thread.complete("Done");

        eventually("dunst has the notice", || read(world, "shown").contains("urgency"));
        let shown = read(world, "shown");
        assert!(shown.contains("summary: '1 job completed'"), "{program}: {shown}");
        let body = r#"body: '--help &lt;a href="x"&gt;장바구니&lt;/a&gt; &amp; it's \n 🛒'"#;
        assert!(shown.contains(body), "{program}: {shown}");
    }
}
