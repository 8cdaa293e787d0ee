//! What is known of a task, and how each of Pi's events changes it. Nothing here grows without bound.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};
use strum::IntoStaticStr;

use super::error::Code;
use super::events::{Assistant, Delta, Event, Message, StopReason, text_of};
use super::grant::PiTool;
use crate::core::clock::{self, Millis};
use crate::core::{Error, Result};
pub use crate::jobs::TaskId;
use crate::jobs::Tokens;

/// More than any model writes in one answer.
pub const TEXT_BYTES: usize = 1 << 20;
const TRACE_STEPS: usize = 100;
const REASON_CHARS: usize = 600;
const NAME_CHARS: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum State {
    Starting,
    Running,
    Done,
    Aborted,
    Error,
}

impl State {
    pub fn has_ended(self) -> bool {
        !matches!(self, Self::Starting | Self::Running)
    }
}

pub enum Ending {
    Done,
    Aborted,
    Failed(Error),
}

#[derive(Clone)]
pub struct Task {
    pub summary: Summary,
    pub output: Output,
}

/// The fields of a task that a list shows.
#[derive(Clone, Serialize, Deserialize)]
pub struct Summary {
    pub id: TaskId,
    pub state: State,
    pub label: Option<String>,
    pub client: String,
    pub cwd: String,
    pub model: Option<String>,
    pub tools: Vec<PiTool>,
    pub turns: u64,
    pub tool_calls: u64,
    pub tokens: Tokens,
    /// In US dollars, by the prices that Pi knows.
    pub cost: f64,
    pub activity: Option<String>,
    pub error: Option<Error>,
    pub started_at: Millis,
    pub updated_at: Millis,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Output {
    /// The newest tool calls.
    pub trace: VecDeque<Step>,
    /// The final answer, or else the last thing that the model said.
    pub text: String,
    /// Whether that was longer than [`TEXT_BYTES`].
    pub truncated: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Step {
    pub seq: u64,
    pub name: String,
    pub state: StepState,
    pub args: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub result: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ms: Option<u64>,
    #[serde(skip)]
    call_id: String,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize, IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum StepState {
    Running,
    Ok,
    Error,
}

/// In characters.
#[derive(Clone, Copy)]
pub struct Clipping {
    pub args: usize,
    pub result: usize,
}

impl Task {
    pub fn end(&mut self, ending: Ending) {
        (self.summary.state, self.summary.error) = match ending {
            Ending::Done => (State::Done, None),
            Ending::Aborted => (State::Aborted, None),
            Ending::Failed(error) => (State::Error, Some(error)),
        };
        self.summary.activity = None;
        for step in self.output.trace.iter_mut().filter(|step| step.state == StepState::Running) {
            step.state = StepState::Error;
        }
    }
}

impl Summary {
    pub fn duration_ms(&self) -> i64 {
        let until = if self.state.has_ended() { self.updated_at } else { clock::now() };
        until - self.started_at
    }
}

impl Output {
    fn restart_text(&mut self) {
        self.text.clear();
        self.truncated = false;
    }

    fn append(&mut self, more: &str) {
        let room = if self.truncated { 0 } else { TEXT_BYTES - self.text.len() };
        self.text.push_str(&more[..more.floor_char_boundary(room)]);
        self.truncated |= more.len() > room;
    }
}

/// Applies the events of one Pi run to its task.
pub struct TaskUpdater {
    clipping: Clipping,
    /// The text so far belongs to the turn under way.
    text_is_current: bool,
    /// How the model's answer in the newest turn ended, with the provider's reason for an error.
    last_stop: Option<(StopReason, String)>,
}

impl TaskUpdater {
    pub fn new(clipping: Clipping) -> Self {
        Self { clipping, text_is_current: false, last_stop: None }
    }

    pub fn apply(&mut self, task: &mut Task, event: Event) {
        let Task { summary, output } = task;
        match event {
            Event::TurnStart => {
                (self.text_is_current, self.last_stop) = (false, None);
                summary.turns += 1;
            }
            Event::MessageUpdate { assistant_message_event: Delta::TextDelta { delta } } => {
                if !self.text_is_current {
                    self.text_is_current = true;
                    output.restart_text();
                }
                output.append(&delta);
            }
            Event::MessageEnd { message: Message::Assistant(message) } => {
                self.record_message(task, message)
            }
            Event::ToolExecutionStart { tool_call_id, tool_name, args } => {
                summary.tool_calls += 1;
                let step = Step {
                    seq: summary.tool_calls,
                    name: clip(&tool_name, NAME_CHARS),
                    state: StepState::Running,
                    args: clip(&args.to_string(), self.clipping.args),
                    result: None,
                    ms: None,
                    call_id: tool_call_id,
                };
                summary.activity = Some(format!("{} {}", step.name, clip(&step.args, 120)));
                if output.trace.len() == TRACE_STEPS {
                    output.trace.pop_front();
                }
                output.trace.push_back(step);
            }
            Event::ToolExecutionEnd { tool_call_id, is_error, result, duration_ms } => {
                let is_it = |step: &&mut Step| {
                    step.state == StepState::Running && step.call_id == tool_call_id
                };
                if let Some(step) = output.trace.iter_mut().find(is_it) {
                    step.state = if is_error { StepState::Error } else { StepState::Ok };
                    step.result = Some(clip(&text_of(&result.content), self.clipping.result));
                    step.ms = duration_ms.map(|ms| ms as u64);
                }
            }
            Event::AutoRetryStart { attempt, error_message } => {
                summary.activity = Some(format!("retry {attempt}: {}", clip(&error_message, 120)));
            }
            _ => {}
        }
    }

    fn record_message(&mut self, Task { summary, output }: &mut Task, message: Assistant) {
        let Assistant { content, stop_reason, error_message, usage } = message;
        summary.tokens.input += usage.input + usage.cache_read + usage.cache_write;
        summary.tokens.output += usage.output;
        summary.tokens.total = summary.tokens.input + summary.tokens.output;
        summary.cost += usage.cost.total;

        // An empty final answer must not pass an earlier remark off as the result.
        let text = text_of(&content);
        if !text.is_empty() || stop_reason == StopReason::Stop {
            output.restart_text();
            output.append(&text);
        }
        self.last_stop = Some((stop_reason, clip(&error_message, REASON_CHARS)));
    }

    /// Pi sends `agent_settled` after success and failure alike. Only the last stop reason differs.
    pub fn outcome(&self) -> Result<()> {
        match &self.last_stop {
            Some((StopReason::Stop, _)) => Ok(()),
            Some((StopReason::Length, _)) => {
                Err(Error::new(Code::OutputLimit, "The model reached its output limit."))
            }
            Some((StopReason::Error, why)) => {
                Err(Error::new(Code::ProviderError, format!("The model's provider failed: {why}")))
            }
            _ => Err(Error::new(Code::PiFailed, "Pi stopped without a final answer.")),
        }
    }
}

/// At most `limit` characters, and an ellipsis if that is not all.
pub fn clip(text: &str, limit: usize) -> String {
    match text.char_indices().nth(limit) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}
