//! What a job has done to its checkout.

use serde::{Deserialize, Serialize};

use crate::core::clock::Millis;
use crate::core::view::{self, Line, View};
use crate::words;

/// The names in it are the remote agent's choice, and are not checked.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Work {
    /// `None` for a detached head.
    pub branch: Option<String>,
    pub head: Option<String>,
    pub base: String,
    /// Of its commits since `base`.
    pub diffstat: Diffstat,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub uncommitted: Option<Diffstat>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Diffstat {
    pub files: usize,
    pub additions: u64,
    pub deletions: u64,
    /// Cloudroom could not count everything, so the true figures may be higher.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub partial: bool,
}

/// From each file's added and deleted lines.
impl FromIterator<(u64, u64)> for Diffstat {
    fn from_iter<I: IntoIterator<Item = (u64, u64)>>(files: I) -> Self {
        files.into_iter().fold(Self::default(), |sum, (additions, deletions)| Self {
            files: sum.files + 1,
            additions: sum.additions.saturating_add(additions),
            deletions: sum.deletions.saturating_add(deletions),
            partial: false,
        })
    }
}

impl Diffstat {
    pub fn is_known_empty(&self) -> bool {
        self.files == 0 && !self.partial
    }

    pub fn line(&self) -> Line {
        if self.files == 0 && self.partial {
            return "not known".into();
        }
        let plus = if self.partial { ", at least +" } else { ", +" };
        let (additions, deletions) = (view::number(self.additions), view::number(self.deletions));
        words![view::count(self.files, "file"), plus, additions, " -", deletions]
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct GitSnapshot {
    #[serde(flatten)]
    pub work: Work,
    /// `None` if the sandbox was asleep, so that the values are of unknown age.
    pub read_at: Option<Millis>,
}

impl GitSnapshot {
    /// Adds its rows to a card.
    pub fn describe(&self, view: View) -> View {
        let Work { branch, diffstat, uncommitted, .. } = &self.work;
        view.field_if("Branch", branch.as_deref().map(view::name))
            .field("Committed", diffstat.line())
            .field_if("Uncommitted", uncommitted.map(|stat| stat.line()))
            .field("Read", read_at(self.read_at))
    }
}

pub fn read_at(time: Option<Millis>) -> Line {
    match time {
        Some(time) => words![view::time(time)],
        None => words!["at an unknown time, before the sandbox went to sleep"],
    }
}
