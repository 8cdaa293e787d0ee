//! A view as Markdown. Foreign text always sits in a code span or a fence that it cannot close.

use super::{Block, Kind, Line, Span, Tone, View};

impl View {
    pub fn markdown(&self) -> String {
        let mut out = String::new();
        for one in &self.0 {
            block(&mut out, one);
            out.push('\n');
        }
        out.truncate(out.len().saturating_sub(2));
        out
    }
}

/// Ends with a line feed.
fn block(out: &mut String, block: &Block) {
    let mut row = |start: &[&str], rest: &Line| {
        out.extend(start.iter().copied());
        line(out, rest);
        out.push('\n');
    };
    match block {
        Block::Heading(heading) => row(&["### "], heading),
        Block::Paragraph(paragraph) => row(&[], paragraph),
        Block::Fields(fields) => {
            fields.iter().for_each(|(label, value)| row(&["- ", label, ": "], value))
        }
        Block::List(items) => items.iter().for_each(|item| row(&["- "], item)),
        Block::Table { head, rows, .. } => {
            out.extend(["| ", &head.join(" | "), " |\n|", &"---|".repeat(head.len()), "\n"]);
            for cells in rows {
                cells.iter().for_each(|one| cell(out, one));
                out.push_str("|\n");
            }
        }
        Block::Fence(text) => {
            let fence = "`".repeat(backticks_around(text).max(3));
            out.extend([&fence, "\n", text.strip_suffix('\n').unwrap_or(text), "\n", &fence, "\n"]);
        }
    }
}

fn cell(out: &mut String, cell: &Line) {
    out.push_str("| ");
    let start = out.len();
    line(out, cell);
    // Parsers disagree about `\|` inside a code span, so a look-alike takes its place.
    if out[start..].contains('|') {
        let text = out.split_off(start);
        out.push_str(&text.replace('|', "∣"));
    }
    out.push(' ');
}

fn line(out: &mut String, line: &Line) {
    for Span(kind, text) in &line.0 {
        match kind {
            Kind::Own(Some(Tone::Attention)) => out.extend(["**", text, "**"]),
            Kind::Own(_) => out.push_str(text),
            Kind::Whole | Kind::Prose | Kind::Excerpt | Kind::Tail if text.is_empty() => {}
            Kind::Whole | Kind::Prose | Kind::Excerpt | Kind::Tail => {
                let ticks = std::iter::repeat_n("`", backticks_around(text));
                let gap = if out.ends_with('`') { " " } else { "" };
                let pad = if text.starts_with('`') || text.ends_with('`') { " " } else { "" };
                out.push_str(gap);
                out.extend(ticks.clone().chain([pad, text, pad]).chain(ticks));
            }
        }
    }
}

fn backticks_around(text: &str) -> usize {
    let from_first = text.find('`').map_or("", |first| &text[first..]);
    from_first.split(|character| character != '`').map(str::len).max().unwrap_or(0) + 1
}
