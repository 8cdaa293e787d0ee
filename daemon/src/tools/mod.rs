//! The tools, and the sets in which they are offered.

pub mod archive;
pub mod batch;
pub mod checkout;
mod cloudron;
pub mod default_review;
pub mod diff;
mod explain;
pub mod files;
pub mod follow;
pub mod issues;
pub mod jobs;
mod models;
pub mod requests;
pub mod retry;
pub mod tasks;
pub mod threads;

use crate::core::Toolset;

/// In the order in which their tools are listed.
pub static ALL: &[&dyn Toolset] = &[
    &threads::Threads,
    &follow::Follow,
    &batch::Batches,
    &files::Files,
    &issues::Issues,
    &tasks::Tasks,
    &cloudron::Cloudron,
];
