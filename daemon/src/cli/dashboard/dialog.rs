//! What takes the keyboard for a moment: a line of input, a question, or a text to read.

use std::sync::mpsc::Sender;

use ratatui::crossterm::event::{Event, KeyCode, KeyEvent};
use tui_input::backend::crossterm::EventHandler;
use tui_input::{Input, InputRequest};

use super::actions::Action;
use super::text::Scroll;
use crate::cli::approve::whole_question;
use crate::core::consent::{Checkbox, Pending, Verdict};
use crate::core::view::{self, View};

pub enum Dialog {
    Input {
        purpose: Purpose,
        input: Input,
    },
    /// Waits for `y`.
    Confirm {
        question: view::Line,
        action: Action,
    },
    Approval(Box<Approval>),
    Text {
        title: &'static str,
        scroll: Scroll,
    },
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Purpose {
    Filter,
    Start { local_changes: bool },
    Reply { thread: String },
}

/// A question of consent. It takes the typed word `yes`, and only once its end has been on the screen.
pub struct Approval {
    pub pending: Pending,
    pub scroll: Scroll,
    pub typed: Input,
    pub was_read: bool,
    /// The main question has had a yes, and its extra one is being asked.
    asks_extra: bool,
    /// Set if an action of the dashboard's own waits for the answer.
    pub waiting_action: Option<Sender<Verdict>>,
}

impl Dialog {
    pub fn text(title: &'static str, view: View) -> Self {
        Self::Text { title, scroll: Scroll::new(view) }
    }
}

impl Approval {
    pub fn new(pending: Pending, waiting_action: Option<Sender<Verdict>>) -> Self {
        let scroll = Scroll::new(whole_question(&pending));
        let typed = Input::default();
        Self { pending, scroll, typed, was_read: false, asks_extra: false, waiting_action }
    }

    pub fn checkbox(&self) -> &Checkbox {
        let question = &self.pending.question;
        question.extra.as_ref().filter(|_| self.asks_extra).unwrap_or(&question.confirm)
    }

    /// Gives the verdict once there is one.
    pub fn press(&mut self, key: KeyEvent) -> Option<Verdict> {
        if scroll_with(&mut self.scroll, key.code) {
            return None;
        }
        if key.code != KeyCode::Enter {
            self.typed.handle_event(&Event::Key(key));
            return None;
        }
        let typed = self.typed.value_and_reset().trim().to_ascii_lowercase();
        match (typed.as_str(), self.asks_extra) {
            ("no", false) => Some(Verdict::No),
            ("yes" | "no", true) => Some(Verdict::Yes { extra: typed == "yes" }),
            ("yes", false) if !self.was_read => None,
            ("yes", false) if self.pending.question.extra.is_some() => {
                self.asks_extra = true;
                None
            }
            ("yes", false) => Some(Verdict::Yes { extra: false }),
            _ => None,
        }
    }
}

/// False if the key is not one that scrolls.
pub fn scroll_with(scroll: &mut Scroll, key: KeyCode) -> bool {
    let lines = match key {
        KeyCode::Up => -1,
        KeyCode::Down => 1,
        KeyCode::PageUp => -scroll.page(),
        KeyCode::PageDown | KeyCode::Char(' ') => scroll.page(),
        _ => return false,
    };
    scroll.move_by(lines);
    true
}

pub fn paste(input: &mut Input, text: &str) {
    let (before, after) = input.value().split_at(byte_cursor(input));
    // Terminals send a pasted line break as a carriage return.
    let start = format!("{before}{}", text.replace("\r\n", "\n").replace('\r', "\n"));
    let cursor = start.chars().count();
    *input = Input::new(start + after);
    input.handle(InputRequest::SetCursor(cursor));
}

pub fn byte_cursor(input: &Input) -> usize {
    let text = input.value();
    text.char_indices().nth(input.cursor()).map_or(text.len(), |(index, _)| index)
}
