//! The rules. Each toolset has a folder, a file per verb, and the client of its outside system.

mod cloudron;
pub mod cloudroom;
pub mod follow;
mod issues;
mod tasks;
pub mod threads;

use crate::core::Toolset;

/// In the order in which their tools are listed.
pub static ALL: &[&dyn Toolset] =
    &[&threads::Threads, &follow::Follow, &issues::Issues, &tasks::Tasks, &cloudron::Cloudron];
