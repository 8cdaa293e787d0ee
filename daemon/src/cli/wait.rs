//! `roomd wait`.

use std::collections::BTreeSet;
use std::io::{self, IsTerminal};
use std::process::ExitCode;
use std::str::FromStr;
use std::time::Duration;

use roomd_proto::control::Done;
use serde::Deserialize;
use serde_json::json;

use super::ids::Kind;
use super::link::Daemon;
use super::{Options, live, output, retry};
use crate::core::view::{self, Tone, View, inert};
use crate::jobs::{GroupId, State};
use crate::tools::jobs::wait_result::{AnswerPage, JobResult, WaitOutput};

#[derive(clap::Args)]
#[command(after_help = "\
Exit status:
    0  completed
    1  an id is unknown, or roomd could not read its state
    3  failed, interrupted or cancelled
    4  needs you, is paused, or its end cannot be proved
  124  still under way after --timeout")]
pub struct Args {
    #[command(flatten)]
    wait: Wait,
    /// Wait for everything that is under way now
    #[arg(short, long, conflicts_with = "ids")]
    all: bool,
}

#[derive(clap::Args)]
pub struct Wait {
    /// Requests, groups, tasks or threads. A thread stands for its newest message
    #[arg(required_unless_present = "all", value_name = "ID")]
    pub ids: Vec<String>,
    /// Return as soon as one of them has ended
    #[arg(long)]
    pub any: bool,
    /// Give up after this long, such as 90s or 1h30m. 0 does not wait [default: never]
    #[arg(long, value_name = "TIME")]
    pub timeout: Option<Timeout>,
}

#[derive(Clone, Copy)]
pub struct Timeout(Duration);

/// For several jobs, the exit status is that of the verdict that comes last in this list.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Verdict {
    Completed,
    HeldUp,
    Failed,
    TimedOut,
    Fault,
}

impl Args {
    pub fn run(self, options: &Options) -> anyhow::Result<ExitCode> {
        let mut daemon = options.daemon()?;
        if !self.all {
            return self.wait.run_on(options, &mut daemon);
        }
        let ids = daemon.ids_under_way()?;
        if ids.is_empty() {
            output::note("Nothing is under way.")?;
            options.output().show(&WaitOutput::default(), &View::new())?;
            return Ok(ExitCode::SUCCESS);
        }
        let (done, waited) = self.wait.until_over(&mut daemon, ids)?;
        options.output().show(&done.data, &done.view)?;
        print_hints(options, &waited)?;
        Ok(Verdict::of(&waited, self.wait.any).into())
    }
}

impl Wait {
    pub fn run_on(&self, options: &Options, daemon: &mut Daemon) -> anyhow::Result<ExitCode> {
        let whole = daemon
            .complete_all(&self.ids, &[Kind::Request, Kind::Thread, Kind::Task, Kind::Group])?;
        let ids: Vec<String> = whole.into_iter().map(|whole| whole.id).collect();
        let (done, waited) = self.until_over(daemon, ids)?;
        print(options, &done, &waited)?;
        print_hints(options, &waited)?;
        Ok(Verdict::of(&waited, self.any).into())
    }

    fn until_over(
        &self,
        daemon: &mut Daemon,
        ids: Vec<String>,
    ) -> anyhow::Result<(Done, WaitOutput)> {
        let (mut done, mut waited) = self.ask(daemon, &ids, Duration::ZERO)?;
        let timeout = self.timeout.map_or(Duration::MAX, |Timeout(timeout)| timeout);
        if waited.timed_out && !timeout.is_zero() {
            // To a daemon that starts meanwhile, a thread's id could stand for a newer message.
            let mut outside_groups = waited.results.into_iter().filter(|seen| seen.group.is_none());
            let pin = |id: String| {
                if id.starts_with(GroupId::PREFIX) {
                    return id;
                }
                let request = outside_groups.next().and_then(|seen| seen.request_id);
                request.map_or(id, |request| request.to_string())
            };
            let ids: Vec<String> = ids.into_iter().map(pin).collect();
            (done, waited) = self.ask(daemon, &ids, timeout)?;
        }
        Ok((done, waited))
    }

    fn ask(
        &self,
        daemon: &mut Daemon,
        ids: &[String],
        timeout: Duration,
    ) -> anyhow::Result<(Done, WaitOutput)> {
        let arguments = json!({ "ids": ids, "until": if self.any { "any" } else { "all" } });
        let request = daemon.call_request("thread_wait", arguments, Some(timeout));
        let mut show = live::progress();
        let hint = view::toned(Tone::Quiet, "Waiting. Ctrl-C leaves the work running.");
        let done = daemon.follow(&request, move |view| show(view.line(hint.clone())))?;
        let waited = WaitOutput::deserialize(&done.data)?;
        Ok((done, waited))
    }
}

/// A pipe gets a single job's answer and nothing else, so that `$(roomd wait ID)` is that answer.
fn print(options: &Options, done: &Done, waited: &WaitOutput) -> io::Result<()> {
    let output = options.output();
    match &waited.results[..] {
        [only] if only.group.is_none() && !options.json && !io::stdout().is_terminal() => {
            match &only.answer {
                Some(AnswerPage { text, .. })
                    if only.status.state == State::Completed && !only.stale =>
                {
                    let text = inert::block(text);
                    output::print(format_args!("{}\n", text.strip_suffix('\n').unwrap_or(&text)))
                }
                _ => output.aside(&done.view),
            }
        }
        _ => output.show(&done.data, &done.view),
    }
}

/// Says how to go on after a failure.
fn print_hints(options: &Options, waited: &WaitOutput) -> io::Result<()> {
    let failed = || waited.results.iter().filter(|job| job.status.state == State::Failed);
    let groups = BTreeSet::from_iter(failed().filter_map(|job| job.group.as_deref()));
    let singles = failed().filter(|job| job.group.is_none()).filter_map(|job| {
        let thread = job.thread_id.as_deref()?;
        Some(retry::hint_for_job(job.request_id.as_deref()?, thread))
    });
    let hints = groups.into_iter().map(retry::hint_for_group).chain(singles);
    let hints = hints.fold(View::new(), |view, hint| view.field("Next", hint));
    if options.json || hints == View::new() {
        return Ok(());
    }
    output::note("")?;
    options.output().aside(&hints)
}

impl Verdict {
    fn of(waited: &WaitOutput, any: bool) -> Verdict {
        let of_one = |result: &JobResult| match result.status.state {
            _ if result.error_code.is_some() => Verdict::Fault,
            State::Queued | State::Running if waited.timed_out => Verdict::TimedOut,
            // Cloudroom is down, and the thread may have a newer message.
            State::Completed if result.stale => Verdict::Fault,
            // With --any, those that go on do not count.
            State::Completed | State::Queued | State::Running => Verdict::Completed,
            State::Failed | State::Interrupted | State::Cancelled => Verdict::Failed,
            State::NeedsInput | State::Paused | State::Unknown => Verdict::HeldUp,
        };
        let completed =
            waited.results.iter().filter(|one| one.status.state == State::Completed).count();
        let needed = if any { 1 } else { waited.results.len() };
        match waited.results.iter().map(of_one).max() {
            // Whatever ended the wait early, work that goes on has not completed.
            Some(Verdict::Completed) if completed < needed => Verdict::TimedOut,
            worst => worst.unwrap_or(Verdict::Fault),
        }
    }
}

impl From<Verdict> for ExitCode {
    fn from(verdict: Verdict) -> Self {
        Self::from(match verdict {
            Verdict::Completed => 0,
            Verdict::Fault => 1,
            Verdict::Failed => 3,
            Verdict::HeldUp => 4,
            // As timeout(1) has it.
            Verdict::TimedOut => 124,
        })
    }
}

impl FromStr for Timeout {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let unit = if text.ends_with(|last: char| last.is_ascii_digit()) { "s" } else { "" };
        let time = format!("{text}{unit}").parse::<jiff::SignedDuration>().ok();
        let time = time.and_then(|time| Duration::try_from(time).ok());
        time.map(Self).ok_or("must be seconds, or a time such as 500ms, 90s, 5m or 1h30m")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wait_that_returns_early_succeeds_only_if_the_work_completed() {
        let rows: [(&[&str], bool, Verdict); 5] = [
            (&["running"], false, Verdict::TimedOut),
            (&["running", "queued"], true, Verdict::TimedOut),
            (&["running", "completed"], false, Verdict::TimedOut),
            (&["running", "completed"], true, Verdict::Completed),
            (&["running", "needs_input"], false, Verdict::HeldUp),
        ];
        for (states, any, expected) in rows {
            let results = Vec::from_iter(states.iter().map(
                |state| json!({ "state": state, "completion_verified": *state == "completed" }),
            ));
            let waited = WaitOutput::deserialize(json!({ "timed_out": false, "results": results }));
            assert_eq!(Verdict::of(&waited.unwrap(), any), expected, "{states:?}, any: {any}");
        }
    }
}
