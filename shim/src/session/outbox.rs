//! Lines on their way to one side. Each may carry a note, given back once all of it has left.

use std::collections::VecDeque;

/// Past this backlog the shim stops reading whatever would add to it.
const BACKLOG_BYTES: usize = 1 << 20;

pub struct Outbox<Note> {
    lines: VecDeque<(String, Option<Note>)>,
    /// How much of the first line has left.
    taken: usize,
    backlog: usize,
}

impl<Note> Outbox<Note> {
    pub fn new() -> Self {
        Self { lines: VecDeque::new(), taken: 0, backlog: 0 }
    }

    pub fn push(&mut self, line: String) {
        self.push_noted(line, None);
    }

    pub fn push_noted(&mut self, mut line: String, note: Option<Note>) {
        line.push('\n');
        self.backlog += line.len();
        self.lines.push_back((line, note));
    }

    /// The rest of the first line.
    pub fn next(&self) -> &[u8] {
        self.lines.front().map_or(&[], |(line, _)| &line.as_bytes()[self.taken..])
    }

    pub fn advance(&mut self, count: usize) -> Option<Note> {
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
