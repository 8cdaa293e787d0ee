//! Draws the dashboard: a summary, the list, the pane and a help line, in whatever space there is.

mod dialog;
mod list;

use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::{Style, Stylize};
use ratatui::text::{Line, Span};
use ratatui::widgets::{Block, BorderType, Padding, Paragraph};

use super::app::App;
use super::entries::Entry;
use super::pane::Tab;
use super::text::{self, Scroll};
use crate::core::view::{self, Render, Tone, View};
use crate::words;

/// From this width, the pane is beside the list.
const SIDE_BY_SIDE_COLUMNS: u16 = 150;
/// Under this height, the pane is shown only when it is asked for.
const PANE_ROWS: u16 = 16;
const WARNING_ROWS: usize = 3;

pub fn all(frame: &mut Frame, app: &mut App) {
    let width = frame.area().width;
    let mut warning = text::lines(&warning(app), width);
    warning.truncate(WARNING_ROWS);
    let [top, warning_area, body, bottom] = frame.area().layout(&Layout::vertical([
        Constraint::Length(1),
        Constraint::Length(warning.len() as u16),
        Constraint::Fill(1),
        Constraint::Length(1),
    ]));
    frame.render_widget(summary(app, width), top);
    frame.render_widget(Paragraph::new(warning), warning_area);

    if app.is_zoomed {
        pane(frame, body, app);
    } else if body.height < PANE_ROWS && width < SIDE_BY_SIDE_COLUMNS {
        list::draw(frame, body, app);
    } else {
        let [list_area, pane_area] = split(body, app.entries.len());
        list::draw(frame, list_area, app);
        pane(frame, pane_area, app);
    }

    match (&mut app.dialog, &app.status) {
        (Some(open), _) => dialog::draw(frame, body, bottom, open),
        (None, Some(status)) => frame.render_widget(text::line(status.clone(), width), bottom),
        (None, None) => frame.render_widget(key_hints(&keys_for(app), width), bottom),
    }
}

fn split(body: Rect, rows: usize) -> [Rect; 2] {
    if body.width >= SIDE_BY_SIDE_COLUMNS {
        return body.layout(&Layout::horizontal([Constraint::Percentage(55), Constraint::Fill(1)]));
    }
    // The list takes what it needs, with its border and heading, up to three fifths.
    let needed = u16::try_from(rows.max(3) + 3).unwrap_or(u16::MAX);
    let height = needed.min(body.height / 5 * 3);
    body.layout(&Layout::vertical([Constraint::Length(height), Constraint::Fill(1)]))
}

fn summary(app: &App, width: u16) -> Line<'static> {
    let jobs = app.entries.iter().filter_map(Entry::job);
    let under_way = jobs.filter(|job| job.state.is_under_way()).count();
    let waiting = app.entries.iter().filter(|entry| entry.needs_person()).count();
    let mut summary = crate::cli::watch::summary(under_way, waiting);
    if !app.words().is_empty() {
        summary.0.extend(words![", with ", view::text(app.words())].0);
    }
    let mut line = Line::from(vec![" roomd ".bold().reversed(), " ".into()]);
    if app.overview.is_some() {
        line.extend(text::line(summary, width.saturating_sub(8)));
    }
    line
}

fn warning(app: &App) -> View {
    match (&app.failure, &app.overview) {
        (Some(failure), _) => {
            let away = view::toned(Tone::Attention, "The daemon gives no list. Trying again.");
            View::new().heading(away).then(failure.clone())
        }
        (None, Some(overview)) => overview.gaps.view(),
        (None, None) => View::new(),
    }
}

fn pane(frame: &mut Frame, area: Rect, app: &mut App) {
    let mut title = Line::default();
    match app.selected() {
        Some(Entry::Job { .. }) => {
            for tab in Tab::ALL {
                let label = Span::from(format!(" {} ", tab.title()));
                title.push_span(if tab == app.pane.tab { label.reversed() } else { label });
            }
        }
        Some(Entry::Group(_)) => title.push_span(" Group "),
        Some(Entry::Consent(_)) => title.push_span(" Needs your consent "),
        None => {}
    }
    scrolled(frame, area, boxed(title), &mut app.pane.scroll);
}

fn boxed(title: Line<'static>) -> Block<'static> {
    let block = Block::bordered().border_type(BorderType::Rounded);
    block.border_style(Style::new().dim()).title_style(Style::new().not_dim()).title(title)
}

fn scrolled(frame: &mut Frame, area: Rect, block: Block, scroll: &mut Scroll) {
    let block = block.padding(Padding::horizontal(1));
    let inner = block.inner(area);
    let lines = scroll.visible(inner.width, inner.height);
    let position = Line::from(scroll.position().unwrap_or_default()).right_aligned();
    frame.render_widget(Paragraph::new(lines).block(block.title_bottom(position)), area);
}

/// The keys that apply now, the most useful first.
fn keys_for(app: &App) -> Vec<(&'static str, &'static str)> {
    let mut keys = vec![("?", "keys"), ("q", "quit")];
    if app.is_zoomed {
        keys.extend([("Esc", "back"), ("Tab", "switch")]);
    }
    match app.selected() {
        Some(Entry::Consent(_)) => keys.push(("a", "approve or decline")),
        Some(entry) => {
            keys.extend((!app.is_zoomed).then_some(("Enter", "open")));
            keys.extend(entry.can_be_retried().then_some(("R", "retry")));
            keys.extend(entry.thread_id().map(|_| ("r", "reply")));
            if entry.job().is_none_or(|job| !job.state.is_final()) {
                keys.push(("s", "stop"));
            }
            if entry.job().is_none_or(|job| job.state.is_final() && job.thread_id.is_some()) {
                keys.extend([("c", "check out"), ("x", "archive")]);
            }
        }
        None => {}
    }
    keys.extend([("n", "new"), ("/", "filter")]);
    keys
}

/// As many whole hints as fit.
fn key_hints(keys: &[(&'static str, &'static str)], width: u16) -> Line<'static> {
    let mut line = Line::default();
    for (key, meaning) in keys {
        let hint = [" ".into(), key.bold(), format!(" {meaning} ").dim()];
        if line.width() + hint.iter().map(Span::width).sum::<usize>() > width.into() {
            break;
        }
        line.extend(hint);
    }
    line
}
