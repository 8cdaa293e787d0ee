//! The caller's clone, however it is laid out, and its worktrees.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::command::{self, Git};
use super::{GitCode, access, remote};
use crate::core::{Caller, Error, Result};
use crate::jobs::ThreadId;

/// The git setting that names a folder for threads' worktrees, in place of the clone's parent.
pub(super) const FOLDER_SETTING: &str = "roomd.worktreefolder";

pub struct Repository {
    pub git: Git,
    /// The top of the caller's working tree, or the git directory if there is none.
    pub root: PathBuf,
    /// The git directory that all of its worktrees share.
    pub common: PathBuf,
}

#[derive(Clone, Default)]
pub struct Worktree {
    pub path: PathBuf,
    pub head: String,
    pub branch: Option<String>,
    /// The reason, which may be empty, if it is locked.
    pub lock: Option<String>,
    is_main: bool,
    is_bare: bool,
    /// Its folder is no longer linked to this clone: it was emptied, or this clone is a copy.
    is_foreign: bool,
}

impl Worktree {
    /// The thread whose id the folder's name ends in.
    pub fn thread(&self) -> Option<&str> {
        let ending = self.path.extension()?.to_str()?;
        let is_ours = !self.is_main && !self.is_foreign;
        if is_ours && ending.starts_with(ThreadId::PREFIX) { Some(ending) } else { None }
    }
}

impl Repository {
    pub async fn of(caller: &Caller) -> Result<Self> {
        Self::at(caller, &caller.workspace()).await
    }

    /// Of several folders that an editor has open, the one that is a clone of `repo`. Otherwise the
    /// first that is a repository.
    pub async fn for_repo(caller: &Caller, repo: &str) -> Result<Self> {
        let (folders, mut fallback) = (caller.workspaces(), None);
        if folders.len() > 1 {
            for folder in folders {
                match Self::at(caller, &folder).await {
                    Ok(mut repository) => {
                        repository.git.read_config().await?;
                        if remote::find(&repository.git, repo).await.is_some() {
                            return Ok(repository);
                        }
                        fallback.get_or_insert(repository);
                    }
                    Err(error) => tracing::debug!(code = error.code(), "a folder is no clone"),
                }
            }
        }
        match fallback {
            Some(repository) => Ok(repository),
            None => Self::of(caller).await,
        }
    }

    async fn at(caller: &Caller, directory: &Path) -> Result<Self> {
        let git = Git::at(caller, directory);
        let args = ["rev-parse", "--path-format=absolute", "--git-common-dir", "--show-toplevel"];
        let output = match git.output(args).await {
            Ok(output) => output,
            Err(_) if !exists(directory).await => {
                access::check(directory).await?;
                return Err(no_repository(directory, "does not exist"));
            }
            Err(error) => return Err(error),
        };
        // In a bare repository, git prints the first path and then fails.
        let lines = output.stdout.split(|byte| *byte == b'\n').filter(|line| !line.is_empty());
        let mut paths = lines.map(|line| PathBuf::from(OsStr::from_bytes(line)));
        if let Some(common) = paths.next().filter(|path| path.is_absolute()) {
            return Ok(Self { git, root: paths.next().unwrap_or_else(|| common.clone()), common });
        }
        access::check(directory).await?;
        let failure = command::failure(&output);
        if output.stderr.contains("not a git repository") {
            Err(no_repository(directory, &format!("is in no git repository: {failure}")))
        } else {
            Err(failure)
        }
    }

    /// The main one comes first. Threads' worktrees that lost their link to the clone, because a
    /// folder was moved or renamed, are linked again.
    pub async fn worktrees(&self) -> Result<Vec<Worktree>> {
        let mut trees = self.list_worktrees().await?;
        if self.repair_links(&trees).await? {
            trees = self.list_worktrees().await?;
        }
        for tree in trees.iter_mut().filter(|tree| tree.thread().is_some()) {
            tree.is_foreign = exists(&tree.path).await && !self.is_linked(&tree.path).await;
        }
        Ok(trees)
    }

    async fn is_linked(&self, folder: &Path) -> bool {
        let Some(target) = link_target(folder).await else { return false };
        tokio::fs::canonicalize(target).await.is_ok_and(|target| target.starts_with(&self.common))
    }

    /// Returns whether there was anything to repair.
    async fn repair_links(&self, trees: &[Worktree]) -> Result<bool> {
        let mut repair = Vec::from(["worktree", "repair", "--"].map(PathBuf::from));
        let no_folders = repair.len();
        for tree in trees {
            let Some(thread) = tree.thread() else { continue };
            let is_in_place = exists(&tree.path).await;
            let folder = if is_in_place { tree.path.clone() } else { self.path_for(thread, trees) };
            if let Some(target) = link_target(&folder).await
                && !exists(&target).await
            {
                repair.push(folder);
            }
        }
        if repair.len() == no_folders {
            return Ok(false);
        }
        // Git fails for a folder that it can mend only from the clone's side, and then mends it.
        let output = self.git.output(repair).await?;
        tracing::info!(status = %output.status, "repaired the links of moved worktrees");
        Ok(true)
    }

    /// Where a new worktree for this thread goes.
    pub fn path_for(&self, thread: &str, trees: &[Worktree]) -> PathBuf {
        let is_bare = trees.first().is_some_and(|main| main.is_bare);
        let mut path = path_stem(&self.common, &self.root, is_bare);
        path.push(format!(".{thread}"));
        let path = PathBuf::from(path);
        match (self.git.path_setting(FOLDER_SETTING), path.file_name()) {
            (Some(folder), Some(name)) => path.with_file_name("").join(folder).join(name),
            _ => path,
        }
    }

    async fn list_worktrees(&self) -> Result<Vec<Worktree>> {
        let listing = self.git.run(["worktree", "list", "--porcelain", "-z"]).await?;
        let mut trees = Vec::new();
        for field in listing.split(|byte| *byte == 0) {
            if let Some(path) = field.strip_prefix(b"worktree ") {
                let (path, is_main) = (OsStr::from_bytes(path).into(), trees.is_empty());
                trees.push(Worktree { path, is_main, ..Default::default() });
            }
            let (field, Some(tree)) = (String::from_utf8_lossy(field), trees.last_mut()) else {
                continue;
            };
            match field.split_once(' ').unwrap_or((&field, "")) {
                ("HEAD", commit) => tree.head = commit.to_owned(),
                ("branch", name) => tree.branch = name.strip_prefix("refs/heads/").map(Into::into),
                ("locked", reason) => tree.lock = Some(reason.to_owned()),
                ("bare", _) => tree.is_bare = true,
                _ => {}
            }
        }
        Ok(trees)
    }
}

/// A worktree's path without the thread's id. It lies in no working tree of this clone, and is the
/// same from each of them.
fn path_stem(common: &Path, root: &Path, is_bare: bool) -> OsString {
    let (Some(parent), Some(name)) = (common.parent(), common.file_name()) else {
        return root.into();
    };
    if name == ".git" {
        return parent.into();
    }
    if is_bare && name.as_bytes().starts_with(b".") {
        return parent.join(parent.file_name().unwrap_or(name)).into();
    }
    if is_bare {
        let path = common.as_os_str().as_bytes();
        return OsStr::from_bytes(path.strip_suffix(b".git").unwrap_or(path)).into();
    }
    // A submodule's git directory is kept in that of its superproject.
    match common.ancestors().find(|folder| folder.ends_with(".git")).and_then(Path::parent) {
        Some(superproject) => [superproject.as_os_str(), name].join(OsStr::new("-")),
        None => root.into(),
    }
}

/// The git directory that the folder's `.git` file names.
async fn link_target(folder: &Path) -> Option<PathBuf> {
    let link = tokio::fs::read(folder.join(".git")).await.ok()?;
    Some(folder.join(OsStr::from_bytes(link.strip_prefix(b"gitdir: ")?.trim_ascii_end())))
}

/// A dangling link counts.
pub(super) async fn exists(path: &Path) -> bool {
    tokio::fs::symlink_metadata(path).await.is_ok()
}

fn no_repository(directory: &Path, why: &str) -> Error {
    Error::new(GitCode::WrongRepository, format!("{} {why}", directory.display()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_worktree_goes_outside_every_working_tree_of_the_clone() {
        for (common, root, is_bare, stem) in [
            ("/w/shop/.git", "/w/shop/trees/mine", false, "/w/shop"),
            ("/w/shop.git", "/w/shop.git/main", true, "/w/shop"),
            ("/w/shop/.bare", "/w/shop/main", true, "/w/shop/shop"),
            ("/w/app/.git/modules/libs/shop", "/w/app/libs/shop", false, "/w/app-shop"),
            ("/elsewhere/shop.git", "/w/shop", false, "/w/shop"),
        ] {
            assert_eq!(path_stem(common.as_ref(), root.as_ref(), is_bare), stem);
        }
    }
}
