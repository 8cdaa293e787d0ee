//! Finds the risky paths that a fetched commit changes, without writing any file to disk.

use std::collections::{BTreeMap, HashSet};
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::base::Base;
use super::command::Git;
use super::risky_paths::{self, Kind};
use super::tree::{SUBMODULE, SYMLINK, Tree};
use super::{Repository, fetch, objects, references};
use crate::core::Result;

/// Only this many links at risky paths are resolved. The rest count as risks themselves.
const LINKS_FOLLOWED: usize = 64;

pub struct RiskScan {
    /// The commit or tree that it was compared with to find the risks.
    pub base: String,
    /// Whether that takes in commits of the default branch which the person has not pulled.
    pub includes_unpulled: bool,
    /// By kind, then by path.
    pub risks: Vec<Risk>,
    pub build_files: Vec<String>,
    /// The lines added to and deleted from each changed file.
    pub line_counts: Vec<(u64, u64)>,
    /// All that the commit has, changed or not.
    pub submodules: Vec<String>,
    pub changes_submodules: bool,
    pub has_attributes: bool,
    /// Whether it has two files that would be one on this disk.
    pub has_case_clash: bool,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Risk {
    pub kind: Kind,
    pub path: String,
}

/// Each changed path, with its risk if it is a symbolic link or a submodule.
type Changes = BTreeMap<String, Option<Kind>>;

struct Link {
    path: String,
    blob: String,
}

/// `commit` has been fetched from `remote`.
pub async fn scan(repository: &Repository, remote: &str, commit: &str) -> Result<RiskScan> {
    let scan = scan_from_base(repository, remote, commit).await?;
    // It takes another connection, which is worth it only before the person is asked.
    if !scan.risks.is_empty() && fetch::correct_default_branch(&repository.git, remote).await? {
        return scan_from_base(repository, remote, commit).await;
    }
    Ok(scan)
}

async fn scan_from_base(repository: &Repository, remote: &str, commit: &str) -> Result<RiskScan> {
    let Repository { git, root, .. } = repository;
    let (Base { base, trusted, deleted_locally }, tree) =
        tokio::try_join!(Base::find(git, remote, commit), Tree::read(git, commit))?;
    let (mut changes, line_counts) =
        tokio::try_join!(diff(git, &trusted, commit), objects::line_counts(git, &base, commit))?;
    let build_files =
        changes.keys().filter(|path| risky_paths::is_build_file(path)).cloned().collect();
    let changes_submodules = changes.values().any(|kind| *kind == Some(Kind::Submodule));
    let links = links(&tree);

    let hooks = hook_folders(git, root);
    let risk_of_path = |path: &str| {
        let overlaps = |folder: &String| risky_paths::overlap(path, folder);
        if hooks.iter().any(overlaps) { Some(Kind::Hook) } else { risky_paths::risky(path) }
    };
    // The branch may bring back a bad file that the person has removed.
    for path in deleted_locally {
        if risk_of_path(&path).is_some() && tree.entries().any(|entry| entry.path == path) {
            changes.entry(path).or_default();
        }
    }
    let (mut risks, mut targets) = (Vec::new(), Vec::new());
    let is_unchanged = |link: &&Link| !changes.contains_key(&link.path);
    for link in links.iter().filter(is_unchanged).filter(|link| risk_of_path(&link.path).is_some())
    {
        let target = if targets.len() + risks.len() < LINKS_FOLLOWED {
            resolve(&link.path, &git.text(["cat-file", "blob", &link.blob]).await?, &links)
        } else {
            None
        };
        match target {
            Some(target) => targets.push(target),
            None => risks.push(Risk { kind: Kind::Symlink, path: link.path.clone() }),
        }
    }
    let loaders = tree.entries().map(|entry| entry.path).filter(|path| {
        !changes.contains_key(*path) && risk_of_path(path).is_some_and(Kind::loads_other_files)
    });
    let loaders = Vec::from_iter(loaders);
    let referenced = references::paths_named_in(git, commit, &loaders).await?;
    for (path, mode) in changes {
        let is_target = targets.iter().any(|target| risky_paths::overlap(&path, target));
        let is_unusual = !path.bytes().all(|byte| matches!(byte, b' '..=b'~'));
        let kind = match (risk_of_path(&path), mode) {
            (Some(kind), _) => kind,
            _ if is_target => Kind::LinkTarget,
            _ if referenced.contains(&path.to_lowercase()) => Kind::Referenced,
            (None, Some(kind)) => kind,
            _ if is_unusual => Kind::UnusualName,
            _ => continue,
        };
        risks.push(Risk { kind, path });
    }
    risks.sort();
    let submodules = tree.entries().filter(|entry| entry.mode == SUBMODULE);
    Ok(RiskScan {
        includes_unpulled: trusted != base,
        base: trusted,
        risks,
        build_files,
        line_counts: line_counts.into_values().collect(),
        submodules: submodules.map(|entry| entry.path.to_owned()).collect(),
        changes_submodules,
        has_attributes: tree.entries().any(|entry| entry.path.ends_with(".gitattributes")),
        has_case_clash: git.config.is_on("core.ignorecase") && has_case_clash(&tree),
    })
}

/// Reads records of the form `:<old mode> <new mode> …\0<path>\0`.
async fn diff(git: &Git, from: &str, to: &str) -> Result<Changes> {
    let listing = git.diff_tree("--raw", from, to).await?;
    let mut fields = listing.split_terminator('\0');
    let mut changes = Changes::new();
    while let (Some(record), Some(path)) = (fields.next(), fields.next()) {
        let has_mode = |mode: &str| record.split([':', ' ']).take(3).any(|field| field == mode);
        let kinds = [(SYMLINK, Kind::Symlink), (SUBMODULE, Kind::Submodule)];
        let kind = kinds.into_iter().find(|(mode, _)| has_mode(mode)).map(|(_, kind)| kind);
        // A malformed tree can hold one name twice.
        let known = changes.entry(path.to_owned()).or_default();
        *known = known.or(kind);
    }
    Ok(changes)
}

fn has_case_clash(tree: &Tree) -> bool {
    let mut seen = HashSet::new();
    tree.entries().any(|entry| !seen.insert(entry.path.to_lowercase()))
}

fn links(tree: &Tree) -> Vec<Link> {
    let links = tree.entries().filter(|entry| entry.mode == SYMLINK);
    links.map(|entry| Link { path: entry.path.to_owned(), blob: entry.id.to_owned() }).collect()
}

/// The paths in the tree from which the person's git runs programs.
fn hook_folders(git: &Git, root: &Path) -> Vec<String> {
    let in_tree = |setting: &str| {
        let setting = Path::new(setting);
        resolve("", setting.strip_prefix(root).unwrap_or(setting).to_str()?, &[])
    };
    let settings = git.config.values("core.hookspath").chain(git.config.values("core.fsmonitor"));
    settings.filter(|setting| !setting.is_empty()).filter_map(in_tree).collect()
}

/// Where in the tree a link leads. `None` if it leaves the tree or meets another link, on the way
/// or below its end, since what it shows could then come from anywhere.
fn resolve(link: &str, target: &str, links: &[Link]) -> Option<String> {
    if target.starts_with('/') {
        return None;
    }
    let mut names: Vec<&str> = link.split('/').collect();
    names.pop();
    for name in target.split('/') {
        match name {
            "" | "." => {}
            ".." => drop(names.pop()?),
            name => names.push(name),
        }
        let here = names.join("/");
        if links.iter().any(|other| other.path.eq_ignore_ascii_case(&here)) {
            return None;
        }
    }
    let end = names.join("/");
    let contains_link = links.iter().any(|other| risky_paths::is_within(&other.path, &end));
    if contains_link { None } else { Some(end) }
}
