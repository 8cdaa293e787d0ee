//! What the person is asked before a group's checkout, and what the caller is told after it.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::{Job, Target};
use crate::backends::cloudroom::work::Diffstat;
use crate::backends::git::missing::Missing;
use crate::core::Error;
use crate::core::consent::Question;
use crate::core::view::{self, Line, RESULT_BYTES, Render, Tone, View, inert, weight};
use crate::jobs::{GroupId, JobName, State};
use crate::tools::checkout::report::{self as single, PATHS_IN_RESULT, RISKS_IN_QUESTION};
use crate::tools::files::SnapshotCheck;
use crate::words;

const MESSAGE_CHARS: usize = 300;
/// Enough to name a path of each kind.
const RISKS_PER_JOB: usize = 10;
/// Room in a result for the sentences of its view.
const SENTENCE_BYTES: usize = 1000;

#[derive(Serialize, Deserialize)]
pub struct Output {
    group: GroupId,
    checkouts: Vec<Checkout>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub skipped: Vec<Skipped>,
    /// What at least one of the worktrees lacks.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    missing: BTreeSet<Missing>,
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    build_files: BTreeSet<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    omitted: Option<Omitted>,
}

#[derive(Serialize, Deserialize)]
struct Checkout {
    name: JobName,
    thread_id: String,
    path: String,
    branch: String,
    diffstat: Diffstat,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    reused: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    unpushed: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    warning: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Skipped {
    name: JobName,
    #[serde(skip_serializing_if = "Option::is_none")]
    thread_id: Option<String>,
    /// An error's code, the state of a job that has not completed, or `no_changes`.
    reason: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    message: Option<String>,
}

/// How many entries were left out of each list, to keep the result small.
#[derive(Default, Serialize, Deserialize)]
struct Omitted {
    checkouts: usize,
    skipped: usize,
    build_files: usize,
}

pub enum Reason {
    NotCompleted(State),
    NoChanges,
    OutOfTime,
    Failed(Error),
}

impl From<Error> for Reason {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

const NO_CHANGES: &str = "no_changes";
const OUT_OF_TIME: &str = "timeout";

impl Output {
    pub(super) fn new(group: GroupId) -> Self {
        let (checkouts, skipped, missing, build_files) = Default::default();
        Self { group, checkouts, skipped, missing, build_files, omitted: None }
    }

    pub(super) fn add(&mut self, target: &Target, checkout: single::Output) {
        let single::Output { thread_id, path, branch, diffstat, reused, unpushed, .. } = checkout;
        let name = target.name.clone();
        let lost_changes = checkout.local_changes.and_then(SnapshotCheck::into_warning);
        let remarks =
            Vec::from_iter(checkout.warning.into_iter().chain(lost_changes).chain(checkout.notes));
        let warning = if remarks.is_empty() { None } else { Some(remarks.join(" ")) };
        self.checkouts.push(Checkout {
            name,
            thread_id,
            path,
            branch,
            diffstat,
            reused,
            unpushed,
            warning,
        });
        self.missing.extend(checkout.missing);
        self.build_files.extend(checkout.build_files);
    }

    pub(super) fn skip(&mut self, target: &Target, reason: Reason) {
        let (reason, message) = match &reason {
            Reason::NotCompleted(state) => ((*state).into(), None),
            Reason::NoChanges => (NO_CHANGES, None),
            Reason::OutOfTime => (OUT_OF_TIME, Some("Not reached in time. Call again.".into())),
            Reason::Failed(error) => {
                (error.code(), Some(inert::excerpt(error.message(), MESSAGE_CHARS).into_owned()))
            }
        };
        let (name, thread_id) = (target.name.clone(), Some(target.thread.to_string()));
        self.skipped.push(Skipped { name, thread_id, reason: reason.to_owned(), message });
    }

    pub(super) fn skip_unsent(&mut self, name: JobName, state: State) {
        let reason = <&str>::from(state).to_owned();
        self.skipped.push(Skipped { name, thread_id: None, reason, message: None });
    }

    /// Cuts the result to the size that an agent may get. Each list keeps a share of the room.
    pub fn fitted(mut self) -> Self {
        let mut omitted = Omitted::default();
        while self.build_files.len() > PATHS_IN_RESULT {
            self.build_files.pop_last();
            omitted.build_files += 1;
        }
        self.skipped.sort_by_key(|skipped| !skipped.is_failure());
        let (mut of_skipped, mut of_checkouts) = (weight(&self.skipped), weight(&self.checkouts));
        let of_the_rest = weight(&self.missing) + weight(&self.build_files) + SENTENCE_BYTES;
        while of_skipped + of_checkouts + of_the_rest > RESULT_BYTES {
            if of_skipped > of_checkouts
                && let Some(last) = self.skipped.pop()
            {
                of_skipped -= weight(&last);
                omitted.skipped += 1;
            } else if let Some(last) = self.checkouts.pop() {
                of_checkouts -= weight(&last);
                omitted.checkouts += 1;
            } else {
                break;
            }
        }
        if omitted.checkouts + omitted.skipped + omitted.build_files > 0 {
            self.omitted = Some(omitted);
        }
        self
    }
}

impl Skipped {
    /// Whether work that is finished could not be checked out.
    pub fn is_failure(&self) -> bool {
        self.message.is_some()
    }

    fn line(&self) -> Line {
        let mut line = words![view::name(&self.name)];
        line.0.extend(self.thread_id.iter().flat_map(|id| [", ".into(), view::name(id)]));
        line.0.extend([": ".into(), view::name(&self.reason)]);
        line.0.extend(self.message.iter().flat_map(|text| [". ".into(), view::prose(text)]));
        line
    }
}

impl Checkout {
    fn line(&self) -> Line {
        let (name, path) = (view::name(&self.name), view::name(&self.path));
        let mut line = words![name, ": ", path, " on ", view::name(&self.branch), ", "];
        line.0.extend(self.diffstat.line().0);
        line.0.extend(self.unpushed.then(|| ", not pushed".into()));
        line.0.extend(self.warning.iter().flat_map(|text| [". ".into(), view::prose(text)]));
        line
    }
}

impl Omitted {
    fn line(&self) -> Line {
        words![
            "Not listed: ",
            view::count(self.checkouts, "checkout"),
            ", ",
            view::count(self.skipped, "skipped job"),
            " and ",
            view::count(self.build_files, "build file"),
            ". To see all, run roomd checkout with the group's id."
        ]
    }
}

impl Render for Output {
    fn view(&self) -> View {
        let count = self.checkouts.len() + self.omitted.as_ref().map_or(0, |it| it.checkouts);
        let tone = if count > 0 { Tone::Good } else { Tone::Attention };
        let (threads, group) = (view::count(count, "thread"), view::name(&self.group));
        let has_skipped = !self.skipped.is_empty();
        let has_build_files = !self.build_files.is_empty();
        let advice = "Check out a thread by its own id to take unfinished work, or to see how to fix an error.";
        View::new()
            .line(words![view::toned(tone, "Checked out"), " ", threads, " of ", group])
            .list(self.checkouts.iter().map(Checkout::line))
            .line_if(has_skipped.then_some("Skipped:"))
            .list(self.skipped.iter().map(Skipped::line))
            .line_if(has_skipped.then_some(advice))
            .then(single::missing_view(&self.missing))
            .line_if(has_build_files.then_some(single::BUILD_FILES))
            .list(self.build_files.iter().map(|path| view::name(path)))
            .line_if(self.omitted.as_ref().map(Omitted::line))
    }
}

pub(super) fn question(group: &GroupId, risky: &[&Job]) -> Question {
    let mut view = View::new()
        .heading("Check out branches that can run code or steer an agent?")
        .line(words![
            "This is about ",
            view::count(risky.len(), "job"),
            " of ",
            view::name(group),
            ". The others are checked out even if you say no."
        ]);
    let limit = (RISKS_IN_QUESTION / risky.len()).max(RISKS_PER_JOB);
    for Job { target, work } in risky {
        view = view.heading(view::name(&target.name)).then(single::risks_view(work, limit));
    }
    Question::new(view, "Check out these commits")
}
