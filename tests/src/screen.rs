//! A full-screen program on a pseudo-terminal, read as a person would see it.

use std::process::{Command, ExitStatus};

use crate::terminal::Terminal;
use crate::wait::poll;
use crate::{World, programs};

pub struct Screen {
    pub terminal: Terminal,
    parser: vt100::Parser,
    /// How many of the printed bytes the parser has had.
    parsed: usize,
}

impl Screen {
    pub fn start(world: &World, command: &Command, columns: u16, rows: u16) -> Self {
        let mut launcher = world.command(programs::named("own-terminal"));
        launcher.arg(command.get_program()).args(command.get_args());
        launcher.envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))));
        launcher.env("TERM", "xterm-256color");
        launcher.current_dir(command.get_current_dir().unwrap_or(world.home()));
        let terminal = Terminal::with_size(world, &mut launcher, columns, rows);
        Self { terminal, parser: vt100::Parser::new(rows, columns, 0), parsed: 0 }
    }

    pub fn press(&mut self, keys: &str) {
        self.terminal.type_text(keys);
    }

    pub fn resize(&mut self, columns: u16, rows: u16) {
        self.cells();
        self.parser.screen_mut().set_size(rows, columns);
        self.terminal.resize(columns, rows);
    }

    /// As it is now.
    pub fn cells(&mut self) -> &vt100::Screen {
        let new = self.terminal.printed_from(self.parsed);
        self.parsed += new.len();
        self.parser.process(&new);
        self.parser.screen()
    }

    pub fn text(&mut self) -> String {
        let screen = self.cells();
        Vec::from_iter(screen.rows(0, screen.size().1)).join("\n")
    }

    /// Waits until the screen's text passes `check`, and gives that text.
    #[track_caller]
    pub fn until(&mut self, what: &str, check: impl Fn(&str) -> bool) -> String {
        let passed = poll(|| Some(self.text()).filter(|text| check(text)));
        passed.unwrap_or_else(|| panic!("never came: {what}. The screen:\n{}", self.text()))
    }

    #[track_caller]
    pub fn expect(&mut self, text: &str) -> String {
        self.until(text, |screen| screen.contains(text))
    }

    #[track_caller]
    pub fn expect_no(&mut self, text: &str) -> String {
        self.until(&format!("a screen without {text}"), |screen| !screen.contains(text))
    }

    /// Waits for a line that has all these parts.
    #[track_caller]
    pub fn expect_line(&mut self, parts: &[&str]) -> String {
        let has_all = |line: &str| parts.iter().all(|part| line.contains(part));
        self.until(&format!("a line with {parts:?}"), |screen| screen.lines().any(has_all))
    }

    /// Waits for the exit, and checks that the terminal is as the program found it.
    #[track_caller]
    pub fn expect_restored(&mut self) -> ExitStatus {
        let status = self.terminal.exit_status();
        let is_restored = poll(|| {
            let screen = self.cells();
            let is_taken =
                screen.alternate_screen() || screen.hide_cursor() || screen.bracketed_paste();
            (!is_taken).then_some(())
        });
        assert!(is_restored.is_some() && self.terminal.echoes(), "the terminal was not restored");
        status
    }
}
