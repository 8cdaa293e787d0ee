//! What a list of jobs asks of a backend, and what it gets back.

use std::collections::HashSet;
use std::fmt;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::str::FromStr;
use std::sync::Arc;

use super::git::GitSnapshot;
use super::{Gaps, JobId, State};
use crate::core::Error;
use crate::core::clock::Millis;

#[derive(Clone, Default)]
pub struct ListQuery {
    /// The ids of the threads and tasks to look at. `None` for all.
    pub only: Option<Arc<HashSet<String>>>,
    /// All of them must be in the job's title or text.
    pub words: Option<String>,
    pub states: States,
    /// `owner/name`.
    pub repo: Option<String>,
    /// The archived ones, and no others.
    pub is_archived: bool,
    pub after: Option<SortKey>,
    /// A backend gives at least this many, if it has them.
    pub limit: usize,
    /// Whether to read every job that might match, however long that takes.
    pub reads_all: bool,
    /// Whether a command has only just read the page before, so that the same list will do.
    pub follows_page: bool,
}

/// The states that a list keeps to. If none is named, it takes them all.
#[derive(Clone, Default)]
pub struct States(Vec<State>);

impl States {
    pub fn is_filter(&self) -> bool {
        !self.0.is_empty()
    }

    pub fn includes(&self, state: State) -> bool {
        self.0.is_empty() || self.0.contains(&state)
    }
}

impl FromIterator<State> for States {
    fn from_iter<I: IntoIterator<Item = State>>(states: I) -> Self {
        Self(Vec::from_iter(states))
    }
}

#[derive(Default)]
pub struct ListPage {
    pub jobs: Vec<ListedJob>,
    pub gaps: Gaps,
    /// Set if a backend cannot be read and remembers nothing, so that an empty list means nothing.
    pub failure: Option<Error>,
}

pub struct ListedJob {
    pub id: JobId,
    pub state: State,
    pub title: Option<String>,
    pub repo: Option<String>,
    pub model: Option<String>,
    /// Set once it has ended, like `work`.
    pub duration_ms: Option<Millis>,
    pub work: Option<GitSnapshot>,
    /// What it needs from the person.
    pub hold_up: Option<String>,
    pub updated_at: Millis,
    pub sort_key: SortKey,
}

/// The position of a job in a list: the most urgent first, then the newest. As text, it is the cursor.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct SortKey {
    pub urgency: i64,
    /// Negated, like the key, so that the newest comes first.
    age: i64,
    key: i64,
}

impl SortKey {
    pub const FIRST: Self = Self { urgency: 0, age: i64::MIN, key: i64::MIN };

    pub fn new(urgency: i64, updated_at: Millis, key: i64) -> Self {
        Self { urgency, age: updated_at.saturating_neg(), key: key.saturating_neg() }
    }

    /// The `updated_at` and `key` that it was made from.
    pub fn time_and_key(self) -> (Millis, i64) {
        (self.age.saturating_neg(), self.key.saturating_neg())
    }

    /// For a job that has no numeric key. A hash of its id breaks ties.
    pub fn of(state: State, updated_at: Millis, id: &str) -> Self {
        let number = BuildHasherDefault::<DefaultHasher>::new().hash_one(id) as u32;
        Self::new(urgency(state), updated_at, -i64::from(number))
    }
}

impl fmt::Display for SortKey {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let (updated_at, key) = self.time_and_key();
        write!(out, "{}.{updated_at}.{key}", self.urgency)
    }
}

impl FromStr for SortKey {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.split('.').map(str::parse).collect::<Result<Vec<i64>, _>>().as_deref() {
            Ok(&[urgency, updated_at, key]) => Ok(Self::new(urgency, updated_at, key)),
            _ => Err("must be the next_cursor of an earlier list"),
        }
    }
}

/// Lower comes first.
pub fn urgency(state: State) -> i64 {
    match state {
        State::NeedsInput => 0,
        State::Paused => 1,
        State::Queued | State::Running => 2,
        _ => 3,
    }
}
