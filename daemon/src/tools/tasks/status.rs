//! `get_status`: where a task stands, now or once it has ended.

use std::fmt::Write;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, timeout_at};

use crate::backends::pi::board::Board;
use crate::backends::pi::settings::Config;
use crate::backends::pi::task::{State, Step, Summary, Task, TaskId};
use crate::core::view::{self, RESULT_BYTES, Render, Span, Tone, View, weight};
use crate::core::wait_limits::PROGRESS_INTERVAL;
use crate::core::{Call, Error, Result};
use crate::words;

pub const ABOUT: &str = "Show a task's state, turns, latest tool calls and latest text. With \
    wait_ms, first wait that long for it to end. Judge it by state and turns: a model may think in \
    silence for minutes.";

/// How much of the end of the text is shown.
const TEXT_BYTES: usize = 1000;

#[derive(Deserialize, JsonSchema)]
pub struct Input {
    #[serde(rename = "taskId")]
    id: TaskId,
    /// Wait up to this long for the task to end.
    wait_ms: Option<u64>,
}

/// What every answer about a task opens with.
#[derive(Serialize)]
pub struct Brief {
    #[serde(rename = "taskId")]
    id: TaskId,
    state: State,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<Error>,
    #[serde(skip_serializing_if = "Option::is_none")]
    label: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    model: Option<String>,
    turns: u64,
    duration_ms: i64,
}

#[derive(Serialize)]
pub struct Status {
    #[serde(flatten)]
    brief: Brief,
    tool_calls: u64,
    /// How to get what is left out.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    more: Vec<&'static str>,
    trace: Vec<Step>,
    text: String,
}

pub async fn run(_: Arc<Config>, call: Call, input: Input) -> Result<Status> {
    let end = call.end_of_wait(call.wait_length(input.wait_ms.or(Some(0)))?);
    let mut task = Board::of(call.caller.core).follow(&input.id).await?;
    // Running out of time is no error: the status says that the task goes on.
    while Instant::now() < end {
        let ended = task.wait_for(|task| task.summary.state.has_ended());
        if timeout_at(end.min(Instant::now() + PROGRESS_INTERVAL), ended).await.is_ok() {
            break;
        }
        call.report("still running".to_owned(), Brief::of(&task.borrow().summary).view());
    }
    Ok(Status::of(&task.borrow()))
}

impl Status {
    pub fn of(Task { summary, output }: &Task) -> Self {
        let brief = Brief::of(summary);
        let text = end_of(&output.text);
        let mut spent = brief.weight() + weight(&text);
        let fits = |step: &&Step| {
            spent += weight(step);
            spent <= RESULT_BYTES
        };
        let mut trace: Vec<Step> = output.trace.iter().rev().take_while(fits).cloned().collect();
        trace.reverse();

        let mut more = Vec::new();
        if (trace.len() as u64) < summary.tool_calls {
            more.push(
                "Earlier tool calls are left out. `roomd logs` with this id has the last 100.",
            );
        }
        if text.len() < output.text.len() {
            more.push(
                "This is the end of the text. get_result has all of it once the task has ended.",
            );
        }
        Self { brief, tool_calls: summary.tool_calls, more, trace, text: text.to_owned() }
    }
}

impl Brief {
    pub fn of(task: &Summary) -> Self {
        Self {
            id: task.id.clone(),
            state: task.state,
            error: task.error.clone(),
            label: task.label.clone(),
            model: task.model.clone(),
            turns: task.turns,
            duration_ms: task.duration_ms(),
        }
    }

    /// Markdown may have to escape each character of it.
    pub fn weight(&self) -> usize {
        2 * weight(self)
    }
}

fn end_of(text: &str) -> &str {
    let mut end = &text[text.ceil_char_boundary(text.len().saturating_sub(TEXT_BYTES))..];
    // Text that is mostly escapes takes several times its length.
    while weight(&end) > 2 * TEXT_BYTES {
        end = &end[end.ceil_char_boundary(end.len() / 2)..];
    }
    end
}

impl State {
    pub fn span(self) -> Span {
        let tone = match self {
            Self::Starting | Self::Running => Tone::Busy,
            Self::Done => Tone::Good,
            Self::Aborted => Tone::Quiet,
            Self::Error => Tone::Bad,
        };
        view::toned(tone, self.into())
    }
}

impl Render for Brief {
    fn view(&self) -> View {
        let cause =
            |error: &Error| words![view::name(error.code()), ": ", view::prose(error.message())];
        View::new()
            .field("Task", view::name(&self.id))
            .field("State", self.state.span())
            .field_if("Error", self.error.as_ref().map(cause))
            .field_if("Next", self.error.as_ref().and_then(Error::guidance).map(view::prose))
            .field_if("Label", self.label.as_deref().map(view::text))
            .field_if("Model", self.model.as_deref().map(view::name))
            .field("Turns", view::number(self.turns))
            .field("Time", view::duration(self.duration_ms))
    }
}

impl Render for Status {
    fn view(&self) -> View {
        let view = self.brief.view().list(self.more.iter().copied()).then(trace_view(&self.trace));
        if self.text.is_empty() { view } else { view.line("Latest text:").fence(&self.text) }
    }
}

pub fn trace_view<'a>(trace: impl IntoIterator<Item = &'a Step>) -> View {
    let mut lines = String::new();
    for Step { seq, name, state, args, result, .. } in trace {
        let _ = writeln!(lines, "{seq}. {name} [{}] {args}", <&str>::from(state));
        // The bar keeps a result from passing for another step, and costs no more than `\n` in JSON.
        for line in result.iter().flat_map(|result| result.split_terminator(['\n', '\r'])) {
            let _ = writeln!(lines, "|{line}");
        }
    }
    if lines.is_empty() {
        View::new()
    } else {
        View::new().line("Tool calls:").fence(lines.trim_end())
    }
}
