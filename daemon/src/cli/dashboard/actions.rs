//! What the keys do to jobs. These are the calls that the commands make, each on its own thread.

use std::sync::mpsc::{self, Sender};
use std::thread;

use roomd_proto::control::{Done, Request};
use serde_json::{Value, json};

use super::Message;
use crate::cli::link::Daemon;
use crate::cli::output::describe;
use crate::cli::retry::OtherAgent;
use crate::cli::{approve, stop, work};
use crate::core::consent::{Pending, Verdict};
use crate::core::view::View;
use crate::tools::archive::ARCHIVE;

#[derive(Clone)]
pub enum Action {
    Start {
        prompt: String,
        local_changes: bool,
    },
    Reply {
        thread: String,
        prompt: String,
    },
    Stop(Target),
    /// With the id of a job or a group.
    Retry(String),
    CheckOut(Target),
    Archive(Target),
    Answer {
        pending: Box<Pending>,
        verdict: Verdict,
    },
}

#[derive(Clone)]
pub enum Target {
    Thread(String),
    Group(String),
    Task(String),
    /// A job of a group that has not begun, by its request id.
    Waiting(String),
}

/// An action waits for this question's answer. It gives up if `answer` is dropped.
pub struct Asked {
    pub pending: Pending,
    pub answer: Sender<Verdict>,
}

pub struct Outcome {
    pub action: Action,
    pub result: Result<View, View>,
    /// The thread that it has started.
    pub new_thread: Option<String>,
}

impl Action {
    pub fn start(self, daemon: Daemon, messages: Sender<Message>) {
        thread::spawn(move || {
            let mut runner = Runner { daemon, messages: &messages, new_thread: None };
            let result = runner.run(&self).map_err(|error| describe(&error).1);
            let outcome = Outcome { action: self, result, new_thread: runner.new_thread };
            messages.send(Message::Finished(outcome)).is_ok()
        });
    }

    /// What the help line says while it runs.
    pub fn progress(&self) -> &'static str {
        match self {
            Self::Start { .. } => "Starting…",
            Self::Reply { .. } => "Sending…",
            Self::Stop(_) => "Stopping…",
            Self::Retry(_) => "Retrying…",
            Self::CheckOut(_) => "Checking out…",
            Self::Archive(_) => "Archiving…",
            Self::Answer { .. } => "Answering…",
        }
    }
}

impl Target {
    fn arguments(&self) -> Value {
        match self {
            Self::Thread(id) | Self::Task(id) => json!({ "thread_id": id }),
            Self::Group(id) => json!({ "group": id }),
            Self::Waiting(request) => json!({ "cancel_request": request }),
        }
    }
}

/// A few words will do, unless the result has something in one of the `warnings` fields.
fn in_short(done: Done, warnings: &[&str], words: &'static str) -> View {
    let is_empty = |value: &Value| value.is_null() || *value == 0 || *value == json!([]);
    if warnings.iter().all(|field| is_empty(&done.data[field])) {
        View::new().line(words)
    } else {
        done.view
    }
}

struct Runner<'a> {
    daemon: Daemon,
    messages: &'a Sender<Message>,
    new_thread: Option<String>,
}

impl Runner<'_> {
    fn run(&mut self, action: &Action) -> anyhow::Result<View> {
        Ok(match action {
            Action::Start { prompt, local_changes } => self.spawn(prompt, *local_changes)?,
            Action::Reply { thread, prompt } => {
                let arguments = json!({ "thread_id": thread, "prompt": prompt });
                in_short(self.call("thread_tell", arguments)?, &["waits_behind"], "Sent.")
            }
            Action::Stop(Target::Task(id)) => {
                in_short(stop::cancel_task(self.daemon.another(), id)?, &[], "Stopped.")
            }
            Action::Stop(target) => {
                let done = self.call("thread_stop", target.arguments())?;
                in_short(done, &["queued_messages_kept", "tells_in_flight", "unknown"], "Stopped.")
            }
            Action::Retry(id) => self.retry(id)?,
            Action::CheckOut(target) => self.call("thread_checkout", target.arguments())?.view,
            Action::Archive(Target::Group(group)) => self.archive_group(group)?,
            Action::Archive(target) => self.archive(target.arguments())?,
            Action::Answer { pending, verdict } => {
                self.daemon.record_answer(pending, *verdict)?;
                approve::outcome(*verdict)
            }
        })
    }

    fn spawn(&mut self, prompt: &str, local_changes: bool) -> anyhow::Result<View> {
        self.daemon.default_to_clone()?;
        let arguments = json!({ "prompt": prompt, "local_changes": local_changes.then_some(true) });
        let done = self.call("thread_spawn", arguments)?;
        self.new_thread = done.data["thread_id"].as_str().map(str::to_owned);
        // In a repository, the warning is about local work, and names an option of the command.
        let has_repo = done.data["requested_execution"]["github_repo"].is_string();
        if has_repo && done.data["warning"].is_string() {
            return Ok(View::new().line("Started without your local changes. N sends them."));
        }
        Ok(in_short(done, &["warning"], "Started."))
    }

    fn retry(&mut self, id: &str) -> anyhow::Result<View> {
        let (request, notes) = self.daemon.retry_request(id, &OtherAgent::default())?;
        let done = self.send(&request)?;
        self.new_thread = done.data["thread_id"].as_str().map(str::to_owned);
        Ok(notes.line("Started again."))
    }

    fn archive(&mut self, mut arguments: Value) -> anyhow::Result<View> {
        arguments["archived"] = true.into();
        Ok(self.call(ARCHIVE, arguments)?.view)
    }

    /// A thread that is refused does not keep the others.
    fn archive_group(&mut self, group: &str) -> anyhow::Result<View> {
        let threads = self.daemon.threads_of_group(group)?;
        anyhow::ensure!(!threads.is_empty(), "no job of {group} has started.");
        Ok(threads.iter().fold(View::new(), |view, thread| {
            let outcome = self.archive(json!({ "thread_id": thread.thread_id }));
            view.then(outcome.unwrap_or_else(|error| describe(&error).1))
        }))
    }

    fn call(&mut self, tool: &str, arguments: Value) -> anyhow::Result<Done> {
        let timeout = (tool == "thread_checkout").then_some(work::TIMEOUT);
        let request = self.daemon.call_request(tool, arguments, timeout);
        self.send(&request)
    }

    fn send(&mut self, request: &Request) -> anyhow::Result<Done> {
        self.daemon.request_asking(request, |pending| {
            let (answer, answered) = mpsc::channel();
            let asked = Message::Asked(Asked { pending: pending.clone(), answer });
            anyhow::ensure!(self.messages.send(asked).is_ok(), "the dashboard has closed");
            answered
                .recv()
                .map_err(|_| anyhow::anyhow!("no answer was given, so nothing was done."))
        })
    }
}
