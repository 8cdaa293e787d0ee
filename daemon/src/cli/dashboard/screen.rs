//! Takes the terminal over, and gives it back however the program ends.

use std::io::{self, IsTerminal};
use std::process::{self, ExitCode};
use std::sync::mpsc::Sender;
use std::{panic, thread};

use anstream::{AutoStream, ColorChoice};
use ratatui::crossterm::event::{self, DisableBracketedPaste, EnableBracketedPaste};
use ratatui::crossterm::{cursor, execute};
use ratatui::style::Color;
use ratatui::{DefaultTerminal, Frame};
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM};
use signal_hook::iterator::Signals;

use super::Message;
use crate::cli::live;
use crate::cli::output::Size;

/// What Rust exits with after a panic.
const PANIC_STATUS: i32 = 101;

pub struct Screen {
    terminal: DefaultTerminal,
    has_colour: bool,
}

pub fn is_possible() -> bool {
    // Some terminals, such as a serial console, report no size, and would stay blank.
    let has_size = Size::of(io::stdout()).rows != usize::MAX;
    has_size && io::stdin().is_terminal() && live::can_move_cursor(&io::stdout())
}

impl Screen {
    /// From now on, keys and signals arrive as messages.
    pub fn open(messages: Sender<Message>) -> io::Result<Self> {
        let mut signals = Signals::new([SIGHUP, SIGINT, SIGQUIT, SIGTERM])?;
        let has_colour = AutoStream::choice(&io::stdout()) != ColorChoice::Never;
        let screen = Self { terminal: ratatui::try_init()?, has_colour };
        // Pasted text must not be taken for keys.
        execute!(io::stdout(), EnableBracketedPaste)?;

        let report = panic::take_hook();
        panic::set_hook(Box::new(move |info| {
            restore();
            report(info);
            // After a panic in another thread, the main one would go on drawing.
            process::exit(PANIC_STATUS);
        }));
        let on_signal = messages.clone();
        thread::spawn(move || {
            let signal = signals.forever().next().unwrap_or(SIGTERM);
            on_signal.send(Message::Quit(ExitCode::from(128 + signal as u8))).is_ok()
        });
        thread::spawn(move || {
            while let Ok(event) = event::read()
                && messages.send(Message::Input(event)).is_ok()
            {}
            // The terminal has gone.
            messages.send(Message::Quit(ExitCode::FAILURE)).is_ok()
        });
        Ok(screen)
    }

    pub fn draw(&mut self, render: impl FnOnce(&mut Frame)) -> io::Result<()> {
        self.terminal.draw(|frame| {
            render(frame);
            if !self.has_colour {
                for cell in &mut frame.buffer_mut().content {
                    cell.set_fg(Color::Reset);
                }
            }
        })?;
        Ok(())
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        restore();
    }
}

fn restore() {
    // This fails only if the terminal has gone, and then there is nothing to restore.
    let _ = execute!(io::stdout(), DisableBracketedPaste, cursor::Show);
    let _ = ratatui::try_restore();
}
