//! A view as Markdown. Foreign text always sits in a code span or a fence that it cannot close.

use super::{Block, Kind, Line, Span, Tone, View};

impl View {
    pub fn markdown(&self) -> String {
        self.0.iter().map(block).collect::<Vec<_>>().join("\n\n")
    }
}

fn block(block: &Block) -> String {
    let lines: Vec<String> = match block {
        Block::Heading(heading) => vec![format!("### {}", line(heading))],
        Block::Paragraph(paragraph) => vec![line(paragraph)],
        Block::Fields(fields) => {
            fields.iter().map(|(label, value)| format!("- {label}: {}", line(value))).collect()
        }
        Block::List(items) => items.iter().map(|item| format!("- {}", line(item))).collect(),
        Block::Table { head, rows } => {
            // Parsers disagree about `\|` inside a code span, so a look-alike takes its place.
            let row = |row: &Vec<Line>| {
                let cells: Vec<String> =
                    row.iter().map(|cell| line(cell).replace('|', "∣")).collect();
                format!("| {} |", cells.join(" | "))
            };
            let head =
                [format!("| {} |", head.join(" | ")), format!("|{}", "---|".repeat(head.len()))];
            head.into_iter().chain(rows.iter().map(row)).collect()
        }
        Block::Fence(text) => {
            let fence = backticks_around(text, 3);
            vec![format!("{fence}\n{}\n{fence}", text.strip_suffix('\n').unwrap_or(text))]
        }
    };
    lines.join("\n")
}

fn line(line: &Line) -> String {
    let mut out = String::new();
    for Span(kind, text) in &line.0 {
        match kind {
            Kind::Own(Some(Tone::Attention)) => out.extend(["**", text, "**"]),
            Kind::Own(_) => out.push_str(text),
            Kind::Whole | Kind::Prose | Kind::Excerpt | Kind::Tail if text.is_empty() => {}
            Kind::Whole | Kind::Prose | Kind::Excerpt | Kind::Tail => {
                let ticks = backticks_around(text, 1);
                let gap = if out.ends_with('`') { " " } else { "" };
                let pad = if text.starts_with('`') || text.ends_with('`') { " " } else { "" };
                out.extend([gap, &ticks, pad, text, pad, &ticks]);
            }
        }
    }
    out
}

fn backticks_around(text: &str, at_least: usize) -> String {
    let longest_run = text.split(|character| character != '`').map(str::len).max().unwrap_or(0);
    "`".repeat(at_least.max(longest_run + 1))
}
