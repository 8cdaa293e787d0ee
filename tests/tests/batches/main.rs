//! `thread_batch` and the scheduler, from an agent through the daemon to a simulated Cloudroom.

mod answers;
mod chains;
mod input;
mod recovery;
mod retries;
mod spending;
mod stopping;
mod support;
