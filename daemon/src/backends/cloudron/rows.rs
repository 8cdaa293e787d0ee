//! A list from Cloudron, in which a row that cannot be parsed is counted and skipped.

use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

use crate::core::Error;

pub struct Rows<T> {
    pub readable: Vec<T>,
    /// How many more Cloudron sent.
    pub unreadable: usize,
}

impl<T: DeserializeOwned> Rows<T> {
    pub fn parse(rows: impl IntoIterator<Item = Box<RawValue>>) -> Self {
        let mut parsed = Self::from(Vec::new());
        for row in rows {
            match serde_json::from_str(row.get()) {
                Ok(row) => parsed.readable.push(row),
                // The parser's message is not logged, since it may quote a secret.
                Err(_) => parsed.unreadable += 1,
            }
        }
        parsed
    }
}

impl<T> From<Vec<T>> for Rows<T> {
    fn from(readable: Vec<T>) -> Self {
        Self { readable, unreadable: 0 }
    }
}

impl<T> Rows<T> {
    pub fn map<U>(self, change: impl FnMut(T) -> U) -> Rows<U> {
        let readable = self.readable.into_iter().map(change).collect();
        Rows { readable, unreadable: self.unreadable }
    }

    /// Adds a warning to a "not found" error if the item may be in a skipped row.
    pub fn mention_unreadable(&self, missing: Error) -> Error {
        if self.unreadable == 0 {
            return missing;
        }
        missing
            .preface("Some rows of Cloudron's list cannot be read, and were not searched.")
            .with("unreadable", self.unreadable)
    }
}
