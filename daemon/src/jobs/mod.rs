//! A job is one piece of work that an agent was given: a spawn, a tell or a local task.
//!
//! Tools ask [`Jobs`] to follow or list jobs, and need not know where a job runs. Each system that
//! runs jobs implements [`Backend`]. [`JobTracker`] journals endings and announces changes of state.
//! The [`scheduler`] starts the jobs of a [`group`] as they become due.

mod backend;
mod expand;
mod gaps;
pub mod git;
pub mod group;
mod id;
pub mod list;
mod look;
mod report;
mod request;
pub mod scheduler;
mod sent;
mod service;
mod status;
mod tracker;

pub use backend::{Backend, Watch};
pub use expand::NamedJob;
pub use gaps::Gaps;
pub use group::{GroupId, JobName, Member};
pub use id::{JobId, TaskId, ThreadId};
pub use report::{JobReport, Notice, Stale};
pub use roomd_proto::job::State;
pub use sent::{SentJob, SentWork};
pub use service::Jobs;
pub use status::{JobStatus, OpenWork, Tokens, WorkKind, is_zero};
pub use tracker::{JobTracker, recorded_ending};
