//! Cuts a stream of bytes into lines, in bounded memory.

use std::mem;

use serde_json::Number;

/// An id longer than this is not looked for in a line that cannot be parsed.
const MEMBER_BYTES: usize = 1024;

#[derive(Debug, PartialEq)]
pub enum Frame {
    /// Without its newline.
    Line(Vec<u8>),
    TooLong(Outline),
}

pub struct Framer {
    limit: usize,
    partial: Frame,
}

impl Framer {
    pub fn new(limit: usize) -> Self {
        Self { limit, partial: Frame::Line(Vec::new()) }
    }

    /// The lines that these bytes complete.
    pub fn feed(&mut self, bytes: &[u8]) -> Vec<Frame> {
        let mut frames = Vec::new();
        let mut start = 0;
        for end in memchr::memchr_iter(b'\n', bytes) {
            self.extend(&bytes[start..end]);
            frames.push(self.rest());
            start = end + 1;
        }
        self.extend(&bytes[start..]);
        frames
    }

    /// Takes whatever came after the last newline.
    pub fn rest(&mut self) -> Frame {
        mem::replace(&mut self.partial, Frame::Line(Vec::new()))
    }

    fn extend(&mut self, bytes: &[u8]) {
        match &mut self.partial {
            Frame::Line(line) if line.len() + bytes.len() <= self.limit => line.extend(bytes),
            Frame::Line(line) => {
                let mut outline = Outline::of(line);
                outline.feed(bytes);
                self.partial = Frame::TooLong(outline);
            }
            Frame::TooLong(outline) => outline.feed(bytes),
        }
    }
}

/// Enough of a message to refuse it by its id. No parser would give this: the message may be too
/// long to keep, too deep to descend or not quite JSON.
#[derive(Debug, Default, PartialEq)]
pub struct Outline {
    /// As it was written.
    pub id: Option<String>,
    has_method: bool,
    has_outcome: bool,
    depth: usize,
    state: LexState,
    /// The start of the top-level member being read.
    member: Vec<u8>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum LexState {
    #[default]
    Between,
    InString,
    AfterBackslash,
}

impl Outline {
    pub fn of(line: &[u8]) -> Self {
        let mut outline = Self::default();
        outline.feed(line);
        outline
    }

    pub fn is_response(&self) -> bool {
        self.has_outcome && !self.has_method
    }

    fn feed(&mut self, bytes: &[u8]) {
        for &byte in bytes {
            let (state, depth) = (self.state, self.depth);
            match (state, byte) {
                (LexState::Between, b'"') | (LexState::AfterBackslash, _) => {
                    self.state = LexState::InString
                }
                (LexState::InString, b'"') => self.state = LexState::Between,
                (LexState::InString, b'\\') => self.state = LexState::AfterBackslash,
                (LexState::Between, b'{' | b'[') => self.depth += 1,
                (LexState::Between, b'}' | b']') => self.depth = depth.saturating_sub(1),
                _ => {}
            }
            match (state, depth, byte) {
                (_, 0, _) => {}
                (LexState::Between, 1, b',' | b'}') => self.end_member(),
                (LexState::Between, _, b' ' | b'\t' | b'\r') => {}
                _ if self.member.len() < MEMBER_BYTES => self.member.push(byte),
                _ => {}
            }
        }
    }

    fn end_member(&mut self) {
        let starts = |key: &str| self.member.starts_with(key.as_bytes());
        self.has_method |= starts(r#""method":"#);
        self.has_outcome |= starts(r#""result":"#) || starts(r#""error":"#);
        let whole = self.member.len() < MEMBER_BYTES;
        if let Some(id) = self.member.strip_prefix(br#""id":"#)
            && whole
        {
            self.id = str::from_utf8(id).ok().filter(|id| is_id(id)).map(str::to_owned);
        }
        self.member.clear();
    }
}

pub fn is_id(text: &str) -> bool {
    serde_json::from_str::<Number>(text).is_ok() || serde_json::from_str::<String>(text).is_ok()
}
