//! What the keys do to jobs. These are the calls that the commands make, each on its own thread.

use std::sync::mpsc::{self, Sender};
use std::thread;

use roomd_proto::control::Done;
use serde_json::{Value, json};

use super::Message;
use crate::cli::link::Daemon;
use crate::cli::output::describe;
use crate::cli::{approve, stop, work};
use crate::core::consent::{Pending, Verdict};
use crate::core::view::View;
use crate::tools::archive::ARCHIVE;
use crate::tools::archive::group::GroupThreads;

#[derive(Clone)]
pub enum Action {
    Start { prompt: String },
    Reply { thread: String, prompt: String },
    Stop(Target),
    CheckOut(Target),
    Archive(Target),
    Answer { pending: Box<Pending>, verdict: Verdict },
}

#[derive(Clone)]
pub enum Target {
    Thread(String),
    Group(String),
    Task(String),
    /// A job of a group that has not been sent, by its request id.
    Unsent(String),
}

/// An action waits for this question's answer. It gives up if `answer` is dropped.
pub struct Asked {
    pub pending: Pending,
    pub answer: Sender<Verdict>,
}

pub struct Outcome {
    pub action: Action,
    pub result: Result<View, View>,
}

impl Action {
    pub fn start(self, daemon: Daemon, messages: Sender<Message>) {
        thread::spawn(move || {
            let result = Runner { daemon, messages: &messages }.run(&self);
            let outcome =
                Outcome { action: self, result: result.map_err(|error| describe(&error).1) };
            messages.send(Message::Finished(outcome)).is_ok()
        });
    }

    /// What the help line says while it runs.
    pub fn progress(&self) -> &'static str {
        match self {
            Self::Start { .. } => "Starting…",
            Self::Reply { .. } => "Sending…",
            Self::Stop(_) => "Stopping…",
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
            Self::Unsent(request) => json!({ "cancel_request": request }),
        }
    }
}

/// One word will do, unless the result has a `warning` field that the person should read.
fn in_short(done: Done, warning: &str, word: &'static str) -> View {
    if done.data[warning].is_null() { View::new().line(word) } else { done.view }
}

struct Runner<'a> {
    daemon: Daemon,
    messages: &'a Sender<Message>,
}

impl Runner<'_> {
    fn run(mut self, action: &Action) -> anyhow::Result<View> {
        let done = match action {
            Action::Start { prompt } => {
                self.daemon.default_to_clone()?;
                let done = self.call("thread_spawn", json!({ "prompt": prompt }))?;
                return Ok(in_short(done, "warning", "Started."));
            }
            Action::Reply { thread, prompt } => {
                let done =
                    self.call("thread_tell", json!({ "thread_id": thread, "prompt": prompt }))?;
                return Ok(in_short(done, "waits_behind", "Sent."));
            }
            Action::Stop(Target::Task(id)) => stop::cancel_task(self.daemon, id),
            Action::Stop(target) => self.call("thread_stop", target.arguments()),
            Action::CheckOut(target) => self.call("thread_checkout", target.arguments()),
            Action::Archive(target) => return self.archive(target),
            Action::Answer { pending, verdict } => {
                self.daemon.record_answer(pending, *verdict)?;
                return Ok(approve::outcome(*verdict));
            }
        };
        Ok(done?.view)
    }

    fn call(&mut self, tool: &str, arguments: Value) -> anyhow::Result<Done> {
        let timeout = (tool == "thread_checkout").then_some(work::TIMEOUT);
        let request = self.daemon.call_request(tool, arguments, timeout);
        self.daemon.request_asking(&request, |pending| {
            let (answer, answered) = mpsc::channel();
            let asked = Message::Asked(Asked { pending: pending.clone(), answer });
            anyhow::ensure!(self.messages.send(asked).is_ok(), "the dashboard has closed");
            answered
                .recv()
                .map_err(|_| anyhow::anyhow!("no answer was given, so nothing was done."))
        })
    }

    /// A thread that is refused does not keep the others of its group.
    fn archive(&mut self, target: &Target) -> anyhow::Result<View> {
        let archive = |id: &str| json!({ "thread_id": id, "archived": true });
        let listed = match target {
            Target::Thread(id) => return Ok(self.call(ARCHIVE, archive(id))?.view),
            group => self.call("group_threads", group.arguments())?,
        };
        let GroupThreads { thread_ids } = serde_json::from_value(listed.data)?;
        Ok(thread_ids.iter().fold(View::new(), |view, id| {
            let outcome = self.call(ARCHIVE, archive(id));
            view.then(outcome.map_or_else(|error| describe(&error).1, |done| done.view))
        }))
    }
}
