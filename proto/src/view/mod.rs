//! What a person or a model reads, as a small document that renders to Markdown or to terminal text.
//!
//! Only a `&'static str` is taken for roomd's own words. Anything else goes in through [`name`],
//! [`text`], [`prose`] or [`View::fence`], and can never become a link, a heading, a table cell's
//! edge or a terminal escape.

mod fit;
pub mod inert;
mod markdown;
mod terminal;
mod terminal_table;
#[cfg(test)]
mod tests;

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

pub use self::terminal::terminal_patch;
pub use self::terminal_table::StreamedTable;
use crate::job::State;

const TEXT_CHARS: usize = 160;
const UTC_TIME: &str = "%Y-%m-%d %H:%M:%S UTC";

/// It crosses the socket and is stored with consent questions, so the serialised names of its parts
/// must not change.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct View(Vec<Block>);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
enum Block {
    Heading(Line),
    Paragraph(Line),
    Fields(Vec<(Cow<'static, str>, Line)>),
    List(Vec<Line>),
    Table {
        head: Vec<Cow<'static, str>>,
        rows: Vec<Vec<Line>>,
        /// The columns that a narrow terminal leaves out, in that order.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        optional: Vec<Cow<'static, str>>,
    },
    Fence(String),
}

/// Made from one span, or from several with [`words!`](crate::words).
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Line(pub Vec<Span>);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Span(Kind, Cow<'static, str>);

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
enum Kind {
    Own(Option<Tone>),
    /// Foreign text that is shown whole, and on one line.
    Whole,
    /// Foreign text that is shown whole, and may be wrapped.
    Prose,
    /// Foreign text that may be cut further to fit a terminal.
    Excerpt,
    /// Like an excerpt, but it is the start that a terminal may lose.
    Tail,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Tone {
    Good,
    Bad,
    Attention,
    Busy,
    Quiet,
}

/// A [`Line`] of several spans.
#[macro_export]
macro_rules! words {
    ($($span:expr),+ $(,)?) => {
        $crate::view::Line(vec![$($crate::view::Span::from($span)),+])
    };
}

/// An id, path, branch or command: on one line, and never cut.
pub fn name(name: &str) -> Span {
    Span(Kind::Whole, inert::line(name).into_owned().into())
}

/// A title or a remark: on one line, and cut at 160 characters.
pub fn text(text: &str) -> Span {
    Span(Kind::Excerpt, inert::excerpt(text, TEXT_CHARS).into_owned().into())
}

/// Like [`text`], but a narrow terminal cuts its start. For values such as `owner/name`.
pub fn tail(tail: &str) -> Span {
    Span(Kind::Tail, text(tail).1)
}

/// A message that has to be read to its end.
pub fn prose(text: &str) -> Span {
    Span(Kind::Prose, inert::line(text).into_owned().into())
}

pub fn toned(tone: Tone, words: &'static str) -> Span {
    Span(Kind::Own(Some(tone)), words.into())
}

/// The name of a job's state, in its colour.
pub fn state(state: State) -> Span {
    let tone = match state {
        State::Completed => Tone::Good,
        State::Failed => Tone::Bad,
        State::NeedsInput | State::Paused | State::Unknown => Tone::Attention,
        State::Queued | State::Running => Tone::Busy,
        State::Interrupted | State::Cancelled => Tone::Quiet,
    };
    toned(tone, state.into())
}

pub fn number(number: impl TryInto<i128>) -> Span {
    own(number.try_into().map_or_else(|_| "?".to_owned(), |number| number.to_string()))
}

/// Such as "1 thread" or "3 threads".
pub fn count(count: usize, noun: &'static str) -> Span {
    own(format!("{count} {noun}{}", if count == 1 { "" } else { "s" }))
}

pub fn duration(millis: i64) -> Span {
    let seconds = millis.max(0) / 1000;
    own(match seconds {
        0 => format!("{}ms", millis.max(0)),
        1..60 => format!("{seconds}s"),
        60..3600 => format!("{}m {}s", seconds / 60, seconds % 60),
        3600..86400 => format!("{}h {}m", seconds / 3600, seconds % 3600 / 60),
        _ => format!("{}d {}h", seconds / 86400, seconds % 86400 / 3600),
    })
}

/// A time that has passed, in its largest unit. It leaves out seconds, so that a live table does
/// not change every second.
pub fn elapsed(millis: i64) -> Span {
    let seconds = millis.max(0) / 1000;
    own(match seconds {
        0..60 => "<1m".to_owned(),
        60..3600 => format!("{}m", seconds / 60),
        3600..86400 => format!("{}h", seconds / 3600),
        _ => format!("{}d", seconds / 86400),
    })
}

/// A moment, given in milliseconds since 1970. It is in UTC, except as terminal text.
pub fn time(at: i64) -> Span {
    let at = jiff::Timestamp::from_millisecond(at).unwrap_or_default();
    own(at.strftime(UTC_TIME).to_string())
}

fn own(words: String) -> Span {
    Span(Kind::Own(None), words.into())
}

impl From<&'static str> for Span {
    fn from(words: &'static str) -> Self {
        Self(Kind::Own(None), words.into())
    }
}

impl<T: Into<Span>> From<T> for Line {
    fn from(span: T) -> Self {
        Self(vec![span.into()])
    }
}

impl View {
    pub fn new() -> Self {
        Self::default()
    }

    pub fn heading(self, line: impl Into<Line>) -> Self {
        self.push(Block::Heading(line.into()))
    }

    pub fn line(self, line: impl Into<Line>) -> Self {
        self.push(Block::Paragraph(line.into()))
    }

    pub fn line_if(self, line: Option<impl Into<Line>>) -> Self {
        match line {
            Some(line) => self.line(line),
            None => self,
        }
    }

    /// A labelled row. Rows that follow each other are aligned.
    pub fn field(mut self, label: &'static str, value: impl Into<Line>) -> Self {
        let field = (label.into(), value.into());
        match self.0.last_mut() {
            Some(Block::Fields(fields)) => fields.push(field),
            _ => self.0.push(Block::Fields(vec![field])),
        }
        self
    }

    pub fn field_if(self, label: &'static str, value: Option<impl Into<Line>>) -> Self {
        match value {
            Some(value) => self.field(label, value),
            None => self,
        }
    }

    /// Left out if it has no items.
    pub fn list(self, items: impl IntoIterator<Item: Into<Line>>) -> Self {
        let items: Vec<Line> = items.into_iter().map(Into::into).collect();
        if items.is_empty() { self } else { self.push(Block::List(items)) }
    }

    /// Left out if it has no rows.
    pub fn table<const N: usize>(
        self,
        head: [&'static str; N],
        rows: impl IntoIterator<Item = [Line; N]>,
    ) -> Self {
        let rows: Vec<Vec<Line>> = rows.into_iter().map(Vec::from).collect();
        let head = head.map(Cow::from).into();
        if rows.is_empty() {
            self
        } else {
            self.push(Block::Table { head, rows, optional: Vec::new() })
        }
    }

    /// A table of many columns. Empty ones are left out. A terminal that is too narrow for the rest
    /// also leaves out those named in `optional`, in that order.
    pub fn wide_table<const N: usize>(
        self,
        head: [&'static str; N],
        optional: &[&'static str],
        rows: impl IntoIterator<Item = [Line; N]>,
    ) -> Self {
        let mut rows: Vec<Vec<Line>> = rows.into_iter().map(Vec::from).collect();
        let mut head: Vec<_> = head.map(Cow::from).into();
        remove_empty_columns(&mut head, &mut rows);
        let optional = optional.iter().copied().map(Cow::from).collect();
        if rows.is_empty() { self } else { self.push(Block::Table { head, rows, optional }) }
    }

    /// Foreign text of any length, with its line breaks, tabs and ordinary Unicode.
    pub fn fence(self, text: &str) -> Self {
        self.push(Block::Fence(inert::block(text)))
    }

    /// Warns a reader who has to judge `text` that a fence does not show all of it.
    pub fn hidden_in(self, text: &str) -> Self {
        let hidden = inert::hidden_count(text) - inert::hidden_count(&inert::block(text));
        if hidden == 0 {
            return self;
        }
        let characters = count(hidden, "hidden character");
        self.line(words![toned(Tone::Attention, "Not shown:"), " ", characters, " in this text."])
    }

    /// `None` unless the view is a single line.
    pub fn only_line(&self) -> Option<&Line> {
        match &self.0[..] {
            [Block::Paragraph(line)] => Some(line),
            _ => None,
        }
    }

    pub fn then(mut self, more: Self) -> Self {
        self.0.extend(more.0);
        self
    }

    fn push(mut self, block: Block) -> Self {
        self.0.push(block);
        self
    }
}

fn remove_empty_columns(head: &mut Vec<Cow<'static, str>>, rows: &mut [Vec<Line>]) {
    let has_text = |cell: &Line| cell.0.iter().any(|span| !span.1.is_empty());
    for column in (0..head.len()).rev() {
        if !rows.iter().any(|row| row.get(column).is_some_and(has_text)) {
            remove_column(head, rows, column);
        }
    }
}

fn remove_column(head: &mut Vec<Cow<'static, str>>, rows: &mut [Vec<Line>], column: usize) {
    head.remove(column);
    for row in rows.iter_mut().filter(|row| column < row.len()) {
        row.remove(column);
    }
}

/// The part of `text` from byte `offset` that fits `budget` bytes even as a JSON string, and the
/// offset of the rest if there is more. `None` if `offset` is not where a character starts.
pub fn page(text: &str, offset: usize, budget: usize) -> Option<(&str, Option<usize>)> {
    let rest = text.get(offset..)?;
    // No byte takes more than six.
    if rest.len() <= budget / 6 {
        return Some((rest, None));
    }
    let mut spent = 0;
    let overflow = rest.char_indices().find(|(_, character)| {
        spent += escaped_bytes(*character);
        spent > budget
    });
    Some(match overflow {
        Some((end, _)) => (&rest[..end], Some(offset + end)),
        None => (rest, None),
    })
}

/// The end of `text` that fits `budget` bytes, counted as for [`page`].
pub fn last_page(text: &str, budget: usize) -> &str {
    let mut spent = 0;
    let overflow = text.char_indices().rfind(|(_, character)| {
        spent += escaped_bytes(*character);
        spent > budget
    });
    overflow.map_or(text, |(start, character)| &text[start + character.len_utf8()..])
}

fn escaped_bytes(character: char) -> usize {
    match character {
        '"' | '\\' | '\n' | '\r' | '\t' => 2,
        // A run of backticks lengthens the fence at both of its ends.
        '`' => 3,
        '\0'..' ' => 6,
        other => other.len_utf8(),
    }
}
