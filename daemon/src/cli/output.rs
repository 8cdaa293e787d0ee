//! Printing: a view or its JSON, colour only where it is wanted, and silence on a closed pipe.

use std::io::{self, Write};
use std::process::ExitCode;

use serde::Serialize;
use serde_json::json;

use crate::core::view::{self, Render, Tone, View};
use crate::core::{Code, Error};
use crate::words;

pub struct Output {
    pub json: bool,
}

impl Output {
    pub fn show(&self, data: &impl Serialize, view: &View) -> io::Result<()> {
        match self.json {
            true => writeln!(io::stdout(), "{:#}", json!(data)),
            false => anstream::stdout().write_all(view.terminal(columns()).as_bytes()),
        }
    }

    pub fn failure(&self, error: &anyhow::Error) -> ExitCode {
        if error
            .downcast_ref::<io::Error>()
            .is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
        {
            return ExitCode::SUCCESS;
        }
        let message = format!("{error:#}");
        let (error, view) = match error.downcast_ref::<Error>() {
            Some(error) => (error.clone(), error.view()),
            None => {
                let line = words![view::toned(Tone::Bad, "error"), ": ", view::prose(&message)];
                (Error::new(Code::OperationFailed, message), View::new().line(line))
            }
        };
        // There is nowhere left to report a failure to print.
        let _ = match self.json {
            true => self.show(&error.envelope(), &view),
            false => anstream::stderr().write_all(view.terminal(columns()).as_bytes()),
        };
        ExitCode::FAILURE
    }
}

/// Output to a pipe is not cut.
pub fn columns() -> usize {
    let size = rustix::termios::tcgetwinsize(io::stdout()).ok();
    size.map(|size| usize::from(size.ws_col)).filter(|columns| *columns > 0).unwrap_or(usize::MAX)
}
