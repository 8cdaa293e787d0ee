//! `get_result`: the text of a task that has ended, a page at a time.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::status::Brief;
use crate::backends::pi::board::Board;
use crate::backends::pi::error::Code;
use crate::backends::pi::settings::Config;
use crate::backends::pi::task::{State, Task, TaskId};
use crate::core::view::{self, RESULT_BYTES, Render, View};
use crate::core::{Call, Error, Result};
use crate::jobs::Tokens;
use crate::words;

pub const ABOUT: &str = "Read the final answer of a task that has ended, with its tokens and cost. \
    Unless the state is done, the text is partial.";

#[derive(Deserialize, JsonSchema)]
pub struct Input {
    #[serde(rename = "taskId")]
    id: TaskId,
    /// The next_offset of the page before.
    #[schemars(range(min = 0))]
    offset: Option<usize>,
}

#[derive(Serialize)]
pub struct Answer {
    #[serde(flatten)]
    brief: Brief,
    partial: bool,
    truncated: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    next_offset: Option<usize>,
    tokens: Tokens,
    cost: f64,
    text: String,
}

pub async fn run(_: Arc<Config>, call: Call, input: Input) -> Result<Answer> {
    let task = Board::of(call.caller.core).follow(&input.id).await?;
    let Task { summary, output } = &*task.borrow();
    if !summary.state.has_ended() {
        let message = format!("{} is still {}.", summary.id, <&str>::from(summary.state));
        return Err(Error::new(Code::TaskNotFinished, message).with("state", summary.state));
    }
    let brief = Brief::of(summary);
    let budget = RESULT_BYTES.saturating_sub(brief.weight()).max(1000);
    let (text, next_offset) = view::page(&output.text, input.offset.unwrap_or(0), budget)
        .ok_or_else(|| Error::invalid("offset", "must be the next_offset of an earlier page"))?;
    Ok(Answer {
        brief,
        partial: summary.state != State::Done,
        truncated: output.truncated,
        next_offset,
        tokens: summary.tokens,
        cost: summary.cost,
        text: text.to_owned(),
    })
}

impl Render for Answer {
    fn view(&self) -> View {
        let Tokens { input, output, .. } = self.tokens;
        let rest = |offset| words!["call get_result with offset ", view::number(offset)];
        let view = self
            .brief
            .view()
            .field("Tokens", words![view::number(input), " in, ", view::number(output), " out"])
            .field("Cost", view::name(&format!("{:.4} USD", self.cost)))
            .field_if("Partial", self.partial.then_some("the task did not finish this text"))
            .field_if("Truncated", self.truncated.then_some("only the first MiB was kept"))
            .field_if("More", self.next_offset.map(rest));
        if self.text.is_empty() { view.line("There is no text.") } else { view.fence(&self.text) }
    }
}
