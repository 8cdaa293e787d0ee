//! One task's run, from starting Pi to recording how it ended.

use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::{sleep, timeout};

use super::board::{Board, Live, Slot};
use super::error::Code;
use super::events::Event;
use super::plan::Plan;
use super::process::{Disconnected, Exit, Pi, guard, node};
use super::state_file::StateFile;
use super::task::{Ending, State, TaskUpdater, clip};
use crate::core::blocking::blocking_io;
use crate::core::secrets::paths::SecretPaths;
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
enum RunError {
    Failed(Error),
    PiDisconnected,
    Interrupted,
}

impl From<Error> for RunError {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

impl From<Disconnected> for RunError {
    fn from(_: Disconnected) -> Self {
        Self::PiDisconnected
    }
}

impl Run {
    pub async fn execute(self, slot: Slot) {
        let mut pi = match self.start_pi().await {
            Ok(pi) => pi,
            Err(error) => return self.board.end(&self.live, Ending::Failed(error), slot).await,
        };
        let file = StateFile::new(&self.plan.config.state_dir, pi.pid(), self.caller.host_pid);
        let outcome = tokio::select! {
            biased;
            () = self.live.stop.cancelled() => Err(RunError::Interrupted),
            outcome = self.run_prompt(&mut pi) => outcome,
            never = self.checkpoint(&file) => never,
        };
        match outcome {
            // Pi is idle, so the answer need not wait for its exit.
            Ok(()) => {
                self.board.end(&self.live, Ending::Done, slot).await;
                pi.close().await;
            }
            Err(cause) => {
                let ending = self.stop_pi(pi, cause).await;
                self.board.end(&self.live, ending, slot).await;
            }
        }
        file.remove().await;
    }

    async fn start_pi(&self) -> Result<Pi> {
        let state = self.caller.core.paths.state();
        let guard = blocking_io(|| guard::install(state)).await.map_err(|why| {
            Error::new(Code::GuardNotLoaded, format!("The guard could not be written: {why}."))
                .guide(format!("Check the free space and the permissions of {}.", state.display()))
        })?;
        let secrets = SecretPaths::of(&self.caller).with_real_places().await?;
        Pi::start(&self.plan, &self.caller, &guard, &secrets)
    }

    async fn run_prompt(&self, pi: &mut Pi) -> Result<(), RunError> {
        // Sync the task before Pi gets the prompt, so that its record survives a power cut.
        self.board.save(&self.live, Durability::Synced).await?;
        let model = timeout(START_TIMEOUT, self.check_setup(pi)).await.map_err(|_| {
            let seconds = START_TIMEOUT.as_secs();
            Error::new(Code::PiFailed, format!("Pi did not start within {seconds} s."))
        })??;
        self.board.update(&self.live, |task| {
            (task.summary.state, task.summary.model) = (State::Running, Some(model));
        });

        pi.send(json!({"type": "prompt", "message": self.prompt})).await?;
        let mut updater = TaskUpdater::new(self.plan.config.clipping);
        loop {
            match pi.next().await? {
                Event::AgentSettled => return Ok(updater.outcome()?),
                Event::Response { error: Some(why), .. } => return Err(refused(&why).into()),
                Event::Response { data, .. } if data["disposition"] == "handled" => {
                    return Err(refused("it is an extension's command, so no model ran").into());
                }
                event => self.board.update(&self.live, |task| updater.apply(task, event)),
            }
        }
    }

    /// Checks that the guard is loaded and that the model is allowed. Returns the model.
    async fn check_setup(&self, pi: &mut Pi) -> Result<String, RunError> {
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
    async fn stop_pi(&self, pi: Pi, cause: RunError) -> Ending {
        if !matches!(cause, RunError::PiDisconnected) {
            pi.interrupt();
        }
        let exit = pi.close().await;
        match cause {
            RunError::Failed(error) => Ending::Failed(error),
            RunError::PiDisconnected => Ending::Failed(self.exit_error(exit).await),
            RunError::Interrupted if self.board.is_stopping() => Ending::Failed(Error::new(
                Code::DaemonEnded,
                "The daemon was shut down while the task ran.",
            )),
            RunError::Interrupted => Ending::Aborted,
        }
    }

    async fn exit_error(&self, Exit { status, stderr }: Exit) -> Error {
        let status = status.map_or("its output closed".to_owned(), |status| status.to_string());
        let details = format!("({status}). {}", inert::visible(&stderr));
        if self.live.task.borrow().summary.state != State::Starting {
            return Error::new(Code::PiFailed, format!("Pi crashed {details}").trim_end());
        }
        // A compiled Pi needs no Node, so check Node only if the error mentions it.
        if stderr.to_lowercase().contains("node")
            && let Err(unusable) = node::version(&self.caller).await
        {
            return unusable;
        }
        Error::new(Code::PiFailed, format!("Pi did not start {details}").trim_end())
    }
}

/// Sends a command that takes no arguments, and returns the data of its reply.
async fn ask(pi: &mut Pi, question: &str) -> Result<Value, Disconnected> {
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
