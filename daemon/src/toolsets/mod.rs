//! The rules. Each toolset has a folder, a file per verb, and the client of its outside system.

mod cloudron;

use crate::core::Toolset;

/// In the order in which their tools are listed.
pub static ALL: &[&dyn Toolset] = &[&cloudron::Cloudron];
