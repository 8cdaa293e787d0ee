//! Fitting a line into so many of a terminal's columns, by cutting or by wrapping it.

use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use super::{Kind, Line, Span};

/// With less room than this, wrapping makes a text harder to read than overflowing does.
const NARROWEST_ROW: usize = 16;

/// What becomes of a word that is longer than a row.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Overlong {
    Keep,
    Break,
}

/// One character, with the span that it comes from.
#[derive(Clone, Copy)]
struct Glyph(Kind, char);

pub(super) fn width(line: &Line) -> usize {
    line.0.iter().map(|span| span.1.width()).sum()
}

pub(super) fn cut(line: &Line, room: usize) -> Line {
    if width(line) <= room {
        return line.clone();
    }
    let mut glyphs = glyphs(line);
    let loses_start = glyphs.first().is_some_and(|first| first.0 == Kind::Tail);
    if loses_start {
        glyphs.reverse();
    }
    glyphs.truncate(fitting(&glyphs, room.saturating_sub(1)));
    glyphs.pop_if(|last| last.is_gap());
    glyphs.push(Glyph(Kind::Own(None), '…'));
    if loses_start {
        glyphs.reverse();
    }
    join(&glyphs)
}

/// Always gives at least one row.
pub(super) fn wrap(line: &Line, room: usize, overlong: Overlong) -> Vec<Line> {
    let (mut glyphs, room) = (glyphs(line), room.max(NARROWEST_ROW));
    if overlong == Overlong::Keep {
        keep_commands_whole(&mut glyphs);
    }
    let (mut rest, mut rows) = (&glyphs[..], Vec::new());
    loop {
        let most = fitting(rest, room);
        if most == rest.len() {
            rows.push(join(rest));
            return rows;
        }
        let may_end_at = |end: &usize| may_part(rest[end - 1], rest[*end]);
        let end = (1..=most).rfind(may_end_at).unwrap_or_else(|| match overlong {
            Overlong::Keep => (most..rest.len()).find(may_end_at).unwrap_or(rest.len()),
            Overlong::Break => most,
        });
        rows.push(join(&rest[..end]));
        rest = &rest[end..];
        if rest.first().is_some_and(Glyph::is_gap) {
            rest = &rest[1..];
        }
        if rest.is_empty() {
            return rows;
        }
    }
}

/// What a message puts between backticks is meant to be copied.
fn keep_commands_whole(glyphs: &mut [Glyph]) {
    let quoted = glyphs.split_mut(|glyph| glyph.1 == '`').skip(1).step_by(2).flatten();
    quoted.filter(|glyph| glyph.0 == Kind::Prose).for_each(|glyph| glyph.0 = Kind::Whole);
}

/// Chinese and Japanese have no spaces, and may part between any two characters.
fn may_part(before: Glyph, after: Glyph) -> bool {
    let is_wide = |glyph: Glyph| glyph.0 != Kind::Whole && glyph.1.width() == Some(2);
    (after.is_gap() && !before.is_gap()) || (is_wide(before) && is_wide(after))
}

/// How many of the first glyphs fit.
fn fitting(glyphs: &[Glyph], room: usize) -> usize {
    let mut used = 0;
    let fits = |glyph: &&Glyph| {
        used += glyph.widest();
        used <= room
    };
    glyphs.iter().take_while(fits).count()
}

fn glyphs(line: &Line) -> Vec<Glyph> {
    line.0.iter().flat_map(|span| span.1.chars().map(|one| Glyph(span.0, one))).collect()
}

fn join(glyphs: &[Glyph]) -> Line {
    let span = |run: &[Glyph]| Span(run[0].0, run.iter().map(|glyph| glyph.1).collect());
    Line(glyphs.chunk_by(|one, next| one.0 == next.0).map(span).collect())
}

impl Glyph {
    fn is_gap(&self) -> bool {
        self.1 == ' ' && self.0 != Kind::Whole
    }

    /// The most columns that it adds.
    fn widest(&self) -> usize {
        match self.1 {
            '\t' => 8,
            // It turns the narrow symbol before it into a wide emoji.
            '\u{fe0f}' => 1,
            other => other.width().unwrap_or(0),
        }
    }
}
