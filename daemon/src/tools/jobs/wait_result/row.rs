//! One job in a wait's result: its data, its card and its row in a table.

use serde::{Deserialize, Serialize};

use super::Awaited;
use crate::core::clock::Millis;
use crate::core::journal::RequestId;
use crate::core::view::{self, Line, Span, View, inert};
use crate::jobs::{GroupId, JobReport, JobStatus, State, TaskId, ThreadId};
use crate::tools::jobs::changes::Changes;
use crate::tools::jobs::relations::Relations;
use crate::words;

pub const ERROR_CHARS: usize = 500;
const TITLE_CHARS: usize = 60;
const MODEL_CHARS: usize = 60;

/// The most that is given of the end of an answer that is cut.
const END_BYTES: usize = 1000;

pub const COLUMNS: [&str; 11] = [
    "#",
    "Name",
    "Id",
    "State",
    "Model",
    "Took",
    "Changes",
    "Uncommitted",
    "Branch",
    "Request",
    "Note",
];

/// In the order in which a narrow terminal gives them up.
pub const OPTIONAL_COLUMNS: [&str; 6] =
    ["Branch", "Request", "Took", "Model", "Uncommitted", "Changes"];

/// Each level leaves out more than the one before.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Detail {
    Full,
    WithoutBranch,
    /// Without the token counts too.
    Compact,
    /// Only the ids and the state.
    Bare,
}

#[derive(Clone, Copy)]
pub struct Limits {
    pub detail: Detail,
    /// Where the answer begins.
    pub offset: usize,
    pub answer_bytes: usize,
    pub error_chars: usize,
}

#[derive(Serialize, Deserialize)]
pub struct JobResult {
    #[serde(skip_serializing_if = "Option::is_none")]
    id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// Left out where the wait was on one group, which the result names once.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub group: Option<GroupId>,
    /// Only for a job that has no name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub title: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    task_id: Option<TaskId>,
    pub thread_id: Option<ThreadId>,
    pub request_id: Option<RequestId>,
    completion_verified: bool,
    #[serde(flatten)]
    pub status: JobStatus,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error_code: Option<String>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub stale: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    stale_reason: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    as_of: Option<Millis>,
    #[serde(skip_serializing_if = "Option::is_none")]
    model: Option<String>,
    #[serde(flatten)]
    changes: Changes,
    #[serde(flatten)]
    relations: Relations,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub answer: Option<AnswerPage>,
    /// What the agent said last, while its work is still open.
    #[serde(skip_serializing_if = "Option::is_none")]
    interim_answer: Option<AnswerPage>,
}

#[derive(Serialize, Deserialize)]
pub struct AnswerPage {
    truncated: bool,
    next_offset: Option<usize>,
    pub text: String,
    /// How a cut answer ends, which is where its verdict usually is. The later pages have it too.
    #[serde(skip_serializing_if = "Option::is_none")]
    end: Option<String>,
}

impl Limits {
    pub fn new(detail: Detail, answer_bytes: usize, error_chars: usize) -> Self {
        Self { detail, offset: 0, answer_bytes, error_chars }
    }
}

impl AnswerPage {
    fn new(answer: &str, Limits { detail, offset, answer_bytes, .. }: Limits) -> Option<Self> {
        let (mut text, mut next_offset) = view::page(answer, offset, answer_bytes)?;
        let mut end = "";
        if next_offset.is_some() && detail == Detail::Bare {
            (text, next_offset) = ("", Some(offset));
        } else if next_offset.is_some() && offset == 0 {
            let end_bytes = END_BYTES.min(answer_bytes / 4 * 3);
            (text, next_offset) = view::page(answer, 0, answer_bytes - end_bytes)?;
            end = view::last_page(answer, end_bytes);
        }
        let end = (!end.is_empty()).then(|| end.to_owned());
        Some(Self { truncated: next_offset.is_some(), next_offset, text: text.to_owned(), end })
    }
}

impl JobResult {
    pub(super) fn new(Awaited { report, fault }: &Awaited, limits: Limits) -> Self {
        let JobReport { status, stale, .. } = report;
        let answer = report.answer.as_deref().and_then(|answer| AnswerPage::new(answer, limits));
        let (answer, interim_answer) =
            if status.waiting_on.is_empty() { (answer, None) } else { (None, answer) };
        let shortened = |text: Option<&str>, chars: usize| match text {
            Some(text) if chars > 0 => Some(inert::excerpt(text, chars).into()),
            _ => None,
        };
        let mut result = Self {
            id: fault.as_ref().and_then(|fault| fault.unrecognised_id.clone()),
            name: report.name.clone(),
            group: report.group.clone(),
            title: shortened(
                report.title.as_deref().filter(|_| report.name.is_none()),
                TITLE_CHARS,
            ),
            task_id: report.task_id.clone(),
            thread_id: report.thread_id.clone(),
            request_id: report.request_id.clone(),
            completion_verified: status.is_completion_verified(),
            status: JobStatus {
                error: shortened(status.error.as_deref(), limits.error_chars),
                ..status.clone()
            },
            error_code: fault.as_ref().map(|fault| fault.code.clone()),
            stale: stale.is_some(),
            stale_reason: shortened(stale.as_ref().map(|it| &*it.reason), limits.error_chars),
            as_of: stale.as_ref().and_then(|stale| stale.as_of),
            model: shortened(report.model.as_deref(), MODEL_CHARS),
            changes: Changes::of_report(report),
            relations: Relations::of(report),
            answer,
            interim_answer,
        };
        result.reduce_to(limits.detail);
        result
    }

    fn reduce_to(&mut self, detail: Detail) {
        let status = &mut self.status;
        if detail >= Detail::WithoutBranch {
            self.changes.leave_out_branch();
        }
        if detail >= Detail::Compact {
            status.tokens = None;
        }
        if detail == Detail::Bare {
            (self.title, self.model, self.as_of) = (None, None, None);
            (status.activity, status.duration_ms) = (None, None);
            (self.changes, self.relations) = Default::default();
            status.waiting_on.truncate(1);
            status.waiting_on.iter_mut().for_each(|work| *work = work.kind.into());
        }
    }

    pub(super) fn leave_out_title_and_model(&mut self) {
        (self.title, self.model) = (None, None);
    }

    pub(super) fn without_answer(self) -> Self {
        Self { answer: None, ..self }
    }

    pub(super) fn is_interim(&self) -> bool {
        self.status.state.is_under_way() && self.interim_answer.is_some()
    }

    pub(super) fn has_cut_answer(&self) -> bool {
        self.any_answer().is_some_and(|answer| answer.truncated)
    }

    pub(super) fn card(&self) -> View {
        let id = self.own_id().or(self.request_id.as_deref()).unwrap_or_default();
        let mut heading = words![view::name(id), " "];
        heading.0.extend(self.state().0);
        let proof = "its last turn completed, and none of its work is open";
        let view = View::new()
            .heading(heading)
            .field_if("Title", self.title.as_deref().map(view::text))
            .field_if("Model", self.model.as_deref().map(view::text))
            .field_if("Request", self.request_id.as_deref().map(view::name))
            .field_if("Proof", self.completion_verified.then_some(proof));
        let view = self
            .status
            .describe(view)
            .field_if("Stale", self.stale_reason.as_deref().map(view::prose))
            .field_if("Last read", self.as_of.map(view::time));
        let view = self.changes.describe(view);

        let Some(answer) = self.any_answer().filter(|answer| !answer.text.is_empty()) else {
            return view;
        };
        let rest = answer.next_offset.map(|offset| {
            words![
                "Cut. For the rest, wait on this id alone with offset ",
                view::number(offset),
                "."
            ]
        });
        let view = view.line(words![self.answer_label(), ":"]).fence(&answer.text).line_if(rest);
        match &answer.end {
            Some(end) => view.line("It ends:").fence(end),
            None => view,
        }
    }

    /// A cell for each of [`COLUMNS`].
    pub(super) fn row(&self, number: usize, with_group: bool) -> [Line; 11] {
        let cell = |span: Option<Span>| span.map(Line::from).unwrap_or_default();
        let title = self.title.as_deref().map(view::text);
        let [changes, uncommitted] = self.changes.cells();
        [
            cell(self.name.is_none().then(|| view::number(number))),
            self.full_name(with_group).unwrap_or_else(|| cell(title)),
            cell(self.own_id().map(view::name)),
            self.state(),
            cell(self.model.as_deref().map(view::text)),
            cell(self.status.duration_ms.map(view::duration)),
            self.relations.mark_changes(changes),
            uncommitted,
            cell(self.changes.branch().map(view::name)),
            cell(self.request_id.as_deref().map(view::name)),
            self.note().unwrap_or_default(),
        ]
    }

    pub(super) fn answer_in_table(&self, number: usize, with_group: bool) -> View {
        let text = match self.any_answer() {
            Some(AnswerPage { text, end: Some(end), .. }) => format!("{text}\n[…]\n{end}"),
            Some(AnswerPage { text, .. }) if !text.is_empty() => text.clone(),
            _ => return View::new(),
        };
        let mut label = words![self.answer_label(), " "];
        match self.full_name(with_group) {
            Some(name) => label.0.extend(["of ".into()].into_iter().chain(name.0)),
            None => {
                let id = view::name(self.own_id().unwrap_or_default());
                label.0.extend([view::number(number), ", from ".into(), id]);
            }
        }
        label.0.push(if self.has_cut_answer() { ", cut:" } else { ":" }.into());
        View::new().line(label).fence(&text)
    }

    pub fn own_id(&self) -> Option<&str> {
        self.thread_id.as_deref().or(self.task_id.as_deref()).or(self.id.as_deref())
    }

    fn full_name(&self, with_group: bool) -> Option<Line> {
        let name = view::name(self.name.as_deref()?);
        Some(match self.group.as_ref().filter(|_| with_group) {
            Some(group) => words![name, " in ", view::name(group)],
            None => name.into(),
        })
    }

    fn state(&self) -> Line {
        let state = view::state(self.status.state);
        self.relations.mark_state(if self.stale { words![state, " (stale)"] } else { state.into() })
    }

    fn note(&self) -> Option<Line> {
        let JobStatus { error, activity, waiting_on, .. } = &self.status;
        if let Some(reason) = self.stale_reason.as_ref().or(error.as_ref()) {
            return Some(view::text(reason).into());
        }
        if let Some(work) = waiting_on.first() {
            return Some(Line(["waits on ".into()].into_iter().chain(work.line().0).collect()));
        }
        activity.as_deref().map(|activity| view::text(activity).into())
    }

    fn any_answer(&self) -> Option<&AnswerPage> {
        self.answer.as_ref().or(self.interim_answer.as_ref())
    }

    fn answer_label(&self) -> &'static str {
        match self.status.state {
            _ if self.interim_answer.is_some() => "Interim answer",
            State::Failed | State::Interrupted => "Last words",
            _ => "Answer",
        }
    }
}
