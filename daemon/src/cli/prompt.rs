//! A command's prompt: its argument, its standard input, or both. Input is never dropped in silence.

use std::io::{self, IsTerminal, Read};
use std::time::Duration;

use clap::{CommandFactory, FromArgMatches};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{FileType, fstat, tell};
use rustix::io::{ioctl_fionread, retry_on_intr};

use super::Cli;
use super::attach::INPUT_NAME;
use super::output::note;
use crate::backends::cloudroom::names::PROMPT_BYTES;
use crate::core::Error;

/// How long the command before this one in a pipeline gets to write its first byte.
const PIPE_WAIT: Duration = Duration::from_secs(2);

/// A socket comes from a program such as Node, which tends to leave it open with nothing to send.
const SOCKET_WAIT: Duration = Duration::from_millis(250);

enum Input {
    None,
    Unread,
    /// Open, with nothing in it so far.
    Idle,
}

/// Reads the command line again, for a prompt that begins with `---` or `- `, which clap takes for
/// an option. Any other word with a dash stays an error, so that a mistyped option starts no job.
pub(super) fn parse_with_leading_dashes() -> Option<Cli> {
    let mut cli = Cli::command();
    for name in ["spawn", "tell"] {
        cli = cli.mut_subcommand(name, |command| {
            // `mut_arg` would move the prompt behind the other positional arguments.
            command.mut_args(|argument| {
                if argument.get_id() == "prompt" {
                    argument.allow_hyphen_values(true)
                } else {
                    argument
                }
            })
        });
    }
    let matches = cli.try_get_matches().ok()?;
    let prompt = matches.subcommand()?.1.try_get_one::<String>("prompt").ok()??;
    let is_text = prompt.starts_with("---")
        || prompt.trim_start_matches('-').starts_with(char::is_whitespace);
    if is_text { Cli::from_arg_matches(&matches).ok() } else { None }
}

/// `append_input` is whether a `-` followed the argument. Appended input that makes the prompt too
/// long goes to `attach` instead.
pub fn gather(
    argument: Option<String>,
    append_input: bool,
    attach: impl FnOnce(&mut dyn Read) -> anyhow::Result<()>,
) -> anyhow::Result<String> {
    let Some(prompt) = argument.filter(|prompt| prompt != "-") else {
        return as_text(&read_input()?);
    };
    if append_input {
        let (input, separator) = (read_input()?, "\n\n");
        if input.is_empty() {
            return Ok(prompt);
        }
        if prompt.len() + separator.len() + input.len() <= PROMPT_BYTES {
            return Ok(format!("{prompt}{separator}{}", as_text(&input)?));
        }
        // Input that has ended is not read again, or a terminal would wait for another Ctrl-D.
        let rest = if input.len() > PROMPT_BYTES { u64::MAX } else { 0 };
        attach(&mut input.as_slice().chain(io::stdin().take(rest)))?;
        return Ok(format!("{prompt}{separator}The input for this is attached, as {INPUT_NAME}."));
    }
    match peek_at_input()? {
        Input::None => {}
        // It may be meant for this prompt, or for a `while read` loop around the command.
        Input::Unread => {
            let rule = "was given as an argument, and standard input holds more. Nothing was sent";
            let remedies =
                "Put `-` after the prompt to append the input, or add `</dev/null` to ignore it.";
            return Err(Error::invalid("prompt", rule).guide(remedies).into());
        }
        Input::Idle => note(
            "Standard input is open but empty so far, and was not read. Put `-` after the prompt \
             to wait for it, or add `</dev/null` to ignore it.",
        )?,
    }
    Ok(prompt)
}

fn read_input() -> anyhow::Result<Vec<u8>> {
    if io::stdin().is_terminal() {
        note("Type the prompt, then Ctrl-D on a line of its own.")?;
    }
    // One byte too many is enough for the tool to refuse it, wherever that cuts a character.
    let mut bytes = Vec::new();
    io::stdin().take(PROMPT_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    Ok(bytes)
}

fn as_text(bytes: &[u8]) -> anyhow::Result<String> {
    if bytes.len() <= PROMPT_BYTES && str::from_utf8(bytes).is_err() {
        return Err(Error::invalid("prompt", "must be UTF-8 text").into());
    }
    Ok(String::from_utf8_lossy(bytes).into_owned())
}

/// Consumes nothing, since the input may belong to someone else.
fn peek_at_input() -> io::Result<Input> {
    let stdin = io::stdin();
    let file = fstat(&stdin)?;
    let wait = match FileType::from_raw_mode(file.st_mode) {
        FileType::RegularFile if tell(&stdin)? < file.st_size as u64 => return Ok(Input::Unread),
        FileType::Fifo => PIPE_WAIT,
        FileType::Socket => SOCKET_WAIT,
        _ => return Ok(Input::None),
    };
    let wait = Timespec::try_from(wait).map_err(io::Error::other)?;
    if retry_on_intr(|| poll(&mut [PollFd::new(&stdin, PollFlags::IN)], Some(&wait)))? == 0 {
        return Ok(Input::Idle);
    }
    Ok(if ioctl_fionread(&stdin)? > 0 { Input::Unread } else { Input::None })
}
