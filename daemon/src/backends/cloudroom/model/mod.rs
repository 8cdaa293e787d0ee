//! The types of Cloudroom's responses. Only the fields that roomd needs are required, and unknown
//! fields and values are accepted.

mod event;
mod interaction;
mod lineage;
mod output;
mod queue;
mod thread;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use serde_json::value::RawValue;

pub use self::event::{Event, SKIPPED_EVENT, Scope};
pub use self::interaction::Interaction;
pub use self::lineage::Lineage;
pub use self::output::{Clipped, ClippedOutput, Output};
pub use self::queue::{Queue, Queued};
pub use self::thread::{Child, Cloud, Status, Thread, ThreadDetails, WholeThread};
use super::names::{GithubRepo, ProjectId};

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Project {
    pub id: ProjectId,
    pub git_remote_url: Option<String>,
}

impl Project {
    pub fn repo(&self) -> Option<GithubRepo> {
        GithubRepo::of_remote(self.git_remote_url.as_deref()?)
    }
}

/// What Cloudroom knows of a message's key.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Delivery {
    /// Older servers and `room-cli` cannot say.
    #[default]
    NotKnown,
    NeverSaved,
    /// Anything from not yet handed over to completed. Holds what a send would answer.
    Saved(Value),
    /// Failed, cancelled or uncertain.
    Failed,
}

/// One row of a list, which may be unreadable without harming the other rows.
pub enum MaybeReadable<T> {
    Readable(T),
    Unreadable(Box<RawValue>),
}

impl<'de, T: DeserializeOwned> Deserialize<'de> for MaybeReadable<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let raw = <&RawValue>::deserialize(deserializer)?;
        Ok(match serde_json::from_str(raw.get()) {
            Ok(row) => Self::Readable(row),
            Err(_) => Self::Unreadable(raw.to_owned()),
        })
    }
}

impl<T> MaybeReadable<T> {
    pub fn readable(self) -> Option<T> {
        match self {
            Self::Readable(row) => Some(row),
            Self::Unreadable(_) => None,
        }
    }
}

#[derive(Default)]
pub struct ThreadList {
    pub threads: Vec<Thread>,
    /// How many rows could not be read.
    pub skipped: usize,
}

impl From<Vec<MaybeReadable<Thread>>> for ThreadList {
    fn from(rows: Vec<MaybeReadable<Thread>>) -> Self {
        let count = rows.len();
        let threads: Vec<Thread> = rows.into_iter().filter_map(MaybeReadable::readable).collect();
        Self { skipped: count - threads.len(), threads }
    }
}
