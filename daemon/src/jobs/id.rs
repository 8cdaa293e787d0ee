//! The ids by which callers name a job.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::checked_text;
use crate::core::input::keep_if;
use crate::core::journal::RequestId;
use crate::core::write::digest;
use crate::core::{Code, Error};

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum JobId {
    /// The job that this spawn, tell or dispatch started.
    Request(RequestId),
    /// The job of this thread's newest message.
    Thread(ThreadId),
    Task(TaskId),
}

checked_text!(ThreadId, |text| {
    let is_allowed =
        |character: char| character.is_ascii_alphanumeric() || "_-".contains(character);
    let rest = text.strip_prefix(ThreadId::PREFIX).unwrap_or_default();
    let is_valid = !rest.is_empty() && text.len() <= 128 && rest.chars().all(is_allowed);
    keep_if(is_valid, text, "must be thr_ and then letters, digits, _ or -, at most 128 in all")
});

checked_text!(TaskId, |text| {
    let digits = text.strip_prefix(TaskId::PREFIX).unwrap_or_default();
    let is_valid = digits.len() == 16 && digits.bytes().all(|digit| digit.is_ascii_hexdigit());
    keep_if(is_valid, text, "must be the id that dispatch_task gave, which starts with task_")
});

impl ThreadId {
    pub const PREFIX: &str = "thr_";
}

impl TaskId {
    pub const PREFIX: &str = "task_";

    /// Derived from the request, so that a dispatch whose outcome is unknown can be looked up.
    pub fn of(request: &RequestId) -> Self {
        Self(format!("{}{}", Self::PREFIX, &digest(&*request.lowercase())[..16]))
    }
}

impl JobId {
    /// Removes what comes along when an id is pasted. Cloudroom's app copies `@thread:thr_…`.
    pub fn trim(text: &str) -> &str {
        let text = text.trim();
        text.strip_prefix("@thread:").unwrap_or(text)
    }

    pub(super) fn unrecognised() -> Error {
        Error::new(Code::InvalidInput, "This is neither a request_id nor a thread id.")
    }
}

impl fmt::Display for JobId {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Request(id) => id.fmt(out),
            Self::Thread(id) => id.fmt(out),
            Self::Task(id) => id.fmt(out),
        }
    }
}

impl FromStr for JobId {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let text = Self::trim(text);
        if text.starts_with(TaskId::PREFIX) {
            return text.parse().map(Self::Task).map_err(|rule| Error::invalid("id", rule));
        }
        let thread = text.parse().map(Self::Thread);
        thread.or_else(|_| text.parse().map(Self::Request)).map_err(|_| Self::unrecognised())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_id_is_told_by_its_shape() {
        let request = "7f0cea8d-ee09-44c6-8e27-7eb398be9ce7";
        for (text, id) in [
            ("thr_6hmnzfiui9", Some(JobId::Thread("thr_6hmnzfiui9".parse().unwrap()))),
            (" @thread:thr_a\n", Some(JobId::Thread("thr_a".parse().unwrap()))),
            ("task_0123456789abcdef", Some(JobId::Task("task_0123456789abcdef".parse().unwrap()))),
            (request, Some(JobId::Request(request.parse().unwrap()))),
            ("thr_", None),
            ("thr_a/b", None),
            ("task_0123", None),
            ("7f0cea8d", None),
        ] {
            assert_eq!(text.parse::<JobId>().ok(), id, "{text}");
        }
    }
}
