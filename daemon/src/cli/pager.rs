//! Shows long output through the person's pager, as git does.

use std::env;
use std::io::{self, IsTerminal};
use std::process::{Command, Stdio};
use std::sync::Arc;

use anstream::{AutoStream, ColorChoice};

use super::output;

/// Quit if it fits on one screen, pass colours through, and leave the text on the screen.
const LESS_OPTIONS: &str = "FRX";

/// `text` may hold colours, which are taken out where they are not wanted.
pub fn show(text: &str, may_page: bool) -> io::Result<()> {
    let text = match AutoStream::choice(&io::stdout()) {
        ColorChoice::Never => anstream::adapter::strip_str(text).to_string(),
        _ => text.to_owned(),
    };
    match command() {
        Some(pager) if may_page && io::stdout().is_terminal() => page(&pager, &text),
        _ => output::print(text),
    }
}

fn command() -> Option<String> {
    match env::var("PAGER") {
        Ok(pager) => Some(pager).filter(|pager| !pager.trim().is_empty()),
        Err(_) => which::which("less").is_ok().then(|| "less".to_owned()),
    }
}

fn page(pager: &str, text: &str) -> io::Result<()> {
    let mut shell = Command::new("/bin/sh");
    shell.args(["-c", pager]).stdin(Stdio::piped());
    if env::var_os("LESS").is_none() {
        shell.env("LESS", LESS_OPTIONS);
    }
    // Ctrl-C is for the pager. If it ended this process, the shell would take the terminal from it.
    signal_hook::flag::register(signal_hook::consts::SIGINT, Arc::default())?;
    let mut pager = shell.spawn()?;
    let written =
        pager.stdin.take().map_or(Ok(()), |input| output::write_unless_closed(input, text));
    // The shell exits with these if it cannot run the pager, and has then said why.
    if matches!(pager.wait()?.code(), Some(126 | 127)) {
        return output::print(text);
    }
    written
}
