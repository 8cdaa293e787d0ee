//! Printing: a view or its JSON, colour only where it is wanted, and silence on a closed pipe.

use std::io::{self, IsTerminal, Write};
use std::path::Path;
use std::process::ExitCode;

use roomd_proto::paths;
use rustix::termios::{QueueSelector, tcflush};
use serde::Serialize;
use serde_json::json;

use crate::core::view::{self, Render, Tone, View, inert};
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

    /// Texts that are meant to be copied, each under the name of its file.
    pub fn files(&self, files: Vec<(String, String)>) -> io::Result<()> {
        if self.json {
            let files = files.iter().map(|(path, text)| json!({ "path": path, "text": text }));
            return self.show(&json!({ "files": Vec::from_iter(files) }), &View::new());
        }
        let with_name = |(path, text): &(String, String)| {
            format!("==> {} <==\n{}\n", inert::line(path), inert::block(text).trim_end())
        };
        io::stdout().write_all(Vec::from_iter(files.iter().map(with_name)).join("\n").as_bytes())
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

pub fn has_terminal() -> bool {
    io::stdin().is_terminal() && io::stderr().is_terminal()
}

/// Asks on the terminal. Anything but a typed yes is a no, and the end of input is `None`.
pub fn ask(question: &str) -> io::Result<Option<bool>> {
    // What was typed before the question appeared is no answer to it.
    tcflush(io::stdin(), QueueSelector::IFlush)?;
    write!(io::stderr(), "\n{}? [y/N] ", inert::line(question))?;
    let mut answer = String::new();
    let answered = io::stdin().read_line(&mut answer)? > 0;
    Ok(answered.then(|| matches!(answer.trim().to_ascii_lowercase().as_str(), "y" | "yes")))
}

/// A path as the person would type it.
pub fn tilde(path: &Path) -> String {
    let inside = paths::home().ok().and_then(|home| path.strip_prefix(home).ok());
    inside.map_or_else(|| path.display().to_string(), |rest| format!("~/{}", rest.display()))
}
