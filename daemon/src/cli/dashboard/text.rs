//! Views as ratatui text. All outside text reaches the screen through here, so it stays inert.

use ansi_to_tui::IntoText;
use ratatui::style::Style;
use ratatui::text::{Line, Span};
use unicode_width::UnicodeWidthStr;

use crate::cli::diff;
use crate::core::view::{self, View};

/// One line, cut to `width`.
pub fn line(line: impl Into<view::Line>, width: u16) -> Line<'static> {
    parse(&line.into().terminal(width.into())).pop().unwrap_or_default()
}

/// Every character of the view, on lines that fit `width`.
pub fn lines(view: &View, width: u16) -> Vec<Line<'static>> {
    fitted(&view.terminal(width.into()), width)
}

fn fitted(coloured: &str, width: u16) -> Vec<Line<'static>> {
    parse(coloured).into_iter().flat_map(|line| break_overlong(line, width.into())).collect()
}

fn parse(coloured: &str) -> Vec<Line<'static>> {
    if coloured.is_empty() {
        return Vec::new();
    }
    let text = coloured.replace('\t', "    ").into_text();
    text.expect("a view holds no escape but colours").lines
}

/// A view keeps a long name on one line, where the pane's edge would hide its end.
fn break_overlong(line: Line<'static>, width: usize) -> Vec<Line<'static>> {
    if line.width() <= width {
        return vec![line];
    }
    let (mut lines, mut current, mut used) = (Vec::new(), Line::default(), 0);
    for grapheme in line.styled_graphemes(Style::new()) {
        if used > 0 && used + grapheme.symbol.width() > width {
            lines.push(std::mem::take(&mut current));
            used = 0;
        }
        used += grapheme.symbol.width();
        current.push_span(Span::styled(grapheme.symbol.to_owned(), grapheme.style));
    }
    lines.push(current);
    lines
}

/// A view, and a patch to show under it.
#[derive(Default, PartialEq)]
pub struct Document {
    pub view: View,
    pub patch: String,
}

impl From<View> for Document {
    fn from(view: View) -> Self {
        Self { view, patch: String::new() }
    }
}

/// A document that is scrolled through. Its lines are kept until it or the width changes.
#[derive(Default)]
pub struct Scroll {
    document: Document,
    lines: Vec<Line<'static>>,
    /// The width that `lines` were made for.
    width: Option<u16>,
    height: usize,
    /// The first line that is shown.
    top: usize,
    /// Whether it stays at its end as it grows.
    follows: bool,
}

impl Scroll {
    pub fn new(view: View) -> Self {
        Self { document: view.into(), ..Self::default() }
    }

    pub fn following_end(view: View) -> Self {
        Self { follows: true, ..Self::new(view) }
    }

    pub fn replace(&mut self, document: Document) {
        if document != self.document {
            (self.document, self.width) = (document, None);
        }
    }

    pub fn line_count(&mut self, width: u16) -> usize {
        if self.width != Some(width) {
            let Document { view, patch } = &self.document;
            let coloured = diff::coloured(view, patch, width.into());
            (self.lines, self.width) = (fitted(&coloured, width), Some(width));
        }
        self.lines.len()
    }

    pub fn visible(&mut self, width: u16, height: u16) -> Vec<Line<'static>> {
        self.line_count(width);
        self.height = height.into();
        self.top = if self.follows { self.last_top() } else { self.top.min(self.last_top()) };
        self.lines.iter().skip(self.top).take(self.height).cloned().collect()
    }

    pub fn move_by(&mut self, lines: isize) {
        self.top = self.top.saturating_add_signed(lines).min(self.last_top());
        self.follows = lines > 0 && self.last_top() > 0 && self.shows_end();
    }

    /// How far a page key moves it.
    pub fn page(&self) -> isize {
        self.height.saturating_sub(1).max(1) as isize
    }

    pub fn shows_end(&self) -> bool {
        self.width.is_some() && self.height > 0 && self.top >= self.last_top()
    }

    /// Such as "21-40 of 96". `None` if it all fits.
    pub fn position(&self) -> Option<String> {
        let (first, total) = (self.top + 1, self.lines.len());
        (total > self.height).then(|| format!(" {first}-{} of {total} ", self.top + self.height))
    }

    fn last_top(&self) -> usize {
        self.lines.len().saturating_sub(self.height)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_of_a_view_is_lost_at_any_width() {
        let path = "a/very/long/path/without/any/space/漢字/in/it.rs";
        let view = View::new().line(view::name(path));
        for width in [2, 7, 20, 200] {
            let lines = lines(&view, width);
            assert!(lines.iter().all(|line| line.width() <= width.into()), "{width}");
            assert_eq!(lines.iter().map(Line::to_string).collect::<String>(), path);
        }
    }
}
