//! The files of a commit, read without writing any of them to disk.

use super::command::Git;
use crate::core::Result;

pub const FILE: &str = "100644";
pub const EXECUTABLE: &str = "100755";
pub const SYMLINK: &str = "120000";
pub const SUBMODULE: &str = "160000";

/// Records of the form `<mode> <type> <id>\t<path>\0`.
pub struct Tree(String);

#[derive(Clone, Copy)]
pub struct Entry<'a> {
    pub mode: &'a str,
    pub id: &'a str,
    pub path: &'a str,
}

impl Tree {
    pub async fn read(git: &Git, commit: &str) -> Result<Self> {
        git.text(["ls-tree", "-r", "-z", "--full-tree", commit]).await.map(Self)
    }

    pub fn entries(&self) -> impl Iterator<Item = Entry<'_>> {
        self.0.split_terminator('\0').filter_map(|record| {
            let (object, path) = record.split_once('\t')?;
            Some(Entry { mode: object.split_once(' ')?.0, id: object.rsplit_once(' ')?.1, path })
        })
    }
}
