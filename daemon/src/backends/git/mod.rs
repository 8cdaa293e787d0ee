//! The user's git repository: fetching an untrusted branch, scanning it, and giving it a worktree.

mod command;
pub mod remote;
pub mod risk_scan;
pub mod risky_paths;
pub mod worktree;
mod worktree_lock;

use strum::{EnumMessage, IntoStaticStr, VariantArray};

pub use self::command::Git;

#[derive(Clone, Copy, Debug, EnumMessage, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "snake_case")]
pub enum GitCode {
    WrongRepository,
    #[strum(
        message = "Put right what is named, or drop it with `git worktree remove`, then try again."
    )]
    WorktreeChanged,
    #[strum(message = "Move it out of the way, then try again.")]
    PathTaken,
    GitFailed,
}
