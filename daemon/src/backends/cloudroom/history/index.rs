//! Finding the lifecycle events about one topic without reading through a long history.

use std::collections::BTreeSet;
use std::hash::{DefaultHasher, Hash, Hasher};

use super::{History, LifecycleEvent, LifecycleKind};

#[derive(Clone, Copy, PartialEq, Hash)]
pub enum Topic<'a> {
    /// The turn with this id.
    Turn(&'a str),
    /// The message with this `creq_` id.
    Message(&'a str),
    Usage,
    Goal,
    TaskEnd,
}

/// The hash of each event's topics, with its `seq`. Hashes are far smaller than the ids.
#[derive(Default)]
pub(super) struct Index(BTreeSet<(u32, u32)>);

impl Index {
    pub fn add(&mut self, event: &LifecycleEvent) {
        self.0.extend(topics(event).map(|topic| (hash(topic), event.row.seq)));
    }

    pub fn remove(&mut self, event: &LifecycleEvent) {
        for topic in topics(event) {
            self.0.remove(&(hash(topic), event.row.seq));
        }
    }
}

impl History {
    /// Where the events about `topic` are in `lifecycle`, oldest first.
    pub fn positions(&self, topic: Topic) -> impl DoubleEndedIterator<Item = usize> {
        self.positions_through(topic, u32::MAX)
    }

    /// The newest event about `topic` that comes before `position`.
    pub fn last_before(&self, topic: Topic, position: usize) -> Option<&LifecycleEvent> {
        let previous = self.lifecycle[..position].last()?;
        let found = self.positions_through(topic, previous.row.seq).next_back()?;
        Some(&self.lifecycle[found])
    }

    /// The position of the newest wanted event that is about any of `topics`.
    pub fn last_among<'a>(
        &self,
        topics: impl Iterator<Item = Topic<'a>>,
        is_wanted: impl Fn(&LifecycleEvent) -> bool,
    ) -> Option<usize> {
        let last = |topic| self.positions(topic).rfind(|at| is_wanted(&self.lifecycle[*at]));
        topics.filter_map(last).max()
    }

    fn positions_through(&self, topic: Topic, seq: u32) -> impl DoubleEndedIterator<Item = usize> {
        let hash = hash(topic);
        self.index.0.range((hash, 0)..=(hash, seq)).filter_map(move |(_, seq)| {
            let position = self.lifecycle.binary_search_by_key(seq, |event| event.row.seq).ok()?;
            // Another topic may have the same hash.
            topics(&self.lifecycle[position]).any(|its| its == topic).then_some(position)
        })
    }
}

fn topics(event: &LifecycleEvent) -> impl Iterator<Item = Topic<'_>> {
    let by_kind = match &event.what {
        LifecycleKind::Requested { creq, .. } | LifecycleKind::Accepted { creq } => {
            Some(Topic::Message(creq))
        }
        LifecycleKind::Usage(_) => Some(Topic::Usage),
        LifecycleKind::Goal { .. } => Some(Topic::Goal),
        LifecycleKind::TaskEnded { .. } => Some(Topic::TaskEnd),
        _ => None,
    };
    by_kind.into_iter().chain(event.turn.as_deref().map(Topic::Turn))
}

fn hash(topic: Topic) -> u32 {
    let mut hasher = DefaultHasher::new();
    topic.hash(&mut hasher);
    hasher.finish() as u32
}
