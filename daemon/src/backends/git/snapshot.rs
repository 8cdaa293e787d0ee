//! A commit of a working tree as it is on disk, and a bundle of all that the remote lacks of it.
//!
//! The commit is made in a copy of the index, and no ref points to it. So the clone gains only
//! objects, which git prunes in time.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::command::{PATHS_PER_COMMAND, trimmed};
use super::working_tree::{Edit, EditKind, WorkingTree};
use super::{Git, GitCode};
use crate::core::blocking::{disk_failed, on_disk};
use crate::core::child::Program;
use crate::core::{Error, Result};

const AUTHOR: &str = "roomd";
const AUTHOR_EMAIL: &str = "snapshot@roomd.invalid";
const MESSAGE: &str = "Add uncommitted local changes";

/// The person's settings must not change what `git log` prints, or make it run a program.
const PLAIN_LOG: [&str; 10] = [
    "log",
    "--format=",
    "--cc",
    "--root",
    "--no-color",
    "--no-ext-diff",
    "--no-follow",
    "--no-textconv",
    "--no-show-signature",
    "--ignore-submodules=none",
];

/// How a line that a commit adds starts in [`Range::write_patches`].
pub const ADDED_LINE: u8 = b'>';

/// The files on disk, as a tree.
pub struct Snapshot {
    pub head: String,
    pub tree: String,
    head_tree: String,
    head_time: String,
    /// Repositories of their own inside the working tree, which are not in it.
    pub nested: Vec<PathBuf>,
}

/// The commits that lead from what the remote has to `tip`.
pub struct Range {
    pub tip: String,
    /// The newest commits that the remote has already.
    pub bases: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Change {
    Added,
    Modified,
    Deleted,
    /// It was added and then deleted, so it is only in the history.
    Transient,
}

impl Snapshot {
    /// `scratch` is an empty folder. Fails if the changed files are larger than `limit` in all.
    pub async fn take(working: &WorkingTree, scratch: &Path, limit: u64) -> Result<Self> {
        let git = &working.git;
        let (own_index, head) = tokio::try_join!(
            git.text(["rev-parse", "--path-format=absolute", "--git-path", "index"]),
            git.text(["log", "-1", "--no-show-signature", "--format=%H %T %ct", "--"])
        )?;
        let [head, head_tree, head_time] = head.split(' ').collect::<Vec<_>>()[..] else {
            return Err(Error::new(GitCode::GitFailed, "git names no commit for HEAD."));
        };

        let index = scratch.join("index");
        let copy = index.clone();
        on_disk(move || copy_index(own_index.as_ref(), &copy)).await?;
        let in_copy = |git: Program| working.confine(git).env("GIT_INDEX_FILE", &index);
        let edits = working.edits("--untracked-files=all", in_copy).await?;
        refuse_large(&working.root, &edits, limit).await?;

        // A split index would get a new shared part in the clone.
        let whole_index = ["-c", "core.splitIndex=false"];
        for (kind, options) in [
            (EditKind::Deleted, &["--force-remove"][..]),
            (EditKind::Written, &["--add", "--remove", "--replace"]),
        ] {
            let paths =
                paths_of(&edits, kind).flat_map(|path| [path.as_os_str().as_bytes(), b"\0"]);
            let input = Vec::from_iter(paths).concat();
            if !input.is_empty() {
                let args =
                    [&whole_index[..], &["update-index", "-z"], options, &["--stdin"]].concat();
                git.run_with(args, |git| in_copy(git).input(input)).await?;
            }
        }
        let tree = git.run_with([&whole_index[..], &["write-tree"]].concat(), in_copy).await?;
        Ok(Self {
            head: head.to_owned(),
            tree: trimmed(&tree),
            head_tree: head_tree.to_owned(),
            head_time: head_time.to_owned(),
            nested: paths_of(&edits, EditKind::Folder).map(Path::to_owned).collect(),
        })
    }

    pub fn has_edits(&self) -> bool {
        self.tree != self.head_tree
    }

    /// The same snapshot always gives the same commit. Without edits or `other_parent`, that is `HEAD`.
    pub async fn commit(&self, git: &Git, other_parent: Option<&str>) -> Result<String> {
        if !self.has_edits() && other_parent.is_none() {
            return Ok(self.head.clone());
        }
        let mut args = vec!["commit-tree", "--no-gpg-sign", "-m", MESSAGE, "-p", &self.head];
        args.extend(other_parent.into_iter().flat_map(|parent| ["-p", parent]));
        args.push(&self.tree);
        let date = format!("@{} +0000", self.head_time);
        let as_roomd = |git: Program| {
            ["AUTHOR", "COMMITTER"].into_iter().fold(git, |git, role| {
                git.env(&format!("GIT_{role}_NAME"), AUTHOR)
                    .env(&format!("GIT_{role}_EMAIL"), AUTHOR_EMAIL)
                    .env(&format!("GIT_{role}_DATE"), &date)
            })
        };
        Ok(trimmed(&git.run_with(args, as_roomd).await?))
    }

    /// The edited files that `git add` would have passed through a filter, such as Git LFS or
    /// git-crypt. roomd runs none, so the snapshot has them as they are on disk.
    pub async fn unfiltered(&self, git: &Git) -> Result<Vec<String>> {
        let filters =
            git.config.named("filter", "clean").chain(git.config.named("filter", "process"));
        let patterns = Vec::from_iter(filters.map(|(name, _)| format!(":(attr:filter={name})")));
        if patterns.is_empty() || !self.has_edits() {
            return Ok(Vec::new());
        }
        let mut args = vec!["diff-tree", "-r", "-z", "--name-only", "--diff-filter=d"];
        args.extend([self.head.as_str(), &self.tree, "--"]);
        args.extend(patterns.iter().map(String::as_str));
        Ok(git.text(args).await?.split_terminator('\0').map(str::to_owned).collect())
    }
}

impl Range {
    /// The commits of `tip` that no branch of `remote` had at the last fetch, and how many of them
    /// are the person's own.
    pub async fn unpushed(git: &Git, tip: String, remote: &str) -> Result<(Self, usize)> {
        let pushed = format!("--remotes={remote}");
        let rows = ["rev-list", "--boundary", "--no-commit-header", "--format=%m%H %ae"];
        let listing = git.text([&rows[..], &[&tip, "--not", &pushed, "--"]].concat()).await?;
        let (mut bases, mut own_commits) = (Vec::new(), 0);
        for (commit, author) in listing.lines().filter_map(|row| row.split_once(' ')) {
            match commit.strip_prefix('-') {
                Some(base) => bases.push(base.to_owned()),
                None => own_commits += usize::from(author != AUTHOR_EMAIL),
            }
        }
        if listing.is_empty() {
            bases.push(tip.clone());
        }
        Ok((Self { tip, bases }, own_commits))
    }

    pub fn is_empty(&self) -> bool {
        self.bases.contains(&self.tip)
    }

    /// `git bundle` takes only commits that a ref names, so the header is written here. The pack is
    /// not thin, since a sandbox's clone lacks the blobs of older commits.
    pub async fn write_bundle(&self, git: &Git, path: &Path) -> Result<()> {
        let lines = |mark: char| self.bases.iter().map(move |base| format!("{mark}{base}\n"));
        let header =
            format!("# v2 git bundle\n{}{} HEAD\n\n", String::from_iter(lines('-')), self.tip);
        let revisions = format!("{}{}\n", String::from_iter(lines('^')), self.tip);
        let file = create(path, header).await?;
        let pack = ["pack-objects", "--quiet", "--revs", "--delta-base-offset", "--stdout"];
        git.run_with(pack, |git| git.input(revisions).output_file(file)).await.map(drop)
    }

    /// Writes the patch of each commit. Binary files are included, since `.gitattributes` can call
    /// any text file binary.
    pub async fn write_patches(&self, git: &Git, path: &Path) -> Result<()> {
        let file = create(path, String::new()).await?;
        self.append_patches(git, &file, &["--no-merges"], &[]).await?;

        // Git's combined patch of a merge ignores `--text`. So a merge is compared with its first
        // parent, in those files that it did not take whole from either side.
        let listing = git.run(self.log(&[], &["--merges", "--name-only", "-z"])).await?;
        let names = listing.split(|byte| *byte == 0).filter(|name| !name.is_empty());
        let merged = Vec::from_iter(names.map(OsStr::from_bytes));
        let merges = ["--merges", "--diff-merges=first-parent", "--full-history", "--sparse"];
        for paths in merged.chunks(PATHS_PER_COMMAND) {
            self.append_patches(git, &file, &merges, paths).await?;
        }
        Ok(())
    }

    async fn append_patches(
        &self,
        git: &Git,
        file: &File,
        commits: &[&str],
        paths: &[&OsStr],
    ) -> Result<()> {
        let indicator = format!("--output-indicator-new={}", char::from(ADDED_LINE));
        let format =
            ["--patch", "--text", "--unified=0", "--find-renames", "--dst-prefix=b/", &indicator];
        let options = [commits, &format[..]].concat();
        let log = self.log(&["--literal-pathspecs", "-c", "core.quotePath=false"], &options);
        let mut args = Vec::from_iter(log.into_iter().map(OsStr::new));
        args.extend(paths);
        let file = file.try_clone().map_err(disk_failed)?;
        git.run_with(args, |git| git.output_file(file)).await.map(drop)
    }

    /// The messages of all its commits.
    pub async fn messages(&self, git: &Git) -> Result<String> {
        git.text(self.log(&[], &["--format=%B", "--no-patch"])).await
    }

    /// Every path that one of the commits touches, with what they do to it in all.
    pub async fn changes(&self, git: &Git) -> Result<BTreeMap<String, Change>> {
        let options = ["--name-status", "-z", "--no-renames", "--topo-order", "--reverse"];
        let listing = git.text(self.log(&[], &options)).await?;
        let mut fields = listing.split('\0').filter(|field| !field.is_empty());
        let mut changes = BTreeMap::new();
        while let (Some(letters), Some(path)) = (fields.next(), fields.next()) {
            let change = Change::after(changes.get(path).copied(), letters.trim());
            changes.insert(path.to_owned(), change);
        }
        Ok(changes)
    }

    fn log<'a>(&'a self, settings: &[&'a str], options: &[&'a str]) -> Vec<&'a str> {
        let mut args = [settings, &PLAIN_LOG, options, &[self.tip.as_str(), "--not"]].concat();
        args.extend(self.bases.iter().map(String::as_str));
        args.push("--");
        args
    }
}

impl Change {
    /// `letters` has git's status letter for each parent of the next commit.
    fn after(earlier: Option<Self>, letters: &str) -> Self {
        let was_new = matches!(earlier, Some(Self::Added | Self::Transient));
        match letters.chars().next() {
            Some('D') if was_new => Self::Transient,
            Some('D') => Self::Deleted,
            Some('A') if earlier.is_none() => Self::Added,
            _ if was_new => Self::Added,
            _ => Self::Modified,
        }
    }
}

fn paths_of(edits: &[Edit], kind: EditKind) -> impl Iterator<Item = &Path> {
    edits.iter().filter(move |edit| edit.kind == kind).map(|edit| edit.path.as_path())
}

/// The copy keeps the time of the index. Git needs it to notice an edit made in the same instant.
fn copy_index(from: &Path, to: &Path) -> io::Result<()> {
    let mut index = File::open(from)?;
    let mut copy = File::create(to)?;
    io::copy(&mut index, &mut copy)?;
    copy.set_modified(index.metadata()?.modified()?)
}

/// Comes before git stores anything, so that a stray video does not swell the clone.
async fn refuse_large(root: &Path, edits: &[Edit], limit: u64) -> Result<()> {
    let files = Vec::from_iter(paths_of(edits, EditKind::Written).map(|path| root.join(path)));
    let measure = |path: PathBuf| Some((fs::symlink_metadata(&path).ok()?.len(), path));
    let sizes = on_disk(move || Ok(Vec::from_iter(files.into_iter().filter_map(measure)))).await?;
    match sizes.iter().max() {
        Some((_, largest)) if sizes.iter().map(|(bytes, _)| bytes).sum::<u64>() > limit => {
            let rule = format!(
                "the changed files hold more than {} MiB. The largest is {}",
                limit >> 20,
                largest.display()
            );
            Err(Error::invalid("local_changes", rule)
                .guide("Have git ignore what the job does not need, or commit and push it."))
        }
        _ => Ok(()),
    }
}

async fn create(path: &Path, start: String) -> Result<File> {
    let path = path.to_owned();
    on_disk(move || {
        let mut file = File::create(path)?;
        file.write_all(start.as_bytes()).map(|()| file)
    })
    .await
}
