//! `dispatch_task`: checks a task, journals it, and starts it once.

use std::path::Path;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::backends::pi::board::Board;
use crate::backends::pi::grant::PiTool;
use crate::backends::pi::jobs::SERVER;
use crate::backends::pi::models::ModelRef;
use crate::backends::pi::plan::Plan;
use crate::backends::pi::run::Run;
use crate::backends::pi::settings::Config;
use crate::backends::pi::task::{Output, State, Summary, Task, TaskId};
use crate::checked_text;
use crate::core::blocking::blocking;
use crate::core::input::keep_if;
use crate::core::journal::{Entry, RequestId};
use crate::core::view::{self, Render, View};
use crate::core::write::{Attempt, Reconciled, Request, WriteResult};
use crate::core::{Call, Caller, Code, Result, Write, clock};

pub const ABOUT: &str = "Start a task in a Pi agent on this machine, in the background. Returns a \
    taskId at once; wait for it with get_status. Never a fallback for a Cloud thread.";

checked_text!(Prompt, |text| {
    let fits = !text.trim().is_empty() && text.len() <= 256_000;
    keep_if(fits, text, "must not be blank, nor longer than 256,000 bytes")
});

checked_text!(Label, |text| {
    keep_if(text.chars().count() <= 120, text, "must be at most 120 characters")
});

#[derive(Deserialize, JsonSchema)]
pub struct Input {
    /// The whole task. The delegate sees nothing of your conversation.
    prompt: Prompt,
    /// Absolute path of an existing folder, other than / and the home folder.
    cwd: String,
    /// Exact provider/id. Omit for the default.
    model: Option<ModelRef>,
    /// Default: read, grep, find, ls. Others work only if the person has allowed them.
    tools: Option<Vec<PiTool>>,
    /// A short name for lists.
    label: Option<Label>,
    /// A UUID. Repeating a call under it starts no second task.
    request_id: Option<RequestId>,
}

#[derive(Serialize, Deserialize)]
pub struct Dispatched {
    #[serde(rename = "taskId")]
    id: TaskId,
    /// The current state, which is not journaled. Absent once the task has been evicted.
    #[serde(skip_serializing_if = "Option::is_none")]
    state: Option<State>,
}

struct Dispatch {
    config: Arc<Config>,
    caller: Arc<Caller>,
    input: Input,
    model: Option<ModelRef>,
    tools: Vec<PiTool>,
}

pub async fn run(config: Arc<Config>, call: Call, input: Input) -> WriteResult<Dispatched> {
    let tools = PiTool::grant(input.tools.as_deref(), &config.allowed_tools)?;
    let model = input.model.clone().or_else(|| config.model.clone());
    let caller = call.caller.clone();
    let mut recorded = call.write(Dispatch { config, caller, input, model, tools }).await?;

    let task = Board::of(call.caller.core).follow(&recorded.output.id).await;
    // The task may have been evicted, and the store logs its own faults.
    recorded.output.state = task.ok().map(|task| task.borrow().summary.state);
    Ok(recorded)
}

impl Write for Dispatch {
    const TOOL: &'static str = "dispatch_task";
    type Output = Dispatched;

    fn request(&self) -> Request {
        let Input { prompt, cwd, label, request_id, .. } = &self.input;
        let Self { model, tools, .. } = self;
        let arguments =
            json!({ "prompt": prompt, "cwd": cwd, "model": model, "tools": tools, "label": label });
        Request { id: request_id.clone(), server: SERVER.into(), target: None, arguments }
    }

    async fn perform(&self, attempt: &Attempt) -> Result<Dispatched> {
        let (board, id) = (Board::of(self.caller.core), TaskId::of(&attempt.id()));
        let plan = self.plan().await?;
        let slot = board.reserve(self.config.max_concurrency).await?;
        let start = async {
            let live = board.add(self.task(&id, &plan), self.config.history).await?;
            let (caller, prompt) = (self.caller.clone(), self.input.prompt.to_string());
            board.runs.spawn(Run { board, live, caller, plan, prompt }.execute(slot));
            Ok(())
        };
        attempt.send((), start).await?;
        Ok(Dispatched { id, state: None })
    }

    /// Pi gets its prompt only after the task's row is synced, so no row means no run.
    async fn reconcile(&self, earlier: &Entry) -> Result<Reconciled<Dispatched>> {
        let id = TaskId::of(&earlier.id);
        match Board::of(self.caller.core).follow(&id).await {
            Ok(_) => Ok(Reconciled::Happened(Dispatched { id, state: None })),
            Err(error) if error.is(Code::UnknownId) => Ok(Reconciled::NeverHappened),
            Err(error) => Err(error),
        }
    }

    fn created(output: &Dispatched) -> Option<String> {
        Some(output.id.to_string())
    }
}

impl Dispatch {
    async fn plan(&self) -> Result<Plan> {
        let (config, caller, cwd) =
            (self.config.clone(), self.caller.clone(), self.input.cwd.clone());
        let (model, tools) = (self.model.clone(), self.tools.clone());
        let make = move || Plan::make(config, &caller, Path::new(&cwd), model, tools);
        blocking(make).await
    }

    fn task(&self, id: &TaskId, plan: &Plan) -> Task {
        let now = clock::now();
        let summary = Summary {
            id: id.clone(),
            state: State::Starting,
            label: self.input.label.as_ref().map(Label::to_string),
            client: self.caller.name().to_owned(),
            cwd: plan.cwd.display().to_string(),
            model: self.model.as_ref().map(ModelRef::to_string),
            tools: self.tools.clone(),
            turns: 0,
            tool_calls: 0,
            tokens: Default::default(),
            cost: 0.0,
            activity: None,
            error: None,
            started_at: now,
            updated_at: now,
        };
        Task { summary, output: Output::default() }
    }
}

impl Render for Dispatched {
    fn view(&self) -> View {
        View::new()
            .field("Task", view::name(&self.id))
            .field_if("State", self.state.map(State::span))
            .field("Next", "get_status with this taskId and wait_ms")
    }
}
