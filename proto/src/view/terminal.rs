//! A view as terminal text. It always carries colours, which the output stream strips if unwanted.

use std::borrow::Cow;

use anstyle::{AnsiColor, Style};
use jiff::civil::DateTime;
use jiff::tz::TimeZone;

use super::fit::{Overlong, cut, width, wrap};
use super::{Block, Kind, Line, Span, Tone, UTC_TIME, View, inert};

const GAP: &str = "  ";
const NARROWEST_COLUMN: usize = 12;
/// Optional columns give way before a cell is cut to less than this.
const READABLE_CELL: usize = 18;
const PLAIN: Style = Style::new();
const BOLD: Style = Style::new().bold();
const DIM: Style = Style::new().dimmed();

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
        Block::Table { head, rows, optional } => {
            let (mut head, mut rows) = (head.clone(), rows.clone());
            choose_columns(&mut head, &mut rows, optional, columns);
            table(&head, &rows, columns)
        }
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

/// Leaves out the columns with nothing in them, and as many optional ones as it takes.
fn choose_columns(
    head: &mut Vec<Cow<'static, str>>,
    rows: &mut [Vec<Line>],
    optional: &[Cow<'static, str>],
    columns: usize,
) {
    super::remove_empty_columns(head, rows);
    for title in optional {
        let readable_width = |column: usize| {
            let cells = rows.iter().filter_map(|row| row.get(column));
            let room =
                |cell| if can_be_cut(cell) { width(cell).min(READABLE_CELL) } else { width(cell) };
            cells.map(room).max().unwrap_or(0).max(head[column].len()) + GAP.len()
        };
        if (0..head.len()).map(readable_width).sum::<usize>() <= columns.saturating_add(GAP.len()) {
            return;
        }
        if let Some(column) = head.iter().position(|other| other == title) {
            super::remove_column(head, rows, column);
        }
    }
}

fn can_be_cut(cell: &Line) -> bool {
    cell.0.iter().any(|span| matches!(span.0, Kind::Excerpt | Kind::Tail))
}

fn table(head: &[Cow<'static, str>], rows: &[Vec<Line>], columns: usize) -> Vec<String> {
    let head: Vec<Line> =
        head.iter().map(|title| super::own(title.to_uppercase()).into()).collect();
    let cells_of =
        |column: usize| rows.iter().chain([&head]).filter_map(move |row| row.get(column));
    let mut widths: Vec<usize> =
        (0..head.len()).map(|column| cells_of(column).map(width).max().unwrap_or(0)).collect();
    let flexible: Vec<usize> =
        (0..head.len()).filter(|column| cells_of(*column).any(can_be_cut)).collect();

    // The last column is the title or the remark, so it gets twice the room of another.
    let excess = |column: usize, width: usize| match column + 1 == head.len() {
        true => width,
        false => 2 * width,
    };
    let needed = widths.iter().sum::<usize>() + GAP.len() * head.len().saturating_sub(1);
    for _ in columns..needed {
        let roomy = flexible.iter().copied().filter(|column| widths[*column] > NARROWEST_COLUMN);
        let Some(widest) = roomy.max_by_key(|column| excess(*column, widths[*column])) else {
            break;
        };
        widths[widest] -= 1;
    }
    let layout = TableLayout::new(&head, widths, columns);
    let head_line = layout.row(&head, DIM).into_iter().take(1);
    head_line.chain(rows.iter().flat_map(|cells| layout.row(cells, PLAIN))).collect()
}

/// Where the cells of a row go. Those that do not fit beside the others go on lines below them.
struct TableLayout<'a> {
    head: &'a [Line],
    widths: Vec<usize>,
    /// How many columns are on a row's first line. The last of them may wrap.
    side_by_side: usize,
    columns: usize,
}

impl<'a> TableLayout<'a> {
    fn new(head: &'a [Line], widths: Vec<usize>, columns: usize) -> Self {
        let start = |column: usize| widths[..column].iter().sum::<usize>() + GAP.len() * column;
        let fits = |column: &usize| start(*column) + widths[*column].min(READABLE_CELL) <= columns;
        let side_by_side = (0..widths.len()).take_while(fits).count().max(1);
        Self { head, widths, side_by_side, columns }
    }

    fn row(&self, cells: &[Line], style: Style) -> Vec<String> {
        let (beside, below) = cells.split_at(self.side_by_side.min(cells.len()));
        let Some((last, leading)) = beside.split_last() else { return Vec::new() };
        let (mut margin, mut indent) = (String::new(), 0);
        for (cell, room) in leading.iter().zip(&self.widths) {
            let cell = cut(cell, *room);
            margin += &paint(&cell, style);
            margin += &" ".repeat(room.saturating_sub(width(&cell)) + GAP.len());
            indent += room + GAP.len();
        }
        let mut lines = self.fill(margin, indent, last, style);
        for (title, cell) in self.head[beside.len()..].iter().zip(below) {
            if width(cell) > 0 {
                let margin = format!("{GAP}{}{GAP}", paint(title, DIM));
                lines.extend(self.fill(margin, width(title) + 2 * GAP.len(), cell, style));
            }
        }
        lines
    }

    /// `cell` after a margin of `indent` columns, cut or wrapped at the terminal's edge.
    fn fill(&self, margin: String, indent: usize, cell: &Line, style: Style) -> Vec<String> {
        let room = self.columns.saturating_sub(indent);
        let parts =
            if can_be_cut(cell) { vec![cut(cell, room)] } else { wrap(cell, room, Overlong::Keep) };
        let margins = std::iter::once(margin).chain(std::iter::repeat(" ".repeat(indent)));
        margins.zip(&parts).map(|(margin, part)| margin + &paint(part, style)).collect()
    }
}

fn paint(line: &Line, plain: Style) -> String {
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
