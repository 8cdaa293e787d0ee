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
use crate::jobs::State;
use crate::words;

const HELP: [(&str, &str); 15] = [
    ("j k ↓ ↑", "Move. g and G go to the first and the last"),
    ("Enter", "Give the pane the whole screen, or leave it"),
    ("Tab 1 2 3", "Answer, transcript or diff"),
    ("J K PgDn PgUp", "Scroll the pane"),
    ("/", "Filter by words in titles, prompts and answers"),
    ("n N", "Start a job. N sends your local changes along"),
    ("r", "Reply to the job"),
    ("R", "Retry the job, or what failed in the group"),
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
                (self.status, self.has_moved_on) = (None, true);
                match self.dialog.take() {
                    // A text is only there to be read, so it gives way to the next action.
                    Some(Dialog::Text { .. }) if is_action(key.code) => return self.press(key),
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
            KeyCode::Char('n') => self.ask_for(Purpose::Start { local_changes: false }),
            KeyCode::Char('N') => self.ask_for(Purpose::Start { local_changes: true }),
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
        match letter {
            'a' => {
                let Entry::Consent(pending) = &entry else {
                    return Err("This row asks for no consent.");
                };
                self.dialog =
                    Some(Dialog::Approval(Box::new(Approval::new(pending.clone(), None))));
            }
            'r' => {
                let Target::Thread(thread) = with_thread(&entry)? else {
                    return Err("Choose one of the group's jobs.");
                };
                self.ask_for(Purpose::Reply { thread });
            }
            'R' if !entry.can_be_retried() => {
                return Err("Only a failed Cloud job can be retried.");
            }
            'R' => {
                let id = entry.job().map_or(entry.key(), |job| job.id.as_str());
                self.dialog = confirm("Retry", Action::Retry(id.to_owned()));
            }
            's' => self.dialog = confirm("Stop", Action::Stop(to_stop(&entry)?)),
            'x' => self.dialog = confirm("Archive", Action::Archive(with_thread(&entry)?)),
            'c' => self.dialog = confirm("Check out", Action::CheckOut(with_thread(&entry)?)),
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
            Purpose::Start { local_changes } => {
                self.start(Action::Start { prompt: text, local_changes });
            }
            Purpose::Reply { thread } => self.start(Action::Reply { thread, prompt: text }),
        }
    }
}

fn is_action(code: KeyCode) -> bool {
    matches!(code, KeyCode::Char('/' | 'n' | 'N' | 'r' | 'R' | 's' | 'a' | 'c' | 'x'))
}

/// The row's thread or group, or why it has none.
fn with_thread(entry: &Entry) -> Result<Target, &'static str> {
    match entry {
        Entry::Consent(_) => Err("Press a to approve or decline this request."),
        Entry::Group(group) => Ok(Target::Group(group.id.to_string())),
        Entry::Job { job, .. } => match &job.thread_id {
            Some(thread) => Ok(Target::Thread(thread.clone())),
            None if job.is_task() => Err("A local task has no Cloud thread."),
            None if job.state.is_final() => Err("This job never started. R retries it."),
            None => Err("This job has not started yet."),
        },
    }
}

/// Jobs share threads, and stopping a thread interrupts whichever of them is running.
fn to_stop(entry: &Entry) -> Result<Target, &'static str> {
    let Some(job) = entry.job() else { return with_thread(entry) };
    let is_waiting = job.thread_id.is_none() || job.state == State::Queued;
    match &job.member_id {
        _ if job.state.is_final() => Err("This job has ended."),
        _ if job.is_task() => Ok(Target::Task(job.id.clone())),
        Some(request) if is_waiting && *request == job.id => Ok(Target::Waiting(request.clone())),
        _ => with_thread(entry),
    }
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
