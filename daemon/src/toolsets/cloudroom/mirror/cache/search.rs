//! Full-text search over titles, prompts and answers.
//!
//! Chinese and Japanese put no spaces between words, and Korean joins particles to them. So each of
//! their characters is indexed as a word, and a query looks for its characters as a phrase.

use std::collections::HashSet;

use rusqlite::{Connection, params};

/// Only the head of a longer text is indexed.
const INDEXED_BYTES: usize = 256 << 10;

pub(super) fn index(db: &Connection, row: i64, text: &str) -> rusqlite::Result<()> {
    let words = spaced(&text[..text.floor_char_boundary(INDEXED_BYTES)]);
    db.prepare_cached("REPLACE INTO search (rowid, words) VALUES (?, ?)")?
        .execute(params![row, words])
        .map(drop)
}

/// The keys of the threads that hold every word of `query`, each anywhere in the thread.
pub(super) fn threads_with(db: &Connection, query: &str) -> rusqlite::Result<HashSet<i64>> {
    let mut find = db.prepare_cached("SELECT rowid >> 32 FROM search WHERE search MATCH ?")?;
    let mut found: Option<HashSet<i64>> = None;
    for word in query.split_whitespace().filter(|word| word.contains(char::is_alphanumeric)) {
        // In quotes nothing is query syntax. The star lets the word be the start of a longer one.
        let is_prefix = word.chars().count() > 2 && !word.ends_with(stands_alone);
        let phrase = format!(
            "\"{}\"{}",
            spaced(word).replace(['"', '\0'], " "),
            if is_prefix { "*" } else { "" }
        );
        let mut keys =
            find.query_map([phrase], |row| row.get(0))?.collect::<rusqlite::Result<Vec<i64>>>()?;
        keys.dedup();
        found = Some(
            keys.into_iter()
                .filter(|key| found.as_ref().is_none_or(|found| found.contains(key)))
                .collect(),
        );
    }
    Ok(found.unwrap_or_default())
}

fn spaced(text: &str) -> String {
    let mut spaced = String::with_capacity(text.len());
    for character in text.chars() {
        if stands_alone(character) {
            spaced.extend([' ', character, ' '])
        } else {
            spaced.push(character)
        }
    }
    spaced
}

/// Thai, kana, Han and Hangul.
fn stands_alone(character: char) -> bool {
    matches!(
        u32::from(character),
        0x0E01..=0x0E5B | 0x3040..=0x30FF | 0x3400..=0x9FFF | 0xAC00..=0xD7AF | 0xF900..=0xFAFF | 0x2_0000..=0x3_FFFF
    )
}
