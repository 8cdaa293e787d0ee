//! What a wait answers with: a card for one job or a table for many, small enough that no client
//! cuts it.

use std::sync::Arc;

use serde::Serialize;

use crate::backends::cloudroom::Notice;
use crate::backends::cloudroom::mirror::git_snapshot::GitSnapshot;
use crate::backends::cloudroom::names::ThreadId;
use crate::core::clock::Millis;
use crate::core::journal::{Entry, RequestId};
use crate::core::view::{self, Line, RESULT_BYTES, Render, Span, View, inert};
use crate::core::{Error, Result};
use crate::jobs::{JobStatus, State};
use crate::words;

const ERROR_CHARS: usize = 500;
const SHORT_ERROR_CHARS: usize = 80;

/// How much of an interim answer a report of progress shows.
const PROGRESS_BYTES: usize = 300;

/// What a view spends on the heading and the ending of an answer that is cut.
const CUT_NOTE_BYTES: usize = 110;

/// Fifty bare results are a little over the usual budget.
const LIMIT_BYTES: usize = 9900;

/// In a longer table, branches and diffstats would crowd out the answers.
const RESULTS_WITH_WORK: usize = 8;

/// What is known of one id.
#[derive(Clone, Default, PartialEq)]
pub struct JobReport {
    pub thread_id: Option<ThreadId>,
    pub request_id: Option<RequestId>,
    pub task_id: Option<String>,
    pub status: JobStatus,
    pub answer: Option<Arc<str>>,
    pub work: Option<GitSnapshot>,
    pub stale: Option<Stale>,
    /// Set if it ends a wait only once on each connection.
    pub notice: Option<Notice>,
    /// Set if the id itself is at fault: the id as it was given, and the error's code.
    pub fault: Option<(String, String)>,
}

/// Cloudroom cannot be read, so the job is as it was last known.
#[derive(Clone, PartialEq)]
pub struct Stale {
    /// `None` if it has never been read.
    pub as_of: Option<Millis>,
    pub reason: String,
}

#[derive(Serialize)]
pub struct WaitOutput {
    timed_out: bool,
    /// False for a report of progress.
    #[serde(skip)]
    is_over: bool,
    results: Vec<Outcome>,
}

#[derive(Serialize)]
struct Outcome {
    #[serde(skip_serializing_if = "Option::is_none")]
    id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    task_id: Option<String>,
    thread_id: Option<ThreadId>,
    request_id: Option<RequestId>,
    completion_verified: bool,
    #[serde(flatten)]
    status: JobStatus,
    #[serde(skip_serializing_if = "Option::is_none")]
    error_code: Option<String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    stale: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    stale_reason: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    as_of: Option<Millis>,
    #[serde(skip_serializing_if = "Option::is_none")]
    work: Option<GitSnapshot>,
    #[serde(skip_serializing_if = "Option::is_none")]
    answer: Option<Answer>,
    /// What the agent said last, while its work is still open.
    #[serde(skip_serializing_if = "Option::is_none")]
    interim_answer: Option<Answer>,
}

#[derive(Serialize)]
struct Answer {
    truncated: bool,
    next_offset: Option<usize>,
    text: String,
}

impl JobReport {
    /// For a request that has no turn to look at.
    pub fn of_request(
        id: &RequestId,
        entry: Option<&Entry>,
        state: State,
        error: Option<String>,
    ) -> Self {
        Self {
            thread_id: entry.and_then(|entry| entry.target.as_ref()?.parse().ok()),
            request_id: Some(id.clone()),
            status: JobStatus { state, error, ..JobStatus::default() },
            ..Self::default()
        }
    }

    /// For a job of which nothing can be shown, because of `outage`.
    pub fn unread(thread: &ThreadId, entry: Option<&Entry>, state: State, outage: &Error) -> Self {
        let as_of = entry.map(|entry| entry.updated_at);
        Self {
            thread_id: Some(thread.clone()),
            request_id: entry.map(|entry| entry.id.clone()),
            status: JobStatus { state, ..JobStatus::default() },
            stale: Some(Stale { as_of, reason: outage.to_string() }),
            ..Self::default()
        }
    }

    pub fn failure(id: &str, error: &Error) -> Self {
        Self {
            thread_id: id.parse().ok(),
            request_id: id.parse().ok(),
            status: JobStatus { error: Some(error.to_string()), ..JobStatus::default() },
            fault: Some((inert::excerpt(id, 40).into(), error.code().to_owned())),
            ..Self::default()
        }
    }
}

impl WaitOutput {
    /// Short answers are given whole, and the long ones share what room is left.
    pub fn new(mut seen: Vec<JobReport>, timed_out: bool, offset: usize) -> Result<Self> {
        if seen.len() > RESULTS_WITH_WORK {
            seen.iter_mut().for_each(|seen| seen.work = None);
        }
        let answers: Vec<&str> = seen.iter().filter_map(|seen| seen.answer.as_deref()).collect();
        if answers.iter().any(|answer| !answer.is_char_boundary(offset)) {
            return Err(Error::invalid("offset", "must be a next_offset of this answer"));
        }
        let with = |answer_bytes: usize, error_chars: usize| {
            let results = seen
                .iter()
                .map(|seen| Outcome::new(seen, offset, answer_bytes, error_chars))
                .collect();
            Self { timed_out, is_over: true, results }
        };
        // Errors are cut short where they would take half of the room.
        let (error_chars, frame) = match with(0, ERROR_CHARS).size() {
            frame if frame <= LIMIT_BYTES / 2 => (ERROR_CHARS, frame),
            _ => (SHORT_ERROR_CHARS, with(0, SHORT_ERROR_CHARS).size()),
        };
        let lengths = answers.iter().map(|answer| answer.len() - offset).collect();
        let first = LIMIT_BYTES.checked_sub(frame).map(|room| share(lengths, room));
        let mut budgets = std::iter::successors(first, |bytes| (*bytes > 0).then(|| bytes * 7 / 8));
        let fitting = budgets.find_map(|bytes| Some(with(bytes, error_chars)).filter(Self::fits));
        Ok(fitting
            .or_else(|| Some(with(0, 30).bare()).filter(Self::fits))
            .unwrap_or_else(|| with(0, 0).bare()))
    }

    /// For a terminal, which cuts nothing. Between two pages, a thread's id could come to stand
    /// for another message.
    pub fn whole(seen: &[JobReport], timed_out: bool) -> Self {
        let outcome = |seen| Outcome::new(seen, 0, usize::MAX, ERROR_CHARS);
        Self { timed_out, is_over: true, results: seen.iter().map(outcome).collect() }
    }

    /// Without final answers, for a report of progress.
    pub fn so_far<'a>(seen: impl Iterator<Item = &'a JobReport>) -> Self {
        let outcome = |seen| Outcome {
            answer: None,
            work: None,
            ..Outcome::new(seen, 0, PROGRESS_BYTES, 160)
        };
        Self { timed_out: false, is_over: false, results: seen.map(outcome).collect() }
    }

    fn bare(mut self) -> Self {
        for Outcome { status, as_of, .. } in &mut self.results {
            (status.activity, status.tokens, status.duration_ms, *as_of) = (None, None, None, None);
            status.waiting_on.truncate(1);
            status.waiting_on.iter_mut().for_each(|work| *work = work.kind.into());
        }
        self
    }

    fn fits(&self) -> bool {
        self.size() <= LIMIT_BYTES
    }

    /// Of the larger of its two forms.
    fn size(&self) -> usize {
        let data = serde_json::to_vec(self).unwrap_or_default();
        data.len().max(self.view().markdown().len())
    }
}

/// The most that each answer may take of `room`, when the short ones leave theirs to the rest.
fn share(mut lengths: Vec<usize>, mut room: usize) -> usize {
    lengths.sort_unstable();
    for (place, length) in lengths.iter().enumerate() {
        let even = room / (lengths.len() - place);
        if *length > even {
            let longest_whole = lengths[..place].last().copied().unwrap_or(0);
            return even.saturating_sub(CUT_NOTE_BYTES).max(longest_whole).min(RESULT_BYTES);
        }
        room -= length;
    }
    RESULT_BYTES
}

impl Outcome {
    fn new(seen: &JobReport, offset: usize, answer_bytes: usize, error_chars: usize) -> Self {
        let page =
            seen.answer.as_deref().and_then(|answer| view::page(answer, offset, answer_bytes));
        let answer = page.map(|(text, next_offset)| Answer {
            truncated: next_offset.is_some(),
            next_offset,
            text: text.to_owned(),
        });
        let (answer, interim_answer) =
            if seen.status.waiting_on.is_empty() { (answer, None) } else { (None, answer) };
        let shortened = |text: Option<&str>| match text {
            Some(text) if error_chars > 0 => Some(inert::excerpt(text, error_chars).into()),
            _ => None,
        };
        let (given_id, error_code) = seen.fault.clone().unzip();
        Self {
            id: given_id.filter(|_| seen.thread_id.is_none() && seen.request_id.is_none()),
            task_id: seen.task_id.clone(),
            thread_id: seen.thread_id.clone(),
            request_id: seen.request_id.clone(),
            completion_verified: seen.status.state == State::Completed,
            status: JobStatus {
                error: shortened(seen.status.error.as_deref()),
                ..seen.status.clone()
            },
            error_code,
            stale: seen.stale.is_some(),
            stale_reason: shortened(seen.stale.as_ref().map(|stale| &*stale.reason)),
            as_of: seen.stale.as_ref().and_then(|stale| stale.as_of),
            work: seen.work.clone(),
            answer,
            interim_answer,
        }
    }

    fn name(&self) -> Span {
        let name = self.thread_id.as_deref().or(self.task_id.as_deref()).or(self.id.as_deref());
        view::name(name.or(self.request_id.as_deref()).unwrap_or_default())
    }

    fn state(&self) -> Line {
        match self.stale {
            true => words![view::state(self.status.state), " (stale)"],
            false => view::state(self.status.state).into(),
        }
    }

    fn card(&self) -> View {
        let mut heading = words![self.name(), " "];
        heading.0.extend(self.state().0);
        let view = View::new()
            .heading(heading)
            .field_if("Request", self.request_id.as_deref().map(view::name))
            .field_if(
                "Proof",
                self.completion_verified
                    .then_some("its last turn completed, and none of its work is open"),
            );
        let view = self
            .status
            .describe(view)
            .field_if("Stale", self.stale_reason.as_deref().map(view::prose))
            .field_if("Last read", self.as_of.map(view::time));
        self.with_answer(self.with_work(view), words![self.answer_label(), ":"])
    }

    fn row(&self, number: usize) -> [Line; 5] {
        let JobStatus { error, duration_ms, activity, waiting_on, .. } = &self.status;
        let remark = match (self.stale_reason.as_ref().or(error.as_ref()), waiting_on.first()) {
            (Some(reason), _) => Some(view::text(reason).into()),
            (None, Some(work)) => {
                Some(Line(["waits on ".into()].into_iter().chain(work.line().0).collect()))
            }
            (None, None) => activity
                .as_deref()
                .map(view::text)
                .or(duration_ms.map(view::duration))
                .map(Line::from),
        };
        let request =
            self.request_id.as_deref().map(view::text).map(Line::from).unwrap_or_default();
        [
            view::number(number).into(),
            self.name().into(),
            self.state(),
            request,
            remark.unwrap_or_default(),
        ]
    }

    fn with_work(&self, view: View) -> View {
        self.work.iter().fold(view, |view, work| work.describe(view))
    }

    fn any_answer(&self) -> Option<&Answer> {
        self.answer.as_ref().or(self.interim_answer.as_ref())
    }

    fn answer_label(&self) -> &'static str {
        if self.interim_answer.is_some() { "Interim answer" } else { "Answer" }
    }

    fn with_answer(&self, view: View, label: Line) -> View {
        let Some(Answer { text, next_offset, .. }) =
            self.any_answer().filter(|answer| !answer.text.is_empty())
        else {
            return view;
        };
        let rest = next_offset.map(|offset| {
            words![
                "Cut. For the rest, wait on this id alone with offset ",
                view::number(offset),
                "."
            ]
        });
        view.line(label).fence(text).line_if(rest)
    }
}

impl Render for WaitOutput {
    fn view(&self) -> View {
        let under_way =
            self.results.iter().filter(|outcome| outcome.status.state.is_under_way()).count();
        let is_interim = |outcome: &Outcome| {
            outcome.status.state.is_under_way() && outcome.interim_answer.is_some()
        };
        let ending = if self.timed_out {
            Some(words![
                "Timed out with ",
                view::number(under_way),
                " under way. Wait again to go on."
            ])
        } else if self.is_over && self.results.iter().any(is_interim) {
            Some(words!["An interim answer is not the result. Wait again for that."])
        } else {
            None
        };
        if let [only] = &self.results[..] {
            return only.card().line_if(ending);
        }
        let numbered = || (1..).zip(&self.results);
        let table = View::new().table(
            ["#", "Job", "State", "Request", "Note"],
            numbered().map(|(number, outcome)| outcome.row(number)),
        );
        let with_answers = numbered().fold(table, |view, (number, outcome)| {
            let label = outcome.work.as_ref().map(|_| words!["Work ", view::number(number), ":"]);
            outcome.with_answer(
                outcome.with_work(view.line_if(label)),
                words![
                    outcome.answer_label(),
                    " ",
                    view::number(number),
                    ", from ",
                    outcome.name(),
                    ":"
                ],
            )
        });
        let is_left_out = |outcome: &Outcome| {
            outcome.any_answer().is_some_and(|answer| answer.truncated && answer.text.is_empty())
        };
        let left_out = self
            .results
            .iter()
            .any(is_left_out)
            .then_some("The answers do not fit. Wait on fewer ids to read them.");
        with_answers.line_if(left_out).line_if(ending)
    }
}
