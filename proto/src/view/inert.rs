//! Cleans untrusted text: removes what a reader cannot see, and what a terminal would act on.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::Regex;

/// Controls, format characters (zero-width, bidirectional, tags), variation selectors and fillers.
const HIDDEN: &str = r"[\p{Cc}\p{Cf}\p{Default_Ignorable_Code_Point}--[\t\n]]";
/// Emoji, Persian and the Indic scripts cannot be written without these.
const JOINERS: &str = r"[\x{200C}\x{200D}\x{FE0E}\x{FE0F}]";

static ALL_HIDDEN: LazyLock<Regex> = LazyLock::new(|| pattern(HIDDEN));
static HIDDEN_IN_PROSE: LazyLock<Regex> =
    LazyLock::new(|| pattern(&format!("[{HIDDEN}--{JOINERS}]")));

fn pattern(class: &str) -> Regex {
    Regex::new(class).expect("the class is valid")
}

/// The text without any hidden character. Tabs and line feeds stay.
pub fn visible(text: &str) -> Cow<'_, str> {
    without(&ALL_HIDDEN, text)
}

/// How many characters [`visible`] takes out, besides carriage returns.
pub fn hidden_count(text: &str) -> usize {
    text.chars().filter(|character| *character != '\r').count() - visible(text).chars().count()
}

/// One line, with single spaces.
pub fn line(text: &str) -> Cow<'_, str> {
    if is_plain_line(text) {
        return text.into();
    }
    let words = text.split_whitespace().map(visible).filter(|word| !word.is_empty());
    words.collect::<Vec<_>>().join(" ").into()
}

/// Printable ASCII with single spaces inside, as most ids and names are. It needs no cleaning.
fn is_plain_line(text: &str) -> bool {
    let is_word = |word: &[u8]| !word.is_empty() && word.iter().all(u8::is_ascii_graphic);
    text.as_bytes().split(|byte| *byte == b' ').all(is_word)
}

/// One line of at most `limit` characters, and an ellipsis if that is not all.
pub fn excerpt(text: &str, limit: usize) -> Cow<'_, str> {
    // Bounds the work on a huge text, with room for what cleaning removes.
    let head = &text[..text.floor_char_boundary(limit * 16)];
    let line = line(head);
    let first_excess = if line.len() > limit { line.char_indices().nth(limit) } else { None };
    match first_excess {
        Some((end, _)) => format!("{}…", &line[..end]).into(),
        None if head.len() < text.len() => line + "…",
        None => line,
    }
}

/// Many lines, each ended by a line feed alone.
pub fn block(text: &str) -> String {
    // The text may be megabytes, so it is copied only where it changes.
    let mut text = Cow::Borrowed(text);
    for line_end in ["\r\n", "\r", "\u{2028}", "\u{2029}"] {
        if text.contains(line_end) {
            text = text.replace(line_end, "\n").into();
        }
    }
    without(&HIDDEN_IN_PROSE, &text).into_owned()
}

fn without<'a>(hidden: &LazyLock<Regex>, text: &'a str) -> Cow<'a, str> {
    let is_plain = text.bytes().all(|byte| matches!(byte, b' '..=b'~' | b'\t' | b'\n'));
    if is_plain { text.into() } else { hidden.replace_all(text, "") }
}
