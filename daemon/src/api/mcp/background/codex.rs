//! Wakes Codex with `codex queue`, which puts a message into one of its conversations.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use serde_json::{Map, Value};
use uuid::Uuid;

use super::wake_up::WakeUpFile;
use crate::core::child::Program;
use crate::core::lifetime::Work;
use crate::core::{Call, Caller};

const TIMEOUT: Duration = Duration::from_secs(20);
const RETRY_AFTER: [Duration; 3] =
    [Duration::from_secs(1), Duration::from_secs(10), Duration::from_mins(1)];

/// Creates the file `$0` and runs the command, unless that file exists. This process outlives a
/// daemon that is killed, so the file exists exactly if the command was run. If the file cannot be
/// made, as on a full disk, the command still runs.
const QUEUE_ONCE: &str = r#"set -C
if ! true >"$0" && [ -e "$0" ]; then exit 0; fi
exec codex queue "$@""#;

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
        let has_command =
            match program("codex", caller).args(["queue", "--help"]).run(TIMEOUT).await {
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

/// Queues the message, unless an earlier daemon has. A try that fails may still have queued it, but
/// a second wake-up costs less than none.
pub async fn wake(call: &Call, file: &WakeUpFile, thread: Uuid, text: &str) {
    let mut pauses = RETRY_AFTER.into_iter();
    while !try_to_wake(&call.caller, file, thread, text).await {
        let Some(pause) = pauses.next() else { return };
        if call.cancellation().run_until_cancelled(tokio::time::sleep(pause)).await.is_none() {
            return;
        }
    }
}

async fn try_to_wake(caller: &Caller, file: &WakeUpFile, thread: Uuid, text: &str) -> bool {
    // An exit would kill the command.
    let _busy = caller.core.lifetime.busy(Work::Write).await;
    let thread = thread.to_string();
    let command = program("/bin/sh", caller).args(["-c", QUEUE_ONCE]).args([&file.path]).args([
        "--thread",
        &thread,
        "--message",
        text,
    ]);
    match command.run(TIMEOUT).await {
        Ok(output) if output.status.success() => {
            tracing::debug!(thread, "woke Codex");
            return true;
        }
        Ok(output) => tracing::warn!(thread, status = output.status.code(), "codex queue failed"),
        Err(failure) => tracing::warn!(thread, cause = failure.kind(), "codex queue failed"),
    }
    file.remove().await;
    false
}

/// It runs in the home folder, as the agent's own may be gone by now.
fn program(name: &str, caller: &Caller) -> Program {
    Program::new(name, caller.child_environment(), &caller.settings().home())
}
