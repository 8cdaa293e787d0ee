//! What a wait answers with: a card for one job, or a table for many.

mod fit;
mod row;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

pub use self::row::{AnswerPage, JobResult};
use self::row::{Detail, ERROR_CHARS, Limits};
use crate::core::view::{self, Line, Render, View, inert};
use crate::core::{Error, Result};
use crate::jobs::{GroupId, JobReport, JobStatus, State};
use crate::words;

/// How much of an interim answer a report of progress shows.
const PROGRESS_BYTES: usize = 300;

/// About as many rows as a terminal has room for.
const PROGRESS_ROWS: usize = 16;

/// What a wait has learned of one job.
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

#[derive(Default, Serialize, Deserialize)]
pub struct WaitOutput {
    pub timed_out: bool,
    /// The groups that were waited on.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub groups: Vec<GroupId>,
    /// With a group: how many jobs are in each state, whether or not they are among the results.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub counts: BTreeMap<State, usize>,
    /// Why some of the counted states are only what was last known.
    #[serde(skip_serializing_if = "Option::is_none")]
    stale_reason: Option<String>,
    /// The first row that is missing, or lacks its details.
    #[serde(skip_serializing_if = "Option::is_none")]
    next_offset: Option<usize>,
    pub results: Vec<JobResult>,
    #[serde(skip)]
    layout: Layout,
    /// False for a report of progress.
    #[serde(skip)]
    is_over: bool,
    /// Text is more compact than JSON, so it may have room for details that the data lacks.
    #[serde(skip)]
    fuller_view: Option<View>,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Layout {
    #[default]
    Card,
    /// `first_row` counts from 0.
    Table { first_row: usize },
    /// Only the jobs that need attention.
    Attention,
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
    /// Small enough that no client cuts it. `offset` is a byte of a single job's answer, or else a
    /// row of the table.
    pub fn new(awaited: Vec<Awaited>, timed_out: bool, offset: usize) -> Result<Self> {
        fit::Fitter { awaited: &awaited, timed_out }.fit(offset)
    }

    /// For a terminal. It takes whole answers, since between two pages a thread's id could come to
    /// stand for another message.
    pub fn whole(awaited: &[Awaited], timed_out: bool) -> Self {
        let limits = Limits::new(Detail::Full, usize::MAX, ERROR_CHARS);
        let results = awaited.iter().map(|job| JobResult::new(job, limits)).collect();
        Self { results, ..Self::without_rows(awaited.iter(), timed_out) }
    }

    /// Without final answers, for a report of progress.
    pub fn so_far<'a>(awaited: impl Iterator<Item = &'a Awaited> + Clone) -> Self {
        let limits = Limits::new(Detail::Compact, PROGRESS_BYTES, 160);
        // In a large group, the counts stand for the jobs that wait their turn or are done.
        let is_long = awaited.clone().count() > PROGRESS_ROWS;
        let is_shown = |Awaited { report, .. }: &&Awaited| {
            let is_quiet = matches!(report.status.state, State::Queued | State::Completed);
            !(is_long && is_quiet && report.group.is_some())
        };
        let shown = awaited.clone().filter(is_shown);
        let results = shown.map(|job| JobResult::new(job, limits).without_answer());
        Self { is_over: false, results: results.collect(), ..Self::without_rows(awaited, false) }
    }

    fn without_rows<'a>(awaited: impl Iterator<Item = &'a Awaited>, timed_out: bool) -> Self {
        let mut output = Self { timed_out, is_over: true, ..Self::default() };
        let mut counts = BTreeMap::new();
        for Awaited { report, .. } in awaited {
            *counts.entry(report.status.state).or_default() += 1;
            if let Some(group) = &report.group
                && !output.groups.contains(group)
            {
                output.groups.push(group.clone());
            }
        }
        if !output.groups.is_empty() || counts.values().sum::<usize>() != 1 {
            output.layout = Layout::Table { first_row: 0 };
        }
        if !output.groups.is_empty() {
            output.counts = counts;
        }
        output
    }

    /// Such as "grp_esm-7f3a: 3 running, 9 completed".
    fn counts_line(&self) -> Option<Line> {
        let mut line = Line::default();
        for group in &self.groups {
            let separator = if line.0.is_empty() { "" } else { ", " };
            line.0.extend([separator.into(), view::name(group)]);
        }
        for (index, (state, count)) in self.counts.iter().enumerate() {
            let separator = if index == 0 { ": " } else { ", " };
            line.0.extend([
                separator.into(),
                view::number(*count),
                " ".into(),
                view::state(*state),
            ]);
        }
        (!line.0.is_empty()).then_some(line)
    }

    fn table(&self, first_row: usize) -> View {
        let numbered = || (first_row + 1..).zip(&self.results);
        let has_many_groups = self.groups.len() > 1;
        let rows = numbered().map(|(number, result)| result.row(number, has_many_groups));
        let table = View::new()
            .line_if(self.counts_line())
            .line_if(self.stale_reason.as_deref().map(|why| words!["Stale: ", view::prose(why)]))
            .wide_table(row::COLUMNS, &row::OPTIONAL_COLUMNS, rows);
        let with_answers = numbered().fold(table, |view, (number, result)| {
            view.then(result.answer_in_table(number, has_many_groups))
        });
        let has_cut_answer = self.is_over && self.results.iter().any(JobResult::has_cut_answer);
        let more_rows = self.next_offset.map(|offset| {
            words![
                "For the other jobs in full, repeat this call with offset ",
                view::number(offset),
                "."
            ]
        });
        with_answers
            .line_if(has_cut_answer.then_some("To read a cut answer, wait on its request alone."))
            .line_if(more_rows)
    }

    fn ending(&self) -> Option<Line> {
        if self.layout == Layout::Attention {
            return Some(words![
                "Timed out. Wait again to go on. thread_list shows a whole group."
            ]);
        }
        if self.timed_out {
            let listed = self.results.iter().filter(|result| result.status.state.is_under_way());
            let counted = self.counts.iter().filter(|(state, _)| state.is_under_way());
            let under_way = listed.count().max(counted.map(|(_, count)| count).sum());
            let count = view::number(under_way);
            return Some(words!["Timed out with ", count, " under way. Wait again to go on."]);
        }
        (self.is_over && self.results.iter().any(JobResult::is_interim))
            .then(|| words!["An interim answer is not the result. Wait again for that."])
    }
}

impl Render for WaitOutput {
    fn view(&self) -> View {
        if let Some(view) = &self.fuller_view {
            return view.clone();
        }
        let view = match (self.layout, &self.results[..]) {
            (Layout::Card, [only]) => only.card(),
            (Layout::Table { first_row }, _) => self.table(first_row),
            _ => self.table(0),
        };
        view.line_if(self.ending())
    }
}
