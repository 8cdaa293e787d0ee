//! What each key does.

use std::ops::ControlFlow::{self, Break, Continue};

use ratatui::crossterm::event::{Event, KeyCode, KeyEvent, KeyModifiers};
use tui_input::Input;
use tui_input::backend::crossterm::EventHandler;

use super::actions::{Action, Target};
use super::app::App;
use super::dialog::{self, Approval, Dialog, Purpose};
use super::entries::Entry;
use super::pane::Tab;
use crate::core::view::{self, Line, View};
use crate::words;

const HELP: [(&str, &str); 14] = [
    ("j k ↓ ↑", "Move. g and G go to the first and the last"),
    ("Enter", "Give the pane the whole screen, or leave it"),
    ("Tab 1 2 3", "Answer, transcript or diff"),
    ("J K PgDn PgUp", "Scroll the pane"),
    ("/", "Filter by words in titles, prompts and answers"),
    ("n", "Start a job"),
    ("r", "Reply to the job"),
    ("s", "Stop the job or the group"),
    ("a", "Approve or decline a request"),
    ("c", "Check out the job or the group"),
    ("x", "Archive the job or the group"),
    ("Esc", "Go back, or clear the filter"),
    ("?", "Show these keys"),
    ("q Ctrl-C", "Quit. The work goes on"),
];

impl App {
    /// Breaks when the person quits.
    pub fn handle_input(&mut self, event: Event) -> ControlFlow<()> {
        match (event, &mut self.dialog) {
            (Event::Paste(text), Some(Dialog::Input { input, .. })) => dialog::paste(input, &text),
            (Event::Key(key), _) => {
                if key.code == KeyCode::Char('c') && key.modifiers == KeyModifiers::CONTROL {
                    return Break(());
                }
                self.status = None;
                match self.dialog.take() {
                    Some(dialog) => self.dialog = self.press_in(dialog, key),
                    None => return self.press(key),
                }
            }
            _ => {}
        }
        Continue(())
    }

    fn press(&mut self, key: KeyEvent) -> ControlFlow<()> {
        if key.modifiers.intersects(KeyModifiers::CONTROL | KeyModifiers::ALT) {
            return Continue(());
        }
        let page = self.pane.scroll.page();
        match key.code {
            KeyCode::Char('q') => return Break(()),
            KeyCode::Char('j') | KeyCode::Down => self.move_by(1),
            KeyCode::Char('k') | KeyCode::Up => self.move_by(-1),
            KeyCode::Char('g') | KeyCode::Home => self.move_by(isize::MIN),
            KeyCode::Char('G') | KeyCode::End => self.move_by(isize::MAX),
            KeyCode::Char('J' | ' ') | KeyCode::PageDown => self.pane.scroll.move_by(page),
            KeyCode::Char('K') | KeyCode::PageUp => self.pane.scroll.move_by(-page),
            KeyCode::Tab => self.show_tab(self.pane.tab.after(1)),
            KeyCode::BackTab => self.show_tab(self.pane.tab.after(Tab::ALL.len() - 1)),
            KeyCode::Char('1') => self.show_tab(Tab::Answer),
            KeyCode::Char('2') => self.show_tab(Tab::Transcript),
            KeyCode::Char('3') => self.show_tab(Tab::Diff),
            KeyCode::Enter => self.is_zoomed = !self.is_zoomed && self.selected().is_some(),
            KeyCode::Esc if self.is_zoomed => self.is_zoomed = false,
            KeyCode::Esc if !self.words().is_empty() => self.set_words(""),
            KeyCode::Char('?') => self.dialog = Some(Dialog::text("Keys", help())),
            KeyCode::Char('/') => self.ask_for(Purpose::Filter),
            KeyCode::Char('n') => self.ask_for(Purpose::Start),
            KeyCode::Char(letter) => {
                if let Err(why_not) = self.act(letter) {
                    self.status = Some(why_not.into());
                }
            }
            _ => {}
        }
        Continue(())
    }

    fn move_by(&mut self, rows: isize) {
        if self.is_zoomed {
            self.pane.scroll.move_by(rows);
        } else {
            self.select(self.list.selected().unwrap_or(0).saturating_add_signed(rows));
        }
    }

    /// Choosing the tab that is shown reads it again.
    fn show_tab(&mut self, tab: Tab) {
        self.pane.tab = tab;
        self.pane.invalidate();
    }

    fn ask_for(&mut self, purpose: Purpose) {
        let text = match purpose {
            Purpose::Filter => self.words().to_owned(),
            _ => self.drafts.remove(&purpose).unwrap_or_default(),
        };
        self.dialog = Some(Dialog::Input { purpose, input: Input::new(text) });
    }

    /// The keys that act on the selected row. The error says why one does not apply to it.
    fn act(&mut self, letter: char) -> Result<(), &'static str> {
        let Some(entry) = self.selected().cloned() else { return Ok(()) };
        let confirm = |verb: &'static str, action| {
            let question = words![verb, " ", view::text(entry.label())];
            Some(Dialog::Confirm { question, action })
        };
        let with_code = || match target(&entry) {
            Some(target @ (Target::Thread(_) | Target::Group(_))) => Ok(target),
            _ => Err("That takes a Cloud thread or a group."),
        };
        match letter {
            'a' => {
                let Entry::Consent(pending) = &entry else {
                    return Err("This row asks for no consent.");
                };
                self.dialog =
                    Some(Dialog::Approval(Box::new(Approval::new(pending.clone(), None))));
            }
            'r' => {
                let thread = entry.thread_id().ok_or("Only a Cloud thread takes a reply.")?;
                self.ask_for(Purpose::Reply { thread: thread.to_owned() });
            }
            's' => {
                let target = target(&entry).ok_or("Press a to decline this request.")?;
                self.dialog = confirm("Stop", Action::Stop(target));
            }
            'x' => self.dialog = confirm("Archive", Action::Archive(with_code()?)),
            'c' => self.dialog = confirm("Check out", Action::CheckOut(with_code()?)),
            _ => {}
        }
        Ok(())
    }

    /// Gives the dialog back if it stays open.
    fn press_in(&mut self, mut dialog: Dialog, key: KeyEvent) -> Option<Dialog> {
        match (&mut dialog, key.code) {
            (Dialog::Input { purpose, input }, KeyCode::Esc) => {
                self.drafts.insert(purpose.clone(), input.value().to_owned());
            }
            (_, KeyCode::Esc) => {}
            (Dialog::Input { purpose, input }, KeyCode::Enter) => {
                self.submit(purpose.clone(), input.value().to_owned());
            }
            (Dialog::Input { input, .. }, _) => {
                input.handle_event(&Event::Key(key));
                return Some(dialog);
            }
            (Dialog::Confirm { action, .. }, KeyCode::Char('y')) => self.start(action.clone()),
            (Dialog::Confirm { .. }, _) => {}
            (Dialog::Approval(approval), _) => {
                let Some(verdict) = approval.press(key) else { return Some(dialog) };
                match approval.waiting_action.take() {
                    // The action lasts until it has the answer.
                    Some(action) => _ = action.send(verdict),
                    None => {
                        let pending = Box::new(approval.pending.clone());
                        self.start(Action::Answer { pending, verdict });
                    }
                }
            }
            (Dialog::Text { .. }, KeyCode::Enter | KeyCode::Char('q' | '?')) => {}
            (Dialog::Text { scroll, .. }, code) => {
                dialog::scroll_with(scroll, as_arrow(code));
                return Some(dialog);
            }
        }
        None
    }

    fn submit(&mut self, purpose: Purpose, text: String) {
        match purpose {
            Purpose::Filter => self.set_words(&text),
            _ if text.trim().is_empty() => {}
            Purpose::Start => self.start(Action::Start { prompt: text }),
            Purpose::Reply { thread } => self.start(Action::Reply { thread, prompt: text }),
        }
    }
}

fn target(entry: &Entry) -> Option<Target> {
    let job = match entry {
        Entry::Consent(_) => return None,
        Entry::Group(group) => return Some(Target::Group(group.id.to_string())),
        Entry::Job { job, .. } => job,
    };
    Some(match (&job.thread_id, &job.member_id) {
        (Some(thread), _) => Target::Thread(thread.clone()),
        (None, Some(request)) => Target::Unsent(request.clone()),
        (None, None) => Target::Task(job.id.clone()),
    })
}

fn as_arrow(code: KeyCode) -> KeyCode {
    match code {
        KeyCode::Char('j') => KeyCode::Down,
        KeyCode::Char('k') => KeyCode::Up,
        other => other,
    }
}

fn help() -> View {
    HELP.iter().fold(View::new(), |view, (keys, meaning)| view.field(keys, Line::from(*meaning)))
}
