//! The dashboard's state, and what each message does to it.

use std::collections::{HashMap, VecDeque};
use std::process::ExitCode;
use std::sync::mpsc::Sender;
use std::time::Duration;

use ratatui::widgets::TableState;
use serde_json::Value;

use super::Message;
use super::actions::{Action, Asked, Outcome};
use super::dialog::{Approval, Dialog, Purpose};
use super::entries::Entry;
use super::feed::Feed;
use super::pane::Pane;
use crate::cli::link::Daemon;
use crate::cli::ls::Filter;
use crate::cli::output::describe;
use crate::core::view::{self, View};
use crate::jobs::State;
use crate::tools::jobs::overview::Overview;

pub struct App {
    /// `None` until the first list has come.
    pub overview: Option<Overview>,
    /// Why the daemon gives no list. The last one stays on the screen.
    pub failure: Option<View>,
    pub entries: Vec<Entry>,
    pub list: TableState,
    pub pane: Pane,
    /// Whether the pane has the whole screen.
    pub is_zoomed: bool,
    pub dialog: Option<Dialog>,
    /// Replaces the help line until the next key.
    pub status: Option<view::Line>,
    /// What was typed and has not been sent.
    pub drafts: HashMap<Purpose, String>,
    /// Whether a key was pressed after the last action began. The selection is then the person's.
    pub has_moved_on: bool,
    /// A thread that an action has started, to be selected once it is listed.
    new_thread: Option<String>,
    /// Dialogs that came up while another was open.
    queued: VecDeque<Dialog>,
    /// As `job_overview` takes it.
    filter: Value,
    feed: Feed,
    daemon: Daemon,
    messages: Sender<Message>,
}

impl App {
    pub fn new(
        mut daemon: Daemon,
        filter: Filter,
        recheck: Duration,
        messages: Sender<Message>,
    ) -> anyhow::Result<Self> {
        let filter = filter.arguments(&mut daemon)?;
        let feed = Feed::new(daemon.another(), recheck, messages.clone());
        feed.start(filter.clone());
        Ok(Self {
            overview: None,
            failure: None,
            entries: Vec::new(),
            list: TableState::new(),
            pane: Pane::new(daemon.another(), messages.clone()),
            is_zoomed: false,
            dialog: None,
            status: None,
            drafts: HashMap::new(),
            has_moved_on: false,
            new_thread: None,
            queued: VecDeque::new(),
            filter,
            feed,
            daemon,
            messages,
        })
    }

    /// Gives the exit status when it is time to quit.
    pub fn handle(&mut self, message: Message) -> Option<ExitCode> {
        match message {
            Message::Quit(status) => return Some(status),
            Message::Input(event) => {
                if self.handle_input(event).is_break() {
                    return Some(ExitCode::SUCCESS);
                }
            }
            Message::Overview { feed, .. } if !self.feed.is_current(feed) => {}
            Message::Overview { read: Ok(overview), .. } => self.set_overview(overview),
            Message::Overview { read: Err(error), .. } => self.failure = Some(describe(&error).1),
            Message::Pane(content) => self.pane.receive(content),
            Message::Asked(Asked { pending, answer }) => {
                let approval = Approval::new(pending, Some(answer));
                self.queued.push_back(Dialog::Approval(Box::new(approval)));
            }
            Message::Finished(outcome) => self.finish(outcome),
        }
        self.select_new_thread();
        if self.dialog.is_none() {
            self.dialog = self.queued.pop_front();
        }
        let selected = self.list.selected().and_then(|index| self.entries.get(index));
        self.pane.show(selected);
        None
    }

    /// How soon a clock on the screen changes.
    pub fn next_tick(&self) -> Duration {
        let mut jobs = self.entries.iter().filter_map(Entry::job);
        Duration::from_secs(if jobs.any(|job| job.state == State::Running) { 1 } else { 60 })
    }

    pub fn selected(&self) -> Option<&Entry> {
        self.entries.get(self.list.selected()?)
    }

    pub fn select(&mut self, index: usize) {
        self.list.select(self.entries.len().checked_sub(1).map(|last| index.min(last)));
    }

    pub fn words(&self) -> &str {
        self.filter["query"].as_str().unwrap_or_default()
    }

    pub fn set_words(&mut self, words: &str) {
        self.filter["query"] = words.trim().into();
        self.feed.start(self.filter.clone());
    }

    pub fn start(&mut self, action: Action) {
        self.status = Some(action.progress().into());
        self.has_moved_on = false;
        action.start(self.daemon.another(), self.messages.clone());
    }

    fn set_overview(&mut self, overview: Overview) {
        let was_stale = self.overview.as_ref().is_some_and(|last| last.gaps.stale);
        if self.failure.take().is_some() || was_stale != overview.gaps.stale {
            self.pane.invalidate();
        }
        // The selection stays with its job, so that a key never lands on another.
        let key = self.selected().map(|entry| entry.key().to_owned());
        self.entries = Entry::all(&overview);
        let moved_to = self.entries.iter().position(|entry| Some(entry.key()) == key.as_deref());
        self.select(moved_to.or(self.list.selected()).unwrap_or(0));
        self.overview = Some(overview);
    }

    fn select_new_thread(&mut self) {
        self.new_thread.take_if(|_| self.has_moved_on);
        let Some(thread) = self.new_thread.as_deref() else { return };
        let is_new = |entry: &Entry| entry.thread_id() == Some(thread);
        if let Some(index) = self.entries.iter().rposition(is_new) {
            self.select(index);
            self.new_thread = None;
        }
    }

    fn finish(&mut self, Outcome { action, result, new_thread }: Outcome) {
        (self.status, self.new_thread) = (None, new_thread);
        let view = match result {
            Ok(view) => view,
            Err(view) => {
                match action {
                    Action::Start { prompt, local_changes } => {
                        self.drafts.insert(Purpose::Start { local_changes }, prompt)
                    }
                    Action::Reply { thread, prompt } => {
                        self.drafts.insert(Purpose::Reply { thread }, prompt)
                    }
                    _ => None,
                };
                return self.queued.push_back(Dialog::text("Failed", view));
            }
        };
        match view.only_line() {
            Some(line) => self.status = Some(line.clone()),
            None => self.queued.push_back(Dialog::text("Done", view)),
        }
    }
}
