//! A view as terminal text. It always carries colours, which the output stream strips if unwanted.

use std::borrow::Cow;

use anstyle::{AnsiColor, Style};
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use super::{Block, Kind, Line, Span, Tone, View};

const GAP: &str = "  ";
const NARROWEST_COLUMN: usize = 12;
const BOLD: Style = Style::new().bold();
const DIM: Style = Style::new().dimmed();

impl View {
    /// Tables are fitted to `columns`; everything else is left for the terminal to wrap.
    pub fn terminal(&self, columns: usize) -> String {
        let mut out = String::new();
        let mut previous = None;
        for current in &self.0 {
            let belongs_to_previous = matches!(
                (previous, current),
                (None | Some(&Block::Heading(_)), _)
                    | (
                        Some(&Block::Paragraph(_)),
                        Block::Fields(_) | Block::List(_) | Block::Fence(_)
                    )
            );
            if !belongs_to_previous {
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

fn block(block: &Block, columns: usize) -> Vec<String> {
    match block {
        Block::Heading(heading) => vec![paint(heading, BOLD)],
        Block::Paragraph(paragraph) => vec![paint(paragraph, Style::new())],
        Block::Fields(fields) => {
            let width = fields.iter().map(|(label, _)| label.width()).max().unwrap_or(0);
            let row = |(label, value): &(Cow<str>, Line)| {
                format!("{GAP}{DIM}{label:width$}{DIM:#}{GAP}{}", paint(value, Style::new()))
            };
            fields.iter().map(row).collect()
        }
        Block::List(items) => {
            items.iter().map(|item| format!("{GAP}- {}", paint(item, Style::new()))).collect()
        }
        Block::Table { head, rows } => table(head, rows, columns),
        // The gutter keeps foreign lines from passing for ours.
        Block::Fence(text) => text.lines().map(|line| format!("{DIM}│{DIM:#} {line}")).collect(),
    }
}

fn table(head: &[Cow<'static, str>], rows: &[Vec<Line>], columns: usize) -> Vec<String> {
    let head: Vec<Line> =
        head.iter().map(|title| super::own(title.to_uppercase()).into()).collect();
    let cells_of =
        |column: usize| rows.iter().chain([&head]).filter_map(move |row| row.get(column));
    let mut widths: Vec<usize> =
        (0..head.len()).map(|column| cells_of(column).map(width).max().unwrap_or(0)).collect();
    let can_be_cut = |column: &usize| {
        cells_of(*column).flat_map(|cell| &cell.0).any(|span| span.0 == Kind::Excerpt)
    };
    let flexible: Vec<usize> = (0..head.len()).filter(can_be_cut).collect();

    let needed = widths.iter().sum::<usize>() + GAP.len() * head.len().saturating_sub(1);
    for _ in columns..needed {
        match flexible.iter().copied().max_by_key(|column| widths[*column]) {
            Some(widest) if widths[widest] > NARROWEST_COLUMN => widths[widest] -= 1,
            _ => break,
        }
    }
    let row = |cells: &[Line], style: Style| {
        let fit = |(cell, room): (&Line, &usize)| {
            let cell = cut(cell, *room);
            paint(&cell, style) + &" ".repeat(room.saturating_sub(width(&cell)))
        };
        cells.iter().zip(&widths).map(fit).collect::<Vec<_>>().join(GAP)
    };
    [row(&head, DIM)].into_iter().chain(rows.iter().map(|cells| row(cells, Style::new()))).collect()
}

fn width(line: &Line) -> usize {
    line.0.iter().map(|span| span.1.width()).sum()
}

fn cut(line: &Line, room: usize) -> Line {
    if width(line) <= room {
        return line.clone();
    }
    let mut used = 1;
    let mut fits = |character: &char| {
        used += character.width().unwrap_or(0);
        used <= room
    };
    let kept = line
        .0
        .iter()
        .map(|Span(kind, text)| Span(*kind, text.chars().take_while(&mut fits).collect()));
    Line(kept.chain(["…".into()]).collect())
}

fn paint(line: &Line, plain: Style) -> String {
    let paint_span = |Span(kind, text): &Span| {
        let style = match kind {
            Kind::Own(Some(Tone::Good)) => AnsiColor::Green.on_default(),
            Kind::Own(Some(Tone::Bad)) => AnsiColor::Red.on_default().bold(),
            Kind::Own(Some(Tone::Attention)) => AnsiColor::Yellow.on_default().bold(),
            Kind::Own(Some(Tone::Busy)) => AnsiColor::Cyan.on_default(),
            Kind::Own(Some(Tone::Quiet)) => DIM,
            Kind::Own(None) | Kind::Whole | Kind::Excerpt => plain,
        };
        format!("{style}{text}{style:#}")
    };
    line.0.iter().map(paint_span).collect()
}
