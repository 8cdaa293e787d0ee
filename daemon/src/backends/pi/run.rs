//! One task's run, from starting Pi to recording how it ended.

use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use tokio::task::spawn_blocking;
use tokio::time::{sleep, timeout};

use super::board::{Board, Live, Slot};
use super::error::Code;
use super::plan::Plan;
use super::process::events::Event;
use super::process::{Exit, Gone, Pi, guard, node};
use super::state_file::StateFile;
use super::task::{Ending, State, Tracker, clip};
use crate::core::store::Durability;
use crate::core::view::inert;
use crate::core::{Caller, Error, Result};

const START_TIMEOUT: Duration = Duration::from_secs(60);

/// The most output that a crash of the daemon can lose.
const CHECKPOINT: Duration = Duration::from_millis(250);

pub struct Run {
    pub board: &'static Board,
    pub live: Arc<Live>,
    pub caller: Arc<Caller>,
    pub plan: Plan,
    pub prompt: String,
}

/// Why a conversation with Pi did not end in an answer.
enum Halt {
    Failed(Error),
    PiGone,
    Interrupted,
}

impl From<Error> for Halt {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

impl From<Gone> for Halt {
    fn from(_: Gone) -> Self {
        Self::PiGone
    }
}

impl Run {
    pub async fn see_through(self, slot: Slot) {
        let mut pi = match self.start_pi().await {
            Ok(pi) => pi,
            Err(error) => return self.board.end(&self.live, Ending::Failed(error), slot).await,
        };
        let file = StateFile::new(&self.plan.config.state_dir, pi.pid(), self.caller.host_pid);
        let outcome = tokio::select! {
            biased;
            () = self.live.stop.cancelled() => Err(Halt::Interrupted),
            outcome = self.converse(&mut pi) => outcome,
            never = self.checkpoint(&file) => never,
        };
        match outcome {
            // Pi is idle, so the answer need not wait for its exit.
            Ok(()) => {
                self.board.end(&self.live, Ending::Done, slot).await;
                pi.close().await;
            }
            Err(halt) => {
                let ending = self.wind_up(pi, halt).await;
                self.board.end(&self.live, ending, slot).await;
            }
        }
        file.remove().await;
    }

    async fn start_pi(&self) -> Result<Pi> {
        let state = self.caller.core.paths.state();
        let installed = spawn_blocking(|| guard::install(state)).await;
        let guard = installed.unwrap_or_else(|panic| Err(panic.into())).map_err(|why| {
            Error::new(Code::GuardNotLoaded, format!("The guard could not be written: {why}."))
                .guide(format!("Check the free space and the permissions of {}.", state.display()))
        })?;
        Pi::start(&self.plan, &self.caller, &guard)
    }

    async fn converse(&self, pi: &mut Pi) -> Result<(), Halt> {
        // While Pi starts. Once it has the prompt, not even a power cut may erase the task.
        self.board.save(&self.live, Durability::Synced).await?;
        let model = timeout(START_TIMEOUT, self.inspect(pi)).await.map_err(|_| {
            let seconds = START_TIMEOUT.as_secs();
            Error::new(Code::PiFailed, format!("Pi did not start within {seconds} s."))
        })??;
        self.board.update(&self.live, |task| {
            (task.summary.state, task.summary.model) = (State::Running, Some(model));
        });

        pi.send(json!({"type": "prompt", "message": self.prompt})).await?;
        let mut tracker = Tracker::new(self.plan.config.clipping);
        loop {
            match pi.next().await? {
                Event::AgentSettled => return Ok(tracker.verdict()?),
                Event::Response { error: Some(why), .. } => return Err(refused(&why).into()),
                Event::Response { data, .. } if data["disposition"] == "handled" => {
                    return Err(refused("it is an extension's command, so no model ran").into());
                }
                event => self.board.update(&self.live, |task| tracker.apply(task, event)),
            }
        }
    }

    /// Makes sure of the guard and of the model, which it returns.
    async fn inspect(&self, pi: &mut Pi) -> Result<String, Halt> {
        let commands = ask(pi, "get_commands").await?;
        if !items(&commands["commands"]).any(|command| command["name"] == guard::COMMAND) {
            let message = "Pi started without the credential guard, so it was given no prompt.";
            return Err(Error::new(Code::GuardNotLoaded, message).into());
        }
        let chosen = model_name(&ask(pi, "get_state").await?["model"]);
        let available = ask(pi, "get_available_models").await?;
        let catalog: Vec<String> = items(&available["models"]).map(model_name).collect();
        self.plan.models.confirm(&chosen, &catalog)?;
        Ok(chosen)
    }

    async fn checkpoint<T>(&self, file: &StateFile) -> T {
        let mut task = self.live.task.subscribe();
        loop {
            let summary = task.borrow_and_update().summary.clone();
            file.write(&summary).await;
            // A fault is logged by the store, and is no reason to abandon the work.
            let _ = self.board.save(&self.live, Durability::Written).await;
            sleep(CHECKPOINT).await;
            // `self` holds the sender, so the channel cannot close.
            let _ = task.changed().await;
        }
    }

    /// Returns once Pi and its running command are gone.
    async fn wind_up(&self, pi: Pi, halt: Halt) -> Ending {
        if !matches!(halt, Halt::PiGone) {
            pi.interrupt();
        }
        let exit = pi.close().await;
        match halt {
            Halt::Failed(error) => Ending::Failed(error),
            Halt::PiGone => Ending::Failed(self.explain(exit).await),
            Halt::Interrupted if self.board.is_stopping() => Ending::Failed(Error::new(
                Code::DaemonEnded,
                "The daemon was shut down while the task ran.",
            )),
            Halt::Interrupted => Ending::Aborted,
        }
    }

    async fn explain(&self, Exit { status, stderr }: Exit) -> Error {
        let status = status.map_or("its output closed".to_owned(), |status| status.to_string());
        let said = format!("({status}). {}", inert::visible(&stderr));
        if self.live.task.borrow().summary.state != State::Starting {
            return Error::new(Code::PiFailed, format!("Pi crashed {said}").trim_end());
        }
        // A Pi that is one compiled program needs no Node, so only a complaint about Node leads there.
        if stderr.to_lowercase().contains("node")
            && let Err(unusable) = node::version(&self.caller).await
        {
            return unusable;
        }
        Error::new(Code::PiFailed, format!("Pi did not start {said}").trim_end())
    }
}

/// Sends a command that takes no arguments, and returns the data of its reply.
async fn ask(pi: &mut Pi, question: &str) -> Result<Value, Gone> {
    pi.send(json!({ "type": question })).await?;
    loop {
        match pi.next().await? {
            Event::Response { command, data, .. } if command == question => return Ok(data),
            _ => {}
        }
    }
}

fn refused(why: &str) -> Error {
    Error::new(Code::PiFailed, format!("Pi did not take the prompt: {}", clip(why, 600)))
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn model_name(model: &Value) -> String {
    let part = |name: &str| model[name].as_str().unwrap_or("unknown");
    format!("{}/{}", part("provider"), part("id"))
}
