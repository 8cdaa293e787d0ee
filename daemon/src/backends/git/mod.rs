//! The user's git repository: fetching an untrusted branch, scanning it, and giving it a worktree.

pub mod access;
mod base;
pub mod branch_name;
pub mod cleanup;
mod command;
pub mod fetch;
pub mod lfs;
pub mod missing;
pub mod objects;
pub mod own_commit;
pub mod patch;
mod references;
pub mod remote;
mod repository;
pub mod risk_scan;
pub mod risky_paths;
pub mod safe_path;
pub mod snapshot;
mod status;
pub mod tree;
pub mod working_tree;
pub mod worktree;
mod worktree_lock;

use strum::{EnumMessage, IntoStaticStr, VariantArray};

pub use self::command::Git;
pub use self::repository::Repository;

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
