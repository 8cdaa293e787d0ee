//! Reads Pi's JSON lines in bounded memory.
//!
//! One line may hold a whole answer, or a whole conversation. The line that says how an answer ended
//! cannot be skipped for being long, so long strings are cut as they stream past, which leaves valid
//! JSON. A line that is too long even then is dropped.

use std::io;

use tokio::io::{AsyncBufReadExt, AsyncRead, BufReader};

use crate::backends::pi::task::TEXT_BYTES;

pub struct Lines<R> {
    reader: BufReader<R>,
}

impl<R: AsyncRead + Unpin> Lines<R> {
    pub fn new(reader: R) -> Self {
        Self { reader: BufReader::with_capacity(64 * 1024, reader) }
    }

    /// `None` at the end of the stream. A dropped line is empty.
    pub async fn next(&mut self) -> io::Result<Option<Vec<u8>>> {
        // One byte more than is kept of a text, so that its reader can tell that it was cut.
        let mut line = Line::new(TEXT_BYTES + 1, 3 * TEXT_BYTES);
        loop {
            let chunk = self.reader.fill_buf().await?;
            if chunk.is_empty() {
                return Ok(None);
            }
            let end = chunk.iter().position(|byte| *byte == b'\n');
            line.extend(&chunk[..end.unwrap_or(chunk.len())]);
            let used = end.map_or(chunk.len(), |end| end + 1);
            self.reader.consume(used);
            if end.is_some() {
                return Ok(Some(line.finish()));
            }
            // A flood must not keep the daemon's one thread from its other callers.
            tokio::task::yield_now().await;
        }
    }
}

struct Line {
    kept: Vec<u8>,
    state: LexState,
    /// The bytes of the present string so far, an escape counting as one.
    length: usize,
    string_limit: usize,
    line_limit: usize,
}

#[derive(Clone, Copy)]
enum LexState {
    Structure,
    Text,
    Escape,
    /// In `\uXXXX`, with this many digits to come.
    Digits(u8),
    /// In the part of a string that is left out.
    Excess,
    ExcessEscape,
}

impl Line {
    fn new(string_limit: usize, line_limit: usize) -> Self {
        Self { kept: Vec::new(), state: LexState::Structure, length: 0, string_limit, line_limit }
    }

    fn extend(&mut self, bytes: &[u8]) {
        if self.kept.len() <= self.line_limit {
            bytes.iter().for_each(|byte| self.push(*byte));
        }
    }

    fn push(&mut self, byte: u8) {
        let starts_character = byte & 0xC0 != 0x80;
        let is_full = self.length >= self.string_limit && starts_character;
        self.state = match (self.state, byte) {
            (LexState::Structure, b'"') => LexState::Text,
            (LexState::Structure, _) | (LexState::Text | LexState::Excess, b'"') => {
                LexState::Structure
            }
            (LexState::Text, b'\\') if is_full => LexState::ExcessEscape,
            (LexState::Text, _) if is_full => LexState::Excess,
            (LexState::Text, b'\\') => LexState::Escape,
            (LexState::Escape, b'u') => LexState::Digits(4),
            (LexState::Digits(left @ 2..), _) => LexState::Digits(left - 1),
            (LexState::Text | LexState::Escape | LexState::Digits(_), _) => {
                self.length += 1;
                LexState::Text
            }
            (LexState::Excess, b'\\') => LexState::ExcessEscape,
            (LexState::Excess | LexState::ExcessEscape, _) => LexState::Excess,
        };
        match self.state {
            LexState::Excess | LexState::ExcessEscape => return,
            LexState::Structure => self.length = 0,
            _ => {}
        }
        self.kept.push(byte);
    }

    fn finish(self) -> Vec<u8> {
        if self.kept.len() <= self.line_limit { self.kept } else { Vec::new() }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use roomd_proto::json;
    use serde_json::{Value, json};

    use super::Line;

    fn read(json: &str, string_limit: usize, line_limit: usize) -> Vec<u8> {
        let mut line = Line::new(string_limit, line_limit);
        json.as_bytes().chunks(3).for_each(|chunk| line.extend(chunk));
        line.finish()
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn a_cut_string_is_a_prefix_and_what_follows_it_survives(
            text in r#"[a"\\u\n\x01é😀]{0,40}"#,
            limit in 4usize..40,
        ) {
            let line = read(&json!({"text": text, "then": "stop"}).to_string(), limit, 1000);
            let value: Value = serde_json::from_slice(&line).unwrap();
            let kept = value["text"].as_str().unwrap();
            prop_assert_eq!(kept, &text[..text.ceil_char_boundary(limit)]);
            prop_assert_eq!(&value["then"], "stop");
        }
    }

    #[test]
    fn half_a_surrogate_pair_becomes_a_replacement_character() {
        let line = read(r#""a\ud83d \\ud83d""#, 100, 100);
        assert_eq!(json::parse::<String>(&line).unwrap(), "a\u{fffd} \\ud83d");
    }

    #[test]
    fn an_escaped_pair_is_kept_whole_or_can_be_read_when_it_is_cut() {
        for (limit, text) in [(100, "a😀b"), (2, "a\u{fffd}")] {
            let line = read(r#""a\ud83d\ude00b""#, limit, 100);
            assert_eq!(json::parse::<String>(&line).unwrap(), text);
        }
    }

    #[test]
    fn a_line_of_many_short_strings_is_dropped() {
        assert!(read(&json!(vec!["abc"; 100]).to_string(), 10, 100).is_empty());
    }
}
