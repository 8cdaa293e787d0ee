//! A group is a set of named jobs that are started, followed and stopped together.

mod member;
mod names;

pub use self::member::{Dependency, Member, find, member_of, members, visible_members};
pub use self::names::{GroupId, JobName};
use crate::core::{Code, Error};

/// The most jobs in a group, not counting those that a retry has replaced.
pub const MAX_JOBS: usize = 100;

pub fn unknown(id: &GroupId) -> Error {
    Error::new(Code::UnknownId, format!("roomd has no group {id}."))
}
