//! Wakes Codex with `codex queue`, which puts a message into one of its conversations.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use serde_json::{Map, Value};
use uuid::Uuid;

use crate::core::Caller;
use crate::core::child::Program;

const TIMEOUT: Duration = Duration::from_secs(20);

/// What starts a turn in a conversation that stays open afterwards. `codex exec` says `exec`.
const INTERACTIVE_TRIGGERS: [&str; 2] = ["user", "queue"];

#[derive(Default)]
pub struct Codex {
    has_queue_command: AtomicBool,
}

/// The conversation that made a call, going by its `_meta`. `None` for another client, a headless
/// run, or a subagent, whose parent would take the end of its turn for the end of its work.
pub fn interactive_thread(meta: &Map<String, Value>) -> Option<Uuid> {
    let turn = meta.get("x-codex-turn-metadata")?;
    let trigger = turn["turn_trigger"].as_str()?;
    if turn["thread_source"] != "user" || !INTERACTIVE_TRIGGERS.contains(&trigger) {
        return None;
    }
    meta.get("threadId")?.as_str()?.parse().ok()
}

impl Codex {
    /// Whether the caller's `PATH` has a Codex that is new enough.
    pub async fn can_queue(&self, caller: &Caller) -> bool {
        if self.has_queue_command.load(Ordering::Relaxed) {
            return true;
        }
        // An older Codex takes `queue` for a prompt, and prints its general help.
        let has_command = match queue_command(caller).args(["--help"]).run(TIMEOUT).await {
            Ok(help) => String::from_utf8_lossy(&help.stdout).contains("--thread"),
            Err(failure) => {
                tracing::warn!(cause = failure.kind(), "cannot run codex, so cannot wake it");
                false
            }
        };
        self.has_queue_command.store(has_command, Ordering::Relaxed);
        has_command
    }
}

/// Tries once, since a command that failed may still have queued the message.
pub async fn queue(caller: &Caller, thread: Uuid, text: &str) {
    let thread = thread.to_string();
    match queue_command(caller).args(["--thread", &thread, "--message", text]).run(TIMEOUT).await {
        Ok(output) if output.status.success() => tracing::debug!(thread, "woke Codex"),
        Ok(output) => tracing::warn!(thread, status = output.status.code(), "codex queue failed"),
        Err(failure) => tracing::warn!(thread, cause = failure.kind(), "codex queue failed"),
    }
}

/// It runs in the home folder, as the agent's own may be gone by now.
fn queue_command(caller: &Caller) -> Program {
    Program::new("codex", caller.child_environment(), &caller.settings().home()).args(["queue"])
}
