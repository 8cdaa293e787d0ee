//! One entry of a transcript: what an event means to a reader, if anything.

use serde::Serialize;
use serde_json::Value;

use super::shorten::{Middle, condense, shorten};
use super::tool_use::{self, first_of};
use crate::backends::cloudroom::history::{self, LifecycleEvent};
use crate::backends::cloudroom::model::Event;
use crate::backends::pi::task::{Step, StepState, Task};
use crate::core::clock::Millis;
use crate::core::view::{self, Line, Tone, View, inert};
use crate::jobs::State;
use crate::words;

/// How much of a tool's arguments or result fits on its line.
const LINE_CHARS: usize = 100;

/// The least that is kept of a failure's output, which is what a reader came for.
const FAILURE_BYTES: usize = 1600;
const LONGEST_INPUT: usize = 1000;
const LONGEST_ERROR: usize = 2000;
const MOST_FILES: usize = 10;

#[derive(Clone, Copy, PartialEq)]
pub enum Detail {
    Brief,
    All,
}

#[derive(Clone, Serialize)]
pub struct TranscriptEntry {
    pub seq: u64,
    at: Option<Millis>,
    #[serde(flatten)]
    what: EntryKind,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub truncated: bool,
    /// The same in a tool's call and its result.
    #[serde(skip)]
    pub call_id: Option<String>,
    /// The bytes that [`Self::condensed`] took out of its text.
    #[serde(skip)]
    cut_before: usize,
}

#[derive(Clone, Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
enum EntryKind {
    Prompt {
        text: String,
        steer: bool,
    },
    Message {
        text: String,
    },
    Reasoning {
        text: String,
    },
    ToolCall {
        tool: String,
        #[serde(skip_serializing_if = "Vec::is_empty")]
        files: Vec<String>,
        text: String,
    },
    ToolResult {
        tool: String,
        /// What the tool was given, where the call has no entry of its own.
        #[serde(skip_serializing_if = "String::is_empty")]
        input: String,
        /// Those that it changes.
        #[serde(skip_serializing_if = "Vec::is_empty")]
        files: Vec<String>,
        failed: bool,
        #[serde(skip_serializing_if = "Option::is_none")]
        exit_code: Option<i64>,
        text: String,
    },
    TurnEnd {
        state: State,
        error: Option<String>,
    },
    Error {
        text: String,
    },
    /// The entries after `seq` that were shown before no longer exist.
    Rewind,
    Other {
        event: String,
    },
}

impl TranscriptEntry {
    fn new(seq: u64, what: EntryKind) -> Self {
        Self { seq, at: None, what, truncated: false, call_id: None, cut_before: 0 }
    }

    pub fn of(event: &Event, detail: Detail) -> Option<Self> {
        let what = EntryKind::of(event)?;
        let call_id = match what {
            EntryKind::Reasoning { .. } | EntryKind::Other { .. } if detail == Detail::Brief => {
                return None;
            }
            EntryKind::ToolCall { .. } | EntryKind::ToolResult { .. } => {
                event.data["item"]["id"].as_str().map(str::to_owned)
            }
            _ => None,
        };
        Some(Self { at: event.created_at, call_id, ..Self::new(event.seq.into(), what) })
    }

    pub fn rewind(seq: u64) -> Self {
        Self::new(seq, EntryKind::Rewind)
    }

    /// The tool calls that a task remembers, and then its last words and its error.
    pub fn of_task(task: &Task) -> Vec<Self> {
        let steps =
            task.output.trace.iter().map(|step| Self::new(step.seq, EntryKind::of_step(step)));
        let message = task.answer().map(|text| EntryKind::Message { text: text.to_owned() });
        let error = task.summary.error.as_ref().map(|it| EntryKind::Error { text: it.to_string() });
        let last = (task.summary.tool_calls + 1..).zip(message.into_iter().chain(error));
        steps.chain(last.map(|(seq, what)| Self::new(seq, what))).collect()
    }

    /// For a result that is shown without its call. Some providers repeat the input in it.
    pub fn with_own_input(mut self, event: &Event) -> Self {
        if let EntryKind::ToolResult { input, .. } = &mut self.what {
            *input = tool_use::input(&event.data["item"]);
        }
        self
    }

    pub fn lacks_input(&self) -> bool {
        matches!(&self.what, EntryKind::ToolResult { input, .. } if input.is_empty())
    }

    pub fn take_input_from(&mut self, call: Self) {
        if let EntryKind::ToolResult { input, files, .. } = &mut self.what
            && let EntryKind::ToolCall { text, files: named, .. } = call.what
            && input.is_empty()
        {
            (*input, *files) = (text, named);
        }
    }

    pub fn is_failure(&self) -> bool {
        match &self.what {
            EntryKind::ToolResult { failed, .. } => *failed,
            EntryKind::TurnEnd { state, .. } => *state == State::Failed,
            EntryKind::Error { .. } => true,
            _ => false,
        }
    }

    pub fn is_tool_result(&self) -> bool {
        matches!(self.what, EntryKind::ToolResult { .. })
    }

    /// Without the middle of a huge message or result, for an entry that will be shortened.
    pub fn condensed(mut self) -> Self {
        self.cut_before = match &mut self.what {
            EntryKind::ToolResult { text, failed: true, .. } => {
                condense(text, Middle::FailureLines)
            }
            EntryKind::ToolResult { text, .. } | EntryKind::Message { text } => {
                condense(text, Middle::Nothing)
            }
            _ => 0,
        };
        self
    }

    /// Cuts its text to about `budget` bytes, keeping the start and the end. A failure keeps more.
    pub fn shorten(&mut self, budget: usize) {
        let (seq, truncated) = (self.seq, &mut self.truncated);
        let cut_before = self.cut_before;
        let mut cut = |text: &mut String, budget, middle, cut_before| {
            if let Some(short) = shorten(text, budget, middle, seq, cut_before) {
                (*text, *truncated) = (short, true);
            }
        };
        match &mut self.what {
            EntryKind::Prompt { text, .. }
            | EntryKind::Message { text }
            | EntryKind::Reasoning { text } => cut(text, budget, Middle::Nothing, cut_before),
            EntryKind::TurnEnd { error: Some(text), .. } | EntryKind::Error { text } => {
                cut(text, budget.clamp(FAILURE_BYTES, LONGEST_ERROR), Middle::Nothing, 0);
            }
            EntryKind::ToolCall { files, text, .. } => {
                cut(text, budget.saturating_sub(keep_first(files)), Middle::Nothing, 0);
            }
            EntryKind::ToolResult { input, files, failed, text, .. } => {
                cut(input, (budget / 4).clamp(2 * LINE_CHARS, LONGEST_INPUT), Middle::Nothing, 0);
                let budget = budget.saturating_sub(keep_first(files));
                if *failed {
                    cut(text, budget.max(FAILURE_BYTES), Middle::FailureLines, cut_before);
                } else {
                    cut(text, budget, Middle::Nothing, cut_before);
                }
            }
            EntryKind::TurnEnd { .. } | EntryKind::Rewind | EntryKind::Other { .. } => {}
        }
    }

    pub fn view(&self, detail: Detail) -> View {
        let stamped = |mut line: Line| {
            line.0.extend(self.at.into_iter().flat_map(|at| [" at ".into(), view::time(at)]));
            line
        };
        let view = View::new();
        match &self.what {
            EntryKind::Prompt { text, steer } => {
                view.heading(stamped(if *steer { "Steer" } else { "Prompt" }.into())).fence(text)
            }
            EntryKind::Message { text } => view.line(view::toned(Tone::Busy, "Agent")).fence(text),
            EntryKind::Reasoning { text } => {
                view.line(view::toned(Tone::Quiet, "Reasoning")).fence(text)
            }
            EntryKind::ToolCall { tool, files, text } => {
                let line = with_files(view::text(tool).into(), files);
                match detail {
                    Detail::All => with_text(line, text, true),
                    Detail::Brief if !files.is_empty() => view.list([line]),
                    Detail::Brief => with_text(line, &inert::excerpt(text, LINE_CHARS), false),
                }
            }
            EntryKind::ToolResult { tool, input, files, failed, exit_code, text } => {
                let outcome = match failed {
                    true => view::toned(Tone::Bad, " failed"),
                    false => view::toned(Tone::Quiet, " done"),
                };
                let mut line = words![view::text(tool), outcome];
                if let Some(code) = exit_code {
                    line.0.extend([", exit code ".into(), view::number(*code)]);
                }
                let shows_input = files.is_empty() && !input.is_empty();
                if shows_input {
                    line.0.extend([": ".into(), view::text(input)]);
                }
                let is_long = text.trim().contains('\n') || text.len() > LINE_CHARS;
                with_text(
                    with_files(line, files),
                    text,
                    detail == Detail::All || shows_input || is_long,
                )
            }
            EntryKind::TurnEnd { state, error } => view
                .line(stamped(words!["Turn ", view::state(*state)]))
                .field_if("Why", error.as_deref().map(view::prose)),
            EntryKind::Error { text } => {
                view.line(words![view::toned(Tone::Bad, "Error"), ": ", view::prose(text)])
            }
            EntryKind::Rewind => view.line(words![
                view::toned(Tone::Attention, "The thread was rewound."),
                " What follows takes the place of its last messages."
            ]),
            EntryKind::Other { event } => view.list([words!["event ", view::text(event)]]),
        }
    }
}

/// Replaces the end of a long list by a count. Gives the bytes that the list then takes.
fn keep_first(files: &mut Vec<String>) -> usize {
    if files.len() > MOST_FILES {
        let others = files.split_off(MOST_FILES).len();
        files.push(format!("({others} more)"));
    }
    for path in files.iter_mut() {
        let end = view::last_page(path, 2 * LINE_CHARS);
        if end.len() < path.len() {
            *path = format!("…{end}");
        }
    }
    files.iter().map(view::weight).sum()
}

fn with_files(mut line: Line, files: &[String]) -> Line {
    for (index, path) in files.iter().enumerate() {
        line.0.extend([if index == 0 { ", changes " } else { ", " }.into(), view::name(path)]);
    }
    line
}

fn with_text(mut line: Line, text: &str, is_fenced: bool) -> View {
    if text.trim().is_empty() {
        return View::new().list([line]);
    }
    if is_fenced {
        return View::new().list([line]).fence(text);
    }
    line.0.extend([": ".into(), view::text(text)]);
    View::new().list([line])
}

impl EntryKind {
    fn of(event: &Event) -> Option<Self> {
        if let Some(text) = event.prompt() {
            if text.trim().is_empty() {
                // Cloudroom wrote all of it for the agent alone, or it holds only attachments.
                return event.kind.clone().map(|event| Self::Other { event });
            }
            return Some(Self::Prompt { text, steer: event.data["target"]["kind"] == "steer" });
        }
        if event.is("item/started") || event.is("item/completed") {
            return Self::of_item(&event.data["item"], event.is("item/completed"));
        }
        match LifecycleEvent::of(event).map(|lifecycle_event| lifecycle_event.what) {
            Some(history::LifecycleKind::Ended { state, error }) => {
                Some(Self::TurnEnd { state, error })
            }
            Some(history::LifecycleKind::Error(text)) => Some(Self::Error { text }),
            Some(history::LifecycleKind::Skipped { .. }) => {
                Some(Self::Error { text: "An event could not be read, and was skipped.".into() })
            }
            Some(history::LifecycleKind::Provisioning { failed: true }) => {
                Some(Self::Error { text: "The sandbox failed to start.".into() })
            }
            // Deltas are pruned, and the finished item repeats them.
            _ => event
                .kind
                .clone()
                .filter(|kind| !kind.to_ascii_lowercase().ends_with("delta"))
                .map(|event| Self::Other { event }),
        }
    }

    /// Any item but a message or a thought is some kind of tool call, whatever its provider calls it.
    fn of_item(item: &Value, is_finished: bool) -> Option<Self> {
        let said =
            |fields| Some(first_of(item, fields)).filter(|text| is_finished && !text.is_empty());
        let tool = inert::excerpt(&first_of(item, &["tool", "type"]), LINE_CHARS).into_owned();
        let files = tool_use::changed_files(item);
        match item["type"].as_str()? {
            "agentMessage" => said(&["text"]).map(|text| Self::Message { text }),
            "reasoning" => {
                said(&["text", "content", "summary"]).map(|text| Self::Reasoning { text })
            }
            _ if is_finished => {
                let text = tool_use::output(item);
                let exit_code = tool_use::exit_code(item, &text);
                let failed = item["status"] == "failed" || exit_code.is_some_and(|code| code != 0);
                Some(Self::ToolResult {
                    tool,
                    input: String::new(),
                    files,
                    failed,
                    exit_code,
                    text,
                })
            }
            _ => Some(Self::ToolCall { tool, files, text: tool_use::input(item) }),
        }
    }

    fn of_step(step: &Step) -> Self {
        let (tool, input, files) = (step.name.clone(), step.args.clone(), Vec::new());
        if step.state == StepState::Running {
            return Self::ToolCall { tool, files, text: input };
        }
        let (failed, text) =
            (step.state == StepState::Error, step.result.clone().unwrap_or_default());
        Self::ToolResult { tool, input, files, failed, exit_code: None, text }
    }
}
