//! Runs another program on the person's behalf, and turns its failure into a message.

use std::env;
use std::ffi::OsStr;
use std::path::Path;
use std::time::Duration;

use anyhow::{anyhow, ensure};

use crate::core::child::Program;
use crate::core::view::inert;

/// Stopping a service waits for the daemon to drain.
const TIMEOUT: Duration = Duration::from_secs(90);
const STDERR_CHARS: usize = 600;

/// Gives its output.
pub fn run(program: &Path, arguments: &[impl AsRef<OsStr>]) -> anyhow::Result<String> {
    let words = arguments.iter().map(|word| word.as_ref().to_string_lossy());
    let shown = format!("`{} {}`", program.display(), Vec::from_iter(words).join(" "));
    // Not `Environment::load`: the settings files hold secrets that are for roomd alone.
    let inherited = Program::new(program, [], &env::current_dir()?);
    let command = env::vars_os()
        .fold(inherited, |command, (name, value)| command.env(&name.to_string_lossy(), value));

    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let output = runtime.block_on(command.args(arguments).run(TIMEOUT));
    let output = output.map_err(|failure| anyhow!("{shown} {failure}"))?;
    let stderr = inert::excerpt(output.stderr.trim(), STDERR_CHARS);
    ensure!(output.status.success(), "{shown} failed ({}): {stderr}", output.status);
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}
