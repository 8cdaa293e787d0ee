//! Choosing what a wait's result shows, so that no client cuts it.

use super::row::{Detail, ERROR_CHARS, JobResult, Limits};
use super::{Awaited, Layout, WaitOutput};
use crate::core::view::{RESULT_BYTES, Render, inert};
use crate::core::{Error, Result};
use crate::jobs::State;

/// Fifty bare results are a little over the usual budget.
const LIMIT_BYTES: usize = 9900;

const SHORT_ERROR_CHARS: usize = 100;

/// Room for an answer's first words and its verdict. A table is paged before answers get less.
const SHORT_ANSWER_BYTES: usize = 160;

/// An answer this short is kept even in a bare row.
const TINY_ANSWER_BYTES: usize = 40;

/// What the answers in a group's table share. The table is for comparing them, not for reading them.
const GROUP_ANSWERS_BYTES: usize = 2400;

/// The least that each of them gets. The table is read again after every round of retries.
const GROUP_ANSWER_BYTES: usize = 100;

/// What a view spends on the heading and the ending of an answer that is cut.
const CUT_NOTE_BYTES: usize = 110;

/// In a longer table, branches would crowd out the answers.
const ROWS_WITH_BRANCH: usize = 8;

/// More than ever fit.
const ROWS_PER_PAGE: usize = 100;

/// The states that need attention, the most urgent first.
const ATTENTION: [State; 5] =
    [State::NeedsInput, State::Failed, State::Unknown, State::Paused, State::Interrupted];
const ATTENTION_ROWS: usize = 5;

pub struct Fitter<'a> {
    pub awaited: &'a [Awaited],
    pub timed_out: bool,
}

impl Fitter<'_> {
    pub fn fit(&self, offset: usize) -> Result<WaitOutput> {
        let has_group = self.awaited.iter().any(|job| job.report.group.is_some());
        if let ([only], false) = (self.awaited, has_group) {
            let answer = only.report.answer.as_deref();
            if answer.is_some_and(|answer| !answer.is_char_boundary(offset)) {
                return Err(Error::invalid("offset", "must be a next_offset of this answer"));
            }
            return Ok(self.card(offset));
        }
        if offset >= self.awaited.len() {
            return Err(Error::invalid("offset", "must be the next_offset of a wait on these ids"));
        }
        Ok(if has_group && self.timed_out && offset == 0 {
            self.attention()
        } else if has_group {
            self.page(offset, self.group_limits())
        } else if offset > 0 {
            self.page(offset, short_limits())
        } else {
            self.all_in_full()
                .or_else(|| self.first_in_full())
                .unwrap_or_else(|| self.page(0, short_limits()))
        })
    }

    fn card(&self, offset: usize) -> WaitOutput {
        let limits = Limits { offset, ..Limits::new(Detail::Full, RESULT_BYTES, ERROR_CHARS) };
        let mut card = self.shrink_answers(limits, 0);
        // The caller will wait again, and gets these with the ending.
        if self.timed_out {
            card.results.iter_mut().for_each(JobResult::leave_out_title_and_model);
        }
        card
    }

    /// Short answers are given whole, and the long ones share what space is left.
    fn all_in_full(&self) -> Option<WaitOutput> {
        let is_few = self.awaited.len() <= ROWS_WITH_BRANCH;
        let detail = if is_few { Detail::Full } else { Detail::WithoutBranch };
        let mut limits = Limits::new(detail, 0, ERROR_CHARS);
        let mut frame_bytes = self.with(limits).size();
        // Errors are cut short where the rows would take half of the space.
        if frame_bytes > LIMIT_BYTES / 2 {
            limits.error_chars = SHORT_ERROR_CHARS;
            frame_bytes = self.with(limits).size();
        }
        let space = LIMIT_BYTES.checked_sub(frame_bytes)?;
        limits.answer_bytes = share(self.answer_lengths(), space).max(SHORT_ANSWER_BYTES);
        Some(self.shrink_answers(limits, SHORT_ANSWER_BYTES)).filter(WaitOutput::fits)
    }

    /// Escaping makes an answer longer than its text, by an amount that shows only in trying.
    fn shrink_answers(&self, mut limits: Limits, least_bytes: usize) -> WaitOutput {
        loop {
            let output = self.with(limits);
            if limits.answer_bytes <= least_bytes || output.fits() {
                return output;
            }
            limits.answer_bytes = least_bytes.max(limits.answer_bytes * 7 / 8);
        }
    }

    /// Each id that was given keeps its row. Those that have no room for details come in full on
    /// later pages.
    fn first_in_full(&self) -> Option<WaitOutput> {
        let with = |in_full: usize, rest: Limits| {
            let limits = |index| if index < in_full { short_limits() } else { rest };
            let rows = self.awaited.iter().enumerate();
            let mut output =
                self.of_rows(rows.map(|(index, job)| JobResult::new(job, limits(index))));
            output.next_offset = (in_full < self.awaited.len()).then_some(in_full);
            output
        };
        let choices = [(TINY_ANSWER_BYTES, SHORT_ERROR_CHARS), (0, 30), (0, 0)];
        let mut bare = choices
            .map(|(answer_bytes, error_chars)| Limits::new(Detail::Bare, answer_bytes, error_chars))
            .into_iter();
        let rest = bare.find(|rest| with(1, *rest).fits())?;
        let in_full = most_that_fit(self.awaited.len(), |count| with(count, rest));

        let views = [rest.answer_bytes, 0].into_iter().map(|answer_bytes| {
            with(in_full, Limits { detail: Detail::Compact, answer_bytes, ..rest }).view()
        });
        let fuller_view = { views }.find(|view| view.markdown().len() <= LIMIT_BYTES);
        Some(WaitOutput { fuller_view, ..with(in_full, rest) })
    }

    /// As many rows as fit, from `first_row` on.
    fn page(&self, first_row: usize, limits: Limits) -> WaitOutput {
        let rest = &self.awaited[first_row..];
        let with = |count: usize| WaitOutput {
            layout: Layout::Table { first_row },
            next_offset: (count < rest.len()).then_some(first_row + count),
            ..self.of_rows(rest[..count].iter().map(|job| JobResult::new(job, limits)))
        };
        with(most_that_fit(rest.len().min(ROWS_PER_PAGE), with))
    }

    fn group_limits(&self) -> Limits {
        let answer_bytes =
            share(self.answer_lengths(), GROUP_ANSWERS_BYTES).max(GROUP_ANSWER_BYTES);
        if self.awaited.len() <= ROWS_WITH_BRANCH {
            Limits::new(Detail::Full, answer_bytes, ERROR_CHARS)
        } else {
            Limits { answer_bytes, ..short_limits() }
        }
    }

    /// A wait that timed out is followed by another, so it says only what cannot wait for that.
    fn attention(&self) -> WaitOutput {
        let in_state =
            |state| self.awaited.iter().filter(move |job| job.report.status.state == state);
        let limits = Limits::new(Detail::Compact, 0, SHORT_ERROR_CHARS);
        let jobs = ATTENTION.into_iter().flat_map(in_state).take(ATTENTION_ROWS);
        let stale = self.awaited.iter().find_map(|job| job.report.stale.as_ref());
        WaitOutput {
            layout: Layout::Attention,
            stale_reason: stale.map(|it| inert::excerpt(&it.reason, SHORT_ERROR_CHARS).into()),
            ..self.of_rows(jobs.map(|job| JobResult::new(job, limits).without_answer()))
        }
    }

    fn with(&self, limits: Limits) -> WaitOutput {
        self.of_rows(self.awaited.iter().map(|job| JobResult::new(job, limits)))
    }

    fn of_rows(&self, rows: impl Iterator<Item = JobResult>) -> WaitOutput {
        let mut output = WaitOutput::without_rows(self.awaited.iter(), self.timed_out);
        output.results = rows.collect();
        let is_all_one_group =
            output.groups.len() == 1 && self.awaited.iter().all(|job| job.report.group.is_some());
        if is_all_one_group {
            output.results.iter_mut().for_each(|result| result.group = None);
        }
        output
    }

    fn answer_lengths(&self) -> Vec<usize> {
        self.awaited.iter().filter_map(|job| job.report.answer.as_deref().map(str::len)).collect()
    }
}

impl WaitOutput {
    fn fits(&self) -> bool {
        self.size() <= LIMIT_BYTES
    }

    /// Of the larger of its two forms.
    fn size(&self) -> usize {
        let data = serde_json::to_vec(self).unwrap_or_default();
        data.len().max(self.view().markdown().len())
    }
}

fn short_limits() -> Limits {
    Limits::new(Detail::Compact, SHORT_ANSWER_BYTES, SHORT_ERROR_CHARS)
}

/// The largest count up to `most` with which the output fits, and at least 1.
fn most_that_fit(most: usize, with: impl Fn(usize) -> WaitOutput) -> usize {
    if with(most).fits() {
        return most;
    }
    Vec::from_iter(1..most).partition_point(|count| with(*count).fits()).max(1)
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
