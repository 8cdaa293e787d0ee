//! `room-cli`, with the argument lists that the Node adapter has shown to work.

use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use async_trait::async_trait;
use roomd_proto::json;
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::Value;

use super::pages::Bound;
use super::retry::hedged;
use super::{NewMessage, NewSettings, NewThread, Transport, unconfirmed, unsupported};
use crate::backends::cloudroom::Code;
use crate::backends::cloudroom::answers::{StopAnswer, TellAnswer};
use crate::backends::cloudroom::catalog::Catalog;
use crate::backends::cloudroom::client::{BODY_BYTES, Client, REQUEST_TIMEOUT};
use crate::backends::cloudroom::model::{
    Child, Cloud, Event, Interaction, MaybeReadable, Output, Project, Queued, Thread,
    ThreadDetails, ThreadList, WholeThread,
};
use crate::backends::cloudroom::names::{ProjectId, ThreadId};
use crate::backends::cloudroom::settings::TransportKind;
use crate::core::blocking::blocking_if_large;
use crate::core::child::{self, Failure, Program};
use crate::core::log::{RequestLog, Service};
use crate::core::{self, Caller, Error, Result};

/// Pages are large, because starting the program costs far more than reading a row.
const EVENTS_PER_RUN: usize = 1000;
const STDERR_CHARS: usize = 8000;

/// Starting Node takes a good part of a second, and longer when many start at once.
const RETRY_AFTER: Duration = Duration::from_secs(4);
const STALL_LIMIT: Duration = Duration::from_secs(5);

const NOT_FOUND_CODES: [(&str, &str); 2] =
    [("Thread not found", "thread_not_found"), ("Project not found", "project_not_found")];

pub struct Cli {
    path: PathBuf,
    origin: String,
    caller: Arc<Caller>,
    client: Arc<Client>,
    takes_keys: AtomicBool,
}

#[derive(Clone, Copy, PartialEq)]
enum RunKind {
    Read,
    /// A read of something that can be large: an answer, a log or a list.
    LongRead,
    Write,
}

/// What `thread show` prints.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Show {
    thread: WholeThread,
    execution: Option<Execution>,
    cloud: Option<Cloud>,
    last_error: Option<Value>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Execution {
    model: Option<String>,
    reasoning_level: Option<String>,
}

#[async_trait]
impl Transport for Cli {
    fn kind(&self) -> TransportKind {
        TransportKind::Cli
    }

    fn invalid_response(&self, what: &str) -> Error {
        Error::new(Code::InvalidCliResponse, format!("room-cli printed {what}."))
    }

    fn stall_limit(&self) -> Duration {
        STALL_LIMIT
    }

    fn events_per_page(&self) -> usize {
        EVENTS_PER_RUN
    }

    fn takes_keys(&self) -> bool {
        self.takes_keys.load(Ordering::Relaxed)
    }

    async fn check_reachable(&self) -> Result<()> {
        self.client.connect().await.map(drop)
    }

    async fn show(&self, thread: &ThreadId) -> Result<ThreadDetails> {
        let show: Show = self.run(RunKind::Read, &["thread", "show", thread, "--json"]).await?;
        let Execution { model, reasoning_level } = show.execution.unwrap_or_default();
        let cloud = show.cloud.unwrap_or_default();
        let last_error =
            show.last_error.as_ref().and_then(|error| error.as_str().or(error["message"].as_str()));
        let error = match last_error {
            Some(error) if show.thread.is_at_rest() => Some(error.to_owned()),
            _ => cloud.error.clone(),
        };
        Ok(ThreadDetails {
            thread: show.thread,
            cloud: Cloud { model, reasoning: reasoning_level, error, is_partial: true, ..cloud },
        })
    }

    async fn output(&self, thread: &ThreadId) -> Result<Output> {
        self.run(RunKind::LongRead, &["thread", "output", thread, "--json"]).await
    }

    async fn queue(&self, thread: &ThreadId) -> Result<Vec<Queued>> {
        self.run(RunKind::LongRead, &["thread", "queue", "list", thread, "--json"]).await
    }

    async fn interactions(&self, thread: &ThreadId) -> Result<Vec<Interaction>> {
        self.run(RunKind::Read, &["thread", "interactions", "list", thread, "--json"]).await
    }

    async fn event_rows(
        &self,
        thread: &ThreadId,
        bound: Bound,
        limit: usize,
    ) -> Result<Vec<MaybeReadable<Event>>> {
        let Bound::After(seq) = bound else { return Err(unsupported("read events backwards")) };
        let (after, rows) = (seq.to_string(), limit.to_string());
        let mut argv = vec!["thread", "log", thread, "--format", "json"];
        argv.extend(["--after-seq", &after, "--limit", &rows]);
        self.run(RunKind::LongRead, &argv).await
    }

    async fn child_rows(&self, parent: &ThreadId) -> Result<Vec<MaybeReadable<Child>>> {
        let argv = ["thread", "list", "--parent-thread", parent, "--include-hidden", "--json"];
        self.run(RunKind::LongRead, &argv).await
    }

    async fn threads(&self) -> Result<ThreadList> {
        let argv =
            ["thread", "list", "--machine", "cloud", "--include-archived", "--all", "--json"];
        self.run::<Vec<MaybeReadable<Thread>>>(RunKind::LongRead, &argv).await.map(ThreadList::from)
    }

    async fn project(&self, project: &ProjectId) -> Result<Project> {
        self.run(RunKind::Read, &["project", "show", project, "--json"]).await
    }

    async fn projects(&self) -> Result<Vec<Project>> {
        let rows: Vec<MaybeReadable<Project>> =
            self.run(RunKind::Read, &["project", "list", "--json"]).await?;
        Ok(rows.into_iter().filter_map(MaybeReadable::readable).collect())
    }

    async fn catalog(&self) -> Result<Catalog> {
        self.run(RunKind::Read, &["cloud", "status", "--json"]).await
    }

    async fn spawn(&self, thread: NewThread<'_>) -> Result<WholeThread> {
        let prompt = format!("--prompt={}", thread.prompt);
        let title = thread.title.map(|title| format!("--title={title}"));
        let mut argv = vec!["thread", "spawn", "--machine", "cloud", "--project", thread.project];
        argv.extend(["--provider", thread.provider, "--model", thread.model]);
        argv.extend([
            "--reasoning-level",
            thread.reasoning_level.into(),
            "--request-id",
            thread.key,
        ]);
        argv.extend(flag("--base-branch", thread.base_branch.map(|branch| &**branch)));
        argv.extend(title.as_deref());
        argv.extend([&prompt, "--json"]);
        self.run(RunKind::Write, &argv).await
    }

    async fn retry_start(&self, thread: &ThreadId) -> Result<()> {
        self.run::<IgnoredAny>(RunKind::Write, &["cloud", "retry-start", thread, "--json"])
            .await
            .map(drop)
    }

    async fn update(&self, thread: &ThreadId, settings: NewSettings<'_>) -> Result<()> {
        let mut argv = vec!["thread", "update", thread];
        argv.extend(flag("--provider", settings.provider));
        argv.extend(flag("--reasoning-level", settings.reasoning_level));
        argv.extend(["--model", settings.model, "--json"]);
        self.run::<IgnoredAny>(RunKind::Write, &argv).await.map(drop)
    }

    async fn tell(&self, thread: &ThreadId, message: NewMessage<'_>) -> Result<TellAnswer> {
        let mut argv = vec!["thread", "tell", thread, "--mode", message.mode.into()];
        argv.extend(["--reasoning-level", message.reasoning_level]);
        argv.extend(flag("--request-id", message.key));
        argv.extend(["--json", "--", message.prompt]);
        match self.run(RunKind::Write, &argv).await {
            Err(error)
                if is_usage_error(error.message()) && error.message().contains("--request-id") =>
            {
                self.takes_keys.store(false, Ordering::Relaxed);
                Err(unsupported("give a message a key in this version"))
            }
            answer => {
                TellAnswer::parse(answer?, thread).ok_or_else(|| unconfirmed(self, "message"))
            }
        }
    }

    async fn stop(&self, thread: &ThreadId) -> Result<StopAnswer> {
        let answer = self.run(RunKind::Write, &["thread", "stop", thread, "--json"]).await?;
        StopAnswer::parse(answer, thread).ok_or_else(|| unconfirmed(self, "stop"))
    }
}

impl Cli {
    pub fn new(path: PathBuf, origin: String, caller: Arc<Caller>, client: Arc<Client>) -> Self {
        Self { path, origin, caller, client, takes_keys: true.into() }
    }

    async fn run<T: DeserializeOwned + Send + 'static>(
        &self,
        run: RunKind,
        argv: &[&str],
    ) -> Result<T> {
        match run {
            RunKind::Write => self.run_once(run, argv).await,
            RunKind::Read | RunKind::LongRead => {
                hedged(RETRY_AFTER, || self.run_once(run, argv)).await
            }
        }
    }

    async fn run_once<T: DeserializeOwned + Send + 'static>(
        &self,
        run: RunKind,
        argv: &[&str],
    ) -> Result<T> {
        // The caller may itself be a Cloudroom thread, whose context must not pass for this call's.
        let is_context = |name: &str| {
            name.starts_with("ROOM_") || name.starts_with("BB_AUTOMATION_") || name == "HERDR_ENV"
        };
        let environment = self.caller.child_environment().filter(|(name, _)| !is_context(name));
        let mut program = Program::new(&self.path, environment, &self.caller.settings().home())
            .env("ROOM_SERVER_URL", &self.origin)
            .args(argv);
        if run == RunKind::LongRead {
            program = program.output_limit(BODY_BYTES);
        }
        let is_write = run == RunKind::Write;
        let log = RequestLog::begin(Service::RoomCli, "room-cli", &command_of(argv));
        let output = program.run_logged(REQUEST_TIMEOUT, log).await.map_err(|failure| {
            let message = format!("room-cli {failure}.");
            match failure {
                Failure::NotStarted(_) => Error::new(Code::CliStartFailed, message),
                Failure::TimedOut(_) => {
                    Error::new(core::Code::Timeout, message).unknown_if(is_write)
                }
                Failure::TooMuchOutput(_) => {
                    Error::new(Code::OutputLimit, message).unknown_if(is_write)
                }
                Failure::Broken(_) => Error::new(Code::CliFailed, message).unknown_if(is_write),
            }
        })?;
        if !output.status.success() {
            return Err(self
                .failure(&output)
                .unknown_if(is_write && !is_usage_error(&output.stderr)));
        }
        let printed = output.stdout;
        let parsed = blocking_if_large(printed.len(), move || {
            let is_json = || serde_json::from_slice::<IgnoredAny>(&printed).is_ok();
            Ok(json::parse::<T>(&printed).map_err(|why| (why, is_json())))
        });
        parsed.await?.map_err(|(why, is_json)| {
            tracing::warn!(command = command_of(argv), "room-cli's answer could not be read");
            let error = if is_json {
                self.invalid_response(&format!("an answer that cannot be read: {why}"))
            } else {
                Error::new(Code::InvalidCliJson, "room-cli printed something other than JSON.")
            };
            error.unknown_if(is_write)
        })
    }

    fn failure(&self, output: &child::Output) -> Error {
        let said = output.stderr.trim();
        let status = output.http_status();
        if status.is_none() && said.contains("Cannot connect to Cloudroom server") {
            return self.client.unreachable();
        }
        let message = if said.is_empty() {
            format!("room-cli ended with {}.", output.status)
        } else {
            said.to_owned()
        };
        let error = Error::new(Code::CliFailed, message)
            .with("exit_code", output.status.code())
            .with("signal", output.status.signal().and_then(signal_hook::low_level::signal_name))
            .with("stderr_truncated", said.chars().count() > STDERR_CHARS);
        let Some(status) = status else { return error };
        let error = error.with("http_status", status);
        // It prints Cloudroom's message, but not the code that goes with it.
        match NOT_FOUND_CODES.iter().find(|(message, _)| said.contains(message)) {
            Some((_, code)) => error.with("upstream_code", code),
            None => error,
        }
    }
}

/// The subcommand and its id. A prompt or a title can only come after the first option.
fn command_of(argv: &[&str]) -> String {
    let words: Vec<&str> = argv.iter().copied().take_while(|word| !word.starts_with('-')).collect();
    words.join(" ")
}

/// The CLI refused its arguments, so it sent nothing.
fn is_usage_error(stderr: &str) -> bool {
    stderr.lines().any(|line| line.starts_with("error: unknown option"))
}

fn flag<'a>(name: &'a str, value: Option<&'a str>) -> impl Iterator<Item = &'a str> {
    value.into_iter().flat_map(move |value| [name, value])
}
