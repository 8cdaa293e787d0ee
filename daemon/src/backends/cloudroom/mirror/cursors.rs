//! Telling a reader that a rewind has overtaken its cursor. A cursor is only a `seq`, which a rewind
//! hands out again, so each connection remembers which cursors it gave after which rewind.

use std::collections::HashMap;

use parking_lot::Mutex;

use crate::backends::cloudroom::history::Rewind;
use crate::backends::cloudroom::names::ThreadId;

#[derive(Default)]
pub struct Cursors(Mutex<HashMap<ThreadId, Given>>);

struct Given {
    /// The newest rewind that this reader has read past.
    after: Rewind,
    /// The furthest cursor that it has been given since.
    through: u64,
}

impl Cursors {
    /// Where to read from instead, if `cursor` may name a row that was deleted.
    pub fn overtaken(&self, thread: &ThreadId, rewinds: &[Rewind], cursor: u64) -> Option<u64> {
        let given = self.0.lock();
        let given = given.get(thread).filter(|given| cursor <= given.through);
        let seen =
            given.and_then(|given| rewinds.iter().rposition(|rewind| *rewind == given.after));
        let unseen = &rewinds[seen.map_or(0, |index| index + 1)..];
        let mut start = cursor;
        for rewind in unseen {
            if (u64::from(rewind.kept) + 1..=rewind.through.into()).contains(&start) {
                start = rewind.kept.into();
            }
        }
        (start != cursor).then_some(start)
    }

    pub fn give(&self, thread: &ThreadId, rewinds: &[Rewind], cursor: u64) {
        let Some(&after) = rewinds.last() else { return };
        let mut given = self.0.lock();
        let earlier =
            given.get(thread).filter(|given| given.after == after).map(|given| given.through);
        given.insert(thread.clone(), Given { after, through: cursor.max(earlier.unwrap_or(0)) });
    }
}
