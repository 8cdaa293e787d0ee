//! A view as terminal text. It always carries colours, which the output stream strips if unwanted.

use std::borrow::Cow;

use anstyle::{AnsiColor, Style};
use jiff::civil::DateTime;
use jiff::tz::TimeZone;

use super::fit::{Overlong, cut, width, wrap};
use super::terminal_table::table;
use super::{Block, Kind, Line, Span, Tone, UTC_TIME, View, inert};

pub(super) const GAP: &str = "  ";
pub(super) const PLAIN: Style = Style::new();
const BOLD: Style = Style::new().bold();
pub(super) const DIM: Style = Style::new().dimmed();

impl Line {
    /// On one row, cut to `columns`.
    pub fn terminal(&self, columns: usize) -> String {
        paint(&cut(self, columns), PLAIN)
    }
}

impl View {
    /// Tables are cut to `columns`, and all else is wrapped. Names stay whole, so they can be copied.
    pub fn terminal(&self, columns: usize) -> String {
        self.terminal_after(&Self::new(), columns)
    }

    /// Spaced as if `earlier`, which has been printed, were the first part of this view.
    pub fn terminal_after(&self, earlier: &Self, columns: usize) -> String {
        let mut out = String::new();
        let mut previous = earlier.0.last();
        for current in &self.0 {
            if previous.is_some_and(|previous| !belong_together(previous, current)) {
                out.push('\n');
            }
            for line in block(current, columns) {
                out.extend([line.trim_end_matches(' '), "\n"]);
            }
            previous = Some(current);
        }
        out
    }
}

/// What `git diff` printed, shown like a fence and in git's colours.
pub fn terminal_patch(patch: &str, columns: usize) -> String {
    let (mut out, mut is_in_hunk) = (String::new(), false);
    // Each line is cleaned by itself, so that a carriage return in it cannot change its colour.
    for line in patch.split_inclusive('\n') {
        is_in_hunk = line.starts_with("@@") || (is_in_hunk && !line.starts_with("diff "));
        let style = match line.chars().next() {
            _ if !is_in_hunk => BOLD,
            Some('@') => AnsiColor::Cyan.on_default(),
            Some('+') => AnsiColor::Green.on_default(),
            Some('-') => AnsiColor::Red.on_default(),
            _ => PLAIN,
        };
        for row in inert::block(line).lines().flat_map(|line| fenced(line, style, columns)) {
            out.extend([row.trim_end_matches(' '), "\n"]);
        }
    }
    out
}

fn belong_together(first: &Block, second: &Block) -> bool {
    matches!(
        (first, second),
        (Block::Heading(_), _)
            | (Block::Paragraph(_), Block::Fields(_) | Block::List(_) | Block::Fence(_))
            | (Block::List(_), Block::List(_) | Block::Fence(_))
    )
}

fn block(block: &Block, columns: usize) -> Vec<String> {
    match block {
        Block::Heading(heading) => hanging(&Line::default(), heading, BOLD, columns),
        Block::Paragraph(paragraph) => hanging(&Line::default(), paragraph, PLAIN, columns),
        Block::Fields(fields) => {
            let widest = fields.iter().map(|(label, _)| label.chars().count()).max().unwrap_or(0);
            let row = |(label, value): &(Cow<str>, Line)| {
                let label = super::own(format!("{GAP}{label:widest$}{GAP}"));
                hanging(&label.into(), value, PLAIN, columns)
            };
            fields.iter().flat_map(row).collect()
        }
        Block::List(items) => {
            items.iter().flat_map(|item| hanging(&"  - ".into(), item, PLAIN, columns)).collect()
        }
        Block::Table { head, rows, optional } => table(head, rows, optional, columns),
        Block::Fence(text) => text.lines().flat_map(|line| fenced(line, PLAIN, columns)).collect(),
    }
}

/// `line` after `label`, and wrapped so that it stays clear of it.
fn hanging(label: &Line, line: &Line, style: Style, columns: usize) -> Vec<String> {
    let indent = width(label);
    let line = Line(
        line.0.iter().map(|span| in_local_time(span).unwrap_or_else(|| span.clone())).collect(),
    );
    let rows = wrap(&line, columns.saturating_sub(indent), Overlong::Keep);
    let margins = std::iter::once(paint(label, DIM)).chain(std::iter::repeat(" ".repeat(indent)));
    margins.zip(&rows).map(|(margin, row)| margin + &paint(row, style)).collect()
}

/// `None` unless the span is a [`time`](super::time). The daemon, which makes most views, does not
/// know the reader's time zone, and a new kind of span would be unreadable to an older command.
fn in_local_time(span: &Span) -> Option<Span> {
    if span.0 != Kind::Own(None) || !span.1.ends_with("UTC") {
        return None;
    }
    let written = DateTime::strptime(UTC_TIME, span.1.as_bytes()).ok()?;
    let moment = TimeZone::UTC.to_timestamp(written).ok()?;
    let local = moment.to_zoned_datetime(TimeZone::try_system().ok()?);
    Some(super::own(local.strftime("%Y-%m-%d %H:%M:%S %Z").to_string()))
}

/// The gutter keeps foreign lines from passing for ours, so every row of the screen gets one.
fn fenced(line: &str, style: Style, columns: usize) -> Vec<String> {
    let line = Span(Kind::Prose, line.to_owned().into()).into();
    let rows = wrap(&line, columns.saturating_sub(2), Overlong::Break);
    rows.iter().map(|row| format!("{DIM}│{DIM:#} {}", paint(row, style))).collect()
}

pub(super) fn paint(line: &Line, plain: Style) -> String {
    let paint_span = |Span(kind, text): &Span| {
        let style = match kind {
            Kind::Own(Some(Tone::Good)) => AnsiColor::Green.on_default(),
            Kind::Own(Some(Tone::Bad)) => AnsiColor::Red.on_default().bold(),
            Kind::Own(Some(Tone::Attention)) => AnsiColor::Yellow.on_default().bold(),
            Kind::Own(Some(Tone::Busy)) => AnsiColor::Cyan.on_default(),
            Kind::Own(Some(Tone::Quiet)) => DIM,
            Kind::Own(None) | Kind::Whole | Kind::Prose | Kind::Excerpt | Kind::Tail => plain,
        };
        format!("{style}{text}{style:#}")
    };
    line.0.iter().map(paint_span).collect()
}
