//! Full-text search over titles, prompts and answers.
//!
//! Chinese and Japanese put no spaces between words, and Korean joins particles to them. So each of
//! their characters is indexed as a word, and a query looks for its characters as a phrase.

use std::collections::HashSet;

use rusqlite::{Connection, OptionalExtension, params};

use super::row_id;

/// Only the head of a longer text is indexed.
const INDEXED_BYTES: usize = 256 << 10;

/// A word in this many texts is common.
const COMMON: usize = 3000;
const PROBES: usize = 120;
const SPELLINGS: usize = 12;

pub(super) fn index(db: &Connection, row: i64, text: &str) -> rusqlite::Result<()> {
    let words = spaced(&text[..text.floor_char_boundary(INDEXED_BYTES)]);
    db.prepare_cached("REPLACE INTO search (rowid, words) VALUES (?, ?)")?
        .execute(params![row, words])
        .map(drop)
}

/// Tells which threads hold every word of a query, each anywhere in the thread.
pub(super) struct Search<'a> {
    db: &'a Connection,
    words: Vec<Word>,
}

/// Of a rare word, all places are read. A common one is probed for thread by thread, since the first
/// few fill the page.
struct Word {
    phrase: String,
    /// The same without a prefix, which FTS5 cannot look for in a part of the index.
    spellings: Option<String>,
    probes: usize,
    holders: Option<HashSet<i64>>,
}

impl<'a> Search<'a> {
    pub fn new(db: &'a Connection, query: &str) -> rusqlite::Result<Self> {
        let words = query.split_whitespace().filter(|word| word.contains(char::is_alphanumeric));
        Ok(Self { db, words: words.map(|word| Word::new(db, word)).collect::<Result<_, _>>()? })
    }

    pub fn finds(&mut self, key: i64) -> rusqlite::Result<bool> {
        for word in &mut self.words {
            if !word.is_in(self.db, key)? {
                return Ok(false);
            }
        }
        Ok(!self.words.is_empty())
    }
}

impl Word {
    fn new(db: &Connection, word: &str) -> rusqlite::Result<Self> {
        // In quotes nothing is query syntax. The star lets the word be the start of a longer one.
        let exact = format!("\"{}\"", spaced(word).replace(['"', '\0'], " "));
        let is_prefix = word.chars().count() > 2 && !word.ends_with(stands_alone);
        let (phrase, spellings) = match is_prefix {
            true => (exact + "*", spellings(db, word)?),
            false => (exact.clone(), Some(exact)),
        };
        let first = spellings.as_ref().map(|query| places(db, query, COMMON as i64)).transpose()?;
        let holders = first.filter(|keys| keys.len() < COMMON).map(HashSet::from_iter);
        Ok(Self { phrase, spellings, probes: 0, holders })
    }

    fn is_in(&mut self, db: &Connection, key: i64) -> rusqlite::Result<bool> {
        if let Some(spellings) =
            self.spellings.as_ref().filter(|_| self.holders.is_none() && self.probes < PROBES)
        {
            self.probes += 1;
            let probe = "SELECT 1 FROM search WHERE search MATCH ? AND rowid BETWEEN ? AND ?";
            let range = params![spellings, row_id(key, 0), row_id(key, u32::MAX)];
            return db.prepare_cached(probe)?.exists(range);
        }
        if self.holders.is_none() {
            self.holders = Some(HashSet::from_iter(places(db, &self.phrase, i64::MAX)?));
        }
        Ok(self.holders.as_ref().is_some_and(|holders| holders.contains(&key)))
    }
}

/// The thread of each text that matches.
fn places(db: &Connection, query: &str, limit: i64) -> rusqlite::Result<Vec<i64>> {
    let mut find =
        db.prepare_cached("SELECT rowid >> 32 FROM search WHERE search MATCH ? LIMIT ?")?;
    find.query_map(params![query, limit], |row| row.get(0))?.collect()
}

/// The indexed words that start with this one, as a query. `None` if there are none or many, or if
/// only the tokenizer could say how the word is indexed.
fn spellings(db: &Connection, word: &str) -> rusqlite::Result<Option<String>> {
    if !word.bytes().all(|byte| byte.is_ascii_alphanumeric()) {
        return Ok(None);
    }
    let mut next =
        db.prepare_cached("SELECT CAST(term AS BLOB) FROM terms WHERE term >= ? LIMIT 1")?;
    let (start, mut found) = (word.to_ascii_lowercase(), Vec::new());
    let mut from = start.clone();
    while found.len() < SPELLINGS {
        match next.query_row([&from], |row| row.get::<_, Vec<u8>>(0)).optional()? {
            Some(term) if term.starts_with(start.as_bytes()) => {
                // FTS5 cuts a huge word, even inside a character.
                let Ok(term) = String::from_utf8(term) else { break };
                found.push(format!("\"{term}\""));
                from = term + " ";
            }
            _ => return Ok((!found.is_empty()).then(|| found.join(" OR "))),
        }
    }
    Ok(None)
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
