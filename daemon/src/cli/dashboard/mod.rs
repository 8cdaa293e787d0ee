//! `roomd watch` on a terminal: a full-screen list of jobs, with a pane for the selected one.
//!
//! The main thread owns the [`App`] and draws it. Everything that can block has a thread of its own,
//! and sends the main thread a [`Message`].

mod actions;
mod app;
mod dialog;
mod draw;
mod entries;
mod feed;
mod keys;
mod pane;
mod screen;
mod text;

use std::process::ExitCode;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use ratatui::crossterm::event::Event;

use self::actions::{Asked, Outcome};
use self::app::App;
use self::pane::Content;
use self::screen::Screen;
pub use self::screen::is_possible;
use super::link::Daemon;
use super::ls::Filter;
use super::watch::is_refusal;
use crate::tools::jobs::overview::Overview;

enum Message {
    Input(Event),
    /// The list, or why there is none. `feed` tells the answers for an earlier filter apart.
    Overview {
        feed: u64,
        read: anyhow::Result<Overview>,
    },
    Pane(Content),
    /// An action needs the person's consent.
    Asked(Asked),
    Finished(Outcome),
    Quit(ExitCode),
}

pub fn run(daemon: Daemon, filter: Filter, recheck: Duration) -> anyhow::Result<ExitCode> {
    let (sender, messages) = mpsc::channel();
    let mut app = App::new(daemon, filter, recheck, sender.clone())?;
    let mut screen = Screen::open(sender)?;
    loop {
        screen.draw(|frame| draw::all(frame, &mut app))?;
        let first = match messages.recv_timeout(app.next_tick()) {
            Err(RecvTimeoutError::Timeout) => continue,
            received => received?,
        };
        // A burst of messages is drawn once.
        for message in std::iter::once(first).chain(messages.try_iter()) {
            let exit = match message {
                // The command's own options are wrong, so no later try would give a list.
                Message::Overview { read: Err(error), .. }
                    if app.overview.is_none() && is_refusal(&error) =>
                {
                    return Err(error);
                }
                message => app.handle(message),
            };
            if let Some(status) = exit {
                return Ok(status);
            }
        }
    }
}
