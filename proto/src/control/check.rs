//! The result of one of the checks that `roomd doctor` runs.

use serde::{Deserialize, Serialize};

/// One line of `roomd doctor`.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Check {
    pub name: String,
    pub found: String,
    #[serde(flatten)]
    pub health: Health,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "health", rename_all = "snake_case")]
pub enum Health {
    Ok,
    Warning { fix: String },
    Failed { fix: String },
}

impl Check {
    pub fn ok(name: &str, found: impl ToString) -> Self {
        Self { name: name.to_owned(), found: found.to_string(), health: Health::Ok }
    }

    pub fn warning(name: &str, found: impl ToString, fix: impl Into<String>) -> Self {
        Self { health: Health::Warning { fix: fix.into() }, ..Self::ok(name, found) }
    }

    pub fn failed(name: &str, found: impl ToString, fix: impl Into<String>) -> Self {
        Self { health: Health::Failed { fix: fix.into() }, ..Self::ok(name, found) }
    }
}
