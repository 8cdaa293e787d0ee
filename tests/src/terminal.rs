//! `roomd` on a pseudo-terminal, with the test as the person at the keyboard.

use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::AsFd;
use std::process::{Command, ExitStatus};
use std::sync::Arc;
use std::thread;

use parking_lot::Mutex;
use rustix::process::Signal;
use rustix::termios::{LocalModes, Winsize, tcgetattr, tcsetwinsize};

use crate::process::Spawned;
use crate::wait::poll;
use crate::{World, programs};

const END_MARK: &str = "<the program has ended>";

pub struct Terminal {
    program: Spawned,
    keyboard: File,
    /// The program's side, kept open so that its last words are not lost.
    device: File,
    screen: Arc<Mutex<Vec<u8>>>,
    /// How much of the screen [`Self::expect`] has gone past.
    seen: usize,
}

impl World {
    /// Starts `roomd` with all three streams on a terminal.
    pub fn roomd_on_terminal(&self, arguments: &[&str]) -> Terminal {
        Terminal::start(self, self.command(programs::roomd()).args(arguments))
    }
}

impl Terminal {
    pub fn start(world: &World, command: &mut Command) -> Self {
        Self::with_size(world, command, 0, 0)
    }

    pub fn with_size(world: &World, command: &mut Command, columns: u16, rows: u16) -> Self {
        let pty = nix::pty::openpty(None, None).expect("a pseudo-terminal");
        set_size(&pty.master, columns, rows);
        // Unlike the originals, copies are closed in the programs that other tests start.
        let copy = |end: &File| end.try_clone().expect("a descriptor");
        let (keyboard, device) = (copy(&pty.master.into()), copy(&pty.slave.into()));
        command.stdin(copy(&device)).stdout(copy(&device)).stderr(copy(&device));

        let screen = Arc::new(Mutex::new(Vec::new()));
        let (mut output, shown) = (copy(&keyboard), screen.clone());
        thread::spawn(move || {
            let mut chunk = [0; 4096];
            while let Ok(length @ 1..) = output.read(&mut chunk) {
                shown.lock().extend(&chunk[..length]);
            }
        });
        Self { program: world.spawn(command), keyboard, device, screen, seen: 0 }
    }

    /// Waits for `text` to appear, and gives what was printed since the last wait, up to it.
    #[track_caller]
    pub fn expect(&mut self, text: &str) -> String {
        let unseen = || String::from_utf8_lossy(&self.screen.lock()[self.seen..]).into_owned();
        let before = poll(|| unseen().split_once(text).map(|(before, _)| before.to_owned()));
        let before = before.unwrap_or_else(|| panic!("{text:?} never came after:\n{}", unseen()));
        self.seen += before.len() + text.len();
        before.replace("\r\n", "\n")
    }

    /// Everything so far, terminal codes included.
    pub fn printed(&self) -> Vec<u8> {
        self.screen.lock().clone()
    }

    pub fn pid(&self) -> u32 {
        self.program.pid()
    }

    pub fn type_text(&mut self, text: &str) {
        self.keyboard.write_all(text.as_bytes()).expect("an open terminal");
    }

    /// What has been printed after the first so many bytes.
    pub fn printed_from(&self, offset: usize) -> Vec<u8> {
        self.screen.lock()[offset..].to_vec()
    }

    pub fn resize(&self, columns: u16, rows: u16) {
        set_size(&self.keyboard, columns, rows);
    }

    /// Whether typed keys are shown, as they are in a shell.
    pub fn echoes(&self) -> bool {
        tcgetattr(&self.device).expect("an open terminal").local_modes.contains(LocalModes::ECHO)
    }

    pub fn signal(&self, signal: Signal) {
        self.program.signal(signal);
    }

    #[track_caller]
    pub fn exit_status(&self) -> ExitStatus {
        self.program.exit_status()
    }

    /// Waits for the next yes-or-no question and answers it. Gives what was shown for it.
    #[track_caller]
    pub fn answer(&mut self, answer: &str) -> String {
        let shown = self.expect("[y/N] ");
        self.type_text(&format!("{answer}\n"));
        shown
    }

    /// Waits for the exit, and gives the rest of what was printed.
    #[track_caller]
    pub fn finish(mut self) -> (ExitStatus, String) {
        let status = self.program.exit_status();
        self.device.write_all(END_MARK.as_bytes()).expect("an open terminal");
        (status, self.expect(END_MARK))
    }

    /// Like [`Self::finish`], for a command that must succeed.
    #[track_caller]
    pub fn ok(self) -> String {
        let (status, rest) = self.finish();
        assert!(status.success(), "the command failed:\n{rest}");
        rest
    }
}

fn set_size(terminal: impl AsFd, columns: u16, rows: u16) {
    let size = Winsize { ws_col: columns, ws_row: rows, ws_xpixel: 0, ws_ypixel: 0 };
    tcsetwinsize(terminal, size).expect("an open terminal");
}
