//! The test's handle on one thread: it acts as the remote agent or the app, and injects failures.

use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::cloudroom::model::agent::Agent;
use crate::cloudroom::model::log::Filter;
use crate::cloudroom::model::thread::Thread;
use crate::cloudroom::model::{State, ids, now};
use crate::cloudroom::*;

/// One thread of a [`Cloudroom`]. Methods that act on the running turn panic if there is none.
#[derive(Clone)]
pub struct CloudThread {
    pub id: String,
    pub(super) state: Arc<Mutex<State>>,
}

/// Looking.
impl CloudThread {
    pub(super) fn new(state: Arc<Mutex<State>>, id: &str) -> Self {
        CloudThread { id: id.to_owned(), state }
    }

    /// The thread as `GET /threads/:id` shows it.
    pub fn json(&self) -> Value {
        self.read(Thread::to_json)
    }

    /// `pending`, `starting`, `active`, `stopping`, `idle` or `error`.
    pub fn status(&self) -> String {
        self.json()["status"].as_str().unwrap_or_default().to_owned()
    }

    pub fn execution(&self) -> Execution {
        self.read(|thread| thread.execution.clone())
    }

    pub fn base_branch(&self) -> Option<String> {
        self.read(|thread| thread.base_branch.clone())
    }

    pub fn is_paused(&self) -> bool {
        self.read(Thread::is_paused)
    }

    /// Whether it has ever opened an interaction.
    pub fn has_asked(&self) -> bool {
        self.read(|thread| !thread.interactions.is_empty())
    }

    /// The id of the running turn.
    pub fn running_turn(&self) -> Option<String> {
        self.read(|thread| thread.running.as_ref().map(|turn| turn.id.clone()))
    }

    /// The texts that wait for a turn, next first, whether or not the API lists them.
    pub fn waiting(&self) -> Vec<String> {
        self.read(|thread| {
            thread.queue.iter().map(|&next| thread.messages[next].truth.text.clone()).collect()
        })
    }

    pub fn instructions(&self) -> Vec<Instruction> {
        self.read(|thread| thread.messages.iter().map(|message| message.truth.clone()).collect())
    }

    /// Every stored event, as the API shows it.
    pub fn events(&self) -> Vec<Value> {
        self.read(|thread| {
            let rows = thread.log.read(&Filter::ALL).map(|row| row.to_json_text(&thread.id));
            rows.map(|row| serde_json::from_str(&row).expect("rows are JSON")).collect()
        })
    }

    pub fn last_seq(&self) -> u64 {
        self.read(|thread| thread.log.last_seq())
    }

    pub(super) fn read<T>(&self, read: impl FnOnce(&Thread) -> T) -> T {
        read(self.state.lock().thread(&self.id).expect("threads are never forgotten"))
    }

    pub(super) fn change<T>(&self, change: impl FnOnce(&mut Agent) -> T) -> T {
        self.state.lock().change(&self.id, change).expect("threads are never forgotten")
    }
}

/// Playing the remote agent.
impl CloudThread {
    /// Overrides [`Cloudroom::set_turns`] for this thread's later turns.
    pub fn set_turns(&self, turns: Turns) {
        self.change(|agent| agent.thread.turns = Some(turns));
    }

    /// Completes the running turn with this answer. The next queued message then begins.
    pub fn complete(&self, answer: &str) {
        self.change(|agent| agent.complete_turn(Some(answer)));
    }

    /// Completes the running turn, if there is one, with [`answer_to`] its prompt.
    pub fn finish(&self) {
        self.change(|agent| {
            if agent.thread.running.is_some() {
                agent.complete_turn(None);
            }
        });
    }

    /// Fails the running turn, which leaves the thread `idle`. The reason goes where the provider
    /// puts it, and has no `system/error` if it equals the thread's last.
    pub fn fail(&self, reason: &str) {
        self.change(|agent| agent.fail_turn(reason));
    }

    /// Streams pieces of an agent message. Those within 250 ms of the first make one delta row.
    pub fn stream_batched(&self, pieces: &[&str]) {
        self.change(|agent| pieces.iter().for_each(|piece| agent.stream_batched(piece)));
    }

    /// Adds a delta row to the agent message being written, at once.
    pub fn stream(&self, delta: &str) {
        self.change(|agent| agent.stream(delta));
    }

    /// Completes an agent message and leaves the turn running.
    pub fn say(&self, text: &str) {
        self.change(|agent| agent.say(text));
    }

    pub fn call_tool(&self, tool: &str, arguments: Value, result: &str) {
        self.change(|agent| agent.call_tool(tool, &arguments, result, 0));
    }

    /// Runs a shell command, which fails unless its exit code is 0.
    pub fn run_command(&self, command: &str, output: &str, exit_code: i32) {
        let arguments = json!({ "command": command });
        self.change(|agent| agent.call_tool("bash", &arguments, output, exit_code));
    }

    /// Stores any event, within the running turn if there is one.
    pub fn emit(&self, kind: &str, data: Value) {
        self.change(|agent| {
            let turn_id = agent.thread.running.as_ref().map(|turn| turn.id.clone());
            agent.thread.append(kind, turn_id.as_deref(), &data);
        });
    }

    /// Runs a whole turn that nobody asked for, with an `auto_*` id. A running turn is first
    /// completed as by [`Self::finish`], so this one comes before whatever is queued.
    pub fn run_unrelated_turn(&self, answer: &str) {
        self.change(|agent| {
            if agent.thread.running.is_some() {
                agent.complete_turn(None);
            }
            agent.begin_auto_turn();
            agent.complete_turn(Some(answer));
        });
    }

    /// Opens an interaction of a kind such as `approval` or `plugin`, and returns its id.
    pub fn ask(&self, kind: &str) -> String {
        self.open_interaction(json!({"kind": "plugin"}), json!({"kind": kind}))
    }

    /// Opens the card of the plugin `secrets` or `gpu`, and returns its id.
    pub fn show_card(&self, plugin: &str, title: &str, data: Value) -> String {
        let origin = json!({"kind": "plugin", "pluginId": plugin});
        self.open_interaction(origin, json!({"kind": "plugin", "title": title, "data": data}))
    }

    fn open_interaction(&self, origin: Value, payload: Value) -> String {
        self.change(|agent| {
            let thread = &mut *agent.thread;
            let id = ids::opaque("pint", thread.interactions.len());
            thread.interactions.push(json!({
                "id": id,
                "threadId": thread.id,
                "turnId": thread.running.as_ref().map(|turn| &turn.id),
                "status": "pending",
                "statusReason": null,
                "origin": origin,
                "payload": payload,
                "resolution": null,
                "createdAt": now(),
                "resolvedAt": null,
            }));
            thread.changed("interactions-changed");
            id
        })
    }

    /// Gives an interaction a status: `resolving`, `resolved`, `interrupted` or an unknown one.
    pub fn set_interaction_status(&self, id: &str, status: &str) {
        self.change(|agent| {
            let found = agent.thread.interactions.iter_mut().find(|open| open["id"] == id);
            found.expect("a known interaction")["status"] = status.into();
            agent.thread.changed("interactions-changed");
        });
    }
}

/// Playing the person in the app.
impl CloudThread {
    /// Sends a message as another device would, and returns its message id.
    pub fn send(&self, text: &str) -> String {
        self.change(|agent| {
            let position = agent.save(Kind::Foreign, None, text);
            agent.enqueue(position);
            agent.thread.messages[position].truth.message_id.clone()
        })
    }

    /// Stops the thread, without adding to [`Cloudroom::stops`].
    pub fn stop(&self) {
        self.change(|agent| {
            agent.stop();
            agent.host.record.stops.pop();
        });
    }

    /// Cancels the waiting message with this text.
    pub fn cancel_waiting(&self, text: &str) {
        self.change(|agent| {
            let Thread { queue, messages, .. } = &*agent.thread;
            let found = queue.iter().find(|&&position| messages[position].truth.text == text);
            agent.cancel(*found.expect("a waiting message with this text"));
        });
    }

    /// Edits an earlier message: its events and all later ones are deleted, and the new text's
    /// events reuse their `seq`. Returns the new message id, or `None` and changes nothing if
    /// that message has no events or is a steer.
    pub fn rewind(&self, message_id: &str, edited_text: &str) -> Option<String> {
        self.change(|agent| {
            let mut messages = agent.thread.messages.iter().filter(|m| m.steers.is_none());
            let seq = messages.find(|m| m.truth.message_id == message_id)?.requested_seq?;
            let position = agent.rewind(seq, edited_text);
            Some(agent.thread.messages[position].truth.message_id.clone())
        })
    }

    pub fn set_title(&self, title: &str) {
        self.change(|agent| {
            agent.thread.title = Some(title.to_owned());
            agent.thread.changed("title-changed");
        });
    }

    /// Switches the thread's agent, which makes the server forget its spawn key.
    pub fn switch_to(&self, execution: Execution) {
        self.change(|agent| {
            agent.forget_spawn_key();
            agent.thread.execution = execution;
            agent.thread.changed("execution-options-changed");
        });
    }

    /// While a switch is under way, sends get `thread_busy`.
    pub fn set_switching(&self, switching: bool) {
        self.change(|agent| agent.thread.switching = switching);
    }

    /// Archives the thread. A running turn is left open.
    pub fn archive(&self) {
        self.change(|agent| agent.archive());
    }

    pub fn unarchive(&self) {
        self.change(|agent| agent.unarchive());
    }

    pub fn delete(&self) {
        self.change(|agent| agent.delete());
    }
}

/// Bad luck.
impl CloudThread {
    pub fn set_sandbox(&self, sandbox: Sandbox) {
        self.change(|agent| agent.set_sandbox(sandbox));
    }

    /// The agent's process dies: status `error` and a `system/error`, with the turn left open.
    pub fn lose_process(&self, reason: &str) {
        self.change(|agent| agent.lose_process(reason));
    }

    /// The next waiting message fails before its turn begins. Hold it back with
    /// [`Sandbox::Stalled`] or a running turn. Without a reason there is no `system/error`.
    pub fn fail_next_message(&self, reason: Option<&str>) {
        self.change(|agent| agent.fail_next_message(reason));
    }

    /// The running turn absorbs the next waiting message, which gets a request event and no turn.
    pub fn fold_next_message(&self) {
        self.change(|agent| agent.fold_next_message());
    }

    /// Silently deletes the deltas of completed items, and usage rows outside the last `window`
    /// events (Cloudroom's is 300). A newer server also prunes deltas whenever a turn ends.
    pub fn prune(&self, window: u64) {
        self.change(|agent| {
            agent.thread.log.prune_deltas(0);
            agent.thread.log.prune_usage(window);
        });
    }

    /// As after a move or a recovery: replaying the spawn now creates a second thread.
    pub fn forget_spawn_key(&self) {
        self.change(|agent| agent.forget_spawn_key());
    }
}
