//! Lines that wait to be written to one side. Each may carry a tag, which is returned once the
//! whole line has been written.

use std::collections::VecDeque;

/// Past this backlog the shim stops reading whatever would add to it.
const BACKLOG_BYTES: usize = 1 << 20;

pub struct Outbox<Tag> {
    lines: VecDeque<(String, Option<Tag>)>,
    /// How much of the first line has been written.
    taken: usize,
    backlog: usize,
}

impl<Tag> Outbox<Tag> {
    pub fn new() -> Self {
        Self { lines: VecDeque::new(), taken: 0, backlog: 0 }
    }

    pub fn push(&mut self, line: String) {
        self.push_tagged(line, None);
    }

    pub fn push_tagged(&mut self, mut line: String, tag: Option<Tag>) {
        line.push('\n');
        self.backlog += line.len();
        self.lines.push_back((line, tag));
    }

    /// The rest of the first line.
    pub fn next(&self) -> &[u8] {
        self.lines.front().map_or(&[], |(line, _)| &line.as_bytes()[self.taken..])
    }

    pub fn advance(&mut self, count: usize) -> Option<Tag> {
        self.taken += count;
        self.backlog -= count;
        if !self.next().is_empty() {
            return None;
        }
        self.taken = 0;
        self.lines.pop_front()?.1
    }

    pub fn has_room(&self) -> bool {
        self.backlog < BACKLOG_BYTES
    }
}
