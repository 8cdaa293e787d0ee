//! Waits that go on after their call has been answered: MCP tasks, and `background: true`.
//!
//! The daemon stores none of them. Its answer holds a follow-up call, which the shim makes by
//! itself and repeats to each new daemon. So such a wait has its agent's settings, outlives a
//! restart, and ends when its agent does.

mod codex;
mod states;
mod tasks;
mod wake_up;

use std::collections::HashMap;
use std::path::PathBuf;
use std::time::Duration;

use parking_lot::Mutex;
use rmcp::model::{CallToolResponse, CallToolResult, CreateTaskResult, MetaObject};
use roomd_proto::handshake::FOLLOW_UP_KEY;
use roomd_proto::limits::CALLS_IN_FLIGHT;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use uuid::Uuid;

use self::codex::Codex;
use self::states::States;
use self::tasks::Tasks;
use self::wake_up::WakeUpFile;
use super::{Context, render};
use crate::core::clock::{self, Millis};
use crate::core::tool::{Answer, Bound};
use crate::core::view::{Render, View};
use crate::core::wait_limits::WaitMode;
use crate::core::{Call, Caller, Result};

/// An argument that is in no schema. roomd's extensions for Pi and OpenCode add it where they can
/// wake the agent. Its value names the conversation.
const EXTENSION_ARGUMENT: &str = "roomd_conversation";

/// Each one counts as an open call, so half of those are left for the agent itself.
const MAX_WAITS: usize = CALLS_IN_FLIGHT / 2;

/// How soon to try again when a wake-up cannot be written, as on a full disk.
const RETRY_WRITE: Duration = Duration::from_secs(2);

type Arguments = Map<String, Value>;

/// One connection's background waits.
#[derive(Default)]
pub struct Background {
    pub tasks: Tasks,
    codex: Codex,
    /// The waits that will end in a wake-up.
    pending: Mutex<HashMap<Uuid, (Delivery, Arguments)>>,
}

/// How the agent learns that its wait is over.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Delivery {
    Task,
    Extension { conversation: String },
    Codex { thread: Uuid },
}

/// What a follow-up call carries in its `_meta`.
#[derive(Serialize, Deserialize)]
struct FollowUp {
    id: Uuid,
    created_at: Millis,
    delivery: Delivery,
}

/// The answer to `background: true`.
#[derive(Serialize)]
struct WakeAnswer {
    will_wake: bool,
    /// For the extension: where the wake-up will appear.
    #[serde(skip_serializing_if = "Option::is_none")]
    wake_up_file: Option<PathBuf>,
    #[serde(flatten)]
    waited: Value,
    #[serde(skip)]
    view: View,
}

impl Background {
    /// Serves a call of `thread_wait`.
    pub async fn wait(
        &self,
        tool: &Bound,
        mut call: Call,
        mut arguments: Arguments,
        context: &Context,
    ) -> CallToolResponse {
        if let Some(follow_up) = context.meta.get(FOLLOW_UP_KEY) {
            match FollowUp::deserialize(follow_up) {
                Ok(follow_up) => self.follow(follow_up, tool, call, arguments).await,
                Err(_) => tracing::warn!("a background wait cannot be read, and is lost"),
            }
            // The shim drops this reply.
            return CallToolResult::success(Vec::new()).into();
        }

        let conversation = arguments.remove(EXTENSION_ARGUMENT);
        let asks_for_wake_up = is_literal(arguments.get("background"), "true");
        let delivery = self.delivery(&call.caller, &arguments, conversation, context).await;
        if delivery.is_some() {
            call.wait_mode = WaitMode::FirstLook;
        }
        let result = match (tool.run(&call, arguments.clone()).await.result, delivery) {
            (Ok(look), Some(delivery)) if look.data["timed_out"] == true => {
                let started = self.start(delivery, look, tool, &call, arguments, context).await;
                return started.unwrap_or_else(|error| render(tool.spec, Err(error)).into());
            }
            (Ok(answer), _) if asks_for_wake_up => WakeAnswer::without_wake_up(answer),
            (result, _) => result,
        };
        render(tool.spec, result).into()
    }

    /// How this agent can be told later, if its call allows that.
    async fn delivery(
        &self,
        caller: &Caller,
        arguments: &Arguments,
        conversation: Option<Value>,
        context: &Context,
    ) -> Option<Delivery> {
        let wait_ms = arguments.get("wait_ms").filter(|value| !value.is_null());
        let is_full = self.pending.lock().len() + self.tasks.open_count() >= MAX_WAITS;
        let is_later_page =
            arguments.get("offset").is_some_and(|it| !it.is_null() && !is_literal(Some(it), "0"));
        if !caller.makes_follow_ups || is_full || is_later_page || is_literal(wait_ms, "0") {
            return None;
        }
        let asks_for_wake_up = is_literal(arguments.get("background"), "true");
        let takes_tasks = context.client_capabilities().is_some_and(|it| it.supports_tasks());
        if takes_tasks && (asks_for_wake_up || wait_ms.is_none()) {
            return Some(Delivery::Task);
        }
        if !asks_for_wake_up {
            return None;
        }
        if let Some(Value::String(conversation)) = conversation {
            return Some(Delivery::Extension { conversation });
        }
        let thread = codex::interactive_thread(&context.meta)?;
        self.codex.can_queue(caller).await.then_some(Delivery::Codex { thread })
    }

    /// Answers a call whose first look found jobs under way, and has the shim go on with it.
    async fn start(
        &self,
        delivery: Delivery,
        look: Answer,
        tool: &Bound,
        call: &Call,
        mut arguments: Arguments,
        context: &Context,
    ) -> Result<CallToolResponse> {
        arguments.retain(|name, _| name != "background" && name != "wait_ms");
        let id = self.find_pending(&delivery, &arguments).unwrap_or_else(Uuid::new_v4);
        let follow_up = FollowUp { id, created_at: clock::now(), delivery };
        let meta = follow_up.as_meta(tool, arguments, context);
        if follow_up.delivery == Delivery::Task {
            let task = tasks::describe(&follow_up, call.wait_limits()?);
            return Ok(CreateTaskResult::new(task).with_meta(meta).into());
        }

        let file = WakeUpFile::new(call.caller.core, id);
        file.prepare().await?;
        let is_for_extension = matches!(follow_up.delivery, Delivery::Extension { .. });
        let answer = WakeAnswer::with_wake_up(&look, is_for_extension.then_some(file.path));
        let mut reply = render(tool.spec, answer);
        reply.meta = Some(meta);
        Ok(reply.into())
    }

    /// A conversation that repeats a wait is still woken only once.
    fn find_pending(&self, delivery: &Delivery, arguments: &Arguments) -> Option<Uuid> {
        let pending = self.pending.lock();
        let same = pending.iter().find(|(_, wait)| wait.0 == *delivery && wait.1 == *arguments);
        same.map(|(id, _)| *id)
    }

    /// Serves the shim's follow-up call, which lasts as long as the wait.
    async fn follow(
        &self,
        follow_up: FollowUp,
        tool: &Bound,
        mut call: Call,
        arguments: Arguments,
    ) {
        if follow_up.delivery == Delivery::Task {
            return self.tasks.run(&follow_up, tool, call, arguments).await;
        }
        let FollowUp { id, delivery, .. } = follow_up;
        if self.pending.lock().insert(id, (delivery.clone(), arguments.clone())).is_some() {
            return;
        }
        call.wait_mode = WaitMode::WakeUp;
        let result = tool.run(&call, arguments).await.result;
        self.pending.lock().remove(&id);
        if call.cancellation().is_cancelled() {
            return;
        }

        let (file, text) = (WakeUpFile::new(call.caller.core, id), wake_up::text(result));
        if let Delivery::Codex { thread } = delivery {
            return codex::wake(&call, &file, thread, &text).await;
        }
        while file.write_once(&text).await.is_err() && !call.cancellation().is_cancelled() {
            tokio::time::sleep(RETRY_WRITE).await;
        }
    }
}

impl FollowUp {
    /// The `_meta` of a reply that has the shim make this call.
    fn as_meta(&self, tool: &Bound, arguments: Arguments, context: &Context) -> MetaObject {
        // In the modern protocol, every request has to describe its client.
        let of_protocol =
            context.meta.iter().filter(|(key, _)| key.starts_with("io.modelcontextprotocol/"));
        let mut meta = Map::from_iter(of_protocol.map(|(key, value)| (key.clone(), value.clone())));
        meta.insert(FOLLOW_UP_KEY.to_owned(), json!(self));
        let params = json!({ "name": tool.spec.name, "arguments": arguments, "_meta": meta });
        MetaObject(Map::from_iter([(FOLLOW_UP_KEY.to_owned(), params)]))
    }
}

impl WakeAnswer {
    fn with_wake_up(look: &Answer, wake_up_file: Option<PathBuf>) -> Result<Answer> {
        // Answers are left for the call after the wake-up, so that the model reads them only once.
        let states = States::of(look)?;
        let (waited, view) = (json!(states), states.view());
        Answer::new(Self { will_wake: true, wake_up_file, waited, view })
    }

    fn without_wake_up(answer: Answer) -> Result<Answer> {
        let view = answer.view();
        Answer::new(Self { will_wake: false, wake_up_file: None, waited: answer.data, view })
    }
}

impl Render for WakeAnswer {
    fn view(&self) -> View {
        self.view.clone().line(if self.will_wake {
            "will_wake: true. End your turn or do other work. A message will come when this is over."
        } else {
            "will_wake: false. No message will follow."
        })
    }
}

/// Whether an argument is this JSON literal. Models often put one in quotes.
fn is_literal(value: Option<&Value>, literal: &str) -> bool {
    value.is_some_and(|value| value.to_string().trim_matches('"') == literal)
}
