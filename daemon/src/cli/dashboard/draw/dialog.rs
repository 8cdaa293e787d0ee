//! Dialogs. Their text lies over the list, and what they ask is on the bottom line.

use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::Stylize;
use ratatui::text::Line;
use ratatui::widgets::{Clear, Paragraph};
use tui_input::Input;
use unicode_width::UnicodeWidthStr;

use super::{boxed, key_hints, scrolled};
use crate::cli::dashboard::dialog::{Approval, Dialog, Purpose, byte_cursor};
use crate::cli::dashboard::text;
use crate::core::view::{self, View, inert};
use crate::words;

const WIDEST_TEXT: u16 = 100;
const BORDER_AND_PADDING: u16 = 4;

pub fn draw(frame: &mut Frame, body: Rect, bottom: Rect, dialog: &mut Dialog) {
    match dialog {
        Dialog::Input { purpose, input } => {
            let label = match purpose {
                Purpose::Filter => "Filter: ",
                Purpose::Start { local_changes: false } => "New job: ",
                Purpose::Start { local_changes: true } => "New job, with local changes: ",
                Purpose::Reply { .. } => "Reply: ",
            };
            input_line(frame, bottom, label, input);
        }
        Dialog::Confirm { question, .. } => {
            let choices = "? [y/N]";
            let room = bottom.width.saturating_sub(choices.len() as u16);
            let mut line = text::line(question.clone(), room);
            line.push_span(choices);
            frame.render_widget(line.bold(), bottom);
        }
        Dialog::Approval(approval) => draw_approval(frame, body, bottom, approval),
        Dialog::Text { title, scroll } => {
            let width = body.width.min(WIDEST_TEXT);
            let lines = scroll.line_count(width.saturating_sub(BORDER_AND_PADDING));
            let height = u16::try_from(lines + 2).unwrap_or(u16::MAX);
            let area = body.centered(Constraint::Length(width), Constraint::Length(height));
            frame.render_widget(Clear, area);
            scrolled(frame, area, boxed(format!(" {title} ").bold().into()), scroll);
            frame.render_widget(key_hints(&[("Esc", "close"), ("↓ ↑", "scroll")], width), bottom);
        }
    }
}

fn draw_approval(frame: &mut Frame, body: Rect, bottom: Rect, approval: &mut Approval) {
    let ask = View::new().heading(words![view::prose(&approval.checkbox().label), "?"]);
    let ask = text::lines(&ask, body.width);
    let heights = [Constraint::Fill(1), Constraint::Length(ask.len() as u16)];
    let [question_area, ask_area] = body.layout(&Layout::vertical(heights));
    frame.render_widget(Clear, body);
    let block = boxed(" Needs your consent. Esc leaves it open ".bold().into());
    scrolled(frame, question_area, block, &mut approval.scroll);
    frame.render_widget(Paragraph::new(ask), ask_area);

    approval.was_read |= approval.scroll.shows_end();
    let label = if approval.was_read { "Type yes or no: " } else { "Space shows the rest: " };
    input_line(frame, bottom, label, &approval.typed);
}

fn input_line(frame: &mut Frame, area: Rect, label: &'static str, input: &Input) {
    let shown = |text: &str| inert::visible(text).replace('\n', "↵").replace('\t', " ");
    let (before, after) = input.value().split_at(byte_cursor(input));
    let (before, after) = (shown(before), shown(after));
    let widths = [Constraint::Length(label.len() as u16), Constraint::Fill(1)];
    let [label_area, field] = area.layout(&Layout::horizontal(widths));

    // The start of a long text scrolls out of view.
    let room = usize::from(field.width.saturating_sub(1));
    let starts = before.char_indices().rev().map(|(index, _)| index);
    let start = starts.take_while(|start| before[*start..].width() <= room).last();
    let before = &before[start.unwrap_or(before.len())..];
    frame.render_widget(label.bold(), label_area);
    frame.render_widget(Line::from(format!("{before}{after}")), field);
    frame.set_cursor_position((field.x + before.width() as u16, field.y));
}
