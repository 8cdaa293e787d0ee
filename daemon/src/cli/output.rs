//! Printing: a view or its JSON, colour only where it is wanted, and silence on a closed pipe.
//!
//! A reader that has gone is no error, and the command goes on to its own exit status.

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};
use std::os::fd::AsFd;
use std::path::Path;
use std::process::ExitCode;

use roomd_proto::control::Done;
use roomd_proto::paths;
use rustix::termios::{QueueSelector, tcflush};
use serde::Serialize;
use serde_json::{Value, json};

use crate::core::view::{self, Render, Tone, View, inert};
use crate::core::{Code, Error};
use crate::words;

pub struct Output {
    pub json: bool,
}

impl Output {
    pub fn show(&self, data: &impl Serialize, view: &View) -> io::Result<()> {
        match self.json {
            true => print(format_args!("{:#}\n", json!(data))),
            false => write_unless_closed(anstream::stdout(), view.terminal(columns())),
        }
    }

    pub fn done(&self, done: &Done) -> anyhow::Result<ExitCode> {
        self.show(&done.data, &done.view)?;
        Ok(ExitCode::SUCCESS)
    }

    /// Prints to standard error, so that a program that reads the output does not get it.
    pub fn aside(&self, view: &View) -> io::Result<()> {
        write_unless_closed(anstream::stderr(), view.terminal(Size::of(io::stderr()).columns))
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
        print(Vec::from_iter(files.iter().map(with_name)).join("\n"))
    }

    pub fn failure(&self, error: &anyhow::Error) -> ExitCode {
        let (error, view) = describe(error);
        // There is nowhere left to report a failure to print.
        let _ = match self.json {
            true => self.show(&error.envelope(), &view),
            false => self.aside(&view),
        };
        ExitCode::FAILURE
    }
}

/// Any failure as an error with a code, and as it is shown.
pub fn describe(error: &anyhow::Error) -> (Error, View) {
    if let Some(error) = error.downcast_ref::<Error>() {
        return (error.clone(), error.view().then(choices(error)));
    }
    let message = format!("{error:#}");
    let line = words![view::toned(Tone::Bad, "error"), ": ", view::prose(&message)];
    (Error::new(Code::OperationFailed, message), View::new().line(line))
}

/// What Cloudroom offers instead of a provider or a model that was refused.
fn choices(error: &Error) -> View {
    let joined = |names: &Value| {
        let names = names.as_array().into_iter().flatten().filter_map(Value::as_str);
        view::prose(&Vec::from_iter(names).join(", "))
    };
    let view = View::new().field_if("Providers", error.field("providers").map(joined));
    let Some(choices) = error.field("choices").and_then(Value::as_object) else { return view };
    let row =
        |(provider, models): (&String, &Value)| words![view::name(provider), ": ", joined(models)];
    view.line("Choices (`roomd models` has them all):").list(choices.iter().map(row))
}

/// Writes text to standard output as it is.
pub fn print(text: impl Display) -> io::Result<()> {
    write_unless_closed(io::stdout(), text)
}

/// Writes a line for the person to standard error.
pub fn note(line: &str) -> io::Result<()> {
    write_unless_closed(io::stderr(), format_args!("{line}\n"))
}

pub fn print_bytes(bytes: &[u8]) -> io::Result<()> {
    unless_closed(io::stdout().write_all(bytes))
}

pub fn write_unless_closed(mut stream: impl Write, text: impl Display) -> io::Result<()> {
    unless_closed(stream.write_all(text.to_string().as_bytes()))
}

fn unless_closed(written: io::Result<()>) -> io::Result<()> {
    match written {
        Err(cause) if cause.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        written => written,
    }
}

/// For a command that prints until its reader leaves, and has no verdict to give.
pub fn end_stream(error: anyhow::Error) -> anyhow::Result<ExitCode> {
    match error.downcast_ref::<io::Error>() {
        Some(cause) if cause.kind() == io::ErrorKind::BrokenPipe => Ok(ExitCode::SUCCESS),
        _ => Err(error),
    }
}

pub struct Size {
    pub columns: usize,
    pub rows: usize,
}

impl Size {
    /// A pipe has no width or height, so nothing that goes to it is cut or wrapped.
    pub fn of(stream: impl AsFd) -> Self {
        let size = rustix::termios::tcgetwinsize(stream).ok();
        let extent =
            |cells: Option<u16>| cells.filter(|cells| *cells > 0).map_or(usize::MAX, usize::from);
        Self {
            columns: extent(size.map(|size| size.ws_col)),
            rows: extent(size.map(|size| size.ws_row)),
        }
    }
}

pub fn columns() -> usize {
    Size::of(io::stdout()).columns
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
    if !answered {
        return Ok(None);
    }
    Ok(Some(matches!(answer.trim().to_ascii_lowercase().as_str(), "y" | "yes")))
}

/// A path as the person would type it.
pub fn tilde(path: &Path) -> String {
    let inside = paths::home().ok().and_then(|home| path.strip_prefix(home).ok());
    inside.map_or_else(|| path.display().to_string(), |rest| format!("~/{}", rest.display()))
}
