//! The messages that wait for a turn.

use std::collections::HashSet;
use std::slice;

use serde::{Deserialize, Serialize};

use crate::core::clock::Millis;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Queued {
    pub id: String,
    pub created_at: Option<Millis>,
}

/// In Cloudroom's order. Every open job is looked up in it after each read.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(from = "Vec<Queued>", into = "Vec<Queued>")]
pub struct Queue {
    messages: Vec<Queued>,
    ids: HashSet<String>,
}

impl Queue {
    pub fn has_any_of(&self, ids: &[String]) -> bool {
        ids.iter().any(|id| self.ids.contains(id))
    }
}

impl From<Vec<Queued>> for Queue {
    fn from(messages: Vec<Queued>) -> Self {
        let ids = messages.iter().map(|message| message.id.clone()).collect();
        Self { messages, ids }
    }
}

impl From<Queue> for Vec<Queued> {
    fn from(queue: Queue) -> Self {
        queue.messages
    }
}

impl std::ops::Deref for Queue {
    type Target = [Queued];

    fn deref(&self) -> &[Queued] {
        &self.messages
    }
}

impl<'a> IntoIterator for &'a Queue {
    type Item = &'a Queued;
    type IntoIter = slice::Iter<'a, Queued>;

    fn into_iter(self) -> Self::IntoIter {
        self.messages.iter()
    }
}
