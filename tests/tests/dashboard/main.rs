//! `roomd watch` on a terminal, with the test at the keyboard.

mod actions;
mod consent;
mod reading;
mod trouble;

use roomd_tests::cloudroom::{CloudThread, Turns};
use roomd_tests::playground::Playground;
use roomd_tests::screen::Screen;
use roomd_tests::{Run, programs};
use serde_json::Value;

const SIZES: [(u16, u16); 3] = [(50, 12), (80, 24), (200, 60)];

const ENTER: &str = "\r";
/// Two of them, since one followed by a letter is read as that letter with Alt.
const ESCAPE: &str = "\x1b\x1b";
const DOWN: &str = "\x1b[B";
const UP: &str = "\x1b[A";

struct Scene(Playground);

impl Scene {
    fn new() -> Self {
        let playground = Playground::start();
        playground.cloud.world.unset("NO_COLOR");
        playground.cloud.cloudroom.set_turns(Turns::Hold);
        Self(playground)
    }

    fn at_each_size(test: impl Fn(&Self, (u16, u16))) {
        for size in SIZES {
            println!("--- {size:?}");
            test(&Self::new(), size);
        }
    }

    fn roomd(&self, arguments: &[&str]) -> Run {
        Run::of(self.0.command(programs::roomd()).args(arguments))
    }

    /// A job that runs until the test ends it.
    fn spawn(&self, title: &str) -> CloudThread {
        let id = self.roomd(&["spawn", "--quiet", "--title", title, "Go"]).ok();
        self.0.cloud.cloudroom.thread(id.trim())
    }

    fn batch(&self, plan: Value) {
        self.roomd(&["call", "thread_batch", &plan.to_string()]).ok();
    }

    fn watch(&self, (columns, rows): (u16, u16)) -> Screen {
        let mut command = self.0.command(programs::roomd());
        let mut screen = Screen::start(&self.0.cloud.world, command.arg("watch"), columns, rows);
        screen.expect("under way");
        screen
    }
}
