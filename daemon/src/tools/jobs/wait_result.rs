//! What a wait answers with: a card for one job or a table for many, small enough that no client
//! cuts it.

use serde::{Deserialize, Serialize};

use crate::core::clock::Millis;
use crate::core::journal::RequestId;
use crate::core::view::{self, Line, RESULT_BYTES, Render, Span, View, inert};
use crate::core::{Error, Result};
use crate::jobs::git::GitSnapshot;
use crate::jobs::{JobReport, JobStatus, State, TaskId, ThreadId};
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

/// What a wait has learned of one id.
#[derive(Clone, PartialEq)]
pub struct Awaited {
    pub report: JobReport,
    /// Set if the id could not be followed.
    pub fault: Option<Fault>,
}

#[derive(Clone, PartialEq)]
pub struct Fault {
    /// The id as it was given, if it is neither a thread's nor a request's.
    unrecognised_id: Option<String>,
    code: String,
}

#[derive(Serialize, Deserialize)]
pub struct WaitOutput {
    pub timed_out: bool,
    /// False for a report of progress.
    #[serde(skip)]
    is_over: bool,
    pub results: Vec<JobResult>,
}

#[derive(Serialize, Deserialize)]
pub struct JobResult {
    #[serde(skip_serializing_if = "Option::is_none")]
    id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    task_id: Option<TaskId>,
    thread_id: Option<ThreadId>,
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
    work: Option<GitSnapshot>,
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
}

impl Awaited {
    pub fn failure(id: &str, error: &Error) -> Self {
        let report = JobReport {
            thread_id: id.parse().ok(),
            request_id: id.parse().ok(),
            status: JobStatus::because(State::Unknown, error.to_string()),
            ..JobReport::default()
        };
        let mut fault = Fault { unrecognised_id: None, code: error.code().to_owned() };
        if report.thread_id.is_none() && report.request_id.is_none() {
            fault.unrecognised_id = Some(inert::excerpt(id, 40).into());
        }
        Self { report, fault: Some(fault) }
    }
}

impl WaitOutput {
    /// Short answers are given whole, and the long ones share what space is left.
    pub fn new(mut awaited: Vec<Awaited>, timed_out: bool, offset: usize) -> Result<Self> {
        if awaited.len() > RESULTS_WITH_WORK {
            awaited.iter_mut().for_each(|job| job.report.work = None);
        }
        let answers: Vec<&str> =
            awaited.iter().filter_map(|job| job.report.answer.as_deref()).collect();
        if answers.iter().any(|answer| !answer.is_char_boundary(offset)) {
            return Err(Error::invalid("offset", "must be a next_offset of this answer"));
        }
        let with = |answer_bytes: usize, error_chars: usize| {
            let result = |job| JobResult::new(job, offset, answer_bytes, error_chars);
            Self { timed_out, is_over: true, results: awaited.iter().map(result).collect() }
        };
        // Errors are cut short where they would take half of the space.
        let (error_chars, frame_bytes) = match with(0, ERROR_CHARS).size() {
            bytes if bytes <= LIMIT_BYTES / 2 => (ERROR_CHARS, bytes),
            _ => (SHORT_ERROR_CHARS, with(0, SHORT_ERROR_CHARS).size()),
        };
        if frame_bytes <= LIMIT_BYTES {
            let lengths = answers.iter().map(|answer| answer.len() - offset).collect();
            let mut answer_bytes = share(lengths, LIMIT_BYTES - frame_bytes);
            // Escaping makes an answer longer than its text, by an amount that shows only in trying.
            loop {
                let output = with(answer_bytes, error_chars);
                if answer_bytes == 0 || output.fits() {
                    return Ok(output);
                }
                answer_bytes = answer_bytes * 7 / 8;
            }
        }
        let with_short_errors = with(0, 30).bare();
        Ok(if with_short_errors.fits() { with_short_errors } else { with(0, 0).bare() })
    }

    /// For a terminal. It takes whole answers, since between two pages a thread's id could come to
    /// stand for another message.
    pub fn whole(awaited: &[Awaited], timed_out: bool) -> Self {
        let result = |job| JobResult::new(job, 0, usize::MAX, ERROR_CHARS);
        Self { timed_out, is_over: true, results: awaited.iter().map(result).collect() }
    }

    /// Without final answers, for a report of progress.
    pub fn so_far<'a>(awaited: impl Iterator<Item = &'a Awaited>) -> Self {
        let result = |job| JobResult {
            answer: None,
            work: None,
            ..JobResult::new(job, 0, PROGRESS_BYTES, 160)
        };
        Self { timed_out: false, is_over: false, results: awaited.map(result).collect() }
    }

    /// Leaves out every detail that is not needed to know each job's state.
    fn bare(mut self) -> Self {
        for JobResult { status, as_of, .. } in &mut self.results {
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

/// The most that each answer may take of `space`, when the short ones leave theirs to the rest.
fn share(mut lengths: Vec<usize>, mut space: usize) -> usize {
    lengths.sort_unstable();
    for (index, length) in lengths.iter().enumerate() {
        let even = space / (lengths.len() - index);
        if *length > even {
            let longest_whole = lengths[..index].last().copied().unwrap_or(0);
            return even.saturating_sub(CUT_NOTE_BYTES).max(longest_whole).min(RESULT_BYTES);
        }
        space -= length;
    }
    RESULT_BYTES
}

impl JobResult {
    fn new(
        Awaited { report, fault }: &Awaited,
        offset: usize,
        answer_bytes: usize,
        error_chars: usize,
    ) -> Self {
        let page =
            report.answer.as_deref().and_then(|answer| view::page(answer, offset, answer_bytes));
        let answer = page.map(|(text, next_offset)| AnswerPage {
            truncated: next_offset.is_some(),
            next_offset,
            text: text.to_owned(),
        });
        let (answer, interim_answer) =
            if report.status.waiting_on.is_empty() { (answer, None) } else { (None, answer) };
        let shortened = |text: Option<&str>| match text {
            Some(text) if error_chars > 0 => Some(inert::excerpt(text, error_chars).into()),
            _ => None,
        };
        Self {
            id: fault.as_ref().and_then(|fault| fault.unrecognised_id.clone()),
            task_id: report.task_id.clone(),
            thread_id: report.thread_id.clone(),
            request_id: report.request_id.clone(),
            completion_verified: report.status.is_completion_verified(),
            status: JobStatus {
                error: shortened(report.status.error.as_deref()),
                ..report.status.clone()
            },
            error_code: fault.as_ref().map(|fault| fault.code.clone()),
            stale: report.stale.is_some(),
            stale_reason: shortened(report.stale.as_ref().map(|stale| &*stale.reason)),
            as_of: report.stale.as_ref().and_then(|stale| stale.as_of),
            work: report.work.clone(),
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
        match &self.work {
            Some(work) => work.describe(view),
            None => view,
        }
    }

    fn any_answer(&self) -> Option<&AnswerPage> {
        self.answer.as_ref().or(self.interim_answer.as_ref())
    }

    fn answer_label(&self) -> &'static str {
        if self.interim_answer.is_some() { "Interim answer" } else { "Answer" }
    }

    fn with_answer(&self, view: View, label: Line) -> View {
        let Some(AnswerPage { text, next_offset, .. }) =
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
            self.results.iter().filter(|result| result.status.state.is_under_way()).count();
        let is_interim = |result: &JobResult| {
            result.status.state.is_under_way() && result.interim_answer.is_some()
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
            numbered().map(|(number, result)| result.row(number)),
        );
        let with_answers = numbered().fold(table, |view, (number, result)| {
            let label = result.work.as_ref().map(|_| words!["Work ", view::number(number), ":"]);
            result.with_answer(
                result.with_work(view.line_if(label)),
                words![
                    result.answer_label(),
                    " ",
                    view::number(number),
                    ", from ",
                    result.name(),
                    ":"
                ],
            )
        });
        let is_left_out = |result: &JobResult| {
            result.any_answer().is_some_and(|answer| answer.truncated && answer.text.is_empty())
        };
        let left_out = self
            .results
            .iter()
            .any(is_left_out)
            .then_some("The answers do not fit. Wait on fewer ids to read them.");
        with_answers.line_if(left_out).line_if(ending)
    }
}
