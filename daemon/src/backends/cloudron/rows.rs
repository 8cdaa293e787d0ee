//! A list from Cloudron, in which a row that cannot be read harms only itself.

use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

use crate::core::Error;
use crate::core::view::{self, Line};
use crate::words;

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

    /// For an error that says that something is not in the list, which a skipped row may belie.
    pub fn qualify(&self, missing: Error) -> Error {
        if self.unreadable == 0 {
            return missing;
        }
        missing
            .preface("Some rows of Cloudron's list cannot be read, and were not searched.")
            .with("unreadable", self.unreadable)
    }
}

/// Tells the reader of a result that rows are missing from it.
pub fn left_out(unreadable: usize) -> Option<Line> {
    (unreadable > 0)
        .then(|| words!["Left out: ", view::count(unreadable, "row"), " that roomd cannot read."])
}

pub fn is_zero(count: &usize) -> bool {
    *count == 0
}
