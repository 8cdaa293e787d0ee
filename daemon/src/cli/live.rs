//! A view that is drawn over itself as it changes. No mode of the terminal is left changed between
//! two drawings, so Ctrl-C needs no cleaning up.

use std::env;
use std::io::{self, IsTerminal};
use std::os::fd::AsFd;

use anstream::stream::RawStream;
use anstream::{AutoStream, ColorChoice};

use super::output::Size;
use crate::core::view::{self, Tone, View};

/// Some terminals add an erased screen to their history, so rows are erased one by one.
const ERASE_ROW: &str = "\x1b[2K";
const ERASE_BELOW: &str = "\x1b[J";
/// Without wrapping a line takes one row, whatever the terminal makes of its characters.
const NO_WRAP: &str = "\x1b[?7l";
const WRAP: &str = "\x1b[?7h";

/// It goes under what has been printed, until it is dropped. Of a long view, the first line and the
/// end are shown.
pub struct Live<S: RawStream + AsFd> {
    stream: S,
    drawn: String,
}

pub fn can_move_cursor(stream: &impl AsFd) -> bool {
    stream.as_fd().is_terminal() && env::var_os("TERM").is_none_or(|name| name != "dumb")
}

impl<S: RawStream + AsFd> Live<S> {
    /// `None` unless the stream is a terminal that can move its cursor.
    pub fn on(stream: S) -> Option<Self> {
        can_move_cursor(&stream).then(|| Self { stream, drawn: String::new() })
    }

    /// Writes nothing if the terminal shows this already.
    pub fn draw(&mut self, view: &View) -> io::Result<()> {
        let frame = self.frame(view);
        if frame != self.drawn {
            let rows: String =
                frame.split_inclusive('\n').flat_map(|row| [ERASE_ROW, row]).collect();
            let update = format!("{}{NO_WRAP}{rows}{ERASE_BELOW}{WRAP}", self.to_start());
            self.stream.write_all(update.as_bytes())?;
            self.drawn = frame;
        }
        self.stream.flush()
    }

    fn frame(&self, view: &View) -> String {
        let Size { columns, rows } = Size::of(&self.stream);
        let text = view.terminal(columns);
        let mut lines: Vec<&str> = text.split_inclusive('\n').collect();
        // The cursor takes the last row, and the note the one before it.
        let note = View::new().line(view::toned(Tone::Quiet, "…")).terminal(columns);
        if lines.len() >= rows {
            let kept = rows.saturating_sub(2);
            lines.splice(kept.min(1)..lines.len() - kept.saturating_sub(1), [note.as_str()]);
        }
        match AutoStream::choice(&self.stream) {
            ColorChoice::Never => anstream::adapter::strip_str(&lines.concat()).to_string(),
            _ => lines.concat(),
        }
    }

    /// Takes the cursor to where the view begins.
    fn to_start(&self) -> String {
        match self.drawn.lines().count() {
            0 => String::new(),
            rows => format!("\r\x1b[{rows}A"),
        }
    }
}

impl<S: RawStream + AsFd> Drop for Live<S> {
    fn drop(&mut self) {
        // If the terminal has gone, there is nothing to erase.
        let _ = self.draw(&View::new());
    }
}

/// Shows a call's progress on standard error, if that is a terminal, and erases it at the end.
pub fn progress() -> impl FnMut(View) {
    let mut live = Live::on(io::stderr());
    move |view| {
        // A terminal that has gone away is no reason to give up the call.
        let _ = live.as_mut().map(|live| live.draw(&view));
    }
}
