//! Carries half a surrogate pair, such as `\ud83d`, through a JSON parser that refuses it.
//!
//! JavaScript writes one when a text was cut in the middle of an emoji, as in the prompts that
//! Claude Code keeps in its settings file. A Rust string cannot hold it.

use regex::{Captures, Regex};

/// Matches every escape, so that the second `\` of `\\` never starts one.
const ESCAPE: &str = r"(?x)
      \\u[dD][89abAB][[:xdigit:]]{2} \\u[dD][c-fC-F][[:xdigit:]]{2}
    | \\u(?<half>[dD][89a-fA-F][[:xdigit:]]{2})
    | \\.";

/// Stands for the `\u` of each half, while the text is a tree.
pub(super) struct Mask(char);

impl Mask {
    /// A character that Unicode sets aside for such use, and that the text does not have.
    pub fn for_text(text: &str) -> Self {
        let unused = ('\u{fdd0}'..'\u{fdef}').find(|mark| !text.contains(*mark));
        Self(unused.unwrap_or('\u{fdef}'))
    }

    pub fn hide(&self, text: &str) -> String {
        let escape = Regex::new(ESCAPE).expect("a valid pattern");
        let hide = |found: &Captures| match found.name("half") {
            Some(half) => format!("{}{}", self.0, half.as_str()),
            None => found[0].to_owned(),
        };
        escape.replace_all(text, hide).into_owned()
    }

    pub fn restore(&self, text: &str) -> String {
        text.replace(self.0, r"\u")
    }
}
