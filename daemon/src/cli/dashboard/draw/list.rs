//! The list of jobs.

use ratatui::Frame;
use ratatui::layout::{Constraint, Rect};
use ratatui::style::{Style, Stylize};
use ratatui::text::Line;
use ratatui::widgets::{HighlightSpacing, Paragraph, Row, Table};

use super::boxed;
use crate::cli::dashboard::app::App;
use crate::cli::dashboard::entries::Entry;
use crate::cli::dashboard::text;
use crate::core::clock;
use crate::core::view::{self, Tone};
use crate::jobs::State;
use crate::tools::jobs::overview::{GroupRow, JobRow};
use crate::words;

const HEADINGS: [&str; 5] = ["STATE", "JOB", "MODEL", "TIME", "STATUS"];
const STATE_COLUMNS: u16 = 11;
const TIME_COLUMNS: u16 = 7;
const BAR_CELLS: usize = 10;

pub fn draw(frame: &mut Frame, area: Rect, app: &mut App) {
    let has_more = app.overview.as_ref().is_some_and(|overview| overview.has_more);
    let more = if has_more { " There are more: / searches them " } else { "" };
    let block = boxed(" Jobs ".into()).title_bottom(Line::from(more).right_aligned());
    if app.entries.is_empty() {
        let note = match (&app.overview, app.words()) {
            (None, _) => " Reading…",
            (Some(_), "") => " No jobs. Press n to start one.",
            (Some(_), _) => " No job has these words. Esc shows all.",
        };
        return frame.render_widget(Paragraph::new(note.dim()).block(block), area);
    }

    let widths = widths(block.inner(area).width.saturating_sub(1));
    let shown = || (0..HEADINGS.len()).filter(|column| widths[*column] > 0);
    // Only the rows that can be on the screen are worth styling.
    let (selected, height) = (app.list.selected().unwrap_or(0), usize::from(area.height));
    let rows = app.entries.iter().enumerate().map(|(index, entry)| {
        if index.abs_diff(selected) > height {
            return Row::default();
        }
        let cells = cells(entry);
        let row = Row::new(shown().map(|column| text::line(cells[column].clone(), widths[column])));
        if matches!(entry, Entry::Group(_)) { row.bold() } else { row }
    });
    let table = Table::new(rows, shown().map(|column| Constraint::Length(widths[column])))
        .header(Row::new(shown().map(|column| HEADINGS[column])).dim())
        .row_highlight_style(Style::reset().reversed())
        .highlight_symbol("›")
        .highlight_spacing(HighlightSpacing::Always)
        .block(block);
    frame.render_stateful_widget(table, area, &mut app.list);
}

/// A column that does not fit has no width. Each other one but the first has a space before it.
fn widths(total: u16) -> [u16; 5] {
    let model = if total >= 70 { (total / 7).min(24) } else { 0 };
    let time = if total >= 40 { TIME_COLUMNS } else { 0 };
    let fixed = [STATE_COLUMNS, model, time].into_iter().filter(|width| *width > 0);
    let rest = total.saturating_sub(fixed.map(|width| width + 1).sum());
    let status = if rest >= 24 { rest / 2 } else { 0 };
    let job = if status > 0 { rest - status - 1 } else { rest };
    [STATE_COLUMNS, job, model, time, status]
}

fn cells(entry: &Entry) -> [view::Line; 5] {
    let none = view::Line::default;
    match entry {
        Entry::Consent(pending) => [
            view::toned(Tone::Attention, "consent").into(),
            view::text(&pending.tool).into(),
            none(),
            none(),
            words!["asked by ", view::text(&pending.client)],
        ],
        Entry::Group(group) => {
            [progress_bar(group), view::text(&group.id).into(), none(), none(), progress(group)]
        }
        Entry::Job { job, is_in_group } => [
            view::state(job.state).into(),
            words![if *is_in_group { "  " } else { "" }, view::text(&job.label)],
            view::text(job.model.as_deref().unwrap_or_default()).into(),
            time(job),
            status(job),
        ],
    }
}

fn progress_bar(group: &GroupRow) -> view::Line {
    let cells = |jobs: usize| jobs * BAR_CELLS / group.total.max(1);
    let ended = cells(group.completed + group.unsuccessful);
    let unsuccessful = cells(group.unsuccessful).max(group.unsuccessful.min(1)).min(ended);
    let cell = |index| match index {
        _ if index < ended - unsuccessful => view::toned(Tone::Good, "█"),
        _ if index < ended => view::toned(Tone::Bad, "▒"),
        _ => view::toned(Tone::Quiet, "·"),
    };
    view::Line((0..BAR_CELLS).map(cell).collect())
}

fn progress(group: &GroupRow) -> view::Line {
    let mut line = words![view::number(group.completed), "/", view::number(group.total), " done"];
    if group.unsuccessful > 0 {
        line.0.extend(words![", ", view::number(group.unsuccessful), " failed or stopped"].0);
    }
    line
}

fn time(job: &JobRow) -> view::Line {
    let running_for = job.started_at.filter(|_| job.state == State::Running);
    let millis = job.duration_ms.or(running_for.map(|start| (clock::now() - start) / 1000 * 1000));
    match millis {
        Some(0) => "0s".into(),
        Some(millis) => view::duration(millis).into(),
        None => view::Line::default(),
    }
}

/// What it is doing, what it waits for, or what came of it.
fn status(job: &JobRow) -> view::Line {
    if !job.waits_on.is_empty() && job.state == State::Queued {
        return words![view::toned(Tone::Quiet, "after "), view::text(&job.waits_on.join(", "))];
    }
    if let Some(remark) = &job.remark {
        return view::text(remark).into();
    }
    if job.changes.changed_nothing {
        return "changed nothing".into();
    }
    match job.changes.cells() {
        [committed, uncommitted] if uncommitted.0.is_empty() => committed,
        [mut committed, _] => {
            committed.0.push(view::toned(Tone::Attention, " + uncommitted"));
            committed
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_columns_fill_the_width_exactly() {
        for total in STATE_COLUMNS + 2..300 {
            let shown: Vec<u16> = widths(total).into_iter().filter(|width| *width > 0).collect();
            assert_eq!(shown.iter().sum::<u16>() + shown.len() as u16 - 1, total);
        }
    }
}
