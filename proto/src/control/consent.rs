//! The questions that wait for a person's consent, and the answers to them.
//!
//! The journal stores [`Question`] and [`Verdict`] as JSON, so their serialised names must stay.

use serde::{Deserialize, Serialize};

use crate::view::View;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Question {
    /// Everything that the person agrees to. A yes holds only while this stays exactly the same. So
    /// it names fixed things, such as a commit, and nothing that changes with time, such as an age.
    pub view: View,
    pub confirm: Checkbox,
    /// A second thing that the person may agree to along with the first.
    pub extra: Option<Checkbox>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Checkbox {
    pub name: String,
    pub label: String,
}

impl Checkbox {
    pub fn new(name: &'static str, label: &'static str) -> Self {
        Self { name: name.to_owned(), label: label.to_owned() }
    }
}

impl Question {
    pub fn new(view: View, label: &'static str) -> Self {
        Self { view, confirm: Checkbox::new("confirm", label), extra: None }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    No,
    Yes { extra: bool },
}

/// A question that waits for the person.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Pending<Id = String> {
    pub request_id: Id,
    pub tool: String,
    pub client: String,
    pub directory: String,
    pub question: Question,
    /// Ties an answer to the request and the question as they were shown.
    pub digest: String,
    /// In milliseconds since 1970.
    pub expires_at: i64,
}
